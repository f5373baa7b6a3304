"""All that some code could change, so that a run of it can be compared with another, and undone.

It knows a list of types. Anything else may hide state, as an iterator does, and is refused.
"""

import collections
import enum
import functools
import logging
import operator
import pickle
import sys
from collections.abc import Iterable, Iterator
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from ...codegen.loops.steps import Unsupported
from ...core.trace import Trace
from ...core.tracer import Tracer
from ...cpython.source import codes_in
from ...frontend.standins import original
from ...frontend.standins.compiled import is_numba_function
from ...graph.nodes import Node
from ...storage.views import point
from ...transforms.wrapping import Transformed
from ..purity.guards import equal_bits
from ..purity.libraries import is_python_class
from ..state.draws import FAMILIES, is_stand_in
from ..state.logs import Log
from .assumptions import assumed
from .body import BodyTrace

_ATOMS = {bool, int, float, complex, str, bytes, type(None), type(...), range, object}
_CONSTANT = (np.generic, np.dtype, np.ufunc, np.finfo, np.iinfo, enum.Enum, frozenset, Trace, Node)
_GENERATORS = (np.random.Generator, np.random.RandomState)
_SEQUENCES = (list, collections.deque)
_REFLECTING = {"getattr", "vars", "__dict__", "attrgetter", "methodcaller", "deepcopy"}
_OURS = ("autodiff", "gradients")
_LIBRARIES = {
    *sys.stdlib_module_names,
    "numpy",
    "scipy",
    "pandas",
    "optree",
    "llvmlite",
    *_OURS,
} - {"__main__"}
_PARTS: dict[type, tuple[str, ...]] = {
    slice: ("start", "stop", "step"),
    MethodType: ("__func__", "__self__"),
    BuiltinFunctionType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    functools.cached_property: ("func",),
    **dict.fromkeys((staticmethod, classmethod), ("__func__",)),
}
_MIXINS = ("abc", "typing", "numpy.lib.mixins")
_LARGE = 4096


class _Mark(enum.Enum):
    UNBOUND = enum.auto()  # a variable, an attribute or a key that has no value
    NOTHING = enum.auto()  # a value that nothing will read


UNBOUND, NOTHING = _Mark


class Resized(Unsupported):
    """Traced code has changed the length of these `items`, which it can do once they are packed."""

    def __init__(self, items: Any) -> None:
        super().__init__(f"it changes a {type(items).__name__} in a way that a loop cannot")
        self.items = items


class _AttributePlace(NamedTuple):
    name: str
    value: Any


def unfollowed(x: Any) -> Unsupported:
    return Unsupported(f"it can reach a {type(x).__name__}, whose state the compiler cannot follow")


def is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES and not str(module).startswith(__package__)


def is_record_class(cls: type) -> bool:
    """Whether an instance is no more than its attributes."""
    passive = lambda base: base is object or base.__module__ in _MIXINS
    return cls is SimpleNamespace or all(
        passive(base) or (not is_library(base.__module__) and is_python_class(base))
        for base in cls.__mro__
    )


def is_record(x: Any) -> bool:
    return is_record_class(type(x)) and type(x) is not object


def contents(holder: Any, names: Iterable[str] | None = None) -> dict[Any, Any]:
    """What is in a cell, a list, a dict, a class or a record, by key."""
    if type(holder) is CellType:
        try:
            return {0: holder.cell_contents}
        except ValueError:
            return {}
    if isinstance(holder, (*_SEQUENCES, tuple, set)):
        return dict(enumerate(holder))
    if isinstance(holder, dict):
        return dict(holder) if names is None else {x: holder[x] for x in names if x in holder}
    if isinstance(holder, type):
        return {name: x for name, x in vars(holder).items() if _is_member(name, x)}
    members = (item for base in type(holder).__mro__ for item in vars(base).items())
    slots = (name for name, x in members if type(x) is MemberDescriptorType and name[:2] != "__")
    found = {name: getattr(holder, name) for name in slots if hasattr(holder, name)}
    return found | getattr(holder, "__dict__", {})


def _is_member(name: str, x: Any) -> bool:
    is_special = name.startswith(("__", "_abc_", "_field")) or type(x) is MemberDescriptorType
    return type(x) is FunctionType or not (is_special or type(x).__name__ == "_tuplegetter")


