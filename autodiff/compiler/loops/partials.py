"""The ops' own rules, traced on single numbers into the steps of a routine."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Spec, dtype_of, shape_of

from ...codegen.loops.arrays import held_as
from ...codegen.loops.operations import elementwise_op
from ...codegen.loops.steps import FLOAT, Step, Unsupported, Writer
from ...core.trace import Trace
from ...core.tracer import Tracer, live
from .body import SHADOW

_LIKE = Spec((), FLOAT)


def has_slope(step: Step, position: int) -> bool:
    """Whether an `apply` step depends smoothly on this argument."""
    op = step.attr[0]
    is_float = step.dtype == FLOAT == step.args[position].dtype
    return is_float and op.kind == "elementwise" and op.vjps[position] is not None


class Partials(Trace):
    """With `is_differentiated`, rules mark the kinks that a further derivative must not hide."""

    def __init__(self, writer: Writer, is_differentiated: bool) -> None:
        super().__init__()
        self.active, self._writer, self._is_differentiated = True, writer, is_differentiated

    def times(self, y: Step, position: int, g: Step) -> Step:
        """`g` times the derivative of `y` by this argument."""
        (op, attrs), w = y.attr, self._writer
        args = [x.attr if x.kind == "number" else self._traced(x) for x in y.args]
        known = args, self._traced(y), attrs, self._traced(g), _LIKE
        d = w.cast(self._step(op.vjps[position](*known)), FLOAT)
        if (pick := op.reach[position]) is None:
            return d
        return w.apply("Where", FLOAT, self._step(pick(*known)), d, 0.0)

    def _traced(self, x: Step) -> Tracer[Step]:
        example = x.dtype.type(1)
        is_followed = self._is_differentiated and x.dtype == FLOAT
        return Tracer(self, Tracer(SHADOW, example) if is_followed else example, x)

    def _step(self, x: Any) -> Step:
        return x.link if isinstance(x := live(x), Tracer) else self._writer.operand(x)

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        with np.errstate(all="ignore"):
            y = op.impl(*(x.concrete() if isinstance(x, Tracer) else x for x in args), **attrs)
        if shape_of(y) or elementwise_op(op) is None:
            raise Unsupported(f"a derivative in it uses {op.name}")
        attrs = {key: x for key, x in attrs.items() if key != "dtype"}
        steps = map(self._step, args)
        return self._traced(self._writer.apply(op, held_as(dtype_of(y)), *steps, **attrs))

    def release(self, tracer: Any, purpose: str) -> None:
        raise Unsupported("a derivative in it takes a branch")
