"""A compiled `solve_ivp` takes SciPy's steps, and gives SciPy's result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

integrate = pytest.importorskip("scipy.integrate")

TIMES = np.array([0.5, 1.0, 2.5, 6.0])


def oscillator(t, y, p):
    return [y[1], p[0] * (1 - y[0] ** 2) * y[1] - y[0] + np.sin(p[1] * t)]


@pytest.mark.parametrize(
    ("span", "options"),
    [
        ((0, 6), {"t_eval": TIMES}),
        ((6.5, 0), {"t_eval": TIMES[::-1], "method": "RK23", "atol": [1e-4, 1e-7]}),
        ((0, 6), {"dense_output": True, "max_step": 0.4, "first_step": 0.3}),
        ((0, 6), {"t_eval": TIMES, "method": "LSODA"}),
        ((0.5, 7), {"t_eval": TIMES, "method": "LSODA", "max_step": 0.3, "rtol": 1e-5}),
        ((6, -0.1), {"t_eval": TIMES[::-1], "method": "LSODA", "first_step": 1e-3}),
    ],
)
def test_the_result_is_that_of_scipy(span, options):
    def f(p):
        result = integrate.solve_ivp(oscillator, span, [1, 0], args=(p,), **options)
        y = result.y if result.sol is None else result.sol(TIMES)
        return np.append(y, result.y[:, -1]), result.t[-1], result.nfev, result.njev

    compiled = ad.jit(f, strict=True)
    for p in np.array([[0.1, 1.0], [0.2, 2.0], [-0.1, 3.0]]):
        for found, want in zip(compiled(p), f(p)):
            assert_allclose(found, want, 1e-7, 1e-11)
    assert compiled.explain().count("recording ") == 1


def test_a_replay_that_fails_or_takes_a_new_branch():
    def f(a):
        rate = lambda t, y: a * y**2 if y[0] > 0.5 else -y
        result = integrate.solve_ivp(rate, (0, 1), [1.0])
        return result.y[0, -1] if result.success else -1.0

    compiled = ad.jit(f)
    for a in (0.1, -0.9, -4.0, 0.2, 5.0, 0.3):
        assert compiled(a) == pytest.approx(f(a), 1e-9)


def test_many_kinks():
    """The state is the integral of a clipped sine, whose slope in `a` has a closed form."""
    speeds, a = np.arange(1, 7), 2.0

    def f(a):
        rate = lambda t, y: np.minimum(a * np.sin(speeds * t), 1)
        return integrate.solve_ivp(rate, (0, 2 * np.pi), np.zeros(6), rtol=1e-8, atol=1e-9).y[:, -1]

    compiled = ad.jit(ad.jacobian(f))
    assert_allclose([compiled(a), compiled(a)], -2 * np.sqrt(1 - 1 / a**2), 1e-6)
