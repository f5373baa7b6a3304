"""Each map as vector instructions. Products and sums are not contracted, so bits match NumPy's."""

import functools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from ..passes.special import is_ufunc_loop, ufunc_of
from ..values import BOOL
from . import angles, special, transcendental, ufuncs
from .ir import Vector


def _extreme(comparison: str, a: Vector, b: Vector) -> Vector:
    chosen = a.test(comparison, b).select(a, b)
    return a.test("!=", a).select(a, chosen) if a.dtype.kind == "f" else chosen


def _sign(x: Vector) -> Vector:
    rest = x.test("==", 0).select(0, x)  # a NaN stays
    return x.test(">", 0).select(1, x.test("<", 0).select(-1, rest))


def _cast(x: Vector, dtype: np.dtype) -> Vector:
    if dtype == BOOL:
        return x.test("!=", 0)
    is_signed = x.dtype.kind == "i"
    grows = x.dtype == BOOL or dtype.itemsize > x.dtype.itemsize
    if x.dtype.kind == "f" and dtype.kind != "f":  # a check has kept it in range
        return x.convert("fptosi" if dtype.kind == "i" else "fptoui", dtype)
    if x.dtype.kind == "f":
        return x.convert("fpext" if grows else "fptrunc", dtype)
    if dtype.kind == "f":
        return x.convert("sitofp" if is_signed else "uitofp", dtype)
    if grows:
        return x.convert("sext" if is_signed else "zext", dtype)
    return x.convert("trunc" if dtype.itemsize < x.dtype.itemsize else "bitcast", dtype)


def _tester(symbol: str) -> Callable[[Vector, Vector], Vector]:
    return lambda a, b: a.test(symbol, b)


MAPS: dict[str, Callable[..., Vector]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": operator.abs,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "equal": _tester("=="),
    "not_equal": _tester("!="),
    "less": _tester("<"),
    "less_equal": _tester("<="),
    "greater": _tester(">"),
    "greater_equal": _tester(">="),
    "maximum": functools.partial(_extreme, ">"),
    "minimum": functools.partial(_extreme, "<"),
    "where": Vector.select,
    "sign": _sign,
    "signbit": lambda x: x.bits().test("<", 0),
    "isnan": lambda x: x.test("!=", x),
    "isinf": lambda x: abs(x).test("==", math.inf),
    "isfinite": lambda x: abs(x).test("<", math.inf),
    "exp": transcendental.exp,
    "expm1": transcendental.expm1,
    "log": transcendental.log,
    "log1p": transcendental.log1p,
    "tanh": transcendental.tanh,
    "sin": transcendental.sin,
    "cos": transcendental.cos,
    "power": transcendental.power,
    "exp2": transcendental.exp2,
    "log2": transcendental.log2,
    "log10": transcendental.log10,
    "hypot": angles.hypot,
    "arctan2": angles.arctan2,
    "arctan": angles.arctan,
    "arcsin": angles.arcsin,
    "arccos": angles.arccos,
    "tan": angles.tan,
    "sinh": angles.sinh,
    "cosh": angles.cosh,
    "arcsinh": angles.arcsinh,
    "arctanh": angles.arctanh,
    "erf": special.erf,
    "erfc": special.erfc,
    "i0e": special.i0e,
    "i1e": special.i1e,
    "erfcx": special.erfcx,
    "gammaln": special.gammaln,
    "psi": special.psi,
    "trigamma": special.trigamma,
}
_INTRINSICS = ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")


def apply(function: str, args: Sequence[Vector], dtype: np.dtype) -> Vector:
    if function == "cast":
        return _cast(args[0], dtype)
    if function in MAPS:
        return MAPS[function](*args)
    if function in _INTRINSICS:
        return args[0].intrinsic(function, *args[1:])
    if is_ufunc_loop(function):
        return ufuncs.on_lanes(ufunc_of(function), *args)
    return transcendental.from_c_library(function.replace("arc", "a"), *args)
