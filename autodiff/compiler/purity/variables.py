"""The variables that a function names, each of which the guard fetches once."""

import builtins
from types import CellType
from typing import Any

from ...frontend.standins import original
from .guards import Guards, Ref


class Variables:
    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        self._fetched: dict[tuple[Any, str], Ref | None] = {}
        self.namespaces: dict[int, tuple[dict[str, Any], list[str]]] = {}  # with the names in use
        self.cells: list[
            tuple[CellType, Ref, int]
        ] = []  # each with a function, and its place there
        self._fixed: set[str] = set()  # the guard's variables for modules

    def fix(self, module: Ref) -> None:
        if module.variable not in self._fixed:
            self._fixed.add(module.variable)
            self._guards.require(module, "{0} is {1}", module.value)

    def entry(self, namespace: dict[str, Any], name: str, path: str, site: Any) -> Ref | None:
        """A variable of a module. One that is missing must stay so."""
        key = (id(namespace), name)
        if key not in self._fetched:
            self.namespaces.setdefault(id(namespace), (namespace, []))[1].append(name)
            holder = self._guards.fixed(namespace, path, site)
            if name in namespace:
                value = original(namespace[name])
                self._fetched[key] = self._guards.fetch(holder, value, path, "{0}[{1}]", name)
            else:
                self._guards.require(holder, "{1} not in {0}", name)
                self._fetched[key] = None
        return self._fetched[key]

    def of_module(self, function: Ref, name: str) -> Ref | None:
        found = self.entry(function.value.__globals__, name, name, function.site)
        supplied = getattr(function.value, "__builtins__", vars(builtins))
        return found or self.entry(supplied, name, name, function.site)

    def of_closure(self, function: Ref, name: str) -> Ref | None:
        """None if it has no value yet."""
        key, place = (function.variable, name), function.value.__code__.co_freevars.index(name)
        if key not in self._fetched:
            try:
                value = function.value.__closure__[place].cell_contents
            except ValueError:
                return None
            self.cells.append((function.value.__closure__[place], function, place))
            template = f"{{0}}.__closure__[{place}].cell_contents"
            self._fetched[key] = self._guards.fetch(function, original(value), name, template)
        return self._fetched[key]
