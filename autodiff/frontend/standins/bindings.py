"""Names that were bound to an original before the trace, as by `from numpy import zeros`.

Finding them takes milliseconds, so it is repeated only after an import, or when the reference
count of an original shows that something new holds it.
"""

import gc
import itertools
import operator
import sys
import weakref
from abc import ABCMeta
from collections import deque
from collections.abc import Collection
from types import FunctionType, ModuleType
from typing import Any

from ...cpython.callsite import EXEMPT, LIBRARY, USER, roles
from ...cpython.references import counts
from .standin import STAND_INS, StandIn, original
from .table import MODULES

Namespace = dict[str, Any]
_REMEMBERED_COUNTS = 64
_SKIPPED = {*sys.stdlib_module_names, "autodiff", "gradients", "numpy", "scipy", "numba", "torch"}
_CONVERTERS = {"array", "asarray", "asanyarray", "asarray_chkfinite"}


class Names:
    """The names to rebind in one namespace, with their values during and after a trace."""

    def __init__(self, namespace: Namespace, role: int) -> None:
        served = MODULES.get(str(namespace.get("__name__")))
        properties = () if served is None else vars(served.serving)
        self.during: Namespace = {}
        for name, value in list(namespace.items()):
            stand_in = STAND_INS.get(id(original(value)))
            if stand_in is not None and role in stand_in.rebinds_for and name not in properties:
                self.during[name] = stand_in
        self.after = {name: original(stand_in) for name, stand_in in self.during.items()}


def _swap(namespace: Namespace, old: Namespace, new: Namespace) -> None:
    """Rebind the names that their owner has not given another value."""
    if all(map(operator.is_, map(namespace.get, old), old.values())):
        namespace.update(new)
    else:
        namespace.update({name: new[name] for name in old if namespace.get(name) is old[name]})


def _role(namespace: Namespace) -> int:
    filename = namespace.get("__file__")
    return roles[filename] if isinstance(filename, str) else USER


def _may_hold(kind: type) -> bool:
    """Whether it is a plain class of a program's own, or of a library other than SciPy."""
    if type(kind) not in (type, ABCMeta) or not (kind.__dictoffset__ and kind.__weakrefoffset__):
        return False
    if issubclass(kind, type | ModuleType | StandIn):
        return False
    module = str(kind.__module__)
    return module == "__main__" or module.partition(".")[0] not in _SKIPPED


def _attributes(x: Any) -> Namespace:
    try:
        attributes = object.__getattribute__(x, "__dict__")
    except Exception:  # a proxy may compute it
        return {}
    return attributes if type(attributes) is dict else {}


class Batch:
    """Names in libraries, which no one else rebinds, so they are written without a look."""

    def __init__(self) -> None:
        self.namespaces: list[Namespace] = []
        self.during: list[Namespace] = []
        self.after: list[Namespace] = []

    def add(self, namespace: Namespace, names: Names, chosen: Collection[str]) -> None:
        if chosen:
            self.namespaces.append(namespace)
            self.during.append({name: names.during[name] for name in chosen})
            self.after.append({name: names.after[name] for name in chosen})

    def write(self, values: list[Namespace]) -> None:
        deque(map(dict.update, self.namespaces, values), 0)


def _inner_names(namespace: Namespace, names: Names) -> set[str]:
    """Those that can wait until a library runs: SciPy binds hundreds, and converts first."""
    package, _, rest = str(namespace.get("__name__")).partition(".")
    is_inner = package == "scipy" and "._" in f".{rest}"
    return names.during.keys() - _CONVERTERS if is_inner else set()


