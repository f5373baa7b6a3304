"""The solvers, inverses and determinants of `numpy.linalg`."""

import math
import operator
from typing import Any

import numpy as np
from numpy.linalg._linalg import SlogdetResult

from gradients import determinants, linalg, singular
from gradients.arrays import Array, namespace
from gradients.eigen import reciprocal_unless
from gradients.matrices import adjoint, diagonal_mask
from gradients.matrices import hermitian as from_lower_triangle
from gradients.steps import stop_gradient

from ...core.tracer import for_any_example
from ..dispatch.functions import NOT_GIVEN, constant, implements
from ..dispatch.operands import array
from .factorisations import matrices, singular_values, tall_svd

_DOUBLE_EPS = float(np.finfo(float).eps)

constant(np.linalg.matrix_rank)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Array:
    a, b = array(a), array(b)
    return linalg.solve(a, b[:, None])[..., 0] if b.ndim == 1 else linalg.solve(a, b)


@implements(np.linalg.inv)
def inv(a: Any) -> Array:
    return linalg.inv(array(a))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> SlogdetResult:
    return SlogdetResult(*linalg.slogdet(array(a)))


@implements(np.linalg.det)
def det(a: Any) -> Array:
    return determinants.det(array(a))


def _pseudo_inverse(a: Array, rcond: Any) -> tuple[Array, singular.Svd, Array]:
    """The pseudo-inverse, the SVD behind it, and which singular values it drops."""
    f, is_wide = tall_svd(a), a.shape[-2] < a.shape[-1]
    tall, is_number = adjoint(a) if is_wide else a, isinstance(rcond, float | int)
    dropped = f.s <= (rcond if is_number else array(rcond)[..., None]) * f.s[..., :1]
    if not is_number or rcond > max(1e-15, max(a.shape[-2:]) * _DOUBLE_EPS):
        # What is dropped may be more than rounding: this is the inverse of the part that is kept.
        is_cut = np.any(dropped, axis=-1)[..., None, None]
        if for_any_example(np.any(is_cut)):
            kept = np.where(dropped[..., None, :], 0, f.v)
            tall = np.where(is_cut, tall @ kept @ adjoint(kept), tall)
    u, s, v = map(stop_gradient, f[:3])
    inverse = singular.pinv(tall, u, v * reciprocal_unless(dropped, s)[..., None, :])
    return adjoint(inverse) if is_wide else inverse, f, dropped


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = NOT_GIVEN) -> Array:
    a = matrices(a)
    if rtol is not NOT_GIVEN:
        if rcond is not None:
            raise ValueError("give rtol or rcond, not both")
        rcond = max(a.shape[-2:]) * float(np.finfo(a.dtype).eps) if rtol is None else rtol
    if hermitian and a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"a Hermitian matrix is square, not of shape {a.shape}")
    a = from_lower_triangle(a) if hermitian else a
    return _pseudo_inverse(a, 1e-15 if rcond is None else rcond)[0]


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Array, Array, Array, Array]:
    a, b = array(a), array(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(f"lstsq cannot solve shape {a.shape} against {b.shape}")
    dtype = np.result_type(*(x.dtype if x.dtype.kind in "fc" else float for x in (a, b)))
    precise = np.result_type(dtype, float)  # NumPy's solver always works in double precision
    a, b, (m, n) = a.astype(precise, copy=False), b.astype(precise, copy=False), a.shape
    rcond = max(m, n) * _DOUBLE_EPS if rcond is None else float(rcond)
    inverse, f, dropped = _pseudo_inverse(a, rcond if 0 < rcond < 1 else _DOUBLE_EPS / 2)
    x = inverse @ b
    # An explicit inverse leaves a larger residual than NumPy's solver. One refinement mends it.
    x = x + stop_gradient(inverse @ (b - a @ x))
    if m > n and not for_any_example(np.any(dropped)):
        errors = b - a @ x
        residuals = np.sum(np.real(errors * np.conj(errors)), axis=0).reshape(-1)
    else:
        residuals = namespace(a).zeros(0)
    real = np.finfo(dtype).dtype
    rank = np.sum(~dropped).astype(np.int32)
    return x.astype(dtype), residuals.astype(real), rank, singular_values(f).astype(real)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Array:
    a, n = array(a), operator.index(n)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"matrix_power needs square matrices, not shape {a.shape}")
    if n == 0:
        return np.broadcast_to(diagonal_mask(a), a.shape).astype(a.dtype)
    result = base = a if n > 0 else inv(a)
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if bit == "1" else result @ result
    return result


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Any = None) -> Array:
    a, b = array(a), array(b)
    if axes is not None:
        a = np.moveaxis(a, axes, range(-len(axes), 0))
    shape = a.shape[b.ndim :]
    size = math.prod(shape)
    if a.size != size * size:
        raise np.linalg.LinAlgError(f"shape {a.shape} is no square matrix after {b.ndim} axes")
    return solve(a.reshape(size, size), b.reshape(-1)).reshape(shape)


@implements(np.linalg.tensorinv)
def tensorinv(a: Any, ind: int = 2) -> Array:
    if ind <= 0:
        raise ValueError(f"ind must be positive, not {ind}")
    a = array(a)
    return inv(a.reshape(math.prod(a.shape[ind:]), -1)).reshape(a.shape[ind:] + a.shape[:ind])


@implements(np.linalg.trace)
def trace(x: Any, /, *, offset: int = 0, dtype: Any = None) -> Array:
    return np.trace(array(x), offset, -2, -1, dtype)


@implements(np.linalg.diagonal, aliases=True)
def diagonal(x: Any, /, *, offset: int = 0) -> Array:
    return np.diagonal(array(x), offset, -2, -1)


@implements(np.linalg.matrix_transpose, aliases=True)
def matrix_transpose(x: Any, /) -> Array:
    return np.swapaxes(array(x), -1, -2)
