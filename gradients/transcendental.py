"""Exponentials, logarithms, and the circular and hyperbolic functions."""

import math

import numpy as np

from .arithmetic import one_minus_square
from .arrays import Array, is_complex
from .kinks import above
from .op import Op, elementwise

LN2, LN10 = math.log(2), math.log(10)

exp = elementwise("Exp", np.exp, lambda y: y, overflows=True)
exp2 = elementwise("Exp2", np.exp2, lambda y: LN2 * y, overflows=True)
expm1 = elementwise("Expm1", np.expm1, lambda x: np.exp(x), overflows=True)
log = elementwise("Log", np.log, lambda g, x: g / above(0, x, g))
log2 = elementwise("Log2", np.log2, lambda g, x: g / (LN2 * above(0, x, g)))
log10 = elementwise("Log10", np.log10, lambda g, x: g / (LN10 * above(0, x, g)))
log1p = elementwise("Log1p", np.log1p, lambda g, x: g / above(0, 1 + x, g))


def _sigmoid(x: Array) -> Array:
    small = np.exp(-np.abs(x))
    return np.where(x >= 0, 1, small) / (1 + small)


sigmoid = elementwise("Sigmoid", _sigmoid, lambda x: 0.25 * sech_squared(0.5 * x))


def _lead(a: Array, b: Array) -> Array:
    """`a - b`, where equal infinities count as a tie."""
    if any(type(x) in (int, float) and math.isfinite(x) for x in (a, b)):
        return a - b
    return np.where((a == b) & np.isinf(a), 0, a - b)


logaddexp = elementwise(
    "LogAddExp", np.logaddexp, lambda a, b: sigmoid(_lead(a, b)), lambda a, b: sigmoid(_lead(b, a))
)
logaddexp2 = elementwise(
    "LogAddExp2",
    np.logaddexp2,
    lambda a, b: sigmoid(LN2 * _lead(a, b)),
    lambda a, b: sigmoid(LN2 * _lead(b, a)),
)

sin = elementwise("Sin", np.sin, lambda x: np.cos(x))
cos = elementwise("Cos", np.cos, lambda x: -np.sin(x))
tan = elementwise("Tan", np.tan, lambda x, y: sech_squared(x * 1j) if is_complex(x) else 1 + y * y)
# On a branch cut only the output tells the side, so the complex inverses are stated through it.
arcsin = elementwise(
    "Arcsin",
    np.arcsin,
    lambda x, y: 1 / (np.cos(y) if is_complex(x) else np.sqrt(one_minus_square(x))),
)
arccos = elementwise(
    "Arccos",
    np.arccos,
    lambda x, y: -1 / (np.sin(y) if is_complex(x) else np.sqrt(one_minus_square(x))),
)
arctan = elementwise("Arctan", np.arctan, lambda x: 1 / (1 + x * x))
arctan2 = elementwise(
    "Arctan2",
    np.arctan2,
    lambda a, b: b / np.hypot(a, b) / np.hypot(a, b),
    lambda a, b: -a / np.hypot(a, b) / np.hypot(a, b),
)


def _sech_squared(x: Array) -> Array:
    sech = 1 / np.cosh(x)  # only rules call this, and they run with overflow warnings off
    return sech * sech


sinh = elementwise("Sinh", np.sinh, lambda x: np.cosh(x), overflows=True)
cosh = elementwise("Cosh", np.cosh, lambda x: np.sinh(x), overflows=True)
tanh = elementwise("Tanh", np.tanh, lambda x: sech_squared(x))  # not 1 - y**2: it is 0 past 19
sech_squared: Op = elementwise("SechSquared", _sech_squared, lambda x, y: -2 * np.tanh(x) * y)
arcsinh = elementwise(
    "Arcsinh", np.arcsinh, lambda x, y: 1 / (np.cosh(y) if is_complex(x) else np.hypot(x, 1))
)
arccosh = elementwise(
    "Arccosh",
    np.arccosh,
    lambda x, y: 1 / (np.sinh(y) if is_complex(x) else np.sqrt(x - 1) * np.sqrt(x + 1)),
)
arctanh = elementwise("Arctanh", np.arctanh, lambda g, x: g / above(0, one_minus_square(x), g))
