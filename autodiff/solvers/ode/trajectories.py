"""A solution at any time, as real vectors."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate

from gradients.arrays import Array

from ...core.errors import NoGradientError
from .interpolants import through_samples, together


class Settings(NamedTuple):
    """What the user has asked of the solver, which holds for the derivatives too."""

    routine: str
    line: str
    method: Any
    rtol: Array
    atol: Array
    max_step: float
    coupling: Any = None  # the sparsity of the rate's Jacobian, for a method that forms one

    def solve(self, rate: Callable[..., Array], span: Any, start: Array) -> "Trajectory":
        options = {"rtol": np.min(self.rtol), "atol": self.atol, "max_step": self.max_step}
        if self.coupling is not None:
            options["jac_sparsity"] = self.coupling
        result = integrate.solve_ivp(rate, span, start, self.method, dense_output=True, **options)
        if not result.success:
            raise NoGradientError(
                f"The equation for the derivative of {self.routine} could not be solved. "
                f"SciPy says: {result.message}",
                "see whether the right side has a finite derivative all along the solution.",
                self.line,
            )
        return dense_output(result.sol)


class Trajectory(NamedTuple):
    """Calling it gives one row for each time. `steps` are the solver's, from first to last."""

    steps: Array
    states: Callable[[Array], Array]
    scipys: integrate.OdeSolution | None = None

    def __call__(self, times: Array) -> Array:
        return real_rows(self.states(times))


def real_rows(y: Array) -> Array:
    return np.concatenate([y.real, y.imag], axis=-1) if y.dtype.kind == "c" else y


def dense_output(solution: integrate.OdeSolution) -> Trajectory:
    return Trajectory(solution.ts, together(solution), solution)


def sampled(steps: Array, solution_at: Callable[[Array], Array]) -> Trajectory:
    return Trajectory(steps, through_samples(np.append(steps[:-1:2], steps[-1]), solution_at))


class Latest:
    """The trajectory of a call's latest solve. Its number ties the ops of a derivative to it."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._held: tuple[int, Trajectory | None] = (-1, None)

    def keep(self, trajectory: Trajectory | None) -> int:
        number = next(self._numbers)
        self._held = number, trajectory
        return number

    def supply(self, number: int, trajectory: Trajectory) -> None:
        self._held = number, trajectory

    def find(self, number: int) -> Trajectory | None:
        held, trajectory = self._held
        return trajectory if held == number else None
