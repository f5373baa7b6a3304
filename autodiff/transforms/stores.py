"""What a differentiated function stores: it outlives the trace, and so becomes plain."""

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..core import members
from ..core.blueprints import Copy
from ..core.errors import ArgumentError
from ..core.members import Members
from ..core.threads import state
from ..core.tracer import Tracer, detached, layers
from ..frontend.standins.reach import MOST_ITEMS, Reach, contents
from . import caches

_NUMBERS = frozenset((int, float, np.float64, np.float32, np.ndarray))


def settle_afterwards(f: Callable[..., Any], args: Any, kwargs: Any) -> None:
    """Once the transform has returned, only a value that `f` stored keeps its trace alive."""
    trace, level = weakref.ref(state.open[0]), state.open[0].level

    def settle() -> None:
        if trace() is not None:
            _make_plain([f, getattr(f, "__self__", None), args, kwargs], level)

    state.afterwards = settle


def _make_plain(roots: list[Any], level: float) -> None:
    def plain(x: Any) -> Any:
        traces = [layer.owner for layer in layers(x)] if type(x) is Tracer else ()
        has_ended = not any(trace.is_open or trace.batches for trace in traces)
        return detached(x) if has_ended and any(t.level >= level for t in traces) else x

    reach = Reach().search(roots)
    places = [(space, name) for space, names in reach.globals for name in names if name in space]
    values = [*(space[name] for space, name in places), *map(contents, reach.cells)]
    found = members.substitute([*values, *roots, *reach.attributes], plain, _ends)
    for (space, name), old, new in zip(places, values, found):
        if new is not old:
            space[name] = new
    for cell, old, new in zip(reach.cells, values[len(places) :], found[len(places) :]):
        if new is not old:
            cell.cell_contents = new


def _ends(x: Any) -> Members:
    """Of a long history only the ends, or else each step would take longer than the last."""
    if type(x) not in (list, dict):
        return members.members_of(x)
    keys: Any = x if type(x) is dict else range(len(x))
    if len(x) > 2 * MOST_ITEMS:
        keys = [*itertools.islice(keys, MOST_ITEMS), *itertools.islice(reversed(keys), MOST_ITEMS)]
    return {key: x[key] for key in keys if type(x[key]) not in _NUMBERS}


def hand_back(copy: Copy, is_connected: Sequence[bool]) -> None:
    """Repeat on the caller's objects what the function stored in their copies.

    Nothing is repeated if it replaced a value that its result depends on by a differentiated
    one, as a simulation does: the point at which a derivative is taken stays where it is.
    """
    blueprint = copy.blueprint
    now = {
        node: members.members_of(copy.made[node]) for node in copy.given if node.owner is not None
    }
    changed = [node for node in now if not members.are_same(now[node], copy.given[node])]
    written = [i for i, x in enumerate(copy.leaves) if x.history is not None]
    if (changed or written) and _moves_the_point(copy, is_connected):
        return
    caches.refuse_stale(copy, is_connected)
    if not (changed or written):
        return
    originals = {id(made): node.original for node, made in copy.made.items()}
    for x, leaf in zip(copy.leaves, blueprint.leaves):
        if x.history is None or x.shape:
            originals[id(x)] = leaf
    for i in blueprint.within_objects.intersection(written):
        if copy.leaves[i].shape:
            blueprint.leaves[i][...] = detached(copy.leaves[i])

    def original(x: Any) -> Any:
        if id(x) in originals:
            return originals[id(x)]
        return detached(x) if type(x) is Tracer else x

    for node in changed:
        given, own = copy.given[node], members.members_of(node.original)
        keys = members.substitute(now[node], original)
        stored = [
            (k, x) for k, x in zip(keys, now[node].values()) if k not in given or given[k] is not x
        ]
        for key, x in stored:
            caches.note_store(copy, node, key, x)
        values = members.substitute([x for _, x in stored], original)
        kept = {key: x for key, x in own.items() if key in keys or key not in given}
        members.fill(node.original, kept | {key: x for (key, _), x in zip(stored, values)})


def _moves_the_point(copy: Copy, is_connected: Sequence[bool]) -> bool:
    try:
        now = copy.blueprint.leaves_of(copy.root, "", may_lack=True)
    except ArgumentError:  # it has rearranged its parameters
        return True
    tape, each = copy.leaves[0].owner, zip(now, copy.leaves, is_connected)
    moved = (
        x for x, given, matters in each if matters and (x is not given or x.history is not None)
    )
    return any(layer.owner is tape for x in moved for layer in layers(x))
