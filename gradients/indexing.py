"""Reading, replacing and adding to a part of an array.

A `key` is a tuple of slices, integers, None, Ellipsis and `ARRAY`, which stands for the next of
the op's integer index arrays.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import donation
from .arrays import Array, Shape, Spec, filled, namespace, shape_of
from .batching import batch_size, with_batch, with_rank
from .op import Op, constant, linear
from .selection import keep
from .transfers import moved

Key = tuple[Any, ...]
ARRAY = "array"
ALL = slice(None)


def fill_key(key: Key, indices: Sequence[Array]) -> Key:
    if not indices:
        return key
    remaining = iter(indices)
    return tuple(next(remaining) if entry is ARRAY else entry for entry in key)


def _writable(x: Array) -> Array:
    if donation.take(x):
        return x
    xp = namespace(x)
    return xp.array(x, order="C" if 0 in getattr(x, "strides", ()) else "K")


def _index(x: Array, *indices: Array, key: Key) -> Array:
    part = x[fill_key(key, indices) if indices else key]
    # A small view would pin the whole array, and so force a copy at its next write.
    if part.base is not None and part.size * 8 <= x.size:
        return part.copy()
    return part


def _last_writers(*indices: Array, key: Key, shape: Shape) -> tuple[Array, Array]:
    """For each selected entry: its number, and the number of the last one at the same place."""
    xp, full_key = namespace(*indices), fill_key(key, indices)
    board = xp.empty(shape, np.int32 if xp is not np else np.intp)
    selected = board[full_key].shape
    numbers = xp.arange(math.prod(selected), dtype=board.dtype).reshape(selected)
    board[full_key] = numbers
    if xp is not np:  # CuPy keeps an arbitrary one of repeated writes
        xp.maximum.at(board, full_key, numbers)
    return numbers, board[full_key]


def _update(x: Array, value: Array, *indices: Array, key: Key) -> Array:
    if indices and shape_of(value) and (xp := namespace(x)) is not np:
        on_device = [xp.asarray(i) for i in indices]
        _, last = _last_writers(*on_device, key=key, shape=x.shape)
        value = xp.broadcast_to(value, last.shape).ravel()[last]
    out = _writable(x)
    out[fill_key(key, indices)] = value
    return out


def _scatter_add(x: Array, value: Array, *indices: Array, key: Key) -> Array:
    out = _writable(x)
    if not indices:
        out[key] += value
        return out
    full_key, xp = fill_key(key, indices), namespace(x)
    if xp is np:
        np.add.at(out, full_key, value)
    elif out.dtype.kind == "c":  # CuPy's add.at takes neither complex nor boolean values
        xp.add.at(out.real, full_key, value.real)
        xp.add.at(out.imag, full_key, value.imag)
    elif out.dtype.kind == "b":
        counts = out.astype(np.int32)
        xp.add.at(counts, full_key, value.astype(np.int32))
        out = counts != 0
    else:
        xp.add.at(out, full_key, value)
    return out


def _batched_key(
    key: Key, ndim: int, indices: Sequence[Array], batched: Sequence[bool], size: int
) -> tuple[Key, list[Array], int, int]:
    """The key and indices for a batch, and where the batch axis goes in the array and the part."""
    if not indices:
        return (ALL, *key), [], 0, 0
    spanned = ndim - sum(entry is not None and entry is not Ellipsis for entry in key)
    advanced = [i for i, entry in enumerate(key) if entry is ARRAY or isinstance(entry, int)]
    first = advanced[0]
    before = [spanned if entry is Ellipsis else 1 for entry in key[:first]]
    array_axis = sum(before) - key[:first].count(None)
    part_axis = sum(before) if advanced[-1] - first + 1 == len(advanced) else 0
    rank = max(len(shape_of(i)) - b for i, b in zip(indices, batched))
    example = namespace(*indices).arange(size).reshape((size,) + (1,) * rank)
    aligned = [with_rank(i, rank) if b else i for i, b in zip(indices, batched)]
    return (*key[:first], ARRAY, *key[first:]), [example, *aligned], array_axis, part_axis


def _move_axis(x: Array, source: int, destination: int) -> Array:
    return x if source == destination else np.moveaxis(x, source, destination)


def _batch_index(op: Op, inputs: Sequence[Array], batched: Sequence[bool], key: Key) -> Array:
    size = batch_size(inputs, batched)
    x = with_batch(inputs[0], batched[0], size)
    key, indices, axis, part_axis = _batched_key(key, x.ndim - 1, inputs[1:], batched[1:], size)
    if batched[0]:
        part = op(_move_axis(x, 0, axis), *indices, key=key)
    else:  # one array for all examples: its gradient then needs no copy per example
        place = key.index(ARRAY)
        part = op(inputs[0], *indices[1:], key=key[:place] + key[place + 1 :])
    return _move_axis(part, part_axis, 0)


def _batch_write(op: Op, inputs: Sequence[Array], batched: Sequence[bool], key: Key) -> Array:
    size = batch_size(inputs, batched)
    x, value = with_batch(inputs[0], batched[0], size), inputs[1]
    shapes = [shape_of(i)[b:] for i, b in zip(inputs[2:], batched[2:])]
    rank = part_ndim(key, x.ndim - 1, shapes)
    key, indices, axis, part_axis = _batched_key(key, x.ndim - 1, inputs[2:], batched[2:], size)
    if batched[1] or (part_axis and shape_of(value)):
        value = _move_axis(with_rank(value if batched[1] else value[None], rank), 0, part_axis)
    return _move_axis(op(_move_axis(x, 0, axis), value, *indices, key=key), axis, 0)


def part_ndim(key: Key, ndim: int, index_shapes: Iterable[Shape]) -> int:
    """How many axes the key selects from an array with `ndim`."""
    removed = sum(entry is ARRAY or isinstance(entry, int) for entry in key)
    return ndim - removed + key.count(None) + max(map(len, index_shapes), default=0)


def _update_by_value(g: Array, indices: Sequence[Array], specs: Sequence[Spec], key: Key) -> Array:
    part = index(g, *indices, key=key)
    if not any(map(shape_of, indices)):
        return part
    is_last = is_last_write(*indices, key=key, shape=specs[0].shape)
    return keep(moved(is_last, namespace(g).__name__), part)


index = linear(
    "Index",
    _index,
    lambda g, indices, like, key: scatter_add(
        filled(0, like.shape, g.dtype, g), g, *indices, key=key
    ),
    batch=_batch_index,
    arity=1,
    moves=True,
    selects=True,
)
update: Op = linear(
    "Update",
    _update,
    lambda g, indices, key: update(g, 0, *indices, key=key),
    _update_by_value,
    batch=_batch_write,
    arity=2,
    moves=True,
    selects=True,
)
scatter_add: Op = linear(
    "ScatterAdd",
    _scatter_add,
    lambda g: g,
    lambda g, indices, key: index(g, *indices, key=key),
    batch=_batch_write,
    arity=2,
    moves=True,
)
assemble = linear(
    "Assemble",  # a vector from host scalars
    lambda *entries, dtype: np.array(entries, dtype),
    joint=lambda g, wanted: [g[i] if want else None for i, want in enumerate(wanted)],
    moves=True,
)
is_last_write = constant(
    "IsLastWrite", lambda *indices, **attrs: np.equal(*_last_writers(*indices, **attrs))
)
