"""Giving the parts of SciPy's result their derivatives."""

import math
from collections.abc import Callable
from inspect import ismethod
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Array, filled, is_inexact

from ..core.errors import NoGradientError
from ..core.tracer import detached, holds_numbers, is_differentiated
from ..core.values import as_array
from ..cpython.callsite import user_line
from ..transforms.reverse import stop_gradient


def with_derivative_of(traced: Array, value: Any) -> Array:
    """SciPy's own `value` of something that `traced` computes again, up to rounding."""
    if not is_differentiated(traced):
        return value
    value = as_array(value)
    change = np.reshape(traced - stop_gradient(traced), value.shape)
    return value + (change if value.shape else change[()])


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
        return _Operator(value, lambda x: underivable(x, cause, problem, fix))
    if not (holds_numbers(value) and is_inexact(value)):
        return value
    return _underivable(value, cause, problem=problem, fix=fix, line=user_line())


class _Operator:
    """A sparse matrix or a `LinearOperator`, of which all that is read passes through `mark`."""

    def __init__(self, held: Any, mark: Callable[[Any], Any]) -> None:
        self._held, self._mark = held, mark

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._held, name)
        return (lambda *args: self._mark(found(*args))) if ismethod(found) else self._mark(found)

    def __matmul__(self, other: Any) -> Any:
        return self._mark(self._held @ (other._held if type(other) is _Operator else other))

    def __repr__(self) -> str:
        return repr(self._held)


def by_product(value: Any, solution: Array, routine: str, name: str) -> Any:
    """What a solver has estimated on its way, such as a Jacobian or a covariance."""
    return underivable(
        value,
        solution,
        f"The `{name}` that {routine} returns is an estimate made on the way, with no derivative.",
        "compute it from the solution, with ad.jacobian or ad.hessian, or use ad.stop_gradient.",
    )
