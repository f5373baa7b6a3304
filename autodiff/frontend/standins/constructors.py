"""NumPy's functions that make and convert arrays, and do not dispatch."""

import enum
import functools
import math
import sys
from collections.abc import Callable, Iterable
from typing import Any, cast

import numpy as np

from gradients import shapes
from gradients.arrays import Array

from ... import storage
from ...core.tracer import Tracer, detached, is_differentiated, is_live
from ..dispatch.operands import array, exposed, holds_tracer, recordable, recordable_if_new
from .callers import contains, thread, wants_buffers
from .standin import StandIn
from .table import intercept, serve, when_imported

Function = Callable[..., Any]


def _array(
    obj: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: bool = False,
    ndmin: int = 0,
    like: Any = None,
) -> Array:
    x = array(obj)
    if isinstance(copy, enum.Enum):
        copy = {"ALWAYS": True, "NEVER": False}.get(copy.name)
    if dtype is not None and np.dtype(dtype) == object:
        return _objects(x)
    if dtype is not None and np.dtype(dtype) != x.dtype:
        x = _buffer(storage.converted(x, np.dtype(dtype).newbyteorder("=")))
    if not isinstance(x, Tracer):
        return recordable(np.array(x, order=order, ndmin=ndmin))
    order = (order or "K").upper()
    if order in "CF" and not getattr(storage.layout(x).flags, f"{order.lower()}_contiguous"):
        x = _buffer(shapes.copy(x, order=order))
    if x is obj and copy:
        x = _buffer(shapes.copy(x, order=order))
    elif x is not obj and copy is False and not storage.is_scalar(cast(Tracer, x)):
        raise ValueError("Unable to avoid copy while creating an array as requested.")
    x = storage.as_mutable(cast(Tracer, x))
    return x if x.ndim >= ndmin else x.reshape((1,) * (ndmin - x.ndim) + x.shape)


def _buffer(x: Array) -> Array:
    return recordable(detached(x))


def _objects(x: Array) -> np.ndarray:
    """An array of traced scalars, on which NumPy calls Python's operators."""
    objects = np.empty(x.shape, object)
    for place in np.ndindex(x.shape):
        objects[place] = x[place]
    return objects


def _asarray(
    a: Any,
    dtype: Any = None,
    order: str | None = None,
    *,
    device: Any = None,
    copy: bool | None = None,
    like: Any = None,
) -> Array:
    return _array(a, dtype, copy=copy, order=order)


def _contiguous(order: str, a: Any, dtype: Any = None, *, like: Any = None) -> Array:
    return _array(a, dtype, copy=None, order=order, ndmin=1)


def _checked_finite(a: Any, dtype: Any = None, order: str | None = None) -> Array:
    x = _asarray(a, dtype, order)
    if not np.isfinite(x).all():
        raise ValueError("array must not contain infs or NaNs")
    return x


def _require(a: Any, dtype: Any = None, requirements: Any = None, *, like: Any = None) -> Array:
    wanted = {flag[0].upper() for flag in requirements or ()}
    order = "F" if "F" in wanted else "C" if "C" in wanted else "K"
    is_shared = isinstance(a, Tracer) and a.origin is not None
    copy = is_shared and ("O" in wanted or ("W" in wanted and not a.origin.writeable))
    return _array(a, dtype, copy=copy or None, order=order)


def _full(
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "C",
    *,
    device: Any = None,
    like: Any = None,
) -> Array:
    filled = np.broadcast_to(array(fill_value), shape)
    return _array(filled, dtype, order=order)


def _arange(*bounds: Any, dtype: Any = None, device: Any = None, **named: Any) -> Array:
    given = dict(zip(("start", "stop", "step") if bounds[1:] else ("stop",), bounds))
    if bounds and "stop" in named:
        given = {"start": bounds[0]}
    given = {"start": 0, "step": 1, **{k: x for k, x in (given | named).items() if x is not None}}
    start, stop, step = given["start"], given["stop"], given["step"]
    dtype = bounds[3] if bounds[3:] else dtype
    if not any(map(is_differentiated, given.values())):
        return recordable(np.arange(exposed(start), exposed(stop), exposed(step), dtype=dtype))
    count = max(math.ceil((stop - start) / step), 0)
    return _array(start + step * np.arange(count, dtype=float), dtype)


def _fromiter(
    fromiter: Function, iter: Iterable[Any], dtype: Any, count: int = -1, *, like: Any = None
) -> Array:
    items = list(iter) if count < 0 else [item for _, item in zip(range(count), iter)]
    if len(items) >= count and contains(items, is_live):
        return _array(items, np.dtype(dtype).base)
    return recordable(fromiter(items, dtype, count))


def _holds_traced_objects(a: Any) -> bool:
    is_objects = type(a) is np.ndarray and a.dtype == object and a.size > 0
    return is_objects and holds_tracer(items := a.ravel().tolist()) and not any(map(np.ndim, items))


def _converting(traced: Function) -> Function:
    def replacement(function: Function, /, *args: Any, **kwargs: Any) -> Any:
        if args and _holds_traced_objects(args[0]):
            dtype = kwargs.get("dtype", args[1] if args[1:] else None)
            if dtype is not None and np.dtype(dtype) != object:
                args = (args[0].tolist(), *args[1:])
        sources = [*args, *(x for name, x in kwargs.items() if name != "like")]
        if not holds_tracer(sources):
            kwargs.pop("like", None)
            return recordable_if_new(function, *args, **kwargs)
        if "object" in kwargs:
            args = (kwargs.pop("object"), *args)
        return traced(*args, **kwargs)

    return replacement


class Concatenator(StandIn):
    """`np.r_` or `np.c_`. NumPy lays out the numbers of the entries, and those gather them."""

    def __getitem__(self, key: Any) -> Array:
        join = self.__wrapped__
        items = key if isinstance(key, tuple) else (key,)
        if not thread.served:
            return join[key]
        if not contains(items, is_live):
            result = join[tuple(map(exposed, items))]
            return recordable(result) if wants_buffers(sys._getframe(1)) else result
        numbered: list[Any] = []
        parts, start = [], 0
        for item in items:
            if isinstance(item, str):
                numbered.append(item)
                continue
            part = array(np.r_[item] if isinstance(item, slice) else item)
            numbered.append(np.arange(start, start + part.size).reshape(part.shape))
            parts.append(item if type(item) in (int, float, complex) else part)
            start += part.size
        dtype = np.result_type(*(getattr(part, "dtype", part) for part in parts))
        entries = np.concatenate([storage.converted(array(x), dtype).reshape(-1) for x in parts])
        numbers = array(join[tuple(numbered)])
        return entries if numbers.ndim == 1 else entries[numbers]


_CONVERTERS: dict[str, Function] = {
    "array": _array,
    "asarray": _asarray,
    "asanyarray": _asarray,
    "asarray_chkfinite": _checked_finite,
    "ascontiguousarray": functools.partial(_contiguous, "C"),
    "asfortranarray": functools.partial(_contiguous, "F"),
    "require": _require,
    "full": _full,
    "arange": _arange,
}
for _name, _traced in _CONVERTERS.items():
    intercept("numpy", _name, _converting(_traced), constructor=True)
for _name in ("zeros", "ones", "empty", "eye", "identity", "tri", "fromfunction"):
    intercept("numpy", _name, recordable_if_new, constructor=True)
intercept("numpy", "fromiter", _fromiter, constructor=True)
for _name in ("r_", "c_"):
    _make = functools.partial(Concatenator, replacement=recordable_if_new)
    when_imported("numpy", functools.partial(serve, "numpy", _name, _make))
