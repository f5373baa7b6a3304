"""Running sums and products, differences and integrals along an axis."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gradients import Op, scans
from gradients.arrays import Array, filled
from gradients.scans import part

from ..dispatch.functions import implements
from ..dispatch.operands import array, operand, recordable
from .building_blocks import along, beside, flattened, inexact, resized, stretched, with_axis
from .joining import concatenate
from .reducing import sum_, typed


def _scan(op: Op, a: Any, axis: int | None, dtype: Any) -> Array:
    a, axis = with_axis(typed(a, dtype), axis)
    return typed(op(a, axis=axis, reverse=False), dtype)


@implements(np.cumsum)
def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    return _scan(scans.cumsum, a, axis, dtype)


@implements(np.cumprod)
def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    return _scan(scans.cumprod, a, axis, dtype)


def _cumulative(op: Op, x: Any, axis: int | None, dtype: Any, first: int | None) -> Array:
    if axis is None and array(x).ndim > 1:
        raise ValueError("For arrays which have more than one dimension `axis` is required.")
    y, axis = with_axis(_scan(op, x, axis, dtype), axis)
    if first is None:
        return y
    return concatenate([filled(first, resized(y.shape, axis, 1), y.dtype, y), y], axis)


@implements(np.cumulative_sum)
def cumulative_sum(
    x: Any,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: None = None,
    include_initial: bool = False,
) -> Array:
    return _cumulative(scans.cumsum, x, axis, dtype, 0 if include_initial else None)


@implements(np.cumulative_prod)
def cumulative_prod(
    x: Any,
    *,
    axis: int | None = None,
    dtype: Any = None,
    out: None = None,
    include_initial: bool = False,
) -> Array:
    return _cumulative(scans.cumprod, x, axis, dtype, 1 if include_initial else None)


@implements(np.diff, aliases=True)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    if n < 0:
        raise ValueError(f"order must be non-negative but got {n}")
    if n == 0:
        return a
    a = array(a)
    axis = normalize_axis_index(axis, a.ndim)
    if prepend is not None or append is not None:
        pieces = [beside(x, a) for x in (prepend, a, append) if x is not None]
        edge = resized(a.shape, axis, 1)
        a = concatenate([x if x.shape else stretched(x, edge) for x in pieces], axis)
    for _ in range(n):
        later, earlier = part(a, axis, 1, None), part(a, axis, -1)
        a = later != earlier if a.dtype == np.bool_ else later - earlier
    return recordable(a)


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Array:
    steps = diff(flattened(array(ary)))
    pieces = [beside(x, steps) for x in (to_begin, steps, to_end) if x is not None]
    return concatenate(pieces, None, dtype=steps.dtype)


def _slopes(f: Array, axis: int, spacing: Array, edge_order: int) -> Array:
    """Differences of second order inside, and of `edge_order` at the two ends."""
    if f.shape[axis] <= edge_order:
        raise ValueError("Shape of array too small to calculate a numerical gradient")
    if np.ndim(spacing):
        if spacing.shape != (f.shape[axis],):
            raise ValueError("distances must be scalars, or match the length of their dimension")
        steps = along(diff(inexact(spacing)), axis, f.ndim)
        before, after = part(steps, axis, -1), part(steps, axis, 1, None)
        chords = diff(f, 1, axis) / steps
        inside = (after * part(chords, axis, -1) + before * part(chords, axis, 1, None)) / (
            before + after
        )
        first, last = part(chords, axis, 1), part(chords, axis, -1, None)
    else:
        inside = (part(f, axis, 2, None) - part(f, axis, -2)) / (2.0 * spacing)
        first = (part(f, axis, 1, 2) - part(f, axis, 1)) / spacing
        last = (part(f, axis, -1, None) - part(f, axis, -2, -1)) / spacing
    if edge_order == 2:  # a parabola's chord has the mean of the slopes at its ends
        first, last = 2 * first - part(inside, axis, 1), 2 * last - part(inside, axis, -1, None)
    return concatenate([first, inside, last], axis, dtype=f.dtype)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f = inexact(array(f))
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    spacings = [operand(x) for x in varargs or (1.0,)]
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError("invalid number of arguments")
    if edge_order > 2:
        raise ValueError("'edge_order' greater than 2 not supported")
    slopes = tuple(_slopes(f, i, spacing, edge_order) for i, spacing in zip(axes, spacings))
    return slopes[0] if len(slopes) == 1 else slopes


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    y = array(y)
    place = normalize_axis_index(axis, y.ndim)
    if x is not None:
        x = array(x)
        dx = along(diff(x), place, y.ndim) if x.ndim == 1 else diff(x, 1, axis)
    return sum_(operand(dx) * (part(y, place, 1, None) + part(y, place, -1)) / 2.0, axis)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Array:
    p = array(p)
    steps = diff(p, 1, axis, prepend=part(p, normalize_axis_index(axis, p.ndim), 1))
    turns = steps / period
    whole = np.where(turns > 0, np.ceil(turns - 0.5), np.floor(turns + 0.5))
    if discont is not None:
        whole = np.where(abs(steps) < discont, 0, whole)
    return typed(p - cumsum(whole, axis) * period, np.result_type(p, period))
