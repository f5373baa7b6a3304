"""Convolution along the last axis, of which `size` entries from `start` on are kept.

The entries that are kept include all of those where the sequences overlap completely.
"""

import functools
import operator

import numpy as np

from .arrays import Array, Spec, namespace
from .batching import broadcasting
from .op import Op, multilinear
from .windows import windows

_MOST_PRODUCTS = 1 << 24  # that a device holds at once


def _convolve(a: Array, b: Array, start: int, size: int) -> Array:
    a, b = (a, b) if a.shape[-1] >= b.shape[-1] else (b, a)
    n, m = a.shape[-1], b.shape[-1]
    is_host = namespace(a, b) is np  # CuPy's convolve takes an FFT, in which one NaN spoils all
    is_single = a.ndim == b.ndim == 1 and is_host
    if is_single and size >= n:
        return np.convolve(a, b)[start : start + size]
    margins = m - 1 - start, start + size - n  # padded, so that only kept entries are computed
    if any(margins):
        a = np.pad(a, [(0, 0)] * (a.ndim - 1) + [margins])
    if is_single:
        return np.convolve(a, b, "valid")
    rows, weights = windows(a, axis=a.ndim - 1, size=m), b[..., ::-1]
    if is_host:
        return np.einsum("...ij,...j->...i", rows, weights)
    step = max(_MOST_PRODUCTS // max(rows.size // m, size * b.size // m, 1), 1)
    parts = (rows[..., i : i + step] * weights[..., None, i : i + step] for i in range(0, m, step))
    return functools.reduce(operator.add, (part.sum(-1, part.dtype) for part in parts))


def _transposed(g: Array, other: Array, like: Spec, start: int) -> Array:
    return convolve(g, other[..., ::-1], start=other.shape[-1] - 1 - start, size=like.shape[-1])


convolve: Op = multilinear(
    "Convolve",
    _convolve,
    lambda g, b, like, start: _transposed(g, b, like, start),
    lambda g, a, like, start: _transposed(g, a, like, start),
    batch=broadcasting(1, 1),
)
