"""Python's tests of a value's type, which answer for a tracer as for the value it stands for."""

import abc
import contextlib
import functools
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from ... import storage
from ...core.errors import TracingError
from ...core.labelled import front_ends
from ...core.threads import state
from ...core.tracer import Tracer, is_batched, is_live, supply
from ...cpython import bytecode, lookups
from ...cpython.callsite import LIBRARY, USER, roles
from .callers import thread
from .standin import StandIn
from .table import serve, when_imported

_ABSTRACT_TEST = abc.ABCMeta.__instancecheck__.__code__
_PYTHON_TYPES: dict[type, str] = {np.float64: "float", np.complex128: "complex"}
_DISPATCHER = functools.singledispatch(abs).__code__  # type: ignore[attr-defined]


def _may_know(frame: FrameType, x: Tracer) -> bool:
    """A library that took a buffer of constants for an ndarray would hand it to C."""
    role = roles[frame.f_code.co_filename]
    is_served = thread.served or (x.owner is None and thread.wanted and not state.open)
    return is_served and (role == USER or (role == LIBRARY and is_live(x)))


def _asks(frame: FrameType, x: Tracer, *builtins: str) -> bool:
    """Whether `frame` is itself calling a builtin. Compiled code must never be misled."""
    return _may_know(frame, x) and bytecode.callee(frame) in builtins


def plain_type(x: Tracer) -> type:
    if storage.is_scalar(x):
        return x.dtype.type if is_batched(x) else type(x.concrete())
    return type(x.concrete()) if x.shape else np.ndarray


def _class(self: Tracer, frame: FrameType) -> type:
    code, abstract = frame.f_code, None
    if code is _ABSTRACT_TEST:
        abstract = frame.f_locals["cls"]
    if code is _ABSTRACT_TEST or code is _DISPATCHER:
        frame = sys._getframe(3)
    if not _may_know(frame, self):
        return type(self)
    is_test = code is _DISPATCHER or bytecode.callee(frame) == "isinstance"
    if bytecode.is_loading(frame, "__class__"):
        return _exact_type(self, frame)
    if not is_test and not bytecode.is_matching_class(frame):
        return type(self)
    plain = plain_type(self)
    if abstract is not None and issubclass(Tracer, abstract) and not issubclass(plain, abstract):
        _deny_once(abstract)
    return plain


def _exact_type(x: Tracer, frame: FrameType) -> type:
    plain, names = plain_type(x), frame.f_code.co_names
    asks_which = _PYTHON_TYPES.get(plain) in names and plain.__name__ not in names
    if asks_which and any(trace.follows_python_floats for trace in x.traces()):
        raise TracingError(
            "The exact type of this traced number is not known: Python's count as NumPy's.",
            f"write isinstance(x, {_PYTHON_TYPES[plain]}), which holds for both.",
        )
    return plain


class _AsType(type):
    def __new__(mcs, name: str, bases: tuple[type, ...], members: dict[str, Any]) -> Any:
        """A metaclass that derives from the stand-in derives from `type`."""
        real = tuple(type if isinstance(base, _AsType) else base for base in bases)
        return super().__new__(mcs if real == bases else type, name, real, members)

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        frame = sys._getframe(1)
        if len(args) == 3:  # a new class belongs to the module that calls `type`
            args = *args[:2], {"__module__": frame.f_globals.get("__name__"), **args[2]}
        elif len(args) == 1 and issubclass(type(args[0]), Tracer) and _may_know(frame, args[0]):
            return _exact_type(args[0], frame)
        elif len(args) == 1 and front_ends[type(args[0])] is not None:
            return args[0].__class__  # that of the plain table
        return type(*args, **kwargs)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, type)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, type)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is type

    def __getitem__(cls, item: Any) -> Any:
        return type[item]

    __hash__ = type.__hash__


class TypeStandIn(type, metaclass=_AsType):
    """Takes the place of `type`, which has no hook, in the modules of a traced function's code."""


def _deny_once(abstract: Any) -> None:
    """An abstract class goes on to ask about the real type, by which a scalar would be iterable."""
    asker = threading.get_ident()

    def check(cls: type, subclass: type) -> bool:
        if subclass is not Tracer or threading.get_ident() != asker:
            return issubclass(subclass, cls)
        with contextlib.suppress(AttributeError):
            del abstract.__subclasscheck__
        return False

    abstract.__subclasscheck__ = classmethod(check)


def _alias_test(original: Any) -> Any:
    """`typing.Iterable` and its kin look only at the real type."""

    def test(alias: Any, x: Any) -> bool:
        is_asked = type(x) is Tracer and _asks(sys._getframe(1), x, "isinstance")
        return issubclass(plain_type(x), alias) if is_asked else original(alias, x)

    return test


def compared_class(cls: type, frame: FrameType) -> type:
    """What `np.ndarray` should be in a library's `type(x) is np.ndarray`, for the test to hold."""
    if frame.f_globals.get("type") is TypeStandIn:
        return cls
    name = lookups.variable_in_type_call(frame.f_code, frame.f_lasti)
    x = frame.f_locals.get(name) if name else None
    return (
        type(x) if isinstance(x, Tracer) and _may_know(frame, x) and plain_type(x) is cls else cls
    )


class _UnlessScalar:
    """A method of arrays, which `hasattr` does not find on a scalar."""

    def __init__(self, method: Any) -> None:
        self._method = method

    def __get__(self, x: Tracer | None, owner: type) -> Any:
        is_scalar = x is not None and not x.shape and storage.is_scalar(x)
        if x is not None and is_scalar and _asks(sys._getframe(1), x, "hasattr", "getattr"):
            raise AttributeError(self._method.__name__)
        return self._method.__get__(x, owner)


class _CompiledTest(StandIn):
    """A library's test of a value's type. The library's own code goes on to read the value in C."""

    rebinds_for = (USER,)


def _on_blank(test: Callable[[Any], bool], /, *args: Any, **kwargs: Any) -> bool:
    def blank(x: Any) -> Any:
        if not isinstance(x, Tracer):
            return x
        return plain_type(x)(0) if storage.is_scalar(x) else np.zeros(x.shape, x.dtype)

    return test(*map(blank, args), **{name: blank(x) for name, x in kwargs.items()})


for _name in ("scalar", "float", "complex", "integer", "bool", "hashable"):
    _make = functools.partial(_CompiledTest, replacement=_on_blank)
    _serve = functools.partial(serve, "pandas.api.types", f"is_{_name}", _make)
    when_imported("pandas.api.types", _serve)
supply("_class_seen_from", _class)
for _name in ("__len__", "__iter__", "__contains__"):
    supply(_name, _UnlessScalar(vars(Tracer)[_name]))
when_imported(
    "typing", functools.partial(serve, "typing", "_BaseGenericAlias.__instancecheck__", _alias_test)
)
