import ctypes
import io
import json
import math
from decimal import Decimal

import numpy as np
import pytest

import autodiff as ad

X = np.array([0.5, -1.5, 2.25])
A = np.arange(9.0).reshape(3, 3)


@pytest.mark.parametrize(
    ("f", "fix"),
    [
        (lambda x: ctypes.c_double(x[0]), "ad.primitive"),
        (lambda x: A.copy().fill(x[0]), "np.zeros"),
        (lambda x: np.random.default_rng(0).normal(x[0]), "shift and scale"),
        (lambda x: np.ma.log(x), "plain arrays"),
        (lambda x: X[:2] - (x[0], x[1]), r"np.array\(\[x, y\]\)"),
        (lambda x: np.broadcast(x, X), "ad.primitive"),
    ],
)
def test_a_refusal_names_the_line_and_the_fix(f, fix):
    with pytest.raises(ad.AutodiffError, match=rf"test_conversions.py:\d+.*\n  Fix: .*{fix}"):
        ad.grad(f)(X)


@pytest.mark.parametrize("transform", [lambda f: f, ad.jit])
def test_builtins(transform):
    def f(x):
        first, *_ = x
        whole = int(x[1]) + round(x[2]) + math.ceil(x[0]) + round(x[2], 1)
        return sum(x) + min(x) + 2 * max(x) + abs(x[1]) + whole * first + sorted(x)[1]

    g = transform(ad.grad(f))
    np.testing.assert_allclose(g(X), [6.2, 1, 3])
    np.testing.assert_allclose(g(X * [1, 1, 2]), [10.5, 1, 3])


@pytest.mark.parametrize("transform", [lambda f: f, ad.jit])
def test_traced_masks_and_indices_work_on_plain_arrays(transform):
    def f(x):
        weights = A[0] + 1
        weights[x > 0] = 7
        weights[np.argmin(x)] += A[x > 0].sum() + A[np.argsort(x)][0, 0]
        return weights @ x

    g = transform(ad.grad(f))
    assert g(X).tolist() == [7, 29, 7]
    assert g(-X).tolist() == [1, 7, 21]


def test_text_and_tests_of_a_float_are_not_refused():
    def f(x):
        assert "%.2f" % x == f"{x:.2f}" == "1.50"  # noqa: UP031
        return x * [math.isfinite(x), math.isnan(x * np.nan), not math.isinf(x)].count(True)

    assert ad.grad(f)(1.5) == 3


def test_shuffling_rows_is_refused():
    with pytest.raises(ad.AutodiffError, match="permutation"), ad.Tape(), pytest.warns():
        np.random.default_rng(0).shuffle(np.array(A))


def test_memory_that_plain_code_holds_takes_no_traced_value():
    def f(x, keep):
        buffer = np.zeros(3)
        held = buffer.__array__()[1:]
        held[0] = 5
        if not keep:
            del held
        buffer[2] = x[0]
        return buffer @ x

    assert ad.grad(f)(X, False).tolist() == [2.25, 5, 0.5]
    with pytest.raises(ad.AutodiffError, match="still holds"):
        ad.grad(f)(X, True)


@pytest.mark.parametrize("transform", [lambda f: f, ad.jit])
def test_conversions_that_lose_nothing(transform):
    def f(x):
        boxed = np.array(np.array(x, dtype=object), dtype=float)
        scaled = np.vectorize(lambda a: a * x[0] if a > 0 else 0.0)(-X)
        return np.sum(boxed) * np.int64(x[2]) + np.sum(scaled)

    assert transform(ad.grad(f))(X).tolist() == [3.5, 2, 2]


def test_a_program_may_check_itself():
    def f(x):
        np.testing.assert_allclose(x, X)
        return x[0]

    assert ad.grad(f)(X).tolist() == [1, 0, 0]
    with pytest.raises(AssertionError):
        ad.grad(f)(-X)


def test_a_scalar_under_vmap_is_formatted_for_each_example():
    seen = []
    ad.vmap(lambda v: (seen.append(f"{v:.1f}"), v)[1])(np.array([1.0, 2.0]))
    assert seen == ["[1.0 2.0]"]


def test_code_that_strips_units_finds_none():
    assert ad.grad(lambda x: x * getattr(x, "value", x))(3.0) == 6


def by_variable(x):
    text = "%.17g" % x  # noqa: UP031
    return float(text.strip())


def by_helper(x, show=lambda v: f"{v:.6f}", read=float):
    return read(show(x))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: float(f"{x:.17g}"),
        lambda x: float(str(x)),
        lambda x: float(Decimal(str(x))),
        lambda x: json.loads(f"[{x}]")[0],
        lambda x: np.loadtxt(io.StringIO(np.array2string(x)))[()],
        lambda x: sum(float(word) for word in f"{x} {x}".split()),
        lambda x: [float(word) for word in f"{x} {x}".split()][0],
        lambda x: sum(map(float, f"{x} {x}".split())),
        by_variable,
        by_helper,
    ],
)
def test_a_number_read_back_from_text_is_refused(f):
    with pytest.raises(ad.AutodiffError, match="text and read back"):
        ad.grad(lambda x: x * f(x))(2.0)


def test_printing_beside_a_parser_is_free(capsys):
    def f(x):
        message = f"x is {x:.1f}"
        print(message, x)
        return x * float("3")

    assert ad.grad(f)(2.0) == 3
    assert capsys.readouterr().out == "x is 2.0 2.0\n"


def test_an_array_asked_for_by_its_protocol():
    f = lambda x: np.sum(x.__array__() * x.__array__(np.float32))
    assert np.array_equal(ad.grad(f)(np.arange(3.0)), [0, 2, 4])


def test_a_subclass_is_refused_by_name():
    class Measured(np.ndarray):
        pass

    with pytest.raises(ad.AutodiffError, match="Measured(.|\n)*plain arrays"):
        ad.grad(lambda x: x.view(Measured).sum())(np.ones(2))


def test_a_librarys_compiled_step_is_refused_by_the_name_that_the_user_called():
    model = pytest.importorskip("sklearn.svm").SVR().fit(np.eye(2), [0, 1])
    with pytest.raises(ad.AutodiffError, match="^`predict` of sklearn") as refusal:
        ad.grad(lambda x: model.predict(x[None])[0])(np.ones(2))
    assert "wrap the call of `predict` of sklearn" in refusal.value.fix
    assert __file__ in refusal.value.line


def test_a_library_maps_float_over_an_array_and_asks_its_class():
    space = {"__name__": "parcel"}
    text = "def scores(x):\n return dict(zip(x.__class__.__name__, map(float, x * x)))"
    exec(compile(text, "/site-packages/parcel.py", "exec"), space)
    scores = space["scores"]
    f = lambda x: scores(x)["d"]
    for gradient in (ad.grad(f), ad.jit(ad.grad(f), strict=True)):
        assert np.array_equal(gradient(np.arange(3.0)), [0, 2, 0])
