"""The outcomes of a call's primitives. A body may keep state, so it must not run twice."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
import optree

from gradients import Op
from gradients.arrays import dtype_of, has_memory, is_inexact, shape_of

from ..codegen.passes.checks import OffPath
from ..core.trace import state
from ..core.tracer import detached


@contextmanager
def intercepting(run_primitive: Callable[..., Any] | None, kept: list[Any]) -> Iterator[None]:
    before = state.intercept, state.kept
    try:
        state.intercept, state.kept = run_primitive, kept
        yield
    finally:
        state.intercept, state.kept = before


class Ledger:
    """One call may start over several times. Each pass meets the same primitives in order."""

    def __init__(self) -> None:
        self.outcomes: list[Any] = []  # a result, or the exception that was raised
        self.kept: list[Any] = []  # by sealed rules
        self._calls: list[list[Any]] = []
        self._position = 0

    def new_pass(self) -> AbstractContextManager[None]:
        self._position = 0
        return intercepting(self._run, self.kept)

    def _run(self, op: Op, inputs: Any, attrs: dict[str, Any]) -> Any:
        i, call = self._position, optree.tree_leaves((op.name, tuple(inputs), attrs))
        # Kernels round differently, so on a knife edge a replay may have taken another branch.
        if i < len(self._calls) and not _is_same_call(self._calls[i], call):
            del self._calls[i:], self.outcomes[i:]
        if i == len(self.outcomes):
            self._calls.append([detached(x) for x in call])
            try:
                with intercepting(None, self.kept):
                    self.outcomes.append(op.impl(*inputs, **attrs))
            except Exception as error:
                self.outcomes.append(error)
        outcome = self.outcomes[i]
        self._position += 1
        if isinstance(outcome, Exception):
            raise outcome
        return optree.tree_map(detached, outcome)


def _is_same_call(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(_is_same_input, first, second))


def _is_same_input(x: Any, y: Any) -> bool:
    """Up to rounding. An object may have been made anew by each pass, so only its type counts."""
    if not has_memory(x) and not np.isscalar(x):
        return type(x) is type(y)
    if type(x) is not type(y) or shape_of(x) != shape_of(y):
        return False
    if not is_inexact(x):
        return bool(np.all(x == y))
    return bool(np.allclose(x, y, np.finfo(dtype_of(x)).eps ** 0.75, 0, equal_nan=True))


def _count(result: Any) -> int | None:
    return len(result) if type(result) is tuple else None


def through_ledger(op: Op, float_settings: dict[str, Any], recorded: Any) -> Op:
    """The primitive `op` as a replay calls it. It has given the `recorded` result."""
    count = _count(recorded)

    def impl(*inputs: Any, **attrs: Any) -> Any:
        assert state.intercept is not None
        with np.errstate(**float_settings):
            result = state.intercept(op, inputs, attrs)
        if _count(result) != count:
            raise OffPath
        return result

    return Op(op.name, impl, op.kind)
