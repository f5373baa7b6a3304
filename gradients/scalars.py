"""What Python can do with its numbers and NumPy cannot. None of it needs SciPy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .arrays import Array
from .batching import broadcasting
from .op import Op, elementwise, linear

_TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)
BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)  # the even ones
_ASYMPTOTIC_FROM = 20


def _entrywise(function: Callable[..., float]) -> Callable[..., Array]:
    """`function` on arrays, with NaN and infinity in the place of its errors."""

    def quiet(*numbers: float, **attrs: int) -> float:
        try:
            return function(*map(float, numbers), **attrs)
        except (ValueError, ZeroDivisionError):
            return math.nan
        except OverflowError:
            return math.inf

    on_arrays = np.vectorize(quiet, otypes=[float])

    def impl(*inputs: Any, **attrs: int) -> Array:
        if all(isinstance(x, float) for x in inputs):
            return np.float64(quiet(*inputs, **attrs))
        with np.errstate(all="ignore"):
            return on_arrays(*inputs, **attrs).astype(np.result_type(*inputs))[()]

    return impl


def _cotangent_derivative(x: float, order: int) -> float:
    """Each derivative of `pi cot(pi x)` is a polynomial in the cotangent."""
    coefficients = np.array([math.pi, 0])
    for _ in range(order):
        coefficients = np.convolve([-math.pi, 0, -math.pi], np.polyder(coefficients))
    return float(np.polyval(coefficients, 1 / math.tan(math.pi * math.remainder(x, 1))))


def _polygamma(x: float, order: int) -> float:
    sign = (-1) ** order
    if x < 0:
        return sign * _polygamma(1 - x, order) - _cotangent_derivative(x, order)
    total = 0.0
    while x < _ASYMPTOTIC_FROM + order:
        total, x = total + x ** -(order + 1), x + 1
    total = math.factorial(order) * (total + 0.5 * x ** -(order + 1))
    total += math.factorial(order - 1) * x**-order if order else -math.log(x)
    for k, number in zip(range(2, 16, 2), BERNOULLI):
        total += number * math.factorial(k + order - 1) / math.factorial(k) * x ** -(k + order)
    return -sign * total


def _complex_from(a: Array, b: Array) -> Array:
    """`a + 1j * b` would lose the sign of a zero, and make NaN of an infinity."""
    z = np.empty(np.broadcast_shapes(np.shape(a), np.shape(b)), np.result_type(a, b, 1j))
    z.real, z.imag = a, b
    return z[()]


complex_from = elementwise("ComplexFrom", _complex_from, 1, 1j)
erf = elementwise("MathErf", _entrywise(math.erf), lambda x: _TWO_OVER_ROOT_PI * np.exp(-x * x))
erfc = elementwise("MathErfc", _entrywise(math.erfc), lambda x: -_TWO_OVER_ROOT_PI * np.exp(-x * x))
polygamma: Op = elementwise(
    "MathPolygamma", _entrywise(_polygamma), lambda x, order: polygamma(x, order=order + 1)
)
lgamma = elementwise("MathLgamma", _entrywise(math.lgamma), lambda x: polygamma(x, order=0))
gamma = elementwise(
    "MathGamma", _entrywise(math.gamma), lambda x, y: y * polygamma(x, order=0), overflows=True
)
remainder = elementwise(
    "MathRemainder", _entrywise(math.remainder), 1, lambda a, b, y: -np.rint((a - y) / b)
)
if hasattr(math, "fma"):  # from Python 3.13
    fma = elementwise("MathFma", _entrywise(math.fma), lambda b: b, lambda a: a, 1)

_exact_sum = _entrywise(lambda *terms: math.fsum(terms))

# Along the last axis.
fsum = linear(
    "MathFsum",
    lambda x: np.apply_along_axis(lambda terms: _exact_sum(*terms), -1, x)[()],
    lambda g, like: np.broadcast_to(np.expand_dims(g, -1), like.shape),
    batch=broadcasting(),
)
