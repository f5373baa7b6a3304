"""A routine that runs once for each example of a batch."""

from collections.abc import Sequence

from ...codegen.loops.steps import Buffer, LoopRoutine, ScalarStep, StepWriter, Turns
from .tangents import Copier


class _Batcher(Copier):
    def __init__(self, buffers: dict[Buffer, Buffer], size: int) -> None:
        super().__init__(StepWriter(), set())
        self._buffers = buffers
        (self.body,) = self.w.loop(size, Turns(is_users=True)).blocks

    def step(self, step: ScalarStep, args: list[ScalarStep]) -> ScalarStep:
        if step.kind not in ("load", "store") or step.attr not in self._buffers:
            return super().step(step, args)
        w, whole = self.w, self._buffers[step.attr]
        assert self.body.index is not None
        position = w.integer("Add", w.integer("Mul", self.body.index, step.attr.size), args[0])
        if step.kind == "load":
            return w.load(whole, position)
        return w.add("store", (position, args[1]), whole)


def for_each_example(routine: LoopRoutine, batched: Sequence[bool], size: int) -> LoopRoutine:
    """The `batched` inputs and all outputs get a first axis."""
    own = [x for x, is_batched in zip(routine.inputs, batched) if is_batched] + routine.outputs
    buffers = {x: Buffer(size * x.size, x.dtype, x.is_given) for x in own}
    batcher = _Batcher(buffers, size)
    with batcher.w.inside(batcher.body):
        batcher.block(routine.body)
    inputs, outputs = ([buffers.get(x, x) for x in xs] for xs in (routine.inputs, routine.outputs))
    return LoopRoutine(batcher.w.open[0], inputs, outputs, routine.constants)
