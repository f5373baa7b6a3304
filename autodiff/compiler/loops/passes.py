"""Running a routine's forward and backward passes, with a stack that stays within a budget."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from gradients.arrays import Array

from ...codegen.loops.native import NativeRoutine, Stack, StackFull
from ...codegen.loops.steps import LoopRoutine, total_of
from .adjoints import with_adjoints
from .segments import in_segments
from .undoing import worth_undoing

Backward = Callable[[Sequence[Array], Sequence[Array]], list[np.ndarray]]
BUDGET = 2**29  # bytes
_FIRST_STACK = 2**12  # numbers
_SHARES = (1, 8)  # of the budget, for segments. What a turn keeps can only be estimated


class Passes:
    """With a `level` of 1 or more, the loops are cut in segments. The last level has no limit."""

    def __init__(
        self,
        routine: LoopRoutine,
        wanted: Sequence[bool],
        seeded: Sequence[bool],
        is_careful: bool = False,
        level: int = 0,
    ) -> None:
        self._arguments, self._level = (routine, wanted, seeded, is_careful), level
        budget, found = BUDGET // 8, with_adjoints(*self._arguments)
        if level:
            cut = in_segments(routine, found.pushes, budget, _SHARES[level - 1])
            found = with_adjoints(cut, wanted, seeded, is_careful)
        elif undone := worth_undoing(found.forward.body):
            found = with_adjoints(*self._arguments, undone)
        self._forward, self._backward = NativeRoutine(found.forward), NativeRoutine(found.backward)
        self._margin = max(self._forward.margin, self._backward.margin)
        least = total_of(found.forward.body, "push", counts_branches=False)
        self._limit = np.inf if level == len(_SHARES) else max(budget, 4 * least if level else 0)
        self._capacity = budget if level else least + least // 64 + _FIRST_STACK
        self._next: Passes | None = None

    def _grown(self) -> "Passes":
        """After the stack was full."""
        if self._capacity >= self._limit:
            self._next = self._next or Passes(*self._arguments, self._level + 1)
            return self._next
        self._capacity = int(min((2 if self._level else 4) * self._capacity, self._limit))
        return self

    def forward(self, inputs: Sequence[Array]) -> tuple[list[np.ndarray], Backward]:
        """The outputs, and a function of the inputs and the seeds that may be called once."""
        if self._next is not None or self._capacity > self._limit:
            return self._grown().forward(inputs)
        try:
            outputs = self._forward(inputs, stack := Stack.new(self._capacity, self._margin))
        except StackFull:
            del stack
        else:
            if not self._level and self._capacity > 1.5 * stack.height + _FIRST_STACK:
                self._capacity = stack.height * 5 // 4 + _FIRST_STACK
            return outputs, functools.partial(self.backward, stack)
        return self._grown().forward(inputs)

    def backward(
        self, stack: Stack, inputs: Sequence[Array], seeds: Sequence[Array]
    ) -> list[np.ndarray]:
        try:
            return self._backward((*inputs, *seeds), stack)
        except StackFull:  # which a segment's second run can cause
            pass
        finally:
            stack.release()
        return self._grown().forward(inputs)[1](inputs, seeds)
