"""exp, log, tanh, sin, cos and pow on whole vectors, within 4 ulp.

Each reduces its argument and sums a series. Rare arguments go to the C library. No result leaves
its function's range, and one that a float holds exactly, such as cos(0) or 10**3, is exact.
"""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from .ir import Vector, scalar_type
from .ufuncs import on_lanes

_LN2 = Fraction("0.693147180559945309417232121458176568075500134360255254120680")
_LN10 = Fraction("2.302585092994045684017991454684364207601101488628772976033328")
PI = Fraction("3.141592653589793238462643383279502884197169399375105820974944")
_LARGEST_EXPONENT = 32  # of pow, whose logarithm has only a few extra bits


def from_c_library(name: str, *args: Vector) -> Vector:
    code, dtype = args[0].code, args[0].dtype
    name += "f" * (dtype.itemsize == 4)
    lanes = zip(*(x.lanes() for x in args))
    return code.vector([code.call(scalar_type(dtype), name, lane) for lane in lanes], dtype)


def unless(is_rare: Vector, result: Vector, name: str | np.ufunc, *args: Vector) -> Vector:
    """`result`, but the C library's or a ufunc's in the rare lanes."""
    code, found = result.code, {name: result}
    with code.when(code.call("i1", f"llvm.vector.reduce.or.v{result.width}i1", [is_rare]), found):
        rare = from_c_library(name, *args) if isinstance(name, str) else on_lanes(name, *args)
        found[name] = is_rare.select(rare, result)
    return found[name]


def is_double(x: Vector) -> bool:
    return x.dtype.itemsize == 8


def polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    """By Estrin's scheme, whose chain of dependent steps is short."""
    terms = [x.like(c) for c in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2])
        terms = [high.times_plus(x, low) for low, high in pairs] + terms[len(terms) // 2 * 2 :]
        x = x * x
    return terms[0]


def shortened(series: Sequence[float], count: int, limit: float) -> list[float]:
    """`count` coefficients that stand for a longer series on [0, limit], by Chebyshev's method."""
    terms = list(series)
    for n in range(len(terms) - 1, count - 1, -1):
        last = terms.pop()
        for k in range(n):
            terms[k] -= last * (-limit / 4) ** (n - k) * math.comb(n + k, 2 * k) * 2 * n / (n + k)
    return terms


def _pieces(number: Fraction, bits: int, count: int) -> list[float]:
    """Terms that add up to `number`. All but the last are short, so their multiples are exact."""
    found = []
    for _ in range(count - 1):
        mantissa, exponent = math.frexp(number)
        found.append(math.ldexp(round(mantissa * 2**bits), exponent - bits))
        number -= Fraction(found[-1])
    return [*found, float(number)]


def _ln2(x: Vector) -> list[float]:
    return _pieces(_LN2, 40 if is_double(x) else 14, 2)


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


def _halvings(x: Vector) -> Vector:
    """The n for which exp(x) is nearest to 2**n."""
    return x.times_plus(float(1 / _LN2), _rounder(x)) - _rounder(x)


def _exp_parts(x: Vector) -> tuple[Vector, Vector, Vector]:
    """n, r and c such that exp(x) is 2**n * (1 + r + c * r**2)."""
    n = _halvings(x)
    for piece in _ln2(x):
        x = n.times_plus(-piece, x)
    series = [1 / math.factorial(k) for k in range(2, 18 if is_double(x) else 8)]
    if is_double(x):
        even, odd = (shortened(series[k::2], 5, float(_LN2 / 2) ** 2) for k in (0, 1))
        series = [c for pair in zip(even, odd) for c in pair]
    return n, x, polynomial(x, series)


def exp(x: Vector) -> Vector:
    limit = 750 if is_double(x) else 105
    n, r, c = _exp_parts(_clipped(x, -limit, limit))
    half = n.times_plus(0.5, _rounder(n)) - _rounder(n)  # 2**n itself may be out of range
    line = r + 1 if is_double(x) else r.like(1)  # with its rounding error kept, exp(1) is np.e
    rest = r - (line - 1) if is_double(x) else r
    return ((r * r).times_plus(c, rest) + line) * _two_to(half) * _two_to(n - half)


def expm1(x: Vector) -> Vector:
    n, r, c = _exp_parts(_clipped(x, -40, 710 if is_double(x) else 89))
    half = _two_to(n - 1)
    return (
        abs(x).test("<", 1e-20).select(x, (r * r).times_plus(c, r).times_plus(half, half - 0.5) * 2)
    )


def tanh(x: Vector) -> Vector:
    twice = abs(x) * 2
    n, r, c = _exp_parts(twice.test(">", 40).select(40, twice))
    scale = _two_to(n)
    rise = (r * r).times_plus(c, r).times_plus(scale, scale - 1)
    is_straight = twice.test("<", math.sqrt(np.finfo(x.dtype).eps))
    return is_straight.select(x, (rise / (rise + 2)).intrinsic("copysign", x))


def _log_parts(x: Vector) -> tuple[Vector, Vector]:
    """n and a small f such that a normal x is 2**n * (1 + f)."""
    info, root = np.finfo(x.dtype), x.like(math.sqrt(0.5)).bits()
    shifted = x.bits() + (x.like(1).bits() - root)
    mantissa = ((shifted & 2**info.nmant - 1) + root).convert("bitcast", x.dtype)
    biased = shifted.binary("lshr", info.nmant) | x.like(2.0**info.nmant).bits()
    return biased.convert("bitcast", x.dtype) - (2.0**info.nmant + info.maxexp - 1), mantissa - 1


def _atanh_tail(s: Vector, count: int) -> Vector:
    """log((1 + s) / (1 - s)) / s - 2."""
    square, series = s * s, [2 / (2 * k + 3) for k in range(count + 5)]
    return square * polynomial(square, shortened(series, count, (3 - math.sqrt(8)) ** 2))


def _log_of_parts(n: Vector, f: Vector) -> Vector:
    s, (high, low) = f / (f + 2), _ln2(f)
    small = s.times_plus(_atanh_tail(s, 7 if is_double(f) else 3) - f, n * low)
    return n.times_plus(high, f + small)


def log(x: Vector) -> Vector:
    is_tiny = x.test("<", np.finfo(x.dtype).smallest_normal)
    n, f = _log_parts(is_tiny.select(x * 2.0**64, x))
    result = x.test("<", math.inf).select(_log_of_parts(is_tiny.select(n - 64, n), f), x)
    return x.test("<=", 0).select(x.test("==", 0).select(-math.inf, x.like(math.nan)), result)


def log1p(x: Vector) -> Vector:
    rounded = x + 1
    lost, main = (x - (rounded - 1)) / rounded, log(rounded)
    return rounded.test("==", 1).select(x, lost.test("==", lost).select(main + lost, main))


def exp2(x: Vector) -> Vector:
    n = x.intrinsic("rint")
    result = exp((x - n) * float(_LN2)) * _two_to(n)
    return unless(~abs(x).test("<", np.finfo(x.dtype).maxexp - 3), result, "exp2", x)


def _logarithm(base: int, x: Vector) -> Vector:
    """With so many extra bits, it is exact at the powers of the base."""
    wide = x if is_double(x) else x.convert("fpext", np.float64)
    factor = 1 / (_LN2 if base == 2 else _LN10)
    high, low = _long_log(wide)
    rest = high.times_plus(float(factor - Fraction(float(factor))), low * float(factor))
    result = high.intrinsic("fma", float(factor), rest)
    is_usual = x.test(">=", np.finfo(x.dtype).smallest_normal) & x.test("<", math.inf)
    result = result if is_double(x) else result.convert("fptrunc", x.dtype)
    return unless(~is_usual, result, f"log{base}", x)


log2, log10 = functools.partial(_logarithm, 2), functools.partial(_logarithm, 10)


def _wave_series(square: Vector, first: int, count: int) -> Vector:
    """(cos(r) - 1) / r**2 if the `first` power is 2, and (sin(r) - r) / r**3 if it is 3."""
    series = [-((-1) ** k) / math.factorial(2 * k + first) for k in range(count + 3)]
    return polynomial(square, shortened(series, count, (math.pi / 4) ** 2))


def _sine(x: Vector, name: str) -> Vector:
    """sin or cos, from the distance to the nearest zero or peak."""
    is_long, rounder = is_double(x), 1.5 * 2.0 ** np.finfo(x.dtype).nmant
    shifted = x.times_plus(float(2 / PI), rounder)
    quarters, r = shifted - rounder, x
    for piece in _pieces(PI / 2, 32, 4) if is_long else _pieces(PI / 2, 12, 5):
        r = quarters.times_plus(-piece, r)
    square, count = r * r, 6 if is_long else 3
    near_zero = (r * square).times_plus(_wave_series(square, 3, count), r)
    near_peak = square.times_plus(_wave_series(square, 2, count + 1), 1)
    quadrant, top = shifted.bits() + int(name == "cos"), 8 * x.dtype.itemsize - 1
    size = quadrant.binary("shl", top).test("<", 0).select(near_peak, near_zero)
    sign = quadrant.binary("shl", top - 1) & -(2**top)
    result = (size.bits() ^ sign).convert("bitcast", x.dtype)
    result = x.test("==", 0).select(x, result) if name == "sin" else result
    return unless(abs(x).test(">", 2**20 if is_long else 2**11), result, name, x)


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
        _atanh_tail(s, 8), s_error.times_plus(s.times_plus(s * 2, 2), n * low)
    )
    total = head + rest
    return total, (head - total) + rest


