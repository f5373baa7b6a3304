"""Subscripts and `out=`: reading from and writing to traced arrays as NumPy does."""

import sys
from typing import Any

import numpy as np
from numpy import ndarray

from gradients.arrays import Array, shape_of
from gradients.indexing import Key, index, part_ndim
from gradients.selection import where
from gradients.shapes import reshape

from ... import storage
from ...core import direct
from ...core.errors import TracingError
from ...core.labelled import unlabelled
from ...core.tracer import Tracer, is_differentiated, is_live, live
from ...cpython import bytecode
from .keys import entry_key, is_mask, split_key, view_key
from .operands import READY, exposed, numbers_of, operand, recordable

_NUMBERS = (float, int, np.float64)


def _unpacked(subscript: Any) -> Any:
    return unlabelled(
        subscript[0] if type(subscript) is tuple and len(subscript) == 1 else subscript
    )


def _read_directly(x: Tracer, subscript: Any) -> Tracer | None:
    if key := entry_key(subscript, x.held.ndim):
        return direct.read(x, key, True)
    is_row = type(subscript) is int and x.history is None and x.held.size < storage.LARGE
    key = (subscript,) if is_row and x.held.ndim else view_key(subscript)
    if not key or (part := direct.read(x, key, False)) is None:
        return None
    part.origin = storage.View(x, (storage.ViewStep(index, {"key": key}),), True)
    return part


def getitem(x: Tracer, subscript: Any) -> Array:
    if x.origin is None and type(x.held) is ndarray and x.owner is not None and x.owner.is_direct:
        if type(subscript) is int and x.held.ndim == 1:
            if (y := direct.read(x, subscript, True)) is not None:
                return y
        elif (y := _read_directly(x, subscript)) is not None:
            return y
    shape = x.shape
    if key := entry_key(subscript, len(shape)):
        return storage.copy_of_part(*storage.around_row(x, key), ())
    if type(subscript) is int and shape:
        return storage.row_of(x, subscript)
    if key := view_key(subscript):
        return storage.view_of(x, storage.ViewStep(index, {"key": key}))
    subscript = _unpacked(subscript)
    if is_mask(subscript) and not shape_of(subscript):
        return np.copy(getitem(x, None)[: int(subscript)])
    key, indices = split_key(subscript, shape)
    # Under jit and vmap an integer may be traced. It still gives a view, unlike an array.
    is_basic = all(isinstance(i, Tracer) and storage.is_scalar(i) for i in indices)
    is_entry = Ellipsis not in key and part_ndim(key, len(shape), map(shape_of, indices)) == 0
    if is_basic and not is_entry and (shape or not storage.is_scalar(x)):
        return storage.view_of(x, storage.ViewStep(index, {"key": key}, indices))
    return recordable(storage.copy_of_part(x, key, indices))


def setitem(x: Tracer, subscript: Any, value: Any) -> None:
    is_written = x.history is not None and x.origin is None and type(x.held) is ndarray
    if is_written and x.owner is not None and x.owner.is_direct:
        is_entry = (type(subscript) is int and x.held.ndim == 1) or entry_key(
            subscript, x.held.ndim
        )
        if is_entry and direct.write_entry(x, subscript, value):
            storage.mark_written(x)
            return
    is_number = type(value) in _NUMBERS or (type(value) is Tracer and not value.shape)
    if is_number and (key := entry_key(subscript, len(x.shape))):
        storage.write_entry(*storage.around_row(x, key), value)
        return
    if storage.is_scalar(x):
        raise TypeError(f"'numpy.{x.dtype}' object does not support item assignment")
    value = value if type(value) in READY else numbers_of(value)
    subscript = _unpacked(subscript)
    if is_mask(subscript) and not shape_of(subscript) and shape_of(value):
        if subscript:
            setitem(x, None, value)
        return
    if x.dtype.kind not in "fc" and is_differentiated(value):
        value = storage.converted(value, x.dtype)
    fills_mask = is_mask(subscript) and not shape_of(value) and shape_of(subscript) in (x.shape, ())
    if fills_mask and (is_live(subscript) or is_live(value) or not shape_of(subscript)):
        # No shape depends on the mask this way, so jit and vmap can follow it.
        chosen = where(operand(subscript), storage.converted(value, x.dtype), x)
        storage.write(x, storage.WHOLE, (), chosen)
        return
    key, indices = split_key(subscript, x.shape)
    if _is_same_view(value, x, key, indices):
        return  # the second half of `x[key] += y`
    _refuse_shuffling(value, x)
    extra = len(shape_of(value)) - part_ndim(key, len(x.shape), map(shape_of, indices))
    if extra > 0:
        if any(n != 1 for n in value.shape[:extra]):
            raise ValueError(f"could not broadcast input array from shape {value.shape}")
        value = reshape(value, shape=value.shape[extra:])
    is_whole = len(key) <= len(x.shape) and all(e is Ellipsis or e == slice(None) for e in key)
    storage.write(x, storage.WHOLE if is_whole else key, indices, value)


def _refuse_shuffling(value: Any, x: Tracer) -> None:
    """NumPy shuffles what is no ndarray by swapping items, which would duplicate rows."""
    if isinstance(value, Tracer) and value.origin is not None and len(x.shape) > 1:
        frame = sys._getframe(2)
        if "shuffle" in frame.f_code.co_names and bytecode.is_calling(frame):
            raise TracingError(
                "The rows of this array cannot be shuffled in place while a trace records.",
                "write a = a[rng.permutation(len(a))].",
            )


def _is_same_view(value: Any, x: Tracer, key: Key, indices: tuple[Array, ...]) -> bool:
    view = value.origin if isinstance(value, Tracer) else None
    if view is None or view.base is not x or indices or view.base_shape != x.shape:
        return False
    (first, *others) = view.steps
    return not others and first.op is index and not first.indices and first.attrs["key"] == key


def store(out: Any, result: Array, casting: Any = "same_kind") -> Any:
    """Put a function's result into its `out` array, and return that array."""
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise TypeError(f"Cannot cast output from {result.dtype} to {out.dtype} ({casting!r})")
    if np.broadcast_shapes(result.shape, out.shape) != out.shape:
        raise ValueError(f"output of shape {out.shape} cannot hold a result of {result.shape}")
    if isinstance(out, Tracer):
        storage.write(out, storage.WHOLE, (), result)
    elif is_differentiated(result) and out.dtype.kind in "fc":
        raise TracingError(
            "A traced value was written into a plain array, which cannot hold its derivative.",
            "write `a = a + x` for `a += x`, or make the array inside the function, with "
            "np.zeros or np.array(a).",
        )
    else:
        out[...] = exposed(live(storage.converted(result, out.dtype)))
    return out
