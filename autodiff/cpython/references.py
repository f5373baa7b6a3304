"""Proof, by reference count, that nothing else can see an object."""

from sys import getrefcount
from types import SimpleNamespace
from typing import Any

from numpy import ndarray

_PROBE = SimpleNamespace(held=[])
_SOLE = getrefcount(_PROBE.held)  # measured, since it varies with the interpreter


def is_sole(holder: object, name: str) -> bool:
    """Whether that attribute of `holder` is the only reference to its value."""
    return getrefcount(getattr(holder, name)) == _SOLE


def holds_sole_array(table: dict[Any, Any], key: object) -> bool:
    """Whether that item is a host array whose memory nothing else can reach."""
    return getrefcount(table[key]) == _SOLE and type(a := table[key]) is ndarray and a.base is None


def reference_counts(objects: dict[int, object]) -> dict[int, int]:
    """Up to a constant."""
    return {key: getrefcount(x) for key, x in objects.items()}


def has_own_memory(a: ndarray) -> bool:
    """Whether `a` is the only way to its memory, as a reshaped temporary also is."""
    if type(a.base) is not ndarray:
        return a.flags.owndata
    return a.base.flags.owndata and is_sole(a, "base")
