"""`numpy.interp`, differentiable in the points, the knots and the values."""

from typing import Any

import numpy as np

from gradients import selection
from gradients.arrays import Array, is_complex

from ..dispatch.functions import implements
from ..dispatch.operands import array
from .building_blocks import beside, gather, unboxed
from .joining import concatenate
from .sorting import argsort, searchsorted


def _one_period(knots: Array, values: Array, period: Array) -> tuple[Array, Array]:
    """The table sorted within one period, with a knot from each neighbouring period."""
    knots = knots % period
    order = argsort(knots)
    knots, values = gather(knots, order), gather(values, order)
    return (
        concatenate([knots[-1:] - period, knots, knots[:1] + period]),
        concatenate([values[-1:], values, values[:1]]),
    )


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Array:
    """On a knot, the slope is that of the interval to its right; on the last, to its left."""
    values = array(fp)
    values = beside(values, x, complex if is_complex(values) else float)
    x, knots = beside(x, values, float), beside(xp, values, float)
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError("xp and fp must be vectors of the same length, and not empty")
    if period is not None:
        if period == 0:
            raise ValueError("period must be a non-zero value")
        x, (knots, values) = x % abs(period), _one_period(knots, values, abs(period))
        left = right = None
    upper = selection.clip(searchsorted(knots, x, "right"), 1, len(knots) - 1)
    lower = np.maximum(upper - 1, 0)
    x0, x1, y0, y1 = (gather(table, i) for table in (knots, values) for i in (lower, upper))
    with np.errstate(all="ignore"):  # a repeated knot at an end gives an interval of no width
        y = selection.where(x0 == x1, y1, (y1 - y0) / (x1 - x0) * (x - x0) + y0)
    y = selection.where(x < knots[0], values[0] if left is None else beside(left, y, y.dtype), y)
    y = selection.where(
        x > knots[-1], values[-1] if right is None else beside(right, y, y.dtype), y
    )
    return unboxed(y)
