"""NumPy's functions that reshape, transpose and convert. Most give views."""

from typing import Any

import numpy as np
from numpy import ndarray
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from gradients import arithmetic, shapes
from gradients.arrays import Array, Shape, is_complex, namespace, zeros_for
from gradients.indexing import ALL

from ... import storage
from ...core.tracer import Tracer, detached, is_live
from ..dispatch.functions import implements, independent
from ..dispatch.operands import array, operand, recordable
from .building_blocks import as_shape, dense, flattened, gather, layout, shaped, view

BACKWARDS = slice(None, None, -1)


def _hollow(shape: Shape) -> Array:
    """An array without memory, on which NumPy works out shapes and raises its own errors."""
    return ndarray(shape, bool, b"0", 0, (0,) * len(shape))


def resolve_shape(shape: Any, size: int) -> Shape:
    """`shape` with its -1 worked out."""
    return _hollow((size,)).reshape(as_shape(shape)).shape


def _is_fortran(a: Array, order: str | None) -> bool:
    if order not in (None, "C", "F", "A", "c", "f", "a"):
        raise ValueError(f"order must be one of 'C', 'F' or 'A' (got {order!r})")
    return order in ("F", "f") or (order in ("A", "a") and layout(a).flags.fnc)


@implements(np.reshape, aliases=True)
def reshape(
    a: Any, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: bool | None = None
) -> Array:
    a = array(a)
    shape = resolve_shape(newshape if shape is None else shape, a.size)
    if not isinstance(a, Tracer):
        return a.reshape(shape, order=order)
    if order != "C" and _is_fortran(a, order):
        return transpose(reshape(transpose(a), shape[::-1], copy=copy))
    result = recordable(storage.reshaped(a, shape))
    if copy is False and a.shape and result.origin is None:
        raise ValueError("Unable to avoid creating a copy while reshaping.")
    return independent(copy_(result, "C")) if copy else result


@implements(np.ravel, aliases=True)
def ravel(a: Any, order: str = "C") -> Array:
    a = array(a)
    if order in ("K", "k"):
        strides = layout(a).strides
        a = transpose(a, sorted(range(a.ndim), key=lambda i: -abs(strides[i])))
    elif order != "C" and _is_fortran(a, order):
        a = transpose(a)
    if layout(a).flags.c_contiguous:
        return view(a, shapes.reshape, shape=(a.size,))
    return independent(flattened(shapes.copy(a, order="C")))


@implements(np.expand_dims, aliases=True)
def expand_dims(a: Any, axis: Any) -> Array:
    a, axis = array(a), as_shape(axis)
    shape = list(a.shape)
    for place in sorted(normalize_axis_tuple(axis, a.ndim + len(axis))):
        shape.insert(place, 1)
    return view(a, shapes.reshape, shape=tuple(shape))


@implements(np.squeeze, aliases=True)
def squeeze(a: Any, axis: Any = None) -> Array:
    a = array(a)
    shape = _hollow(a.shape).squeeze(axis).shape
    return a if shape == a.shape else view(a, shapes.reshape, shape=shape)


def at_least(a: Any, ndim: int) -> Array:
    """`a` with leading axes of length 1, to make up `ndim`."""
    a = array(a)
    return a if a.ndim >= ndim else view(a, shapes.reshape, shape=(1,) * (ndim - a.ndim) + a.shape)


def _one_or_all(arrays: list[Array]) -> Any:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


@implements(np.atleast_1d, aliases=True)
def atleast_1d(*arys: Any) -> Any:
    return _one_or_all([at_least(a, 1) for a in arys])


@implements(np.atleast_2d, aliases=True)
def atleast_2d(*arys: Any) -> Any:
    return _one_or_all([at_least(a, 2) for a in arys])


@implements(np.atleast_3d, aliases=True)
def atleast_3d(*arys: Any) -> Any:
    arrays = [at_least(a, 2) for a in arys]
    return _one_or_all([a if a.ndim > 2 else expand_dims(a, 2) for a in arrays])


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


