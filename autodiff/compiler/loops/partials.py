"""The ops' own rules, traced on single numbers into the steps of a routine."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Spec, dtype_of, shape_of

from ...codegen.loops.arrays import held_as
from ...codegen.loops.operations import SERIES_OPS, elementwise_op
from ...codegen.loops.steps import BOOL, FLOAT, ScalarStep, StepWriter, Unsupported
from ...core.trace import Trace
from ...core.tracer import Tracer, live
from .body import SHADOW

_LIKE = Spec((), FLOAT)
UNREACHED = -0.0  # adding it changes nothing, and only a sum of its like gives it


def has_slope(step: ScalarStep, position: int) -> bool:
    """Whether an `apply` step depends smoothly on this argument."""
    op = step.attr[0]
    is_float = step.dtype == FLOAT == step.args[position].dtype
    return is_float and op.kind == "elementwise" and op.vjps[position] is not None


class Partials(Trace):
    """With `is_differentiated`, rules mark the kinks that a further derivative must not hide.

    With `is_careful`, the derivative of a discarded entry stays `UNREACHED` whatever it meets.
    """

    def __init__(self, writer: StepWriter, is_differentiated: bool, is_careful: bool) -> None:
        super().__init__()
        self.is_careful = is_careful
        self.active, self._writer, self._is_differentiated = True, writer, is_differentiated

    def times(self, y: ScalarStep, position: int, g: ScalarStep) -> ScalarStep:
        """`g` times the derivative of `y` by this argument."""
        (op, attrs), w = y.attr, self._writer
        self._manner = {"is_inlined": True} if attrs.get("is_inlined") else {}
        args = [x.attr if x.kind == "number" else self._traced(x) for x in y.args]
        known = args, self._traced(y), attrs, self._traced(g), _LIKE
        d = w.cast(self._step(op.vjps[position](*known)), FLOAT)
        if self.is_careful:
            is_zero = w.apply("Equal", BOOL, g, 0.0)
            is_unreached = w.apply("LogicalAnd", BOOL, is_zero, w.apply("Signbit", BOOL, g))
            d = w.apply("Where", FLOAT, is_unreached, UNREACHED, w.apply("Add", FLOAT, d, 0.0))
        if (pick := op.reach[position]) is None:
            return d
        return w.apply("Where", FLOAT, self._step(pick(*known)), d, UNREACHED)

    def _traced(self, x: ScalarStep) -> Tracer[ScalarStep]:
        example = x.dtype.type(1)
        is_followed = self._is_differentiated and x.dtype == FLOAT
        return Tracer(self, Tracer(SHADOW, example) if is_followed else example, x)

    def _step(self, x: Any) -> ScalarStep:
        return x.link if isinstance(x := live(x), Tracer) else self._writer.operand(x)

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        with np.errstate(all="ignore"):
            y = op.impl(*(x.concrete() if isinstance(x, Tracer) else x for x in args), **attrs)
        if shape_of(y) or elementwise_op(op) is None:
            raise Unsupported(f"a derivative in it uses {op.name}")
        attrs = {key: x for key, x in attrs.items() if key != "dtype"}
        attrs |= self._manner if op.name in SERIES_OPS else {}
        steps = map(self._step, args)
        return self._traced(self._writer.apply(op, held_as(dtype_of(y)), *steps, **attrs))

    def release(self, tracer: Any, purpose: str) -> None:
        raise Unsupported("a derivative in it takes a branch")
