"""Sums, products, powers and the parts of complex numbers."""

import math
import operator

import numpy as np
from numpy import float64, ndarray

from .arrays import Array, is_complex
from .batching import broadcasting
from .kinks import fragile, is_never
from .op import elementwise, linear

# Operators, not ufuncs: on NumPy scalars they are ten times as fast.
add = elementwise("Add", operator.add, 1, 1, ufunc=np.add)
subtract = elementwise("Sub", operator.sub, 1, -1, ufunc=np.subtract)
negative = elementwise("Neg", operator.neg, -1, ufunc=np.negative)
positive = elementwise("Pos", np.positive, 1)
multiply = elementwise("Mul", operator.mul, lambda b: b, lambda a: a, ufunc=np.multiply)
divide = elementwise(
    "Div",
    operator.truediv,
    lambda g, b: g / b,
    lambda g, b, y: -(g / b) * y,  # g first: b**2 and y / b may underflow where this does not
    ufunc=np.divide,
)
reciprocal = elementwise("Reciprocal", np.reciprocal, lambda g, y: -(g * y) * y)
square = elementwise("Square", np.square, lambda x: 2 * x)
one_minus_square = elementwise("OneMinusSquare", lambda x: (1 - x) * (1 + x), lambda x: -2 * x)
sqrt = elementwise("Sqrt", np.sqrt, lambda y: 0.5 / y)
# The root of a sum of squares, whose derivative at 0 is 0 and whose curvature there is NaN.
length = elementwise(
    "Length", lambda x: np.sqrt(x), lambda x, y: 0.5 * y / (fragile(x, x == 0) + (x == 0))
)
cbrt = elementwise("Cbrt", np.cbrt, lambda y: 1 / (3 * y * y))
remainder = elementwise("Mod", np.remainder, 1, lambda a, b: -np.floor_divide(a, b))
fmod = elementwise("Fmod", np.fmod, 1, lambda a, b, y: -np.rint((a - y) / b))


def _power(a: Array, b: Array) -> Array:
    if type(b) in (int, float) and type(a) is ndarray and a.dtype.char in "fd":
        if b == 2:
            return a * a
        if b == 3:
            return a * a * a  # ten times as fast as pow
    elif type(a) is float64 and type(b) in (int, float) and b == 2:
        return a * a
    return np.power(a, b)


def power_by_base(g: Array, a: Array, b: Array) -> Array:
    if type(b) not in (int, float):
        # x**0 is constant at 0 too, where the formula would give 0 * inf.
        a, is_negative = np.where((a == 0) & (b == 0), 1, a), np.real(b) < 0
        if is_never(is_negative):
            return g * (b * a ** (b - 1.0))
        return g * b / np.where(is_negative, a, 1) * a ** np.where(is_negative, b, b - 1.0)
    if b == 0:
        return g * 0
    if b < 0:
        return g * b / a * a**b  # g first, as in a quotient
    return g if b == 1 else g * (b * (a if b == 2 else a ** (b - 1)))


def _power_by_exponent(a: Array, b: Array, y: Array) -> Array:
    if type(a) in (int, float) and a > 0:
        return y * math.log(a)
    base = a + 0j if is_complex(y) else a
    is_flat = (a == 0) & (np.real(b) > 0)
    if not is_never(is_flat):
        base = fragile(base, is_flat & (b == 1)) + is_flat
    return y * np.log(base)


power = elementwise("Pow", _power, power_by_base, _power_by_exponent, ufunc=np.power)


# A complex derivative that lands on a real value keeps its real part, which makes these right.
real = elementwise("Real", lambda x: x.real, 1)
imag = elementwise("Imag", lambda x: x.imag, -1j)
conjugate = linear("Conj", np.conjugate, lambda g: np.conj(g), batch=broadcasting(), moves=True)
