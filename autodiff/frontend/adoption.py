"""Writing a traced value into a plain array that only one variable holds, such as `u0.copy()`.

A plain array cannot take a derivative. But if nothing else can see it, the variable may be
rebound to a buffer with the same contents, and no one can tell. Reference counts prove that.
"""

import functools
import inspect
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from gradients.arrays import Array

from ..core.tracer import Tracer, detached
from . import bytecode
from .assignment import setitem

_QUIET_NAN = {4: 0x7FC00000, 8: 0x7FF8000000000000}  # by item size; the low bits are free
_MOST_MARKS = {4: 2**22 - 1, 8: 2**51 - 1}


def holders(holder: Any, place: Any, frame: FrameType) -> int:
    """References to `holder[place]`, up to a constant. The copy in `f_locals` does not count."""
    variables = frame.f_locals
    is_copy = type(variables) is dict and frame.f_code.co_flags & inspect.CO_OPTIMIZED
    copies = sum(x is holder[place] for x in variables.values()) if is_copy else 0
    return sys.getrefcount(holder[place]) - copies


class _Probe:
    """Measures the counts for an array with one holder, since they vary with the interpreter."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> int:
        return holders(inputs, 0, sys._getframe(1))

    def __float__(self) -> float:
        return float(holders([sys._getframe(1).f_locals["a"]], 0, sys._getframe(1)))

    def measure(self) -> tuple[Any, int]:
        a: Any = np.zeros(1)
        a[0] = self
        in_subscript = int(a[0])
        a += self
        return a, in_subscript


_ONE_IN_OPERATOR, _ONE_IN_SUBSCRIPT = _Probe().measure()


def _can_become_buffer(a: Any) -> bool:
    return (
        type(a) is np.ndarray and a.dtype.char in "fdFD" and a.dtype.isnative and a.flags.writeable
    )


def may_rebind(inputs: tuple[Any, ...], frame: FrameType) -> bool:
    """Whether `frame` runs `inputs[0] += ...`, and storing a new array there would do as well."""
    instruction = bytecode.running(frame)
    if instruction.opname != "BINARY_OP" or "=" not in instruction.argrepr:
        return False
    if not _can_become_buffer(inputs[0]):
        return False
    count = holders(inputs, 0, frame)
    # With no holder it is the part in `a[key] += x`, and the store that follows decides.
    return count < _ONE_IN_OPERATOR or (count == _ONE_IN_OPERATOR and inputs[0].flags.owndata)


class Adoption:
    """One `a[key] = value`, of which NumPy tells the value only that it wants its numbers.

    It gets numbered NaNs instead. One instruction later, their places show where each entry went.
    """

    def __init__(self, frame: FrameType, target: np.ndarray, rebind: Callable[[Any], None]) -> None:
        self._target, self._rebind = target, rebind
        self._bits = self._as_bits(target).copy()
        self._values: list[Array] = []
        self._count = 0
        self._before = sys.gettrace(), frame.f_trace, frame.f_trace_opcodes
        frame.f_trace, frame.f_trace_opcodes = self._finish, True
        sys.settrace(_ignore)

    @staticmethod
    def _as_bits(a: np.ndarray) -> np.ndarray:
        return a.real.view(f"i{a.real.itemsize}")

    def marks(self, x: Tracer) -> np.ndarray:
        size = self._target.real.itemsize
        numbers = np.arange(self._count + 1, self._count + x.size + 1, dtype=f"i{size}")
        self._values.append(detached(x))
        self._count += x.size
        return (numbers | _QUIET_NAN[size]).view(f"f{size}").reshape(x.shape)

    def _finish(self, frame: FrameType, event: str, _: Any) -> Any:
        sys.settrace(self._before[0])
        frame.f_trace, frame.f_trace_opcodes = self._before[1:]
        bits = self._as_bits(self._target)
        numbers = bits ^ _QUIET_NAN[bits.itemsize]
        is_mark = (bits != self._bits) & (numbers > 0) & (numbers <= self._count)
        if is_mark.any():
            self._target[is_mark] = 0
            buffer = Tracer(None, self._target)
            entries = np.concatenate([x.reshape(-1) for x in self._values])
            setitem(buffer, is_mark if bits.ndim else ..., entries[numbers[is_mark] - 1])
            self._rebind(buffer)
        return frame.f_trace


def _ignore(frame: FrameType, event: str, argument: Any) -> None:
    """A frame's own trace function is called only while the thread has one."""


def marks_for(x: Tracer, frame: FrameType) -> np.ndarray | None:
    """What NumPy should store for `x`, if `frame` assigns it into an array that can be rebound."""
    adoption = getattr(frame.f_trace, "__self__", None)
    if not isinstance(adoption, Adoption):
        adoption = _begin(x, frame)
    return None if adoption is None else adoption.marks(x)


def _begin(x: Tracer, frame: FrameType) -> Adoption | None:
    store = bytecode.running(frame)
    if store.opname not in bytecode.SUBSCRIPT_STORES or x.dtype.kind not in "fc":
        return None
    names = bytecode.leading_names(bytecode.instructions(frame.f_code), store)
    variables = frame.f_locals
    for name in names[:-1]:
        variables = getattr(variables.get(name), "__dict__", {})
    found: list[Any] = [variables.get(names[-1]) if names else None]
    if not _can_become_buffer(found[0]) or not found[0].flags.owndata:
        return None
    if (
        holders(found, 0, frame) != _ONE_IN_SUBSCRIPT
        or x.size > _MOST_MARKS[found[0].real.itemsize]
    ):
        return None
    return Adoption(frame, found[0], functools.partial(_rebind, frame, variables, names))


def _rebind(frame: FrameType, variables: Any, names: list[str], buffer: Tracer) -> None:
    """A trace function's changes to `f_locals` reach the variables."""
    (variables if names[1:] else frame.f_locals)[names[-1]] = buffer
