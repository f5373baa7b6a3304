"""NumPy's classes, where code calls them or tests a traced value against them."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from gradients.arrays import Array

from ... import storage
from ...core.tracer import Tracer, detached, is_batched, is_live
from ..operands import array, holds_tracer, recordable_if_new
from .callers import USER, roles, thread
from .standin import Replacement, StandIn, call_site_getter
from .table import intercept, serve, when_imported

_SCALARS = ("float16", "float32", "float64", "double", "single", "complex64", "complex128")
_ABSTRACT = ("generic", "number", "inexact", "floating", "complexfloating")


class ClassStandIn(StandIn):
    """A class is also compared, subclassed and used as a dtype, where only it will do."""

    rebinds_for = ()

    def getter(self, name: str) -> Callable[[ModuleType], Any]:
        return call_site_getter(self.__wrapped__, name, self)

    def __instancecheck__(self, instance: Any) -> bool:
        is_traced = isinstance(instance, Tracer) and thread.served
        # A library that took a buffer of constants for an ndarray would hand it to C.
        if is_traced and (is_live(instance) or roles[sys._getframe(1).f_code.co_filename] == USER):
            return issubclass(_plain_type(instance), self.__wrapped__)
        return isinstance(instance, self.__wrapped__)


class ArrayClassStandIn(ClassStandIn):
    rebinds_for = (USER,)


def _plain_type(x: Tracer) -> type:
    if storage.is_scalar(x):
        return x.dtype.type if is_batched(x) else type(x.concrete())
    return type(x.concrete()) if x.shape else np.ndarray


def _scalar(cls: type, value: Any) -> Array:
    x = detached(storage.converted(array(value), np.dtype(cls)))
    return x if x.shape else x[()]


def _is_scalar(isscalar: Callable[[Any], bool], element: Any) -> bool:
    return isinstance(element, Tracer) and storage.is_scalar(element)


def _vectorized(call: Callable[..., Any], self: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`np.vectorize` as the loop that it stands for."""
    if self.signature is not None:
        return call(self, *args, **kwargs)
    given = {**dict(enumerate(args)), **kwargs}
    mapped = {key: array(x) for key, x in given.items() if key not in self.excluded}
    shape = np.broadcast_shapes(*(x.shape for x in mapped.values()))
    flat = {key: np.broadcast_to(x, shape).reshape(-1) for key, x in mapped.items()}
    results = []
    for entries in zip(*flat.values()):
        given.update(zip(flat, (x if holds_tracer(x) else x.item() for x in entries)))
        positional = [given[i] for i in range(len(args))]
        results.append(self.pyfunc(*positional, **{key: given[key] for key in kwargs}))
    if not results:
        return call(self, *(np.empty(shape) for _ in args))
    columns = list(zip(*results)) if isinstance(results[0], tuple) else [results]
    # As in NumPy, the first result decides the dtype.
    dtypes = self.otypes or [array(column[0]).dtype for column in columns]
    outputs = [
        storage.converted(array(column), np.dtype(dtype)).reshape(shape)
        for column, dtype in zip(columns, dtypes)
    ]
    return tuple(outputs) if isinstance(results[0], tuple) else outputs[0]


def _stand_in(name: str, kind: type, replacement: Replacement, constructor: bool = False) -> None:
    make = functools.partial(kind, replacement=replacement, constructor=constructor)
    when_imported("numpy", functools.partial(serve, "numpy", name, make))


_stand_in("ndarray", ArrayClassStandIn, recordable_if_new, constructor=True)
for _name in (*_SCALARS, *_ABSTRACT):
    _stand_in(_name, ClassStandIn, _scalar)
intercept("numpy", "isscalar", _is_scalar)
intercept("numpy", "vectorize.__call__", _vectorized)
