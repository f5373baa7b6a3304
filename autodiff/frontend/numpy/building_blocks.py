"""Small pieces that many composites share."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gradients import Op, shapes
from gradients.arrays import Array, Shape, dtype_of, namespace, shape_of
from gradients.indexing import ALL, ARRAY, index

from ... import storage
from ...core.tracer import Tracer, detached, for_any_example, is_live, live
from ..dispatch.operands import array, exposed


def view(a: Array, op: Op, writeable: bool = True, **attrs: Any) -> Array:
    """`op(a)` for an op that shares memory in NumPy."""
    if isinstance(a, Tracer) and not storage.is_scalar(a):
        return storage.view_of(a, storage.ViewStep(op, attrs), writeable)
    return op(a, **attrs)


def layout(a: Array) -> Array:
    """A plain array that is laid out as `a` is. Not for its numbers."""
    return storage.layout(a) if isinstance(a, Tracer) else a


def as_shape(shape: Any) -> Shape:
    is_sequence = isinstance(shape, (tuple, list, range)) or getattr(shape, "ndim", 0) > 0
    return tuple(map(operator.index, shape if is_sequence else (shape,)))


def shaped(a: Array, shape: Shape) -> Array:
    """`a` in another shape, for reading only."""
    return a if a.shape == shape else shapes.reshape(a, shape=shape)


def flattened(a: Array) -> Array:
    return shaped(a, (a.size,))


def stretched(a: Array, shape: Shape) -> Array:
    """`a` broadcast to `shape`, for reading only."""
    return a if shape_of(a) == shape else shapes.broadcast_to(a, shape=shape)


def with_axis(a: Any, axis: Any) -> tuple[Array, int]:
    """The array and its axis, where None stands for the one axis of the flattened array."""
    a = array(a)
    if axis is None or not a.shape:
        a = flattened(a)
    return a, normalize_axis_index(0 if axis is None else operator.index(axis), a.ndim)


def resized(shape: Shape, axis: int, *lengths: int) -> Shape:
    """`shape` with `lengths` in the place of one axis."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def along(a: Array, axis: int, ndim: int) -> Array:
    """A vector laid along one of `ndim` axes."""
    return shaped(a, resized((1,) * ndim, axis, a.size))


def gather(a: Array, places: Array, axis: int = 0) -> Array:
    """`a[places]` along `axis`. Unlike a subscript, it reads a plain array at traced places."""
    return index(a, detached(places) if is_live(places) else places, key=(*(ALL,) * axis, ARRAY))


def dense(a: Array) -> Array:
    """`a` in C order, as NumPy's result is: the order decides which later reshapes are views."""
    numbers = a.concrete() if isinstance(a, Tracer) else a
    return a if not a.shape or numbers.flags.c_contiguous else shapes.copy(a, order="C")


def ordered_as(result: Array, a: Array) -> Array:
    """`result` in Fortran order if `a` is, and otherwise in C order."""
    is_fortran = a.ndim > 1 and result.ndim > 1 and layout(a).flags.fnc
    return shapes.copy(result, order="F") if is_fortran else dense(result)


def unboxed(a: Array) -> Array:
    """A scalar for a 0-d array, so that `+=` rebinds the name, as on NumPy's result."""
    return a if a.shape else a[()]


def inexact(a: Array) -> Array:
    """`a`, in float64 if it holds integers or booleans."""
    return a if dtype_of(a).kind in "fc" else storage.converted(a, np.dtype(float))


def beside(x: Any, other: Array, dtype: Any = None) -> Array:
    """`x` as an array on the device of `other`."""
    x = live(array(x))
    x = x if dtype is None else storage.converted(x, np.dtype(dtype))
    xp = namespace(other)
    return x if xp is np or isinstance(x, Tracer) else xp.asarray(x)


def reject(invalid: Array, message: str, error: type[Exception] = ValueError) -> None:
    """Raise as NumPy does if any entry is `invalid`: under vmap and jit too."""
    if for_any_example(invalid):
        raise error(message)


def on_host(x: Any) -> np.ndarray:
    """The numbers in an argument that decides a shape."""
    x = exposed(array(x))
    return np.asarray(x) if namespace(x) is np else x.get()
