"""The variables and attributes that a call can reach by name.

The search is bounded, so its cost depends on the program and not on the size of the heap.
"""

import functools
import itertools
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from ...core.labelled import tracers_in
from ...core.members import layouts, members_of
from ...core.tracer import Tracer, is_live
from ...cpython.caches import CACHE_TYPE, keys_and_results
from ...cpython.callsite import USER, roles
from ...cpython.lookups import globals_passed_on
from .standin import StandIn

Namespace = dict[str, Any]

_MOST_OBJECTS = 2000
MOST_ITEMS = 200  # of one container
_SKIPPED = {*sys.stdlib_module_names, "autodiff", "gradients", "numpy", "scipy", "numba", "torch"}
_SKIPPED |= {"pandas", "jax", "jaxlib", "matplotlib", "cupy", "distributed", "_pytest"}


class Names(NamedTuple):
    """What a code object names, with the functions that it defines."""

    code: CodeType  # keeps its id taken
    names: tuple[str, ...]
    codes: frozenset[int]
    passed_on: set[str]


_names: dict[int, Names] = {}


def _names_in(code: CodeType) -> Names:
    if (found := _names.get(id(code))) is None:
        if len(_names) > 4096:
            _names.clear()
        inner = [_names_in(x) for x in code.co_consts if type(x) is CodeType]
        names = dict.fromkeys(itertools.chain(code.co_names, *(x.names for x in inner)))
        codes = frozenset([id(code)]).union(*(x.codes for x in inner))
        found = _names[id(code)] = Names(code, tuple(names), codes, globals_passed_on(code))
    return found


class Reach:
    def __init__(self) -> None:
        self.globals: list[tuple[Namespace, tuple[str, ...]]] = []  # with the names in use
        self.attributes: list[Namespace] = []
        self.cells: list[CellType] = []
        self.containers: list[Any] = []  # lists, dicts and functions with a cache
        self.others: list[Any] = []  # the user's classes, and objects with slots
        self.met: dict[int, Any] = {}  # everything, by its id
        self.codes: set[int] = set()  # the ids of the user's code objects
        self.passed_on: set[str] = set()  # the globals that serve for more than a simple call
        self._pending: deque[Any] = deque()

    def search(self, roots: Iterable[Any]) -> "Reach":
        pending, met, count = self._pending, self.met, 0
        pending += roots
        while pending and count < _MOST_OBJECTS:
            x = pending.popleft()
            if id(x) not in met:
                met[id(x)] = x
                if (visit := _visitors[type(x)]) is not None:
                    count += 1
                    visit(self, x)
        return self

    def tracers(self) -> list[Tracer]:
        """The live ones that it has met, in tables too."""
        each = ([x] if issubclass(type(x), Tracer) else tracers_in(x) for x in self.met.values())
        return list(filter(is_live, itertools.chain(*each)))

    def read(self, code: CodeType, namespace: Namespace) -> None:
        _, names, codes, passed_on = _names_in(code)
        self.passed_on |= passed_on
        self.codes |= codes
        self._read_globals(namespace, names, 2)

    def _read_globals(self, namespace: Namespace, names: tuple[str, ...], depth: int) -> None:
        self.globals.append((namespace, names))
        for x in map(namespace.get, names):
            if type(x) is ModuleType:  # as in `models.helper(x)`
                if depth and roles[x.__dict__.get("__file__") or __file__] == USER:
                    self._read_globals(x.__dict__, names, depth - 1)
            elif x is not None:
                self._pending.append(x)

    def _function(self, f: FunctionType) -> None:
        is_users = roles[f.__code__.co_filename] == USER
        if is_users:
            self.read(f.__code__, f.__globals__)
            self._pending += f.__defaults__ or ()
        for cell in f.__closure__ or ():
            self._pending.append(contents(cell))
            self.cells += [cell] * is_users
        if f.__dict__:
            self._own(f.__dict__)

    def _own(self, attributes: Namespace) -> None:
        self.attributes.append(attributes)
        self._pending += list(attributes.values())

    def _instance(self, x: object) -> None:
        self._own(object.__getattribute__(x, "__dict__"))
        self._pending.append(type(x))

    def _slotted(self, x: object) -> None:
        self.others.append(x)
        self._pending += [*members_of(x).values(), type(x)]

    def _class(self, cls: type) -> None:
        for base in cls.__mro__[:-1]:
            variables = getattr(sys.modules.get(str(base.__module__)), "__dict__", {})
            if _is_searched(base) and roles[variables.get("__file__") or ""] == USER:
                self.others.append(base)
                self._pending += list(vars(base).values())

    def _items(self, x: Any) -> None:
        if not isinstance(x, tuple):
            self.containers.append(x)
        self._pending += list(
            itertools.islice(x.values() if isinstance(x, dict) else x, MOST_ITEMS)
        )

    def _cache(self, f: Any) -> None:
        self.containers.append(f)
        self._pending.append(f.__wrapped__)
        if f.cache_info().currsize <= MOST_ITEMS:
            self._pending += keys_and_results(f)[1]


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _is_searched(kind: type) -> bool:
    """Whether it is a class of a program's own, or of a library that may hold a user's objects."""
    module = str(kind.__module__)
    return module == "__main__" or module.partition(".")[0] not in _SKIPPED


def _parts(*names: str) -> Callable[[Reach, Any], None]:
    return lambda reach, x: reach._pending.extend([getattr(x, name) for name in names])


class _Visitors(dict[type, Callable[[Reach, Any], None] | None]):
    def __missing__(self, kind: type) -> Callable[[Reach, Any], None] | None:
        visit: Callable[[Reach, Any], None] | None = None
        if issubclass(kind, type):
            visit = Reach._class
        elif issubclass(kind, tuple):
            visit = Reach._items
        elif kind.__module__.startswith("autodiff.") and hasattr(kind, "__get__"):
            visit = None if issubclass(kind, StandIn) else _parts("__wrapped__")  # a transform
        elif _is_searched(kind) and kind.__dictoffset__ and not issubclass(kind, ModuleType):
            is_proxy = any(type(vars(base).get("__dict__")) is property for base in kind.__mro__)
            visit = None if is_proxy or not _is_plain(kind) else Reach._instance
        elif (layout := layouts[kind]) and layout.slots:
            visit = Reach._slotted
        if len(self) > 4096:  # classes that are made in a loop must not pile up
            self.clear()
            self.update(_KNOWN)
        self[kind] = visit
        return visit


def _is_plain(kind: type) -> bool:
    return not issubclass(kind, BaseException) and "__wrapped__" not in vars(kind)


_KNOWN: dict[type, Callable[[Reach, Any], None] | None] = {
    FunctionType: Reach._function,
    SimpleNamespace: lambda reach, x: reach._own(vars(x)),
    CACHE_TYPE: Reach._cache,
    MethodType: _parts("__func__", "__self__"),
    property: _parts("fget"),
    functools.partial: _parts("func", "args", "keywords"),
    functools.cached_property: _parts("func"),
    **dict.fromkeys((staticmethod, classmethod), _parts("__func__")),
    **dict.fromkeys((list, dict, OrderedDict, defaultdict), Reach._items),
}
_visitors = _Visitors(_KNOWN)
