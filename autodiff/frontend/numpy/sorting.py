"""Sorting and searching. Sorted values are the input read at constant places."""

from typing import Any

import numpy as np

from gradients import Op, ordering
from gradients.arrays import Array, is_complex

from ...core.tracer import for_any_example
from ..dispatch.functions import call_as_constant, implements
from ..dispatch.operands import array
from .building_blocks import beside, gather, ordered_as, reject, resized, shaped, with_axis
from .gathering import take_along_axis
from .reducing import typed


def _place_of(op: Op, a: Any, axis: int | None, keepdims: bool) -> Array:
    a = array(a)
    line, along = with_axis(a, axis)
    places = op(line, axis=along)
    if not keepdims:
        return places
    return shaped(
        places, (1,) * a.ndim if axis is None or not a.shape else resized(a.shape, along, 1)
    )


@implements(np.argmax, differentiable=False)
def argmax(a: Any, axis: int | None = None, out: None = None, *, keepdims: bool = False) -> Array:
    return _place_of(ordering.argmax, a, axis, keepdims)


@implements(np.argmin, differentiable=False)
def argmin(a: Any, axis: int | None = None, out: None = None, *, keepdims: bool = False) -> Array:
    return _place_of(ordering.argmin, a, axis, keepdims)


def _require_no_fields(order: Any) -> None:
    if order is not None:
        raise ValueError("Cannot specify order when the array has no fields.")


@implements(np.argsort, differentiable=False)
def argsort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    order: Any = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> Array:
    _require_no_fields(order)
    a, axis = with_axis(a, axis)
    if descending:  # from NumPy 2.5, which does not take it together with `kind`
        return ordering.argsort(a, axis=axis, stable=stable, descending=True)
    return ordering.argsort(a, axis=axis, kind="stable" if stable else kind)


@implements(np.sort)
def sort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    order: Any = None,
    *,
    stable: bool | None = None,
    descending: bool | None = None,
) -> Array:
    """Always stable, so that ties get the same gradients on every machine and in every mode."""
    a = array(a)
    places = argsort(a, axis, order=order, stable=True, descending=descending)
    return ordered_as(take_along_axis(a, places, axis), a)


@implements(np.sort_complex)
def sort_complex(a: Any) -> Array:
    result = sort(a)
    return result if is_complex(result) else typed(result, complex)


@implements(np.partition)
def partition(
    a: Any,
    kth: Any,
    axis: int | None = -1,
    kind: str = "introselect",
    order: Any = None,
    descending: bool | None = None,
) -> Array:
    """In NumPy's own arrangement, which is not always that of `argpartition`."""
    _require_no_fields(order)
    a, axis = with_axis(a, axis)
    arranged = call_as_constant(
        np.partition, (a, kth, axis), {"descending": True} if descending else {}
    )
    ranks = argsort(argsort(arranged, axis, "stable"), axis)
    return take_along_axis(a, take_along_axis(argsort(a, axis, "stable"), ranks, axis), axis)


def top_k(
    a: Any, k: int, /, *, axis: int | None = -1, mode: str = "largest", sorted: bool = True
) -> tuple[Array, Array]:
    options = {"axis": axis, "mode": mode, "sorted": sorted}
    places = call_as_constant(vars(np)["top_k"], (array(a), k), options)[1]
    return take_along_axis(a, places, axis), places


if "top_k" in vars(np):  # from NumPy 2.6
    implements(vars(np)["top_k"])(top_k)


@implements(np.searchsorted, differentiable=False)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Array:
    table = array(a) if sorter is None else gather(array(a), array(sorter))
    return ordering.search_sorted(table, array(v), side=side, loops=0)


@implements(np.digitize, differentiable=False)
def digitize(x: Any, bins: Any, right: bool = False) -> Array:
    bins, side = beside(bins, x), "left" if right else "right"
    if not for_any_example(bins[1:] < bins[:-1]):
        return searchsorted(bins, x, side)
    reject(bins[1:] > bins[:-1], "bins must be monotonically increasing or decreasing")
    return len(bins) - searchsorted(bins[::-1], x, side)
