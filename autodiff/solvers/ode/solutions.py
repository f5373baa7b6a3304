"""A solved initial value problem, whose states at any times get their derivatives."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradients.arrays import Array, is_complex

from ...core import trees
from ...core.errors import NoGradientError
from ...core.tracer import differentiating, is_differentiated, numbers
from ...frontend.dispatch.operands import array
from ...transforms.callbacks.callback import Callback
from ...transforms.callbacks.recording import Captures
from ...transforms.callbacks.surroundings import differentiators, order_of, paused
from ...transforms.packing import packed
from ...transforms.reverse import grad, stop_gradient
from ...transforms.underivable import underivable
from ..derivatives import Inputs, advanced, explored, reaches_more, with_derivatives
from ..switches import require_same_results
from .equation import Equation
from .flows import Flow
from .trajectories import Latest, Settings, real_rows

Samples = Sequence[tuple[Sequence[Array], Any]]


class Solution:
    """`rate(t, y)` is the user's, and may be called until this is closed."""

    def __init__(
        self, rate: Callable[[Array, Array], Any], start: Array, settings: Settings
    ) -> None:
        self._rate, self._settings, self._start = rate, settings, start
        self._captures = Captures()
        self._callback = Callback(self._real_rate, self._captures, [False, True], orders=1)

    def native(self, rows: Array) -> Array:
        n = len(self._start)
        return rows[..., :n] + 1j * rows[..., n:] if is_complex(self._start) else rows

    def _as_rate(self, result: Any) -> Array:
        found, start = array(result), self._start
        found = found if found.ndim == 1 else found.reshape(-1)
        found = found if found.shape == start.shape else np.broadcast_to(found, start.shape)
        found = found.real if is_complex(found) and not is_complex(start) else found
        return packed([found if found.dtype == start.dtype else found.astype(start.dtype)])

    def _real_rate(self, t: Array, y: Array) -> Array:
        return self._as_rate(self._rate(t, self.native(y)))

    def require_stateless(self, samples: Samples) -> None:
        """`samples` are calls of the rate that the solver made."""
        real = [((t, packed([y])), self._as_rate(result)) for (t, y), result in samples]
        with np.errstate(all="ignore"):
            require_same_results(self._callback.given([]), real, self._settings.routine)

    def follow(self, start_time: Any, solves: Latest, number: Array, span: Array) -> None:
        start = packed([self._start])
        if is_differentiated(start_time):
            back, order = stop_gradient(start_time) - start_time, order_of(differentiators())
            start = advanced(self._real_rate, start_time, start, back, order)
        self._context = [number, span]

        def explore(inputs: Inputs, x: Array, fixed: list[Array]) -> Flow:
            places = np.arange(start.size) if inputs.moves[0] else np.full(start.size, -1)
            is_replayed = self._captures.is_recorded
            equation = Equation(self._callback, inputs.joined, places, x.size, is_replayed)
            flow = Flow(equation, self._settings, solves)
            if np.ptp(numbers(span)):
                solved = flow.solved(x, numbers(number), numbers(span), *fixed)
                if x.size:
                    solved.sensitivity()
            return flow

        self._callback.given([])(numbers(span)[0], numbers(start))
        self._flow, self._x, self._fixed = explored(
            self._captures, [start], explore, self._settings.routine
        )

    def close(self) -> None:
        self._captures.close()

    def unfinished(self, value: Any, others: Sequence[Any], message: str) -> Any:
        """Arrays of a solve that failed, which the user may still look at and discard."""
        problem = f"{self._settings.routine} did not reach the end. SciPy says: {message}"
        fix = "test whether the solve succeeded, and return a penalty if it did not."
        causes = [*filter(is_differentiated, [self._start, *others, *self._captures.values])]
        if not causes:
            raise NoGradientError(problem, fix)
        return trees.tree_map(lambda x: underivable(x, packed(causes), problem, fix), value)

    def at(self, times: Array, states: Array) -> Array:
        """`states`, one row for each time, with their derivatives at times that stand still."""
        context = [times, *self._context, *self._fixed]
        rows = real_rows(states)
        return with_derivatives(rows, self._flow, self._x, context, self._settings.routine)

    def _rate_at(self, t: Array, y: Array) -> Array:
        known = len(self._captures.values)
        rate = self._flow.equation.at(t, y, self._x, self._fixed)
        if len(self._captures.values) > known:
            raise reaches_more(self._settings.routine)
        return rate

    def moved(self, t: Array, row: Array) -> Array:
        """A row from `at`, for a time that has derivatives too."""
        if not is_differentiated(t):
            return row
        still, order = stop_gradient(t), order_of(differentiating([t, row, self._x]))
        return advanced(self._rate_at, still, row, t - still, order)

    def at_moving(self, times: Array, states: Array) -> Array:
        rows = self.at(times, states)
        return np.stack([*map(self.moved, times, rows)]) if is_differentiated(times) else rows

    def event_time(self, event: Callable[[Array, Array], Any], t: Array, row: Array) -> Array:
        """`t`, as a root of `event` along the solution. It takes Newton steps of length 0."""
        level = lambda t, row: np.sum(array(event(t, self.native(row))))
        first = level(t, row)
        if not is_differentiated(first):
            return t
        with paused(differentiators([first])):
            y = stop_gradient(row)
            rate = stop_gradient(self._rate_at(t, y))
            slope = stop_gradient(grad(lambda d: level(t + d, y + d * rate))(0.0))
        if not 0 < abs(slope) < np.inf:
            problem = (
                "This event only touches 0, or jumps across it, so its time has no derivative."
            )
            return underivable(t, first, problem, "write an event that crosses 0 at a slope.")
        for turn in range(order_of(differentiating([first, self._x]))):
            error = level(t, self.moved(t, row)) if turn else first
            t = t - (error - stop_gradient(error)) / slope
        return t
