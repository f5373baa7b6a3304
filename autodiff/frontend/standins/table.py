"""Which attributes of which modules have stand-ins."""

import functools
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

from ...cpython.modules import serving_class
from .standin import STAND_INS, Condition, Replacement, StandIn, is_method, original


class Served(NamedTuple):
    """A module, its own class, and the subclass whose properties hand out stand-ins."""

    module: ModuleType
    plain: type
    serving: type


class Member(NamedTuple):
    """An attribute of a class or an instance. `own` is its value there, or None if inherited."""

    owner: Any
    name: str
    own: Any
    stand_in: Any


MODULES: dict[str, Served] = {}
MEMBERS: list[Member] = []
WAITING: list[tuple[str, Callable[[], Any]]] = []


def when_imported(module_name: str, callback: Callable[[], Any]) -> None:
    """Call back once, before any traced use, if and when the user has imported that module."""
    WAITING.append((module_name, callback))


def run_due_callbacks() -> None:
    while due := [entry for entry in WAITING if entry[0] in sys.modules]:
        WAITING[:] = [entry for entry in WAITING if entry[0] not in sys.modules]
        for _, callback in due:
            callback()


def intercept(
    module_name: str,
    name: str,
    replacement: Replacement,
    *,
    constructor: bool = False,
    when: Condition | None = None,
) -> None:
    """While tracing, run `replacement(original, *args, **kwargs)` for calls with a traced value.

    `name` may be dotted, for a method of a class or of an instance. A name that this version of the
    module lacks is skipped. Calls on constants alone reach the original, with plain arrays, unless
    it is a `constructor` and the caller is code that may be given buffers, or
    `when(args, kwargs)` holds.
    """
    make = functools.partial(StandIn, replacement=replacement, constructor=constructor, when=when)
    when_imported(module_name, functools.partial(serve, module_name, name, make))


def serve(module_name: str, name: str, make: Callable[[Any], StandIn]) -> None:
    """Put `make(original)` in the table, for a module that has been imported."""
    module = sys.modules[module_name]
    if "." in name:
        *path, name = name.split(".")
        owner: Any = module
        for part in path:
            owner = getattr(owner, part, None)
        _serve_member(owner, name, make)
        return
    if name not in vars(module):
        return
    function = original(vars(module)[name])
    stand_in = STAND_INS[id(function)] = make(function)
    if module_name not in MODULES:
        MODULES[module_name] = Served(module, type(module), serving_class(module))
    setattr(MODULES[module_name].serving, name, _attribute(name, stand_in))


def _attribute(name: str, stand_in: StandIn) -> property:
    return property(
        stand_in.getter(name),
        lambda module, value: vars(module).__setitem__(name, original(value)),
        lambda module: vars(module).__delitem__(name),
    )


def _serve_member(owner: Any, name: str, make: Callable[[Any], StandIn]) -> None:
    owner = original(owner)
    if hasattr(owner, name):
        own = vars(owner).get(name)
        stand_in = make(original(getattr(owner, name)))
        binds = is_method(original(inspect.getattr_static(owner, name)))
        wrapped = staticmethod(stand_in) if isinstance(owner, type) and not binds else stand_in
        MEMBERS.append(Member(owner, name, own, wrapped))