@implements(np.matrix_transpose, aliases=True)
def matrix_transpose(x: Any) -> Array:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis, aliases=True)
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    a = array(a)
    source = normalize_axis_tuple(source, a.ndim)
    axes = [i for i in range(a.ndim) if i not in source]
    for to, axis in sorted(zip(normalize_axis_tuple(destination, a.ndim), source, strict=True)):
        axes.insert(to, axis)
    return view(a, shapes.transpose, axes=tuple(axes))


@implements(np.rollaxis, aliases=True)
def rollaxis(a: Any, axis: int, start: int = 0) -> Array:
    a = array(a)
    axis = normalize_axis_index(axis, a.ndim)
    start = start if start == a.ndim else normalize_axis_index(start, a.ndim)
    return moveaxis(a, axis, start - (axis < start))


@implements(np.flip, aliases=True)
def flip(m: Any, axis: Any = None) -> Array:
    m = array(m)
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(BACKWARDS if i in axes else ALL for i in range(m.ndim))]


@implements(np.flipud, aliases=True)
def flipud(m: Any) -> Array:
    return flip(m, 0)


@implements(np.fliplr, aliases=True)
def fliplr(m: Any) -> Array:
    return flip(m, 1)


@implements(np.rot90, aliases=True)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Array:
    m = array(m)
    first, second = normalize_axis_tuple(axes, m.ndim)
    flipped = flip(m, [(), second, (first, second), first][k % 4])
    return swapaxes(flipped, first, second) if k % 2 else flipped


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    a = array(a)
    if axis is None:
        return shaped(roll(flattened(a), shift, 0), a.shape)
    if is_live(shift) and not shift.shape and isinstance(axis, int):
        axis = normalize_axis_index(axis, a.ndim)
        length = a.shape[axis]
        return dense(gather(a, (namespace(a).arange(length) - shift) % (length or 1), axis))
    is_single = type(shift) is int and type(axis) is int
    for by, along in [(shift, axis)] if is_single else np.broadcast(shift, axis):
        a = shapes.roll(a, shift=int(by), axis=normalize_axis_index(int(along), a.ndim))
    return a


@implements(np.broadcast_to, aliases=True)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Array:
    return view(at_least(array, 0), shapes.broadcast_to, writeable=False, shape=as_shape(shape))


@implements(np.broadcast_arrays, aliases=True)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Array, ...]:
    arrays = [np.asarray(a) if isinstance(a, np.generic) else a for a in map(array, args)]
    shape = np.broadcast_shapes(*(a.shape for a in arrays))
    return tuple(a if a.shape == shape else broadcast_to(a, shape) for a in arrays)


@implements(np.real, aliases=True)
def real(val: Any) -> Array:
    val = operand(val)
    return view(val, arithmetic.real) if is_complex(val) else val


@implements(np.imag, aliases=True)
def imag(val: Any) -> Array:
    val = operand(val)
    return view(val, arithmetic.imag) if is_complex(val) else zeros_for(val)


@implements(np.copy)
def copy_(a: Any, order: str = "K", subok: bool = False) -> Array:
    a = array(a)
    return shapes.copy(a if a.shape else a[...], order=order)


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
    if dtype.kind not in "biufc":
        return np.asarray(x.__array__(), dtype, order)  # type: ignore[call-overload]
    if (
        dtype == x.dtype
        and not copy
        and (order in "KA" or getattr(layout(x).flags, f"{order.lower()}_contiguous"))
    ):
        return x
    result = detached(storage.converted(x, dtype.newbyteorder("=")))
    flags = layout(result).flags
    is_packed = order == "K" and (flags.c_contiguous or flags.f_contiguous)
    return recordable(result if is_packed else shapes.copy(result, order=order))


@implements(np.astype, aliases=True)
def astype_(x: Any, dtype: Any, *, copy: bool = True) -> Array:
    return astype(x, dtype, copy=copy)
