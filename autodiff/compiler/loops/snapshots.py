"""All that some code could change, so that a run of it can be compared with another, and undone.

It knows a list of types. Anything else may hide state, as an iterator does, and is refused.
"""

import enum
import functools
import operator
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
from ...graph.nodes import Node
from ...storage.views import point
from ...transforms.wrapping import Transformed
from ..purity.guards import equal_bits
from ..purity.libraries import is_python_class
from .body import BodyTrace

_ATOMS = {bool, int, float, complex, str, bytes, type(None), type(...), range, object}
_CONSTANT = (np.generic, np.dtype, np.ufunc, np.finfo, np.iinfo, enum.Enum, frozenset, Trace, Node)
_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "autodiff", "gradients"} - {"__main__"}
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


def is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES and not str(module).startswith(__package__)


def is_record(x: Any) -> bool:
    """Whether `x` is no more than its attributes."""
    passive = lambda base: base is object or base.__module__ in _MIXINS
    return type(x) is SimpleNamespace or all(
        passive(base) or (not is_library(base.__module__) and is_python_class(base))
        for base in type(x).__mro__
    )


def contents(holder: Any, names: Iterable[str] | None = None) -> dict[Any, Any]:
    """What is in a cell, a list, a dict, a class or a record, by key."""
    if type(holder) is CellType:
        try:
            return {0: holder.cell_contents}
        except ValueError:
            return {}
    if isinstance(holder, list | tuple | set):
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
        return contents(self.holder, [self.key]).get(self.key, UNBOUND)

    def set(self, value: Any) -> None:
        holder, key = self.holder, "cell_contents" if type(self.holder) is CellType else self.key
        kind: Any = type if isinstance(holder, type) else object
        if value is not UNBOUND:
            is_item = isinstance(holder, list | dict)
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

    def __init__(self, roots: Iterable[Any], trace: BodyTrace | None = None) -> None:
        self.roots, self._trace = list(roots), trace
        self.seen: dict[int, Any] = {}
        self.bases: list[Tracer] = []
        self.views: list[Tracer] = []
        self._held: dict[int, _Held] = {}
        self._arrays: list[tuple[np.ndarray, np.ndarray]] = []
        self._names: set[str] = set()
        self._namespaces: dict[int, dict[str, Any]] = {}
        pending = list(self.roots)
        while pending:
            while pending:
                if type(x := pending.pop()) not in _ATOMS and id(x) not in self.seen:
                    self.seen[id(x)] = x
                    pending += self._visit(x)
            for key, namespace in self._namespaces.items():
                found = self._held[key] = _Held(
                    namespace, self._names, contents(namespace, self._names)
                )
                pending += [
                    x
                    for x in found.contents.values()
                    if type(x) not in _ATOMS and id(x) not in self.seen
                ]
        self._states = {
            id(x): (x.owner, x.held, x.link, x.history) for x in self.bases + self.views
        }
        self._freshness = [x.origin.seen for x in self.views]

    def _visit(self, x: Any) -> Iterable[Any]:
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
        if kind in (CellType, list, dict, set) or issubclass(kind, type) or is_record(x):
            self._held[id(x)] = held = _Held(x, None, contents(x))
            return [*held.contents.values(), *(x.__mro__[1:] if isinstance(x, type) else [kind])]
        if kind.__module__.startswith(("numpy.lib._index_tricks", "typing")):
            return ()
        raise Unsupported(f"it can reach a {kind.__name__}, whose state the compiler cannot follow")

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

    def later(self) -> "Snapshot":
        """One of the present state, with all that this one holds."""
        return Snapshot([*self.roots, *self.seen.values()], self._trace)

    def has_changed(self) -> bool:
        is_same = all(equal_bits(x, copy) for x, copy in self._arrays)
        return not is_same or any(held.changed_keys() for held in self._held.values())

    def changed_places(self) -> list[Place]:
        if not all(equal_bits(x, copy) for x, copy in self._arrays):
            raise Unsupported("it writes to an array that is not traced")
        return [Place(held.holder, key) for held in self._held.values() for key in _items(held)]

    def value_at(self, place: Place) -> Any:
        return self._held[id(place.holder)].contents.get(place.key, UNBOUND)

    def is_written(self, x: Tracer) -> bool:
        return id(x) in self._states and x.link is not self._states[id(x)][2]

    def written(self) -> Iterator[Tracer]:
        return filter(self.is_written, self.bases)

    def restore(self) -> None:
        self.restore_arrays()
        for held in self._held.values():
            if not (keys := held.changed_keys()):
                continue
            if isinstance(held.holder, list | set):
                held.holder.__init__(held.contents.values())  # type: ignore[misc]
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


def _items(held: _Held) -> list[Any]:
    keys, kind = held.changed_keys(), type(held.holder)
    if keys and (kind is set or (kind is list and len(held.holder) != len(held.contents))):
        raise Unsupported(f"it changes the length of a {kind.__name__}")
    return keys


@functools.lru_cache(maxsize=1024)
def _names_in(code: Any) -> frozenset[str]:
    return frozenset(name for inner in codes_in(code) for name in inner.co_names)
