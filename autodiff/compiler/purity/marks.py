"""The state of objects that a call has made itself, for which no guard was written beforehand."""

import functools
import gc
import types
import zlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ...core.labelled import tracers_in
from ...core.tracer import Tracer
from ...cpython.caches import CACHE_TYPE
from ...transforms.wrapping import Transformed
from .descriptions import is_pandas, taken_apart
from .libraries import CONTAINERS, is_users_class

_HOLDERS = (*CONTAINERS, types.CellType, types.MethodType, types.SimpleNamespace)
_WRAPPERS = (functools.partial, CACHE_TYPE, Transformed)


class Marks:
    """A mark for each object that `roots` lead to. The walk goes on where `enters` holds."""

    def __init__(self, roots: list[Any], enters: Callable[[Any], bool] = lambda x: True) -> None:
        self.held: list[Any] = []  # so that no id is used again
        self._marks: list[int] = []
        pending, seen = list(roots), set()
        while pending:
            x = pending.pop()
            self.held.append(x)
            self._marks.append(id(x))
            if id(x) not in seen and enters(x):
                seen.add(id(x))
                pending += self._parts(x)

    def _parts(self, x: Any) -> list[Any]:
        if isinstance(x, Tracer):
            return [x.concrete()]
        if isinstance(x, np.ndarray):
            self._marks.append(zlib.crc32(x.tobytes()))
        elif isinstance(x, types.FunctionType):
            return [x.__closure__, x.__defaults__, x.__kwdefaults__, *vars(x).values()]
        elif isinstance(x, dict):
            return [*dict.keys(x), *dict.values(x)]
        elif isinstance(x, _HOLDERS + _WRAPPERS) or is_users_class(type(x)):
            getattr(x, "__dict__", None)  # making it changes what the object refers to
            return [part for part in gc.get_referents(x) if not isinstance(part, type)]
        elif is_pandas(x):
            self._marks += _table_marks(x)
        elif type(x).__module__.startswith("scipy."):
            return list(getattr(x, "__dict__", {}).values())
        return []

    def matches(self, other: "Marks") -> bool:
        return self._marks == other._marks


def holds_traced(roots: Iterable[Any]) -> bool:
    return any(issubclass(type(x), Tracer) or tracers_in(x) for x in Marks(list(roots)).held)


def _table_marks(x: Any) -> list[int]:
    try:
        arrays, rest = taken_apart(x)
    except Exception:  # it holds other objects, for which the survey refuses it
        return []
    return [zlib.crc32(rest), *(zlib.crc32(array.tobytes()) for array in arrays)]
