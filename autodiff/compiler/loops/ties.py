"""A branch on an exact tie has no derivative to trust, so a derivative leaves that call to Python.

It is no tie if neither side has come from a differentiated input on this run, as after
`level = max(level - loss, 0.0)`. So each number gets a flag that says whether it has.
"""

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
    with_sources,
)
from .partials import has_slope
from .tangents import Copier, Varied, varied


def _deciding(routine: LoopRoutine) -> set[ScalarStep | Buffer]:
    """The truths and integers on which a branch may hang, in the routine or after it."""
    steps = list(walk(routine.body))
    ends: list[ScalarStep | Buffer] = [x for x in routine.outputs if x.dtype != FLOAT]
    ends += [x.args[0] for x in steps if x.blocks]
    ends += [block.goes_on for x in steps for block in x.blocks if block.goes_on]
    is_exact = lambda x: x.dtype != FLOAT or (x.kind == "apply" and x.attr[0].name == "Sign")
    return with_sources(routine.body, ends, lambda step, i: is_exact(step.args[i]))


class _Flagger(Copier):
    def __init__(self, routine: LoopRoutine, moving: Varied) -> None:
        super().__init__(StepWriter(), set())
        self._varied, self._deciding = moving, _deciding(routine)
        self._flags: dict[ScalarStep, ScalarStep] = {}
        self._buffers = {x: Buffer(x.size, BOOL) for x in moving if type(x) is Buffer}

    def _flag(self, x: ScalarStep) -> ScalarStep:
        return self._flags.get(x) or self.w.operand(False)

    def step(self, step: ScalarStep, args: list[ScalarStep]) -> ScalarStep:
        w = self.w
        if step.kind == "tie":
            if step.args[2] in self._deciding and self._varied.intersection(step.args[:2]):
                is_moved = w.apply("LogicalOr", BOOL, *map(self._flag, step.args[:2]))
                w.add("tie", (*args[:2], is_moved), None)
            return step
        y = super().step(step, args)
        if step.kind == "store" and step.attr in self._varied:
            w.store(self._buffers[step.attr], args[0], self._flag(step.args[1]))
        elif step.kind == "load" and step in self._varied:
            is_input = step.attr.is_given
            self._flags[step] = (
                w.operand(True) if is_input else w.load(self._buffers[step.attr], *args)
            )
        elif step in self._varied:
            self._flags[step] = w.operand(False)
            for i in (i for i in range(len(args)) if has_slope(step, i)):
                passes = w.apply(
                    "LogicalAnd", BOOL, self._flag(step.args[i]), self._counts(step, args, i)
                )
                self._flags[step] = w.apply("LogicalOr", BOOL, self._flags[step], passes)
        return y

    def _counts(self, step: ScalarStep, args: list[ScalarStep], i: int) -> ScalarStep:
        """Whether a small move of this argument may move the result."""
        w, name = self.w, step.attr[0].name
        if name == "Where":
            return w.apply("Equal", BOOL, w.cast(args[0], BOOL), i == 1)
        if name in ("Maximum", "Minimum"):
            loses = w.apply("Less" if name == "Maximum" else "Greater", BOOL, args[i], args[1 - i])
            return w.apply("LogicalNot", BOOL, loses)
        if name == "Mul" or (name == "Div" and i):
            other = w.apply("NotEqual", BOOL, args[1 - i], 0)
            return w.apply("LogicalOr", BOOL, other, self._flag(step.args[1 - i]))
        return w.operand(True)


def with_flagged_ties(routine: LoopRoutine, differentiated: Sequence[bool]) -> LoopRoutine:
    """The last argument of each tie that is left says whether a move could break it."""
    if not any(step.kind == "tie" for step in walk(routine.body)):
        return routine
    flagger = _Flagger(routine, varied(routine, differentiated))
    flagger.block(routine.body)
    body: StepBlock = flagger.w.open[0]
    prune(body, routine.outputs)
    return LoopRoutine(body, routine.inputs, routine.outputs, routine.constants)
