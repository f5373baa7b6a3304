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

from ..core.callsite import describe
from ..core.errors import TracingError
from ..core.tracer import Tracer, detached
from . import bytecode
from .assignment import setitem
from .operands import has_own_memory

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

    def measure(self) -> tuple[int, Any]:
        a: Any = np.zeros(1)
        at_rest = holders([a], 0, sys._getframe())
        a += self
        return at_rest, a


_ONE, _ONE_IN_OPERATOR = _Probe().measure()


def plain_write_error(line: str | None = None) -> TracingError:
    return TracingError(
        "A traced value was written into a plain array, which cannot hold its derivative.",
        "make the array inside the function, with np.zeros(shape) or np.array(a).",
        line,
    )


def _is_own_variable(frame: FrameType, name: str) -> bool:
    """A global or a variable of an enclosing function outlives the call, so it is left alone."""
    code = frame.f_code
    is_function = code.co_flags & inspect.CO_OPTIMIZED
    return not is_function or name in code.co_varnames or name in code.co_cellvars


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
    names = bytecode.leading_names(bytecode.instructions(frame.f_code), instruction)
    if len(names) == 1 and not _is_own_variable(frame, names[0]):
        return False
    count = holders(inputs, 0, frame)
    # With no holder it is the part in `a[key] += x`, and the store that follows decides.
    return count < _ONE_IN_OPERATOR or (count == _ONE_IN_OPERATOR and has_own_memory(inputs[0]))


class Adoption:
    """One `a[key] = value`, of which NumPy tells the value only that it wants its numbers.

    It gets numbered NaNs instead. One instruction later, their places show where each entry went.
    """

    def __init__(self, frame: FrameType, target: np.ndarray, rebind: Callable[[Any], None]) -> None:
        self._target, self._rebind, self._offset = target, rebind, frame.f_lasti
        self._original = target.copy()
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

    def _finish(self, frame: FrameType, event: str, argument: Any) -> Any:
        sys.settrace(self._before[0])
        frame.f_trace, frame.f_trace_opcodes = self._before[1:]
        is_unshared = holders(vars(self), "_target", frame) == _ONE and has_own_memory(self._target)
        bits = self._as_bits(self._target)
        numbers = bits ^ _QUIET_NAN[bits.itemsize]
        is_mark = (bits != self._as_bits(self._original)) & (numbers > 0) & (numbers <= self._count)
        if is_mark.any():
            self._target[is_mark] = self._original[is_mark]
            if not is_unshared:
                raise plain_write_error(describe(frame.f_code, self._offset))
            buffer = Tracer(None, self._target)
            entries = np.concatenate([x.reshape(-1) for x in self._values])
            setitem(buffer, is_mark if bits.ndim else ..., entries[numbers[is_mark] - 1])
            self._rebind(buffer)
        is_awaited = frame.f_trace is not None and (event != "opcode" or frame.f_trace_opcodes)
        return self._before[1](frame, event, argument) if is_awaited else None  # a debugger's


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
    if not names or (len(names) == 1 and not _is_own_variable(frame, names[0])):
        return None
    variables = frame.f_locals
    for name in names[:-1]:
        variables = getattr(variables.get(name), "__dict__", {})
    found: list[Any] = [variables.get(names[-1])]
    if not _can_become_buffer(found[0]):
        return None
    # The interpreter holds it too, and NumPy may hold a view. The exact count comes afterwards.
    if holders(found, 0, frame) > _ONE + 2 or found[0].size > _MOST_MARKS[found[0].real.itemsize]:
        return None
    return Adoption(frame, found[0], functools.partial(_rebind, frame, variables, names))


def _rebind(frame: FrameType, variables: Any, names: list[str], buffer: Tracer) -> None:
    """A trace function's changes to `f_locals` reach the variables."""
    (variables if names[1:] else frame.f_locals)[names[-1]] = buffer
