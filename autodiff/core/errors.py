"""The engine's errors. Each states the problem, the user's line and the fix."""

from typing import Any

from ..cpython.callsite import user_line


class AutodiffError(Exception):
    """Base of every error that the engine raises."""

    def __init__(self, problem: str, fix: str = "", line: str | None = None) -> None:
        self.problem, self.fix, self.line = problem, fix, line or user_line()
        super().__init__(f"{problem}\n  at {self.line}" + (f"\n  Fix: {fix}" if fix else ""))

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
