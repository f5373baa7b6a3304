"""A tracer's numbers, text and copies: given where no derivative is lost, and otherwise refused."""

import operator
import sys
from collections.abc import Callable
from traceback import walk_stack
from types import FrameType
from typing import Any

import numpy as np

from gradients.arrays import Array

from ... import storage
from ...core.errors import TracingError
from ...core.refusals import compiled_step_fix
from ...core.tracer import (
    Tracer,
    detached,
    is_batched,
    is_differentiated,
    is_live,
    live,
    released,
    supply,
)
from ...cpython import bytecode, parsing
from ...cpython.callsite import EXEMPT, USER, library_call, roles, user_frame
from . import adoption, redoing
from .operands import exposed, recordable

_NO_DERIVATIVE = "pass ad.stop_gradient(x) if no derivative is wanted."
_PASSING_ON = {"map", "partial", "reduce", "starmap", "float", "complex"}


def _refusal(purpose: str, reader: str) -> TracingError:
    """The error for a conversion, with the fix that suits the module and the user's instruction."""
    frame = user_frame()
    if bytecode.is_storing_item(frame) or bytecode.is_storing_attribute(frame):
        return adoption.plain_write_error()
    names = bytecode.leading_names(frame)
    name = bytecode.callee(frame)
    root = frame.f_globals.get(names[0]) if names else None
    fix = f"wrap compiled code in @ad.primitive and register its gradient, or {_NO_DERIVATIVE}"
    if name in ("fill", "put", "at", "fill_diagonal", "copyto"):
        return adoption.plain_write_error()
    if name in ("normal", "uniform", "exponential", "lognormal"):
        fix = "draw standard numbers, then shift and scale them: mean + scale * rng.normal()."
    elif name in ("binomial", "poisson", "choice", "multinomial"):
        fix = "draw with ad.stop_gradient(p). In a model, keep a fixed rate on the class."
    elif reader.startswith(("numpy.ma.", "numpy.matrixlib.")):
        fix = "use plain arrays: np.where for a mask, and @ for the product of matrices."
    elif call := library_call(frame for frame, _ in walk_stack(frame)):
        problem = f"{call} converts a traced value to a plain {purpose}, losing its derivative."
        listed = "use a function that docs/scipy.md lists, or " * call.endswith("scipy")
        return TracingError(problem, listed + compiled_step_fix(call))
    elif purpose != "array" and not _PASSING_ON.isdisjoint(frame.f_code.co_names):
        fix = f"call float or a function of math directly, as in [float(v) for v in x], or {fix}"
    elif bytecode.operator(frame) or bytecode.is_comparing(frame) or isinstance(root, np.ufunc):
        fix = "write np.array([x, y]) for a list or tuple of traced values."
    return TracingError(
        f"A traced value was converted to a plain {purpose}, which would lose its derivative.", fix
    )


def _numbers(x: Tracer, purpose: str) -> Array:
    if is_live(x):
        if (dummy := redoing.dummy_for(x, sys._getframe(2))) is not None:
            return np.full(x.shape, dummy) if purpose == "array" else dummy
        marks = adoption.marks_for(x, sys._getframe(2))
        if marks is not None:
            return marks
        if is_differentiated(x):
            raise _refusal(purpose, str(sys._getframe(2).f_globals.get("__name__")))
    return storage.lent(x, exposed(x, purpose))


def _is_called_by_name(frame: FrameType) -> bool:
    """As in `x.__array__()`. NumPy itself takes only a real array, also from another's method."""
    is_own = roles[frame.f_code.co_filename] == EXEMPT or frame.f_code.co_name == "__array__"
    return not is_own and bytecode.callee(frame) == "__array__"


def _array(self: Tracer, dtype: Any = None, copy: bool | None = None) -> Array:
    if is_live(self) and _is_called_by_name(sys._getframe(1)):
        x = storage.as_mutable(self if dtype is None else self.astype(dtype, copy=False))
        return x.copy() if copy else x
    return np.array(_numbers(self, "array"), dtype, copy=copy or None)


def _float(self: Tracer) -> float:
    if is_live(self) and bytecode.operator(sys._getframe(1)) == "%":  # text, as in `"%f" % x`
        return float(shown(self))
    return float(_numbers(self, "float"))


