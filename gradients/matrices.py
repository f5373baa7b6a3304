"""Small operations on stacks of matrices, which the rules of linear algebra share."""

import numpy as np

from .arrays import Array, is_complex, namespace


def conj(x: Array) -> Array:
    return np.conj(x) if is_complex(x) else x


def adjoint(a: Array) -> Array:
    return conj(a).mT


def diagonal_mask(a: Array) -> Array:
    return namespace(a).eye(*a.shape[-2:], dtype=bool)


def diagonal(a: Array) -> Array:
    return np.sum(np.where(diagonal_mask(a), a, 0), axis=-1)


def triangle(a: Array, lower: bool) -> Array:
    """One triangle of a square matrix with its diagonal, and zeros for the rest."""
    mask = namespace(a).tri(a.shape[-1], dtype=bool)
    return np.where(mask if lower else mask.T, a, 0)


def half_triangle(a: Array, lower: bool = True) -> Array:
    """Of a Hermitian matrix, the triangular `t` for which `t + adjoint(t)` gives it back."""
    return np.where(diagonal_mask(a), 0.5 * a, triangle(a, lower))


def hermitian(a: Array, lower: bool = True) -> Array:
    """The Hermitian matrix that LAPACK reads from one triangle of `a`."""
    half = half_triangle(a, lower)
    return half + adjoint(half)


def hermitian_transposed(g: Array, lower: bool = True) -> Array:
    """The transpose of `hermitian` as a linear map."""
    return half_triangle(g + adjoint(g), lower)


def identity_where(condition: Array, a: Array) -> Array:
    """`a`, with the identity in place of some matrices so that inverting it cannot raise."""
    return np.where(condition, diagonal_mask(a), a)


def resolution(x: Array) -> float:
    """The relative gap below which rounding decides what a factorisation returns."""
    return float(np.finfo(x.dtype).eps) ** 0.8
