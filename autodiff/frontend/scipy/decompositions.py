"""`scipy.linalg`: spectra, orthogonal factors, least squares and functions of matrices."""

from typing import Any

import numpy as np

from gradients.arrays import Array, is_complex
from gradients.matrices import adjoint, hermitian
from gradients.scipy import linalg as ops

from ...core.tracer import peek
from ..dispatch.operands import array
from .calls import replaces, unsupported
from .linalg import LINALG, checked, matrices, single, solve_triangular
from .validation import require_option, require_square


def _for_svd(a: Array, check_finite: bool) -> Array:
    """LAPACK never returns on an infinity, and compiled code reads its checks only at the end."""
    a = checked(a, check_finite)
    return np.where(np.isfinite(a), a, 0) if check_finite and peek(a) is None else a


def _standard_problem(a: Array, b: Any, lower: bool) -> tuple[Array, Array | None]:
    """A matrix with the eigenvalues of the pair, and the Cholesky factor of `b` that gives it."""
    if b is None:
        return a, None
    factor = np.linalg.cholesky(hermitian(b, lower))
    half = solve_triangular(factor, hermitian(a, lower), lower=True, check_finite=False)
    return solve_triangular(factor, adjoint(half), lower=True, check_finite=False), factor


def _require_subset(n: int, by_index: Any, by_value: Any, driver: str | None) -> None:
    if by_index is not None and by_value is not None:
        raise ValueError("Either index or value subset can be requested.")
    if by_index is not None and not 0 <= int(by_index[0]) <= int(by_index[1]) < n:
        raise ValueError(f"Requested eigenvalue indices are not valid: {by_index} of {n}")
    if by_value is not None and not by_value[0] < by_value[1]:
        raise ValueError("Requested eigenvalue bounds are not valid. Valid range is (-inf, inf)")
    whole = ("ev", "evd", "gv", "gvd") if by_index is None and by_value is None else ()
    require_option("driver", driver, None, "evr", "evx", "gvx", *whole)


def _chosen(values: Array, by_index: Any, by_value: Any) -> slice:
    if by_value is not None:
        return slice(*(int(np.sum(values <= bound)) for bound in by_value))
    return slice(None) if by_index is None else slice(int(by_index[0]), int(by_index[1]) + 1)


@replaces(LINALG)
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    pair = [require_square(single(x, check_finite, "eigh")) for x in (a, b) if x is not None]
    _require_subset(len(pair[0]), subset_by_index, subset_by_value, driver)
    standard, factor = _standard_problem(pair[0], None if b is None else pair[1], lower)
    if eigvals_only:
        values = np.linalg.eigvalsh(standard, "L" if lower else "U")
        return values[_chosen(values, subset_by_index, subset_by_value)]
    values, vectors = np.linalg.eigh(standard, "L" if lower else "U")
    chosen = _chosen(values, subset_by_index, subset_by_value)
    values, vectors = values[chosen], vectors[:, chosen]
    if factor is not None:
        vectors = solve_triangular(factor, vectors, "C", lower=True, check_finite=False)
    options: dict[str, Any] = {"lower": bool(lower), "driver": driver}
    for name, bounds, kind in (("index", subset_by_index, int), ("value", subset_by_value, float)):
        options[f"subset_by_{name}"] = None if bounds is None else tuple(map(kind, bounds))
    reference = ops.reference_eigenvectors(*pair, options=tuple(options.items()))
    is_opposite = np.real(np.sum(np.conj(vectors) * reference, axis=0)) < 0
    return values, np.where(is_opposite, -vectors, vectors)


@replaces(LINALG)
def eigvalsh(a: Any, b: Any = None, **options: Any) -> Array:
    if options.pop("type", 1) != 1:
        unsupported(f"{LINALG}.eigvalsh", "`type=`")
    return eigh(a, b, eigvals_only=True, **options)


