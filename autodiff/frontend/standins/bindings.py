"""Names that modules bound to an original on import, as by `from numpy import zeros`."""

import functools
import operator
import sys
from collections import deque
from collections.abc import Collection
from types import FunctionType, ModuleType

from ...cpython.callsite import EXEMPT, USER, roles
from ...cpython.lookups import globals_passed_on
from .reach import Namespace
from .standin import STAND_INS, original
from .table import MODULES

_CONVERTERS = {"array", "asarray", "asanyarray", "asarray_chkfinite"}


class Rebindings:
    """The names to rebind in one namespace, with their values during and after a trace."""

    def __init__(self, namespace: Namespace, role: int) -> None:
        served = MODULES.get(str(namespace.get("__name__")))
        properties = () if served is None else vars(served.serving)
        passed_on = functools.cache(lambda: _passed_on(namespace))
        self.during: Namespace = {}
        for name, value in list(namespace.items()):
            stand_in = STAND_INS.get(id(original(value)))
            if stand_in is None or name in properties or (served and stand_in.is_redone):
                continue
            if role in stand_in.rebinds_for or (stand_in.is_redone and name in passed_on()):
                self.during[name] = stand_in
        self.after = {name: original(stand_in) for name, stand_in in self.during.items()}


def _passed_on(namespace: Namespace) -> set[str]:
    """The names that a module's functions and methods use for more than a simple call."""
    values = list(namespace.values())
    is_own = lambda x: issubclass(type(x), type) and x.__module__ == namespace.get("__name__")
    values += [member for x in values if is_own(x) for member in vars(x).values()]
    functions = (x.__func__ if type(x) in (staticmethod, classmethod) else x for x in values)
    own = (f for f in functions if type(f) is FunctionType and f.__globals__ is namespace)
    return {name for f in own for name in globals_passed_on(f.__code__)}


def _swap(namespace: Namespace, old: Namespace, new: Namespace) -> None:
    """Rebind the names that their owner has not given another value."""
    if all(map(operator.is_, map(namespace.get, old), old.values())):
        namespace.update(new)
    else:
        namespace.update({name: new[name] for name in old if namespace.get(name) is old[name]})


def _role(namespace: Namespace) -> int:
    filename = namespace.get("__file__")
    return roles[filename] if isinstance(filename, str) else USER


class Batch:
    """Names in libraries, which no one else rebinds, so they are written without a look."""

    def __init__(self) -> None:
        self.namespaces: list[Namespace] = []
        self.during: list[Namespace] = []
        self.after: list[Namespace] = []

    def add(self, namespace: Namespace, names: Rebindings, chosen: Collection[str]) -> None:
        if chosen:
            self.namespaces.append(namespace)
            self.during.append({name: names.during[name] for name in chosen})
            self.after.append({name: names.after[name] for name in chosen})

    def write(self, values: list[Namespace]) -> None:
        deque(map(dict.update, self.namespaces, values), 0)


def _inner_names(namespace: Namespace, names: Rebindings) -> set[str]:
    """Those that can wait until a library runs: SciPy binds hundreds, and converts first."""
    package, _, rest = str(namespace.get("__name__")).partition(".")
    is_inner = package == "scipy" and "._" in f".{rest}"
    return names.during.keys() - _CONVERTERS if is_inner else set()


class Bindings:
    def __init__(self) -> None:
        self._modules: dict[int, tuple[Namespace, Rebindings]] = {}
        self._users: list[tuple[Namespace, Rebindings]] = []
        self._libraries, self._inner = Batch(), Batch()
        self._is_inner_rebound = False
        self._rebound: list[tuple[Namespace, Rebindings]] = []
        self._table_size = 0

    def scan_modules(self) -> None:
        """Look at the modules that are new, and at the user's, which may have changed."""
        if self._table_size != len(STAND_INS):
            self._table_size = len(STAND_INS)
            self._modules.clear()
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
                entry = namespace, Rebindings({} if role == EXEMPT else namespace, role)
            self._modules[id(namespace)] = entry
            if entry[1].during and role == USER:
                users.append(entry)
            elif entry[1].during:
                later = _inner_names(*entry)
                inner.add(*entry, later)
                libraries.add(*entry, entry[1].during.keys() - later)
        self._users, self._libraries, self._inner = users, libraries, inner

    def rebind(self) -> None:
        self._libraries.write(self._libraries.during)
        self._rebound = list(self._users)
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
            namespace, names = self._rebound[-1]
            _swap(namespace, names.during, names.after)
            self._rebound.pop()
