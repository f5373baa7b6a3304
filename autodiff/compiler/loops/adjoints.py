"""A routine's gradient: a forward routine that pushes numbers, and a backward one that pops them.

The backward routine needs only the values that the rules read, and it computes again those that are
cheap. A write keeps nothing, or at most the old entry.
"""

import collections
from collections.abc import Collection, Sequence
from typing import NamedTuple

from gradients.op import named

from ...codegen.loops.steps import (
    FLOAT,
    Buffer,
    LoopRoutine,
    ScalarStep,
    StepBlock,
    StepWriter,
    Turns,
    constant_of,
    prune,
    total_of,
    walk,
    with_sources,
)
from .partials import UNREACHED, Partials, has_slope
from .segments import state_of
from .tangents import Copier, Varied, varied
from .undoing import last_loads

_CHEAP = named(
    *("Add", "Sub", "Mul", "Neg", "Square", "Abs", "Cast", "Where", "Maximum", "Minimum", "Rint"),
    *("Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual", "Isnan", "Invert"),
    *("LogicalNot", "LogicalAnd", "LogicalOr", "Pos", "StopGradient", "Fragile"),
)


def _saving(buffers: Sequence[Buffer], home: StepBlock) -> list[ScalarStep]:
    w = StepWriter()
    for buffer in buffers:
        with w.repeat(buffer.size) as i:
            w.add("push", (w.load(buffer, i),), None, buffer.dtype)
    return _moved(w, home)


def _restoring(buffers: Sequence[Buffer], home: StepBlock) -> list[ScalarStep]:
    w = StepWriter()
    for buffer in reversed(buffers):
        with w.inside(w.loop(buffer.size, Turns(descends=True)).blocks[0]) as body:
            assert body.index is not None
            x = ScalarStep("load", (), buffer, buffer.dtype)
            w.add("pop", (), x, x.dtype)
            w.store(buffer, body.index, x)
    return _moved(w, home)


def _moved(w: StepWriter, home: StepBlock) -> list[ScalarStep]:
    for step in w.open[0].steps:
        step.home = home
    return w.open[0].steps


def _reread(loop: ScalarStep) -> set[ScalarStep]:
    """The loads that go over a buffer many times while it stays, as those of a product do."""
    reads: collections.Counter[Buffer] = collections.Counter()

    def count(block: StepBlock, times: int) -> None:
        for step in block.steps:
            if step.kind == "load" and not step.attr.is_given:
                reads[step.attr] += times
            for inner in step.blocks:
                count(inner, times * (step.kind != "loop" or constant_of(step.args[0]) or 1))

    count(StepBlock([loop]), 1)
    steps = list(walk(loop.blocks[0]))
    often = {x for x, n in reads.items() if n >= 2 * x.size}
    often -= {x.attr for x in steps if x.kind == "store"}
    return {x for x in steps if x.kind == "load" and x.attr in often}


