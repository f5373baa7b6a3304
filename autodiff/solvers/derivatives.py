"""Ops for every derivative of a solution, from a problem that knows only its first.

The derivative of order k is linear in a gradient and in k directions. To push is to leave the
gradient's place open, and to pull is to leave a direction's. Both are closed under both modes.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from gradients import Op
from gradients.arrays import Array, Spec

from ..core.errors import TracingError
from ..core.trace import opaque
from ..core.tracer import is_differentiated, numbers
from ..core.values import as_array
from ..cpython.callsite import user_line
from ..transforms.callbacks.callback import Unrecorded
from ..transforms.callbacks.recording import Captures
from ..transforms.packing import packed, unpacked
from ..transforms.reverse import stop_gradient


class Inputs:
    """Takes arrays apart into a real vector `x` of those with derivatives, and the `fixed` rest."""

    def __init__(self, values: Sequence[Array]) -> None:
        self.moves = list(map(is_differentiated, values))
        self._likes = [Spec(v.shape, v.dtype) for v, moves in zip(values, self.moves) if moves]

    def split(self, values: Sequence[Array]) -> tuple[Array, list[Array]]:
        moving = [v for v, moves in zip(values, self.moves) if moves]
        x = packed(moving) if moving else np.zeros(0)
        fixed = [v for v, moves in zip(values, self.moves) if not moves]
        return x if x.dtype == float else x.astype(float), fixed

    def joined(self, x: Array, fixed: Sequence[Array]) -> list[Array]:
        sources = iter(fixed), iter(unpacked(x, self._likes))
        return [next(sources[moves]) for moves in self.moves]


class Problem:
    """A solution as a function of a real vector `x`. `context` holds inputs without derivatives."""

    def push(self, x: Array, direction: Array, context: Sequence[Array]) -> Array:
        raise NotImplementedError

    def pull(self, x: Array, g: Array, context: Sequence[Array]) -> Array:
        raise NotImplementedError

    @property
    def tangent(self) -> "Problem":
        """The problem whose solution at `[*x, *direction]` is `push(x, direction)`."""
        raise NotImplementedError


class UnseenBranch(Unrecorded, TracingError):
    """A replay takes it as any other path that it has not recorded."""


def _derivative(
    problem: Problem, x: Array, slots: Sequence[Array], pulls: bool, context: Sequence[Array]
) -> Array:
    """The first slot is the last direction, or else the gradient."""
    first, *others = slots
    size = x.size
    for direction in others:
        problem, x = problem.tangent, np.concatenate([x, _padded(direction, x.size)])
    if pulls:
        return problem.pull(x, first, context)[:size]
    return problem.push(x, _padded(first, x.size), context)


def _padded(direction: Array, size: int) -> Array:
    return np.concatenate([direction, np.zeros(size - direction.size)])


def _derivative_op(problem: Problem, shape: tuple[int, ...], routine: str) -> Op:
    """Its inputs are `x`, `count` slots and the context. With no slots, the value comes first."""
    line = user_line()

    def impl(x: Array, *rest: Array, count: int, pulls: bool) -> Array:
        slots, context = rest[:count], rest[count + 1 :]
        if not count:
            return rest[0].copy()
        if not all(map(np.any, slots)):
            return np.zeros(x.shape if pulls else shape)[()]
        try:
            with opaque(), np.errstate(all="ignore"):
                return _derivative(problem, x, slots, pulls, context)
        except Unrecorded:
            raise UnseenBranch(
                f"This derivative of {routine} needs its function where that takes a branch which "
                "the solve did not, or reads its argument as a plain number.",
                "write np.where for `if`, and call only functions that docs/support.md lists.",
                line,
            ) from None

    def derived(inputs: Sequence[Array], count: int, slots: list[Array], pulls: bool) -> Array:
        return op(inputs[0], *slots, 0.0, *inputs[count + 2 :], count=len(slots), pulls=pulls)

    def vjp(inputs: Any, y: Any, attrs: Any, h: Array, wanted: Sequence[bool]) -> list[Any]:
        count = attrs["count"]
        found: list[Any] = [None] * len(inputs)
        slots = list(inputs[1 : count + 1])
        g, directions = (slots[0], [h, *slots[1:]]) if attrs["pulls"] else (h, slots)
        if wanted[0]:
            found[0] = derived(inputs, count, [g, *directions], True)
        for i in range(count):
            if wanted[i + 1] and attrs["pulls"] and i == 0:
                found[1] = derived(inputs, count, directions, False)
            elif wanted[i + 1]:
                found[i + 1] = derived(
                    inputs, count, [g, *directions[:i], *directions[i + 1 :]], True
                )
        return found

    def jvp(inputs: Any, y: Any, attrs: Any, tangents: Sequence[Array | None], _: Any) -> Array:
        count = attrs["count"]
        slots = list(inputs[1 : count + 1])
        varied = [] if tangents[0] is None else [[*slots, tangents[0]]]
        for i, t in enumerate(tangents[1 : count + 1]):
            varied += [] if t is None else [[*slots[:i], t, *slots[i + 1 :]]]
        terms = [derived(inputs, count, some, attrs["pulls"]) for some in varied]
        return sum(terms[1:], terms[0])

    op = Op("Solution", impl, "general", joint_vjp=vjp, jvp=jvp)
    return op


def with_derivatives(
    value: Array, problem: Problem, x: Array, context: Sequence[Any], routine: str
) -> Array:
    """`value`, a real array, which solves `problem` at `x`."""
    if not is_differentiated(x):
        return value
    value, *context = (as_array(stop_gradient(v)) for v in (value, *context))
    return _derivative_op(problem, value.shape, routine)(x, value, *context, count=0, pulls=False)


P = TypeVar("P", bound=Problem)


def explored(
    captures: Captures,
    leading: Sequence[Array],
    explore: Callable[[Inputs, Array, list[Array]], P],
    routine: str,
) -> tuple[P, Array, list[Array]]:
    """A problem that `explore` has made and tried, with its `x` and its fixed inputs.

    Trying it records the paths that its derivative takes, and those may reach further values.
    """
    for _ in range(8):
        values = [*leading, *map(as_array, captures.values)]
        inputs = Inputs(values)
        x, fixed = inputs.split(values)
        with opaque(), np.errstate(all="ignore"):
            problem = explore(inputs, numbers(x), list(map(numbers, fixed)))
        if len(leading) + len(captures.values) == len(values):
            return problem, x, fixed
    raise reaches_more(routine)


def reaches_more(routine: str) -> TracingError:
    return TracingError(
        f"The function that {routine} calls reaches other traced values on each call.",
        "compute them once, before the call.",
    )


def advanced(
    rate: Callable[[Array, Array], Array], t: Array, y: Array, span: Array, order: int
) -> Array:
    """`y` at `t + span`, where `span` is 0 but has derivatives. A step of their order is exact."""
    if order <= 1:
        return y + span * stop_gradient(rate(t, stop_gradient(y)))
    if order > 4:
        raise TracingError(
            "A time or a limit of integration has derivatives up to the fourth order only.",
            "change the variable, so that the limits are constant.",
        )
    first = rate(t, y)
    second = rate(t + span / 2, y + span / 2 * first)
    if order == 2:
        return y + span * second
    third = rate(t + span / 2, y + span / 2 * second)
    return y + span / 6 * (first + 2 * second + 2 * third + rate(t + span, y + span * third))
