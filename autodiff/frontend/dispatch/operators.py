"""Python's operators and protocols on a tracer."""

import array
import collections
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy import float64, ndarray

from gradients import Op
from gradients.arrays import Array
from gradients.op import UFUNC_OPS

from ...core import direct
from ...core.errors import TracingError
from ...core.labelled import front_ends
from ...core.tracer import Tracer, bind, for_any_example, is_live, supply
from ...core.values import has_own_rules
from ...cpython import bytecode
from ...storage import is_scalar, mark_written
from . import adoption, functions, redoing, ufuncs
from .assignment import getitem, setitem, store
from .operands import READY, exposed, operand, recordable

ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
_SEQUENCES = list | tuple | range | collections.deque | array.array


def _defers_to(other: Any) -> bool:
    """Whether `other` is no array, or one that wants to handle the operator itself."""
    if isinstance(other, Tracer | np.ndarray | np.generic | float | int | _SEQUENCES):
        return False
    is_array = hasattr(other, "__array__") or hasattr(other, "__cuda_array_interface__")
    return not is_array or getattr(other, "__array_ufunc__", True) is None


def _binary(op: Op, name: str, reflected: bool) -> Callable[[Tracer, Any], Array]:
    plain = getattr(operator, f"__{name}__")

    def method(self: Tracer, other: Any) -> Array:
        if type(other) not in READY:
            order = -1 if reflected else 1
            if (front_end := front_ends[type(other)]) is not None:
                return front_end.call_operator(plain, *(self, other)[::order])
            if _defers_to(other):
                return NotImplemented
            if has_own_rules(other) and not is_live(self):
                return plain(*(exposed(self), other)[::order])
            other = operand(other)
        result = bind(op, (other, self) if reflected else (self, other))
        return result if type(result) is Tracer else recordable(result)

    return direct.recorder(op, method, reflected=reflected)


def _comparison(op: Op, name: str) -> Callable[[Tracer, Any], Array]:
    """Python's booleans add up as integers. NumPy's add as `or`, and cannot be subtracted."""
    general = _binary(op, name, False)
    compare = direct.comparison(op, getattr(operator, name))

    def method(self: Tracer, other: Any) -> Array:
        if (result := compare(self, other)) is None:
            result = bind(op, (self, other)) if type(other) in READY else general(self, other)
        if not (sign := bytecode.joins_tests(sys._getframe(1))) or getattr(result, "shape", True):
            return result
        may_be_pythons = any(trace.follows_python_floats for trace in self.traces())
        if sign == "+" and may_be_pythons and for_any_example(result):
            raise TracingError(
                "Comparisons of traced numbers are added. Python would count them, and NumPy not.",
                "write int(a > 0) + int(b > 0), or use | for either of them.",
            )
        return result.astype(int) if sign == "-" else result

    return method


def _can_replace(new: Array, x: Tracer) -> bool:
    """Whether writing `new` over all of `x` only points `x` at it."""
    if type(new) is not Tracer or x.origin is not None or x.owner is not new.owner:
        return False
    a, b = new.held, x.held
    is_plain = type(a) is ndarray is type(b) and x.owner is not None and x.owner.is_direct
    return is_plain and (a.shape, a.strides, a.dtype) == (b.shape, b.strides, b.dtype)


def _in_place(ufunc: np.ufunc) -> Callable[[Tracer, Any], Array]:
    op = UFUNC_OPS[ufunc]
    record = direct.recorder(op, lambda self, other: ufuncs.apply(op, self, other), depth=2)

    def method(self: Tracer, other: Any) -> Array:
        is_plain = type(self.held) is float64 and self.origin is None and self.history is None
        if is_plain or is_scalar(self):
            return NotImplemented  # Python then rebinds the name, as for a NumPy scalar
        if type(other) not in READY and front_ends[type(other)] is not None:
            return ufuncs.call(ufunc, "__call__", (self, other), {"out": (self,)})
        result: Any = record(self, other)
        if not _can_replace(result, self):
            return store(self, result)
        mark_written(self)
        self.held, self.link = result.held, result.link
        return self

    return method


def _unary(op: Op) -> Callable[[Tracer], Array]:
    def method(self: Tracer) -> Array:
        result = bind(op, (self,))
        return result if type(result) is Tracer else recordable(result)

    return direct.recorder(op, method)


def _array_ufunc(self: Tracer, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if not kwargs and method == "__call__":
        return ufuncs.simple_calls[ufunc](*inputs)
    if len(kwargs) == 1 and kwargs.get("out", (None,))[0] is inputs[0]:
        is_traced_into_plain = is_live(self) and not isinstance(inputs[0], Tracer)
        frame = sys._getframe(1)
        buffer = adoption.buffer_for_operator(inputs, frame) if is_traced_into_plain else None
        if buffer is not None:
            inputs, kwargs = (buffer, *inputs[1:]), {"out": (buffer,)}
    return ufuncs.call(ufunc, method, inputs, kwargs)


def _length(self: Tracer) -> int:
    if not self.shape:
        raise TypeError("len() of unsized object")
    return self.shape[0]


def _iterate(self: Tracer) -> Iterator[Array]:
    if not self.shape:
        raise TypeError("iteration over a 0-d array")
    if "map" in (frame := sys._getframe(1)).f_code.co_names and is_live(self):
        redoing.dummy_for(self, frame)  # for `map(float, x)` where `map` has no stand-in
    return (getitem(self, i) for i in range(self.shape[0]))


redoing.redone(map, lambda map, f, *items: map(redoing.with_tracers(f), *items))
for _name, _ufunc in ARITHMETIC.items():
    supply(f"__{_name}__", _binary(UFUNC_OPS[_ufunc], _name, False))
    supply(f"__r{_name}__", _binary(UFUNC_OPS[_ufunc], _name, True))
    supply(f"__i{_name}__", _in_place(_ufunc))
for _name, _ufunc in COMPARISONS.items():
    supply(f"__{_name}__", _comparison(UFUNC_OPS[_ufunc], _name))
for _name, _ufunc in UNARY.items():
    supply(f"__{_name}__", _unary(UFUNC_OPS[_ufunc]))
for _name, _member in {
    "array_ufunc": _array_ufunc,
    "array_function": lambda self, function, _, args, kwargs: functions.call(
        function, args, kwargs
    ),
    "getitem": getitem,
    "setitem": setitem,
    "len": _length,
    "iter": _iterate,
    "contains": lambda self, item: bool(np.any(self == item)),
    "divmod": lambda self, other: (self // other, self % other),
    "rdivmod": lambda self, other: (other // self, other % self),
}.items():
    supply(f"__{_name}__", _member)
