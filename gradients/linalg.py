"""Linear systems, inverses and log-determinants of stacks of square matrices."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from .arrays import Array, is_complex, namespace
from .batching import broadcasting
from .kinks import nan_where
from .matrices import identity_where
from .op import Op, general


def for_stacks(solver: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    """Broadcast the stacks for a solver that does not, as CuPy's. One matrix is factorised once."""
    if a.ndim == 2 and b.ndim > 2:
        columns = np.moveaxis(b, -2, 0)
        solved = solver(a, columns.reshape(len(columns), math.prod(columns.shape[1:])))
        return np.moveaxis(solved.reshape(columns.shape), 0, -2)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return solver(*(np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b)))


def solve_stacks(a: Array, b: Array) -> Array:
    return np.linalg.solve(a, b) if namespace(a, b) is np else for_stacks(np.linalg.solve, a, b)


def _solve_vjp(g: Array, a: Array, y: Array, wanted: Sequence[bool]) -> tuple[Array, Array]:
    by_b = solve(a.mT, g)
    return -by_b @ y.mT if wanted[0] else None, by_b


def _solve_jvp(tangents: Sequence[Array], a: Array, y: Array) -> Array:
    da, db = tangents
    return solve(a, db if da is None else (0 if db is None else db) - da @ y)


def _log_slope(a: Array, sign: Array) -> Array:
    """The derivative of the log-determinant. Under jit and vmap a singular matrix raises."""
    singular = sign == 0
    if isinstance(singular, np.ndarray | np.bool_) and singular.any():
        singular = (sign == 0)[..., None, None]
        return nan_where(singular, inv(identity_where(singular, a)).mT)
    return inv(a).mT


def _slogdet_vjp(g: tuple[Array, Array], a: Array, y: tuple[Array, Array]) -> Array:
    by_sign, by_log = g
    if by_sign is not None and is_complex(a):
        by_log = np.imag(by_sign * y[0]) * 1j + (0 if by_log is None else by_log)
    return None if by_log is None else by_log[..., None, None] * _log_slope(a, y[0])


def _slogdet_jvp(
    tangents: Sequence[Array], a: Array, y: tuple[Array, Array]
) -> tuple[Array, Array]:
    total = np.sum(_log_slope(a, y[0]) * tangents[0], axis=(-2, -1))
    return np.imag(total) * y[0] * 1j if is_complex(a) else None, np.real(total)


# `b` is a stack of matrices here, never a vector.
solve: Op = general(
    "Solve",
    solve_stacks,
    joint=_solve_vjp,
    jvp=_solve_jvp,
    batch=broadcasting(2, 2),
)
inv = general(
    "Inv",
    lambda a: np.linalg.inv(a),
    lambda g, y: -y.mT @ g @ y.mT,
    jvp=lambda tangents, y: -y @ tangents[0] @ y,
    batch=broadcasting(2),
)
slogdet = general(
    "Slogdet",
    lambda a: tuple(np.linalg.slogdet(a)),
    _slogdet_vjp,
    jvp=_slogdet_jvp,
    batch=broadcasting(2),
)
