"""The solution of a linear system that is given by its products, as an op."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse.linalg

from gradients.arrays import Array
from gradients.matrices import conj
from gradients.op import Op, general

from ...core.errors import ArgumentError
from ...core.trace import opaque
from ...frontend.standins import original
from .operators import Parameters, pulled_back

Solver = Callable[..., tuple[np.ndarray, int]]
_ROUNDS = 4  # of refinement, for solvers whose own measure of the residual is not the true one


class System:
    """A matrix that depends on parameters."""

    def apply(self, x: Array, parameters: Parameters) -> Array:
        """Its product with a vector, in code that can be traced."""
        raise NotImplementedError

    def solve(self, b: np.ndarray, parameters: Parameters, adjoint: bool) -> np.ndarray:
        """The solution with it or with its conjugate transpose, for plain parameters."""
        raise NotImplementedError


def _solve(b: Array, *parameters: Array, system: System, adjoint: bool) -> Array:
    if not b.any() or not np.isfinite(b).all():
        return np.full_like(b, np.nan if b.any() else 0)
    with opaque():
        return system.solve(b, parameters, adjoint).astype(b.dtype, copy=False)


def gradients_of_solve(
    g: Array,
    x: Array,
    parameters: Parameters,
    wanted: Sequence[bool],
    system: System,
    adjoint: bool,
) -> list[Array | None]:
    """Of the right side and of the parameters, from that of the solution `x`."""
    by_b = solve(conj(g), *parameters, system=system, adjoint=not adjoint)
    right, left = (by_b, x) if adjoint else (x, by_b)
    product = lambda parameters: system.apply(right, parameters)
    return [conj(by_b), *pulled_back(product, parameters, wanted, -left)]


solve: Op = general(
    "OperatorSolve",
    _solve,
    joint=lambda g, inputs, y, wanted, system, adjoint: gradients_of_solve(
        g, y, inputs[1:], wanted[1:], system, adjoint
    ),
)


def converged(solver: Solver, A: Any, b: np.ndarray, rtol: float, **options: Any) -> np.ndarray:
    """A solution with a small true residual. If the solver breaks down, LGMRES takes over."""
    eps, size = np.finfo(b.dtype).eps, np.abs(b).max()
    b, rtol = b / size, max(rtol, 10 * eps)  # SciPy's tests for a breakdown are absolute
    enough = max(10 * rtol, eps**0.75) * np.linalg.norm(b)
    best, least = np.zeros_like(b), np.linalg.norm(b)
    for method, given in ((solver, options), (original(scipy.sparse.linalg.lgmres), {})):
        for _ in range(_ROUNDS):
            with np.errstate(all="ignore"):
                step, info = method(A, (b - A @ best) / least, rtol=rtol, **given)
                x = best + least * step
                residual = np.linalg.norm(b - A @ x)
            has_gained = residual < least / 2
            if residual < least:
                best, least = x, residual
            if least <= enough:
                return size * best
            if info > 0 or not has_gained:
                break
        if least <= eps**0.4 * np.linalg.norm(b):  # rounding allows no better
            return size * best
    raise ArgumentError(
        f"The solve for a derivative did not converge, with {solver.__name__} or with lgmres. "
        "The matrix is singular, or badly conditioned.",
        "fix its free directions, give a preconditioner M, or use spsolve.",
    )
