"""LU factors, banded and Sylvester equations, and functions of matrices."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from ..arrays import Array
from ..batching import broadcasting
from ..op import Formula, Op, constant, general
from ..triangular import solve_triangular

Factors = tuple[Array, Array, Array]


def _row_order(pivots: Array, rows: int) -> Array:
    order = list(range(rows))
    for i, j in enumerate(pivots.tolist()):
        order[i], order[j] = order[j], order[i]
    return np.array(order, np.intp)


def _lu(a: Array) -> Factors:
    (getrf,) = scipy.linalg.get_lapack_funcs(("getrf",), (a,))
    packed, pivots, _ = getrf(a)
    return packed, pivots, _row_order(pivots, len(a))


def _square_factors(packed: Array) -> tuple[Array, Array]:
    """L and U, each continued with the identity until it is square."""
    (m, n), k = packed.shape, min(packed.shape)
    lower = np.pad(np.tril(packed[:, :k], -1), ((0, 0), (0, m - k))) + np.eye(m, dtype=bool)
    upper = np.pad(np.triu(packed[:k]), ((0, n - k), (0, 0))) + np.diag(np.arange(n) >= k)
    return lower, upper


def _lu_vjp(g: Factors, y: Factors) -> Array:
    lower, upper = _square_factors(y[0])
    inner = np.tril(lower.mT @ g[0], -1) + np.triu(g[0] @ upper.mT)
    inner = solve_triangular(lower.mT, inner, lower=False)
    return np.take(solve_triangular(upper, inner.mT, lower=False).mT, np.argsort(y[2]), axis=0)


def _lu_jvp(tangents: Sequence[Array], y: Factors) -> Factors:
    lower, upper = _square_factors(y[0])
    inner = solve_triangular(lower, np.take(tangents[0], y[2], axis=0), lower=True)
    inner = solve_triangular(upper.mT, inner.mT, lower=True).mT
    return lower @ np.tril(inner, -1) + np.triu(inner) @ upper, None, None


# Of one matrix: the packed factors, LAPACK's pivots, and the order of rows that those give.
lu = general("Lu", _lu, _lu_vjp, jvp=_lu_jvp)
row_order = constant("RowOrder", lambda pivots: _row_order(pivots, len(pivots)))


def shifted(x: Array, by: int) -> Array:
    """`x` moved along its first axis, with zeros coming in."""
    n, by = len(x), max(-len(x), min(by, len(x)))
    zeros = np.zeros((abs(by), *x.shape[1:]), x.dtype)
    return np.concatenate([zeros, x[: n - by]] if by >= 0 else [x[-by:], zeros]) if by else x


def transposed_bands(bands: Array, upper: int) -> Array:
    return np.stack([shifted(bands[i], i - upper) for i in reversed(range(len(bands)))])


def _banded_vjp(g: Array, a: Array, y: Array, wanted: Sequence[bool], upper: int) -> list[Array]:
    by_b = solve_banded(transposed_bands(a, upper), g, upper=len(a) - 1 - upper)
    if not wanted[0]:
        return [None, by_b]
    return [np.stack([-np.sum(shifted(by_b, upper - i) * y, axis=1) for i in range(len(a))]), by_b]


def _banded_jvp(tangents: Sequence[Array], a: Array, y: Array, upper: int) -> Array:
    da, db = tangents
    if da is not None:
        product = sum(shifted(da[i][:, None] * y, i - upper) for i in range(len(a)))
        db = -product if db is None else db - product
    return solve_banded(a, db, upper=upper)


def _solve_banded(bands: Array, b: Array, upper: int) -> Array:
    widths = (len(bands) - 1 - upper, upper)
    if len(b) == 1:  # some versions of SciPy read the wrong band of a 1 x 1 matrix
        return b / bands[upper, 0]
    return scipy.linalg.solve_banded(widths, bands, b, check_finite=False)


# `b` is a matrix, never a vector.
solve_banded: Op = general("SolveBanded", _solve_banded, joint=_banded_vjp, jvp=_banded_jvp)


def _sylvester(*inputs: Array) -> Array:
    dtype = np.result_type(*inputs)
    if not all(np.isfinite(x).all() for x in inputs):  # SciPy would raise, in a backward pass too
        return np.full(inputs[2].shape, np.nan, dtype)
    return scipy.linalg.solve_sylvester(*(x.astype(dtype) for x in inputs))


def _sylvester_vjp(g: Array, a: Array, b: Array, y: Array) -> tuple[Array, Array, Array]:
    by_right_side = sylvester(a.mT, b.mT, g)
    return -by_right_side @ y.mT, -y.mT @ by_right_side, by_right_side


def _sylvester_jvp(tangents: Sequence[Array], a: Array, b: Array, y: Array) -> Array:
    da, db, dc = tangents
    change = (0 if da is None else da @ y) + (0 if db is None else y @ db)
    return sylvester(a, b, (0 if dc is None else dc) - change)


# The solution of `a @ y + y @ b == c`, for single matrices.
sylvester: Op = general("Sylvester", _sylvester, joint=_sylvester_vjp, jvp=_sylvester_jvp)


def _root_change(root: Array, change: Array) -> Array:
    """NaN for a singular matrix, for which LAPACK would solve a perturbed equation."""
    sizes = singular_values(root)
    is_singular = sizes[-1] <= np.finfo(root.dtype).eps ** 0.5 * sizes[0]
    return sylvester(root, root, change) * np.where(is_singular, np.nan, 1)


singular_values = constant("RootSingularValues", lambda a: scipy.linalg.svdvals(np.nan_to_num(a)))
sqrtm = general(
    "Sqrtm",
    lambda a: scipy.linalg.sqrtm(a),
    lambda g, y: _root_change(y.mT, g),
    jvp=lambda tangents, y: _root_change(y, tangents[0]),
)


def _directional(function: Op, a: Array, direction: Array) -> Array:
    """The derivative of a matrix function is a corner of its value on a block matrix."""
    n, size = a.shape[-1], np.max(np.abs(direction), axis=(-2, -1), keepdims=True, initial=0)
    scale = np.exp2(np.ceil(np.log2(np.where(size == 0, 1, size))))  # a large corner costs digits
    top = np.concatenate([a, direction / scale], axis=-1)
    block = np.concatenate([top, np.concatenate([np.zeros(a.shape, a.dtype), a], axis=-1)], axis=-2)
    return function(block)[..., :n, n:] * scale


def _matrix_function(name: str, impl: Formula, batch: Formula | None = None) -> Op:
    op: Op = general(
        name,
        impl,
        lambda g, a: _directional(op, a.mT, g),
        jvp=lambda tangents, a: _directional(op, a, tangents[0]),
        batch=batch,
    )
    return op


def _logm(a: Array) -> Array:
    return scipy.linalg.logm(a) if np.isfinite(a).all() else np.full_like(a, np.nan)


expm = _matrix_function("Expm", lambda a: scipy.linalg.expm(a), broadcasting(2))
logm = _matrix_function("Logm", _logm)


def _eigenvectors(a: Array, b: Array | None = None, *, options: tuple) -> Array:
    return scipy.linalg.eigh(a, b, check_finite=False, **dict(options))[1]


# SciPy's drivers give some eigenvectors the other sign than NumPy's does.
reference_eigenvectors = constant("ReferenceEigenvectors", _eigenvectors)
