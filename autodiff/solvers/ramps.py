"""Steep ramps, which a solver takes for jumps. A derivative must not miss its spike there."""

from collections.abc import Callable

import numpy as np

from gradients.arrays import Array

_QUARTERINGS = 20


def apparent_jumps(places: Array, values: Array, least: float) -> tuple[Array, ...]:
    """Indices into `values`, after which they rise far more steeply than they do near by.

    `least` is the smallest rise that counts, as a share of their range.
    """
    rises = np.abs(np.diff(values, axis=0))
    slopes = (rises.T / np.abs(np.diff(places))).T
    near = np.zeros_like(slopes)
    near[2:] = slopes[:-2]
    near[:-2] = np.maximum(near[:-2], slopes[2:])
    return np.nonzero((slopes > 3 * near) & (rises > least * np.ptp(values, axis=0)))


def closing_in(f: Callable[[float], Array], a: float, b: float) -> tuple[list[float], bool]:
    """Points that lead from `a` and `b` into a ramp, of which the last lies within it.

    Or else the place of a true jump, with a flag that says so. There are none if `f` is straight.
    """
    ends, found = (f(a), f(b)), list[float]()
    for _ in range(_QUARTERINGS):
        points = np.linspace(a, b, 5).tolist()
        values = [ends[0], *map(f, points[1:-1]), ends[1]]
        rises = np.diff(values)
        excess = np.abs(rises - np.median(rises))
        i, steepest = int(excess.argmax()), int(np.abs(rises).argmax())
        if not (excess[i] > 0.2 * abs(rises.sum()) and abs(rises[i]) > abs(np.median(rises))):
            within = (points[steepest] + points[steepest + 1]) / 2
            return found and [*found, a - 4 * (b - a), b + 4 * (b - a), within], False
        a, b, ends = points[i], points[i + 1], (values[i], values[i + 1])
        found += [points[0], points[-1]]
    return [a], True
