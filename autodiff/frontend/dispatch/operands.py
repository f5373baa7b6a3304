"""Turning what users pass into arrays, and plain results into buffers."""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import float64

from gradients.arrays import Array, dtype_of, has_memory, namespace, shape_of
from gradients.indexing import assemble
from gradients.shapes import concatenate, reshape

from ...core.labelled import front_ends, tracers_in
from ...core.ownership import Box
from ...core.trace import Trace, state
from ...core.tracer import Tracer, detached, live, peek, released
from ...core.values import as_array, has_own_rules, own_rules_error
from ...cpython.references import has_own_memory, is_sole
from ...storage import converted

_NOT_PLAIN_ARRAYS = (Tracer, np.generic)
_DOUBLE = np.dtype(float)
_SCALARS = (float, int, complex, np.number)
READY = {Tracer, np.ndarray, float, int, bool, complex, np.float64, np.float32}
MET_PANDAS_ARRAY = weakref.WeakSet[Trace]()


def holds_tracer(x: Any) -> bool:
    """Whether `x` is a tracer, or a table or nested lists and tuples with one inside."""
    if type(x) is Tracer:
        return True
    if isinstance(x, (list, tuple)):
        return Tracer in map(type, x) or any(holds_tracer(y) for y in x if type(y) is not float)
    return isinstance(x, Tracer) or (front_ends[type(x)] is not None and bool(tracers_in(x)))


def operand(x: Any) -> Array:
    """An op's input: like `array`, but a Python number stays one, so its dtype stays weak."""
    return x if type(x) in READY or isinstance(x, Tracer) else array(x)


def array(x: Any) -> Array:
    """`x` as something with a shape and a dtype. A tracer is returned itself."""
    if isinstance(x, Tracer):
        return x if x.origin is not None or hasattr(x.held, "dtype") else as_array(x)
    if isinstance(x, (list, tuple)) and holds_tracer(x):
        if all(map(_is_double, x)):
            return assemble(*x, dtype=_DOUBLE)
        if all(map(_is_host_scalar, x)):
            return assemble(*x, dtype=np.result_type(*set(map(dtype_of, x))))
        return _stacked([live(numbers_of(item)) for item in x])
    if type(x) not in READY and front_ends[type(x)] is None and has_own_rules(x):
        x = _without_rules(x)
    return as_array(x)


def _without_rules(x: Any) -> np.ndarray:
    """Without NaN, `series.array` differs from its numbers only in the default of `ddof`."""
    is_wrapper = type(x).__name__ == "NumpyExtensionArray" and x.dtype.kind in "biuf"
    if not is_wrapper or x.isna().any():
        raise own_rules_error(x)
    MET_PANDAS_ARRAY.update(state.open)
    return np.asarray(x)


def numbers_of(x: Any) -> Array:
    """Like `array`, where NumPy only reads numbers: an index, or what is assigned."""
    return array(x) if holds_tracer(x) else as_array(x)


def _is_double(x: Any) -> bool:
    if type(x) is not Tracer:
        return type(x) is float
    return type(x.held) is float64 and x.origin is None and x.owner and x.owner.differentiates


def _is_host_scalar(x: Any) -> bool:
    """Under jit and vmap none is, so they see only ops that they can fuse and batch."""
    return isinstance(peek(x), _SCALARS)


def _stacked(items: list[Array]) -> Array:
    shape, xp = shape_of(items[0]), namespace(*items)
    if any(shape_of(item) != shape for item in items):
        raise ValueError("setting an array element with a sequence: the shapes are inhomogeneous")
    dtype = np.result_type(*{item.dtype for item in items})
    items = [item if isinstance(item, Tracer) else xp.asarray(item) for item in items]
    return concatenate(*(reshape(converted(x, dtype), shape=(1, *shape)) for x in items), axis=0)


def recordable(x: Any) -> Any:
    """A new floating-point array as a buffer that can take traced values, while tracing."""
    is_array = not isinstance(x, _NOT_PLAIN_ARRAYS) and has_memory(x)
    if is_array and x.dtype.kind in "fc" and state.open and not state.opaque:
        state.made_buffers = True
        return Tracer(None, x)
    return x


def recordable_if_new(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """`function`'s result, as a buffer if nothing else can reach its memory."""
    result = Box(function(*args, **kwargs))
    if type(result.held) is not tuple:
        return _buffer_if_new(result)
    boxes, result.held = list(map(Box, result.held)), None
    return tuple(map(_buffer_if_new, boxes))


def _buffer_if_new(box: Box) -> Any:
    if type(box.held) not in (np.ndarray, np.memmap) or not is_sole(box, "held"):
        return box.held
    return recordable(np.asarray(box.held)) if has_own_memory(box.held) else box.held


def exposed(x: Any, purpose: str = "array") -> Any:
    """Numbers for plain code: a buffer's own memory, or a copy of what a trace may still hold."""
    if not isinstance(x, Tracer):
        return x
    numbers = released(x, purpose)
    return (
        numbers if (x if x.origin is None else x.origin.base).owner is None else detached(numbers)
    )
