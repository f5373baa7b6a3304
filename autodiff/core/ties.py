"""Branches that are taken only because a differentiated value equals something exactly.

`if r == 0: return 10.0` has the value of the function, but not its slope. So the result of such a
test remembers its ties, and a branch on it tells the trace, which sees whether a move breaks them.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os.path import basename, dirname
from sys import _getframe
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

import gradients
from gradients import OPS, Op
from gradients.arrays import Array, filled, is_inexact, shape_of
from gradients.op import named
from gradients.steps import cast_to_exact

from ..cpython import branches
from ..cpython.callsite import describe, is_internal
from .errors import TracingError
from .outcomes import differences, equal_values
from .threads import state
from .trace import Trace
from .tracer import NO_ATTRS, Tracer, bind, detached, for_any_example, is_differentiated, peek

EQUAL, UNEQUAL = OPS["Equal"], OPS["NotEqual"]
# These ask whether a number is 0.
_ZERO_TESTS = named("Any", "All", "LogicalAnd", "LogicalOr", "LogicalXor", "LogicalNot", "Sign")
TESTS = _ZERO_TESTS | {EQUAL, UNEQUAL, cast_to_exact}
_FOLLOWED = named(
    "Any", "All", "Sum", "Mean", "CastToExact", "Index", "Reshape", "Transpose", "Copy"
)

_RULES = dirname(gradients.__file__)
# Frames in these folders and files ask on behalf of their caller.
_PASSING_ON = ("dispatch", "core", "standins", "storage", "methods.py")
_OP_CALL = Op.__call__.__code__


@dataclass(eq=False, slots=True)
class Tie:
    """Two sides, of which one at least is the trace's, and where they are equal."""

    left: Array
    right: Array
    where: Array
    is_noted: bool = False  # whether a branch has hung on it
    # The results of that branch's arms, if they are equal. Breaking the tie must break these too.
    results: "tuple[Tie, ...] | None" = None
    is_test: bool = True  # if not, only the slopes count, and no square that is 0


class Tied(NamedTuple):
    """The link of a test's result: what it would be if its ties were broken."""

    untied: Array
    ties: tuple[Tie, ...]


@functools.cache
def _passes_on(filename: str) -> bool:
    return basename(dirname(filename)) in _PASSING_ON or basename(filename) in _PASSING_ON


def _asker() -> FrameType:
    frame = _getframe(1)
    while frame.f_back is not None and is_internal[name := frame.f_code.co_filename]:
        if frame.f_code is not _OP_CALL and not _passes_on(name):
            break
        frame = frame.f_back
    return frame


class TieTrace(Trace):
    """Follows the results of tests on the values of `main`, until they meet a derivative."""

    def __init__(self, main: "DifferentiatingTrace") -> None:
        self.main = main

    level = property(lambda self: self.main.level + 0.25)  # type: ignore[assignment]
    is_open = property(lambda self: self.main.is_open)  # type: ignore[assignment]
    active = property(lambda self: self.main.active)  # type: ignore[assignment]

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        links = [x.link if isinstance(x, Tracer) and self._owns(x) else None for x in args]
        y = bind(op, [x if link is None else x.held for x, link in zip(args, links)], attrs)
        is_followed = op.ufunc is not None or (op in _FOLLOWED and len(args) == 1)
        if not is_followed or type(y) is tuple or (is_inexact(y) and not self._is_share(y)):
            return y
        others = [x if link is None else link.untied for x, link in zip(args, links)]
        untied = bind(op, others, attrs)
        if isinstance(y, Tracer) and self._owns(y):  # another operand was a float that ties
            links.append(y.link)
            y, untied = y.held, untied.link.untied if isinstance(untied, Tracer) else untied
        ties = {tie: None for link in links if link is not None for tie in link.ties}
        return Tracer(self, y, Tied(untied, tuple(ties)))

    def _is_share(self, y: Array) -> bool:
        """A float that is one number with no derivative, as `np.mean(w == 0)` is."""
        return not shape_of(y) and not is_differentiated(y)

    def _owns(self, x: Tracer) -> bool:
        return type(x.owner) is TieTrace and x.owner.main is self.main

    def release(self, tracer: Tracer[Tied], purpose: str) -> None:
        frame = _asker()
        is_choice = purpose in ("bool", "int") and tracer.dtype == bool
        if not is_choice or _is_engines(frame):
            return
        value, (untied, ties) = tracer.held, tracer.link
        if not for_any_example(value != untied) or branches.other_way_raises(frame, bool(value)):
            return
        if (results := self._results(frame)) == ():
            return
        for tie in ties:
            if not tie.is_noted:
                tie.is_noted = results is None
                noted = replace(tie, results=results)
                self.main.note_tie(noted, describe(frame.f_code, frame.f_lasti))

    def _results(self, frame: FrameType) -> tuple[Tie, ...] | None:
        if (arms := branches.arms(frame)) is None or (pairs := differences(arms, frame)) is None:
            return None
        if not pairs:
            return ()
        # Equal slopes say nothing of the curvature.
        is_first_order = [trace for trace in state.open if trace.differentiates] == [self.main]
        if not is_first_order or (values := equal_values(pairs, frame)) is None:
            return None
        is_own = lambda x: isinstance(x, Tracer) and x.owner is self.main
        moving = [(_kept(a), _kept(b)) for a, b in values if is_own(a) or is_own(b)]
        everywhere = lambda x: filled(True, x.shape, bool, x)
        return tuple(Tie(a, b, everywhere(a if is_own(a) else b), is_test=False) for a, b in moving)


def _kept(x: Array) -> Array:
    return detached(x) if isinstance(x, Tracer) else x


def _is_engines(frame: FrameType) -> bool:
    """NumPy's own Python takes shortcuts as a user's does. The engine's does not."""
    name = frame.f_code.co_filename
    return is_internal[name] and not name.startswith(dirname(np.__file__))


class DifferentiatingTrace(Trace):
    """Base of both modes: a value that carries a derivative hands out no numbers."""

    differentiates = True

    def release(self, tracer: Tracer, purpose: str) -> None:
        if purpose not in ("bool", "int", "text"):
            raise TracingError(
                f"A traced value was converted to a plain {purpose}, which would lose its "
                "derivative.",
                "pass ad.stop_gradient(x) if no derivative is wanted, or wrap the step in "
                "@ad.primitive and register its gradient.",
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
            left, right = args
            if left is right or _is_nowhere(where := y if op is EQUAL else ~y):
                return y
            sides = [(left, right, where)]
        elif op is cast_to_exact and y.dtype != bool:
            return y
        else:
            own = [x for x, value in zip(args, values) if x is not value]
            sides = [(x, 0, bind(EQUAL, (x.held, 0), NO_ATTRS)) for x in own]
            if all(_is_nowhere(where) for *_, where in sides):
                return y
        if _asker().f_code.co_filename.startswith(_RULES):
            return y
        if op is EQUAL or op is UNEQUAL:
            untied = y & False if op is EQUAL else y | True
        else:
            moved = [v if x is v else v + (v == 0) for x, v in zip(args, values)]
            untied = bind(op, moved, attrs)
        ties = tuple(Tie(_kept(a), _kept(b), detached(where)) for a, b, where in sides)
        return Tracer(TieTrace(self), y, Tied(untied, ties))


def _is_nowhere(mask: Array) -> bool:
    numbers = peek(mask)
    return numbers is not None and not numbers.any()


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
