"""Complex numbers as pairs of real ones.

A stored array keeps NumPy's layout, and its parts are views of it. A real operand has an imaginary
part of 0 that is multiplied out, as in NumPy, since the sign of a zero picks the side of a cut.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gradients.op import OPS, Op

from ..layouts import Layout, dense
from ..values import Builder, Value
from .terms import Term

DTYPES = frozenset(map(np.dtype, "FD"))
_DOUBLE = np.dtype(np.float64)
_LONGEST_POWER = 8


class Pair(NamedTuple):
    real: Term
    imag: Term


def _part_layout(layout: Layout, part: int) -> Layout:
    return Layout(2 * layout.offset + part, tuple(2 * stride for stride in layout.strides))


def split(b: Builder, z: Value) -> Pair:
    real = np.finfo(z.dtype).dtype
    return Pair(*(Term(b, b.view(z, z.shape, _part_layout(z.layout, k), real)) for k in (0, 1)))


def joined(b: Builder, z: Pair) -> Value:
    x, y = z.real.value, z.imag.value
    dtype, (offset, strides) = np.result_type(x.dtype, np.complex64), x.layout
    are_neighbours = x.base is y.base and y.layout == (offset + 1, strides)
    if are_neighbours and x.base.dtype == dtype and not any(n % 2 for n in (offset, *strides)):
        return b.view(x, x.shape, Layout(offset // 2, tuple(s // 2 for s in strides)), dtype)
    parts = [(part, _part_layout(dense(x.shape), k)) for k, part in enumerate((x, y))]
    return b.join(x.shape, parts, dtype)


def converted(b: Builder, x: Value, dtype: np.dtype) -> Value:
    """Between two real dtypes, or two complex ones."""
    if x.dtype.kind != "c" or x.dtype == dtype:
        return b.cast(x, dtype)
    return joined(b, Pair(*(part.cast(np.finfo(dtype).dtype) for part in split(b, x))))


def places(b: Builder, x: Value, layout: Layout) -> list[tuple[Value, Layout]]:
    """What puts `x` into a join, in double precision."""
    if x.dtype.kind != "c":
        return [(b.cast(x, _DOUBLE), layout)]
    return [
        (part.cast(_DOUBLE).value, _part_layout(layout, k)) for k, part in enumerate(split(b, x))
    ]


def _add(z: Pair, w: Pair) -> Pair:
    return Pair(z.real + w.real, z.imag + w.imag)


def multiply(z: Pair, w: Pair) -> Pair:
    return Pair(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


def _divide(z: Pair, w: Pair) -> Pair:
    """By Smith's method, as NumPy does it."""
    is_flat = abs(w.real) >= abs(w.imag)
    large, small = is_flat.select(w.real, w.imag), is_flat.select(w.imag, w.real)
    is_zero = is_flat & large.equals(0)
    ratio = is_zero.select(0, small / large)
    scale = 1 / is_zero.select(0, large + small * ratio)
    p, q = is_flat.select(1, ratio), is_flat.select(ratio, 1)
    return Pair((z.real * p + z.imag * q) * scale, (z.imag * p - z.real * q) * scale)


def parts_of(b: Builder, x: Value) -> Sequence[Term]:
    """Two, or one if `x` is real."""
    return split(b, x) if x.dtype.kind == "c" else [Term(b, x)]


def _one(z: Pair) -> Pair:
    return Pair(z.real.like(1), z.real.like(0))


def _size(z: Pair) -> Term:
    return z.real.map("hypot", z.imag)


def _is_near_overflow(exponent: Term) -> Term:
    """A product with `exp` of it may still be finite, so that comes as two factors."""
    return exponent > int(math.log(np.finfo(exponent.value.dtype).max))


def _exp(z: Pair) -> Pair:
    x, y = z
    is_halved, angle = (
        _is_near_overflow(x),
        (x.equals(-math.inf) & ~y.test("isfinite")).select(0, y),
    )
    size = is_halved.select(0.5 * x, x).map("exp")
    real, imag = (size * angle.map(wave) * is_halved.select(size, 1) for wave in ("cos", "sin"))
    return Pair(real, angle.equals(0).select(angle, imag))


def _log(z: Pair) -> Pair:
    size, x, y = _size(z), abs(z.real), abs(z.imag)
    large, small = x.map("maximum", y), x.map("minimum", y)
    near_one = 0.5 * ((large - 1) * (large + 1) + small * small).map("log1p")
    real = ((size > 0.71) & (size < 1.73)).select(near_one, size.map("log"))
    return Pair(real, z.imag.map("arctan2", z.real))


