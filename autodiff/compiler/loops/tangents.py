"""A routine that computes tangents beside its values."""

from collections.abc import Sequence

from ...codegen.loops.steps import (
    BOOL,
    FLOAT,
    Buffer,
    LoopRoutine,
    ScalarStep,
    StepBlock,
    StepWriter,
    prune,
    walk,
)
from .partials import UNREACHED, Partials, has_slope

Varied = set[ScalarStep | Buffer]


def varied(routine: LoopRoutine, wanted: Sequence[bool]) -> Varied:
    """The steps and the buffers that depend smoothly on the `wanted` inputs."""
    found: Varied = {x for x, is_wanted in zip(routine.inputs, wanted) if is_wanted}
    steps, size = list(walk(routine.body)), -1
    while size < (size := len(found)):
        for step in steps:
            if step.kind == "store" and step.args[1] in found:
                found.add(step.attr)
            elif (
                step.kind == "load"
                and step.attr in found
                or step.kind == "apply"
                and any(x in found and has_slope(step, i) for i, x in enumerate(step.args))
            ):
                found.add(step)
    return found


class Copier:
    """Copies steps. A tie between `moving` values becomes a check, since a move would break it."""

    def __init__(self, writer: StepWriter, moving: Varied) -> None:
        self.w, self.moving = writer, moving
        self.copies: dict[ScalarStep, ScalarStep] = {}

    def of(self, step: ScalarStep) -> ScalarStep:
        return self.copies.get(step, step)

    def block(self, block: StepBlock) -> None:
        for step in block.steps:
            self.copies[step] = self.step(step, [self.of(x) for x in step.args])

    def step(self, step: ScalarStep, args: list[ScalarStep]) -> ScalarStep:
        w = self.w
        if step.kind == "apply":
            return w.apply(step.attr[0], step.dtype, *args, **step.attr[1])
        if step.kind == "load":
            return w.load(step.attr, args[0])
        if step.kind == "tie" and self.moving.intersection(step.args):
            is_tie = w.apply("LogicalAnd", BOOL, w.apply("Equal", BOOL, *args[:2]), args[2])
            w.check(w.apply("LogicalNot", BOOL, is_tie))
        if step.kind == "loop":
            copy = w.loop(args[0], step.attr)
        else:
            copy = w.add(step.kind, args, step.attr, step.dtype)
            copy.blocks = tuple(StepBlock() for _ in step.blocks)
        for old, new in zip(step.blocks, copy.blocks):
            if old.index is not None and new.index is not None:
                self.copies[old.index] = new.index
            with w.inside(new):
                self.block(old)
            new.goes_on = old.goes_on and self.of(old.goes_on)
        return copy


class _Tangents(Copier):
    def __init__(self, writer: StepWriter, moving: Varied, is_careful: bool) -> None:
        super().__init__(writer, moving)
        self._partials = Partials(writer, is_differentiated=True, is_careful=is_careful)
        self._tangents: dict[ScalarStep, ScalarStep] = {}
        self.buffers = {x: Buffer(x.size, FLOAT, x.is_given) for x in moving if type(x) is Buffer}

    def step(self, step: ScalarStep, args: list[ScalarStep]) -> ScalarStep:
        w, tangents, y = self.w, self._tangents, super().step(step, args)
        if step.kind == "store" and step.attr in self.moving:
            w.store(self.buffers[step.attr], args[0], tangents.get(step.args[1], UNREACHED))
        elif step.kind == "load" and step in self.moving:
            tangents[step] = x = w.load(self.buffers[step.attr], args[0])
            if step.attr.is_given and self._partials.is_careful:
                tangents[step] = w.apply("Add", FLOAT, x, 0.0)
        elif step in self.moving:
            for i, x in enumerate(step.args):
                if x in self.moving and has_slope(step, i):
                    term = self._partials.times(y, i, tangents[x])
                    tangents[step] = (
                        w.apply("Add", FLOAT, tangents[step], term) if step in tangents else term
                    )
        return y


def with_tangents(
    routine: LoopRoutine, wanted: Sequence[bool], is_careful: bool
) -> tuple[LoopRoutine, list[bool]]:
    """The tangents follow the inputs and the outputs. It also gives which outputs have one."""
    copier = _Tangents(StepWriter(), varied(routine, wanted), is_careful)
    copier.block(routine.body)
    inputs, outputs = (
        [*own, *(copier.buffers[x] for x in own if x in copier.buffers)]
        for own in (routine.inputs, routine.outputs)
    )
    found = LoopRoutine(copier.w.open[0], inputs, outputs, routine.constants)
    prune(found.body, outputs)
    return found, [x in copier.buffers for x in routine.outputs]
