"""Special functions on the host: the common ones generated, and others by their ufunc's C loop."""

import importlib
import math
from collections.abc import Callable, Sequence

import numpy as np

from gradients.floats import round_
from gradients.op import Op
from gradients.sinc import series as sinc_series
from gradients.sinc import sinc

from ...graph.nodes import Node
from ..values import Builder, Value
from .terms import Term

GENERATED = frozenset(["gammaln", "psi", "trigamma", "erfcx", "i0e", "i1e"])

# These neither raise nor warn, whatever their arguments, so any thread may run their loops.
QUIET = {
    "numpy": (
        *("floor_divide", "remainder", "left_shift", "right_shift", "gcd", "lcm"),
        *("nextafter", "spacing", "fmax", "fmin", "logaddexp2"),
    ),
    "scipy.special": (
        *("gamma", "loggamma", "rgamma", "beta", "betaln", "poch", "binom"),
        *("gammainc", "gammaincc", "erfi", "erfcinv", "dawsn", "ndtri", "exprel"),
        *("i0", "i1", "j0", "j1", "y0", "y1", "k0", "k0e", "k1", "k1e"),
        *("jv", "yv", "iv", "ive", "kv", "kve", "ellipe", "ellipk", "exp1", "expi"),
        *("rel_entr", "kl_div", "huber", "pseudo_huber"),
        *("boxcox", "boxcox1p", "inv_boxcox", "inv_boxcox1p"),
    ),
}
_MOST = 10  # decimals, or orders of derivative
_MODULES = {name: module for module, names in QUIET.items() for name in names}


def is_ufunc_loop(function: str) -> bool:
    return "." in function


def ufunc_of(function: str) -> np.ufunc:
    module, _, name = function.rpartition(".")
    return getattr(importlib.import_module(module), name)


def _log_ndtr(x: Term) -> Term:
    t = x * math.sqrt(0.5)
    half = 0.5 * abs(t).map("erfcx")
    tail = half * (-t * t).map("exp")
    return (x < 0).select(half.map("log") - t * t, (-tail).map("log1p"))


def _sinc(x: Term, order: int) -> Term:
    t = math.pi * x
    is_near, series = abs(t) < 1 + order / 2, t.like(0)
    for coefficient in sinc_series(order):
        series = series * (t * t) + coefficient
    sin, cos = t.map("sin"), t.map("cos")
    value = sin / t
    for k in range(1, order + 1):
        value = ((sin, cos, -sin, -cos)[k % 4] - k * value) / t
    return math.pi**order * is_near.select(series * t if order % 2 else series, value)


def _rounded(x: Term, decimals: int) -> Term:
    scale = 10.0 ** abs(decimals)
    return (x * scale).map("rint") / scale if decimals >= 0 else (x / scale).map("rint") * scale


_WITH_ATTRS: dict[Op, Callable[..., Term]] = {sinc: _sinc, round_: _rounded}


def as_special_map(b: Builder, node: Node, args: Sequence[Value]) -> Value | None:
    name, dtype = getattr(node.op.ufunc, "__name__", ""), node.dtype
    if node.op in _WITH_ATTRS and dtype.kind == "f" and abs(*node.attrs.values()) <= _MOST:
        return _WITH_ATTRS[node.op](Term(b, args[0]).cast(dtype), **node.attrs).value
    if node.op.name == "HurwitzZeta" and args[0].uniform() == 2:
        name, args = "trigamma", args[1:]
    if dtype.kind == "f" and (name in GENERATED or name == "log_ndtr"):
        x = Term(b, args[0]).cast(np.dtype(np.float64))  # as SciPy computes them
        return (x.map(name) if name in GENERATED else _log_ndtr(x)).cast(dtype).value
    if name not in _MODULES or dtype.kind == "b":
        return None
    function = f"{_MODULES[name]}.{name}"
    if f"{dtype.char * len(args)}->{dtype.char}" not in ufunc_of(function).types:
        return None
    return b.map(function, *(b.cast(x, dtype) for x in args))
