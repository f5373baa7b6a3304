"""Values whose derivative is not known, and which may still be read."""

import math
from collections.abc import Callable
from inspect import ismethod
from typing import Any

from gradients import Op
from gradients.arrays import Array, filled, is_inexact

from ..core.errors import NoGradientError
from ..core.tracer import detached, holds_numbers, is_differentiated
from ..cpython.callsite import user_line


def _refuse(inputs: Any, y: Any, attrs: dict[str, str], g: Array, wanted: Any) -> Any:
    raise NoGradientError(attrs["problem"], attrs["fix"], attrs["line"])


_underivable = Op(
    "Underivable",
    lambda value, cause, **words: detached(value),
    "general",
    joint_vjp=_refuse,
    jvp=lambda inputs, y, *_: filled(math.nan, y.shape, y.dtype, y),
)


def underivable(value: Any, cause: Array, problem: str, fix: str) -> Any:
    """`value`, which depends on `cause` in a way that is not known. It may be read and printed.

    Reverse mode raises if the target depends on it. Forward mode cannot know that, and gives NaN.
    """
    if not is_differentiated(cause):
        return value
    if type(value).__module__.startswith("scipy."):
        return _MarkedOperator(value, lambda x: underivable(x, cause, problem, fix))
    if not (holds_numbers(value) and is_inexact(value)):
        return value
    return _underivable(value, cause, problem=problem, fix=fix, line=user_line())


class _MarkedOperator:
    """A sparse matrix or a `LinearOperator`, of which all that is read passes through `mark`."""

    def __init__(self, held: Any, mark: Callable[[Any], Any]) -> None:
        self._held, self._mark = held, mark

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._held, name)
        return (lambda *args: self._mark(found(*args))) if ismethod(found) else self._mark(found)

    def __matmul__(self, other: Any) -> Any:
        return self._mark(self._held @ (other._held if type(other) is _MarkedOperator else other))

    def __repr__(self) -> str:
        return repr(self._held)
