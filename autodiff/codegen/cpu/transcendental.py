"""exp, log, tanh, sin, cos and pow on whole vectors, within 4 ulp.

Each reduces its argument and sums a Taylor series. Rare arguments go to the C library.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from .ir import Vector, scalar_type

_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
_PI = Fraction("3.141592653589793238462643383279502884197169399375105820974944")
_LARGEST_EXPONENT = 32  # of pow, whose logarithm has only a few extra bits


def from_c_library(name: str, *args: Vector) -> Vector:
    code, dtype = args[0].code, args[0].dtype
    name += "f" * (dtype.itemsize == 4)
    lanes = zip(*(x.lanes() for x in args))
    return code.vector([code.call(scalar_type(dtype), name, lane) for lane in lanes], dtype)


def _unless(is_rare: Vector, result: Vector, name: str, *args: Vector) -> Vector:
    """`result`, but the C library's in the rare lanes."""
    code, found = result.code, {name: result}
    with code.when(code.call("i1", f"llvm.vector.reduce.or.v{result.width}i1", [is_rare]), found):
        found[name] = is_rare.select(from_c_library(name, *args), result)
    return found[name]


def _is_double(x: Vector) -> bool:
    return x.dtype.itemsize == 8


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """By Estrin's scheme, whose chain of dependent steps is short."""
    terms = [x.like(c) for c in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2])
        terms = [high.times_plus(x, low) for low, high in pairs] + terms[len(terms) // 2 * 2 :]
        x = x * x
    return terms[0]


def _pieces(number: Fraction, bits: int, count: int) -> list[float]:
    """Terms that add up to `number`. All but the last are short, so their multiples are exact."""
    found = []
    for _ in range(count - 1):
        mantissa, exponent = math.frexp(number)
        found.append(math.ldexp(round(mantissa * 2**bits), exponent - bits))
        number -= Fraction(found[-1])
    return [*found, float(number)]


def _ln2(x: Vector) -> list[float]:
    return _pieces(_LN2, 40 if _is_double(x) else 14, 2)


def _rounder(x: Vector) -> float:
    """Adding this rounds to an integer, and leaves it, biased as an exponent, in the low bits."""
    info = np.finfo(x.dtype)
    return 1.5 * 2.0**info.nmant + info.maxexp - 1


def _two_to(n: Vector) -> Vector:
    exponent = (n + _rounder(n)).bits().binary("shl", np.finfo(n.dtype).nmant)
    return exponent.convert("bitcast", n.dtype)


def _clipped(x: Vector, low: float, high: float) -> Vector:
    x = x.test("<", low).select(low, x)
    return x.test(">", high).select(high, x)


def _exp_parts(x: Vector, tail: Vector | None = None) -> tuple[Vector, Vector]:
    """n and q such that exp(x + tail) is 2**n * (1 + q)."""
    n = x.times_plus(float(1 / _LN2), _rounder(x)) - _rounder(x)
    for piece in _ln2(x):
        x = n.times_plus(-piece, x)
    x = x if tail is None else x + tail
    series = [1 / math.factorial(k) for k in range(2, 14 if _is_double(x) else 8)]
    return n, (x * x).times_plus(_polynomial(x, series), x)


def exp(x: Vector, tail: Vector | None = None) -> Vector:
    limit = 750 if _is_double(x) else 105
    n, q = _exp_parts(_clipped(x, -limit, limit), tail)
    half = n.times_plus(0.5, _rounder(n)) - _rounder(n)  # 2**n itself may be out of range
    scale = _two_to(half)
    return q.times_plus(scale, scale) * _two_to(n - half)


def expm1(x: Vector) -> Vector:
    n, q = _exp_parts(_clipped(x, -40, 710 if _is_double(x) else 89))
    half = _two_to(n - 1)
    return abs(x).test("<", 1e-20).select(x, q.times_plus(half, half - 0.5) * 2)


def tanh(x: Vector) -> Vector:
    twice = abs(x) * 2
    n, q = _exp_parts(twice.test(">", 40).select(40, twice))
    scale = _two_to(n)
    rise = q.times_plus(scale, scale - 1)
    return (rise / (rise + 2)).intrinsic("copysign", x)


def _log_parts(x: Vector) -> tuple[Vector, Vector]:
    """n and a small f such that a normal x is 2**n * (1 + f)."""
    info, root = np.finfo(x.dtype), x.like(math.sqrt(0.5)).bits()
    shifted = x.bits() + (x.like(1).bits() - root)
    mantissa = ((shifted & 2**info.nmant - 1) + root).convert("bitcast", x.dtype)
    biased = shifted.binary("lshr", info.nmant) | x.like(2.0**info.nmant).bits()
    return biased.convert("bitcast", x.dtype) - (2.0**info.nmant + info.maxexp - 1), mantissa - 1


def _atanh_tail(s: Vector, terms: int) -> Vector:
    """log((1 + s) / (1 - s)) / s - 2."""
    square = s * s
    return square * _polynomial(square, [2 / (2 * k + 3) for k in range(terms)])


def log(x: Vector) -> Vector:
    is_tiny = x.test("<", np.finfo(x.dtype).smallest_normal)
    n, f = _log_parts(is_tiny.select(x * 2.0**64, x))
    n = is_tiny.select(n - 64, n)
    s, (high, low) = f / (f + 2), _ln2(x)
    small = s.times_plus(_atanh_tail(s, 10 if _is_double(x) else 4) - f, n * low)
    result = x.test("<", math.inf).select(n.times_plus(high, f + small), x)
    return x.test("<=", 0).select(x.test("==", 0).select(-math.inf, x.like(math.nan)), result)


def log1p(x: Vector) -> Vector:
    rounded = x + 1
    lost, main = (x - (rounded - 1)) / rounded, log(rounded)
    return rounded.test("==", 1).select(x, lost.test("==", lost).select(main + lost, main))


def _sine(x: Vector, name: str) -> Vector:
    """sin or cos, as plus or minus the sine of the distance to the nearest zero."""
    phase, is_double = 0.5 * (name == "cos"), _is_double(x)
    rounder = 1.5 * 2.0 ** np.finfo(x.dtype).nmant
    turns = (x.times_plus(float(1 / _PI), phase) if phase else x * float(1 / _PI)) + rounder
    zero, r = (turns - rounder) - phase, x
    for piece in _pieces(_PI, 32, 4) if is_double else _pieces(_PI, 12, 5):
        r = zero.times_plus(-piece, r)
    series = [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 11 if is_double else 7)]
    square = r * r
    sine = (r * square).times_plus(_polynomial(square, series), r)
    sign = turns.bits().binary("shl", 8 * x.dtype.itemsize - 1)
    result = (sine.bits() ^ sign).convert("bitcast", x.dtype)
    result = result if phase else x.test("==", 0).select(x, result)
    return _unless(abs(x).test(">", 2**20 if is_double else 2**11), result, name, x)


