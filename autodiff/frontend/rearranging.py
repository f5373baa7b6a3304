"""NumPy's functions that reshape, transpose, join and convert."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gradients import Op, arithmetic, shapes
from gradients.arrays import Array, Shape, is_complex, zeros_for

from .. import storage
from ..core.tracer import Tracer, detached
from .functions import implements
from .operands import array, recordable


def view(a: Array, op: Op, writeable: bool = True, **attrs: Any) -> Array:
    """`op(a)` for an op that shares memory in NumPy."""
    if isinstance(a, Tracer) and not storage.is_scalar(a):
        return storage.view_of(a, storage.Step(op, attrs), writeable)
    return op(a, **attrs)


def as_shape(shape: Any) -> Shape:
    is_sequence = isinstance(shape, tuple | list) or getattr(shape, "ndim", 0) > 0
    return tuple(map(operator.index, shape if is_sequence else (shape,)))


def resolve_shape(shape: Any, size: int) -> Shape:
    """`shape` with its -1 worked out."""
    shape = as_shape(shape)
    if math.prod(shape) == size and all(n >= 0 for n in shape):
        return shape
    return np.broadcast_to(False, (size,)).reshape(shape).shape


@implements(np.reshape, aliases=True)
def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    a = array(a)
    shape = resolve_shape(shape, a.size)
    if not isinstance(a, Tracer):
        return a.reshape(shape, order=order)
    if order == "F" or (order == "A" and np.isfortran(storage.layout(a))):
        return transpose(reshape(transpose(a), shape[::-1], copy=copy))
    result = recordable(storage.reshaped(a, shape))
    return copy_(result) if copy else result


@implements(np.transpose, aliases=True)
def transpose(a: Any, axes: Any = None) -> Array:
    a = array(a)
    axes = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return view(a, shapes.transpose, axes=tuple(axes))


@implements(np.swapaxes, aliases=True)
def swapaxes(a: Any, axis1: int, axis2: int) -> Array:
    a = array(a)
    axes = list(range(a.ndim))
    first, second = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    axes[first], axes[second] = second, first
    return view(a, shapes.transpose, axes=tuple(axes))


@implements(np.moveaxis, aliases=True)
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    a = array(a)
    source = normalize_axis_tuple(source, a.ndim)
    axes = [i for i in range(a.ndim) if i not in source]
    for to, axis in sorted(zip(normalize_axis_tuple(destination, a.ndim), source, strict=True)):
        axes.insert(to, axis)
    return transpose(a, axes)


@implements(np.broadcast_to, aliases=True)
def broadcast_to(array_: Any, shape: Any, subok: bool = False) -> Array:
    return view(array(array_), shapes.broadcast_to, writeable=False, shape=as_shape(shape))


@implements(np.real, aliases=True)
def real(val: Any) -> Array:
    return view(val, arithmetic.real) if is_complex(val) else val


@implements(np.imag, aliases=True)
def imag(val: Any) -> Array:
    return view(val, arithmetic.imag) if is_complex(val) else zeros_for(val)


@implements(np.copy)
def copy_(a: Any, order: str = "K", subok: bool = False) -> Array:
    return shapes.copy(array(a), order=order)


def astype(
    x: Tracer,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Array:
    dtype = np.dtype(dtype)
    if not np.can_cast(x.dtype, dtype, casting):
        raise TypeError(f"Cannot cast array data from {x.dtype} to {dtype} ({casting!r})")
    if dtype == x.dtype and not copy and order == "K":
        return x
    result = detached(storage.converted(x, dtype.newbyteorder("=")))
    return recordable(result if order == "K" else shapes.copy(result, order=order))


@implements(np.concatenate)
def concatenate(
    arrays: Sequence[Any],
    axis: int | None = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Array:
    parts = [array(part) for part in arrays]
    if axis is None:
        parts, axis = [reshape(part, -1) for part in parts], 0
    dtype = np.result_type(*{part.dtype for part in parts}) if dtype is None else np.dtype(dtype)
    parts = [storage.converted(part, dtype) for part in parts]
    return shapes.concatenate(*parts, axis=normalize_axis_index(axis, parts[0].ndim))


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    a = array(a)
    if axis is None:
        return reshape(roll(reshape(a, -1), shift, 0), a.shape)
    for by, along in np.broadcast(shift, axis):
        a = shapes.roll(a, shift=int(by), axis=normalize_axis_index(int(along), a.ndim))
    return a
