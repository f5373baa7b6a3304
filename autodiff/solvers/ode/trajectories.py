"""A solution at any time, as real vectors."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate

from gradients.arrays import Array

from ...codegen.passes.checks import OffPath
from ...core.errors import NoGradientError
from .interpolants import through_samples, together

_SIMILAR = 20
_ROUNDING = 1e-13  # a solver may shrink its steps to this share of the time, but cannot start so


def stretches(steps: Array) -> tuple[list[float], list[float]]:
    """The ascending times between runs of steps of similar lengths, and each run's shortest."""
    edges, shortest, longest = list[float](), list[float](), np.inf
    steps = np.sort(steps)
    is_apart = np.diff(steps) > _ROUNDING * np.abs(steps[1:])
    for a, b in itertools.pairwise(steps[np.append(True, is_apart)].tolist()):
        length = b - a
        if not (shortest and longest / _SIMILAR <= length <= shortest[-1] * _SIMILAR):
            edges.append(a)
            shortest.append(longest := length)
        elif length > longest:
            longest = length
        elif length < shortest[-1]:
            shortest[-1] = length
    return edges[1:], shortest or [np.inf]


class Settings(NamedTuple):
    """What the user has asked of the solver, which holds for the derivatives too."""

    routine: str
    line: str
    method: Any
    rtol: Array
    atol: Array
    max_step: float
    coupling: Any = None  # the sparsity of the rate's Jacobian, for a method that forms one
    guide: Array = None  # the steps of an earlier solve, which show where to go slowly

    def solve(self, rate: Callable[..., Array], span: Any, start: Array) -> "Trajectory":
        """It starts anew where the guide's steps change their size, so as to leap over nothing."""
        steps, pieces = [span[0]], []
        edges, shortest = ([], [np.inf]) if self.guide is None else stretches(self.guide)
        low, high = min(span), max(span)
        inner = [t for t in edges if min(t - low, high - t) > _ROUNDING * abs(t)]
        inner = inner[:: 1 if span[0] < span[1] else -1]
        for a, b in itertools.pairwise([span[0], *inner, span[1]]):
            most = min(self.max_step, 10 * shortest[np.searchsorted(edges, (a + b) / 2)])
            result = self._piece(rate, (a, b), start, most)
            start = result.y[:, -1]
            steps.extend(result.sol.ts[1:])
            pieces += result.sol.interpolants
        return dense_output(integrate.OdeSolution(steps, pieces))

    def _piece(self, rate: Callable[..., Array], span: Any, start: Array, max_step: float) -> Any:
        options = {"rtol": np.min(self.rtol), "atol": self.atol, "max_step": max_step}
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
        return result


class Trajectory(NamedTuple):
    """Calling it gives one row for each time. `steps` are the solver's, from first to last."""

    steps: Array
    states: Callable[[Array], Array]

    def __call__(self, times: Array) -> Array:
        return real_rows(self.states(times))


def real_rows(y: Array) -> Array:
    return np.concatenate([y.real, y.imag], axis=-1) if y.dtype.kind == "c" else y


def dense_output(solution: integrate.OdeSolution) -> Trajectory:
    return Trajectory(solution.ts, together(solution))


def sampled(steps: Array, solution_at: Callable[[Array], Array]) -> Trajectory:
    return Trajectory(steps, through_samples(np.append(steps[:-1:2], steps[-1]), solution_at))


class Solve(NamedTuple):
    """What SciPy has found that is no array of a fixed shape."""

    trajectory: Trajectory | None
    dense: Any = None
    steps: Sequence[Array] = ()  # times and states


class Latest:
    """A call's latest solve. Its number ties the ops that read it to the op that solved."""

    def __init__(self) -> None:
        self._numbers = itertools.count()
        self._held = -1, Solve(None)

    def keep(self, solve: Solve) -> int:
        number = next(self._numbers)
        self._held = number, solve
        return number

    def trajectory(self, number: int) -> Trajectory | None:
        held, solve = self._held
        return solve.trajectory if held == number else None

    def required(self, number: int) -> Solve:
        held, solve = self._held
        if held != number or not solve.steps:
            raise OffPath  # another thread has solved meanwhile
        return solve
