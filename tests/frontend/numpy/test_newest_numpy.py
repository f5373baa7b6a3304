"""What NumPy 2.5 and 2.6 added."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

pytestmark = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.5.0", reason="needs NumPy 2.5"
)


def test_a_descending_sort_is_stable_and_puts_nan_last():
    x = np.array([1.0, np.nan, 3.0, 1.0])
    y, pullback = ad.vjp(lambda x: np.sort(x, descending=True), x)
    assert_array_equal(y, [3, 1, 1, np.nan])
    assert_array_equal(pullback(np.arange(4.0))[0], [1, 3, 0, 2])


def test_polyvalnd():
    rng = np.random.default_rng(0)
    args = list(rng.normal(size=(3, 4))), rng.normal(size=(2, 3, 2))
    f = lambda points, c: np.polynomial.polynomial.polyvalnd(points, c)
    assert_allclose(ad.vjp(f, *args)[0], f(*args))
    ad.check_gradients(f, *args)


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.6.0", reason="needs NumPy 2.6")
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.minmax(x),
        lambda x: np.minmax(x, 1, keepdims=True, initial=(0, 0.5), where=x > -1),
        lambda x: np.top_k(x, 2),
        lambda x: np.top_k(x, 2, axis=0, mode="smallest", sorted=False),
        lambda x: np.top_k(x, 5, axis=None),
        lambda x: (np.partition(x, 1, descending=True), np.argpartition(x, 1, descending=True)),
        lambda x: (np.multiply.outer(2, x), np.subtract.outer(x, 0.5)),
    ],
)
def test_results_and_derivatives(f):
    x = np.random.default_rng(0).normal(size=(3, 4)).astype(np.float32)
    for got in (ad.jvp(f, (x,), (x,))[0], ad.jit(f, strict=True)(x)):
        for ours, its in zip(got, f(x), strict=True):
            assert_array_equal(ours, its, strict=True)
    ad.check_gradients(f, x)
