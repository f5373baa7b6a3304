"""Names that were bound to an original before the trace, as by `from numpy import zeros`.

Finding them takes milliseconds, so it is repeated only after an import, or when the reference
count of an original shows that something new holds it.
"""

import gc
import operator
import sys
import weakref
from collections import deque
from types import FunctionType, ModuleType
from typing import Any

from .callers import EXEMPT, LIBRARY, USER, roles
from .standin import STAND_INS, original
from .table import MODULES

Namespace = dict[str, Any]
_REMEMBERED_COUNTS = 64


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


class Bindings:
    def __init__(self) -> None:
        self._modules: dict[int, tuple[Namespace, Names]] = {}
        self._loose: list[tuple[weakref.ref[FunctionType], Names]] = []
        self._users: list[tuple[Namespace, Names]] = []
        self._libraries: tuple[list[Namespace], list[Namespace], list[Namespace]] = ([], [], [])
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
        users, libraries = [], []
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
            if entry[1].during:
                (users if role == USER else libraries).append(entry)
        self._users = users
        self._libraries = (
            [namespace for namespace, _ in libraries],
            [names.during for _, names in libraries],
            [names.after for _, names in libraries],
        )

    def look_for_new_holders(self) -> None:
        """Only while nothing is rebound, since rebinding changes the counts."""
        if self._counts() in self._searched_at:
            return
        before = self._number_of_names()
        self.scan_modules()
        self._scan_functions()
        if before != self._number_of_names() or len(self._searched_at) > _REMEMBERED_COUNTS:
            self._searched_at.clear()
        self._searched_at.add(self._counts())

    def _counts(self) -> tuple[int, ...]:
        return tuple(map(sys.getrefcount, self._counted))

    def _number_of_names(self) -> int:
        return sum(len(names.during) for _, names in (*self._users, *self._loose))

    def _scan_functions(self) -> None:
        """Find the globals that belong to no module: those of `exec` and `sympy.lambdify`."""
        functions = {id(f.__globals__): f for f in gc.get_objects() if type(f) is FunctionType}
        loose = []
        for place, function in functions.items():
            if place not in self._modules and roles[function.__code__.co_filename] == USER:
                names = Names(function.__globals__, USER)
                if names.during:
                    loose.append((weakref.ref(function, self._forget_counts), names))
        self._loose = loose

    def _forget_counts(self, _: object) -> None:
        self._searched_at.clear()

    def _user_namespaces(self) -> list[tuple[Namespace, Names]]:
        alive = [(f.__globals__, names) for ref, names in self._loose if (f := ref())]
        return self._users + alive

    def rebind(self) -> None:
        namespaces, during, _ = self._libraries
        deque(map(dict.update, namespaces, during), 0)
        self._rebound = self._user_namespaces()
        for namespace, names in self._rebound:
            _swap(namespace, names.after, names.during)

    def restore(self) -> None:
        namespaces, _, after = self._libraries
        deque(map(dict.update, namespaces, after), 0)
        while self._rebound:
            namespace, names = self._rebound.pop()
            _swap(namespace, names.during, names.after)
