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
_TURNS_IF_UNKNOWN = 64  # in units of what the budget holds


def state_of(block: StepBlock, whole: StepBlock) -> list[Buffer]:
    """The buffers that `block` may read before it has written them."""
    inside = set(walk(block))
    given = {x.attr for x in walk(whole) if x.kind == "store" and x not in inside}
    return list(dict.fromkeys(x.attr for x in walk(block) if x.kind == "load" and x.attr in given))


class _Cutter(Copier):
    """`pushes` has what a turn of each loop would keep, and `budget` what all may, in numbers."""

    def __init__(self, whole: StepBlock, pushes: dict[ScalarStep, int], budget: int) -> None:
        super().__init__(StepWriter(), set())
        self._whole, self._pushes, self._budget = whole, pushes, budget
        self._is_cut = False  # whether the loops around this point keep little enough

    def step(self, step: ScalarStep, args: list[ScalarStep]) -> ScalarStep:
        if step.kind != "loop" or self._is_cut or not (spans := self._spans(step)):
            return super().step(step, args)
        w, (body,) = self.w, step.blocks
        w.store(going := Buffer(1, BOOL), 0, True)
        self._is_cut = 4 * self._pushes[step] <= self._budget

        def turn(index: Operand) -> None:
            assert body.index is not None
            self.copies[body.index] = w.operand(index)
            self.block(body)
            w.store(going, 0, self.of(body.goes_on) if body.goes_on else True)

        self._cut(0, args[0], spans, turn, going if body.goes_on else None)
        self._is_cut = False
        return step

    def _spans(self, loop: ScalarStep) -> list[int]:
        """How many turns a segment has at each level, the largest first."""
        each, count = self._pushes.get(loop, 0), constant_of(loop.args[0])
        if not loop.attr.is_users or not each:
            return []
        shortest = max(self._budget // 4 // each, 1)
        count = 4 * shortest * _TURNS_IF_UNKNOWN if count in (None, ENDLESS) else count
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


def in_segments(routine: LoopRoutine, pushes: dict[ScalarStep, int], budget: int) -> LoopRoutine:
    cutter = _Cutter(routine.body, pushes, budget)
    cutter.block(routine.body)
    return LoopRoutine(cutter.w.open[0], routine.inputs, routine.outputs, routine.constants)
