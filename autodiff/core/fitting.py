"""Giving a rule's result the shape and dtype of the value that it belongs to."""

import functools

import numpy as np

from gradients import Op
from gradients.arrays import Array, Shape, Spec, dtype_of, shape_of
from gradients.reductions import any_, sum_
from gradients.shapes import broadcast_to, cast, reshape


@functools.lru_cache(maxsize=1024)
def _broadcast_axes(wide: Shape, shape: Shape) -> Shape:
    extra = len(wide) - len(shape)
    return tuple(i for i, n in enumerate(wide) if i < extra or (shape[i - extra] == 1 and n != 1))


def _shrink(x: Array, shape: Shape, reduce: Op) -> Array:
    axis = _broadcast_axes(x.shape, shape)
    if axis:
        x = reduce(x, axis=axis, keepdims=axis[-1] >= x.ndim - len(shape))
    return x if x.shape == shape else reshape(x, shape=shape)


def fit_gradient(g: Array, spec: Spec) -> Array:
    """Sum over the axes along which the value was broadcast, and cast."""
    if g.shape != spec.shape:
        g = _shrink(g, spec.shape, sum_)
    return g if g.dtype == spec.dtype else cast(g, dtype=spec.dtype)


def fit_mask(mask: Array, shape: Shape) -> Array:
    """An entry is reached if any of its broadcast copies is."""
    if type(mask) is bool:
        mask = np.bool_(mask)
    if dtype_of(mask) != np.bool_:
        mask = mask != 0
    if shape_of(mask) == shape:
        return mask
    wide = np.broadcast_shapes(shape_of(mask), shape)
    return _shrink(mask if shape_of(mask) == wide else broadcast_to(mask, shape=wide), shape, any_)


def fit_tangent(t: Array, y: Array) -> Array:
    if dtype_of(t) != y.dtype:
        t = cast(t, dtype=y.dtype)
    return t if shape_of(t) == y.shape else broadcast_to(t, shape=y.shape)
