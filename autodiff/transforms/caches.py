"""Attributes that one differentiated call fills, and that a later one would take for inputs.

After `if self.factor is None: self.factor = cholesky(self.kernel())`, the next gradient of the
kernel's parameters would be zero.
"""

import math
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..core import members, trees
from ..core.blueprints import Branch, Copy, Part
from ..core.errors import ArgumentError
from ..core.members import Key
from ..core.tracer import Tracer, layers

Mark = tuple[tuple[int, ...], float]  # which a copy of the value shares, and a replay's result

# By the class of the object, and the attribute or the key within it.
_filled: weakref.WeakKeyDictionary[type, dict[Key, list[Mark]]] = weakref.WeakKeyDictionary()
_MOST_PLACES = 1000


def _mark(x: Tracer) -> Mark:
    return x.shape, float(np.sum(abs(x.concrete())))


def note_store(copy: Copy, node: Branch, key: Key, value: Any) -> None:
    """Before `value` goes to the caller's object."""
    is_named = type(key) in (members.Attribute, str)
    if not is_named or copy.given[node].get(key) is not None:
        return
    tape, leaves = copy.leaves[0].owner, trees.opened(value, trees.is_traced)[0]
    derived = [x for x in leaves if any(layer.owner is tape for layer in layers(x))]
    if marks := [_mark(x) for x in derived if not any(x is given for given in copy.leaves)]:
        places = _filled.setdefault(type(node.owner), {})
        if key in places or len(places) < _MOST_PLACES:
            places[key] = marks


def refuse_stale(copy: Copy, is_connected: Sequence[bool]) -> None:
    """For a call that has not replaced any differentiated value that it depends on."""
    for node in copy.blueprint.nodes if _filled else ():
        places = _filled.get(type(node.owner), {})
        for key in places.keys() & node.parts.keys():
            for i in _leaves_in(node.parts[key]):
                if is_connected[i] and _is_among(_mark(copy.leaves[i]), places[key]):
                    path = copy.blueprint.place(i, type(copy.blueprint.tree).__name__)
                    raise ArgumentError(
                        f"The result depends on {path}, which an earlier call computed from the "
                        "parameters and stored. No gradient would pass through it to them.",
                        "make it a functools.cached_property, or set it to None before each call. "
                        "If it is to count as given from now on, store ad.stop_gradient(value).",
                    )


def _is_among(mark: Mark, marks: list[Mark]) -> bool:
    return any(mark[0] == shape and math.isclose(mark[1], x, rel_tol=1e-5) for shape, x in marks)


def _leaves_in(part: Part) -> Iterator[int]:
    pending = [part]
    for part in pending:
        if isinstance(part, int):
            yield part
        elif isinstance(part, Branch):
            pending += [x for x in part.parts.values() if type(x) is not Branch or x not in pending]
