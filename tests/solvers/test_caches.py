"""A cache that a solver's function fills must not lose its derivative."""

import functools

import numpy as np
import pytest

import autodiff as ad

integrate = pytest.importorskip("scipy.integrate")
optimize = pytest.importorskip("scipy.optimize")


class Model:
    def __init__(self, a):
        self.a = a

    @functools.cached_property
    def late(self):
        return self.a**2

    def __call__(self, t):
        return self.late * t - 8 if t > 1 else -self.a


def test_a_property_that_a_later_branch_reads_first():
    root = lambda a: optimize.brentq(Model(a), 0, 9)
    assert ad.grad(root)(2.0) == pytest.approx(-2)
    assert ad.grad(lambda a: integrate.quad(Model(a), -1, 2, points=[1])[0])(2.0) == pytest.approx(
        4
    )


def test_a_cache_for_each_of_many_stretches():
    def f(p):
        dose = functools.cache(lambda day: p[day] ** 2)
        rate = lambda t, y: [dose(min(int(t), 11))]
        return integrate.solve_ivp(rate, (0, 12), [0], max_step=0.5, rtol=1e-6).y[0, -1]

    p = np.linspace(1, 1.1, 12)
    np.testing.assert_allclose(ad.grad(f)(p), 2 * p, 1e-4)


def latest_result(f):
    kept = [np.nan, None]

    def remembering(x):
        if not np.all(x == kept[0]):
            kept[:] = np.copy(x), f(x)
        return kept[1]

    return remembering


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: optimize.brentq(functools.cache(lambda x: x * x - a), 0, 9), "caches"),
        (lambda a: integrate.quad(functools.cache(lambda x: a * x), 0, 1)[0], "caches"),
        (lambda a: optimize.fsolve(latest_result(lambda x: x**3 - a), 1.0)[0], "exactly"),
    ],
)
def test_a_cache_by_the_argument_is_refused(f, message):
    with pytest.raises(ad.AutodiffError, match=message) as refusal:
        ad.grad(f)(2.0)
    assert __file__ in refusal.value.line