def _sqrt(z: Pair) -> Pair:
    x, y = z
    is_endless, size = y.test("isinf"), _size(z)
    mean = (size > 1).select(0.5 * abs(x) + 0.5 * size, 0.5 * (abs(x) + size))
    large = is_endless.select(math.inf, mean.map("sqrt"))
    small = (large.equals(0) | is_endless).select(large, abs(y) / (2 * large))
    return Pair((x < 0).select(small, large), (x < 0).select(large, small).map("copysign", y))


def _times(x: Term, y: Term) -> Term:
    """A product that stays 0 where `y` overflows."""
    return x.equals(0).select(x * y.map("sign"), x * y)


def _hyperbolic(y: Term) -> tuple[Term, Term, Term]:
    """`cosh(y)` and `sinh(y)` are the first two, each times the third."""
    is_halved = _is_near_overflow(abs(y))
    cosh, sinh = (is_halved.select(0.5 * y, y).map(name) for name in ("cosh", "sinh"))
    return cosh, sinh, is_halved.select(2 * cosh, 1)


def _sin(z: Pair) -> Pair:
    x, (cosh, sinh, rest) = z.real, _hyperbolic(z.imag)
    return Pair(_times(_times(x.map("sin"), cosh), rest), x.map("cos") * sinh * rest)


def _cos(z: Pair) -> Pair:
    x, (cosh, sinh, rest) = z.real, _hyperbolic(z.imag)
    return Pair(x.map("cos") * cosh * rest, -_times(_times(x.map("sin"), sinh), rest))


def _exchanged(z: Pair) -> Pair:
    return Pair(z.imag, z.real)


def _power(z: Pair, w: Pair) -> Pair | None:
    exponent, twist = w.real.value.uniform(), w.imag.value.uniform()
    if twist == 0 and exponent is not None and exponent > 0 and exponent % 1:
        logarithm = _log(z)
        return _exp(Pair(logarithm.real * w.real, logarithm.imag * w.real))
    if twist != 0 or exponent is None or exponent % 1 or not 0 < abs(exponent) <= _LONGEST_POWER:
        return None
    result = z
    for bit in bin(int(abs(exponent)))[3:]:
        result = multiply(result, result)
        result = multiply(result, z) if bit == "1" else result
    return result if exponent > 0 else _divide(_one(z), result)


def _equal(z: Pair, w: Pair) -> Term:
    return z.real.equals(w.real) & z.imag.equals(w.imag)


_BY_NAME: dict[str, Callable[..., Pair | Term | None]] = {
    **dict.fromkeys(("Pos", "Copy", "StopGradient", "Cast"), lambda z: z),
    **dict.fromkeys(("Fragile", "Kinked", "WithDerivativeOf"), lambda z, *_: z),
    "Real": lambda z: z.real,
    "Imag": lambda z: z.imag,
    "ComplexFrom": lambda z, w: Pair(z.real, w.real),
    "Conj": lambda z: Pair(z.real, -z.imag),
    "Neg": lambda z: Pair(-z.real, -z.imag),
    "Add": _add,
    "Sub": lambda z, w: Pair(z.real - w.real, z.imag - w.imag),
    "Mul": multiply,
    "Square": lambda z: multiply(z, z),
    "Div": _divide,
    "Reciprocal": lambda z: _divide(_one(z), z),
    "Abs": _size,
    "Exp": _exp,
    "Log": _log,
    "Sqrt": _sqrt,
    "Sin": _sin,
    "Cos": _cos,
    "Sinh": lambda z: _exchanged(_sin(_exchanged(z))),
    "Cosh": lambda z: _cos(Pair(-z.imag, z.real)),
    "OneMinusSquare": lambda z: multiply(Pair(1 - z.real, 0 - z.imag), Pair(1 + z.real, z.imag)),
    "Pow": _power,
    "Equal": _equal,
    "NotEqual": lambda z, w: ~_equal(z, w),
    "Isnan": lambda z: z.real.test("isnan") | z.imag.test("isnan"),
    "Isinf": lambda z: z.real.test("isinf") | z.imag.test("isinf"),
    "Isfinite": lambda z: z.real.test("isfinite") & z.imag.test("isfinite"),
}
FORMULAS: dict[Op, Callable[..., Pair | Term | None]] = {
    OPS[name]: f for name, f in _BY_NAME.items()
}
