"""The factorisations of `numpy.linalg`."""

from typing import Any

import numpy as np
from numpy.linalg._linalg import EighResult, EigResult, QRResult, SVDResult

from gradients import eigen, singular, triangular
from gradients.arrays import Array, is_complex, namespace
from gradients.kinks import fragile
from gradients.matrices import adjoint, resolution
from gradients.steps import stop_gradient

from ...core.tracer import for_any_example
from ..dispatch.functions import implements
from ..dispatch.operands import array

# Until NumPy 2.5, a real matrix with real eigenvalues gets real results.
_EIG_MAY_BE_REAL = np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0"


def matrices(a: Any) -> Array:
    """A stack of floating-point matrices."""
    a = array(a)
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"expected a matrix or a stack of them, not shape {a.shape}")
    return a if a.dtype.kind in "fc" else a.astype(float)


def _phase_holder(pivots: Array) -> Array:
    """Ones, whose derivative turns each column so that its pivot stays real, as in LAPACK."""
    pivots = np.where(np.abs(pivots) > resolution(pivots) ** 0.5, pivots, 1)
    turn = np.imag(np.log(pivots / stop_gradient(pivots)))
    return np.exp(-1j * (turn - stop_gradient(turn)))


@implements(np.linalg.cholesky)
def cholesky(a: Any, /, *, upper: bool = False) -> Array:
    a = matrices(a)
    return triangular.cholesky(a.mT).mT if upper else triangular.cholesky(a)


def _eigh(a: Any, uplo: str) -> tuple[Array, Array, Array]:
    if uplo.upper() not in ("L", "U"):
        raise ValueError(f"UPLO is 'L' or 'U', not {uplo!r}")
    w, v, close = eigen.eigh(matrices(a), lower=uplo.upper() == "L")
    repeated = eigen.is_repeated(close)
    return fragile(w, repeated, order=2), v, repeated[..., None, :]


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> EighResult:
    w, v, repeated = _eigh(a, UPLO)
    if is_complex(v):
        v = v * _phase_holder(v[..., :1, :] if UPLO.upper() == "L" else v[..., -1:, :])
    return EighResult(w, fragile(v, repeated))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Array:
    return _eigh(a, UPLO)[0]


def _eig(a: Any) -> tuple[Array, Array, Array]:
    a = matrices(a)
    w, v, close, _ = eigen.eig(a)
    if (
        _EIG_MAY_BE_REAL
        and not is_complex(a)
        and not for_any_example(np.imag(stop_gradient(w)) != 0)
    ):
        w, v = np.real(w).copy(), np.real(v).copy()
    repeated = eigen.is_repeated(close)
    return fragile(w, repeated, order=2), v, repeated[..., None, :]


@implements(np.linalg.eig)
def eig(a: Any) -> EigResult:
    w, v, repeated = _eig(a)
    if is_complex(v) and v.size:
        size = np.abs(np.real(v))  # the largest entry is the one that was made real
        pivots = np.take_along_axis(v, np.argmax(size, axis=-2, keepdims=True), axis=-2)
        v = v * _phase_holder(pivots)
    return EigResult(w, fragile(v, repeated))


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Array:
    return _eig(a)[0]


def tall_svd(a: Array, full: bool = False) -> singular.Svd:
    """The SVD of `a`, or of its adjoint if `a` is wide."""
    is_wide = a.shape[-2] < a.shape[-1]
    return singular.Svd(*singular.svd(adjoint(a) if is_wide else a, full=full, flipped=is_wide))


def singular_values(f: singular.Svd) -> Array:
    return fragile(f.s, f.unstable, order=2)


@implements(np.linalg.svdvals)
def svdvals(x: Any, /) -> Array:
    return singular_values(tall_svd(matrices(x)))


def _hermitian_svd(a: Array) -> SVDResult:
    w, v = eigh(a)
    order = np.argsort(np.abs(w))[..., ::-1]
    w, u = np.take_along_axis(w, order, -1), np.take_along_axis(v, order[..., None, :], -1)
    signs = np.where(np.signbit(w), -1, 1).astype(w.dtype)
    return SVDResult(u, w * signs, adjoint(u * signs[..., None, :]))


