"""Tracing every path of some Python, and every turn of a loop, by running it several times."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from ...codegen.loops.steps import Unsupported
from ...core.tracer import Tracer
from ...graph.control import BRANCH, LOOP
from ...graph.nodes import Node
from ...storage.twins import SHARED, UNKNOWN, entangle
from ...storage.views import invalidate, point, renew_history
from .assumptions import assumed
from .body import BodyTrace, PathFork, Scope
from .integers import terms
from .merging import Unmergeable, VariableSlot, filled, ids_in, joined, kin, leaves, slot_for
from .snapshots import NOTHING, UNBOUND, Place, Resized, Snapshot

_MOST_DECISIONS = 12  # on one path through one region, which is traced once for each path
_MOST_PASSES = 8
Kin = dict[int, Any]


class TracedArm(NamedTuple):
    scope: Scope
    state: Snapshot  # at its end
    places: list[Place]
    written: list[Tracer]


def forget(cells: Iterable[CellType]) -> None:
    for cell in cells:
        Place(cell, 0).set(UNBOUND)


def region(
    trace: BodyTrace,
    part: Callable[[], Any],
    dead: Sequence[CellType] = (),
    before: Snapshot | None = None,
) -> Any:
    """`part()`, with a branch for each test that it makes. Nothing reads the `dead` after it."""
    before = before or Snapshot([part], trace)
    before.add(result := CellType())

    def run() -> None:
        result.cell_contents = part()
        forget(dead)

    with trace.under(before):
        _explore(trace, run, before, [])
    return result.cell_contents


def _explore(trace: BodyTrace, run: Callable[[], None], before: Snapshot, path: list[bool]) -> None:
    outer, trace.decisions, trace.asked = (trace.decisions, trace.asked), path, 0
    try:
        return run()
    except PathFork as fork:
        test, example = fork.test, fork.example
    finally:
        trace.decisions, trace.asked = outer
    if len(path) >= _MOST_DECISIONS:
        raise Unsupported("one of its statements makes too many tests")
    arms: dict[bool, TracedArm] = {}
    for outcome in not example, example:
        before.restore()
        try:
            with trace.inside(Scope(trace.scope, known={test: outcome})) as scope:
                _explore(trace, run, before, [*path, outcome])
                arms[outcome] = TracedArm(
                    scope, before.later(), before.changed_places(may_grow=True), [*before.written()]
                )
        except Exception:  # if a run comes this way, the Python will raise it
            before.restore()
            trace.require(test, not outcome)
            return _explore(trace, run, before, [*path, not outcome])
    return _merge(trace, test, before, [arms[True], arms[False]])


def _merge(trace: BodyTrace, test: Node, before: Snapshot, arms: list[TracedArm]) -> None:
    places = list(dict.fromkeys(place for arm in arms for place in arm.places))
    written = {id(x): x for arm in arms for x in arm.written}
    unknown: dict[int, Tracer] = {}
    values = []
    for arm in arms:
        before.restore()
        arm.state.restore()
        values.append(tuple(place.get() for place in places))
        unknown |= {key: x for key, x in written.items() if x.owner is UNKNOWN}
    for place, *pair in zip(places, *values):
        if isinstance(place.holder, list | deque) and any(x is UNBOUND for x in pair):
            raise Resized(place.holder)
    bases = [x for key, x in written.items() if key not in unknown]
    template = joined(values[0], values[1], before.seen)
    families = []
    for arm, value in zip(arms, values):
        before.restore()
        arm.state.restore()
        with trace.inside(arm.scope):
            found = list(leaves(template, value))
            families.append([kin(x) for _, x in found])
            arm.scope.graph.outputs = _nodes(trace, found, bases)
    before.restore()
    then, otherwise = (arm.scope for arm in arms)
    args = [test, *then.captured, *otherwise.captured]
    attrs = {"then": then.graph, "otherwise": otherwise.graph}
    merged = _results(trace, BRANCH, args, attrs, [slot for slot, _ in found], bases)
    _install(places, template, merged)
    for family in families:
        _relate(trace, merged, family, before)
    for x in unknown.values():
        invalidate(x)


def _nodes(
    trace: BodyTrace, found: Iterable[tuple[VariableSlot, Any]], bases: list[Tracer]
) -> list[Node]:
    """In the present scope, one for each slot and for each written array."""
    nodes = []
    for slot, x in found:
        x = slot.example() if x is NOTHING else x
        if (own := slot_for(x)) is not None and own.dtype != slot.dtype:
            x = np.multiply(x, np.float64(1))
        nodes.append(trace.node_of(x))
    return [trace.scope.local(node) for node in (*nodes, *map(trace.node_of, bases))]


def _results(
    trace: BodyTrace,
    op: Any,
    args: list[Node],
    attrs: Any,
    slots: list[VariableSlot],
    bases: list[Tracer],
) -> list[Tracer]:
    """Adds the node, points the written arrays at their results, and gives those of the slots."""
    examples = (*(slot.example() for slot in slots), *(x.concrete() for x in bases))
    results = [trace.tracer(*pair) for pair in trace.results(examples, op, args, attrs)]
    for x, result in zip(bases, results[len(slots) :]):
        renew_history(x)
        point(x, result)
    return results[: len(slots)]


def _install(places: Sequence[Place], template: Any, tracers: Sequence[Tracer]) -> None:
    remaining = iter(tracers)
    for place, value in zip(places, filled(template, lambda _: next(remaining))):
        place.set(value)


def _relate(trace: BodyTrace, merged: Sequence[Tracer], families: list[Kin], old: Snapshot) -> None:
    """Each merged array is a twin of the old ones that it may be, and of those that may be too."""
    for x, family in zip(merged, families):
        entangle(x, [twin for key, twin in family.items() if key in old.seen or _is_traced(twin)])
        for plain in (twin for twin in family.values() if not _is_traced(twin)):
            assumed().stays(plain)
    for (x, a), (y, b) in itertools.combinations(zip(merged, families), 2):
        if a.keys() & b.keys():
            entangle(x, [y])


def _is_traced(x: Any) -> bool:
    return isinstance(x, Tracer)


def loop(
    trace: BodyTrace, count: Any, turn: Callable[[Any], Any], dead: Sequence[CellType] = ()
) -> None:
    """`turn(i)` for each `i` in `range(count)`, until it gives False."""
    forget(dead)
    try:
        _Loop(trace, count, turn, dead).run()
    except Unmergeable:  # as from `last = None` before the loop
        if isinstance(count, Tracer):
            trace.require(trace.node_of(count > 0), True)
        elif count <= 0:
            return
        goes_on = region(trace, lambda: turn(0), dead)
        if isinstance(goes_on, Tracer) or goes_on:
            rest = (count - 1) * goes_on if isinstance(goes_on, Tracer) else count - 1
            _Loop(trace, rest, lambda i: turn(i + 1), dead).run()


class _Loop:
    """Traces a turn until it changes nothing but what the loop already carries."""

    def __init__(
        self, trace: BodyTrace, count: Any, turn: Callable[[Any], Any], dead: Sequence[CellType]
    ) -> None:
        self.trace, self.count, self.turn, self.dead = trace, count, turn, dead
        self.entry = Snapshot([turn], trace)
        self.places: list[Place] = []
        self.template: tuple[Any, ...] = ()
        self.bases: list[Tracer] = []

    def run(self) -> None:
        trace, heads = self.trace, self.trace.heads
        for _ in range(_MOST_PASSES):
            try:
                with trace.inside(Scope(trace.scope)) as scope, trace.under(self.entry):
                    is_settled = self._pass()
            finally:
                trace.heads = heads
                self.entry.restore()
            if is_settled:
                return self._finish(scope)
        raise Unsupported("what it carries from turn to turn does not settle")

    def _pass(self) -> bool:
        trace, turn = self.trace, self.turn
        index = trace.input(0)
        self.heads = [trace.input(slot.example()) for slot, _ in leaves(self.template, NOTHING)]
        trace.heads = {x.link for x in self.heads}
        _install(self.places, self.template, self.heads)
        for x in self.bases:
            renew_history(x)
            point(x, trace.input(x.concrete()))
        self.start = start = Snapshot([turn], trace)
        goes_on = region(trace, lambda: turn(index), self.dead)
        new = [place for place in start.changed_places() if place not in self.places]
        if any(id(x.holder) in start.seen and id(x.holder) not in self.entry.seen for x in new):
            raise Unsupported("it both changes and replaces a container")
        ends = tuple(place.get() for place in self.places + new)
        heads = set(map(id, self.heads))
        self.written = {id(x): x for x in start.written()}
        bases = [x for key, x in self.written.items() if key not in heads]
        old = (*self.template, *map(start.value_at, new))
        kept = self.entry.seen.keys() - ids_in(old)
        template = joined(old, ends, kept)
        slots = [[slot for slot, _ in leaves(x, NOTHING)] for x in (template, self.template)]
        self.places, self.template = self.places + new, template
        if slots[0] != slots[1]:
            self.bases = bases
            return False
        if any(x.owner is UNKNOWN for x in bases):
            raise Unsupported(SHARED)
        if not set(map(id, self.bases)) >= set(map(id, bases)):
            self.bases = list({id(x): x for x in self.bases + bases}.values())
            return False
        found = list(leaves(self.template, ends))
        self.families = [kin(x) for _, x in found]
        is_counted = goes_on is True and type(self.count) is int
        self.strides = [
            _stride(x, *pair) if is_counted else None for x, pair in zip(self.heads, found)
        ]
        outputs = _nodes(trace, found, self.bases)
        trace.scope.graph.outputs = [trace.scope.local(trace.node_of(goes_on)), *outputs]
        return True

    def _finish(self, scope: Scope) -> None:
        trace = self.trace
        found = list(leaves(self.template, tuple(place.get() for place in self.places)))
        firsts = [kin(x) for _, x in found]
        if any(family.keys() & self.written.keys() for family in firsts):
            raise Unmergeable(
                SHARED
            )  # as from `x = path[0]`, which need not outlast the first turn
        args = [trace.node_of(self.count), *_nodes(trace, found, self.bases), *scope.captured]
        slots = [slot for slot, _ in found]
        results = _results(trace, LOOP, args, {"body": scope.graph}, slots, self.bases)
        ends = [
            y if stride is None or first is NOTHING else first + stride * max(self.count, 0)
            for y, stride, (_, first) in zip(results, self.strides, found)
        ]
        _install(self.places, self.template, ends)
        self._follow_sharing(results, firsts)

    def _follow_sharing(self, results: list[Tracer], firsts: list[Kin]) -> None:
        """The turn was traced as if each variable that it replaces had an array of its own."""
        heads = [id(x) for x in self.heads]
        others = {key: x for key, x in self.start.seen.items() if key not in heads}
        shared: set[Any] = set()  # the shapes and types of those that do not
        for families in firsts, self.families:
            for i, (x, family) in enumerate(zip(results, families)):
                rivals = [others, *families[:i], *families[i + 1 :]]
                if any(family.keys() & rival.keys() for rival in rivals):
                    shared.add((x.shape, x.dtype))
                    if family.keys() & others.keys() & self.written.keys():
                        raise Unsupported(SHARED)
        changed = {(x.shape, x.dtype) for x, key in zip(results, heads) if key in self.written}
        if shared & changed or (changed and _mixes_shapes(self.heads, self.families)):
            raise Unsupported(SHARED)
        is_sure = type(self.count) is int and self.count > 0
        for x, first, last in zip(results, firsts, self.families):
            alike = [i for i, y in enumerate(results) if (y.shape, y.dtype) == (x.shape, x.dtype)]
            if (x.shape, x.dtype) in changed:
                for twin in first.values():
                    invalidate(twin)
                continue
            family = {} if is_sure else dict(first)
            for i in range(len(results)) if last.keys() & set(heads) else ():
                family |= firsts[i] if heads[i] in last or i in alike else {}
            if (x.shape, x.dtype) in shared:
                entangle(x, [results[i] for i in alike])
                for i in alike:
                    family |= {key: a for key, a in self.families[i].items() if key in others}
            _relate(self.trace, [x], [family], self.entry)


def _stride(head: Tracer, slot: VariableSlot, end: Any) -> int | None:
    """What each turn adds to a counter, whose last value is then known."""
    if slot.form is not int or end is NOTHING:
        return None
    found = terms(end)
    return found.get(None, 0) if found | {None: 0} == {head.link: 1, None: 0} else None


def _mixes_shapes(heads: Sequence[Tracer], families: Sequence[Kin]) -> bool:
    """Whether one variable ends as a view of what another held."""
    return any(
        id(y) in family and x.shape != y.shape for x, family in zip(heads, families) for y in heads
    )
