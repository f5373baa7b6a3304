"""`map(float, xs)`, whose calls of `float` no Python frame makes."""

from typing import Any

from ..dispatch.redoing import with_tracers
from .callers import thread
from .standin import StandIn


class MapStandIn(StandIn):
    """Takes the place of `map` in the modules of a traced function's code."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if args and thread.served:
            args = with_tracers(args[0]), *args[1:]
        return self.__wrapped__(*args, **kwargs)
