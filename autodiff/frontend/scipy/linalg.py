"""`scipy.linalg`: linear systems, and the factorisations that solve them."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from gradients import triangular
from gradients.arrays import Array, is_complex
from gradients.matrices import adjoint, conj, diagonal_mask, hermitian, triangle
from gradients.scipy import control
from gradients.scipy import linalg as ops
from gradients.steps import stop_gradient

from ..numpy.building_blocks import gather
from .calls import inexact, replaces, unsupported
from .validation import checked_by, require_finite, require_square, warn_if

LINALG = "scipy.linalg"
_CHO_FACTOR_CLEARS = np.lib.NumpyVersion(scipy.__version__) >= "1.18.0.dev0"  # its other triangle
_TRANSPOSES = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def checked(a: Any, check_finite: bool) -> Array:
    a = inexact(a)
    if check_finite:
        require_finite(a)
    return a


def matrices(a: Any, check_finite: bool) -> Array:
    a = checked(a, check_finite)
    return a if a.ndim >= 2 else np.atleast_2d(a)


def single(a: Any, check_finite: bool, function: str) -> Array:
    a = matrices(a, check_finite)
    if a.ndim > 2:
        unsupported(f"{LINALG}.{function}", "a stack of matrices", "map it with ad.vmap.")
    return a


def _warn_if_ill_conditioned(a: Array, completed: Callable[[Array], Array] = lambda a: a) -> None:
    def is_ill_conditioned() -> Array:
        plain = completed(stop_gradient(a))
        sizes = [
            np.max(np.sum(np.abs(x), -2), -1, initial=0) for x in (plain, np.linalg.inv(plain))
        ]
        return sizes[0] * sizes[1] * np.finfo(a.dtype).eps > 1

    warn_if(is_ill_conditioned, "An ill-conditioned matrix detected.", scipy.linalg.LinAlgWarning)


def _structured(a: Array, assume_a: str | None, lower: bool) -> Array:
    """The matrix that SciPy takes `a` for. Entries that it does not read have no derivative."""
    match assume_a:
        case None | "gen" | "general" | "banded":
            return a
        case "sym" | "symmetric":
            return np.where(diagonal_mask(a), a, triangle(a, lower) + triangle(a, lower).mT)
        case "her" | "hermitian":
            return hermitian(a, lower)
        case "pos" | "positive definite":
            np.linalg.cholesky(stop_gradient(a), upper=not lower)  # raises if it is not
            return hermitian(a, lower)
        case "diagonal":
            return np.where(diagonal_mask(a), a, 0)
        case "tridiagonal":
            return np.tril(np.triu(a, -1), 1)
        case "upper triangular" | "lower triangular":
            return triangle(a, assume_a == "lower triangular")
    raise ValueError(f"{assume_a} is not a recognized matrix structure")


@replaces(LINALG)
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    a, b = require_square(matrices(a, check_finite)), np.atleast_1d(checked(b, check_finite))
    if assume_a in ("pos", "positive definite") and not transposed:
        x = cho_solve((cholesky(a, lower, False, False), lower), b, False, False)
        _warn_if_ill_conditioned(a, functools.partial(hermitian, lower=lower))
        return x
    a = _structured(a, assume_a, lower)
    _warn_if_ill_conditioned(a)
    return np.linalg.solve(a.mT if transposed else a, b)


@replaces(LINALG)
def inv(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Array:
    a = _structured(require_square(checked(a, check_finite)), assume_a, lower)
    _warn_if_ill_conditioned(a)
    return np.linalg.inv(a)


@replaces(LINALG)
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    a = require_square(checked(a, check_finite))
    return np.linalg.det(a).astype(np.promote_types(a.dtype, np.float64))


@replaces(LINALG)
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    a, b = require_square(matrices(a, check_finite)), checked(b, check_finite)
    if unit_diagonal:
        a = np.where(diagonal_mask(a), 1, a)
    if _TRANSPOSES[trans] != "N":
        a, lower = a.mT if _TRANSPOSES[trans] == "T" else adjoint(a), not lower
    if b.ndim == 1:
        return triangular.solve_triangular(a, b[:, None], lower=bool(lower))[..., 0]
    return triangular.solve_triangular(a, b, lower=bool(lower))


@replaces(LINALG)
def cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    return np.linalg.cholesky(require_square(matrices(a, check_finite)), upper=not lower)


@replaces(LINALG)
def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    a = matrices(a, check_finite)
    is_factor = np.tri(a.shape[-1], dtype=bool)
    factor = cholesky(a, lower, check_finite=False)
    if _CHO_FACTOR_CLEARS:
        return factor, lower
    return np.where(is_factor if lower else is_factor.T, factor, a), lower


@replaces(LINALG)
def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    factor, lower = c_and_lower
    factor, b = checked(factor, check_finite), checked(b, check_finite)
    x = b[:, None] if b.ndim == 1 else b
    for trans in "NC" if lower else "CN":
        x = solve_triangular(factor, x, trans, bool(lower), check_finite=False)
    return x[..., 0] if b.ndim == 1 else x


@replaces(LINALG)
def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, Array]:
    packed, pivots, _ = ops.lu(single(a, check_finite, "lu_factor"))
    is_singular = lambda: np.abs(np.diagonal(stop_gradient(packed))) <= 0
    warn_if(is_singular, "A diagonal number is exactly zero.", scipy.linalg.LinAlgWarning)
    return packed, pivots


@replaces(LINALG)
def lu(
    a: Any,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> tuple[Array, ...]:
    packed, _, order = ops.lu(single(a, check_finite, "lu"))
    m, k, places = len(packed), min(packed.shape), np.argsort(order)
    lower, upper = np.tril(packed[:, :k], -1) + np.eye(m, k, dtype=bool), np.triu(packed[:k])
    if permute_l:
        return gather(lower, places), upper
    if p_indices:
        return places.astype(np.int32), lower, upper
    return gather(np.eye(m, dtype=np.finfo(packed.dtype).dtype), places), lower, upper


@replaces(LINALG)
def lu_solve(
    lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    packed, b = single(lu_and_piv[0], False, "lu_solve"), checked(b, check_finite)
    if b.shape[max(b.ndim - 2, 0)] != len(packed):
        raise ValueError(f"Shapes of lu {packed.shape} and b {b.shape} are incompatible")
    order = ops.row_order(lu_and_piv[1])
    x = b if trans else gather(b, order, max(b.ndim - 2, 0))
    for lower in (False, True) if trans else (True, False):
        x = solve_triangular(packed, x, trans, lower, unit_diagonal=lower, check_finite=False)
    return gather(x, np.argsort(order), max(b.ndim - 2, 0)) if trans else x


@replaces(LINALG)
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    lower, upper = map(operator.index, l_and_u)
    ab, b = single(ab, check_finite, "solve_banded"), checked(b, check_finite)
    if ab.shape != (lower + upper + 1, len(b)):
        raise ValueError(f"bands of shape {ab.shape} do not fit {(lower, upper)} and {b.shape}")
    return ops.solve_banded(ab, b.reshape(len(b), -1), upper=upper).reshape(b.shape)


@replaces(LINALG)
def solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Array:
    ab = single(ab, check_finite, "solveh_banded")
    checked_by(functools.partial(scipy.linalg.cholesky_banded, lower=lower, check_finite=False), ab)
    width = len(ab) - 1
    mirrored = conj(ops.transposed_bands(ab, 0 if lower else width))
    above, below = (mirrored, ab) if lower else (ab, mirrored)
    bands = np.concatenate([above[:-1], np.real(below[:1]), below[1:]])
    return solve_banded((width, width), bands, checked(b, check_finite), check_finite=False)


@replaces(LINALG)
def solve_sylvester(a: Any, b: Any, q: Any) -> Array:
    return ops.sylvester(*(single(x, True, "solve_sylvester") for x in (a, b, q)))


@replaces(LINALG, "solve_continuous_lyapunov", "solve_lyapunov")
def solve_continuous_lyapunov(a: Any, q: Any) -> Array:
    return solve_sylvester(a, adjoint(matrices(a, False)), q)


@replaces(LINALG)
def solve_discrete_lyapunov(a: Any, q: Any, method: str | None = None) -> Array:
    a, q = (single(x, True, "solve_discrete_lyapunov") for x in (a, q))
    if method == "direct" or (method is None and len(a) < 10):
        return np.linalg.solve(np.eye(a.size) - np.kron(a, conj(a)), q.ravel()).reshape(q.shape)
    return control.discrete_lyapunov(a, q)


def _riccati(kind: str, /, a: Any, b: Any, q: Any, r: Any) -> Array:
    inputs = [single(x, True, f"solve_{kind}_are") for x in (a, b, q, r)]
    if any(map(is_complex, inputs)):
        unsupported(
            f"{LINALG}.solve_{kind}_are",
            "complex matrices",
            "write it in real and imaginary parts.",
        )
    return control.riccati(*inputs, discrete=kind == "discrete")


for _kind in ("continuous", "discrete"):
    replaces(LINALG, f"solve_{_kind}_are")(functools.partial(_riccati, _kind))