@implements(np.linalg.svd)
def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    a = matrices(a)
    if hermitian:
        return _hermitian_svd(a) if compute_uv else _hermitian_svd(a).S
    if not compute_uv:
        return svdvals(a)
    f = tall_svd(a, bool(full_matrices))
    u, v = f.u, f.v
    if is_complex(a) and v.size:
        holder = _phase_holder(v[..., :1, :])
        u, v = u * holder, v * holder
    u = fragile(u, f.unstable[..., None, :])
    v = fragile(v, eigen.is_repeated(f.close)[..., None, :])
    if f.rest.shape[-1]:
        is_unique = f.rest.shape[-1] == 1 and not is_complex(a)
        rest = f.rest if is_unique else singular.any_basis(f.rest)
        is_deficient = np.any(f.vanishing, axis=-1)[..., None, None]
        u = np.concatenate([u, fragile(rest, is_deficient)], axis=-1)
    if a.shape[-2] < a.shape[-1]:
        u, v = v, u
    return SVDResult(u, singular_values(f), adjoint(v))


def _reflectors(q: Array) -> tuple[Array, Array, Array]:
    """LAPACK's Householder vectors for `q`, their factors, and whether it skipped any.

    They are the lower factor and the pivots of the LU factorisation of `eye - q`.
    """
    (m, k), xp = q.shape[-2:], namespace(q)
    rest, rows = xp.eye(m, k, dtype=q.dtype) - q, xp.arange(m)[:, None]
    vectors, factors = [q[..., :0]], [q.reshape(*q.shape[:-2], m * k)[..., :0]]
    for j in range(k):
        pivot = rest[..., j : j + 1, :1]
        is_skipped = np.abs(pivot) < 0.5  # a factor is 0, or between 1 and 2
        vector = np.where(rows > j, rest[..., :1] / np.where(is_skipped, 1, pivot), rows == j)
        rest = rest[..., 1:] - vector * rest[..., j : j + 1, 1:]
        vectors.append(vector)
        factors.append(np.where(is_skipped, 0, pivot)[..., 0, :])
    tau = np.concatenate(factors, axis=-1)
    jumps = np.any(tau[..., : m - 1] == 0, axis=-1, keepdims=True)
    return np.concatenate(vectors, axis=-1), tau, jumps


def _completed(q: Array, r: Array) -> QRResult:
    (m, k), xp = q.shape[-2:], namespace(q)
    vectors, _, jumps = _reflectors(q)
    weights = triangular.solve_triangular(
        adjoint(vectors[..., :k, :]), adjoint(vectors[..., k:, :]), lower=False
    )
    rest = xp.eye(m, m - k, -k, q.dtype) - (xp.eye(m, k, dtype=q.dtype) - q) @ weights
    return QRResult(
        np.concatenate([q, fragile(rest, jumps[..., None])], axis=-1),
        np.pad(r, [(0, 0)] * (r.ndim - 2) + [(0, m - k), (0, 0)]),
    )


def _raw(q: Array, r: Array) -> tuple[Array, Array]:
    (m, k), n, unpadded = q.shape[-2:], r.shape[-1], [(0, 0)] * (q.ndim - 2)
    vectors, tau, jumps = _reflectors(q)
    below = np.pad(fragile(vectors, jumps[..., None]), [*unpadded, (0, 0), (0, n - k)])
    above = np.pad(r, [*unpadded, (0, m - k), (0, 0)])
    return np.where(namespace(q).tri(m, n, -1, bool), below, above).mT, fragile(tau, jumps)


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r", "raw"):
        raise ValueError(f"mode is 'reduced', 'complete', 'r' or 'raw', not {mode!r}")
    a = matrices(a)
    m, n = a.shape[-2:]
    q, r = triangular.qr(a if m >= n else a[..., :m])
    if m < n:
        r = np.concatenate([r, adjoint(q) @ a[..., m:]], axis=-1)
    if mode == "raw":
        return _raw(q, r)
    if mode == "complete" and m > n:
        return _completed(q, r)
    return r if mode == "r" else QRResult(q, r)
