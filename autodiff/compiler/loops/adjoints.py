"""A routine's gradient: a forward routine that pushes numbers, and a backward one that pops them.

No buffer is ever restored. The backward routine needs only the values that the rules read, and it
computes again those that are cheap.
"""

from collections.abc import Sequence

from gradients.op import named

from ...codegen.loops.steps import (
    FLOAT,
    Block,
    Buffer,
    Routine,
    Step,
    Writer,
    prune,
    walk,
)
from .partials import Partials, has_slope
from .tangents import Copier, Varied, varied

_CHEAP = named(
    *("Add", "Sub", "Mul", "Neg", "Square", "Abs", "Cast", "Where", "Maximum", "Minimum", "Rint"),
    *("Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual", "Isnan", "Invert"),
    *("LogicalNot", "Pos", "StopGradient", "Fragile"),
)


def _useful(body: Block, moving: Varied, seeded: Sequence[Buffer]) -> Varied:
    """Those of `moving` on which a seeded output depends."""
    found: Varied = set(seeded)
    steps, size = list(walk(body))[::-1], -1
    while size < (size := len(found)):
        for step in steps:
            if step.kind == "store" and step.attr in found:
                found.add(step.args[1])
            elif step.kind == "load" and step in found:
                found.add(step.attr)
            elif step.kind == "apply" and step in found:
                found.update(x for i, x in enumerate(step.args) if has_slope(step, i))
    return found & moving


class _Reverser:
    """The backward steps name the forward ones at first. `supply` then brings those along."""

    def __init__(self, active: Varied) -> None:
        self.w, self.active = Writer(), active
        self._partials = Partials(self.w, is_differentiated=False)
        self.adjoints = {x: Buffer(x.size, FLOAT) for x in active if type(x) is Buffer}
        self._sums: dict[Step, Step] = {}
        self._cells: dict[Step, Buffer] = {}  # for what inner blocks add
        self._twins: dict[Block, Block] = {}  # inner ones first

    def block(self, block: Block) -> None:
        w, own = self.w, self.w.open[-1]
        own.known.update(block.known)
        first = len(own.steps)
        for step in reversed(block.steps):
            if step.blocks:
                self._control(step)
            elif step.kind == "store" and step.attr in self.active:
                g = w.load(self.adjoints[step.attr], step.args[0])
                w.store(self.adjoints[step.attr], step.args[0], 0.0)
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
                w.store(self._cells[step], 0, -0.0)
        own.steps += rest
        self._twins[block] = own

    def _control(self, step: Step) -> None:
        w = self.w
        if step.kind == "branch":
            twins = w.branch(step.args[0])
        else:
            count = step if step.blocks[0].goes_on else step.args[0]
            twins = w.loop(count, step.attr._replace(descends=True)).blocks
            twins[0].index = step.blocks[0].index
        for block, twin in zip(step.blocks, twins):
            with w.inside(twin):
                self.block(block)

    def _accumulate(self, buffer: Buffer, position: Step | int, g: Step) -> None:
        self.w.store(buffer, position, self.w.apply("Add", FLOAT, self.w.load(buffer, position), g))

    def _add(self, x: Step, g: Step, block: Block) -> None:
        if x not in self.active:
            return
        if x.home is not block:
            self._accumulate(self._cells.setdefault(x, Buffer(1, FLOAT)), 0, g)
        else:
            self._sums[x] = self.w.apply("Add", FLOAT, self._sums[x], g) if x in self._sums else g

    def _total(self, x: Step) -> Step | None:
        if x in self._cells and x.home is not None:
            self._add(x, self.w.load(self._cells[x]), x.home)
        return self._sums.get(x)

    def supply(self, needed: set[Step]) -> None:
        for block, twin in self._twins.items():
            free: set[Step] = set()
            saved = []
            for step in block.steps:
                is_cheap = step.kind == "apply" and step.attr[0] in _CHEAP
                is_cheap = is_cheap or (step.kind == "load" and step.attr.is_given)
                if is_cheap and all(
                    x in free or x.home is not block or x is block.index for x in step.args
                ):
                    free.add(step)
                elif step in needed:
                    free.add(step)
                    saved.append(step)
            again, kept = [], set(saved)
            for step in reversed(block.steps):
                if step in needed and step not in kept:
                    again.append(step)
                    needed.update(step.args)
            pops = [Step("pop", (), x, x.dtype, twin) for x in reversed(saved)]
            twin.steps[:0] = [*pops, *reversed(again)]
            block.steps += [Step("push", (x,), None, x.dtype, block) for x in saved]


def with_adjoints(
    routine: Routine, wanted: Sequence[bool], seeded: Sequence[bool]
) -> tuple[Routine, Routine]:
    """The backward routine takes the inputs and the seeds, and gives the `wanted` gradients."""
    copier = Copier(Writer(), varied(routine, wanted))
    copier.block(routine.body)
    forward = Routine(copier.w.open[0], routine.inputs, routine.outputs, routine.constants)
    seeds = {x: Buffer(x.size, FLOAT, True) for x, has in zip(routine.outputs, seeded) if has}
    reverser = _Reverser(_useful(forward.body, varied(forward, wanted), list(seeds)))
    w, adjoints = reverser.w, reverser.adjoints
    sources = [x for x, is_wanted in zip(routine.inputs, wanted) if is_wanted]
    gradients = [adjoints.setdefault(x, Buffer(x.size, FLOAT)) for x in sources]
    used = (step.attr for step in walk(forward.body) if step.kind in ("load", "store"))
    for x in dict.fromkeys([*sources, *used]):
        if x in adjoints:
            for i in w.positions(x.size):
                w.store(adjoints[x], i, w.load(seeds[x], i) if x in seeds else 0.0)
    reverser.block(forward.body)
    reverser.supply(prune(w.open[0], gradients))
    inputs = [*routine.inputs, *seeds.values()]
    return forward, Routine(w.open[0], inputs, gradients, routine.constants)
