"""Running sums and products along one axis, and the product of all entries."""

import math
from collections.abc import Sequence

import numpy as np

from .arrays import Array, Shape, Spec, Traced, filled, namespace
from .batching import along_axis
from .op import Op, general, linear
from .reductions import sum_, unreduce
from .shapes import concatenate, reshape, transpose


def part(x: Array, axis: int, *bounds: int | None) -> Array:
    """`x[start:stop:step]` along `axis`."""
    return x[(*(slice(None),) * axis, slice(*bounds))]


def _oriented(x: Array, axis: int, reverse: bool) -> Array:
    return part(x, axis, None, None, -1) if reverse else x


def _delayed(x: Array, first: float, axis: int, reverse: bool) -> Array:
    """`x` one step later in the direction of the scan, with `first` in the gap."""
    if x.shape[axis] == 0:
        return x
    gap = filled(first, (*x.shape[:axis], 1, *x.shape[axis + 1 :]), x.dtype, x)
    pieces = (part(x, axis, 1, None), gap) if reverse else (gap, part(x, axis, -1))
    return concatenate(*pieces, axis=axis)


def _cumsum(x: Array, axis: int, reverse: bool) -> Array:
    return _oriented(_oriented(x, axis, reverse).cumsum(axis), axis, reverse)


def _cumprod(x: Array, axis: int, reverse: bool) -> Array:
    return _oriented(_oriented(x, axis, reverse).cumprod(axis), axis, reverse)


def _is_moderate(x: Array) -> bool:
    """Whether `x` is on the host and so far from 0 and infinity that dividing by it is safe."""
    if isinstance(x, Traced) or namespace(x) is not np or not x.size:
        return False
    sizes, bound = np.abs(x), np.finfo(x.dtype).max ** 0.25
    return bool(sizes.min() > 1 / bound and sizes.max() < bound)


def _recurrence(a: Array, b: Array, axis: int, reverse: bool) -> Array:
    """y[i] = a[i] * y[i - 1] + b[i]."""
    a, b = _oriented(a, axis, reverse), _oriented(b, axis, reverse)
    products = a.cumprod(axis)
    if _is_moderate(products):
        return _oriented(products * (b / products).cumsum(axis), axis, reverse)
    xp = namespace(a, b)
    a, b, span = xp.array(a), xp.array(b, np.result_type(a.dtype, b.dtype)), 1
    while span < b.shape[axis]:  # each round doubles the number of terms in every entry
        later = part(a, axis, span, None)
        part(b, axis, span, None)[...] += later * part(b, axis, -span)
        later[...] = later * part(a, axis, -span)
        span *= 2
    return _oriented(b, axis, reverse)


def _carried_back(g: Array, a: Array, axis: int, reverse: bool) -> Array:
    return recurrence(_delayed(a, 1, axis, not reverse), g, axis=axis, reverse=not reverse)


def _recurrence_vjp(g: Array, a: Array, y: Array, axis: int, reverse: bool) -> tuple[Array, Array]:
    by_b = _carried_back(g, a, axis, reverse)
    return by_b * _delayed(y, 0, axis, reverse), by_b


def _others(x: Array, y: Array, axis: Shape) -> Array:
    """For each entry, the product of the other entries that are reduced with it."""
    if _is_moderate(y) and _is_moderate(x):  # never for traced values: it loses their curvature
        return unreduce(y, x.shape, axis) / x
    kept = tuple(i for i in range(x.ndim) if i not in axis)
    order, last = kept + axis, len(kept)
    moved = transpose(x, axes=order)
    rows = reshape(moved, shape=(*moved.shape[:last], math.prod(moved.shape[last:])))
    before, after = (
        _delayed(cumprod(rows, axis=last, reverse=reverse), 1, last, reverse)
        for reverse in (False, True)
    )
    products = reshape(before * after, shape=moved.shape)
    return transpose(products, axes=tuple(map(order.index, range(x.ndim))))


def _prod_jvp(tangents: Sequence[Array], x: Array, y: Array, axis: Shape, keepdims: bool) -> Array:
    return sum_(tangents[0] * _others(x, y, axis), axis=axis, keepdims=keepdims)


def _prod_reach(g: Array, like: Spec, axis: Shape) -> Array:
    return unreduce(g, like.shape, axis)


cumsum: Op = linear(
    "CumSum",
    _cumsum,
    lambda g, axis, reverse: cumsum(g, axis=axis, reverse=not reverse),
    batch=along_axis,
    moves=True,
)
# No rule divides by an entry, so every order is right at zeros.
recurrence: Op = general("Recurrence", _recurrence, joint=_recurrence_vjp, batch=along_axis)
cumprod: Op = general(
    "CumProd",
    _cumprod,
    lambda g, x, y, axis, reverse: (
        _carried_back(g, x, axis, reverse) * _delayed(y, 1, axis, reverse)
    ),
    jvp=lambda tangents, x, y, axis, reverse: recurrence(
        x, tangents[0] * _delayed(y, 1, axis, reverse), axis=axis, reverse=reverse
    ),
    batch=along_axis,
    reach=lambda g, axis, reverse: cumsum(g, axis=axis, reverse=not reverse) != 0,
)
prod = general(
    "Prod",
    lambda x, axis, keepdims: x.prod(axis, keepdims=keepdims),
    lambda g, x, y, axis: unreduce(g, x.shape, axis) * _others(x, y, axis),
    jvp=_prod_jvp,
    batch=along_axis,
    reach=_prod_reach,
)
