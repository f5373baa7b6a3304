"""A routine without the checks that cannot fail, and with its matrices laid out as it walks them.

LLVM can vectorise an inner loop that has no way out and reads neighbouring entries.
"""

import collections
from typing import NamedTuple

from ...codegen.loops.steps import (
    BOOL,
    INT,
    Buffer,
    LoopRoutine,
    Operand,
    ScalarStep,
    StepBlock,
    StepWriter,
    constant_of,
    prune,
)
from .ranges import IntegerRanges, Sum, combined
from .tangents import Copier

_USUAL_TURNS = 1024  # the most that a loop is thought to make, unless its count is a number
_LEAST_WALKS = 4  # over a whole buffer, to pay for transposing it
_SMALLEST = 256  # entries of a buffer whose layout matters


class Tightened(NamedTuple):
    routine: LoopRoutine
    widths: list[int | None]  # for each input that must come as `x.reshape(-1, width).T`


class _Tightener(Copier):
    """Each buffer in `widths` is a matrix of that width, which it holds by columns."""

    def __init__(self, widths: dict[Buffer, int]) -> None:
        super().__init__(StepWriter(), set())
        self._widths, self._ranges = widths, IntegerRanges()
        self._loops: dict[StepBlock, ScalarStep] = {}  # by their old bodies
        self._index: ScalarStep | None = None
        self._times = 1  # about how often this point is reached
        self.strides: dict[Buffer, collections.Counter[int]] = collections.defaultdict(
            collections.Counter
        )

    def block(self, block: StepBlock) -> None:
        outer, count = (self._index, self._times), None
        if block.index is not None:
            self._index, count = self.of(block.index), self.of(self._loops[block].args[0])
            most = self._ranges.of(count)[1]
            is_sure = count.kind == "number" and block.goes_on is None
            self._times *= max(most if is_sure else min(most // 2, _USUAL_TURNS), 1)
        with self._ranges.block(block.index and self._index, count):
            super().block(block)
        self._index, self._times = outer

    def step(self, step: ScalarStep, args: list[ScalarStep]) -> ScalarStep:
        if step.kind == "apply":
            return self._applied(step, args)
        if step.kind == "check":
            if constant_of(args[0]) is not True:
                self.w.check(args[0])
                self._ranges.assume(args[0])
            return step
        if step.kind in ("load", "store"):
            stride = self._ranges.sum_of(args[0]).get(self._index, 0) if self._index else 0
            self.strides[step.attr][abs(stride)] += self._times
            if step.attr in self._widths:
                args[0] = self.w.operand(self._by_columns(step.attr, args[0]))
        if step.kind != "loop":
            return super().step(step, args)
        self._loops[step.blocks[0]] = step
        copy = super().step(step, args)
        copy.attr = copy.attr._replace(most=self._ranges.of(args[0])[1])
        return copy

    def _applied(self, step: ScalarStep, args: list[ScalarStep]) -> ScalarStep:
        (op, attrs), w, ranges = step.attr, self.w, self._ranges
        is_exact = all(x.dtype in (INT, BOOL) for x in args)
        if op.name == "Where" and args[0].kind == "number":
            return w.cast(args[1 if args[0].attr else 2], step.dtype)
        is_test = is_exact and step.dtype == BOOL and len(args) == 2
        if is_test and (truth := ranges.truth(op.name, args[0], args[1])) is not None:
            return w.operand(truth)
        if is_exact and step.dtype == INT and ranges.linear(op.name, args) is not None:
            attrs = {}
        count = len(w.open[-1].steps)
        y = w.apply(op, step.dtype, *args, **attrs)
        if step.dtype == INT and len(w.open[-1].steps) > count:
            ranges.note(y)
        return y

    def _by_columns(self, buffer: Buffer, position: ScalarStep) -> Operand:
        w, width = self.w, self._widths[buffer]
        terms = self._ranges.sum_of(position)
        rows: Sum = {x: round(n / width) for x, n in terms.items()}
        low, high = self._ranges.of_sum(combined(terms, rows, -width))
        if low // width == high // width:
            rows = combined(rows, {None: low // width})
            row, column = self._written(rows), self._written(combined(terms, rows, -width))
        else:
            row, column = (w.integer(name, position, width) for name in ("FloorDivide", "Mod"))
        return w.integer("Add", w.integer("Mul", column, buffer.size // width), row)

    def _written(self, terms: Sum) -> Operand:
        w = self.w
        total: Operand = 0
        for x, n in terms.items():
            term = n if x is None else w.integer("Mul", w.cast(x, INT), n)
            total = w.integer("Add", total, term)
        return total


def _better_width(buffer: Buffer, strides: collections.Counter[int]) -> int | None:
    widths = [n for n in strides if 1 < n < buffer.size and buffer.size % n == 0]
    if buffer.size < _SMALLEST or not widths:
        return None
    width = max(widths, key=strides.__getitem__)
    return width if strides[width] > 2 * strides[1] + _LEAST_WALKS * buffer.size else None


def tightened(routine: LoopRoutine) -> Tightened:
    (copier := _Tightener({})).block(routine.body)
    strides = {x: counts for x, counts in copier.strides.items() if x not in routine.outputs}
    widths = {x: n for x, counts in strides.items() if (n := _better_width(x, counts))}
    if widths:
        (copier := _Tightener(widths)).block(routine.body)
    prune(body := copier.w.open[0], routine.outputs)
    constants = {
        x: array.reshape(-1, widths[x]).T.copy() if x in widths else array
        for x, array in routine.constants.items()
    }
    found = LoopRoutine(body, routine.inputs, routine.outputs, constants)
    return Tightened(found, [widths.get(x) for x in routine.inputs])
