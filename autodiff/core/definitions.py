"""Which primitive a rule was written for, when several have had one name.

A rule belongs to the primitive that was defined last, or to the next one if it comes first. It also
serves a definition that is the same again, as when a notebook's cell is run twice.
"""

import contextlib
import functools
import types
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Function = Callable[..., Any]
_PLAIN = (bool, int, float, complex, str, bytes, frozenset)
_DEEPEST = 6
_MOST_BODIES = 64


class PrimitiveName(str):
    """The name of a primitive's op. It tells the primitive from others of that name."""

    body: Function


@dataclass(eq=False)
class _Definition:
    body: Function
    modes: set[str] = field(default_factory=set)  # in which it has had a rule


@dataclass
class _Purpose:
    """The definitions that a rule was registered for."""

    mode: str
    definitions: deque[_Definition] = field(default_factory=lambda: deque(maxlen=_MOST_BODIES))
    came_first: bool = False  # so it cannot rely on the values that a body closes over
    is_waiting: bool = False  # for the next definition
    spares_built_in: bool = False


_latest: dict[str, _Definition] = {}
_purposes: weakref.WeakKeyDictionary[Function, dict[str, _Purpose]] = weakref.WeakKeyDictionary()


def _purposes_of(rule: Function) -> dict[str, _Purpose]:
    with contextlib.suppress(TypeError):  # it cannot be hashed or weakly held
        return _purposes.setdefault(rule, {})
    return {}


def define(name: str, body: Function) -> None:
    definition = _latest[name] = _Definition(body)
    for purposes in list(_purposes.values()):
        if (purpose := purposes.get(name)) and purpose.is_waiting:
            purpose.definitions.append(definition)
            purpose.is_waiting, purpose.came_first, purpose.spares_built_in = False, True, True
            definition.modes.add(purpose.mode)


def is_defined(name: str) -> bool:
    return name in _latest


def is_open(name: str, mode: str, rule: Function | None) -> bool:
    """Whether a primitive called `name` is newer than `rule`. For None: if it has no rule."""
    if (latest := _latest.get(name)) is None:
        return False
    if rule is None:
        return mode not in latest.modes
    purpose = _purposes_of(rule).get(name)
    return purpose is not None and latest not in purpose.definitions


def assign(
    name: str, mode: str, rule: Function, replaced: Function | None, is_built_in: bool
) -> None:
    """Note that `rule` is being registered under `name`, in place of another or of None."""
    latest, purpose = _latest.get(name), _Purpose(mode)
    before = None if replaced is None else _purposes_of(replaced).get(name)
    if before is not None and _is_same(rule, replaced):
        purpose.definitions += before.definitions
    purpose = _purposes_of(rule).setdefault(name, purpose)
    purpose.is_waiting = not is_built_in and replaced is None and not is_open(name, mode, None)
    if latest is not None:
        purpose.spares_built_in |= before.spares_built_in if before else mode not in latest.modes
        if latest not in purpose.definitions:
            purpose.definitions.append(latest)
        latest.modes.add(mode)


def serves(rule: Function, name: str, is_built_in: bool) -> bool:
    """Whether `rule`, found under the name of an op, is meant for that op."""
    if not is_built_in and type(name) is not PrimitiveName:
        return True
    purpose = _purposes_of(rule).get(name)
    if purpose is None or (purpose.is_waiting and not purpose.definitions):
        return True  # it, or the primitive, was unpickled
    if is_built_in:
        return not purpose.spares_built_in
    assert isinstance(name, PrimitiveName)
    bodies = (definition.body for definition in reversed(purpose.definitions))
    return any(_is_same(body, name.body, purpose.came_first) for body in bodies)


def _parts(x: Any) -> Any:
    """What decides how `x` behaves, or None if only its identity tells."""
    if isinstance(x, types.FunctionType):
        return x.__code__, x.__closure__, x.__defaults__, x.__kwdefaults__
    if isinstance(x, types.CodeType):
        return x.co_code, x.co_consts, x.co_names, x.co_varnames
    if isinstance(x, types.CellType):
        with contextlib.suppress(ValueError):  # it is empty
            return (x.cell_contents,)
    if isinstance(x, types.MethodType):
        return x.__func__, x.__self__
    if isinstance(x, functools.partial):
        return x.func, x.args, x.keywords
    if callable(x) and hasattr(x, "__wrapped__"):
        return x.__wrapped__, getattr(x, "options", None)
    return tuple(x.items()) if type(x) is dict else x if isinstance(x, tuple) else None


def _is_same(a: Any, b: Any, ignores_data: bool = False, depth: int = _DEEPEST) -> bool:
    if a is b:
        return True
    if ignores_data and isinstance(a, types.CellType) and not any(map(callable, _parts(a) or ())):
        return True
    if type(a) is not type(b):
        return False
    if type(a) in _PLAIN:
        return a == b
    first, second = _parts(a), _parts(b)
    if first is None or second is None or len(first) != len(second) or not depth:
        return False
    depth -= isinstance(a, types.FunctionType)
    return all(_is_same(x, y, ignores_data, depth) for x, y in zip(first, second))
