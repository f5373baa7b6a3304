"""NumPy's reductions."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gradients import Op, reductions, scans, selection
from gradients.arrays import Array, Shape, filled

from ...storage import converted
from ..dispatch.functions import implements
from ..dispatch.operands import array
from .building_blocks import beside, inexact, stretched


def axes_of(axis: Any, ndim: int) -> Shape:
    if axis is None or (ndim == 0 and axis in (0, -1)):
        return tuple(range(ndim))
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),)
    return tuple(sorted(normalize_axis_tuple(axis, ndim)))


def reduced_shape(shape: Shape, axes: Shape, keepdims: bool) -> Shape:
    return tuple(1 if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes)


def mask_for(a: Array, where: Any) -> Array:
    mask = beside(where, a)
    if mask.dtype != np.bool_ and hasattr(where, "dtype"):
        raise TypeError(f"Cannot cast `where` from {mask.dtype} to bool")
    return stretched(converted(mask, np.dtype(bool)), a.shape)


def masked(a: Array, where: Any, fill: Any) -> Array:
    """`a`, with `fill` for the entries that `where=` leaves out."""
    if where is True:
        return a
    return selection.where(mask_for(a, where), a, converted(fill, a.dtype))


def typed(a: Any, dtype: Any) -> Array:
    return array(a) if dtype is None else converted(array(a), np.dtype(dtype))


@implements(np.sum)
def sum_(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    a = array(a) if dtype is None and where is True else masked(typed(a, dtype), where, 0)
    total = reductions.sum_(a, axis=axes_of(axis, a.ndim), keepdims=bool(keepdims))
    if initial is not None:
        total = total + typed(initial, total.dtype)
    return total if dtype is None else typed(total, dtype)


@implements(np.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    a = masked(typed(a, dtype), where, 1)
    product = scans.prod(a, axis=axes_of(axis, a.ndim), keepdims=bool(keepdims))
    if initial is not None:
        product = product * typed(initial, product.dtype)
    return typed(product, dtype)


def count(a: Array, axis: Any, keepdims: bool, where: Any) -> Array:
    """How many entries `where=` lets into each result."""
    return sum_(mask_for(a, where), axis, keepdims=keepdims)


@implements(np.mean)
def mean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    a = typed(a, dtype)
    if where is True:
        result = reductions.mean(a, axis=axes_of(axis, a.ndim), keepdims=bool(keepdims))
        return result if dtype is None else typed(result, dtype)
    result_dtype = inexact(a).dtype if dtype is None else dtype
    wide = np.promote_types(result_dtype, np.float32)
    total = sum_(a, axis, wide, None, keepdims, None, where)
    return typed(total / typed(count(a, axis, keepdims, where), wide), result_dtype)


def _extreme(
    op: Op, pairwise: Op, a: Any, axis: Any, keepdims: bool, initial: Any, where: Any
) -> Array:
    a = array(a)
    axes = axes_of(axis, a.ndim)
    if initial is None:
        if where is not True:
            raise ValueError("to use a where mask one has to specify 'initial'")
        return op(a, axis=axes, keepdims=bool(keepdims))
    initial = typed(initial, a.dtype)
    if not a.size:
        return filled(0, reduced_shape(a.shape, axes, keepdims), a.dtype, a) + initial
    return pairwise(op(masked(a, where, initial), axis=axes, keepdims=bool(keepdims)), initial)


@implements(np.max, np.amax)
def max_(
    a: Any,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    return _extreme(reductions.max_, selection.maximum, a, axis, keepdims, initial, where)


@implements(np.min, np.amin)
def min_(
    a: Any,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    return _extreme(reductions.min_, selection.minimum, a, axis, keepdims, initial, where)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Array:
    return max_(a, axis, None, keepdims) - min_(a, axis, None, keepdims)


@implements(np.any, differentiable=False)
def any_(
    a: Any, axis: Any = None, out: None = None, keepdims: bool = False, *, where: Any = True
) -> Array:
    a = masked(array(a), where, 0)
    return reductions.any_(a, axis=axes_of(axis, a.ndim), keepdims=bool(keepdims))


@implements(np.all, differentiable=False)
def all_(
    a: Any, axis: Any = None, out: None = None, keepdims: bool = False, *, where: Any = True
) -> Array:
    a = masked(array(a), where, 1)
    return reductions.all_(a, axis=axes_of(axis, a.ndim), keepdims=bool(keepdims))


@implements(np.count_nonzero, differentiable=False)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    return sum_(typed(a, bool), axis, keepdims=keepdims)


def minmax(
    a: Any,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> tuple[Array, Array]:
    low, high = initial if isinstance(initial, tuple) else (initial, initial)
    return min_(a, axis, None, keepdims, low, where), max_(a, axis, None, keepdims, high, where)


if "minmax" in vars(np):  # from NumPy 2.6
    implements(vars(np)["minmax"])(minmax)
