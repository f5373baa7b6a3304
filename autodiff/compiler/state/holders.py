"""The places that a call can store into: variables, items and attributes."""

from collections.abc import Iterable
from types import CellType, FunctionType, MethodType
from typing import Any, NamedTuple

from ...core import members
from ...core.members import Key, Members, is_object, layouts
from ...cpython.callsite import USER, roles
from ...frontend.standins import original
from ..purity.survey import Survey

MISSING = object()
_MOST_VALUES = 200_000


def store(holder: Any, key: Key, value: Any) -> None:
    if type(holder) is CellType:
        if value is MISSING:
            del holder.cell_contents
        else:
            holder.cell_contents = value
    elif type(holder) is FunctionType:
        setattr(holder, key, value)
    elif value is MISSING:
        members.remove(holder, key)
    else:
        members.put(holder, key, value)


def is_same(a: Any, b: Any) -> bool:
    """A trace puts stand-ins in the place of functions, and binds methods anew."""
    if type(a) is MethodType is type(b):
        return a.__self__ is b.__self__ and original(a.__func__) is original(b.__func__)
    return original(a) is original(b)


def differences(old: Members, new: Members) -> list[Key]:
    """The keys with other values. One that has only moved counts too."""
    if members.are_same(old, new):
        return []
    pairs = zip((key for key in old if key in new), (key for key in new if key in old))
    moved = {a for a, b in pairs if a != b}
    keys = old | new
    return [k for k in keys if k in moved or not is_same(old.get(k, MISSING), new.get(k, MISSING))]


class Holder(NamedTuple):
    """A cell, a function's defaults, a container, an object, or a module's `names` in use."""

    value: Any
    names: tuple[str, ...] | None = None
    is_in_object: bool = False

    @property
    def is_librarys(self) -> bool:
        filename = None if self.names is None else self.value.get("__file__")
        return isinstance(filename, str) and roles[filename] != USER

    def contents(self) -> Members:
        if self.names is not None:
            return {name: self.value[name] for name in self.names if name in self.value}
        if type(self.value) is FunctionType:
            return {"__defaults__": self.value.__defaults__}
        if type(self.value) is not CellType:
            return members.members_of(self.value)
        return {} if self.value == CellType() else {0: self.value.cell_contents}

    def restore(self, contents: Members) -> None:
        now = self.contents()
        if self.names is None and layouts[type(self.value)] and list(now) != list(contents):
            members.fill(self.value, contents)
            return
        for key in differences(now, contents):
            store(self.value, key, contents.get(key, MISSING))


def _has_defaults(f: Any) -> bool:
    return (
        type(f) is FunctionType and bool(f.__defaults__) and roles[f.__code__.co_filename] == USER
    )


def holders_in(survey: Survey, arguments: Iterable[Any]) -> list[Holder]:
    """Those that the survey has reached, and all within them: a transform reads every attribute."""
    found = [Holder(space, tuple(names)) for space, names in survey.variables.namespaces.values()]
    found += map(Holder, {id(cell): cell for cell, _, _ in survey.variables.cells}.values())
    roots = [*arguments, *(ref.value for ref in survey.seen.values())]
    found += [Holder(f) for f in roots if _has_defaults(f)]
    seen, count = set(survey.variables.namespaces), 0
    for pending, is_in_object in ((list(filter(is_object, roots)), True), (roots, False)):
        stack = [(x, is_in_object) for x in reversed(pending)]
        while stack and count < _MOST_VALUES:
            x, is_inside = stack.pop()
            if layouts[type(x)] is None or id(x) in seen:
                continue
            seen.add(id(x))
            is_inside, values = is_inside or is_object(x), members.members_of(x).values()
            found += [] if isinstance(x, tuple) else [Holder(x, None, is_inside)]
            inner = [(y, is_inside) for y in values if layouts[type(y)] is not None]
            stack += reversed(inner)
            count += len(inner)
    return found
