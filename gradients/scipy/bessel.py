"""Bessel functions, in their argument. No derivative in the order is known here."""

from collections.abc import Callable

import numpy as np
import scipy.special as sc

from ..arrays import Array
from ..kinks import is_never
from ..op import Formula, Op, elementwise
from .definition import special


def _neighbours(function: Callable[..., Array], order: Array, x: Array, sign: int) -> Array:
    """Half the sum or difference of the orders on either side, which is finite at 0."""
    return 0.5 * (function(order - 1, x) + sign * function(order + 1, x))


def _side(x: Array) -> Array:
    return np.sign(np.real(x))


def _scaled_slope(near: Array, order: Array, x: Array, y: Array, sign: int) -> Array:
    """The slope of a scaled I (`sign` -1) or K (1). Its formula `near` cancels for a large `x`."""
    is_far = (np.abs(x) if sign < 0 else np.real(x)) > 100 + 4 * order * order
    if is_never(is_far):
        return near
    far = np.where(is_far, x, 1e6)
    inverse = sign / (np.abs(far) if sign < 0 else far)
    term: Array = 1
    total, moment = term, 0.5 * term  # y is total / sqrt(x), times a constant
    for k in range(1, 13):
        term = term * inverse * ((4 * order * order - (2 * k - 1) ** 2) / (8 * k))
        total, moment = total + term, moment + (k + 0.5) * term
    return np.where(is_far, -y / far * moment / total, near)


def _ive_slope(a: Array, b: Array, y: Array) -> Array:
    return _scaled_slope(_neighbours(ive, a, b, 1) - _side(b) * y, a, b, y, -1)


def _kve_slope(a: Array, b: Array, y: Array) -> Array:
    return _scaled_slope(y - _neighbours(kve, a, b, 1), a, b, y, 1)


jv: Op = special("jv", None, lambda a, b: _neighbours(jv, a, b, -1))
yv: Op = special("yv", None, lambda a, b: _neighbours(yv, a, b, -1))
yn: Op = special("yn", None, lambda a, b: _neighbours(yn, np.trunc(a).astype(int), b, -1))
iv: Op = special("iv", None, lambda a, b: _neighbours(iv, a, b, 1), overflows=True)
kv: Op = special("kv", None, lambda a, b: -_neighbours(kv, a, b, 1))
kve: Op = special("kve", None, _kve_slope)
hankel1: Op = special("hankel1", None, lambda a, b: _neighbours(hankel1, a, b, -1))
hankel2: Op = special("hankel2", None, lambda a, b: _neighbours(hankel2, a, b, -1))
special("kn", None, lambda a, b: -_neighbours(kv, np.trunc(a), b, 1))
# Its factor exp(-|Re x|) is not analytic, so the front end refuses a complex argument.
ive: Op = special("ive", None, _ive_slope)


def _over_argument(first: Array, x: Array, sign: int) -> Array:
    """J1(x) / x or I1(x) / x, by its series near 0, where the quotient's derivatives cancel."""
    is_near = np.abs(x) < 0.25
    square = sign * np.where(is_near, x, 0) ** 2 / 4
    series = 1
    for k in range(6, 0, -1):
        series = 1 + series * square / (k * (k + 1))
    return np.where(is_near, 0.5 * series, first / np.where(is_near, 1, x))


def _i1e_slope(x: Array, y: Array) -> Array:
    is_near = np.abs(x) < 0.25
    near = _over_argument(y, x, 1) * np.where(is_near, np.exp(-np.abs(x)), 1)
    return _scaled_slope(sc.i0e(x) - near - np.sign(x) * y, 1, x, y, -1)


# CuPy has these fixed orders and not the general ones, so they are stated in terms of each other.
special("j0", lambda x: -sc.j1(x))
special("j1", lambda x, y: sc.j0(x) - _over_argument(y, x, -1))
special("y0", lambda x: -sc.y1(x))
special("y1", lambda x, y: sc.y0(x) - y / x)
special("i0", lambda x: sc.i1(x), overflows=True)
special("i1", lambda x, y: sc.i0(x) - _over_argument(y, x, 1), overflows=True)
special("i0e", lambda x, y: _scaled_slope(sc.i1e(x) - np.sign(x) * y, 0, x, y, -1))
special("i1e", _i1e_slope)
special("k0", lambda x: -sc.k1(x))
special("k1", lambda x, y: -sc.k0(x) - y / x)
special("k0e", lambda x, y: _scaled_slope(y - sc.k1e(x), 0, x, y, 1))
special("k1e", lambda x, y: _scaled_slope(y - sc.k0e(x) - y / x, 1, x, y, 1))


def _spherical(kind: str, lower_sign: int, upper_sign: int) -> tuple[Op, Formula]:
    """A spherical Bessel function and its derivative."""
    function = getattr(sc, f"spherical_{kind}")

    def slope(a: Array, b: Array) -> Array:
        lower = lower_sign * a * op(np.maximum(a - 1, 0), b)
        return (lower + upper_sign * (a + 1) * op(a + 1, b)) / (2 * a + 1)

    op: Op = elementwise(f"Spherical{kind.title()}", lambda n, x: function(n, x), None, slope)
    return op, slope


SPHERICAL = {
    "spherical_jn": _spherical("jn", 1, -1),
    "spherical_yn": _spherical("yn", 1, -1),
    "spherical_in": _spherical("in", 1, 1),
    "spherical_kn": _spherical("kn", -1, -1),
}
