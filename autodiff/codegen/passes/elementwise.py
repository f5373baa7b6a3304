"""Elementwise ops as maps, with NumPy's type promotion spelled out as casts."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from gradients.op import OPS, named
from gradients.selection import clip, where

from ...graph.nodes import Node
from ..values import BOOL, KERNEL_DTYPES, Builder, Value
from .terms import Term

# Maps take the names of NumPy's ufuncs. Each back end emits all of these.
ON_FLOATS = {
    *("divide", "sqrt", "cbrt", "hypot", "power", "fmod", "erf", "erfc"),
    *("copysign", "floor", "ceil", "trunc", "rint", "signbit", "isnan", "isinf", "isfinite"),
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"),
}
ON_NUMBERS = frozenset(["add", "subtract", "multiply", "negative", "absolute", "sign"])
ON_INTEGERS = frozenset(["bitwise_and", "bitwise_or", "bitwise_xor", "invert"])
COMPARISONS = frozenset(["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"])
_ON_ANY = COMPARISONS | {"maximum", "minimum"}
_LOGICAL = {
    "logical_and": "bitwise_and",
    "logical_or": "bitwise_or",
    "logical_xor": "bitwise_xor",
    "logical_not": "invert",
}
_WITH_A_ROOT = (-2.5, -1.5, -0.5, 1.5, 2.5)
_PRODUCTS = (-3, -2, -1, 1, 2, 3, 4)  # exponents; a longer product could be over 4 ulp off


def _constant(b: Builder, number: float, like: Value) -> Value:
    return b.number(number, like.dtype)


def _reciprocal(b: Builder, x: Value) -> Value:
    return b.map("divide", _constant(b, 1, x), x)


def _decay(b: Builder, x: Value) -> Value:
    return b.map("exp", b.map("negative", b.map("absolute", x)))


def _sigmoid(b: Builder, x: Value) -> Value:
    small, one = _decay(b, x), _constant(b, 1, x)
    is_positive = b.map("greater_equal", x, _constant(b, 0, x), dtype=BOOL)
    return b.map("divide", b.map("where", is_positive, one, small), b.map("add", one, small))


def _sech_squared(b: Builder, x: Value) -> Value:
    small = _decay(b, b.map("add", x, x))
    gap = b.map("subtract", _constant(b, 1, x), small)
    top = b.map("multiply", _constant(b, 4, x), small)
    return b.map("divide", top, b.map("add", top, b.map("multiply", gap, gap)))  # at most 1


def _logaddexp(b: Builder, x: Value, y: Value) -> Value:
    is_tie = b.map("equal", x, y, dtype=BOOL)
    gap = b.map("where", is_tie, _constant(b, 0, x), b.map("subtract", x, y))
    return b.map("add", b.map("maximum", x, y), b.map("log1p", _decay(b, gap)))


def _gaussian_cdf(b: Builder, x: Value) -> Value:
    tail = b.map("erfc", b.map("multiply", x, _constant(b, -(0.5**0.5), x)))
    return b.map("multiply", tail, _constant(b, 0.5, x))


def _power(b: Builder, x: Value, y: Value) -> Value:
    exponent = y.uniform()
    if exponent == 0.5 and not y.shape:  # NumPy does the same, though pow(-inf, 0.5) differs
        return b.map("sqrt", x)
    if exponent in _WITH_A_ROOT:
        base = Term(b, x)
        base = base.equals(-np.inf).select(np.inf, base + 0)  # pow drops the signs of both ends
        found = base.map("sqrt") if exponent > 0 else base.like(1) / base.map("sqrt")
        for _ in range(int(abs(exponent))):
            found = found * base if exponent > 0 else found / base
        return found.value
    if exponent not in _PRODUCTS:
        return b.map("power", x, y)
    if exponent < 0:  # dividing step by step neither overflows nor underflows early
        return functools.reduce(
            lambda left, _: b.map("divide", left, x), range(-int(exponent)), _constant(b, 1, x)
        )
    return functools.reduce(lambda left, _: b.map("multiply", left, x), range(int(exponent) - 1), x)


def _weighted(function: str) -> Callable[[Builder, Value, Value], Value]:
    """`x * function(y)`, which is 0 where `x` is."""

    def formula(b: Builder, x: Value, y: Value) -> Value:
        weight, other = Term(b, x), Term(b, y)
        return (
            (weight.equals(0) & other.equals(other)).select(0, weight * other.map(function)).value
        )

    return formula


def _log_sigmoid(b: Builder, x: Value) -> Value:
    return (Term(b, x).map("minimum", 0) - Term(b, _decay(b, x)).map("log1p")).value


def _logit(b: Builder, x: Value) -> Value:
    p = Term(b, x)
    return (p < 0.3).select((p / (1 - p)).map("log"), ((2 * p - 1) / (1 - p)).map("log1p")).value


def _entropy(b: Builder, x: Value) -> Value:
    p = Term(b, x)
    return (p < 0).select(-np.inf, p.equals(0).select(0, -p * p.map("log"))).value


def _direction_cosine(b: Builder, x: Value, _: Value, size: Value) -> Value:
    length = Term(b, size)
    return (Term(b, x) / length.equals(0).select(1, length)).value


def _clip(b: Builder, x: Value, low: Value, high: Value) -> Value:
    return b.map("minimum", high, b.map("maximum", low, x))  # keeps -0.0


# By op name, for floating-point operands of the result's dtype.
_BY_NAME: dict[str, Callable[..., Value]] = {
    "Pos": lambda b, x: x,
    "WithDerivativeOf": lambda b, x, _: x,
    "Real": lambda b, x: x,
    "Conj": lambda b, x: x,
    "Length": lambda b, x: b.map("sqrt", x),
    "GaussianCdf": _gaussian_cdf,
    "OneMinusSquare": lambda b, x: b.map(
        "multiply", b.map("subtract", _constant(b, 1, x), x), b.map("add", _constant(b, 1, x), x)
    ),
    "Square": lambda b, x: b.map("multiply", x, x),
    "Relu": lambda b, x: b.map("maximum", x, _constant(b, 0, x)),
    "Imag": lambda b, x: _constant(b, 0, x),
    "DirectionCosine": _direction_cosine,
    "Reciprocal": _reciprocal,
    "Sigmoid": _sigmoid,
    "SechSquared": _sech_squared,
    "LogAddExp": _logaddexp,
    "Pow": _power,
}
_FORMULAS = {OPS[name]: formula for name, formula in _BY_NAME.items()}  # a misspelt name raises
_BY_UFUNC: dict[str, Callable[..., Value]] = {  # SciPy's, whose ops are defined on demand
    "expit": _sigmoid,
    "logit": _logit,
    "entr": _entropy,
    "log_expit": _log_sigmoid,
    "ndtr": _gaussian_cdf,
    "xlogy": _weighted("log"),
    "xlog1py": _weighted("log1p"),
}
_CONVERSIONS = named("Copy", "StopGradient", "Fragile", "Kinked", "AnyBasis", "Cast", "CastToExact")


def as_map(b: Builder, node: Node, args: Sequence[Value]) -> Value | None:
    """`node` in terms of maps, or None if kernels have no such function for these dtypes."""
    op, dtype, function = node.op, node.dtype, getattr(node.op.ufunc, "__name__", "")
    if op in _CONVERSIONS:
        # What an integer makes of a NaN or a huge float is up to the library.
        is_defined = args[0].dtype.kind != "f" or dtype.kind in "fb"
        return b.cast(args[0], dtype) if is_defined else None
    if op is where:
        return b.map("where", b.cast(args[0], BOOL), *(b.cast(x, dtype) for x in args[1:]))
    if op is clip:
        return _clip(b, *(b.cast(x, dtype) for x in args)) if _are_in_range(args, dtype) else None
    if dtype.kind == "f" and (formula := _FORMULAS.get(op) or _BY_UFUNC.get(function)):
        return formula(b, *(b.cast(x, dtype) for x in args))
    if dtype == BOOL and function in ("add", "multiply"):
        function = "logical_or" if function == "add" else "logical_and"
    if function in _LOGICAL:
        return b.map(_LOGICAL[function], *(b.cast(x, BOOL) for x in args))
    common = _compared_as(node, args) if dtype == BOOL else dtype
    if common is None or common not in KERNEL_DTYPES or not _is_defined(function, common):
        return None
    return b.map(function, *(b.cast(x, common) for x in args), dtype=dtype)


def _are_in_range(args: Sequence[Value], dtype: np.dtype) -> bool:
    return dtype.kind == "f" or all(np.can_cast(x.dtype, dtype) for x in args)


def _is_defined(function: str, dtype: np.dtype) -> bool:
    if function in (ON_FLOATS if dtype.kind == "f" else ON_INTEGERS) or function in _ON_ANY:
        return True
    return function in ON_NUMBERS and dtype != BOOL


def _compared_as(node: Node, args: Sequence[Value]) -> np.dtype | None:
    """The dtype in which a test reads its operands. Python's numbers are weak."""
    weak = {int: 0, float: 0.0}
    common = np.result_type(*(weak.get(arg.form, arg.dtype) for arg in node.args))
    if common.kind in "iu" and any(arg.form is int for arg in node.args):
        return np.result_type(*(x.dtype for x in args))  # the number may not fit `common`
    return common