class _Reverser:
    """The backward steps name the forward ones at first. `supply` then brings those along."""

    def __init__(self, whole: StepBlock, active: Varied, is_careful: bool) -> None:
        self.w, self.active, self._whole = StepWriter(), active, whole
        self.undone: Collection[Buffer] = ()
        self.olds: dict[
            ScalarStep, ScalarStep
        ] = {}  # for each store to one of those, the load before it
        self.undoing: list[ScalarStep] = []
        self._partials = Partials(self.w, is_differentiated=False, is_careful=is_careful)
        self.adjoints = {x: Buffer(x.size, FLOAT) for x in active if type(x) is Buffer}
        self._sums: dict[ScalarStep, ScalarStep] = {}
        self._cells: dict[ScalarStep, Buffer] = {}  # for what inner blocks add
        self._twins: dict[StepBlock, StepBlock] = {}  # inner ones first
        self._originals: dict[ScalarStep, ScalarStep] = {}  # of the steps of a segment's second run
        self._segments: dict[
            StepBlock, tuple[ScalarStep, list[Buffer]]
        ] = {}  # by their second runs
        self._reread: dict[
            ScalarStep, tuple[ScalarStep, ScalarStep]
        ] = {}  # by load: its loop, and that one's twin

    def block(self, block: StepBlock) -> None:
        w, own = self.w, self.w.open[-1]
        own.known.update(block.known)
        first = len(own.steps)
        for step in reversed(block.steps):
            if step in self.olds:
                self.undoing.append(w.add("store", (step.args[0], self.olds[step]), step.attr))
            if step.kind == "segment":
                self._segment(step)
            elif step.blocks:
                self._control(step)
            elif step.kind == "store" and step.attr in self.active:
                g = w.load(self.adjoints[step.attr], step.args[0])
                w.store(self.adjoints[step.attr], step.args[0], UNREACHED)
                self._add(step.args[1], g, block)
            elif step in self.active and (total := self._total(step)) is not None:
                if step.kind == "load":
                    self._accumulate(self.adjoints[step.attr], step.args[0], total)
                for i, x in enumerate(step.args if step.kind == "apply" else ()):
                    if x in self.active and has_slope(step, i):
                        self._add(x, self._partials.times(step, i, total), block)
        rest, own.steps = own.steps[first:], own.steps[:first]
        for step in block.steps:
            if step in self._cells:
                w.store(self._cells[step], 0, UNREACHED)
        own.steps += rest
        self._twins[block] = own

    def _control(self, step: ScalarStep) -> None:
        w = self.w
        if step.kind == "branch":
            twins = w.branch(step.args[0])
        else:
            count = step if step.blocks[0].goes_on else step.args[0]
            twins = (other := w.loop(count, step.attr._replace(descends=True))).blocks
            twins[0].index = step.blocks[0].index
            if not step.attr.is_users:
                self._reread = dict.fromkeys(_reread(step), (step, other)) | self._reread
        for block, twin in zip(step.blocks, twins):
            with w.inside(twin):
                self.block(block)

    def _segment(self, step: ScalarStep) -> None:
        """The backward routine runs a copy of it, which pushes what its own twin pops."""
        original = self._originals.get(step, step)
        copier = Copier(StepWriter(), set())
        copier.block(step.blocks[0])
        self.active |= {new for old, new in copier.copies.items() if old in self.active}
        self._originals |= {
            new: self._originals.get(old, old) for old, new in copier.copies.items()
        }
        self._segments[copier.w.open[0]] = step, state_of(original.blocks[0], self._whole)
        with self.w.inside(self.w.segment()):
            self.block(copier.w.open[0])

    def _accumulate(self, buffer: Buffer, position: ScalarStep | int, g: ScalarStep) -> None:
        w = self.w
        w.store(buffer, position, w.apply("Add", FLOAT, w.load(buffer, position), g, **self._order))

    @property
    def _order(self) -> dict[str, bool]:
        return {} if self._partials.is_careful else {"may_reorder": True}

    def _add(self, x: ScalarStep, g: ScalarStep, block: StepBlock) -> None:
        if x not in self.active:
            return
        if x.home is not block:
            self._accumulate(self._cells.setdefault(x, Buffer(1, FLOAT)), 0, g)
        else:
            self._sums[x] = self.w.apply("Add", FLOAT, self._sums[x], g) if x in self._sums else g

    def _total(self, x: ScalarStep) -> ScalarStep | None:
        if x in self._cells and x.home is not None:
            self._add(x, self.w.load(self._cells[x]), x.home)
        return self._sums.get(x)

    def supply(self, needed: set[ScalarStep]) -> None:
        kept: dict[tuple[ScalarStep, ScalarStep], dict[Buffer, None]] = collections.defaultdict(
            dict
        )
        for block, twin in self._twins.items():
            saved, again = self._plan(block, needed)
            for load in (x for x in again if x in self._reread):
                kept[self._reread[load]][load.attr] = None
            for loop, other in [pair for pair in kept if pair[0].home is block]:
                buffers = list(kept.pop((loop, other)))
                place = block.steps.index(loop)
                block.steps[place + 1 : place + 1] = _saving(buffers, block)
                twin.steps[(place := twin.steps.index(other)) : place] = _restoring(buffers, twin)
            pops = [ScalarStep("pop", (), x, x.dtype, twin) for x in reversed(saved)]
            twin.steps[:0] = [*pops, *again]
            block.steps += [ScalarStep("push", (x,), None, x.dtype, block) for x in saved]
            if block in self._segments and twin.steps:
                self._run_again(block, twin, needed)

    def _plan(
        self, block: StepBlock, needed: set[ScalarStep]
    ) -> tuple[list[ScalarStep], list[ScalarStep]]:
        """The steps whose values are pushed, and those that are computed again."""
        free: set[ScalarStep] = set()
        saved, again = [], []
        lasts = {x for x in last_loads(block) if x.attr in self.undone} if self.undone else ()
        for step in block.steps:
            is_cheap = step.kind == "apply" and step.attr[0] in _CHEAP
            is_cheap |= step.kind == "load" and (step.attr.is_given or step in self._reread)
            is_cheap |= step in lasts
            is_at_hand = lambda x: x in free or x.home is not block or x is block.index
            if is_cheap and all(map(is_at_hand, step.args)):
                free.add(step)
            elif step in needed:
                free.add(step)
                saved.append(step)
        pushed = set(saved)
        for step in reversed(block.steps):
            if step in needed and step not in pushed:
                again.append(step)
                needed.update(step.args)
        return saved, again[::-1]

    def _run_again(self, copy: StepBlock, twin: StepBlock, needed: set[ScalarStep]) -> None:
        segment, state = self._segments[copy]
        assert segment.home is not None
        place = segment.home.steps.index(segment)
        segment.home.steps[place:place] = _saving(state, segment.home)
        twin.steps[:0] = [
            *_restoring(state, twin),
            ScalarStep("segment", (), blocks=(copy,), home=twin),
        ]
        needed.update(x for step in walk(copy) for x in step.args)
        needed.update(block.goes_on for x in walk(copy) for block in x.blocks if block.goes_on)


