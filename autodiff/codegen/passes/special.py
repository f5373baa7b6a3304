"""Special functions on the host: the common ones generated, and others by their ufunc's C loop."""

import importlib
import math
from collections.abc import Sequence

import numpy as np

from ...graph.nodes import Node
from ..values import Builder, Value
from .terms import Term

GENERATED = frozenset(["gammaln", "psi", "trigamma", "erfcx"])

# These neither raise nor warn, whatever their arguments, so any thread may run their loops.
QUIET = {
    "numpy": (
        *("floor_divide", "remainder", "left_shift", "right_shift", "gcd", "lcm"),
        *("nextafter", "spacing", "fmax", "fmin", "logaddexp2"),
    ),
    "scipy.special": (
        *("gamma", "loggamma", "rgamma", "beta", "betaln", "poch", "binom"),
        *("gammainc", "gammaincc", "erfi", "erfcinv", "dawsn", "ndtri", "logit", "exprel"),
        *("i0", "i0e", "i1", "i1e", "j0", "j1", "y0", "y1", "k0", "k0e", "k1", "k1e"),
        *("jv", "yv", "iv", "ive", "kv", "kve", "ellipe", "ellipk", "exp1", "expi"),
        *("entr", "rel_entr", "kl_div", "huber", "pseudo_huber"),
        *("boxcox", "boxcox1p", "inv_boxcox", "inv_boxcox1p"),
    ),
}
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


def as_special_map(b: Builder, node: Node, args: Sequence[Value]) -> Value | None:
    name, dtype = getattr(node.op.ufunc, "__name__", ""), node.dtype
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
