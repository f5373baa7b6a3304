"""Which of a solver's calls must be traced, because the function may keep what it computes.

Most calls run on plain numbers. A cache that one of those filled would later hand out a constant.
"""

import contextlib
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import optree

from gradients import Op

from ..core.errors import TracingError
from ..core.trace import Trace
from ..core.tracer import detached
from ..transforms.callbacks.callback import Callback
from ..transforms.callbacks.paths import SAME_VALUE
from ..transforms.callbacks.recording import Captures
from ..transforms.callbacks.surroundings import Process, witnessed
from .reaching import seeing_numpy

_MOST_IDLE = 8  # paths that fill no cache, after which the others are taken to fill none either


class CacheWatch:
    """Traces the first call along each path through `function`, until it `is_done`."""

    def __init__(self, function: Callable[..., Any], traces: Collection[Trace]) -> None:
        self._function, self._traces, self._captures = function, traces, Captures()
        self._callback = Callback(self._without_result, self._captures)
        self._follow = self._callback.given([])
        self._captures.is_open, self._fillings, self.is_done = False, 0, False

    def _without_result(self, *args: Any) -> tuple[()]:
        self._function(*args)
        return ()

    def _has_path(self, args: Sequence[Any]) -> bool:
        """An error is left to the function itself, or to the derivative if that needs the path."""
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            self._follow(*args)
            return True
        return False

    def is_new(self, args: Sequence[Any]) -> bool:
        return not self.is_done and not self._has_path(args)

    def traced(self, args: Sequence[Any]) -> Any:
        """The function's result at a new point."""
        before = [x.copy() if type(x) is np.ndarray else x for x in args]  # it may write to them
        result, work = self._counted(args)
        result = optree.tree_map(detached, result)  # or reuse its result
        purposes = self._learnt(before)
        if purposes and self._counted(before)[1] < work:
            self._fillings += 1
            if self._fillings > 2 and purposes - {"bool", "int"}:
                raise TracingError(
                    "The function that the solver calls caches traced values by its argument.",
                    "take that cache out, or cache only what has no derivative.",
                )
        self.is_done = not purposes or len(self._callback.paths) - self._fillings >= _MOST_IDLE
        return result

    def _learnt(self, args: Sequence[Any]) -> set[str]:
        """Records the path at `args`, and says what it needs plain numbers for."""
        if not all(isinstance(x, np.ndarray | np.number | float | int | complex) for x in args):
            return set()
        self._captures.is_open = True
        has_path = self._has_path(args)
        self._captures.is_open = False
        checks = self._callback.paths[-1].checks if has_path and self._callback.paths else []
        return {node.attrs["purpose"] for node in checks if node.op is SAME_VALUE}

    def _counted(self, args: Sequence[Any]) -> tuple[Any, int]:
        """With the number of ops on traced values."""
        count = 0

        def witness(process: Process, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
            nonlocal count
            count += 1
            return process(op, args, attrs)

        with seeing_numpy(as_it_is=False), witnessed(self._traces, witness):
            return self._function(*args), count
