"""Sums of exponentials, for the softmax family of `autodiff.nn` and of `scipy.special`."""

from typing import NamedTuple

import numpy as np

from gradients.arrays import Array

Axis = int | tuple[int, ...] | None


class BelowTop(NamedTuple):
    top: Array  # the maximum
    gaps: Array  # the entries minus it
    weights: Array  # their exponentials
    rest: Array  # the sum of those, minus 1


def below_top(x: Array, axis: Axis) -> BelowTop:
    """Real numbers in terms of their maximum along `axis`, which stays with length 1.

    A sole maximum enters as the constants 0 and 1, so no derivative subtracts nearly equal
    numbers when it dominates. Equal infinities count as a tie.
    """
    top = np.max(x, axis, keepdims=True)
    winners = x >= top  # `==` would have the trace follow its ties, at twice the cost
    count = np.sum(winners, axis, keepdims=True)
    is_pinned = (count == 1) | np.isinf(top)
    pinned = winners & is_pinned
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.where(pinned, 0, x - top)
    weights = np.exp(gaps)
    others = np.sum(np.where(pinned, 0, weights), axis, keepdims=True)
    return BelowTop(top, gaps, weights, others + (count * is_pinned - 1).astype(x.dtype))
