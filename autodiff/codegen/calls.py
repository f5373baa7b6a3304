"""The Python side of a run: handing stored values to library calls and to the caller."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gradients import donation
from gradients.arrays import Array, shape_of

from .backend import Backend, Slots
from .kernels import Operand
from .memory import ARENA, Memory, is_whole
from .passes.checks import OffPath
from .values import Value

Reader = Callable[[Slots], Any]
_NUMBERS = (bool, int, float, complex)
_SCALARS = (np.generic, *_NUMBERS)


def reader(x: Value, form: type | None, memory: Memory, backend: Backend) -> Reader:
    """Gives `x` as the type `form`. An array is no copy."""
    slot, offset = memory.address(*Operand.of(x))
    read: Reader = operator.itemgetter(slot)
    if slot == ARENA or x.kind == "view":
        view, shape, dtype = backend.view, x.shape, x.dtype
        strides = tuple(stride * dtype.itemsize for stride in x.layout.strides)
        read = lambda slots: view(slots[slot], shape, dtype, offset, strides)
    if form is None or x.shape:
        return read
    if form in _NUMBERS or issubclass(form, np.generic):
        return lambda slots: form(_scalar(read(slots)))
    return (lambda slots: np.asarray(read(slots))) if form is np.ndarray else read


def _scalar(x: Any) -> Any:
    return x[()] if type(x) is np.ndarray else x


def result_reader(
    x: Value, form: type, memory: Memory, backend: Backend, taken: set[Value]
) -> Reader:
    """Gives an output that shares no memory. `taken` holds the arrays already given away."""
    read, owner = reader(x, form, memory, backend), memory.owner(x.base)
    if not hasattr(form, "flags") or issubclass(form, np.generic):
        return read
    is_own = (
        owner.kind == "call"
        or owner in memory.in_place
        or memory.address(owner, 0).slot in memory.fresh
    )
    if is_own and is_whole(x) and owner not in taken:
        taken.add(owner)
        return read
    return lambda slots: read(slots).copy()


def call_step(value: Value, memory: Memory, backend: Backend) -> Callable[[Slots], None]:
    function, shape, dtype = value.attr.function, value.shape, value.dtype
    readers = [reader(x, form, memory, backend) for x, form in zip(value.args, value.attr.forms)]
    slot = memory.address(value, 0).slot
    is_host = backend.xp is np

    def write(slots: Slots) -> None:
        args = [read(slots) for read in readers]
        result = donation.giving_up([id(args[0])], function, *args)
        if result is not args[0]:
            args[0][...] = result

    def call(slots: Slots) -> None:
        args = [read(slots) for read in readers]
        result = function(*args)
        if type(result) is np.ndarray and result.shape == shape and result.dtype == dtype:
            slots[slot] = _owned(result, args)
            return
        if type(result) is tuple:
            slots[slot] = tuple(_owned(y, args) for y in result)
            return
        if shape_of(result) != shape or getattr(result, "dtype", dtype) != dtype:
            raise OffPath
        if type(result) in _NUMBERS and np.dtype(type(result)) != dtype:
            raise OffPath
        if type(result) is int and not -(2**63) <= result < 2**63:
            raise OffPath
        is_scalar = is_host and isinstance(result, _SCALARS)
        slots[slot] = np.asarray(result) if is_scalar else _owned(result, args)

    return write if value.overwrites else call


def _owned(result: Array, args: list[Any]) -> Array:
    """An array in C order that can outlive the arguments, and be overwritten."""
    if not hasattr(result, "flags") or isinstance(result, np.generic):
        return result
    flags = result.flags
    is_own = flags.owndata and flags.c_contiguous and id(result) not in map(id, args)
    return result if is_own else result.copy()
