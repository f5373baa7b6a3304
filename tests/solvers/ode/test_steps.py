"""Under jit, the ends of a solution do not depend on the number of the solver's steps."""

import numpy as np
import pytest
from solving import recordings

import autodiff as ad

integrate = pytest.importorskip("scipy.integrate")


def solve(k):
    return integrate.solve_ivp(
        lambda t, y: [k * y[1], -k * y[0]], (0, 1), [0, 1], rtol=1e-8, atol=1e-10
    )


def test_one_recording_serves_any_number_of_steps():
    def f(k):
        sol = solve(k)
        x, _ = sol.y
        return sol.y[0, -1] + sol.y[:, -1][0] + sol.y[0][-1] + x[-1] * sol.t[-1] + sol.y[1, 0]

    compiled = ad.jit(ad.grad(f), strict=True)
    assert [compiled(k) for k in (1.0, 9.0)] == pytest.approx(4 * np.cos([1, 9]))
    assert recordings(compiled) == 1


def test_all_steps_are_there_for_code_that_reads_them():
    def f(k):
        sol = solve(k)
        sol.y[0, -1] *= 2
        return np.sum(sol.y[0] * sol.t) + sol.y[0, -1] + len(sol.t)

    compiled = ad.jit(ad.value_and_grad(f), strict=True)
    for k in (1.0, 1.0, 9.0, 9.0):
        assert compiled(k) == pytest.approx(ad.value_and_grad(f)(k))
