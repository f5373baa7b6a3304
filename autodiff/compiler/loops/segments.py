"""Cutting a long loop into segments that the backward routine runs again, to stay within a budget.

A segment keeps only the state at its start. Where those states are too many, segments are grouped
in larger ones, and each level costs one more forward run.
"""

import math
from collections.abc import Callable

from ...codegen.loops.steps import (
    BOOL,
    INT,
    Buffer,
    LoopRoutine,
    Operand,
    ScalarStep,
    StepBlock,
    StepWriter,
    Turns,
    constant_of,
    walk,
)
from ...graph.control import ENDLESS
from .tangents import Copier

_MOST_LEVELS = 4
_OVERSHOOT = 8  # of the budget, which is guessed where the counts of inner loops are not known
_TURNS_IF_UNKNOWN = 64  # in units of what the budget holds


def state_of(block: StepBlock, whole: StepBlock) -> list[Buffer]:
    """The buffers that `block` may read before it has written them."""
    inside = set(walk(block))
    given = {x.attr for x in walk(whole) if x.kind == "store" and x not in inside}
    return list(dict.fromkeys(x.attr for x in walk(block) if x.kind == "load" and x.attr in given))


def _known_count(loop: ScalarStep) -> int | None:
    count = constant_of(loop.args[0])
    return None if count == ENDLESS else count


class _Cutter(Copier):
    """`pushes` has what a turn of each loop would keep, and `budget // share` what all may."""

    def __init__(
        self, whole: StepBlock, pushes: dict[ScalarStep, int], budget: int, share: int
    ) -> None:
        super().__init__(StepWriter(), set())
        self._whole, self._pushes, self._budget = whole, pushes, budget // share
        self._guessed_total = _OVERSHOOT * budget
        self._times = 1  # how often the loops around this point run it, as far as is known
        self._is_cut = False  # whether the loops around this point keep little enough

    def step(self, step: ScalarStep, args: list[ScalarStep]) -> ScalarStep:
        if step.kind != "loop" or self._is_cut:
            return super().step(step, args)
        times, each = self._times, self._pushes.get(step, 0)
        self._times *= max(_known_count(step) or 1, 1)
        if each and any(x.kind == "loop" and not _known_count(x) for x in walk(step.blocks[0])):
            each = max(each, self._guessed_total // self._times)
        spans = self._spans(step, each)
        copy = self._loop(step, args, spans, each) if spans else super().step(step, args)
        self._times = times
        return copy

    def _loop(
        self, step: ScalarStep, args: list[ScalarStep], spans: list[int], each: int
    ) -> ScalarStep:
        w, (body,) = self.w, step.blocks
        w.store(going := Buffer(1, BOOL), 0, True)
        self._is_cut = 4 * each <= self._budget

        def turn(index: Operand) -> None:
            assert body.index is not None
            self.copies[body.index] = w.operand(index)
            self.block(body)
            w.store(going, 0, self.of(body.goes_on) if body.goes_on else True)

        self._cut(0, args[0], spans, turn, going if body.goes_on else None)
        self._is_cut = False
        return step

    def _spans(self, loop: ScalarStep, each: int) -> list[int]:
        """How many turns a segment has at each level, the largest first."""
        count = _known_count(loop)
        if not loop.attr.is_users or not each:
            return []
        shortest = max(self._budget // 4 // each, 1)
        count = 4 * shortest * _TURNS_IF_UNKNOWN if count is None else count
        state = sum(x.size for x in state_of(loop.blocks[0], self._whole))
        if count <= shortest or 2 * state > shortest * each:  # then it would save nothing
            return []
        fan = lambda levels: max(math.ceil((count / shortest) ** (1 / levels)), 2)
        kept = lambda levels: max(levels * fan(levels) * state, self._budget // 2)
        levels = min(range(1, _MOST_LEVELS + 1), key=kept)
        return [shortest * fan(levels) ** k for k in reversed(range(levels))]

    def _cut(
        self,
        start: Operand,
        count: Operand,
        spans: list[int],
        turn: Callable[[Operand], None],
        going: Buffer | None,
    ) -> None:
        w, span = self.w, spans[0] if spans else 1
        parts = w.integer("Add", w.integer("FloorDivide", w.integer("Sub", count, 1), span), 1)
        with w.inside(w.loop(parts, Turns(is_users=True)).blocks[0]) as body:
            assert body.index is not None
            done = w.integer("Mul", body.index, span)
            first = w.integer("Add", start, done)
            if spans:
                rest = w.apply("Minimum", INT, w.integer("Sub", count, done), span)
                with w.inside(w.segment()):
                    self._cut(first, rest, spans[1:], turn, going)
            else:
                turn(first)
            body.goes_on = None if going is None else w.load(going)


def in_segments(
    routine: LoopRoutine, pushes: dict[ScalarStep, int], budget: int, share: int
) -> LoopRoutine:
    cutter = _Cutter(routine.body, pushes, budget, share)
    cutter.block(routine.body)
    return LoopRoutine(cutter.w.open[0], routine.inputs, routine.outputs, routine.constants)
