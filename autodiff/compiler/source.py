"""Generated Python. Users' names and values reach it as objects, and never as text."""

from collections.abc import Callable, Iterable
from typing import Any


class Source:
    def __init__(self) -> None:
        self._namespace: dict[str, Any] = {}
        self._names: dict[int, str] = {}

    def constant(self, value: Any) -> str:
        """The name under which the generated code finds `value`."""
        if id(value) not in self._names:
            name = self._names[id(value)] = f"c{len(self._names)}"
            self._namespace[name] = value
        return self._names[id(value)]

    def function(self, parameters: str, body: Iterable[str]) -> Callable[..., Any]:
        """A function whose body starts on line 2."""
        text = "\n ".join([f"def generated({parameters}):", *body])
        namespace = dict(self._namespace)
        exec(compile(text, __file__ + "<generated>", "exec"), namespace)
        return namespace.pop("generated")  # else it would be part of a cycle, with its snapshots
