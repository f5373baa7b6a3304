"""The methods of ufuncs: `reduce`, `accumulate`, `reduceat`, `outer` and `at`."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gradients.arrays import Array, dtype_of, filled, namespace
from gradients.indexing import ALL, ARRAY, index, scatter_add
from gradients.op import UFUNC_OPS
from gradients.ordering import record_holders
from gradients.scans import part

from ... import storage
from ...core.tracer import Tracer
from ..dispatch.functions import NOT_GIVEN, call_as_constant, unsupported
from ..dispatch.keys import split_key
from ..dispatch.operands import array, operand
from ..dispatch.ufuncs import METHODS
from . import nan_reductions, reducing, scanning
from .building_blocks import beside, flattened, gather, inexact, on_host, resized, shaped, stretched
from .flat import subscript_of
from .gathering import take_along_axis
from .joining import concatenate, stack
from .rearranging import moveaxis
from .reducing import axes_of, masked, reduced_shape, typed

_OUTER_KEEPS_WEAK = np.lib.NumpyVersion(np.__version__) >= "2.6.0.dev0"  # Python's numbers
ASSOCIATIVE = (np.logaddexp, np.logaddexp2, np.hypot)
EXTREMES: dict[np.ufunc, Callable[..., Array]] = {
    np.maximum: reducing.max_,
    np.minimum: reducing.min_,
    np.fmax: nan_reductions.nanmax,
    np.fmin: nan_reductions.nanmin,
}
TOTALS: dict[np.ufunc, Callable[..., Array]] = {np.add: reducing.sum_, np.multiply: reducing.prod}
TESTS: dict[np.ufunc, Callable[..., Array]] = {
    np.logical_and: reducing.all_,
    np.logical_or: reducing.any_,
}
SCANS: dict[np.ufunc, Callable[..., Array]] = {
    np.add: scanning.cumsum,
    np.multiply: scanning.cumprod,
}


def _is_constant(ufunc: np.ufunc) -> bool:
    return ufunc in UFUNC_OPS and UFUNC_OPS[ufunc].kind == "constant"


def _slices(a: Any, axis: int) -> list[Array]:
    return [a[(*(ALL,) * axis, i)] for i in range(a.shape[axis])]


def _fold(ufunc: np.ufunc, rows: Array, initial: Array | None) -> Array:
    """Reduce over the first axis: by halves where the order is free, or else from the left."""
    while ufunc in ASSOCIATIVE and len(rows) > 1:
        half = len(rows) // 2
        pairs = ufunc(rows[:half], rows[half : 2 * half])
        rows = concatenate([pairs, rows[-1:]]) if len(rows) % 2 else pairs
    if initial is None and not len(rows):
        raise ValueError(f"zero-size array to reduction {ufunc.__name__} which has no identity")
    first = [] if initial is None else [filled(0, rows.shape[1:], rows.dtype, rows) + initial]
    return functools.reduce(ufunc, [*first, *rows])


def reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Array:
    initial = None if initial is NOT_GIVEN else initial
    if ufunc in TOTALS:
        return TOTALS[ufunc](array, axis, dtype, None, keepdims, initial, where)
    a = typed(array, dtype)
    if ufunc in EXTREMES:
        return EXTREMES[ufunc](a, axis, None, keepdims, initial, where)
    if ufunc in TESTS and initial is None and dtype is None:
        return TESTS[ufunc](a, axis, None, keepdims, where=where)
    if _is_constant(ufunc):
        options = {"where": where} | ({} if initial is None else {"initial": initial})
        return call_as_constant(ufunc.reduce, (a, axis, dtype, None, keepdims), options)
    axes = axes_of(axis, a.ndim)
    if ufunc in ASSOCIATIVE:
        a = inexact(a)
        # hypot of a single entry is its absolute value, which only the identity brings out.
        a, initial = (
            masked(a, where, ufunc.identity),
            ufunc.identity if initial is None else initial,
        )
    elif len(axes) > 1:
        raise ValueError(f"{ufunc.__name__} is not reorderable, so it takes at most one axis")
    elif where is not True:
        raise unsupported(ufunc.reduce, "`where=`", "select the entries with a mask first.")
    kept, count = reduced_shape(a.shape, axes, False), math.prod(a.shape[i] for i in axes)
    rows = shaped(moveaxis(a, axes, range(len(axes))), (count, *kept))
    result = _fold(ufunc, rows, None if initial is None else typed(initial, a.dtype))
    return shaped(result, reduced_shape(a.shape, axes, keepdims))


def accumulate(ufunc: np.ufunc, array: Any, axis: int = 0, dtype: Any = None) -> Array:
    a = typed(array, dtype)
    axis = normalize_axis_index(axis, a.ndim)
    if ufunc in SCANS:
        return SCANS[ufunc](a, axis, dtype)
    if ufunc in EXTREMES:
        return take_along_axis(a, record_holders(a, axis=axis, ufunc=ufunc), axis)
    if _is_constant(ufunc):
        return call_as_constant(ufunc.accumulate, (a, axis, dtype), {})
    if ufunc not in ASSOCIATIVE and a.size:
        return stack(list(itertools.accumulate(_slices(a, axis), ufunc)), axis)
    span = 1
    while span < a.shape[axis]:  # each round doubles the number of entries behind every result
        later = ufunc(part(a, axis, -span), part(a, axis, span, None))
        a, span = concatenate([part(a, axis, span), later], axis), 2 * span
    return a


def reduceat(ufunc: np.ufunc, array: Any, indices: Any, axis: int = 0, dtype: Any = None) -> Array:
    a, starts = typed(array, dtype), on_host(indices)
    axis = normalize_axis_index(axis, a.ndim)
    length = a.shape[axis]
    if ((starts < 0) | (starts >= length)).any():
        raise IndexError(f"an index is out of bounds in {ufunc.__name__}.reduceat [0, {length})")
    if not starts.size:
        return part(a, axis, 0)
    counts = np.maximum(np.diff(starts, append=length), 1)
    if ufunc is not np.add or a.dtype.kind not in "fc":
        spans = zip(starts.tolist(), (starts + counts).tolist())
        pieces = [moveaxis(part(a, axis, *span), axis, 0) for span in spans]
        if ufunc in ASSOCIATIVE:  # unlike `reduce`, this does not start from the identity
            return stack([_fold(ufunc, piece, None) for piece in pieces], axis)
        return stack([ufunc.reduce(piece, 0, dtype) for piece in pieces], axis)
    segments = np.repeat(np.arange(len(starts)), counts)
    places = np.arange(len(segments)) + (starts + counts - np.cumsum(counts))[segments]
    zeros = filled(0, resized(a.shape, axis, len(starts)), a.dtype, a)
    return scatter_add(zeros, gather(a, places, axis), segments, key=(*(ALL,) * axis, ARRAY))


def outer(ufunc: np.ufunc, a: Any, b: Any, **kwargs: Any) -> Any:
    if _OUTER_KEEPS_WEAK and {type(a), type(b)} & {int, float, complex}:
        return ufunc(operand(a), operand(b), **kwargs)
    a, b = array(a), array(b)
    return ufunc(shaped(a, a.shape + (1,) * b.ndim), b, **kwargs)


def _rounds(places: np.ndarray) -> list[np.ndarray]:
    """The positions in `places` in groups without repeats, keeping the order of the repeats."""
    order = np.argsort(places, kind="stable")
    repeats = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    by_round = order[np.argsort(repeats, kind="stable")]
    return np.split(by_round, np.cumsum(np.bincount(repeats))[:-1])


def at(ufunc: np.ufunc, a: Array, subscript: Any, *others: Any) -> None:
    key, indices = split_key(subscript, a.shape)
    values = [operand(x) for x in others]
    if not indices:
        a[subscript] = ufunc(a[subscript], *values)
    elif ufunc in (np.add, np.subtract) and (
        a.dtype.kind in "fc" or dtype_of(values[0]) == a.dtype
    ):
        amounts = beside(values[0], a, a.dtype)
        amounts = amounts if ufunc is np.add else -amounts
        if isinstance(a, Tracer):
            storage.add_at(a, key, indices, amounts)
        else:
            a[...] = scatter_add(a, amounts, *indices, key=key)
    else:
        numbers = index(namespace(a).arange(a.size).reshape(a.shape), *indices, key=key)
        values = [flattened(stretched(beside(x, a), numbers.shape)) for x in values]
        places = on_host(numbers).ravel()
        for group in _rounds(places):
            entries = subscript_of(beside(places[group], a), a)
            a[entries] = ufunc(a[entries], *(x[beside(group, x)] for x in values))


METHODS.update(reduce=reduce, accumulate=accumulate, reduceat=reduceat, outer=outer, at=at)
