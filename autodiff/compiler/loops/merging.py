"""What a variable holds on several paths, as one nesting with a slot wherever they differ."""

import copy
from collections import deque
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from gradients.arrays import Array, Shape, dtype_of, shape_of

from ...codegen.loops.steps import FLOAT, Unsupported
from ...core.tracer import Tracer
from ...storage import is_scalar
from ...storage.twins import twins_of
from ..recorder import NUMBERS
from .snapshots import NOTHING, UNBOUND, Place, contents, is_record


class Unmergeable(Unsupported):
    """Two values cannot stand in one variable of compiled code."""


class Description:
    """It may hold slots, but it is a constant that paths must agree on."""


@dataclass(frozen=True)
class VariableSlot:
    shape: Shape
    dtype: np.dtype
    form: type  # a Python number's type, `np.generic` or `np.ndarray`

    def example(self) -> Array:
        ones = np.ones(self.shape, self.dtype)
        return (
            ones
            if self.form is np.ndarray
            else ones[()]
            if self.form is np.generic
            else ones.item()
        )


def slot_for(x: Any) -> VariableSlot | None:
    if type(x) is VariableSlot:
        return x
    if type(x) in NUMBERS:
        return VariableSlot((), dtype_of(x), type(x))
    if isinstance(x, Tracer) and type(x.held) in NUMBERS:
        return slot_for(x.held)
    if isinstance(x, Tracer):
        return VariableSlot(x.shape, x.dtype, np.generic if is_scalar(x) else np.ndarray)
    if isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "biufc":
        return VariableSlot(
            shape_of(x), x.dtype, np.generic if isinstance(x, np.generic) else np.ndarray
        )
    return None


def _widest(a: VariableSlot, b: VariableSlot) -> VariableSlot:
    if a == b:
        return a
    kinds = {a.dtype.kind, b.dtype.kind}
    if a.shape or b.shape or (a.dtype != b.dtype and kinds != {"i", "f"}):
        raise Unmergeable("a variable changes its shape or its type")
    are_pythons = a.form in NUMBERS and b.form in NUMBERS
    return VariableSlot(
        (), a.dtype if a.dtype == b.dtype else FLOAT, float if are_pythons else np.generic
    )


def _parts(x: Any) -> dict[Any, Any] | None:
    kind = type(x)
    if kind is VariableSlot or issubclass(kind, Tracer | type | Description):
        return None
    return (
        contents(x)
        if issubclass(kind, tuple) or kind in (list, dict, deque) or is_record(x)
        else None
    )


def _rebuilt(like: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(like, tuple):
        return tuple.__new__(type(like), parts.values())
    other = copy.copy(like) if isinstance(like, list | dict | deque) else _bare_copy(like)
    for key, part in parts.items():
        Place(other, key).set(part)
    return other


def _bare_copy(x: Any) -> Any:
    """With no attributes yet, and without running any of its code."""
    return SimpleNamespace() if type(x) is SimpleNamespace else object.__new__(type(x))


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, Description):
        return a == b
    is_value = type(a) is type(b) and type(a) in (*NUMBERS, str, np.float64, np.int64, np.bool_)
    return a is b or (is_value and repr(a) == repr(b))


def joined(a: Any, b: Any, old: Collection[int] = ()) -> Any:
    """`old` has the ids of the objects that others may hold, so that no copy can stand for one."""
    if _is_same(a, b):
        return a
    if a is NOTHING or b is NOTHING:
        other = b if a is NOTHING else a
        if (parts := _parts(other)) is None or not isinstance(other, tuple) and id(other) in old:
            return slot_for(other) or other
        return _rebuilt(other, {key: joined(NOTHING, x, old) for key, x in parts.items()})
    if (first := slot_for(a)) and (second := slot_for(b)):
        return _widest(first, second)
    if a is UNBOUND or b is UNBOUND:
        raise Unmergeable("a variable gets a value on only some of its paths")
    if hasattr(type(b), "require_like"):
        b.require_like(a)
    left, right = _parts(a), _parts(b)
    if type(a) is not type(b) or left is None or right is None or list(left) != list(right):
        raise Unmergeable(
            f"a variable holds now {_kind(a)} and now {_kind(b)} that differs from it"
        )
    if not isinstance(a, tuple) and (id(a) in old or id(b) in old):
        raise Unmergeable(f"a variable holds now one {type(a).__name__} and now another")
    return _rebuilt(a, {key: joined(left[key], right[key], old) for key in left})


def _kind(x: Any) -> str:
    slot = slot_for(x)
    return f"a {type(x).__name__}" if slot is None else "an array" if slot.shape else "a number"


def _has_slots(template: Any, seen: tuple[int, ...] = ()) -> bool:
    parts = {} if id(template) in seen else _parts(template) or {}
    return type(template) is VariableSlot or any(
        _has_slots(x, (*seen, id(template))) for x in parts.values()
    )


def leaves(template: Any, value: Any) -> Iterator[tuple[VariableSlot, Any]]:
    """Each slot, with what `value` has in its place."""
    if type(template) is VariableSlot:
        yield template, value
    elif _has_slots(template):
        own = _parts(value) or {}
        for key, part in (_parts(template) or {}).items():
            yield from leaves(part, own.get(key, NOTHING))


def filled(template: Any, fill: Callable[[VariableSlot], Any]) -> Any:
    if type(template) is VariableSlot:
        return fill(template)
    if not _has_slots(template):
        return template
    return _rebuilt(template, {key: filled(x, fill) for key, x in (_parts(template) or {}).items()})


def ids_in(x: Any, found: set[int] | None = None) -> set[int]:
    """Of `x` and of all that it holds."""
    found = set() if found is None else found
    if id(x) not in found:
        found.add(id(x))
        for part in (_parts(x) or {}).values():
            ids_in(part, found)
    return found


def kin(x: Any) -> dict[int, Any]:
    """By id, the arrays whose memory `x` may have."""
    if isinstance(x, Tracer) and not is_scalar(x):
        base = x if x.origin is None else x.origin.base
        return {id(twin): twin for twin in (base, *twins_of(base))}
    if type(x) is np.ndarray:
        return {id(x): x} | (kin(x.base) if x.base is not None else {})
    return {}
