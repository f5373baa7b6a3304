"""The root of a sum of squares, which is a norm written out: where it is 0, so is its slope.

The chain rule would give infinity times 0 on the diagonal of every matrix of distances.
"""

from typing import Any

import numpy as np

from gradients import Op
from gradients.arithmetic import length
from gradients.arrays import Array

from ...core.record import ForwardOperation
from ...core.tracer import Tracer, layers

_LINEAR = ("Sum", "Mean", "Index", "Reshape", "Transpose", "Copy")  # with no negative weight
_COMBINING = ("Add", "Mul", "Div", "MatMul", "Maximum")
_MOST_RECORDS = 1000
_PLAIN = (float, int, np.float64, np.int64, np.ndarray)


def root_op(x: Any, usual: Op) -> Op:
    """The op for the square root of `x`."""
    if type(x) is not Tracer:
        return usual
    if x.origin is None and _has_no_zero(x.held):
        return usual
    # With several, what one trace takes for a constant may be a variable of another.
    links = [layer.link for layer in layers(x) if layer.owner.differentiates]
    return length if len(links) == 1 and _is_sum_of_squares(links[0]) else usual


def is_half(exponent: Any) -> bool:
    return type(exponent) is float and exponent == 0.5


def _has_no_zero(x: Array) -> bool:
    return bool(x) if type(x) is np.float64 else type(x) is np.ndarray and bool(x.all())


def _is_sum_of_squares(record: Any) -> bool:
    pending = [record]
    for _ in range(_MOST_RECORDS):
        terms = _terms(pending.pop())
        if terms is None:
            return False
        pending += terms
        if not pending:
            return True
    return False


def _terms(record: Any) -> list[Any] | None:
    """The records that must be sums of squares for this one to be. None if it cannot be one."""
    if type(record) is not ForwardOperation or record.dtype.kind != "f" or not record.parents:
        return None
    name, first, last = record.name, record.parents[0], record.parents[-1]
    traced = [parent for parent in record.parents if parent is not None]
    constant: Any = record.saved[0 if first is None else -1] if len(traced) == 1 else None
    if name == "Square" or (name == "Pow" and last is None and type(constant) in _PLAIN):
        return [] if name == "Square" or np.all(constant == 2) else None
    if (name == "Mul" or (name == "MatMul" and not record.shape)) and _is_same(first, last):
        return []
    if name in _LINEAR:
        return traced
    if name not in _COMBINING:
        return None
    # Constants that the tape does not keep, or that jit traces, count as positive. If one is not,
    # a sum that cancels exactly gets the slope 0 where it has no finite one.
    return None if type(constant) in _PLAIN and np.any(constant < 0) else traced


def _is_same(a: Any, b: Any, depth: int = 3) -> bool:
    """Whether both are one value, or one short expression written twice."""
    if a is b:
        return a is not None
    if not (depth and type(a) is type(b) is ForwardOperation and a.op is b.op):
        return False
    return (
        a.name in ("Add", "Sub", "Index")
        and a.attrs == b.attrs
        and all(_is_same(x, y, depth - 1) for x, y in zip(a.parents, b.parents))
    )