class Place(NamedTuple):
    """A variable, an item or an attribute."""

    holder: Any
    key: Any

    def __hash__(self) -> int:
        return hash((id(self.holder), self.key))

    def __eq__(self, other: Any) -> bool:
        return self.holder is other.holder and self.key == other.key

    def get(self) -> Any:
        if isinstance(self.holder, _SEQUENCES):
            return self.holder[self.key] if self.key < len(self.holder) else UNBOUND
        return contents(self.holder, [self.key]).get(self.key, UNBOUND)

    def set(self, value: Any) -> None:
        holder, key = self.holder, "cell_contents" if type(self.holder) is CellType else self.key
        kind: Any = type if isinstance(holder, type) else object
        if isinstance(holder, _SEQUENCES) and key == len(holder):
            holder.append(value)
        elif value is not UNBOUND:
            is_item = isinstance(holder, (*_SEQUENCES, dict))
            (operator.setitem if is_item else kind.__setattr__)(holder, key, value)
        elif self.get() is not UNBOUND:
            (operator.delitem if isinstance(holder, dict) else kind.__delattr__)(holder, key)


class _Held(NamedTuple):
    holder: Any
    names: set[str] | None  # of a module's variables, those that the code names
    contents: dict[Any, Any]

    def changed_keys(self) -> list[Any]:
        old, new = self.contents, contents(self.holder, self.names)
        if old.keys() == new.keys() and all(map(operator.is_, old.values(), new.values())):
            return []
        differs = lambda a, b: a is not b and original(a) is not original(b)
        return [key for key in old | new if differs(old.get(key, UNBOUND), new.get(key, UNBOUND))]


