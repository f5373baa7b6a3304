"""The determinant, whose first and second derivatives hold at singular matrices too."""

import numpy as np

from .arrays import Array, filled, namespace
from .batching import broadcasting
from .kinks import nan_where
from .linalg import inv
from .matrices import conj, diagonal, diagonal_mask, identity_where
from .op import Op, constant, general


def _products_of_others(s: Array) -> Array:
    """For each entry along the last axis, the product of the others, without dividing."""
    one = np.ones_like(s[..., :1])
    before = np.cumprod(np.concatenate([one, s[..., :-1]], axis=-1), axis=-1)
    after = np.cumprod(np.concatenate([one, s[..., :0:-1]], axis=-1), axis=-1)
    return before * after[..., ::-1]


def _diagonalised(a: Array) -> tuple[Array, Array, Array, Array]:
    """The SVD with both bases conjugated, and their determinant, which is NaN if `a` holds one."""
    is_finite = np.isfinite(a).all(axis=(-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(np.where(is_finite, a, 0))
    phase = np.linalg.det(u @ vh)[..., None, None]
    return conj(u), s, conj(vh), np.where(is_finite, phase, np.nan)


def _cofactors(a: Array) -> Array:
    value = np.linalg.det(a)[..., None, None]
    if (np.abs(value) >= np.finfo(value.dtype).tiny).all():
        result = value * np.linalg.inv(a).mT  # accurate near singularity too: errors cancel
        if np.isfinite(result).all():
            return result
    u, s, vh, phase = _diagonalised(a)
    return phase * (u * _products_of_others(s)[..., None, :]) @ vh


def _curvature(a: Array, t: Array) -> Array:
    """The Hessian of the determinant at `a`, applied to `t`."""
    u, s, vh, phase = _diagonalised(a)
    is_diagonal, inner = diagonal_mask(a), u.mT @ t @ vh.mT
    minors = np.where(
        is_diagonal, 0, _products_of_others(np.where(is_diagonal, 1, s[..., None, :]))
    )
    along = np.sum(minors * diagonal(inner)[..., None, :], axis=-1, keepdims=True)
    return phase * u @ np.where(is_diagonal, along, -minors * inner.mT) @ vh


def _is_ill_conditioned(a: Array) -> Array:
    s = _diagonalised(a)[1][..., None]
    return s[..., -1:, :] <= np.finfo(s.dtype).eps ** 0.3 * s[..., :1, :]


def _third_derivative(g: Array, a: Array, b: Array) -> Array:
    """Through the inverse, which loses the square of the condition number."""
    unsure = ill_conditioned(a)
    inverse = inv(identity_where(unsure, a))
    p, q = inverse @ g, inverse @ b
    trace_p, trace_q, trace_pq = (
        np.sum(diagonal(x), axis=-1)[..., None, None] for x in (p, q, p @ q)
    )
    mixed = (p @ q + q @ p - trace_p * q - trace_q * p) @ inverse
    total = (trace_p * trace_q - trace_pq) * inverse + mixed
    return nan_where(unsure, det(a)[..., None, None] * total.mT)


def _slope(a: Array) -> Array:
    """The cofactors. Up to 3 by 3 they are written out, which is fast and right at every order."""
    n = a.shape[-1]
    if n <= 1:
        return filled(1, a.shape, a.dtype, a)
    if n == 2:
        return a[..., ::-1, ::-1] * namespace(a).asarray([[1, -1], [-1, 1]], a.dtype)
    if n == 3:
        below, above = np.roll(a, -1, -2), np.roll(a, 1, -2)
        return np.roll(below * np.roll(above, -1, -1) - np.roll(below, -1, -1) * above, -1, -1)
    return cofactors(a)


det: Op = general(
    "Det",
    lambda a: np.linalg.det(a),
    lambda g, a: g[..., None, None] * _slope(a),
    jvp=lambda tangents, a: np.sum(_slope(a) * tangents[0], axis=(-2, -1)),
    batch=broadcasting(2),
)
cofactors: Op = general(
    "Cofactors",
    _cofactors,
    lambda g, a: curvature(a, g),
    jvp=lambda tangents, a: curvature(a, tangents[0]),
    batch=broadcasting(2),
)
curvature: Op = general(
    "DetCurvature",
    _curvature,
    _third_derivative,
    lambda g, a: curvature(a, g),
    batch=broadcasting(2, 2),
)
ill_conditioned = constant("IsIllConditioned", _is_ill_conditioned, broadcasting(2))
