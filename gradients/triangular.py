"""Triangular systems, and the Cholesky and QR factorisations of stacks of matrices."""

import functools
from collections.abc import Sequence
from importlib import import_module

import numpy as np

from .arrays import Array, is_inexact, namespace
from .batching import broadcasting
from .kinks import is_never, nan_where
from .linalg import for_stacks, solve_stacks
from .matrices import (
    adjoint,
    conj,
    diagonal,
    half_triangle,
    hermitian,
    hermitian_transposed,
    identity_where,
    resolution,
    triangle,
)
from .op import Op, general

_BLOCK = 32


def _solve_block(a: Array, b: Array, lower: bool) -> Array:
    """On an upper triangle LU has nothing to eliminate, so it is back substitution."""
    if lower:
        return _solve_block(a[..., ::-1, ::-1], b[..., ::-1, :], False)[..., ::-1, :].copy()
    return solve_stacks(np.triu(a), b)


def _solve_by_halves(a: Array, x: Array, lower: bool) -> None:
    """Overwrites `x`. Nearly all of the work is in matrix products."""
    n = a.shape[-1]
    if n > _BLOCK:
        first, second = (slice(n // 2), slice(n // 2, n))[:: 1 if lower else -1]
        _solve_by_halves(a[..., first, first], x[..., first, :], lower)
        x[..., second, :] -= a[..., second, first] @ x[..., first, :]
        _solve_by_halves(a[..., second, second], x[..., second, :], lower)
    elif x.shape[-1] > 2 * _BLOCK:  # NumPy's solver is slow for many right-hand sides
        x[...] = _solve_block(a, namespace(a).eye(n, dtype=x.dtype), lower) @ x
    else:
        x[...] = _solve_block(a, x, lower)


def _substitute(a: Array, b: Array, lower: bool) -> Array:
    n = a.shape[-1]
    has_trsm = namespace(a).__name__ == "cupy" and a.size and b.size
    if (n <= _BLOCK and not has_trsm) or a.shape[-2] != n or b.shape[-2] != n:
        return _solve_block(a, b, lower)  # NumPy also reports shapes that differ
    dtype = np.result_type(*(x.dtype if is_inexact(x) else float for x in (a, b)))
    if has_trsm:  # which computes in the dtype of `a`
        trsm = import_module("cupyx.scipy.linalg").solve_triangular
        return for_stacks(functools.partial(trsm, lower=lower), a.astype(dtype, copy=False), b)
    x = namespace(a).empty(np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:], dtype)
    x[...] = b
    _solve_by_halves(a, x, lower)
    return x


def _solve_vjp(
    g: Array, a: Array, y: Array, wanted: Sequence[bool], lower: bool
) -> tuple[Array, Array]:
    by_b = solve_triangular(a.mT, g, lower=not lower)
    return triangle(-by_b @ y.mT, lower) if wanted[0] else None, by_b


def _solve_jvp(tangents: Sequence[Array], a: Array, y: Array, lower: bool) -> Array:
    da, db = tangents
    if da is not None:
        db = (0 if db is None else db) - triangle(da, lower) @ y
    return solve_triangular(a, db, lower=lower)


def _between_inverses(t: Array, a: Array, lower: bool) -> Array:
    """`inv(t) @ a @ adjoint(inv(t))` for a triangular `t`."""
    return adjoint(solve_triangular(t, adjoint(solve_triangular(t, a, lower=lower)), lower=lower))


def _cholesky_vjp(g: Array, y: Array) -> Array:
    inner = half_triangle(y.mT @ triangle(g, lower=True))
    return hermitian_transposed(_between_inverses(y.mT, inner, lower=False))


def _cholesky_jvp(tangents: Sequence[Array], y: Array) -> Array:
    return y @ half_triangle(_between_inverses(y, hermitian(tangents[0]), lower=True))


def _over_r(x: Array, r: Array, transposed: bool) -> Array:
    """`x @ inv(r)` or `x @ inv(r).mT`, and NaN where the columns of `r` are dependent."""
    size = np.abs(r)
    is_small = diagonal(size) <= resolution(r) * np.sum(size, axis=-2)
    singular = np.any(is_small, axis=-1)[..., None, None]
    r = r if is_never(singular) else identity_where(singular, r)
    solved = solve_triangular(r if transposed else r.mT, x.mT, lower=not transposed)
    return nan_where(singular, solved.mT)


def _qr_vjp(g: tuple[Array, Array], y: tuple[Array, Array]) -> Array:
    (by_q, by_r), (q, r) = g, y
    inner = 0 if by_r is None else triangle(by_r, lower=False) @ r.mT
    if by_q is not None:
        inner = inner - q.mT @ by_q
    total = conj(q) @ hermitian(inner, lower=False)
    return _over_r(total if by_q is None else total + by_q, r, transposed=True)


def _qr_jvp(tangents: Sequence[Array], y: tuple[Array, Array]) -> tuple[Array, Array]:
    q, r = y
    scaled = _over_r(tangents[0], r, transposed=False)
    upper = hermitian_transposed(adjoint(q) @ scaled, lower=False)
    return scaled - q @ upper, upper @ r


# Reads one triangle of `a`. `b` is a stack of matrices, never a vector.
solve_triangular: Op = general(
    "SolveTriangular", _substitute, joint=_solve_vjp, jvp=_solve_jvp, batch=broadcasting(2, 2)
)
# Reads the lower triangle, and returns the lower factor.
cholesky = general(
    "Cholesky",
    lambda a: np.linalg.cholesky(a),
    _cholesky_vjp,
    jvp=_cholesky_jvp,
    batch=broadcasting(2),
)
# The reduced factors of a matrix with at least as many rows as columns.
qr = general("Qr", lambda a: tuple(np.linalg.qr(a)), _qr_vjp, jvp=_qr_jvp, batch=broadcasting(2))
