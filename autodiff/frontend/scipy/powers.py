"""Power transforms and power means, smooth in the power through the values that SciPy singles out.

With a constant power, SciPy's own code is traced.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special as sc

from gradients.arrays import Array
from gradients.steps import stop_gradient

from ...core.tracer import for_any_example, is_differentiated
from ..numpy.building_blocks import reject
from ..standins import intercept
from .calls import double, inexact, unsupported

STATS = "scipy.stats"
Composite = Callable[..., Array]


def smooth_in(power: str) -> Callable[[Composite], Composite]:
    """Run a composite in place of SciPy's function when its parameter `power` is differentiated."""

    def register(composite: Composite) -> Composite:
        names = list(inspect.signature(composite).parameters)

        def replacement(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            if not is_differentiated((dict(zip(names, args)) | kwargs).get(power)):
                return original(*args, **kwargs)
            for keyword in kwargs.keys() - names:
                unsupported(f"{STATS}.{composite.__name__}", f"`{keyword}=`")
            return composite(*args, **kwargs)

        intercept(STATS, composite.__name__, replacement)
        return composite

    return register


@smooth_in("lmbda")
def yeojohnson(x: Any, lmbda: Array) -> Array:
    x = inexact(x)
    sign = np.where(x < 0, -1, 1).astype(x.dtype)
    return (sign * sc.boxcox1p(sign * x, np.where(x < 0, 2 - lmbda, lmbda))).astype(x.dtype)


@smooth_in("lmb")
def yeojohnson_llf(lmb: Array, data: Any, *, axis: Any = 0, keepdims: bool = False) -> Array:
    data = double(data)
    sign = np.where(data < 0, -1, 1)
    stretch = (lmb - 1) * np.sum(sign * np.log1p(sign * data), axis, keepdims=keepdims)
    variance = np.var(yeojohnson(data, lmb), axis, keepdims=keepdims)
    return stretch - data.size / variance.size / 2 * np.log(variance)


@smooth_in("lmb")
def boxcox_llf(lmb: Array, data: Any, *, axis: Any = 0, keepdims: bool = False) -> Array:
    logs = np.log(double(data))
    centred = logs - np.mean(logs, axis, keepdims=True)  # keeps the powers in range
    variance = np.var(centred * sc.exprel(lmb * centred), axis, keepdims=keepdims)
    return -np.sum(logs, axis, keepdims=keepdims) - logs.size / variance.size / 2 * np.log(variance)


@smooth_in("p")
def pmean(a: Any, p: Array, *, axis: Any = 0, weights: Any = None, keepdims: bool = False) -> Array:
    a = inexact(a)
    reject(a < 0, "The power mean is defined only for numbers that are not negative.")
    ends = (extreme(stop_gradient(a), axis, keepdims=True) for extreme in (np.max, np.min))
    scale = np.where(p > 0, *ends)  # keeps the powers in range
    terms = sc.boxcox(a / np.where(scale == 0, 1, scale), p)
    mean = sc.inv_boxcox(np.average(terms, axis, weights, keepdims=True), p)
    result = np.where(scale == 0, 0, scale * mean)
    return (result if keepdims else np.squeeze(result, axis))[()]


def _extreme_value_moments(original: Callable[..., Any], self: Any, c: Any) -> Any:
    if is_differentiated(c) and for_any_example(np.abs(c) < 1e-4):
        fix = "write them with scipy.special.gamma, away from 0."
        unsupported("genextreme", "moments at a shape within 1e-4 of 0", fix)
    return original(self, c)


intercept("scipy.stats._continuous_distns", "genextreme_gen._stats", _extreme_value_moments)
