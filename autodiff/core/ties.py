"""Branches that are taken only because a differentiated value equals something exactly.

`if r == 0: return 10.0` has the value of the function, but not its slope. So the result of such a
test remembers its ties, and a branch on it tells the trace, which sees whether a move breaks them.
"""

from collections.abc import Sequence
from os.path import basename, dirname
from sys import _getframe
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

import gradients
from gradients import OPS, Op
from gradients.arrays import Array, is_inexact
from gradients.reductions import all_, any_, sum_
from gradients.steps import cast_to_exact

from ..cpython import branches
from ..cpython.callsite import describe, is_internal
from .errors import TracingError
from .trace import Trace
from .tracer import NO_ATTRS, Tracer, bind, detached, for_any_example, peek

EQUAL, UNEQUAL = OPS["Equal"], OPS["NotEqual"]
# They read a number as a truth value, which is a test against 0.
_LOGICAL = {any_, all_, *(OPS[f"Logical{name}"] for name in ("And", "Or", "Xor", "Not"))}
TESTS = frozenset([EQUAL, UNEQUAL, *_LOGICAL])

_RULES = dirname(gradients.__file__)
_PASSING_ON = ("dispatch", "core", "standins")  # their frames ask on behalf of a caller
_OP_CALL = Op.__call__.__code__


class Tie(NamedTuple):
    """Two sides, of which one at least is the trace's, and where they are equal."""

    left: Array
    right: Array
    where: Array


class Tied(NamedTuple):
    """The link of a test's result: what it would be if its ties were broken."""

    untied: Array
    ties: tuple[Tie, ...]


def _asker() -> FrameType:
    frame = _getframe(1)
    while frame.f_back is not None and is_internal[name := frame.f_code.co_filename]:
        if frame.f_code is not _OP_CALL and basename(dirname(name)) not in _PASSING_ON:
            break
        frame = frame.f_back
    return frame


class TieTrace(Trace):
    """Follows the results of tests on the values of `main`, for as long as they are no floats."""

    def __init__(self, main: "DifferentiatingTrace") -> None:
        self.main = main

    level = property(lambda self: self.main.level + 0.25)  # type: ignore[assignment]
    active = property(lambda self: self.main.active)  # type: ignore[assignment]

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        links = [x.link if isinstance(x, Tracer) and self._owns(x) else None for x in args]
        y = bind(op, [x if link is None else x.held for x, link in zip(args, links)], attrs)
        is_pointwise = op.ufunc is not None or op in (any_, all_, sum_, cast_to_exact)
        if not is_pointwise or type(y) is tuple or is_inexact(y):
            return y
        others = [x if link is None else link.untied for x, link in zip(args, links)]
        untied = bind(op, others, attrs)
        if isinstance(y, Tracer) and self._owns(y):  # another operand was a float that ties
            links.append(y.link)
            y, untied = y.held, untied.link.untied if isinstance(untied, Tracer) else untied
        ties = {id(tie): tie for link in links if link is not None for tie in link.ties}
        return Tracer(self, y, Tied(untied, tuple(ties.values())))

    def _owns(self, x: Tracer) -> bool:
        return type(x.owner) is TieTrace and x.owner.main is self.main

    def release(self, tracer: Tracer[Tied], purpose: str) -> None:
        frame = _asker()
        if purpose != "bool" or is_internal[frame.f_code.co_filename] and _is_ours(frame):
            return
        value, (untied, ties) = tracer.held, tracer.link
        if for_any_example(value != untied) and not branches.other_way_raises(frame, bool(value)):
            for tie in ties:
                self.main.note_tie(tie, describe(frame.f_code, frame.f_lasti))


def _is_ours(frame: FrameType) -> bool:
    """NumPy's own Python takes shortcuts as a user's does. The engine's does not."""
    return not frame.f_code.co_filename.startswith(dirname(np.__file__))


class DifferentiatingTrace(Trace):
    """Base of both modes: a value that carries a derivative hands out no numbers."""

    differentiates = True

    def release(self, tracer: Tracer, purpose: str) -> None:
        if purpose not in ("bool", "int", "text"):
            raise TracingError(
                f"A traced value was converted to a plain {purpose}, which would lose its "
                "derivative. The math module, compiled code, and writing into an array that "
                "was made before the call all do this.",
                "use np.exp for math.exp; make the buffer inside the function (np.zeros, or "
                "np.array(a) for a.copy()); use a @ x for a.dot(x); wrap compiled code in "
                "@ad.primitive; or pass ad.stop_gradient(x) if no derivative is wanted.",
            )

    def note_tie(self, tie: Tie, line: str) -> None:
        """A branch at `line` has hung on `tie`."""
        raise NotImplementedError

    def tested(
        self, op: Op, args: Sequence[Any], values: Sequence[Any], attrs: dict[str, Any]
    ) -> Array:
        """The result of one of `TESTS`. `values` are `args` without this trace."""
        y = bind(op, values, attrs)
        if op is EQUAL or op is UNEQUAL:
            if args[0] is args[1]:
                return y
            numbers = peek(y)
            if numbers is not None and not (numbers.any() if op is EQUAL else not numbers.all()):
                return y
        if _asker().f_code.co_filename.startswith(_RULES):
            return y
        if op is EQUAL or op is UNEQUAL:
            where = y if op is EQUAL else ~y
            left, right = [detached(x) if isinstance(x, Tracer) else x for x in args]
            ties, untied = (
                [Tie(left, right, detached(where))],
                y & False if op is EQUAL else y | True,
            )
        else:
            own = {i: x for i, x in enumerate(args) if x is not values[i]}
            ties = [Tie(detached(x), 0, bind(EQUAL, (x.held, 0), NO_ATTRS)) for x in own.values()]
            if all((at := peek(tie.where)) is not None and not at.any() for tie in ties):
                return y
            moved = [(x == x) | True if i in own else x for i, x in enumerate(values)]
            untied = bind(op, moved, attrs)
        return Tracer(TieTrace(self), y, Tied(untied, tuple(ties)))


def tie_error(line: str) -> TracingError:
    return TracingError(
        "A branch was taken only because a differentiated value equals something exactly. A small "
        "move of the inputs would take the other, so this one's derivative is not the function's.",
        "use one formula on both sides, or a series near that point, or start away from it. If "
        "this branch has the derivative that you want, test ad.stop_gradient(x) in place of x.",
        line,
    )


def noise_level(dtype: np.dtype) -> float:
    """The share of a derivative below which a difference counts as rounding, or as converged."""
    return float(np.finfo(dtype).eps) ** 0.4


def least_slope(dtype: np.dtype) -> float:
    """Below this, no small move changes a value of size 1: a sigmoid has saturated, say."""
    return 100 * float(np.finfo(dtype).eps)
