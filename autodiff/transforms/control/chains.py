"""Stretches of a tape that keep their ops but not their values, and compute those again.

Running the recorded ops, and not the user's function, gives the same numbers whatever that
function drew at random, and whatever has changed since.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gradients.arrays import Array
from gradients.indexing import update

from ...core.errors import TapeError
from ...core.ownership import Box, write_to
from ...core.record import Slot
from ...core.tracer import Tracer, bind
from ...cpython.callsite import describe
from ...graph.nodes import Graph, Node


class GraphRun(NamedTuple):
    """One run of a graph. Steps that run the same ops share the graph and its schedule."""

    graph: Graph
    schedule: list[tuple[Node, set[Node]]]
    inputs: Sequence[Any]  # values, and the slots of earlier steps' outputs
    outputs: Sequence[Slot]
    checksums: frozenset[int] | None  # of the results of primitives

    def run(self, values: dict[Node, Array]) -> Iterator[Node]:
        """Take `values` from the inputs to the outputs, and yield each node once it is done."""
        for node, last_read in self.schedule:
            op, args = node.op, node.args
            if op is update and args[0] in last_read and args[0] not in args[1:]:
                rest = [values[x] for x in args[1:]]
                values[node] = write_to(Box(values.pop(args[0])), op, rest, node.attrs)
            else:
                values[node] = bind(op, [values[x] for x in args], node.attrs)
            if op.kind == "opaque" and checksum(values[node]) not in (self.checksums or ()):
                raise TapeError(
                    f"The primitive {op.name} gave another result when it was computed again.",
                    "pass its random numbers and its state as inputs, or do not checkpoint it.",
                    node.site and describe(*node.site),
                )
            for x in last_read:
                values.pop(x, None)
            yield node


def checksum(y: Any) -> int:
    total = 0
    for x in y if type(y) is tuple else (y,):
        total = zlib.crc32((x.concrete() if isinstance(x, Tracer) else x).tobytes(), total)
    return total


class Chain:
    """Consecutive steps. It finds the inputs of each, last to first, holding few states."""

    def __init__(self) -> None:
        self.steps: list[GraphRun] = []
        self.last_use: dict[Slot, int] = {}  # of each step's outputs: the last step that reads it
        self.limit: int | None = None  # how many states it may hold
        self._states: list[tuple[int, dict[Slot, Array]]] = []  # each with the step that is next

    def inputs_of(self, number: int) -> dict[Node, Array]:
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

    def _inputs(self, state: dict[Slot, Array], number: int) -> dict[Node, Array]:
        step = self.steps[number]
        pairs = zip(step.graph.inputs, step.inputs)
        return {node: state[x] if isinstance(x, Slot) else x for node, x in pairs}

    def _advance(self, state: dict[Slot, Array], number: int) -> None:
        step, values = self.steps[number], self._inputs(state, number)
        for x in step.inputs:
            if isinstance(x, Slot) and self.last_use[x] == number:
                del state[x]
        for _ in step.run(values):
            pass
        for x, node in zip(step.outputs, step.graph.outputs):
            if self.last_use[x] > number:
                state[x] = values[node]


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
