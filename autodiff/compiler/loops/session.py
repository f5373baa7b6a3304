"""One traced run of rewritten code: which of its loops are captured, and which are unrolled."""

import collections
import itertools
import math
import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from ...codegen.loops.native import LoopFailed
from ...codegen.loops.steps import Unsupported
from ...core.trace import state
from ...core.tracer import Tracer, is_live
from ...cpython.references import is_sole
from ...cpython.source import cells_of
from ...graph.control import ENDLESS
from ..recorder import Recorder
from . import regions, shrinking
from .body import BodyTrace
from .capture import FEWEST_TURNS, MANY_TURNS, Constant, capture
from .doubts import Doubts
from .integers import choose, require
from .iterables import indexable, indexed, known_count, list_lengths
from .packing import Packer
from .snapshots import Snapshot, contents

Turn = Callable[..., Any]
COMPILED = "compiled"
UNREADABLE = "has no source, or uses yield, match, finally or global"
_FEWEST_BRANCHING_TURNS = 4  # of a loop that holds a branch or another loop
_MOST_NODES = 10_000
_ALWAYS_UNROLLED = 3  # inside a captured loop


class Facts(NamedTuple):
    """What the source says of a loop, by the names of its variables."""

    dead: tuple[str, ...] = ()  # it assigns them, and they do not last from turn to turn
    changed: tuple[str, ...] = ()  # it assigns them, or writes to them
    has_control: bool = False


class Departure(Exception):
    """Rewritten code has come to a line that only the Python may run."""


class Session:
    def __init__(self, recorder: Recorder, doubts: Doubts, notes: dict[str, str]) -> None:
        self.recorder, self.doubts = recorder, doubts
        self.notes = notes  # what became of each loop, by its line
        self.trace: BodyTrace | None = None
        self.captures = 0
        self.unread = ""  # a function that hides any loops that it calls
        self.is_transformed = False  # whether a loop was captured under another trace
        self._declined: set[tuple[Any, float]] = set()
        recorder.follows_integers = True

    def attempt(
        self, run: Callable[[BodyTrace], Any], turn: Turn, facts: Facts, size: float, *roots: Any
    ) -> bool:
        """Captures a loop of `size` turns, or else leaves everything as it was."""
        if self.trace is not None or (key := (turn.__code__, size)) in self._declined:
            return False

        def traced(trace: BodyTrace) -> None:
            self.trace = trace
            try:
                run(trace)
            finally:
                self.trace = None

        _make_buffers(turn, facts)
        packer, is_long = Packer([turn, *roots], None), MANY_TURNS < size < math.inf
        try:
            packer.run(lambda before: capture(self.recorder, traced, before, packer.rooms, is_long))
        except (Unsupported, Exception) as error:
            if isinstance(error, LoopFailed) or self.recorder.problem is not None:
                self.note(turn, COMPILED)
                raise
            if type(error) is not Constant:  # which another call of its function may not be
                self.note(turn, f"unrolled, because {describe(error)}")
                self._declined.add(key)
            return False
        self.note(turn, COMPILED)
        self.captures += 1
        self.is_transformed |= len(state.open) > 1
        packer.finish()
        shrinking.as_arrays(cells_of(turn, facts.changed))
        return True

    def note(self, function: Callable[..., Any], outcome: str) -> None:
        code = function.__code__
        self.notes[f"{code.co_filename}:{code.co_firstlineno}"] = outcome

    def unrolled(self, turn: Turn, *item: Any) -> Any:
        """A run that captures nothing is thrown away, so it should not go on for long."""
        if not self.captures and len(self.recorder.graph.nodes) > _MOST_NODES:
            raise Unsupported("another loop before it is unrolled")
        return turn(*item)


def _make_buffers(turn: Turn, facts: Facts) -> None:
    """An array that only a variable holds, and that the loop changes, can then be traced."""
    for cell in cells_of(turn, facts.changed):
        if contents(cell) and is_sole(cell, "cell_contents"):
            x = cell.cell_contents
            is_own = type(x) is np.ndarray and x.flags.owndata and x.flags.writeable
            if is_own and x.dtype.kind in "bif":
                cell.cell_contents = Tracer(None, x)


def describe(error: BaseException) -> str:
    if isinstance(error, LoopFailed):
        return error.why
    if isinstance(error, Unsupported):
        return str(error)
    if isinstance(error, Departure):
        return "it raises an error, or runs a line that acts outside the call"
    return f"tracing it fails with {type(error).__name__}: {getattr(error, 'problem', error)}"


class _CurrentSession(threading.local):
    session: Session


current = _CurrentSession()


@contextmanager
def entered(session: Session) -> Iterator[None]:
    current.session = session
    try:
        yield
    finally:
        del current.session


