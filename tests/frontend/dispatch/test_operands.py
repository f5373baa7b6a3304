import numpy as np
import pytest

import autodiff as ad

A = np.array([[0.5, 1.0, 1.5], [2.0, -1.0, 0.25]])


def mapped(a, folder):
    a.tofile(folder / "a")
    return np.memmap(folder / "a", a.dtype, "r", shape=a.shape)


FORMS = {
    "fortran": lambda a, _: np.asfortranarray(a),
    "negative strides": lambda a, _: a[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": lambda a, _: np.broadcast_to(a, a.shape),
    "float16": lambda a, _: a.astype(np.float16),
    "long double": lambda a, _: a.astype(np.longdouble),
    "big-endian": lambda a, _: a.astype(">f8"),
    "memory-mapped": mapped,
}


def f(x, c):
    y = np.zeros_like(c)
    y[:] = c * x
    y[0] += np.asarray(c)[1] * x[0]
    x *= c
    x[1, 1] = c[0, 0]
    return np.sum(y + x) + np.sum(x[:, :2] @ c)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("transform", [lambda g: g, ad.jit])
def test_any_form_of_array_gives_the_clean_result(form, transform, tmp_path):
    a = FORMS[form](A, tmp_path)
    want = [[f(A + e, A) - f(A.copy(), A) for e in row] for row in np.eye(6).reshape(2, 3, 2, 3)]
    gradient = transform(ad.grad(f))(a, a)
    assert type(gradient) is np.ndarray and gradient.dtype.name == a.dtype.name
    np.testing.assert_allclose(gradient, want, rtol=2e-3)
    np.testing.assert_array_equal(a, A)


def test_empty_and_zero_dimensional_arrays():
    def g(empty, number):
        empty[:] = number
        number *= 3
        return np.sum(empty) + number[()] * np.float32(2)

    d_empty, d_number = ad.grad(g, (0, 1))(np.empty((0, 2)), np.array(2.0))
    assert d_empty.shape == (0, 2) and d_number.shape == () and d_number == 6


def test_an_object_that_makes_its_own_array():
    class Table:
        def __array__(self, dtype=None, copy=None):
            return np.array([1.0, 2.0, 3.0])

    assert ad.grad(lambda x: np.sum(x * Table() + np.asarray(Table())))(A[0]).tolist() == [1, 2, 3]


def test_a_series_is_a_constant():
    series = pytest.importorskip("pandas").Series([1.0, 2.0, 4.0], index=[7, 8, 9])

    def g(x):
        y = series * x + x / series - np.multiply(series, x)
        y[:2] += series.iloc[:2] * x[2]
        return np.sum(y[series > 1]) + series @ x + np.dot(series, x)

    assert ad.grad(g)(A[0]).tolist() == [2, 4.5, 10.25]


@pytest.mark.parametrize("odd", [np.ma.masked_less(A, 0), A.view(np.matrix)])
@pytest.mark.parametrize("g", [lambda x, c: x * c, lambda x, c: c * x, lambda x, c: np.add(c, x)])
def test_masked_arrays_and_matrices_are_refused(odd, g):
    with pytest.raises(ad.AutodiffError):
        ad.grad(lambda x: np.sum(g(x, odd)))(A)


def with_hook(name, value, base=object):
    if base is np.ndarray:
        return A.view(type("Own", (base,), {name: value}))
    return type("Own", (), {name: value, "__array__": lambda self, dtype=None, copy=None: A})()


OWN_RULES = {
    "priority": lambda: with_hook("__array_priority__", 1),
    "wrap": lambda: with_hook("__array_wrap__", lambda self, x, *_: 2 * x),
    "ufunc": lambda: with_hook("__array_ufunc__", lambda *_, **__: NotImplemented),
    "function": lambda: with_hook("__array_function__", lambda *_: NotImplemented),
    "subclass": lambda: with_hook("sum", lambda self: 0.0, np.ndarray),
    "records": lambda: A.view(np.recarray),
    "dask": lambda: pytest.importorskip("dask.array").from_array(A),
    "nullable": lambda: pytest.importorskip("pandas").array([1.0, None, 2.0]),
}


@pytest.mark.parametrize("kind", OWN_RULES)
@pytest.mark.parametrize("g", [lambda x, c: x * c, np.add, lambda x, c: np.where(x > 0, x, c)])
def test_an_operand_with_rules_of_its_own_is_refused_by_name(kind, g):
    odd = OWN_RULES[kind]()
    with pytest.raises(ad.AutodiffError, match=type(odd).__name__):
        ad.grad(lambda x: np.sum(g(x, odd)))(A)


def test_a_subclass_that_only_adds_names_is_an_array():
    named = with_hook("unit", "metre", np.ndarray)
    np.testing.assert_array_equal(ad.grad(lambda x: np.sum(named * x + x * named))(A), 2 * A)


def test_constants_keep_their_own_rules_during_a_trace():
    masked = np.ma.masked_less(A, 0)
    assert ad.grad(lambda x: x * (np.ones(3) * masked).sum())(1.0) == masked.sum()
