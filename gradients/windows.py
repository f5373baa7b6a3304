"""Overlapping windows along one axis, which appear on a new last axis."""

import numpy as np

from .arrays import Array, namespace
from .batching import along_axis
from .op import Op, linear
from .scans import part


def _windows(x: Array, axis: int, size: int) -> Array:
    if (xp := namespace(x)) is np:
        return np.lib.stride_tricks.sliding_window_view(x, size, axis)
    if not 0 <= size <= x.shape[axis]:
        raise ValueError("window shape cannot be larger than input array shape")
    shape = [*x.shape, size]
    shape[axis % x.ndim] -= size - 1
    # CuPy's sliding_window_view would wait for the device, to check the size there.
    return xp.lib.stride_tricks.as_strided(x, tuple(shape), (*x.strides, x.strides[axis]))


def _overlap_add(x: Array, axis: int) -> Array:
    count, size = x.shape[axis], x.shape[-1]
    total = namespace(x).zeros(
        (*x.shape[:axis], count + size - 1, *x.shape[axis + 1 : -1]), x.dtype
    )
    if count < size:  # the two axes play the same part, so loop over the shorter
        x, count, size = np.swapaxes(x, axis, -1), size, count
    for i in range(size):
        part(total, axis, i, i + count)[...] += x[..., i]
    return total


windows: Op = linear(
    "SlidingWindows",
    _windows,
    lambda g, axis: overlap_add(g, axis=axis),
    batch=along_axis,
    moves=True,
)
overlap_add: Op = linear(
    "OverlapAdd",
    _overlap_add,
    lambda g, like, axis: windows(g, axis=axis, size=like.shape[-1]),
    batch=along_axis,
    moves=True,
)
