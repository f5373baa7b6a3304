"""Stretches of a tape that keep their ops but not their values, and compute those again.

Running the recorded ops, and not the user's function, gives the same numbers whatever that
function drew at random, and whatever has changed since.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

from gradients import Op
from gradients.arrays import Array
from gradients.indexing import update

from ...core.errors import TapeError
from ...core.ownership import Box, write_to
from ...core.record import Slot
from ...core.tracer import Tracer, bind
from ...cpython.callsite import describe


class Link(Slot):
    """A value that is not kept. `position` numbers it among the results of its step."""

    __slots__ = ("__weakref__", "last_step", "position")

    def __init__(self, value: Array, hazard: bool, position: int) -> None:
        super().__init__(value, hazard)
        self.position, self.last_step = position, -1


class Instruction(NamedTuple):
    """An operand is a result's position, or `~i` for input `i` of the step."""

    op: Op
    operands: tuple[int, ...]
    results: range
    code: CodeType
    offset: int
    attrs: dict[str, Any]


class Program:
    """The ops of one step. Steps that run the same ops share one."""

    def __init__(self, instructions: list[Instruction], outputs: list[int]) -> None:
        self.instructions, self.outputs = instructions, outputs
        # What the outputs need, each with the operands that nothing reads after it.
        self.schedule: list[tuple[Instruction, set[int]]] = []
        needed = set(outputs)
        for instruction in reversed(instructions):
            if not needed.isdisjoint(instruction.results):
                self.schedule.append((instruction, set(instruction.operands) - needed))
                needed.update(instruction.operands)
        self.schedule.reverse()


class Step(NamedTuple):
    program: Program
    inputs: Sequence[Any]  # values, and links to the results of earlier steps
    outputs: Sequence[Link]
    checksums: dict[range, int] | None  # of the results of primitives

    def run(self, values: dict[int, Array]) -> Iterator[Instruction]:
        """Take `values` from the inputs to the outputs, and yield each instruction once done."""
        for instruction, last_read in self.program.schedule:
            op, operands, results, _, _, attrs = instruction
            if op is update and operands[0] in last_read and operands[0] not in operands[1:]:
                rest = [values[i] for i in operands[1:]]
                y = write_to(Box(values.pop(operands[0])), op, rest, attrs)
            else:
                y = bind(op, [values[i] for i in operands], attrs)
            if op.kind == "opaque" and self.checksums and checksum(y) != self.checksums[results]:
                raise TapeError(
                    f"The primitive {op.name} gave another result when it was computed again.",
                    "pass its random numbers and its state as inputs, or do not checkpoint it.",
                    describe(instruction.code, instruction.offset),
                )
            values.update(zip(results, y if type(y) is tuple else (y,)))
            del y
            for i in last_read:
                values.pop(i, None)
            yield instruction


def checksum(y: Any) -> int:
    total = 0
    for x in y if type(y) is tuple else (y,):
        total = zlib.crc32((x.concrete() if isinstance(x, Tracer) else x).tobytes(), total)
    return total


class Chain:
    """Consecutive steps. It finds the inputs of each, last to first, holding few states."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.limit: int | None = None  # how many states it may hold
        self._states: list[tuple[int, dict[Link, Array]]] = []  # each with the step that is next

    def inputs_of(self, number: int) -> dict[int, Array]:
        states, limit = self._states, self.limit or math.isqrt(len(self.steps)) + 1
        while states and states[-1][0] > number:
            states.pop()
        start, state = states[-1] if states else (0, {})
        while start < number:
            room = limit - len(states) + 1
            stop = start + _stride(number - start + 1, max(room, 1))
            state = dict(state)
            for i in range(start, stop):
                self._advance(state, i)
            states.append((start := stop, state))
        if states:
            states.pop()
        return self._inputs(state, number)

    def _inputs(self, state: dict[Link, Array], number: int) -> dict[int, Array]:
        inputs = enumerate(self.steps[number].inputs)
        return {~i: state[x] if type(x) is Link else x for i, x in inputs}

    def _advance(self, state: dict[Link, Array], number: int) -> None:
        step, values = self.steps[number], self._inputs(state, number)
        for x in step.inputs:
            if type(x) is Link and x.last_step == number:
                del state[x]
        for _ in step.run(values):
            pass
        state.update((x, values[x.position]) for x in step.outputs if x.last_step > number)


def _stride(length: int, states: int) -> int:
    """How far to go before holding a state, so that reversing `length` steps repeats fewest.

    With s states and r repeats of each step, comb(s + r, s) steps can be reversed (Griewank).
    """
    if states == 1:
        return length - 1
    repeats = 1
    while math.comb(states + repeats, states) < length:
        repeats += 1
    before = math.comb(states + repeats - 1, states)
    after = math.comb(states + repeats - 2, states - 1)
    return max(1, min(before, length - after))
