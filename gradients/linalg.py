"""Linear systems and determinants of stacks of square matrices."""

from collections.abc import Sequence

import numpy as np

from .arrays import Array, is_complex
from .batching import broadcasting
from .op import general


def _solve_vjp(g: Array, a: Array, y: Array, wanted: Sequence[bool]) -> tuple[Array, Array]:
    by_b = solve(a.mT, g)
    return -by_b @ y.mT if wanted[0] else None, by_b


def _slogdet_vjp(g: tuple[Array, Array], a: Array, y: tuple[Array, Array]) -> Array:
    by_sign, by_log = g
    if by_sign is not None and is_complex(a):
        by_log = 1j * np.imag(by_sign * y[0]) + (0 if by_log is None else by_log)
    return None if by_log is None else by_log[..., None, None] * inv(a).mT


# `b` is a stack of matrices here, never a vector.
solve = general(
    "Solve", lambda a, b: np.linalg.solve(a, b), joint=_solve_vjp, batch=broadcasting(2, 2)
)
inv = general(
    "Inv",
    lambda a: np.linalg.inv(a),
    lambda g, y: -y.mT @ g @ y.mT,
    jvp=lambda tangents, y: -y @ tangents[0] @ y,
    batch=broadcasting(2),
)
slogdet = general(
    "Slogdet", lambda a: tuple(np.linalg.slogdet(a)), _slogdet_vjp, batch=broadcasting(2)
)
