"""Ops that find places in arrays. Sorted values are then read by indexing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import Array, namespace
from .batching import along_axis, batch_size, with_batch
from .op import Op, constant
from .scans import part


def _search_sorted(table: Array, values: Array, side: Any, loops: int) -> Array:
    """The first `loops` axes of both inputs run over separate searches."""
    xp = namespace(table, values)
    table, values = xp.asarray(table), xp.asarray(values)
    if not loops:
        return np.searchsorted(table, values, side)
    places = xp.empty(values.shape, np.intp)
    for i in np.ndindex(table.shape[:loops]):
        places[i] = np.searchsorted(table[i], values[i], side)
    return places


def _batch_search(
    op: Op, inputs: Sequence[Array], batched: Sequence[bool], side: str, loops: int
) -> Array:
    table, values = inputs
    if not batched[0] and not loops:
        return op(table, values, side=side, loops=0)
    size = batch_size(inputs, batched)
    return op(
        *(with_batch(x, b, size) for x, b in zip(inputs, batched)), side=side, loops=loops + 1
    )


def _accumulate(ufunc: np.ufunc, x: Array, axis: int) -> Array:
    if namespace(x) is np:
        return ufunc.accumulate(x, axis)
    x, span = x.copy(), 1
    while span < x.shape[axis]:  # CuPy accumulates only sums and products
        later = part(x, axis, span, None)
        later[...], span = ufunc(part(x, axis, -span), later), 2 * span
    return x


def _record_holders(x: Array, axis: int, ufunc: np.ufunc) -> Array:
    """At each place, that of the latest entry to equal the running maximum or minimum."""
    running = _accumulate(ufunc, x, axis)
    numbers = namespace(x).arange(x.shape[axis]).reshape(-1, *(1,) * (x.ndim - axis - 1))
    is_record = (x == running) | ((x != x) & (running != running))
    return _accumulate(np.maximum, numbers * is_record, axis)


argmax = constant("ArgMax", lambda x, axis: x.argmax(axis), along_axis)
argmin = constant("ArgMin", lambda x, axis: x.argmin(axis), along_axis)
argsort = constant("ArgSort", lambda x, axis, **how: np.argsort(x, axis, **how), along_axis)
record_holders = constant("RecordHolders", _record_holders, along_axis)
search_sorted = constant("SearchSorted", _search_sorted, _batch_search)
