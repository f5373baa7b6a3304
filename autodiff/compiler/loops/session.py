"""One traced run of rewritten code: which of its loops are captured, and which are unrolled."""

import itertools
import math
import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import CellType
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
from . import regions
from .body import BodyTrace
from .capture import FEWEST_TURNS, MANY_TURNS, Constant, capture
from .iterables import indexed, known_count
from .lists import Collected, NeedsRoom
from .snapshots import Snapshot, contents
from .stretches import choose

Turn = Callable[..., Any]
COMPILED = "compiled"
_FEWEST_BRANCHING_TURNS = 4  # of a loop that holds a branch or another loop
_MOST_NODES = 10_000
_ALWAYS_UNROLLED = 3  # inside a captured loop


class Facts(NamedTuple):
    """What the source says of a loop, by the names of its variables."""

    dead: tuple[str, ...] = ()  # it assigns them, and they do not last from turn to turn
    changed: tuple[str, ...] = ()  # it assigns them, or writes to them
    appended: tuple[str, ...] = ()  # once for each call of `append`
    has_control: bool = False


class Session:
    def __init__(self, recorder: Recorder, notes: dict[str, str]) -> None:
        self.recorder, self.notes = recorder, notes  # what became of each loop, by its line
        self.trace: BodyTrace | None = None
        self.captures = 0
        self.is_transformed = False  # whether a loop was captured under another trace
        self.constants: list[tuple[np.ndarray, np.ndarray]] = []  # must equal their copies
        self.turns: list[int | None] = []  # the counts of the loops that are being traced
        self._declined: set[tuple[Any, float]] = set()

    def attempt(
        self, run: Callable[[BodyTrace], Any], turn: Turn, facts: Facts, size: float, *roots: Any
    ) -> bool:
        """Captures a loop of `size` turns, or else leaves everything as it was."""
        if self.trace is not None or (key := (turn.__code__, size)) in self._declined:
            return False
        lists = self._prepare(turn, facts)
        try:
            constants = self._captured(run, [turn, *roots], facts, MANY_TURNS < size < math.inf)
        except (Unsupported, Exception) as error:
            why = str(error) if isinstance(error, Unsupported) else _describe(error)
            if type(error) is not Constant:  # which another call of its function may not be
                self.note(turn, f"unrolled, because {why}")
                self._declined.add(key)
            for cell, items in lists:
                cell.cell_contents = items
            if self.recorder.problem is not None or isinstance(error, LoopFailed):
                raise Unsupported(why) from error
            return False
        self.note(turn, COMPILED)
        self.captures += 1
        self.is_transformed |= len(state.open) > 1
        self.constants += [(x, x.copy()) for x in constants]
        return True

    def note(self, function: Callable[..., Any], outcome: str) -> None:
        code = function.__code__
        self.notes[f"{code.co_filename}:{code.co_firstlineno}"] = outcome

    def unrolled(self, turn: Turn, *item: Any) -> Any:
        """A run that captures nothing is thrown away, so it should not go on for long."""
        if not self.captures and len(self.recorder.graph.nodes) > _MOST_NODES:
            raise Unsupported("another loop before it is unrolled")
        return turn(*item)

    def _prepare(self, turn: Turn, facts: Facts) -> list[tuple[CellType, list[Any]]]:
        """What only a variable holds, and the loop changes, becomes something that is traced."""
        lists = []
        for cell in cells_of(turn, facts.changed + facts.appended):
            if not contents(cell) or not is_sole(cell, "cell_contents"):
                continue
            x = cell.cell_contents
            if (
                type(x) is np.ndarray
                and x.flags.owndata
                and x.flags.writeable
                and x.dtype.kind in "bif"
            ):
                cell.cell_contents = Tracer(None, x)
            elif type(x) is list and cell in cells_of(turn, facts.appended):
                cell.cell_contents = Collected(x, self.turns)
                lists.append((cell, x))
        return lists

    def _captured(
        self, run: Callable[[BodyTrace], Any], roots: list[Any], facts: Facts, is_long: bool
    ) -> list[np.ndarray]:
        def traced(trace: BodyTrace) -> None:
            self.trace = trace
            try:
                run(trace)
            finally:
                self.trace = None

        while True:
            try:
                return capture(self.recorder, traced, roots, is_long)
            except NeedsRoom as need:
                most = max(map(facts.appended.count, facts.appended))
                need.collected.reserve(need.slot, need.turns * most)


