"""The reductions and scans that skip NaN. What they skip gets a gradient of exactly zero."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from gradients import selection
from gradients.arrays import Array, is_inexact

from ...core.tracer import for_any_example, peek
from ...cpython.alerts import loudness
from ..dispatch.functions import implements
from ..dispatch.operands import array
from . import moments, reducing, scanning
from .building_blocks import unboxed


def _filled_in(a: Any, fill: float) -> Array:
    a = array(a)
    return selection.where(np.isnan(a), fill, a) if is_inexact(a) else a


def _present(a: Array, where: Any) -> Array:
    return ~np.isnan(a) if where is True else ~np.isnan(a) & reducing.mask_for(a, where)


def nan_where(empty: Array, result: Array, warning: str) -> Array:
    """`result`, with NaN and NumPy's warning for the slices that had too few numbers."""
    numbers = peek(empty)
    if numbers is not None:
        if not numbers.any():
            return result
        warnings.warn(warning, RuntimeWarning, stacklevel=6)
    elif loudness().covers_runtime and for_any_example(empty):
        warnings.warn(warning, RuntimeWarning, stacklevel=6)
    return unboxed(selection.where(empty, math.nan, result))


def _with_identity(reduce: Callable[..., Array], identity: int) -> Callable[..., Array]:
    def reduction(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Array:
        return reduce(_filled_in(a, identity), axis, dtype, None, keepdims, initial, where)

    return reduction


implements(np.nansum)(_with_identity(reducing.sum_, 0))
implements(np.nanprod)(_with_identity(reducing.prod, 1))


@implements(np.nancumsum)
def nancumsum(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    return scanning.cumsum(_filled_in(a, 0), axis, dtype)


@implements(np.nancumprod)
def nancumprod(a: Any, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    return scanning.cumprod(_filled_in(a, 1), axis, dtype)


def _extreme(reduce: Callable[..., Array], loser: float) -> Callable[..., Array]:
    def reduction(
        a: Any,
        axis: Any = None,
        out: None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Array:
        result = reduce(_filled_in(a, loser), axis, None, keepdims, initial, where)
        if initial is not None or not is_inexact(result):
            return result
        empty = reducing.all_(np.isnan(array(a)), axis, None, keepdims)
        return nan_where(empty, result, "All-NaN slice encountered")

    return reduction


nanmax = implements(np.nanmax)(_extreme(reducing.max_, -math.inf))
nanmin = implements(np.nanmin)(_extreme(reducing.min_, math.inf))


@implements(np.nanmean)
def nanmean(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    a = array(a)
    present = _present(a, where)
    with np.errstate(invalid="ignore"):
        result = reducing.mean(a, axis, dtype, None, keepdims, where=present)
    return nan_where(~reducing.any_(present, axis, None, keepdims), result, "Mean of empty slice")


def _spread(measure: Callable[..., Array]) -> Callable[..., Array]:
    def reduction(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: None = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: float | None = None,
    ) -> Array:
        a = array(a)
        present = _present(a, where)
        with np.errstate(invalid="ignore", divide="ignore"):
            result = measure(
                a,
                axis,
                dtype,
                None,
                ddof,
                keepdims,
                where=present,
                mean=mean,
                correction=correction,
            )
        too_few = reducing.count(a, axis, keepdims, present) <= (correction or ddof)
        return nan_where(too_few, result, "Degrees of freedom <= 0 for slice.")

    return reduction


implements(np.nanvar)(_spread(moments.var))
implements(np.nanstd)(_spread(moments.std))
