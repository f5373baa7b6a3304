"""NumPy's functions that choose among values, entry by entry."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy._core import umath

from gradients import selection
from gradients.arrays import Array, dtype_of, is_complex, is_inexact

from ...storage import converted
from ..dispatch.functions import implements, independent
from ..dispatch.operands import array, operand
from .building_blocks import beside, unboxed
from .creating import zeros_like


@implements(np.where)
def where(condition: Any, *choices: Any) -> Array:
    condition = operand(condition)
    if not choices:
        return np.nonzero(condition)
    if len(choices) != 2:
        raise ValueError("either both or neither of x and y should be given")
    mask = condition if dtype_of(condition) == np.bool_ else condition != 0
    return selection.where(mask, operand(choices[0]), operand(choices[1]))


@implements(np.clip, vars(umath)["clip"])  # the ufunc is what a plain array's method calls
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: None = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Array:
    if (min is not None or max is not None) and (a_min is not None or a_max is not None):
        raise ValueError("Pass either `a_min` and `a_max`, or `min` and `max`.")
    a, low, high = array(a), min if a_min is None else a_min, max if a_max is None else a_max
    if low is not None and high is not None:
        return selection.clip(a, operand(low), operand(high))
    if low is None and high is None:
        return +a
    bound = operand(high if low is None else low)
    if not is_inexact(a):
        return np.minimum(a, bound) if low is None else np.maximum(a, bound)
    # Not `maximum`, which would halve the gradient on the bound.
    return selection.clip(a, *((-math.inf, bound) if low is None else (bound, math.inf)))


@implements(np.select)
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Array:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select needs as many conditions as choices, and at least one")
    conditions, choices = [array(x) for x in condlist], [operand(x) for x in choicelist]
    if any(condition.dtype != np.bool_ for condition in conditions):
        raise TypeError("invalid entry in condlist: should be boolean ndarray")
    result = converted(operand(default), np.result_type(*choices, operand(default)))
    for condition, choice in zip(reversed(conditions), reversed(choices)):
        result = selection.where(condition, choice, result)
    return result


@implements(np.piecewise, aliases=True)
def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Array:
    x = array(x)
    is_single = not np.ndim(condlist) if hasattr(condlist, "ndim") else isinstance(condlist, bool)
    is_single = is_single or (x.ndim > 0 and np.ndim(condlist[0]) == 0)
    conditions = [beside(c, x, bool) for c in ([condlist] if is_single else condlist)]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(np.stack(conditions), 0))
    if len(funclist) != len(conditions):
        raise ValueError("piecewise needs one function for each condition, and at most one more")
    result = zeros_like(x)
    for condition, function in zip(conditions, funclist):
        if not callable(function):
            result[condition] = function
        elif (values := x[condition]).size:
            result[condition] = function(values, *args, **kw)
    return result


@implements(np.nan_to_num, aliases=True)
def nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    def mended(v: Array) -> Array:
        limits = np.finfo(v.dtype)
        for test, fill, default in (
            (np.isnan(v), nan, 0),
            (v == math.inf, posinf, limits.max),
            (v == -math.inf, neginf, limits.min),
        ):
            fill = converted(operand(default if fill is None else fill), v.dtype)
            v = selection.where(test, fill, v)
        return v

    x = array(x)
    if not is_inexact(x):
        return x.copy() if copy else x
    result = mended(x.real) + 1j * mended(x.imag) if is_complex(x) else mended(x)
    if copy or not x.shape:
        return independent(unboxed(result))
    x[...] = result
    return x
