"""Inverse circular functions, hyperbolic functions and `hypot` on whole vectors, within 4 ulp."""

import math
from fractions import Fraction

import numpy as np

from .ir import Vector
from .transcendental import (
    PI,
    cos,
    exp,
    expm1,
    is_double,
    log1p,
    polynomial,
    shortened,
    sin,
    unless,
)

_EIGHTH = math.tan(math.pi / 8)


def _is_moderate(x: Vector, share: float) -> Vector:
    """Whether `x` uses no more than that share of the exponent's range."""
    bound = float(np.finfo(x.dtype).max) ** share
    return x.test("<", bound) & x.test(">", 1 / bound)


def hypot(x: Vector, y: Vector) -> Vector:
    result = x.times_plus(x, y * y).intrinsic("sqrt")
    is_origin = x.test("==", 0) & y.test("==", 0)
    return unless(~(_is_moderate(result, 0.4) | is_origin), result, "hypot", x, y)


def arctan2(y: Vector, x: Vector) -> Vector:
    """A number of eighths of a turn, and a small angle from there."""
    is_steep, is_left = abs(y).test(">", abs(x)), x.bits().test("<", 0)
    large, small = is_steep.select(abs(y), abs(x)), is_steep.select(abs(x), abs(y))
    is_diagonal = small.test(">", large * _EIGHTH)
    t = is_diagonal.select(small - large, small) / is_diagonal.select(small + large, large)
    series = [-((-1) ** k) / (2 * k + 3) for k in range(24)]
    tail = polynomial(t * t, shortened(series, 11 if is_double(x) else 5, _EIGHTH**2))
    angle, eighths = (t * t * t).times_plus(tail, t), is_diagonal.select(1, x.like(0))
    for is_mirrored, at in ((is_steep, 2), (is_left, 4)):
        angle = is_mirrored.select(-angle, angle)
        eighths = is_mirrored.select(x.like(at) - eighths, eighths)
    high = float(x.dtype.type(math.pi / 4))
    result = eighths.times_plus(high, eighths.times_plus(float(PI / 4 - Fraction(high)), angle))
    return unless(~_is_moderate(large, 0.9), result.intrinsic("copysign", y), "atan2", y, x)


def _other_side(x: Vector) -> Vector:
    return (-x).intrinsic("fma", x, 1).intrinsic("sqrt")


def arctan(x: Vector) -> Vector:
    return arctan2(x, x.like(1))


def arcsin(x: Vector) -> Vector:
    return arctan2(x, _other_side(x))


def arccos(x: Vector) -> Vector:
    return arctan2(_other_side(x), x)


def tan(x: Vector) -> Vector:
    return sin(x) / cos(x)


def _may_overflow(x: Vector) -> Vector:
    return abs(x).test(">", 700 if is_double(x) else 85)


def sinh(x: Vector) -> Vector:
    rise = expm1(abs(x))
    result = ((rise + rise / (rise + 1)) * 0.5).intrinsic("copysign", x)
    return unless(_may_overflow(x), result, "sinh", x)


def cosh(x: Vector) -> Vector:
    power = exp(abs(x))
    result = power.times_plus(0.5, x.like(0.5) / power)
    return unless(_may_overflow(x), result.test("<", 1).select(1, result), "cosh", x)


def arcsinh(x: Vector) -> Vector:
    size = abs(x)
    result = log1p(size + x * x / (x.times_plus(x, 1).intrinsic("sqrt") + 1))
    return unless(size.test(">", 1e18), result.intrinsic("copysign", x), "asinh", x)


def arctanh(x: Vector) -> Vector:
    size = abs(x)
    return (log1p(size * 2 / (x.like(1) - size)) * 0.5).intrinsic("copysign", x)
