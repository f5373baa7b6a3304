import numbers

import numpy as np
import pytest

import autodiff as ad

X = np.array([0.5, -1.5, 2.0])
PLAIN = np.array([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 10.0]])

BUFFERS = [
    lambda: np.zeros((3, 3)),
    lambda: np.ones(shape=(3, 3), dtype="float32", order="F"),
    lambda: np.full((3, 3), 2.0),
    lambda: np.eye(3),
    lambda: np.identity(3),
    lambda: np.tri(3),
    lambda: np.array(PLAIN),
    lambda: np.asarray(PLAIN.tolist()),
    lambda: np.asarray(PLAIN.astype(int), dtype=float),
    lambda: np.asfortranarray(PLAIN),
    lambda: np.copy(PLAIN),
    lambda: np.zeros_like(PLAIN),
    lambda: np.full_like(PLAIN, 3),
    lambda: np.arange(9.0).reshape(3, 3),
    lambda: np.linspace(0, 1, 9).reshape(3, 3),
    lambda: np.linspace([0, 1, 2], 5, 3),
    lambda: np.meshgrid(X, X)[0],
    lambda: np.tile(X, (3, 1)),
    lambda: np.diag(X),
    lambda: np.r_[PLAIN[:1], PLAIN[1:]],
    lambda: np.fromfunction(lambda i, j: i + j, (3, 3)),
    lambda: np.sin(np.ones((3, 3))) + 1,
]

CONVERSIONS = [
    lambda x: np.array(x, ndmin=3),
    lambda x: np.array(object=[x, [1, x[0], 3]], dtype=np.float32),
    lambda x: np.array(((x[0], 1), (True, x[1]))),
    lambda x: np.array([x[0], 1j]).real,
    lambda x: np.array([x[:1], [x[1]]], order="F"),
    lambda x: np.array([x[0], x[1]], dtype=object).sum(),
    lambda x: np.asanyarray(x[0]),
    lambda x: np.ascontiguousarray(x[0]),
    lambda x: np.require(x[::2], float, "CO"),
    lambda x: np.full((2, 3), x),
    lambda x: np.full(2, fill_value=x[0]),
    lambda x: np.full_like(PLAIN, x[0]),
    lambda x: np.arange(x[0], 3.2, x[2] / 4),
    lambda x: np.arange(x[1], stop=2.2),
    lambda x: np.fromiter(iter(x), float, 2),
    lambda x: np.float64(x[0]),
    lambda x: np.float32(x),
    lambda x: np.r_[x, 0, x[0], [x[1], 2], 0:2],
    lambda x: np.r_["0,2", x, X],
    lambda x: np.c_[x, PLAIN, x * x],
    lambda x: np.sum([x, x * x], axis=0),
    lambda x: np.mean(a=[x[0], x[1], 4]),
    lambda x: np.concatenate([[x[0]], X, [1, x[1]]]),
    lambda x: np.linalg.solve([[x[0], 1], [2, x[1]]], [1, x[2]]),
    lambda x: np.exp([x[0], x[1]]),
    lambda x: np.multiply(X, list(x)),
    lambda x: np.maximum.reduce([x, X * 0, -2 * x]),
    lambda x: np.pad(X, 1, constant_values=x[0]),
    lambda x: np.apply_along_axis(lambda row: row @ x, 1, PLAIN),
    lambda x: np.vectorize(lambda a, b: (a * b, a + b))(x, PLAIN)[0],
    lambda x: np.polynomial.Polynomial(X)(x),
    lambda x: np.polynomial.polynomial.polyval(X, x),
]


def assert_as_numpy(f):
    want = np.asarray(f(X.copy()))
    value, tangent = ad.jvp(f, (X,), (X[::-1],))
    assert (value.shape, value.dtype) == (want.shape, want.dtype)
    np.testing.assert_allclose(value, want, rtol=1e-6)
    slope = (np.asarray(f(X + 1e-3 * X[::-1])) - np.asarray(f(X - 1e-3 * X[::-1]))) / 2e-3
    np.testing.assert_allclose(tangent, slope, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("make", BUFFERS)
def test_a_buffer_takes_traced_values(make):
    def f(x):
        buffer = make()
        row = buffer[1]
        buffer[:, 1] = x * x
        row += x
        return buffer

    assert_as_numpy(f)


@pytest.mark.parametrize("convert", CONVERSIONS)
def test_conversions_keep_derivatives(convert):
    assert_as_numpy(convert)


def test_asarray_shares_and_array_copies():
    def f(x):
        same, other = np.asarray(x), np.array(x)
        assert same is x
        x[0] = 0
        return np.stack([same, other])

    assert_as_numpy(f)


def test_asarray_of_an_outside_array_is_that_array():
    with ad.Tape():
        assert np.asarray(PLAIN) is PLAIN


def test_a_zero_dimensional_array_is_mutable():
    def f(x):
        total = np.array(x[0])
        alias = total
        total += x[1]
        return alias * 2

    assert_as_numpy(f)


def test_integer_and_boolean_arrays_stay_plain():
    with ad.Tape():
        made = [np.zeros(2, int), np.ones(2, bool), np.arange(3), np.array(["a"])]
    assert all(type(a) is np.ndarray for a in made)


def test_type_tests_answer_as_for_plain_values():
    def answers(x):
        kinds = (np.ndarray, np.floating, float, numbers.Real, list | np.generic)
        return [
            [
                *(isinstance(v, kind) for kind in kinds),
                np.isscalar(v),
                hasattr(v, "__len__"),
                type(v) is np.ndarray,
            ]
            for v in (x, x[0], np.asarray(x[0]), np.zeros(2), [x], 1.0)
        ]

    with ad.Tape() as tape:
        x = tape.watch(X)
        assert answers(x) == answers(X)
        assert isinstance(x, np.ndarray) and x.__class__ is type(x)


def test_classes_are_themselves_unless_called_or_tested():
    ndarray, float64 = np.ndarray, np.float64
    with ad.Tape():

        class Mine(np.ndarray):
            pass

        seen = (
            np.ndarray,
            np.float64,
            type(X.view(np.ndarray)),
            np.zeros(1, np.float64).dtype.type,
        )
    assert seen == (ndarray, float64, ndarray, float64) and Mine.__bases__ == (ndarray,)


def test_vectorize_keeps_the_core_axes_of_an_empty_batch():
    total = np.vectorize(lambda row: np.sum(row) + 1.0, signature="(n)->()", otypes=[float])
    f, x = lambda x: np.sum(total(x[:0])) + np.sum(x), np.ones((2, 3))
    assert ad.value_and_grad(f)(x)[0] == f(x) == 6
