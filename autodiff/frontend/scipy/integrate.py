"""`scipy.integrate`: the rules for sampled values. Its solvers are in `autodiff.solvers`."""

from typing import Any

import numpy as np

from gradients.arrays import Array

from ..dispatch.operands import array, operand
from .calls import inexact, replaces

INTEGRATE = "scipy.integrate"


def _samples(y: Any, x: Any, dx: Any, axis: int) -> tuple[Array, Array]:
    """The values and the widths between them, along the last axis."""
    y = np.moveaxis(inexact(y), axis, -1)
    if x is None:
        return y, operand(dx) * np.ones(y.shape[-1] - 1, np.finfo(y.dtype).dtype)
    x = array(x)
    x = x if x.ndim == 1 else np.moveaxis(x, axis, -1)
    if x.shape[-1] != y.shape[-1]:
        raise ValueError("If given, length of x along axis must be the same as y.")
    return y, np.diff(x)


@replaces(INTEGRATE)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    return np.sum(_trapezoids(*_samples(y, x, dx, axis)), axis=-1)


def _trapezoids(y: Array, widths: Array) -> Array:
    return widths * (y[..., 1:] + y[..., :-1]) / 2


@replaces(INTEGRATE)
def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Array:
    if initial is not None and initial != 0:
        raise ValueError("`initial` must be `None` or `0`.")
    totals = np.cumsum(_trapezoids(*_samples(y, x, dx, axis)), axis=-1)
    if initial is not None:
        totals = np.pad(totals, [(0, 0)] * (totals.ndim - 1) + [(1, 0)])
    return np.moveaxis(totals, -1, axis)


def _over(a: Array, b: Array) -> Array:
    """`a / b`, and 0 for the interval of no width between repeated points."""
    return np.where(b == 0, 0, a / np.where(b == 0, 1, b))


@replaces(INTEGRATE)
def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Array:
    y, widths = _samples(y, x, dx, axis)
    n = y.shape[-1]
    if n <= 2:
        return np.sum(_trapezoids(y, widths), axis=-1)
    end = n - 1 - (n % 2 == 0)
    left, right = widths[..., 0:end:2], widths[..., 1:end:2]
    panels = (
        y[..., 0:end:2] * (2 - _over(right, left))
        + y[..., 1:end:2] * _over((left + right) ** 2, left * right)
        + y[..., 2 : end + 1 : 2] * (2 - _over(left, right))
    )
    total = np.sum((left + right) / 6 * panels, axis=-1)
    if n % 2:
        return total
    # The odd interval at the end, under the parabola through the last three points.
    left, right = widths[..., -2], widths[..., -1]
    return total + right / 6 * (
        y[..., -1] * _over(2 * right + 3 * left, left + right)
        + y[..., -2] * _over(right + 3 * left, left)
        - y[..., -3] * _over(right * right, left * (left + right))
    )
