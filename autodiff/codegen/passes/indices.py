"""Index arrays as gathers and scatters. An index out of range fails a check, and reads entry 0."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradients.arrays import Shape
from gradients.indexing import ARRAY

from ..layouts import Layout, dense, subscripted
from ..values import BOOL, Value
from .checks import Checks

_POSITION = np.dtype(np.int64)


def gather(checks: Checks, x: Value, indices: Sequence[Value], key: tuple[Any, ...]) -> Value:
    b = checks.builder
    shape, layout, offsets = _selection(checks, x.shape, x.layout, indices, key)
    if x.base.kind == "number":
        return b.broadcast(x.base, shape)
    return b.add("gather", (x.base, offsets), layout, shape, x.dtype)


def scatter_add(
    checks: Checks, x: Value, part: Value, indices: Sequence[Value], key: tuple[Any, ...]
) -> Value:
    b = checks.builder
    shape, layout, offsets = _selection(checks, x.shape, dense(x.shape), indices, key)
    if 0 in shape:
        return x
    return b.add("scatter", (x, offsets, b.fit(part, shape, x.dtype)), layout, x.shape, x.dtype)


def _selection(
    checks: Checks, shape: Shape, layout: Layout, indices: Sequence[Value], key: tuple[Any, ...]
) -> tuple[Shape, Layout, Value]:
    """The part's shape, how its plain axes move through memory, and what the indices add."""
    b = checks.builder
    sliced = tuple(slice(None) if entry is ARRAY else entry for entry in key)
    lengths, (offset, strides) = subscripted(shape, layout, sliced)
    spanned = len(lengths) - sum(entry is not Ellipsis and type(entry) is not int for entry in key)
    widths = [spanned if entry is Ellipsis else type(entry) is not int for entry in key]
    advanced = [i for i, entry in enumerate(key) if entry is ARRAY or type(entry) is int]
    axes = [sum(widths[:i]) for i in advanced if key[i] is ARRAY]
    total = None
    for index, axis in zip(indices, axes):
        step = b.number(strides[axis], _POSITION)
        term = b.map("multiply", _in_range(checks, index, lengths[axis]), step)
        total = term if total is None else b.map("add", total, term)
    assert total is not None
    # NumPy puts the indices' axes in their place if they stand together, and otherwise first.
    is_together = advanced[-1] - advanced[0] + 1 == len(advanced)
    at = sum(widths[: advanced[0]]) if is_together else 0
    plain = [pair for axis, pair in enumerate(zip(lengths, strides)) if axis not in axes]
    pairs = [*plain[:at], *((n, 0) for n in total.shape), *plain[at:]]
    offsets = b.reshape(total, (*(1,) * at, *total.shape, *(1,) * (len(plain) - at)))
    return tuple(n for n, _ in pairs), Layout(offset, tuple(s for _, s in pairs)), offsets


def _in_range(checks: Checks, index: Value, length: int) -> Value:
    b, index = checks.builder, checks.builder.cast(index, _POSITION)
    zero, n = b.number(0, _POSITION), b.number(length, _POSITION)
    index = b.map("where", b.map("less", index, zero, dtype=BOOL), b.map("add", index, n), index)
    tests = (b.map("greater_equal", index, zero, dtype=BOOL), b.map("less", index, n, dtype=BOOL))
    is_valid = b.map("bitwise_and", *tests)
    checks.require(is_valid)
    return b.map("where", is_valid, index, zero)