class _Logger(Copier):
    """Loads the old entry before each store to the `undone` buffers."""

    def __init__(self, moving: Varied, undone: Collection[Buffer]) -> None:
        super().__init__(StepWriter(), moving)
        self._undone = undone
        self.olds: dict[ScalarStep, ScalarStep] = {}

    def step(self, step: ScalarStep, args: list[ScalarStep]) -> ScalarStep:
        if step.kind != "store" or step.attr not in self._undone:
            return super().step(step, args)
        old = self.w.load(step.attr, args[0])
        self.olds[store := super().step(step, args)] = old
        return store


class Adjoints(NamedTuple):
    forward: LoopRoutine
    backward: LoopRoutine  # it takes the inputs and the seeds, and gives the wanted gradients
    pushes: dict[ScalarStep, int]  # about how many in a turn, for each loop of the given routine


def with_adjoints(
    routine: LoopRoutine,
    wanted: Sequence[bool],
    seeded: Sequence[bool],
    is_careful: bool,
    undone: Sequence[Buffer] = (),
) -> Adjoints:
    copier = _Logger(varied(routine, wanted), undone)
    copier.block(routine.body)
    forward = LoopRoutine(copier.w.open[0], routine.inputs, routine.outputs, routine.constants)
    seeds = {x: Buffer(x.size, FLOAT, True) for x, has in zip(routine.outputs, seeded) if has}
    active = with_sources(forward.body, seeds, has_slope) & varied(forward, wanted)
    reverser = _Reverser(forward.body, active, is_careful)
    reverser.undone, reverser.olds = undone, copier.olds
    w, adjoints = reverser.w, reverser.adjoints
    sources = [x for x, is_wanted in zip(routine.inputs, wanted) if is_wanted]
    gradients = [adjoints.setdefault(x, Buffer(x.size, FLOAT)) for x in sources]
    used = (step.attr for step in walk(forward.body) if step.kind in ("load", "store"))
    for x in dict.fromkeys([*sources, *used]):
        for i in w.positions(x.size) if x in adjoints else ():
            seed = w.apply("Add", FLOAT, w.load(seeds[x], i), 0.0) if x in seeds else UNREACHED
            w.store(adjoints[x], i, seed)
    reverser.block(forward.body)
    for x in gradients:
        for i in w.positions(x.size):
            w.store(x, i, w.apply("Add", FLOAT, w.load(x, i), 0.0))
    reverser.supply(prune(w.open[0], gradients, reverser.undoing))
    forward.body.steps += _saving(undone, forward.body)
    w.open[0].steps[:0] = _restoring(undone, w.open[0])
    backward = LoopRoutine(
        w.open[0], [*routine.inputs, *seeds.values()], gradients, routine.constants
    )
    loops = ((old, new) for old, new in copier.copies.items() if old.kind == "loop")
    return Adjoints(forward, backward, {old: total_of(new.blocks[0], "push") for old, new in loops})
