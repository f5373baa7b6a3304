"""Steep ramps, which a solver with a loose tolerance steps over as if they were jumps."""

import numpy as np
import pytest

import autodiff as ad

integrate = pytest.importorskip("scipy.integrate")

RAMPS = [lambda z: np.clip(1e4 * z + 0.5, 0, 1), lambda z: (1 + np.tanh(50 * z)) / 2]


@pytest.mark.parametrize("ramp", RAMPS)
@pytest.mark.parametrize(("method", "size"), [("RK45", 1), ("LSODA", 1), ("DOP853", 50)])
def test_a_ramp_that_moves(ramp, method, size):
    last = lambda rate: integrate.solve_ivp(rate, (0, 4), np.zeros(size), method).y[0, -1]
    in_time = ad.grad(lambda a: last(lambda t, y: ramp(t - a) - y))(2.1)
    in_state = ad.grad(lambda a: last(lambda t, y: 1 + ramp(y - a)))(2.1)
    assert [in_time, in_state] == pytest.approx([-np.exp(-1.9), -1], 0.03)


def test_a_ramp_that_stands_still_is_no_obstacle():
    rate = lambda t, y, a: [a * np.interp(t, [1, 1 + 1e-10], [0, 1])]
    f = lambda a: integrate.solve_ivp(rate, (0, 3), [0], args=(a,), rtol=1e-8).y[0, -1]
    assert ad.grad(f)(2.0) == pytest.approx(2)


@pytest.mark.parametrize("ramp", RAMPS)
def test_a_ramp_in_an_integrand(ramp):
    assert ad.grad(lambda a: integrate.quad(lambda t: ramp(t - a), 0, 6)[0])(2.1) == pytest.approx(
        -1
    )
