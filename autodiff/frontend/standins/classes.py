"""NumPy's classes, where code calls them or compares a type with them."""

import contextlib
import copy
import functools
import math
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from gradients.arrays import Array

from ... import storage
from ...core.tracer import Tracer, detached, is_live
from ..dispatch.operands import array, recordable_if_new
from ..dispatch.redoing import redone, with_tracers
from .callers import contains, known_uses, thread, uses_of
from .standin import Replacement, StandIn
from .table import intercept, serve, when_imported
from .type_tests import compared_class

_SCALARS = (
    *("float16", "float32", "float64", "double", "single", "complex64", "complex128"),
    *("int32", "int64", "int_", "intp"),
)


class ClassStandIn(StandIn):
    """A class is also compared, subclassed and used as a dtype, where only it will do."""

    rebinds_for = ()

    def getter(self, name: str) -> Callable[[ModuleType], Any]:
        cls, get_frame = self.__wrapped__, sys._getframe

        def get(module: ModuleType) -> Any:
            frame, value = get_frame(1), module.__dict__[name]
            loaded, called = (known_uses.get(id(frame.f_code)) or uses_of(frame.f_code))[
                frame.f_lasti
            ]
            if loaded != name or value is not cls or not thread.served:
                return value
            return self if called else compared_class(cls, frame)

        return get


def _scalar(cls: type, value: Any) -> Array:
    x = detached(storage.converted(array(value), np.dtype(cls)))
    return x if x.shape else x[()]


def _is_scalar(isscalar: Callable[[Any], bool], element: Any) -> bool:
    return isinstance(element, Tracer) and storage.is_scalar(element)


class _TracedResult(Exception):
    """Stops NumPy's loop over constants, whose function closes over a traced value."""


def _watched(vectorized: Any) -> Any:
    def function(*args: Any, **kwargs: Any) -> Any:
        if contains(result := vectorized.pyfunc(*args, **kwargs), is_live):
            raise _TracedResult
        return result

    watched = copy.copy(vectorized)
    watched.pyfunc, watched._ufunc = function, {}
    return watched


def _vectorized(call: Callable[..., Any], self: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`np.vectorize` as the loop that it stands for."""
    if not callable(self.pyfunc):
        return call(self, *args, **kwargs)
    if not contains((args, kwargs), is_live):
        with contextlib.suppress(_TracedResult):
            return recordable_if_new(call, _watched(self), *args, **kwargs)
    given: dict[Any, Any] = dict([*enumerate(args), *kwargs.items()])
    mapped = {key: array(x) for key, x in given.items() if key not in self.excluded}
    # The numbers of the last axes that each argument keeps, by the signature.
    cores = [len(names) for names in self._in_and_out_core_dims[0]] if self.signature else []
    splits = {key: x.ndim - n for (key, x), n in zip(mapped.items(), cores or [0] * len(mapped))}
    shape = np.broadcast_shapes(*(x.shape[: splits[key]] for key, x in mapped.items()))
    flat = {
        key: np.broadcast_to(x, shape + (core := x.shape[splits[key] :])).reshape(
            math.prod(shape), *core
        )
        for key, x in mapped.items()
    }
    results, function = [], with_tracers(self.pyfunc)
    for entries in zip(*flat.values()):
        given.update(
            zip(
                flat,
                (
                    x.item() if type(x) is not Tracer and isinstance(x, np.generic) else x
                    for x in entries
                ),
            )
        )
        positional = [given[i] for i in range(len(args))]
        results.append(function(*positional, **{key: given[key] for key in kwargs}))
    if not results:
        given |= {key: np.empty(x.shape, x.dtype) for key, x in mapped.items()}
        return call(
            self, *(given[i] for i in range(len(args))), **{key: given[key] for key in kwargs}
        )
    columns = list(zip(*results)) if isinstance(results[0], tuple) else [results]
    # As in NumPy, the first result decides the dtype.
    dtypes = self.otypes or [array(column[0]).dtype for column in columns]
    outputs = [
        storage.converted(array(column), np.dtype(dtype)).reshape(shape + np.shape(column[0]))
        for column, dtype in zip(columns, dtypes)
    ]
    return tuple(outputs) if isinstance(results[0], tuple) else outputs[0]


def _stand_in(name: str, replacement: Replacement, constructor: bool = False) -> None:
    make = functools.partial(ClassStandIn, replacement=replacement, constructor=constructor)
    when_imported("numpy", functools.partial(serve, "numpy", name, make))


_stand_in("ndarray", recordable_if_new, constructor=True)
for _name in _SCALARS:
    _stand_in(_name, _scalar)
    redone(getattr(np, _name), _scalar)
intercept("numpy", "isscalar", _is_scalar)
intercept("numpy", "vectorize.__call__", _vectorized, constructor=True)
