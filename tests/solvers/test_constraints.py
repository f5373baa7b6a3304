"""Minima under constraints against closed forms."""

import numpy as np
import pytest
from solving import assert_first_order

import autodiff as ad

optimize = pytest.importorskip("scipy.optimize")


def nearest(p, constraints, **options):
    """The first coordinate of the allowed point that is nearest to `p[:2]`."""
    cost, slope = lambda x: np.sum((x - p[:2]) ** 2), lambda x: 2 * (x - p[:2])
    options = {"jac": slope, "constraints": constraints, "tol": 1e-13} | options
    return optimize.minimize(cost, [0.5, 0.1], **options).x[0]


def on_circle(p):
    return p[2] * p[0] / np.hypot(p[0], p[1])


def by_dictionary(p):
    return nearest(p, {"type": "eq", "fun": lambda x, r: x @ x - r**2, "args": (p[2],)})


CASES = {
    "equality": (by_dictionary, on_circle),
    "with a bound that holds": (
        lambda p: nearest(
            p, [{"type": "ineq", "fun": lambda x: p[2] - x.sum()}], bounds=[(-9, 9), (p[1] / 2, 9)]
        ),
        lambda p: p[2] - p[1] / 2,
    ),
    "linear": (
        lambda p: nearest(p, optimize.LinearConstraint([[p[2], 0]], -np.inf, 1)),
        lambda p: 1 / p[2],
    ),
    "near but free": (
        lambda p: nearest(p, {"type": "ineq", "fun": lambda x: p[0] + 1e-4 * p[2] - x[0]}),
        lambda p: p[0],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_first_order(name):
    assert_first_order(*CASES[name], [3, 1, 0.8], 1e-5, 1e-6)


def test_second_order():
    p = np.array([3, 1, 0.8])
    np.testing.assert_allclose(ad.hessian(by_dictionary)(p), ad.hessian(on_circle)(p), 1e-5, 1e-6)


def test_a_solver_that_stays_inside():
    def f(r):
        disc = optimize.NonlinearConstraint(lambda x: x @ x / np.array([r * r]), -1, 1)
        return nearest(np.array([3.0, 4.0]), disc, method="trust-constr", tol=1e-8)

    assert ad.grad(f)(0.8) == pytest.approx(0.6, 1e-3)


@pytest.mark.parametrize(
    ("other", "message"), [(lambda x: 1 - x[0], "singular"), (lambda x: x[0] - 2, "not clear")]
)
def test_constraints_that_coincide_or_contradict(other, message):
    both = lambda a: [{"type": "ineq", "fun": f} for f in (lambda x: a - x[0], other)]
    with pytest.raises(ad.AutodiffError, match=message):
        ad.grad(lambda a: nearest(np.array([3.0, 1.0]), both(a)))(1.0)