@replaces(LINALG)
def eig(a: Any, *, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, Array]:
    values, vectors = np.linalg.eig(require_square(checked(a, check_finite)))
    return values + 0j, vectors


@replaces(LINALG)
def eigvals(a: Any, *, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.eigvals(require_square(checked(a, check_finite))) + 0j


@replaces(LINALG)
def svd(
    a: Any,
    full_matrices: Any = True,
    compute_uv: Any = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    require_option("lapack_driver", lapack_driver, "gesdd", "gesvd")
    if lapack_driver != "gesdd" and compute_uv:  # its vectors have other signs
        unsupported(f"{LINALG}.svd", "`lapack_driver=`")
    result = np.linalg.svd(_for_svd(a, check_finite), full_matrices, compute_uv)
    return tuple(result) if compute_uv else result


@replaces(LINALG)
def svdvals(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return svd(a, compute_uv=False, check_finite=check_finite)


@replaces(LINALG)
def qr(
    a: Any,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    if pivoting or mode not in ("full", "economic", "r"):
        unsupported(f"{LINALG}.qr", "`pivoting=`" if pivoting else f"mode={mode!r}")
    a = checked(a, check_finite)
    if mode != "r":
        return tuple(np.linalg.qr(a, "complete" if mode == "full" else "reduced"))
    r: Array = np.linalg.qr(a, "r")
    return (np.pad(r, [(0, n - k) for n, k in zip(a.shape, r.shape)]),)


@replaces(LINALG)
def polar(a: Any, side: str = "right") -> tuple[Array, Array]:
    require_option("side", side, "right", "left")
    u, s, vh = np.linalg.svd(_for_svd(single(a, False, "polar"), True), full_matrices=False)
    basis = {"right": adjoint(vh), "left": u}[side]
    return u @ vh, basis * s @ adjoint(basis)


@replaces(LINALG)
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Array:
    return np.linalg.norm(checked(a, check_finite), ord, axis, keepdims)


@replaces(LINALG)
def lstsq(
    a: Any,
    b: Any,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Any, ...]:
    require_option("lapack_driver", lapack_driver, None, "gelsd", "gelsy", "gelss")
    a, b = _for_svd(single(a, False, "lstsq"), check_finite), checked(b, check_finite)
    x, squares, rank, s = np.linalg.lstsq(a, b, np.finfo(a.dtype).eps if cond is None else cond)
    if lapack_driver == "gelsy":
        return x, squares[:0], rank, None
    return x, squares[0] if b.ndim == 1 and squares.size else squares, rank, s


@replaces(LINALG)
def pinv(a: Any, *, rtol: float | None = None, check_finite: bool = True) -> Array:
    if rtol is not None and rtol < 0:
        raise ValueError("atol and rtol values must be positive.")
    a = _for_svd(a, check_finite)
    return np.linalg.pinv(a, max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol)


@replaces(LINALG)
def pinvh(
    a: Any, *, rtol: float | None = None, lower: bool = True, check_finite: bool = True
) -> Array:
    return pinv(
        hermitian(require_square(_for_svd(a, check_finite)), lower), rtol=rtol, check_finite=False
    )


@replaces(LINALG)
def expm(A: Any) -> Array:
    return ops.expm(matrices(A, False))


@replaces(LINALG)
def sqrtm(A: Any) -> Array:
    return ops.sqrtm(single(A, False, "sqrtm"))


@replaces(LINALG)
def logm(A: Any) -> Array:
    return ops.logm(single(A, True, "logm"))


@replaces(LINALG)
def cosm(A: Any) -> Array:
    turn = expm(1j * array(A))
    return 0.5 * (turn + expm(-1j * array(A))) if is_complex(array(A)) else turn.real


@replaces(LINALG)
def sinm(A: Any) -> Array:
    turn = expm(1j * array(A))
    return -0.5j * (turn - expm(-1j * array(A))) if is_complex(array(A)) else turn.imag
