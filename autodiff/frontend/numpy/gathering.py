"""NumPy's functions that read entries at given places."""

from typing import Any

import numpy as np

from gradients import selection
from gradients.arrays import Array, namespace
from gradients.indexing import ALL, ARRAY, index

from ...core.tracer import detached, is_live
from ...storage import converted
from ..dispatch.functions import implements
from ..dispatch.operands import array
from .building_blocks import (
    along,
    beside,
    dense,
    flattened,
    gather,
    reject,
    stretched,
    unboxed,
    with_axis,
)
from .joining import stack


def places_in(indices: Any, length: int, mode: str, beside_: Array) -> Array:
    """Integer indices, with those out of range treated as `mode` says."""
    places = beside(indices, beside_)
    if places.dtype.kind not in "biu" and hasattr(indices, "dtype"):
        raise TypeError(f"Cannot cast indices from {places.dtype} to an integer type")
    places = converted(places, np.dtype(np.intp))
    if mode == "wrap":
        return places % length
    if mode == "clip":
        return selection.clip(places, 0, length - 1)
    if mode != "raise":
        raise ValueError(f"clipmode must be one of 'clip', 'raise', or 'wrap' (got {mode!r})")
    return places


@implements(np.take)
def take(
    a: Any, indices: Any, axis: int | None = None, out: None = None, mode: str = "raise"
) -> Array:
    a, axis = with_axis(a, axis)
    if type(indices) is int and mode == "raise":
        return dense(index(a, key=(*(ALL,) * axis, indices)))
    return dense(gather(a, places_in(indices, a.shape[axis], mode, a), axis))


def grid_along(a: Array, places: Array, axis: int) -> tuple[Array, ...]:
    """Index arrays that hold `places` on one axis, and run over each of the others."""
    if places.dtype.kind not in "iu":
        raise IndexError("`indices` must be an integer array")
    if places.ndim != a.ndim:
        raise ValueError("`indices` and `arr` must have the same number of dimensions")
    xp, places = namespace(a), detached(places) if is_live(places) else places
    return tuple(
        places if i == axis else along(xp.arange(n), i, a.ndim) for i, n in enumerate(a.shape)
    )


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Array:
    arr, axis = with_axis(arr, axis)
    return index(arr, *grid_along(arr, array(indices), axis), key=(ARRAY,) * arr.ndim)


@implements(np.compress)
def compress(condition: Any, a: Any, axis: int | None = None, out: None = None) -> Array:
    condition = array(condition)
    if condition.ndim != 1:
        raise ValueError("condition must be a 1-d array")
    return take(a, np.nonzero(condition)[0], axis)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Array:
    return compress(flattened(array(condition)), arr)


@implements(np.choose)
def choose(a: Any, choices: Any, out: None = None, mode: str = "raise") -> Array:
    choices = [x if isinstance(x, float | int | complex) else array(x) for x in choices]
    places, dtype = places_in(a, len(choices), mode, a), np.result_type(*choices)
    reject((places < 0) | (places >= len(choices)), "invalid entry in choice array")
    shape = np.broadcast_shapes(places.shape, *map(np.shape, choices))
    table = stack([stretched(beside(x, places, dtype), shape) for x in choices])
    return unboxed(take_along_axis(table, stretched(places, (1, *shape)), 0)[0])
