"""NumPy's functions that join, split and repeat arrays."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gradients import shapes
from gradients.arrays import Array, filled, namespace
from gradients.indexing import ALL
from gradients.scans import part

from ...core.tracer import is_live
from ...storage import converted
from ..dispatch.functions import implements
from ..dispatch.operands import array
from .building_blocks import (
    as_shape,
    beside,
    dense,
    flattened,
    gather,
    on_host,
    reject,
    resized,
    shaped,
    stretched,
    with_axis,
)
from .rearranging import at_least, atleast_3d, moveaxis


@implements(np.concatenate)
def concatenate(
    arrays: Sequence[Any],
    axis: int | None = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Array:
    parts = [array(x) for x in arrays]
    if axis is None:
        parts, axis = [flattened(x) for x in parts], 0
    if not parts or not parts[0].shape:
        raise ValueError("need at least one array, of at least one dimension, to concatenate")
    dtypes = {x.dtype for x in parts}
    if dtype is not None or len(dtypes) > 1:
        dtype = np.result_type(*dtypes) if dtype is None else np.dtype(dtype)
        if not all(np.can_cast(given, dtype, casting) for given in dtypes):
            raise TypeError(f"Cannot cast the arrays to {dtype} according to the rule {casting!r}")
        parts = [converted(x, dtype) for x in parts]
    return shapes.concatenate(*parts, axis=normalize_axis_index(axis, parts[0].ndim))


@implements(np.stack)
def stack(
    arrays: Sequence[Any],
    axis: int = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Array:
    parts = [array(x) for x in arrays]
    shape = parts[0].shape
    if any(x.shape != shape for x in parts):
        raise ValueError("all input arrays must have the same shape")
    axis = normalize_axis_index(axis, len(shape) + 1)
    shape = (*shape[:axis], 1, *shape[axis:])
    return concatenate([shaped(x, shape) for x in parts], axis, dtype=dtype, casting=casting)


@implements(np.vstack)
def vstack(tup: Sequence[Any], *, dtype: Any = None, casting: str = "same_kind") -> Array:
    return concatenate([at_least(x, 2) for x in tup], dtype=dtype, casting=casting)


@implements(np.hstack)
def hstack(tup: Sequence[Any], *, dtype: Any = None, casting: str = "same_kind") -> Array:
    parts = [at_least(x, 1) for x in tup]
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1, dtype=dtype, casting=casting)


@implements(np.dstack)
def dstack(tup: Sequence[Any]) -> Array:
    return concatenate([atleast_3d(x) for x in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Sequence[Any]) -> Array:
    return concatenate([x if x.ndim > 1 else shaped(x, (x.size, 1)) for x in map(array, tup)], 1)


@implements(np.block)
def block(arrays: Any) -> Array:
    def leaves(x: Any, depth: int) -> list[tuple[Array, int]]:
        if isinstance(x, tuple):
            raise TypeError("np.block arranges blocks by lists, and does not take tuples")
        if not isinstance(x, list):
            return [(array(x), depth)]
        return [leaf for item in x for leaf in leaves(item, depth + 1)]

    def joined(x: Any, levels: int) -> Array:
        if not levels:
            return at_least(beside(x, first), ndim)
        return concatenate([joined(item, levels - 1) for item in x], -levels)

    blocks, depths = zip(*leaves(arrays, 0))
    if len(set(depths)) > 1:
        raise ValueError("List depths are mismatched")
    first = next((x for x in blocks if namespace(x) is not np), blocks[0])
    ndim = max(depths[0], *(x.ndim for x in blocks))
    return joined(arrays, depths[0])


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Array:
    return concatenate([beside(arr, values), beside(values, arr)], axis)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Array:
    arr, axis = with_axis(arr, axis)
    length, values = arr.shape[axis], beside(values, arr, arr.dtype)
    places = np.arange(length)[obj] if isinstance(obj, slice) else on_host(obj)
    places = np.flatnonzero(places) if places.dtype == bool else places.astype(np.intp)
    count = places.size
    if count == 1:
        values = at_least(values, arr.ndim)
        values = values if places.ndim else moveaxis(values, 0, axis)
        count = values.shape[axis]
    values = stretched(values, resized(arr.shape, axis, count))
    order = np.insert(np.arange(length), places, length + np.arange(count))
    return dense(gather(concatenate([arr, values], axis), order, axis))


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: int | None = None) -> Array:
    arr, axis = with_axis(arr, axis)
    if is_live(obj) and not obj.shape:  # one traced place, on which no shape depends
        length, places = arr.shape[axis], namespace(arr).arange(arr.shape[axis] - 1)
        reject((obj < -length) | (obj >= length), "index is out of bounds", IndexError)
        return dense(gather(arr, places + (places >= obj % length), axis))
    dropped = obj if isinstance(obj, slice | list) else on_host(obj)
    return dense(gather(arr, np.delete(np.arange(arr.shape[axis]), dropped), axis))


@implements(np.array_split, aliases=True)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    ary = array(ary)
    axis = normalize_axis_index(axis, ary.ndim)
    if array(indices_or_sections).ndim:
        edges = [0, *map(operator.index, indices_or_sections), ary.shape[axis]]
    else:
        count = int(indices_or_sections)
        if count <= 0:
            raise ValueError("number sections must be larger than 0.")
        each, extra = divmod(ary.shape[axis], count)
        edges = [i * each + min(i, extra) for i in range(count + 1)]
    return [part(ary, axis, *span) for span in itertools.pairwise(edges)]


@implements(np.split, aliases=True)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    pieces = array_split(ary, indices_or_sections, axis)
    if not array(indices_or_sections).ndim and pieces[0].shape[axis] != pieces[-1].shape[axis]:
        raise ValueError("array split does not result in an equal division")
    return pieces


@implements(np.hsplit, aliases=True)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 1 if array(ary).ndim > 1 else 0)


@implements(np.vsplit, aliases=True)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    if array(ary).ndim < 2:
        raise ValueError("vsplit only works on arrays of 2 or more dimensions")
    return split(ary, indices_or_sections, 0)


@implements(np.dsplit, aliases=True)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 2)


@implements(np.unstack, aliases=True)
def unstack(x: Any, *, axis: int = 0) -> tuple[Array, ...]:
    x = array(x)
    axis = normalize_axis_index(axis, x.ndim)
    return tuple(x[(*(ALL,) * axis, i)] for i in range(x.shape[axis]))


@implements(np.tile)
def tile(A: Any, reps: Any) -> Array:
    a, reps = array(A), as_shape(reps)
    ndim = max(a.ndim, len(reps))
    pairs = list(zip((1,) * (ndim - len(reps)) + reps, (1,) * (ndim - a.ndim) + a.shape))
    spaced = shaped(a, tuple(n for _, length in pairs for n in (1, length)))
    repeated = stretched(spaced, tuple(itertools.chain(*pairs)))
    return dense(shaped(repeated, tuple(map(math.prod, pairs))))


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Array:
    a, axis = with_axis(a, axis)
    length, counts = a.shape[axis], on_host(repeats)
    if counts.size != 1:
        return dense(gather(a, np.repeat(np.arange(length), counts), axis))
    count = int(counts.item())
    spaced = shaped(a, resized(a.shape, axis, length, 1))
    repeated = stretched(spaced, resized(a.shape, axis, length, count))
    return dense(shaped(repeated, resized(a.shape, axis, length * count)))


def cycled(values: Array, count: int) -> Array:
    """A vector of `count` entries that runs through `values` again and again."""
    values = flattened(values)
    if values.size < count:
        values = tile(values, -(-count // values.size))
    return values if values.size == count else values[:count]


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Array:
    a, shape = array(a), as_shape(new_shape)
    if min(shape, default=0) < 0:
        raise ValueError("all elements of `new_shape` must be non-negative")
    if not a.size:
        return filled(0, shape, a.dtype, a).copy()
    return dense(shaped(cycled(a, math.prod(shape)), shape))
