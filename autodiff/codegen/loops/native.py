"""Running a routine."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..cpu.machine import Code
from . import emission
from .steps import Routine

_SIGNATURE = ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)  # it passes on a signal's error
_FIRST_STACK = 2**17


class LoopFailed(Exception):
    """A check has failed in native code, so only the Python can say what this call does."""

    why = "a loop meets an error, a tie or a derivative that only the Python can handle"


class Stack(NamedTuple):
    """What a forward routine has pushed, for the backward one to pop."""

    memory: np.ndarray
    top: int


@functools.lru_cache(maxsize=32)
def _compiled(source: str) -> Code:
    return Code(source, optimised=True)


class Native:
    """A routine, which is compiled at its first call. `Unsupported` is raised before that."""

    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        declarations: dict[str, None] = {}
        given = [*routine.inputs, *routine.constants, *routine.outputs]
        function = emission.Function("main", routine.body, given, declarations)
        self._source = emission.module([function], declarations)
        self._scratch, self._margin = function.scratch, function.margin
        self._capacity = _FIRST_STACK if self._margin else 0

    @functools.cached_property
    def _code(self) -> tuple[Code, Callable[..., int]]:
        code = _compiled(self._source)
        return code, _SIGNATURE(code.addresses["main"])

    def __call__(
        self, inputs: Sequence[object], stack: Stack | None = None
    ) -> tuple[list[np.ndarray], Stack]:
        """The outputs, which are flat, and the stack. It pops from `stack`, if that is given."""
        routine = self.routine
        arrays = [np.require(x, b.dtype, ["C", "A"]) for x, b in zip(inputs, routine.inputs)]
        arrays += routine.constants.values()
        made = [np.empty(b.size, b.dtype) for b in (*routine.outputs, *self._scratch)]
        addresses = [x.__array_interface__["data"][0] for x in (*arrays, *made)]
        while True:
            capacity = self._capacity
            memory = np.empty(capacity + self._margin) if stack is None else stack.memory
            start = memory.__array_interface__["data"][0]
            table = (ctypes.c_void_p * (2 + len(addresses)))(
                stack.top if stack else start, start + 8 * capacity, *addresses
            )
            status = self._code[1](table)
            if status == emission.DONE:
                if stack is None:  # the next call is likely to need about as much
                    self._capacity = (table[0] - start) // 8 * 5 // 4 + 1024
                return made[: len(routine.outputs)], Stack(memory, table[0] or 0)
            if status != emission.FULL:
                raise LoopFailed
            self._capacity = max(8 * capacity, _FIRST_STACK)
            del memory
