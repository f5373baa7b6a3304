"""A routine: structured steps on single numbers, and the buffers that they load and store.

A step is its own value, and is seen by the later steps of its block and by the blocks in them.
Whatever a loop carries, or a branch merges, goes through a buffer.

kind    args           attr
number                 the number
apply   operands       (an elementwise op, its attrs)
load    position       the buffer
store   position, x    the buffer
check   test           the run fails unless it holds
tie     a, b, test     a derivative fails if they are equal and the test holds
branch  test           (its two blocks are in `blocks`)
loop    count          a `Turns`. Its value is the number of turns made
segment                (its one block runs once, and again in the backward routine)
index                  the turn of its block's loop
push    x
pop                    the step whose value it brings back
"""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from gradients import OPS, Op

from ...graph.control import ENDLESS

FLOAT, INT, BOOL = np.dtype(np.float64), np.dtype(np.int64), np.dtype(bool)
SMALL = 16  # an array with no more entries is written out
Kind = Literal[
    "number",
    "apply",
    "load",
    "store",
    "check",
    "tie",
    "branch",
    "loop",
    "segment",
    "index",
    "push",
    "pop",
]
_FOLDED = {"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul}
_FOLDED |= {"FloorDivide": operator.floordiv, "Mod": operator.mod}


class Unsupported(BaseException):
    """A loop holds something that cannot be compiled. Its text completes "because ..."."""


@dataclass(eq=False, slots=True)
class Buffer:
    size: int
    dtype: np.dtype
    is_given: bool = False  # an input or a constant, which nothing stores to


@dataclass(eq=False, slots=True)
class StepBlock:
    steps: list["ScalarStep"] = field(default_factory=list)
    index: "ScalarStep | None" = None
    goes_on: "ScalarStep | None" = None  # if it is false, this turn is the last
    known: dict[Any, "ScalarStep"] = field(default_factory=dict)


class Turns(NamedTuple):
    is_users: bool = False  # else it runs over an array's axis, and its count is a number
    descends: bool = False
    most: int = ENDLESS  # that its count can be


@dataclass(eq=False, slots=True, repr=False)
class ScalarStep:
    kind: Kind
    args: tuple["ScalarStep", ...] = ()
    attr: Any = None
    dtype: np.dtype = BOOL
    home: StepBlock | None = None
    blocks: tuple[StepBlock, ...] = ()


@dataclass(eq=False)
class LoopRoutine:
    body: StepBlock
    inputs: list[Buffer]
    outputs: list[Buffer]
    constants: dict[Buffer, np.ndarray]


Operand = ScalarStep | int | float


def walk(block: StepBlock) -> Iterator[ScalarStep]:
    for step in block.steps:
        yield step
        for inner in step.blocks:
            yield from walk(inner)


def with_sources(
    body: StepBlock,
    ends: Iterable[ScalarStep | Buffer],
    passes: Callable[[ScalarStep, int], bool],
) -> set[ScalarStep | Buffer]:
    """The `ends`, and all that reaches them through buffers and through arguments that `passes`."""
    found, steps, size = set(ends), list(walk(body))[::-1], -1
    while size < (size := len(found)):
        for step in steps:
            if step.kind == "store" and step.attr in found:
                found.add(step.args[1])
            elif step.kind == "load" and step in found:
                found.add(step.attr)
            elif step.kind == "apply" and step in found:
                found.update(x for i, x in enumerate(step.args) if passes(step, i))
    return found


def constant_of(x: Operand) -> Any:
    """The number, if it is known before the run."""
    return x if not isinstance(x, ScalarStep) else x.attr if x.kind == "number" else None


def total_of(
    block: StepBlock,
    kind: Kind | None = None,
    counts_turns: bool = True,
    counts_branches: bool = True,
) -> int:
    """How many steps of this kind a block takes. A count of turns that is not known is 1."""
    total = 0
    for step in block.steps:
        times = int(step.kind != "branch" or counts_branches)
        if step.kind == "loop" and (counts_turns or not step.attr.is_users):
            count = constant_of(step.args[0])
            is_sure = count is not None and (counts_branches or not step.blocks[0].goes_on)
            times = max(count, 0) if is_sure and count != ENDLESS else 1
        inner = (total_of(x, kind, counts_turns, counts_branches) for x in step.blocks)
        total += (kind in (None, step.kind)) + times * sum(inner)
    return total


class StepWriter:
    """Appends steps, and reuses one that an enclosing block has computed already."""

    def __init__(self) -> None:
        self.open = [StepBlock()]
        self._numbers: dict[tuple[np.dtype, str], ScalarStep] = {}

    def add(
        self, kind: Kind, args: Sequence[Operand], attr: Any, dtype: np.dtype = BOOL
    ) -> ScalarStep:
        step = ScalarStep(kind, tuple(map(self.operand, args)), attr, dtype, self.open[-1])
        self.open[-1].steps.append(step)
        return step

    def operand(self, x: Operand) -> ScalarStep:
        if isinstance(x, ScalarStep):
            return x
        x = x.item() if isinstance(x, np.generic | np.ndarray) else x
        key = np.dtype(type(x)), repr(x)
        return self._numbers.setdefault(key, ScalarStep("number", (), x, key[0]))

    def _shared(
        self, kind: Kind, args: Sequence[Operand], attr: Any, dtype: np.dtype
    ) -> ScalarStep:
        steps = tuple(map(self.operand, args))
        name = (attr[0], *attr[1].items()) if kind == "apply" else attr
        key = name, dtype, *((x.dtype, repr(x.attr)) if x.kind == "number" else x for x in steps)
        for block in self.open:
            if key in block.known:
                return block.known[key]
        step = self.open[-1].known[key] = self.add(kind, steps, attr, dtype)
        return step

    def apply(self, op: Op | str, dtype: np.dtype, *args: Operand, **attrs: Any) -> ScalarStep:
        return self._shared("apply", args, (OPS[op] if type(op) is str else op, attrs), dtype)

    def integer(self, name: str, a: Operand, b: Operand) -> Operand:
        """Arithmetic on positions, which stays a Python integer where it can."""
        x, y = constant_of(a), constant_of(b)
        if x is not None and y is not None:
            return _FOLDED[name](x, y)
        if name == "Mul" and 0 in (x, y):
            return 0
        if name in ("Add", "Mul") and x == (name == "Mul"):
            return b
        if name != "Mod" and y == (name in ("Mul", "FloorDivide")):
            return a
        return self.apply(name, INT, a, b)

    def cast(self, x: Operand, dtype: np.dtype) -> ScalarStep:
        x = self.operand(x)
        if x.dtype == dtype:
            return x
        if x.kind == "number" and x.dtype != FLOAT:
            return self.operand(dtype.type(x.attr))
        return self.apply("Cast", dtype, x)

    def load(self, buffer: Buffer, position: Operand = 0) -> ScalarStep:
        emit = self._shared if buffer.is_given else self.add
        return emit("load", (position,), buffer, buffer.dtype)

    def store(self, buffer: Buffer, position: Operand, x: Operand) -> None:
        self.add("store", (position, self.cast(x, buffer.dtype)), buffer)

    def check(self, test: ScalarStep) -> None:
        self._shared("check", (test,), None, BOOL)

    @contextmanager
    def inside(self, block: StepBlock) -> Iterator[StepBlock]:
        self.open.append(block)
        yield block
        self.open.pop()

    def branch(self, test: ScalarStep) -> tuple[StepBlock, ...]:
        step = self.add("branch", (test,), None)
        step.blocks = StepBlock(), StepBlock()
        return step.blocks

    def segment(self) -> StepBlock:
        self.add("segment", (), None).blocks = (block := StepBlock(),)
        return block

    def loop(self, count: Operand, turns: Turns) -> ScalarStep:
        step, body = self.add("loop", (count,), turns, INT), StepBlock()
        step.blocks, body.index = (body,), ScalarStep("index", (), None, INT, body)
        return step

    @contextmanager
    def repeat(self, count: Operand) -> Iterator[ScalarStep]:
        with self.inside(self.loop(count, Turns()).blocks[0]) as body:
            assert body.index is not None
            yield body.index

    def positions(self, count: int) -> Iterator[Operand]:
        """Each of a few, or the one position inside a loop over many."""
        if count <= SMALL:
            yield from range(count)
        else:
            with self.repeat(count) as i:
                yield i


def prune(
    body: StepBlock, outputs: Sequence[Buffer], kept: Sequence[ScalarStep] = ()
) -> set[ScalarStep]:
    """Drops the steps that neither the outputs nor a check need. Gives all that are needed."""
    stores: dict[Buffer, list[ScalarStep]] = {}
    parents: dict[StepBlock | None, ScalarStep] = {}
    pending = list(kept)
    for step in walk(body):
        parents.update(dict.fromkeys(step.blocks, step))
        if step.kind == "store":
            stores.setdefault(step.attr, []).append(step)
        elif step.kind in ("check", "tie", "push"):
            pending.append(step)
    pending += [step for buffer in outputs for step in stores.pop(buffer, ())]
    own, needed = set(walk(body)), set()
    while pending:
        if (step := pending.pop()) not in needed:
            needed.add(step)
            if step in own:
                pending += step.args
                pending += [parents[step.home]] if step.home in parents else []
                pending += [block.goes_on for block in step.blocks if block.goes_on]
                pending += stores.pop(step.attr, ()) if step.kind == "load" else ()
    for block in (body, *filter(None, parents)):
        block.steps = [step for step in block.steps if step in needed]
    return needed
