"""Unique values and set operations. Of equal entries, the first gets the gradient."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gradients.arrays import Array

from ...core.tracer import is_differentiated
from ..dispatch.functions import call_as_constant, implements
from ..dispatch.operands import array, holds_tracer
from .building_blocks import beside, flattened, on_host
from .gathering import take
from .joining import concatenate


@implements(np.unique)
def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,  # False permits any order
) -> Any:
    arguments = (array(ar), True, return_inverse, return_counts, axis)
    _, first, *others = call_as_constant(np.unique, arguments, {"equal_nan": equal_nan})
    values, extras = take(ar, first, axis), [first, *others] if return_index else others
    return (values, *extras) if extras else values


@implements(np.unique_values)
def unique_values(x: Any) -> Array:
    return unique(x, equal_nan=False)


def _with_named_results(function: Callable[..., Any], x: Any) -> Any:
    found = call_as_constant(function, (x,), {})
    return found._replace(values=unique_values(x))


for _function in (np.unique_all, np.unique_counts, np.unique_inverse):
    implements(_function)(functools.partial(_with_named_results, _function))


@implements(np.isin, differentiable=False)
def isin(
    element: Any,
    test_elements: Any,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Array:
    """Of differentiated values it is a comparison with the nearest, so that a tie is seen."""
    a, b = (array(x) if holds_tracer(x) else x for x in (element, test_elements))
    if is_differentiated(a) or is_differentiated(b):
        table = beside(b, a)
        if table.size and {array(a).dtype.kind, table.dtype.kind} <= set("iuf"):
            a, table = beside(a, b), np.sort(flattened(table))
            nearest = take(table, np.minimum(np.searchsorted(table, a), table.size - 1))
            return a != nearest if invert else a == nearest
    return call_as_constant(np.isin, (a, b, assume_unique, invert), {"kind": kind})


def _members(a: Any, other: Any, assume_unique: bool) -> Array:
    a = beside(a, other)
    return flattened(a) if assume_unique else unique(a)


@implements(np.union1d)
def union1d(ar1: Any, ar2: Any) -> Array:
    return unique(concatenate([ar1, ar2], None))


@implements(np.intersect1d)
def intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    arguments = (array(ar1), array(ar2), assume_unique, True)
    common, first, second = call_as_constant(np.intersect1d, arguments, {})
    values = take(ar1, first).astype(common.dtype)
    return (values, first, second) if return_indices else values


@implements(np.setdiff1d)
def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    members = _members(ar1, ar2, assume_unique)
    return np.compress(~np.isin(members, ar2), members)


@implements(np.setxor1d)
def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Array:
    pieces = [setdiff1d(ar1, ar2, assume_unique), setdiff1d(ar2, ar1, assume_unique)]
    return np.sort(concatenate(pieces))


@implements(np.trim_zeros, aliases=True)
def trim_zeros(filt: Any, trim: str = "fb", axis: Any = None) -> Array:
    filt, trim = array(filt), trim.lower()
    if trim not in ("fb", "bf", "f", "b"):
        raise ValueError(f"unexpected character(s) in `trim`: {trim!r}")
    axes = range(filt.ndim) if axis is None else normalize_axis_tuple(axis, filt.ndim)
    key = [slice(None)] * filt.ndim
    for i in axes:
        others = tuple(j for j in range(filt.ndim) if j != i)
        used = np.flatnonzero(on_host(np.any(filt != 0, others)))
        if not used.size:
            key[i] = slice(0)
        else:
            key[i] = slice(used[0] if "f" in trim else None, used[-1] + 1 if "b" in trim else None)
    return filt[tuple(key)]
