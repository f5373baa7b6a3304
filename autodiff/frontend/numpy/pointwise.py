"""Elementwise functions that are composites: the rarer ufuncs, rounding, and `numpy.emath`."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gradients import bessel, floats, selection
from gradients.arrays import Array, is_complex, is_inexact
from gradients.steps import stop_gradient

from ...core.tracer import for_any_example
from ...storage import converted
from ..dispatch.functions import implements
from ..dispatch.operands import array, operand
from ..dispatch.ufuncs import loop_type
from .building_blocks import inexact, unboxed


def _in_loop_types(ufunc: np.ufunc, *inputs: Any) -> list[Array]:
    """The inputs in the dtypes to which the ufunc would convert them."""
    operands = [operand(x) for x in inputs]
    loop = ufunc.resolve_dtypes((*map(loop_type, operands), *(None,) * ufunc.nout))
    return [converted(x, dtype) for x, dtype in zip(operands, loop)]


@implements(np.deg2rad, np.radians)
def deg2rad(x: Any) -> Array:
    return _in_loop_types(np.deg2rad, x)[0] * (math.pi / 180)


@implements(np.rad2deg, np.degrees)
def rad2deg(x: Any) -> Array:
    return _in_loop_types(np.rad2deg, x)[0] * (180 / math.pi)


@implements(np.fabs)
def fabs(x: Any) -> Array:
    return np.absolute(*_in_loop_types(np.fabs, x))


@implements(np.float_power)
def float_power(x1: Any, x2: Any) -> Array:
    return np.power(*_in_loop_types(np.float_power, x1, x2))


@implements(np.heaviside)
def heaviside(x1: Any, x2: Any) -> Array:
    x, at_zero = _in_loop_types(np.heaviside, x1, x2)
    return unboxed(selection.where(x == 0, at_zero, (np.sign(x) + 1) / 2))


@implements(np.modf)
def modf(x: Any) -> tuple[Array, Array]:
    (x,) = _in_loop_types(np.modf, x)
    whole = np.trunc(x)
    finite = selection.where(np.isinf(x), 0, x)
    return finite - np.trunc(finite), whole


@implements(np.divmod)
def divmod_(x1: Any, x2: Any) -> tuple[Array, Array]:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


@implements(np.frexp)
def frexp(x: Any) -> tuple[Array, Array]:
    exponent = floats.exponent(x)
    return np.ldexp(x, -exponent), exponent


@implements(np.sign)
def complex_sign(z: Any) -> Array:
    """Only complex numbers come here. The sign of a real number is a constant op."""
    return unboxed(selection.where(z == 0, 0, z) / selection.where(z == 0, 1, abs(z)))


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Array:
    z = array(z)
    radians = np.arctan2(z.imag, z.real) if is_complex(z) else np.arctan2(0, stop_gradient(z))
    return radians * (180 / math.pi) if deg else radians


@implements(np.round, np.around, differentiable=False)
def round_(a: Any, decimals: int = 0, out: None = None) -> Array:
    a = array(a)
    if decimals == 0 and is_inexact(a):
        return np.rint(a)
    return floats.round_(a, decimals=operator.index(decimals))


@implements(np.fix, differentiable=False)
def fix(x: Any, out: None = None) -> Array:
    return np.trunc(array(x))


@implements(np.i0)
def i0(x: Any) -> Array:
    return bessel.bessel_i(inexact(array(x)), order=0)


@implements(np.real_if_close, aliases=True)
def real_if_close(a: Any, tol: float = 100) -> Array:
    a = array(a)
    if not is_complex(a):
        return a
    limit = np.finfo(a.dtype).eps * tol if tol > 1 else tol
    return a.real if np.all(abs(a.imag) < limit) else a


def _complex_if(outside: Callable[[Array], Array], x: Any) -> Array:
    """`x`, made complex if any of it lies outside a function's real domain."""
    x = array(x)
    if is_complex(x) or not for_any_example(outside(x)):
        return x
    return converted(x, np.promote_types(x.dtype, np.complex64))


def _is_negative(x: Array) -> Array:
    return x < 0


def _extend(outside: Callable[[Array], Array], *names: str) -> None:
    def composite(ufunc: np.ufunc, x: Any) -> Array:
        return ufunc(_complex_if(outside, x))

    for name in names:
        implements(getattr(np.emath, name))(functools.partial(composite, getattr(np, name)))


_extend(_is_negative, "sqrt", "log", "log2", "log10")
_extend(lambda x: abs(x) > 1, "arcsin", "arccos", "arctanh")


@implements(np.emath.logn)
def logn(n: Any, x: Any) -> Array:
    return np.log(_complex_if(_is_negative, x)) / np.log(_complex_if(_is_negative, n))


@implements(np.emath.power)
def power(x: Any, p: Any) -> Array:
    p = array(p)
    return np.power(_complex_if(_is_negative, x), p if is_inexact(p) or np.all(p >= 0) else p * 1.0)
