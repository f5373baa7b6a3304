"""The solution of an equation at given times, as a `Problem`."""

import functools
from collections.abc import Sequence

import numpy as np

from gradients.arrays import Array

from ...core.errors import NoGradientError
from ..derivatives import Problem
from ..switches import require_no_moving_jump
from .equation import Equation, Fixed
from .sensitivities import Sensitivity, sensitivity, tangent_settings, tangent_solution
from .trajectories import Latest, Settings, Trajectory


class Flow(Problem):
    """Its context is the times, the solve's number, its span, and then the fixed inputs."""

    def __init__(self, equation: Equation, settings: Settings, latest: Latest) -> None:
        self.equation, self.settings, self._solves = equation, settings, latest
        self._latest: tuple[bytes, Sensitivity] | None = None

    def solution(
        self, x: Array, number: int, span: Array, fixed: Fixed
    ) -> tuple[Trajectory, Settings]:
        found = self._solves.find(number)
        if found is None:
            rate = self.equation.rate.given(self.equation.values(x, fixed))
            found = self.settings.solve(rate, span, self.equation.start(x, fixed))
            self._solves.supply(number, found)
        return found, self.settings

    def linearised(self, x: Array, number: Array, span: Array, *fixed: Array) -> Sensitivity:
        key, latest = number.tobytes() + x.tobytes(), self._latest
        if latest is None or latest[0] != key:
            x, fixed = x.copy(), tuple(v.copy() for v in fixed)  # a replay reuses their memory
            path, settings = self.solution(x, int(number), span, fixed)
            self.check(path, x, fixed)
            latest = self._latest = key, sensitivity(self.equation, x, fixed, path, settings)
        return latest[1]

    def check(self, path: Trajectory, x: Array, fixed: Fixed) -> None:
        rate, steps = self.equation.rate, path.steps
        if not rate.paths or any(p.switches or p.checks[len(p.arguments) :] for p in rate.paths):
            times = np.interp(np.arange(2 * len(steps) - 1) / 2, np.arange(len(steps)), steps)
            words = self.settings.routine, self.settings.line
            require_no_moving_jump(
                rate, [times, path(times)], self.equation.values(x, fixed), *words
            )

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
        return self.linearised(x, *context[1:]).push(times, direction)

    def pull(self, x: Array, g: Array, context: Sequence[Array]) -> Array:
        times, _, span, *fixed = context
        self._require_within(times, span)
        if span[0] == span[1]:
            return self.equation.pulled_start(g.sum(axis=0))
        return self.linearised(x, *context[1:]).pull(times, g)

    @functools.cached_property
    def tangent(self) -> "Flow":
        return _TangentFlow(self)


class _TangentFlow(Flow):
    """Its equation carries the state too, of which the solution shows only the last part."""

    def __init__(self, base: Flow) -> None:
        self._size: int = getattr(base, "_size", base.settings.atol.size)
        super().__init__(base.equation.tangent, tangent_settings(base.settings, 1.0), Latest())
        self._base = base

    def solution(
        self, x: Array, number: int, span: Array, fixed: Fixed
    ) -> tuple[Trajectory, Settings]:
        return tangent_solution(self._base.equation, x, fixed, span, self._base.settings)

    def push(self, x: Array, direction: Array, context: Sequence[Array]) -> Array:
        return super().push(x, direction, context)[:, -self._size :]

    def pull(self, x: Array, g: Array, context: Sequence[Array]) -> Array:
        others = self.settings.atol.size - self._size
        return super().pull(x, np.pad(g, [(0, 0), (others, 0)]), context)
