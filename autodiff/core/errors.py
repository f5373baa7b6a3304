"""The engine's errors. Each states the problem, the user's line and the fix."""

from typing import Any

import optree

from gradients.arrays import Traced

from ..cpython.callsite import engine_frames, user_line
from .threads import state


class AutodiffError(Exception):
    """Base of every error that the engine raises."""

    is_refusal = True  # plain code would have gone on, so the traces must remember this

    def __init__(self, problem: str, fix: str = "", line: str | None = None) -> None:
        self.problem, self.fix, self.line = problem, fix, line or user_line()
        super().__init__(f"{problem}\n  at {self.line}" + (f"\n  Fix: {fix}" if fix else ""))
        if self.is_refusal:
            for trace in state.open or _traces_in_use():
                trace.refusals += (self,)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problem, self.fix, self.line)


class TracingError(AutodiffError, TypeError):
    """A traced value went where its derivative cannot follow."""


class NoGradientError(AutodiffError, TypeError):
    """A function, a keyword or an op has no derivative rule."""


class ArgumentError(AutodiffError, TypeError, ValueError):
    """An argument or a result has the wrong type, shape or nesting."""


class RuleError(AutodiffError, ValueError):
    """A gradient rule is registered twice, or returned something that does not fit."""


class TapeError(AutodiffError, ValueError):
    """A tape was asked for something that it does not hold."""

    is_refusal = False


def _traces_in_use() -> set[Any]:
    """In a thread that opened none, those of the values that the engine was handed."""
    variables = [list(frame.f_locals.values()) for frame in engine_frames()]
    leaves = optree.tree_leaves(variables)
    return {trace for x in leaves if isinstance(x, Traced) for trace in x.traces()}