def body_trace() -> BodyTrace | None:
    """Under a transform that a body calls, its paths are those of the region around the call."""
    trace = current.session.trace
    return trace if trace is not None and state.open[-1] is trace else None


def region(part: Callable[[], Any], dead: tuple[str, ...] = ()) -> Any:
    trace = body_trace()
    return part() if trace is None else _region(trace, part, cells_of(part, dead))


def _region(trace: BodyTrace, part: Callable[[], Any], dead: list[Any]) -> Any:
    results, packer = [], Packer([part], trace)
    packer.run(lambda before: results.append(regions.region(trace, part, dead, before)))
    packer.finish()
    return results[-1]


def _loop(trace: BodyTrace, count: Any, step: Turn, turn: Turn, facts: Facts) -> None:
    trace.turns.append(count if type(count) is int and count != ENDLESS else None)
    try:
        dead, changed = cells_of(turn, facts.dead), cells_of(turn, facts.changed)
        shrinking.loop(trace, count, step, dead, changed)
    finally:
        trace.turns.pop()


def _packing(trace: BodyTrace, run: Callable[[BodyTrace], None], *roots: Any) -> None:
    packer = Packer(roots, trace)
    packer.run(lambda _: run(trace))
    packer.finish()


def for_loop(items: Any, turn: Turn, facts: Facts) -> None:
    session, size = current.session, known_count(items := indexable(items))

    def run(trace: BodyTrace) -> None:
        (count, at), lengths = indexed(trace, items), list_lengths(items)

        def step(i: Any) -> Any:
            goes_on = turn(at(i))
            require(*(a is b or a == b for a, b in zip(lengths, list_lengths(items))))
            return goes_on

        _loop(trace, count, step, turn, facts)

    held = cells_of(run, ["items"])
    if (trace := body_trace()) is not None:
        return _inner_for(trace, held[0], turn, facts, run)
    fewest = _FEWEST_BRANCHING_TURNS if facts.has_control else FEWEST_TURNS
    if size is not None and size >= fewest and session.attempt(run, turn, facts, size, *held):
        return None
    for number, item in enumerate(items):
        if number == FEWEST_TURNS and size is None:
            session.note(turn, f"unrolled, because it runs over a {type(items).__name__}")
        if not session.unrolled(turn, item):
            break
    return None


def _inner_for(
    trace: BodyTrace, held: Any, turn: Turn, facts: Facts, run: Callable[[BodyTrace], None]
) -> None:
    """`held` is the cell that has the items."""
    if (size := known_count(held.cell_contents)) is None:
        raise Unsupported(f"a loop in it runs over a {type(held.cell_contents).__name__}")
    elif size >= FEWEST_TURNS:
        return _packing(trace, run, turn, held)
    elif size > _ALWAYS_UNROLLED and not _has_objects(held.cell_contents):
        before = Snapshot([turn], trace)
        with suppress(Unsupported):
            return run(trace)
        before.restore()
        del before
    (count, at), dead = indexed(trace, held.cell_contents), cells_of(turn, facts.dead)

    def rest(first: int) -> None:
        for i in range(first, count):
            goes_on = _region(trace, lambda i=i: turn(at(i)), dead)  # type: ignore[misc]
            if is_live(goes_on):
                return _region(trace, lambda: rest(i + 1) if goes_on else None, dead)  # noqa: B023
            if not goes_on:
                break
        return None

    rest(0)
    if known_count(held.cell_contents) != max(count, 0):
        raise Unsupported("it changes the length of a list that it runs over")
    return None


def _has_objects(items: Any) -> bool:
    return isinstance(items, (list, tuple, collections.deque)) or any(
        map(_has_objects, getattr(items, "__dict__", {}).get("args", ()))
    )


def truth(x: Any) -> Any:
    """Like `bool`, but with no branch."""
    if not is_live(x) or x.shape:
        return bool(x)
    return x if x.dtype == bool else operator.ne(x, 0)


def while_loop(test: Callable[[], Any], turn: Turn, facts: Facts) -> None:
    session = current.session

    def run(trace: BodyTrace) -> None:
        def whole_turn(_: Any) -> Any:
            goes_on = regions.region(trace, turn)
            return regions.region(trace, lambda: truth(test()) if goes_on else False)

        _loop(trace, choose(going, ENDLESS, 0), whole_turn, turn, facts)

    if (trace := body_trace()) is not None:
        going = regions.region(trace, lambda: truth(test()))
        return _packing(trace, run, turn, test)
    for number in itertools.count():
        going = truth(test())
        size = math.inf if number == 0 else number
        is_due = going is not False and size in (math.inf, MANY_TURNS + 1)
        if is_due and session.attempt(run, turn, facts, size, test, going):
            break
        if not going or not session.unrolled(turn):
            break
    return None
