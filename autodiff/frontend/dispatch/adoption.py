"""Writing a traced value into a plain array that only local variables hold, such as `u0.copy()`.

A plain array cannot take a derivative. But if nothing else can see it, the variables may be
rebound to a buffer with the same contents, and no one can tell. Reference counts prove that.
"""

import inspect
import sys
from traceback import walk_stack
from types import FrameType
from typing import Any

import numpy as np
import optree

from gradients.arrays import Array

from ...core.errors import TracingError
from ...core.members import layouts
from ...core.refusals import compiled_step_fix
from ...core.threads import state
from ...core.tracer import Tracer, detached, is_live
from ...cpython import bytecode, stepping
from ...cpython.callsite import describe, library_call, user_frame
from ...cpython.holders import Holders
from ...cpython.references import has_own_memory
from .assignment import setitem

Attribute = tuple[Any, str]  # an object and a name

_VIEWS = ("flat", "T", "mT", "ravel", "reshape")  # a write through one shows in the array
_QUIET_NAN = {4: 0x7FC00000, 8: 0x7FF8000000000000}  # by item size; the low bits are free
_MOST_MARKS = {4: 2**22 - 1, 8: 2**51 - 1}


class _Calibration:
    """Measures the counts that stand for no other holder, since they vary with the interpreter."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> int:
        frame = sys._getframe(1)
        return Holders(inputs, frame).others + bytecode.has_borrowed_operand(frame)

    def measure(self) -> tuple[int, Any]:
        a: Any = np.zeros(1)
        at_rest = Holders([a], sys._getframe()).others
        a += self
        return at_rest, a


_AT_REST, _IN_OPERATOR = _Calibration().measure()


def plain_write_error(line: str | None = None) -> TracingError:
    if call := library_call(frame for frame, _ in walk_stack(sys._getframe())):
        return TracingError(
            f"{call} writes a traced value into a plain array, which cannot hold its derivative.",
            f"make the array's owner inside the function, or {compiled_step_fix(call)}",
        )
    return TracingError(
        "A traced value was written into a plain array, which cannot hold its derivative.",
        "make the array inside the function, with np.zeros(shape) or np.array(a).",
        line,
    )


def _can_become_buffer(a: Any) -> bool:
    return (
        type(a) is np.ndarray and a.dtype.char in "fdFD" and a.dtype.isnative and a.flags.writeable
    )


def buffer_for_operator(inputs: tuple[Any, ...], frame: FrameType) -> Tracer | None:
    """A buffer in place of `inputs[0]`, if `frame` runs `inputs[0] += ...` and may do so on it."""
    if not bytecode.operator(frame).endswith("=") or not _can_become_buffer(inputs[0]):
        return None
    holders = Holders(inputs, frame)
    others = holders.others + bytecode.has_borrowed_operand(frame) - _IN_OPERATOR
    others -= state.discounts.get(id(inputs[0]), 0)
    # With no holder it is the part in `a[key] += x`, and the store that follows decides.
    if others or holders.variables:
        # Python stores the result in the attribute or the item that the array came from.
        is_in_container = not bytecode.stores_in_variable_next(frame)
        if others > is_in_container or not has_own_memory(inputs[0]):
            return None
    buffer: Tracer[None] = Tracer(None, inputs[0])
    return buffer if holders.rebind(buffer) else None


class Adoption:
    """One `a[key] = value`, of which NumPy tells the value only that it wants its numbers.

    It gets numbered NaNs instead. One instruction later, their places show where each entry went.
    """

    def __init__(self, frame: FrameType, target: np.ndarray, attribute: Attribute | None) -> None:
        self._box, self._attribute, self._offset = [target], attribute, frame.f_lasti
        self._original = target.copy()
        self._values: list[Array] = []
        self._count = 0
        stepping.NextInstruction(frame, self)

    @staticmethod
    def _as_bits(a: np.ndarray) -> np.ndarray:
        return a.real.view(f"i{a.real.itemsize}")

    def marks(self, x: Tracer) -> np.ndarray:
        size = self._original.real.itemsize
        numbers = np.arange(self._count + 1, self._count + x.size + 1, dtype=f"i{size}")
        self._values.append(detached(x))
        self._count += x.size
        return (numbers | _QUIET_NAN[size]).view(f"f{size}").reshape(x.shape)

    def __call__(self, frame: FrameType) -> None:
        bits = self._as_bits(self._box[0]).copy()
        numbers = bits ^ _QUIET_NAN[bits.itemsize]
        is_mark = (bits != self._as_bits(self._original)) & (numbers > 0) & (numbers <= self._count)
        if is_mark.any():
            self._box[0][is_mark] = self._original[is_mark]
            buffer: Tracer[None] = Tracer(None, self._box[0])
            if not _rebind(self._box, self._attribute, buffer, frame, is_held=True):
                buffer.held[...] = self._original
                raise plain_write_error(describe(frame.f_code, self._offset))
            entries = np.concatenate([x.reshape(-1) for x in self._values])
            setitem(buffer, is_mark if bits.ndim else ..., entries[numbers[is_mark] - 1])


def _rebind(
    box: list[Any], attribute: Attribute | None, buffer: Tracer, frame: FrameType, is_held: bool
) -> bool:
    """Put `buffer` in the place of `box[0]`, if only variables and that attribute hold it."""
    holders = Holders(box, frame)
    others = holders.others - state.discounts.get(id(box[0]), 0)
    is_unshared = others == _AT_REST + (attribute is not None) + is_held
    if not (is_unshared and has_own_memory(box[0]) and holders.rebind(buffer)):
        return False
    if attribute is not None:
        owner, name = attribute
        if inspect.isdatadescriptor(inspect.getattr_static(type(owner), name, None)):
            setattr(owner, name, buffer)  # as for the data of a sparse matrix
        else:
            owner.__dict__[name] = buffer
    return True


def with_buffer(name: str, target: np.ndarray, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """The arguments of a call that writes to `target`, as `np.fill_diagonal` or `out=` does.

    A buffer stands in them for `target`, and takes its place once the call has let go of it.
    """
    leaves, structure = optree.tree_flatten((args, kwargs))
    if not (_can_become_buffer(target) and any(map(is_live, leaves))):
        return args, kwargs
    buffer = adopted(name, target)
    return structure.unflatten([buffer if x is target else x for x in leaves])


def adopted(name: str, target: np.ndarray) -> Array:
    """Such a buffer, or `target` itself if the running call is not a direct one of `name`."""
    frame = user_frame()
    if bytecode.callee(frame) != name or stepping.pending_action(frame) is not None:
        return target
    box, offset, attribute = [target], frame.f_lasti, _attribute_holding(target, frame)
    if attribute is None and not Holders(box, frame).variables:
        return target
    buffer: Tracer[None] = Tracer(None, target.copy("K"))

    def adopt(frame: FrameType) -> None:
        if not _rebind(box, attribute, buffer, frame, is_held=False):
            raise plain_write_error(describe(frame.f_code, offset))

    stepping.NextInstruction(frame, adopt)
    return buffer


def _attribute_holding(target: Any, frame: FrameType) -> Attribute | None:
    for owner in frame.f_locals.values():
        if layouts[type(owner)] and type(owner).__dictoffset__:
            for name in frame.f_code.co_names:
                if vars(owner).get(name) is target:
                    return owner, name
    return None


def marks_for(x: Tracer, frame: FrameType) -> np.ndarray | None:
    """What NumPy should store for `x`, if `frame` assigns it into an array that can be rebound."""
    adoption = stepping.pending_action(frame)
    if not isinstance(adoption, Adoption):
        adoption = _begin(x, frame)
    return None if adoption is None else adoption.marks(x)


def _begin(x: Tracer, frame: FrameType) -> Adoption | None:
    if not bytecode.is_storing_item(frame) or x.dtype.kind not in "fc":
        return None
    *path, name = bytecode.leading_names(frame) or [""]
    while path and name in _VIEWS:
        name = path.pop()
    variables, owner = frame.f_locals, None
    for part in path:
        owner = variables.get(part)
        variables = getattr(owner, "__dict__", {})
    box: list[Any] = [variables.get(name)]
    if not _can_become_buffer(box[0]) or box[0].size > _MOST_MARKS[box[0].real.itemsize]:
        return None
    holders = Holders(box, frame)
    is_own = path or any(name not in f.f_code.co_freevars for f, name in holders.variables)
    # The interpreter holds it too, and NumPy may hold a view. The exact count comes afterwards.
    others = holders.others - state.discounts.get(id(box[0]), 0)
    if not is_own or others > _AT_REST + bool(path) + 2:
        return None
    return Adoption(frame, box[0], (owner, name) if path else None)
