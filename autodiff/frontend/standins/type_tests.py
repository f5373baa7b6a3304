"""Python's tests of a value's type, which answer for a tracer as for the value it stands for."""

import abc
import functools
import sys
from types import CodeType, FrameType
from typing import Any

import numpy as np

from gradients.arrays import Traced

from ... import storage
from ...core.tracer import Tracer, is_batched, is_live
from .. import bytecode
from ..operators import define
from .callers import LIBRARY, USER, roles, thread

_ABSTRACT_TEST = abc.ABCMeta.__instancecheck__.__code__


def _may_know(frame: FrameType, x: Tracer) -> bool:
    """A library that took a buffer of constants for an ndarray would hand it to C."""
    role = roles[frame.f_code.co_filename]
    return (role == USER or (role == LIBRARY and is_live(x))) and thread.served


def _asks(frame: FrameType, x: Tracer, builtin: str) -> bool:
    """Whether `frame` is itself calling `builtin`. Compiled code must never be misled."""
    return _may_know(frame, x) and bytecode.callee(frame) == builtin


def plain_type(x: Tracer) -> type:
    if storage.is_scalar(x):
        return x.dtype.type if is_batched(x) else type(x.concrete())
    return type(x.concrete()) if x.shape else np.ndarray


def _class(self: Any) -> type:
    frame = sys._getframe(1)
    if frame.f_code is _ABSTRACT_TEST:
        frame = sys._getframe(2)
    return plain_type(self) if _asks(frame, self, "isinstance") else type(self)


def compared_class(cls: type, frame: FrameType) -> type:
    """What `np.ndarray` should be in `type(x) is np.ndarray`, for the test to hold as usual."""
    name = _variable_in_type_call(frame.f_code, frame.f_lasti)
    x = frame.f_locals.get(name) if name else None
    return (
        type(x) if isinstance(x, Tracer) and _may_know(frame, x) and plain_type(x) is cls else cls
    )


@functools.lru_cache(maxsize=256)
def _variable_in_type_call(code: CodeType, offset: int) -> str:
    found = [x for x in bytecode.instructions(code) if x.opname not in ("PRECALL", "PUSH_NULL")]
    i = next(i for i, x in enumerate(found) if x.offset == offset)
    if i < 4 or found[i + 1].opname not in ("IS_OP", "COMPARE_OP"):
        return ""
    function, variable, call = found[i - 4 : i - 1]
    is_match = function.argval == "type" and call.opname == "CALL" and call.argval == 1
    return str(variable.argval) if is_match else ""


class _UnlessScalar:
    """A method of arrays, which `hasattr` does not find on a scalar."""

    def __init__(self, method: Any) -> None:
        self._method = method

    def __get__(self, x: Tracer | None, owner: type) -> Any:
        is_scalar = x is not None and not x.shape and storage.is_scalar(x)
        if x is not None and is_scalar and _asks(sys._getframe(1), x, "hasattr"):
            raise AttributeError(self._method.__name__)
        return self._method.__get__(x, owner)


# isinstance falls back on `__class__`, which only a class body can define.
Tracer.__bases__ = (type("Typed", (Traced,), {"__slots__": (), "__class__": property(_class)}),)
for _name in ("__len__", "__iter__"):
    define(_name, _UnlessScalar(vars(Tracer)[_name]))
