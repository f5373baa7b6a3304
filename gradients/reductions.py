"""Reductions. `axis` is a sorted tuple of non-negative integers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import add, float64, ndarray

from .arrays import Array, Shape, Spec
from .batching import along_axis
from .op import constant, general, linear
from .selection import keep
from .shapes import broadcast_to, reshape


def unreduce(y: Array, shape: Shape, axis: Shape) -> Array:
    """A reduction's result with length 1 on the reduced axes, so that it broadcasts."""
    if len(y.shape) in (0, len(shape)):
        return y
    return reshape(y, shape=tuple([1 if i in axis else n for i, n in enumerate(shape)]))


def spread(g: Array, like: Spec, axis: Shape) -> Array:
    if type(g) is float64:
        return broadcast_to.impl(g, like.shape)
    return broadcast_to(unreduce(g, like.shape, axis), shape=like.shape)


def _sum(x: Array, axis: Shape, keepdims: Any) -> Array:
    if type(x) is not ndarray:
        return x.sum(axis, keepdims=keepdims)
    if x.size > 2048 and len(axis) == 1 and x.dtype.char in "fd" and x.flags.c_contiguous:
        # NumPy's loop is as short as the last axis. A product with ones has no such cost.
        length, after = x.shape[axis[0]], math.prod(x.shape[axis[0] + 1 :])
        kept = (*x.shape[: axis[0]], *(1,) * keepdims, *x.shape[axis[0] + 1 :])
        if after == 1 and length <= 32:
            return (x.reshape(-1, length) @ np.ones(length, x.dtype)).reshape(kept)
        if 1 < after <= 256 and length >= 32:
            return (np.ones(length, x.dtype) @ x.reshape(-1, length, after)).reshape(kept)
    return add.reduce(x, axis, keepdims=keepdims)


def _mean(x: Array, axis: Shape, keepdims: bool) -> Array:
    if type(x) is ndarray and x.dtype.char in "fd" and x.size:
        return (total := _sum(x, axis, keepdims)) / (x.size // total.size)
    return x.mean(axis, keepdims=keepdims)


def _count(shape: Shape, axis: Shape) -> int:
    return math.prod(shape if len(axis) == len(shape) else [shape[i] for i in axis])


def _winners(x: Array, y: Array, axis: Shape) -> Array:
    return (x == unreduce(y, x.shape, axis)) | (x != x)


def _ties(winners: Array, dtype: np.dtype, axis: Shape, keepdims: bool) -> Array:
    counter = np.promote_types(np.finfo(dtype).dtype, np.float32)  # float16 counts only to 2048
    return sum_(winners.astype(counter), axis=axis, keepdims=keepdims)


def _extreme_vjp(g: Array, x: Array, y: Array, axis: Shape) -> Array:
    winners = _winners(x, y, axis)
    return keep(winners, unreduce(g, x.shape, axis) / _ties(winners, x.dtype, axis, True))


def _extreme_jvp(
    tangents: Sequence[Array], x: Array, y: Array, axis: Shape, keepdims: bool
) -> Array:
    winners = _winners(x, y, axis)
    total = sum_(keep(winners, tangents[0]), axis=axis, keepdims=keepdims)
    return total / _ties(winners, x.dtype, axis, keepdims)


def _extreme_reach(g: Array, x: Array, y: Array, axis: Shape) -> Array:
    return _winners(x, y, axis) & unreduce(g, x.shape, axis)


sum_ = linear(
    "Sum", _sum, lambda g, like, axis: spread(g, like, axis), batch=along_axis, moves=True
)
mean = linear(
    "Mean",
    _mean,
    lambda g, like, axis: spread(g * (1 / max(_count(like.shape, axis), 1)), like, axis),
    batch=along_axis,
    moves=True,
)
max_, min_ = (
    general(
        name,
        impl,
        _extreme_vjp,
        jvp=_extreme_jvp,
        batch=along_axis,
        reach=_extreme_reach,
        selects=True,
    )
    for name, impl in (
        ("Max", lambda x, axis, keepdims: x.max(axis, keepdims=keepdims)),
        ("Min", lambda x, axis, keepdims: x.min(axis, keepdims=keepdims)),
    )
)
any_ = constant("Any", lambda x, axis, keepdims: x.any(axis, keepdims=keepdims), along_axis)
all_ = constant("All", lambda x, axis, keepdims: x.all(axis, keepdims=keepdims), along_axis)