def _complex(self: Tracer) -> complex:
    return complex(_numbers(self, "complex"))


def _index(self: Tracer) -> int:
    if self.dtype.kind not in "iu" or self.shape:
        raise TypeError("only integer scalar arrays can be converted to a scalar index")
    return operator.index(released(self, "int"))


def _integer(rounding: Callable[[Any], Any]) -> Callable[[Tracer], int]:
    """Rounds first, so that under jit the check is on the integer and not on the float."""
    return lambda self: int(released(rounding(self) if self.dtype.kind == "f" else self, "int"))


def traced_integer(x: Tracer) -> Tracer | None:
    """`int(x)` where a recording follows it, such as a count of right answers that is stored."""
    if isinstance(x := live(x), Tracer) and x.dtype.kind in "iu" and not x.shape:
        return x.owner.python_integer(x)
    return None


def _int(self: Tracer) -> int:
    frame = sys._getframe(1)
    is_users = roles[frame.f_code.co_filename] == USER and bytecode.callee(frame) == "int"
    if is_users and traced_integer(self) is not None and redoing.dummy_for(self, frame) is not None:
        return 0
    return _integer(np.trunc)(self)


def _redone_int(_: type, x: Tracer) -> Any:
    found = traced_integer(x)
    return _integer(np.trunc)(x) if found is None else found


redoing.redone(int, _redone_int)


def _round(self: Tracer, ndigits: int | None = None) -> Any:
    return _integer(np.rint)(self) if ndigits is None else np.round(self, ndigits)


class _Text(str):
    """The text of a differentiated number, which `float` would otherwise turn into a constant."""

    __slots__ = ()

    def __float__(self) -> float:
        raise _parsing_error()

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str.__str__(self),)


def _parsing_error() -> TracingError:
    return TracingError(
        "A traced value is turned into text and read back, or used as a key, which would lose its "
        "derivative.",
        f"use the value itself, with np.round to drop digits, or {_NO_DERIVATIVE}",
    )


def shown(x: Tracer) -> Array:
    """Text carries no derivative, so any trace but a recording for jit may ignore it."""
    if is_differentiated(x) and parsing.is_parsed(user_frame()):
        raise _parsing_error()
    return x.concrete() if is_batched(x) else released(x, "text")


def _text(x: Tracer, text: str) -> str:
    return _Text(text) if not x.shape and is_differentiated(x) else text


def _format(self: Tracer, spec: str) -> str:
    numbers = shown(self)
    if spec and is_batched(self) and not self.shape:  # one number for each example
        return f"[{' '.join(format(x, spec) for x in numbers.ravel().tolist())}]"
    return _text(self, format(numbers, spec))


def _hash(self: Tracer) -> int:
    if not storage.is_scalar(self):
        raise TypeError("unhashable type: 'numpy.ndarray'")
    return hash(released(self, "dictionary key"))


def _copy(self: Tracer, memo: Any = None) -> Array:
    return recordable(detached(self))


def _dlpack(self: Tracer, **options: Any) -> Any:
    return _as_array(_numbers(self, "array")).__dlpack__(**options)


def _as_array(x: Array) -> Array:
    return x if hasattr(x, "__dlpack__") else np.asarray(x)


for _name, _member in {
    "array": _array,
    "buffer": lambda self, flags: _numbers(self, "array").data,  # from Python 3.12
    "dlpack": _dlpack,
    "dlpack_device": lambda self: _as_array(self.concrete()).__dlpack_device__(),
    "bool": lambda self: bool(released(self if self.dtype == bool else self != 0, "bool")),
    "index": _index,
    "int": _int,
    "trunc": _integer(np.trunc),
    "floor": _integer(np.floor),
    "ceil": _integer(np.ceil),
    "round": _round,
    "float": _float,
    "complex": _complex,
    "hash": _hash,
    "copy": _copy,
    "deepcopy": _copy,
    "reduce_ex": lambda self, protocol: exposed(self, "pickle").__reduce_ex__(protocol),
    "str": lambda self: _text(self, str(shown(self))),
    "repr": lambda self: _text(self, repr(shown(self))),
    "format": _format,
}.items():
    supply(f"__{_name}__", _member)