def sin(x: Vector) -> Vector:
    return _sine(x, "sin")


def cos(x: Vector) -> Vector:
    return _sine(x, "cos")


def _long_log(x: Vector) -> tuple[Vector, Vector]:
    """The logarithm of a normal double, as the sum of two."""
    n, f = _log_parts(x)
    below, (high, low) = f + 2, _ln2(x)
    inverse = x.like(1) / below
    s = f * inverse
    s_error = (-s).intrinsic(
        "fma", (x.like(2) - below) + f, (-s).intrinsic("fma", below, f)
    ) * inverse
    head = n * high + s * 2
    rest = ((n * high - head) + s * 2) + s.times_plus(
        _atanh_tail(s, 11), s_error.times_plus(2, n * low)
    )
    total = head + rest
    return total, (head - total) + rest


def power(x: Vector, y: Vector) -> Vector:
    if not _is_double(x):
        wide = [v.convert("fpext", np.float64) for v in (x, y)]
        return power(*wide).convert("fptrunc", x.dtype)
    size = abs(x)
    high, low = _long_log(size)
    product = y * high
    result = exp(product, y.times_plus(low, y.intrinsic("fma", high, -product)))
    half = y * 0.5
    is_odd = half.intrinsic("trunc").test("!=", half)
    is_usual = size.test(">=", np.finfo(float).smallest_normal) & size.test("<", math.inf)
    is_usual &= abs(y).test("<=", _LARGEST_EXPONENT)
    is_usual &= x.test(">", 0) | y.intrinsic("trunc").test("==", y)
    return _unless(~is_usual, (is_odd & x.test("<", 0)).select(-result, result), "pow", x, y)
