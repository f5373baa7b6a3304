"""The solution of an equation at given times, as a `Problem`."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gradients.arrays import Array

from ...core.errors import NoGradientError
from ..derivatives import Problem
from .equation import Equation, Fixed
from .sensitivities import Sensitivity, sensitivity, tangent_settings, tangent_solution
from .surveying import surveyed
from .trajectories import Latest, Settings, Trajectory

Solution = tuple[Trajectory, Settings]


class _Solved(NamedTuple):
    key: bytes
    settings: Settings
    sensitivity: Callable[[], Sensitivity]


class Flow(Problem):
    """Its context is the times, the solve's number, its span, and then the fixed inputs."""

    def __init__(self, equation: Equation, settings: Settings, latest: Latest) -> None:
        self.equation, self.settings, self._solves = equation, settings, latest
        self._latest: _Solved | None = None

    def _solution(self, x: Array, number: Array, span: Array, fixed: Fixed) -> Solution:
        found = self._solves.trajectory(int(number))
        if found is None:
            rate = self.equation.rate.given(self.equation.values(x, fixed))
            found = self.settings.solve(rate, span, self.equation.start(x, fixed))
        return found, self.settings

    def solved(self, x: Array, number: Array, span: Array, *fixed: Array) -> _Solved:
        key, latest = number.tobytes() + x.tobytes(), self._latest
        if latest is None or latest.key != key:
            x, fixed = x.copy(), tuple(v.copy() for v in fixed)  # a replay reuses their memory
            path, settings = self._solution(x, number, span, fixed)
            path, settings = surveyed(self.equation, path, x, fixed, settings)
            linearised = functools.partial(sensitivity, self.equation, x, fixed, path, settings)
            latest = self._latest = _Solved(key, settings, functools.cache(linearised))
        return latest

    def _require_within(self, times: Array, span: Array) -> None:
        slack = 1e-9 * abs(span[1] - span[0])
        if np.any((times < span.min() - slack) | (times > span.max() + slack)):
            raise NoGradientError(
                "The dense output has no derivative outside the interval that was solved.",
                "widen t_span.",
                self.settings.line,
            )

    def push(self, x: Array, direction: Array, context: Sequence[Array]) -> Array:
        times, _, span, *fixed = context
        self._require_within(times, span)
        if span[0] == span[1]:
            return np.tile(self.equation.pushed_start(direction[None]).T, (len(times), 1))
        return self.solved(x, *context[1:]).sensitivity().push(times, direction)

    def pull(self, x: Array, g: Array, context: Sequence[Array]) -> Array:
        times, _, span, *fixed = context
        self._require_within(times, span)
        if span[0] == span[1]:
            return self.equation.pulled_start(g.sum(axis=0))
        return self.solved(x, *context[1:]).sensitivity().pull(times, g)

    @functools.cached_property
    def tangent(self) -> "Flow":
        return _TangentFlow(self)


class _TangentFlow(Flow):
    """Its equation carries the state too, of which the solution shows only the last part."""

    def __init__(self, base: Flow) -> None:
        self._size: int = getattr(base, "_size", base.settings.atol.size)
        super().__init__(base.equation.tangent, tangent_settings(base.settings, 1.0), Latest())
        self._base = base

    def _solution(self, x: Array, number: Array, span: Array, fixed: Fixed) -> Solution:
        settings = self._base.solved(x[: x.size // 2], number, span, *fixed).settings
        return tangent_solution(self._base.equation, x, fixed, span, settings)

    def push(self, x: Array, direction: Array, context: Sequence[Array]) -> Array:
        return super().push(x, direction, context)[:, -self._size :]

    def pull(self, x: Array, g: Array, context: Sequence[Array]) -> Array:
        others = self.settings.atol.size - self._size
        return super().pull(x, np.pad(g, [(0, 0), (others, 0)]), context)