class Snapshot:
    """With a `trace`, buffers of constants become its values, so that writes to them are seen."""

    def __init__(
        self, roots: Iterable[Any], trace: BodyTrace | None = None, is_strict: bool = True
    ) -> None:
        self.roots, self._trace = list(roots), trace
        self.seen: dict[int, Any] = {}
        self.bases: list[Tracer] = []
        self.views: list[Tracer] = []
        self._held: dict[int, _Held] = {}
        self._arrays: list[tuple[np.ndarray, np.ndarray]] = []
        self._names: set[str] = set()
        self._namespaces: dict[int, dict[str, Any]] = {}
        self._generators: list[tuple[Any, bytes]] = []
        self.unknown = self._reach()
        for name, x in self.unknown if is_strict else ():
            # An attribute that no code names does no harm.
            is_named = not name or name in self._names or self._names & _REFLECTING
            if is_named and id(x) not in assumed().vouched:
                raise unfollowed(x)
        self._states = {
            id(x): (x.owner, x.held, x.link, x.history) for x in self.bases + self.views
        }
        self._freshness = [x.origin.seen for x in self.views]

    def _reach(self) -> list[_AttributePlace]:
        """Visits all that the roots lead to, and gives the objects of unknown kinds."""
        pending, unknown, named = list(self.roots), [], None
        while pending:
            while pending:
                name, x = x if type(x := pending.pop()) is _AttributePlace else ("", x)
                if type(x) not in _ATOMS and id(x) not in self.seen:
                    if (parts := self._visit(x)) is None:
                        unknown.append(_AttributePlace(name, x))
                    else:
                        self.seen[id(x)] = x
                        pending += parts
            if named != (named := (len(self._names), len(self._namespaces))):
                for key, namespace in self._namespaces.items():
                    self._held[key] = _Held(
                        namespace, self._names, contents(namespace, self._names)
                    )
                    pending += self._held[key].contents.values()
        return unknown

    def _visit(self, x: Any) -> Iterable[Any] | None:
        """What `x` holds, or None if that is not known."""
        kind = type(x)
        if issubclass(kind, Tracer):
            return self._tracer(x)
        if kind is np.ndarray and x.dtype.kind != "O":
            return self._array(x)
        if kind is FunctionType:
            return self._function(x)
        if kind in _PARTS:
            return [getattr(x, name) for name in _PARTS[kind]]
        if issubclass(kind, tuple):
            return [*x, kind]
        if is_numba_function(x):
            return [x.py_func]
        if issubclass(kind, Transformed):
            return [x.function]
        if issubclass(kind, ModuleType):
            if not is_library(x.__name__) and not x.__name__.startswith(__package__):
                self._namespaces[id(vars(x))] = vars(x)
            return ()
        if issubclass(kind, _CONSTANT) or original(x) is not x or kind is type(np.sum):
            return ()
        if issubclass(kind, type) and (
            is_library(x.__module__) or x.__module__.startswith(__package__)
        ):
            return ()
        if kind in (CellType, dict, set, *_SEQUENCES):
            self._held[id(x)] = held = _Held(x, None, contents(x))
            return (
                () if set(map(type, held.contents.values())) <= _ATOMS else held.contents.values()
            )
        if issubclass(kind, type) or is_record(x):
            self._held[id(x)] = held = _Held(x, None, contents(x))
            classes = x.__mro__[1:] if isinstance(x, type) else [kind]
            return [*map(_AttributePlace._make, held.contents.items()), *classes]
        if is_stand_in(x) or kind is Log:  # which a loop's body may not use
            return ()
        if kind in _GENERATORS:
            self._generators.append((x, _state_of(x)))
            return ()
        is_constant = kind.__module__.startswith(
            ("numpy.lib._index_tricks", "typing", "dataclasses")
        )
        return () if is_constant or kind is logging.Logger else None

    def _tracer(self, x: Tracer) -> Iterable[Any]:
        if (view := x.origin) is not None:
            self.views.append(x)
            indices = (i for step in view.steps for i in step.indices)
            return [view.base, getattr(view, "parent", None), *indices]
        if x.owner is None and self._trace is not None:
            point(x, self._trace.constant(x.held))
        self.bases.append(x)
        return ()

    def _array(self, x: np.ndarray) -> Iterable[Any]:
        if x.flags.writeable:
            copies = self._trace.copies if self._trace and x.size > _LARGE else {}
            self._arrays.append(copies.get(id(x)) or copies.setdefault(id(x), (x, x.copy())))
        return ()

    def _function(self, f: FunctionType) -> Iterable[Any]:
        module = str(f.__globals__.get("__name__"))
        if is_library(module):
            return ()
        if not module.startswith(__package__):
            self._names.update(_names_in(f.__code__))
            self._namespaces[id(f.__globals__)] = f.__globals__
        return [*(f.__closure__ or ()), f.__defaults__, f.__kwdefaults__, vars(f)]

    def add(self, cell: CellType) -> None:
        """For one that is empty."""
        self.seen[id(cell)], self._held[id(cell)] = cell, _Held(cell, None, {})

    def later(self) -> "Snapshot":
        """One of the present state, with all that this one holds."""
        return Snapshot([*self.roots, *self.seen.values()], self._trace)

    def has_changed(self) -> bool:
        is_same = all(equal_bits(x, copy) for x, copy in self._arrays) and not self._has_drawn()
        return not is_same or any(held.changed_keys() for held in self._held.values())

    def _has_drawn(self) -> bool:
        return any(_state_of(x) != old for x, old in self._generators)

    def changed_places(self, may_grow: bool = False) -> list[Place]:
        if not all(equal_bits(x, copy) for x, copy in self._arrays):
            raise Unsupported("it writes to an array that is not traced")
        if self._has_drawn():
            raise Unsupported("it draws random numbers, which it could draw before the loop")
        return [Place(x.holder, key) for x in self._held.values() for key in _items(x, may_grow)]

    def places_of(self, x: Any) -> list[Place]:
        every = self._held.values()
        return [Place(h.holder, key) for h in every for key, y in h.contents.items() if y is x]

    def value_at(self, place: Place) -> Any:
        return self._held[id(place.holder)].contents.get(place.key, UNBOUND)

    def is_written(self, x: Tracer) -> bool:
        return id(x) in self._states and x.link is not self._states[id(x)][2]

    def written(self) -> Iterator[Tracer]:
        return filter(self.is_written, self.bases)

    def restore(self) -> None:
        self.restore_arrays()
        for x, old in self._generators:
            FAMILIES[type(x)].load(x, pickle.loads(old))
        for held in self._held.values():
            if not (keys := held.changed_keys()):
                continue
            if isinstance(holder := held.holder, (*_SEQUENCES, set)):
                holder.clear()
                (holder.update if isinstance(holder, set) else holder.extend)(
                    held.contents.values()
                )
            else:
                for key in keys:
                    Place(held.holder, key).set(held.contents.get(key, UNBOUND))
        for x in self.bases + self.views:
            self.restore_tracer(x)
        for x, seen in zip(self.views, self._freshness):
            x.origin.seen = seen

    def restore_arrays(self) -> None:
        for x, copy in self._arrays:
            if not equal_bits(x, copy):
                x[...] = copy

    def restore_tracer(self, x: Tracer) -> None:
        x.owner, x.held, x.link, x.history = self._states[id(x)]


def _items(held: _Held, may_grow: bool) -> list[Any]:
    keys, kind = held.changed_keys(), type(held.holder)
    gain = len(held.holder) - len(held.contents) if kind in _SEQUENCES else 0
    if (keys and kind is set) or gain < 0 or (gain and not may_grow):
        raise Resized(held.holder)
    return keys


def _state_of(generator: Any) -> bytes:
    return pickle.dumps(FAMILIES[type(generator)].save(generator))


@functools.lru_cache(maxsize=1024)
def _names_in(code: Any) -> frozenset[str]:
    return frozenset(name for inner in codes_in(code) for name in inner.co_names)
