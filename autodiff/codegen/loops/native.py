"""Running a routine."""

import ctypes
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...cpython.forks import COMPILING
from . import emission
from .steps import LoopRoutine

if TYPE_CHECKING:
    from ..cpu.machine import Code

_SIGNATURE = ctypes.PYFUNCTYPE(ctypes.c_int32, ctypes.py_object)  # it passes on a signal's error
_MOST_SPARE = 2**24  # numbers. Fresh pages would take as long to fault in as a loop takes to run
_spare: list[np.ndarray] = []


class LoopFailed(Exception):
    """A check has failed in native code, so only the Python can say what this call does."""

    why = "a loop meets an error, a tie or a derivative that only the Python can handle"


class StackFull(Exception):
    pass


@dataclass(slots=True)
class Stack:
    """What a forward routine pushes, for the backward one to pop. All are counted in numbers."""

    memory: np.ndarray
    capacity: int  # a turn may go past it, by a margin that the memory has
    height: int = 0

    @classmethod
    def new(cls, capacity: int, margin: int) -> "Stack":
        try:
            memory = _spare.pop()
        except IndexError:
            memory = np.empty(0)
        if len(memory) < capacity + margin:
            del memory
            memory = np.empty(capacity + margin)
        return cls(memory, capacity)

    def release(self) -> None:
        if len(self.memory) <= _MOST_SPARE:
            _spare[:] = [self.memory]
        del self.memory


def drop_spare_stack() -> None:
    _spare.clear()


@functools.lru_cache(maxsize=32)
def _compiled(source: str) -> "Code":
    with COMPILING:
        from ..cpu.machine import Code  # so that eager code never waits for LLVM to load
    return Code(source, optimised=True)


def _contiguous(x: Any, dtype: np.dtype) -> np.ndarray:
    is_ready = (
        type(x) is np.ndarray and x.dtype is dtype and x.flags.c_contiguous and x.flags.aligned
    )
    return x if is_ready else np.array(x, dtype, order="C")


class NativeRoutine:
    """A routine, which is compiled at its first call. `Unsupported` is raised before that."""

    def __init__(self, routine: LoopRoutine) -> None:
        self._inputs = [x.dtype for x in routine.inputs]
        self._constants = list(routine.constants.values())
        given = [*routine.inputs, *routine.constants, *routine.outputs]
        function = emission.RoutineSource(routine.body, given)
        self._source, self.margin = function.source, function.margin
        self._outputs, self._scratch = routine.outputs, function.scratch

    @functools.cached_property
    def _code(self) -> tuple["Code", Callable[..., int]]:
        code = _compiled(self._source)
        return code, _SIGNATURE(code.addresses["main"])

    def __call__(self, inputs: Sequence[object], stack: Stack | None = None) -> list[np.ndarray]:
        """The outputs, which are flat."""
        made = [np.empty(x.size, x.dtype) for x in (*self._outputs, *self._scratch)]
        marks = np.array((0, 0) if stack is None else (stack.height, stack.capacity), np.int64)
        given = map(_contiguous, inputs, self._inputs)
        memory = marks[2:] if stack is None else stack.memory
        status = self._code[1]([marks, memory, *given, *self._constants, *made])
        if status != emission.DONE:
            raise StackFull if status == emission.FULL else LoopFailed
        if stack is not None:
            stack.height = marks.item(0)
        return made[: len(self._outputs)]
