"""Eigendecompositions of stacks of matrices.

The ops also return which pairs of eigenvalues are `close`: equal, up to rounding. The rules leave
out the terms of such pairs, so callers mark the results that would need them with `fragile`.
"""

import math
from collections.abc import Sequence

import numpy as np

from .arrays import Array, namespace
from .batching import broadcasting
from .kinks import fragile, is_never, nan_where
from .linalg import inv
from .matrices import (
    adjoint,
    conj,
    diagonal,
    diagonal_mask,
    hermitian,
    hermitian_transposed,
    identity_where,
    resolution,
)
from .op import general

Outputs = tuple[Array, ...]


def close_pairs(w: Array) -> Array:
    """Which pairs of entries along the last axis are equal up to rounding. Not for tracers."""
    gaps = np.abs(w[..., None, :] - w[..., None])
    return gaps <= (resolution(w) * np.abs(w).max(axis=-1)[..., None, None] if w.size else 0)


def is_repeated(close: Array) -> Array:
    return np.sum(close, axis=-1) > 1


def reciprocal_unless(is_zero: Array, x: Array) -> Array:
    return np.where(is_zero, 0, 1 / np.where(is_zero, 1, x))


def inverse_gaps(w: Array, close: Array) -> Array:
    """`1 / (w[j] - w[i])` at `[i, j]`, and 0 for close pairs."""
    return reciprocal_unless(close, w[..., None, :] - w[..., None])


def _marked(v: Array, close: Array) -> Array:
    """Eigenvectors for the terms with gaps, whose own derivatives need the pairs left out."""
    return fragile(v, is_repeated(close)[..., None, :])


def _eigh(a: Array, lower: bool) -> Outputs:
    w, v = np.linalg.eigh(a, "L" if lower else "U")
    return w, v, close_pairs(w)


def _eigh_vjp(g: Outputs, y: Outputs, lower: bool) -> Array:
    (by_w, by_v, _), (w, v, close) = g, y
    left = 0 if by_w is None else conj(v) * by_w[..., None, :]
    if by_v is not None:
        marked = _marked(v, close)
        left = left + conj(marked) @ (inverse_gaps(w, close) * (marked.mT @ by_v))
    return hermitian_transposed(left @ v.mT, lower)


def _eigh_jvp(tangents: Sequence[Array], y: Outputs, lower: bool) -> Outputs:
    w, v, close = y
    inner = adjoint(v) @ hermitian(tangents[0], lower) @ v
    return np.real(diagonal(inner)), _marked(v, close) @ (inverse_gaps(w, close) * inner), None


def _eig(a: Array) -> Outputs:
    """Always complex, so that the dtype does not depend on the values."""
    w, v = (x.astype(np.result_type(x.dtype, np.complex64)) for x in np.linalg.eig(a))
    close = close_pairs(w)
    return w, v, close, is_defective(v, close)


def is_defective(v: Array, close: Array) -> Array:
    """Which matrices lack a full set of eigenvectors. Not for tracers."""
    xp = namespace(v)
    if xp.count_nonzero(close) <= math.prod(close.shape[:-1]):  # each is close to itself
        return xp.zeros((*v.shape[:-2], 1, 1), bool)
    s = np.linalg.svd(v, compute_uv=False)
    is_flat = s[..., -1] <= resolution(v) ** 0.5 * s[..., 0]
    return xp.asarray(is_repeated(close).any(axis=-1) & is_flat)[..., None, None]


def _left_vectors(v: Array, defective: Array) -> Array:
    return (
        inv(v) if is_never(defective) else nan_where(defective, inv(identity_where(defective, v)))
    )


def _eig_vjp(g: Outputs, y: Outputs) -> Array:
    (by_w, by_v, _, _), (w, v, close, defective) = g, y
    inner = 0 if by_w is None else np.where(diagonal_mask(v), by_w[..., None, :], 0)
    if by_v is not None:
        stretch = np.real(np.sum(v * by_v, axis=-2, keepdims=True))  # lengths stay 1
        inner = inner + inverse_gaps(w, close) * (_marked(v, close).mT @ (by_v - conj(v) * stretch))
    return _left_vectors(v, defective).mT @ inner @ v.mT


def _eig_jvp(tangents: Sequence[Array], y: Outputs) -> Outputs:
    w, v, close, defective = y
    inner = _left_vectors(v, defective) @ tangents[0] @ v
    dv = _marked(v, close) @ (inverse_gaps(w, close) * inner)
    stretch = np.real(np.sum(conj(v) * dv, axis=-2, keepdims=True))
    return diagonal(inner), dv - v * stretch, None, None


eigh = general("Eigh", _eigh, _eigh_vjp, jvp=_eigh_jvp, batch=broadcasting(2))
eig = general("Eig", _eig, _eig_vjp, jvp=_eig_jvp, batch=broadcasting(2))
