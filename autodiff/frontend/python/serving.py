"""Stand-ins for the functions of `math` and `cmath`."""

import functools
import sys
from collections.abc import Callable, Iterator
from math import isfinite
from types import ModuleType
from typing import Any

from numpy import float64

from gradients import Op

from ...core import direct
from ...core.threads import state
from ...core.trace import listeners
from ...core.tracer import Tracer, as_python_number
from ...cpython.callsite import USER
from ...cpython.forks import PATCHING
from ...cpython.lookups import ANY_NAME
from ..dispatch.redoing import redone
from ..standins.callers import contains, known_uses, thread, uses_of
from ..standins.standin import Replacement, StandIn
from ..standins.table import serve, when_imported

_LONG_RUN = 100
_away: dict[tuple[type, str], property] = {}  # what has left the classes that serve the modules


class NumberStandIn(StandIn):
    """Keeps out of the way of plain floats, since a simple call of the original can be redone.

    It takes over such calls once its function has met a traced value, except in libraries, which
    bind thousands of names. After a long run of plain calls it leaves the module, until the next
    traced value or trace.
    """

    is_redone = True

    def __init__(
        self, function: Replacement, replacement: Replacement, op: Op | None = None
    ) -> None:
        """`op` is all there is to a call on one float, if the result is finite."""

        def follow(*args: Any, **kwargs: Any) -> Any:
            self.rebinds_for, self._plain_calls = (USER,), 0
            _come_back()
            return replacement(*args, **kwargs)

        record = op and direct.recorder(op, functools.partial(follow, function), depth=2)

        def call(*args: Any, **kwargs: Any) -> Any:
            for x in args:
                if type(x) is float or not isinstance(x, Tracer) or not thread.served:
                    continue
                if (
                    record is not None
                    and type(x.held) is float64
                    and len(args) == 1
                    and not kwargs
                    and x.origin is x.history is None
                    and (tape := x.owner) is not None
                    and tape.is_direct
                    and self.rebinds_for
                    and isfinite(function(x.held))
                ):
                    self._plain_calls, tape.follows_python_floats = 0, True
                    return record(x)
                return follow(function, *args, **kwargs)
            return function(*args, **kwargs) if kwargs else function(*args)

        super().__init__(function, call)
        self.rebinds_for, self._plain_calls, self._is_passed_on = (), 0, False
        redone(function, follow)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._replacement(*args, **kwargs)

    def getter(self, name: str) -> Callable[[ModuleType], Any]:
        function, call, get_frame = self.__wrapped__, self._replacement, sys._getframe

        def get(module: ModuleType) -> Any:
            frame, value = get_frame(1), module.__dict__[name]
            if value is not function or not thread.served or state.opaque:
                return value
            uses = known_uses.get(id(frame.f_code)) or uses_of(frame.f_code)
            loaded, called = uses[frame.f_lasti]
            if called == name and frame.f_lasti not in uses.starred:
                self._plain_calls += 1
                if self._plain_calls > _LONG_RUN:
                    self._plain_calls = 0
                    if not self._is_passed_on and name not in thread.passed_on:
                        _leave(type(module), name)
                return call if self.rebinds_for else value
            if loaded not in (name, ANY_NAME):
                return value
            self._is_passed_on = True
            return self

        return get


def _leave(serving: type, name: str) -> None:
    with PATCHING:
        if name in vars(serving):
            _away[serving, name] = vars(serving)[name]
            delattr(serving, name)


def _come_back() -> None:
    if _away:
        with PATCHING:
            for (serving, name), attribute in _away.items():
                setattr(serving, name, attribute)
            _away.clear()


listeners.append(_come_back)


class SequenceStandIn(StandIn):
    """For a function of many numbers, which often come from an iterator that it uses up."""

    def __init__(self, function: Replacement, replacement: Replacement) -> None:
        super().__init__(function, replacement)
        redone(function, replacement)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if thread.served:
            args = tuple(list(x) if isinstance(x, Iterator) else x for x in args)
            if contains(args):
                return self._replacement(self.__wrapped__, *args, **kwargs)
        return self.__wrapped__(*args, **kwargs)


def follows(
    module: ModuleType, name: str, kind: Callable[..., StandIn] = NumberStandIn
) -> Callable[[Replacement], Replacement]:
    """Registers `replacement(original, ...)`, if this version of Python has the function."""

    def register(replacement: Replacement) -> Replacement:
        def call(*args: Any, **kwargs: Any) -> Any:
            return as_python_number(replacement(*args, **kwargs))

        make = functools.partial(kind, replacement=call)
        when_imported(module.__name__, functools.partial(serve, module.__name__, name, make))
        return replacement

    return register
