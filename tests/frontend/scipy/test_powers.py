"""Derivatives in an order or a power, at the values for which libraries take a shortcut."""

import numpy as np
import pytest
from scipy import spatial, stats

import autodiff as ad

X, SIGNED = np.array([1.0, 2, 3.5]), np.array([[-1.0, 2], [0, 3.5], [4, -2]])
WITH_A_LIMIT = {
    "yeojohnson": lambda p: stats.yeojohnson(SIGNED[:, 0] + p + 0.5, p) @ X,
    "yeojohnson_llf": lambda p: stats.yeojohnson_llf(p, SIGNED) @ X[:2],
    "boxcox": lambda p: stats.boxcox(X, p) @ X,
    "boxcox_llf": lambda p: stats.boxcox_llf(p, X + p),
    "pmean": lambda p: stats.pmean(X + p, p, weights=X),
}
NORMS = {
    "norm": lambda p: np.linalg.norm(SIGNED[:, 0], ord=p),
    "vector_norm": lambda p: np.linalg.vector_norm(SIGNED + p / 7, ord=p, axis=0) @ X[:2],
    "minkowski": lambda p: spatial.distance.minkowski(X, X[::-1], p, w=X),
    "cdist": lambda p: np.sum(spatial.distance.cdist(SIGNED, SIGNED + 0.3, "minkowski", p=p)),
}


@pytest.mark.parametrize(
    ("name", "p"),
    [*((name, p) for name in WITH_A_LIMIT for p in (0, 2)), *((name, 2) for name in NORMS)],
)
def test_at_a_special_power(name, p):
    f, p = (WITH_A_LIMIT | NORMS)[name], np.float64(p)
    assert ad.value_and_grad(f)(p) == pytest.approx(
        (f(p), (f(p + 1e-4) - f(p - 1e-4)) / 2e-4), 1e-6
    )
    wide = (f(p + 1e-2) - 2 * f(p) + f(p - 1e-2)) / 1e-4  # SciPy is noisy next to its shortcut
    assert ad.hessian(f)(p) == pytest.approx(wide, 1e-3)


@pytest.mark.parametrize("name", NORMS)
def test_norms_at_order_one(name):
    f, p = NORMS[name], np.float64(1)
    assert ad.grad(f)(p) == pytest.approx((f(p + 1e-7) - f(p)) / 1e-7, 1e-5)


def test_roots_move_with_a_leading_zero():
    f, t = lambda t: np.min(np.abs(np.roots(np.stack([t, 1.0, -2.0])))), np.float64(0)
    assert ad.grad(f)(t) == pytest.approx(-4)
    assert ad.hessian(f)(t) == pytest.approx(32)


@pytest.mark.parametrize(
    "f",
    [
        lambda p: np.linalg.norm(X, p),
        lambda p: np.linalg.norm(SIGNED, p + 2),
        lambda p: np.linalg.cond(SIGNED[:2], p + 2),
        lambda c: stats.genextreme.mean(c),
    ],
)
def test_refusals(f):
    with pytest.raises(ad.AutodiffError, match="test_powers.py"):
        ad.grad(f)(0.0)
