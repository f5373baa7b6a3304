"""Stand-ins for the functions of `math` and `cmath`."""

import functools
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from ...core.tracer import Tracer
from ...cpython.callsite import LIBRARY, USER
from ..dispatch.redoing import redone
from ..standins.callers import contains, thread
from ..standins.standin import Replacement, StandIn
from ..standins.table import serve, when_imported


class NumberStandIn(StandIn):
    """Scalar code calls it on plain floats all the time, so that case comes first."""

    # Libraries bind thousands of these names, so their calls are redone instead.
    rebinds_for: tuple[int, ...] = (USER,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for x in args:
            if type(x) is not float and isinstance(x, Tracer) and thread.served:
                return self._replacement(self.__wrapped__, *args, **kwargs)
        return self.__wrapped__(*args, **kwargs)


class SequenceStandIn(NumberStandIn):
    """For a function of many numbers, which often come from an iterator that it uses up."""

    rebinds_for = (USER, LIBRARY)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if thread.served:
            args = tuple(list(x) if isinstance(x, Iterator) else x for x in args)
            if contains(args):
                return self._replacement(self.__wrapped__, *args, **kwargs)
        return self.__wrapped__(*args, **kwargs)


def follows(
    module: ModuleType, name: str, kind: type[StandIn] = NumberStandIn
) -> Callable[[Replacement], Replacement]:
    """Registers `replacement(original, ...)`, if this version of Python has the function."""

    def register(replacement: Replacement) -> Replacement:
        if hasattr(module, name):
            make = functools.partial(kind, replacement=replacement)
            when_imported(module.__name__, functools.partial(serve, module.__name__, name, make))
            redone(getattr(module, name), replacement)
        return replacement

    return register
