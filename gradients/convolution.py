"""Convolution along the last axis, of which `size` entries from `start` on are kept.

The entries that are kept include all of those where the sequences overlap completely.
"""

import numpy as np

from .arrays import Array, Spec, namespace
from .batching import broadcasting
from .op import Op, multilinear


def _convolve(a: Array, b: Array, start: int, size: int) -> Array:
    a, b = (a, b) if a.shape[-1] >= b.shape[-1] else (b, a)
    n, m = a.shape[-1], b.shape[-1]
    is_single = a.ndim == b.ndim == 1
    if is_single and size >= n:
        return np.convolve(a, b)[start : start + size]
    margins = m - 1 - start, start + size - n  # padded, so that only kept entries are computed
    if any(margins):
        a = np.pad(a, [(0, 0)] * (a.ndim - 1) + [margins])
    if is_single:
        return np.convolve(a, b, "valid")
    windows = namespace(a).lib.stride_tricks.sliding_window_view(a, m, axis=-1)
    return np.einsum("...ij,...j->...i", windows, b[..., ::-1])


def _transposed(g: Array, other: Array, like: Spec, start: int) -> Array:
    return convolve(g, other[..., ::-1], start=other.shape[-1] - 1 - start, size=like.shape[-1])


convolve: Op = multilinear(
    "Convolve",
    _convolve,
    lambda g, b, like, start: _transposed(g, b, like, start),
    lambda g, a, like, start: _transposed(g, a, like, start),
    batch=broadcasting(1, 1),
)
