"""The control of an explicit Runge-Kutta method's steps, as in SciPy, around a compiled attempt."""

import math
from collections.abc import Callable, Sequence

from gradients.arrays import Array

MOST_NODES = 400  # of a rate, which is compiled once for each stage
_SAFETY, _LEAST_FACTOR, _MOST_FACTOR = 0.9, 0.2, 10

# From a time, a step and a state to the squared error in tolerances and the rest, or None.
Attempt = Callable[[float, float, Sequence[Array]], list[Array] | None]


def mixed(weights: Array, rates: Sequence[Array]) -> Array:
    return sum(float(weight) * rate for weight, rate in zip(weights, rates) if weight)


class Stepper:
    """`order` is that of the error estimate, and `length` that of the next attempt."""

    def __init__(self, attempt: Attempt, order: int, length: float, longest: float) -> None:
        self._attempt, self._length, self._longest = attempt, length, longest
        self._exponent, self.attempts = -0.5 / (order + 1), 0

    def step(
        self, t: float, end: float, state: Sequence[Array]
    ) -> tuple[float, list[Array]] | None:
        """One accepted step toward `end`: its last time and its results."""
        most: float = _MOST_FACTOR
        while (length := min(self._length, self._longest)) >= 10 * math.ulp(t):
            later = t + math.copysign(length, end - t) if length < abs(end - t) else end
            self.attempts += 1
            if (found := self._attempt(t, later - t, state)) is None:
                break
            error = float(found[0])
            factor = _SAFETY * error**self._exponent if error else most
            if error < 1:
                self._length = max(abs(later - t) * min(most, factor), length * (later == end))
                return later, found[1:]
            self._length, most = abs(later - t) * max(_LEAST_FACTOR, factor), 1
        return None
