"""Writing in place to arrays that only one holder can see, so element loops stay linear."""

from collections.abc import Sequence
from typing import Any

from numpy import generic, ndarray

from gradients import Op, donation
from gradients.arrays import Array

from ..cpython.references import is_sole
from .tracer import Tracer, bind


class Box:
    """Holds one value, so that references to it can be counted."""

    __slots__ = ("held",)

    def __init__(self, value: Array) -> None:
        self.held = value


def sole_arrays(holder: Any) -> list[int]:
    """Ids of the arrays that can be reached only through `holder`, a tracer or a box."""
    if type(holder) is Box and type(holder.held) is ndarray:
        return [id(holder.held)] if is_sole(holder, "held") and holder.held.base is None else []
    found = []
    name = "link" if isinstance(holder, Tracer) else "mask"  # a tangent, and that tangent's mask
    if isinstance(getattr(holder, name, None), Box) and is_sole(holder, name):
        found += sole_arrays(getattr(holder, name))
    if is_sole(holder, "held"):
        value = holder.held
        if isinstance(value, Tracer):
            found += sole_arrays(value) if value.origin is None else []
        elif getattr(value, "base", value) is None and not isinstance(value, generic):
            found.append(id(value))
    return found


def write_to(holder: Any, op: Op, args: Sequence[Array], attrs: dict[str, Any]) -> Array:
    """`op(target, *args)` for a tracer or a box's value, which the caller then replaces."""
    ids = sole_arrays(holder)
    target = holder if isinstance(holder, Tracer) else holder.held
    return donation.giving_up(ids, bind, op, (target, *args), attrs)