def _long_exp(x: Vector, tail: Vector) -> Vector:
    """exp(x + tail) for a normal result. Only its last sum rounds much, so 10**3 is exact."""
    n, (high, low) = _halvings(x), _ln2(x)
    x, tail = n.times_plus(-high, x), n.times_plus(-low, tail)
    r = x + tail
    line, half = r + 1, r * 0.5
    parabola = r.intrinsic("fma", half, line)
    lost = r.intrinsic("fma", half, line - parabola) + (r - (line - 1))
    lost = ((x - r) + tail).times_plus(parabola, lost)
    series = polynomial(r, [1 / math.factorial(k) for k in range(3, 15)])
    return (parabola + (r * r * r).times_plus(series, lost)) * _two_to(n)


def power(x: Vector, y: Vector) -> Vector:
    size, info = abs(x), np.finfo(x.dtype)
    if is_double(x):
        high, low = _long_log(size)
        log_ = y * high
        result = _long_exp(log_, y.times_plus(low, y.intrinsic("fma", high, -log_)))
        is_usual = abs(y).test("<=", _LARGEST_EXPONENT) & abs(log_).test("<", 708)
    else:
        wide_size, wide_y = (v.convert("fpext", np.float64) for v in (size, y))
        result = exp(wide_y * _log_of_parts(*_log_parts(wide_size))).convert("fptrunc", x.dtype)
        is_usual = abs(y).test("<", math.inf)
    half = y * 0.5
    is_odd = half.intrinsic("trunc").test("!=", half)
    is_usual &= size.test(">=", info.smallest_normal) & size.test("<", math.inf)
    is_usual &= x.test(">", 0) | y.intrinsic("trunc").test("==", y)
    return unless(~is_usual, (is_odd & x.test("<", 0)).select(-result, result), "pow", x, y)
