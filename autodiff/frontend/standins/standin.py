"""The objects that take a function's place. Outside a trace they act as that function."""

import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import optree

from ...core.trace import state
from ...core.tracer import Tracer, is_live
from ...cpython.callsite import LIBRARY, USER
from ...cpython.lookups import ANY_NAME
from ...storage import lent
from ..dispatch.operands import exposed, recordable_if_new
from .callers import contains, known_uses, notice_library, thread, uses_of, wants_buffers

Replacement = Callable[..., Any]
Condition = Callable[[tuple[Any, ...], dict[str, Any]], bool]

STAND_INS: dict[int, "StandIn"] = {}  # by the id of the original


def is_method(member: Any) -> bool:
    """Whether it binds to an instance of its class."""
    is_cythons = type(member).__name__ == "cython_function_or_method"
    return is_cythons or isinstance(member, (types.FunctionType, types.WrapperDescriptorType))


class Union(tuple[Any, ...]):
    """`a | b` for isinstance, which takes a tuple as it takes a union of classes."""

    def __or__(self, other: Any) -> "Union":
        return Union((*self, type(None) if other is None else other))

    __ror__ = __or__


class StandIn:
    """Calls `replacement(original, ...)` where the original would lose a traced value."""

    rebinds_for: tuple[int, ...] = (USER, LIBRARY)  # the roles whose by-name imports it replaces
    is_redone = False  # whether a simple call of the original is followed too

    def __init__(
        self,
        original: Any,
        replacement: Replacement,
        constructor: bool = False,
        when: Condition | None = None,
    ) -> None:
        functools.update_wrapper(self, original, updated=())
        self.__wrapped__, self._replacement, self._constructor = original, replacement, constructor
        self._when = when

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self.__wrapped__
        if not thread.served or state.opaque:
            return function(*args, **kwargs)
        caller = sys._getframe(1)
        notice_library(caller.f_code)
        if self._constructor and wants_buffers(caller):
            return self._replacement(function, *args, **kwargs)
        if self._when is not None and self._when(args, kwargs):
            return self._replacement(function, *args, **kwargs)
        if not contains((args, kwargs)):
            return function(*args, **kwargs)
        if contains((args, kwargs), is_live):
            return self._replacement(function, *args, **kwargs)
        args, kwargs = optree.tree_map(_plain, (args, kwargs))
        if wants_buffers(caller):
            return recordable_if_new(function, *args, **kwargs)
        return function(*args, **kwargs)

    def getter(self, name: str) -> Callable[[types.ModuleType], Any]:
        """The function behind the module's property."""
        function, get_frame = self.__wrapped__, sys._getframe

        def get(module: types.ModuleType) -> Any:
            frame, value = get_frame(1), module.__dict__[name]
            uses = known_uses.get(id(frame.f_code)) or uses_of(frame.f_code)
            if uses[frame.f_lasti][0] not in (name, ANY_NAME) or value is not function:
                return value
            return self if thread.served and not state.opaque else value

        return get

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        binds = instance is not None and is_method(self.__wrapped__)
        return types.MethodType(self, instance) if binds else self

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ is original(other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return original, (self.__wrapped__,)

    def __deepcopy__(self, memo: Any) -> "StandIn":
        return self

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self.__wrapped__)

    def __subclasscheck__(self, subclass: type) -> bool:
        return issubclass(subclass, self.__wrapped__)

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type, ...]:
        return (self.__wrapped__,)

    def __or__(self, other: Any) -> "Union":
        return Union((self,)) | other

    __ror__ = __or__

    @property
    def _numba_type_(self) -> Any:
        """Numba reads a function's globals, where it may find this object."""
        context = sys.modules["numba.core.registry"].cpu_target.typing_context
        return context.resolve_value_type(self.__wrapped__)


def _plain(x: Any) -> Any:
    return lent(x, exposed(x)) if isinstance(x, Tracer) else x


def original(obj: Any) -> Any:
    """The real object behind a stand-in. Anything else is returned itself."""
    return obj.__wrapped__ if issubclass(type(obj), StandIn) else obj