class Bindings:
    def __init__(self) -> None:
        self._modules: dict[int, tuple[Namespace, Names]] = {}
        self._loose: list[tuple[weakref.ref[FunctionType], Names]] = []
        self._objects: list[tuple[weakref.ref[Any], Names]] = []
        self._users: list[tuple[Namespace, Names]] = []
        self._libraries, self._inner = Batch(), Batch()
        self._is_inner_rebound = False
        self._rebound: list[tuple[Namespace, Names]] = []
        self._table_size = 0
        self._counted: list[Any] = []
        self._searched_at: set[tuple[int, ...]] = set()

    def scan_modules(self) -> None:
        """Look at the modules that are new, and at the user's, which may have changed."""
        if self._table_size != len(STAND_INS):
            self._table_size = len(STAND_INS)
            self._modules.clear()
            common = [s for s in STAND_INS.values() if LIBRARY in s.rebinds_for]
            self._counted = [f for f in map(original, common) if not isinstance(f, type)]
        known, self._modules = self._modules, {}
        users, libraries, inner = [], Batch(), Batch()
        for module in list(sys.modules.values()):
            if not issubclass(type(module), ModuleType):
                continue
            namespace = object.__getattribute__(module, "__dict__")  # wakes no lazy module
            entry, role = known.get(id(namespace)), _role(namespace)
            if id(namespace) in self._modules:
                continue
            if entry is None or role == USER:
                entry = namespace, Names({} if role == EXEMPT else namespace, role)
            self._modules[id(namespace)] = entry
            if entry[1].during and role == USER:
                users.append(entry)
            elif entry[1].during:
                later = _inner_names(*entry)
                inner.add(*entry, later)
                libraries.add(*entry, entry[1].during.keys() - later)
        self._users, self._libraries, self._inner = users, libraries, inner

    def look_for_new_holders(self) -> None:
        """Only while nothing is rebound, since rebinding changes the counts."""
        if self._counts() in self._searched_at:
            return
        before = self._number_of_names()
        self.scan_modules()
        everything = gc.get_objects()
        self._scan_functions(everything)
        self._scan_objects(everything)
        del everything
        if before != self._number_of_names() or len(self._searched_at) > _REMEMBERED_COUNTS:
            self._searched_at.clear()
        self._searched_at.add(self._counts())

    def _counts(self) -> tuple[int, ...]:
        return counts(self._counted)

    def _number_of_names(self) -> int:
        return sum(len(names.during) for _, names in (*self._users, *self._loose, *self._objects))

    def _scan_functions(self, everything: list[Any]) -> None:
        """Find the globals that belong to no module: those of `exec` and `sympy.lambdify`."""
        functions = {id(f.__globals__): f for f in everything if type(f) is FunctionType}
        loose = []
        for place, function in functions.items():
            role = min(roles[function.__code__.co_filename], _role(function.__globals__))
            if place not in self._modules and role == USER:
                names = Names(function.__globals__, USER)
                if names.during:
                    loose.append((weakref.ref(function, self._forget_counts), names))
        self._loose = loose

    def _scan_objects(self, everything: list[Any]) -> None:
        """Find the attributes that hold an original, as after `self.root = cholesky`."""
        kinds, counted = list(map(type, everything)), set(map(id, self._counted))
        wanted = {i for i, kind in dict(zip(map(id, kinds), kinds)).items() if _may_hold(kind)}
        self._objects = []
        for x in itertools.compress(everything, map(wanted.__contains__, map(id, kinds))):
            if not counted.isdisjoint(map(id, _attributes(x).values())):
                names = Names(_attributes(x), LIBRARY)
                self._objects.append((weakref.ref(x, self._forget_counts), names))

    def _forget_counts(self, _: object) -> None:
        self._searched_at.clear()

    def _user_namespaces(self) -> list[tuple[Namespace, Names]]:
        alive = [(f.__globals__, names) for ref, names in self._loose if (f := ref())]
        alive += [
            (_attributes(x), names) for ref, names in self._objects if (x := ref()) is not None
        ]
        return self._users + alive

    def rebind(self) -> None:
        self._libraries.write(self._libraries.during)
        self._rebound = self._user_namespaces()
        for namespace, names in self._rebound:
            _swap(namespace, names.after, names.during)

    def rebind_inner(self) -> None:
        self._is_inner_rebound = True
        self._inner.write(self._inner.during)

    def restore(self) -> None:
        self._libraries.write(self._libraries.after)
        if self._is_inner_rebound:
            self._inner.write(self._inner.after)
            self._is_inner_rebound = False
        while self._rebound:
            namespace, names = self._rebound.pop()
            _swap(namespace, names.during, names.after)