def _describe(error: BaseException) -> str:
    if isinstance(error, LoopFailed):
        return error.why
    return f"tracing it fails with {type(error).__name__}: {getattr(error, 'problem', error)}"


class _Current(threading.local):
    session: Session


current = _Current()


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
    return part() if trace is None else regions.region(trace, part, cells_of(part, dead))


def _loop(trace: BodyTrace, count: Any, turn: Turn, dead: list[CellType]) -> None:
    turns = current.session.turns
    turns.append(count if type(count) is int and count != ENDLESS else None)
    try:
        regions.loop(trace, count, turn, dead)
    finally:
        turns.pop()


def for_loop(items: Any, turn: Turn, facts: Facts) -> None:
    session, size, dead = current.session, known_count(items), cells_of(turn, facts.dead)

    def run(trace: BodyTrace) -> None:
        count, at = indexed(trace, items)
        _loop(trace, count, lambda i: turn(at(i)), dead)

    if (trace := body_trace()) is not None:
        return _inner_for(trace, items, turn, dead, run)
    fewest = _FEWEST_BRANCHING_TURNS if facts.has_control else FEWEST_TURNS
    if size is not None and size >= fewest and session.attempt(run, turn, facts, size, items):
        return None
    for number, item in enumerate(items):
        if number == FEWEST_TURNS and size is None:
            session.note(turn, f"unrolled, because it runs over a {type(items).__name__}")
        if not session.unrolled(turn, item):
            break
    return None


def _inner_for(
    trace: BodyTrace, items: Any, turn: Turn, dead: list[CellType], run: Callable[[BodyTrace], None]
) -> None:
    if type(items) in (dict, type({}.keys()), type({}.values()), type({}.items())):
        items = tuple(items)
    elif (size := known_count(items)) is None:
        raise Unsupported(f"a loop in it runs over a {type(items).__name__}")
    elif size >= FEWEST_TURNS:
        return run(trace)
    elif size > _ALWAYS_UNROLLED and not _has_objects(items):
        before = Snapshot([turn], trace)
        with suppress(Unsupported):
            return run(trace)
        before.restore()
    count, at = indexed(trace, items)

    def rest(first: int) -> None:
        for i in range(first, count):
            goes_on = regions.region(trace, lambda i=i: turn(at(i)), dead)  # type: ignore[misc]
            if is_live(goes_on):
                return regions.region(trace, lambda: rest(i + 1) if goes_on else None, dead)  # noqa: B023
            if not goes_on:
                break
        return None

    rest(0)
    if known_count(items) != max(count, 0):
        raise Unsupported("it changes the length of a list")
    return None


def _has_objects(items: Any) -> bool:
    return isinstance(items, list | tuple) or any(
        map(_has_objects, getattr(items, "__dict__", {}).get("args", ()))
    )


def _truth(x: Any) -> Any:
    """Like `bool`, but with no branch."""
    if not is_live(x) or x.shape:
        return bool(x)
    return x if x.dtype == bool else operator.ne(x, 0)


def while_loop(test: Callable[[], Any], turn: Turn, facts: Facts) -> None:
    session, dead = current.session, cells_of(turn, facts.dead)

    def run(trace: BodyTrace) -> None:
        def whole_turn(_: Any) -> Any:
            goes_on = regions.region(trace, turn)
            return regions.region(trace, lambda: _truth(test()) if goes_on else False)

        _loop(trace, choose(trace, going, ENDLESS, 0), whole_turn, dead)

    if (trace := body_trace()) is not None:
        going = regions.region(trace, lambda: _truth(test()))
        return run(trace)
    for number in itertools.count():
        going = _truth(test())
        size = math.inf if number == 0 else number
        is_due = going is not False and size in (math.inf, MANY_TURNS + 1)
        if is_due and session.attempt(run, turn, facts, size, test, going):
            break
        if not going or not session.unrolled(turn):
            break
    return None
