"""What a traced run has stored and appended, checked against what the Python did."""

import collections
import math
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...core.members import Key
from ...core.tracer import Tracer
from ...graph.nodes import Graph
from ..errors import Reason, Refusal, Unfollowable
from ..purity.guards import Ref
from ..purity.marks import holds_traced
from ..purity.survey import Survey
from .draws import HIDDEN_DRAW
from .holders import MISSING, Holder, differences
from .inputs import LiftedInputs
from .lifting import Lifting

_MOST_CHECKED = 4
_COUNTING = ("PythonAdd", "PythonSub", "PythonMul")


class StateStore(NamedTuple):
    holder: Ref
    key: Key
    value: Any  # or MISSING
    expected: Any


class Append(NamedTuple):
    holder: Ref
    value: Any
    expected: Any


def effects_of(lifting: Lifting, survey: Survey, line: str) -> list[StateStore | Append]:
    """After the traced run, while the stand-ins are in place."""
    changes = lifting.plan.changes
    ends = {id(x.generator): x for x in (*changes.starts, *changes.ends)}
    positions = [*ends.values(), *(stream.position for stream in lifting.streams.values())]
    moved = {id(x.generator) for x in changes.ends}
    if moved - lifting.streams.keys() or not all(x.is_present() for x in positions):
        raise Refusal(Reason(HIDDEN_DRAW, line))
    return [*_stores(lifting, survey), *_appends(lifting)]


def _stores(lifting: Lifting, survey: Survey) -> Iterator[StateStore]:
    for holder, plain, lifted in lifting.contents:
        now, after = holder.contents(), lifting.plan.changes.after.get(id(holder.value), plain)
        keys = [] if holder.is_librarys else differences(lifted, now)
        # A package may store what it had. The guards have found the plain run to change nothing.
        may_repeat = survey.has_packages and lifting.plan.is_rehearsed
        if after is plain and (not keys or (may_repeat and not holds_traced(map(now.get, keys)))):
            continue
        ref = _ref_to(holder, survey)
        if not lifting.plan.is_rehearsed:
            raise Refusal(survey.reason(ref, f"it changes `{ref.path}`"))
        if isinstance(holder.value, list | collections.deque) and len(now) != len(plain):
            raise Unfollowable(f"it changes the length of `{ref.path}`")
        # A plain array gives way to a new one when a traced value is written into it.
        written = (k for k, x in now.items() if isinstance(x, Tracer) and x.history is not None)
        is_alike = list(now) == list(after) and {*keys, *written}.issuperset(
            differences(plain, after)
        )
        order = [key for key in plain if key in now] + [key for key in now if key not in plain]
        if not is_alike or (holder.names is None and order != list(now)):
            raise Unfollowable(f"what it stores in `{ref.path}` cannot be followed")
        yield from (StateStore(ref, key, now.get(key, MISSING), after.get(key)) for key in keys)


def _appends(lifting: Lifting) -> Iterator[Append]:
    for number, log in lifting.logs.items():
        after = lifting.plan.changes.after.get(number)
        if after is None and not log.appended:
            continue
        items, room = list((after or {}).values()), getattr(log.real, "maxlen", None) or sys.maxsize
        kept = log.appended[-room:]
        if log.ref is None or len(items) != min(len(log.real) + len(kept), room):
            raise Unfollowable("it appends to a list in a way that cannot be followed")
        if number in lifting.plan.opened and lifting.plan.maps_objects:
            raise Unfollowable(
                f"it appends to `{log.ref.path}`, which ad.tree takes for parameters. "
                "Keep that list outside the model"
            )
        yield from (Append(log.ref, *pair) for pair in zip(kept, items[len(items) - len(kept) :]))


def _ref_to(holder: Holder, survey: Survey) -> Ref:
    guards, x = survey.guards, holder.value
    if holder.names is not None:
        return guards.fixed(x, f"the module {x.get('__name__')}", None)
    template = "{0}.__closure__[{1}]"
    cells = [
        guards.fetch(f, x, f.value.__code__.co_freevars[place], template, place)
        for cell, f, place in survey.variables.cells
        if cell is x
    ]
    for other in cells[1:]:
        guards.require(other, "{0} is {1}", cells[0])
    if not cells and id(x) not in survey.seen:
        raise Unfollowable(f"it changes a {type(x).__name__} in a way that cannot be followed")
    return cells[0] if cells else survey.seen[id(x)]


def require_steady_checks(lifted: LiftedInputs, graph: Graph, line: str) -> None:
    """A check on a counter, or on many random integers, would fail in every later call."""
    nodes = zip(graph.inputs[len(graph.inputs) - len(lifted.inputs) :], lifted.inputs)
    counted = {node: ref.path for node, (ref, x) in nodes if x.number in lifted.lifting.changing}
    drawn = {node: path for node, path in counted.items() if node.dtype == object}
    for node in graph.nodes:
        for paths in (drawn, counted) if node.op.name in _COUNTING else (drawn,):
            paths.update((node, paths[x]) for x in node.args if x in paths)
    for node, _ in graph.checks:
        if node in counted and node.form is int:
            why = f"it changes `{counted[node]}`, and needs it as a plain integer"
            raise Refusal(Reason(why, line))
        if node in drawn and math.prod(node.shape) > _MOST_CHECKED:
            why = f"what it draws from `{drawn[node]}` indexes something that is not traced"
            raise Refusal(Reason(why, line))
