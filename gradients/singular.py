"""The singular value decomposition and the pseudo-inverse, of stacks of matrices.

As for eigenvalues, the rules leave out the terms of close pairs and of vanishing singular values.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Array, is_complex
from .batching import broadcasting
from .eigen import close_pairs, inverse_gaps, is_repeated, reciprocal_unless
from .kinks import fragile, nan_where
from .matrices import adjoint, conj, diagonal, resolution
from .op import general

Outputs = tuple[Array, ...]


class Svd(NamedTuple):
    """The op's outputs: `a = u * s @ adjoint(v)`, for a tall or square `a`."""

    u: Array
    s: Array
    v: Array
    rest: Array  # the columns that make `u` square, if they were asked for
    close: Array
    vanishing: Array

    @property
    def unstable(self) -> Array:
        """Which singular values have left vectors without a derivative."""
        repeated = is_repeated(self.close)
        is_signed = self.u.shape[-2] == self.u.shape[-1] and not is_complex(self.u)
        return repeated if is_signed else repeated | self.vanishing

    def marked(self) -> tuple[Array, Array]:
        """`u` and `v` for the terms with gaps, whose own derivatives need what is left out."""
        unstable = self.unstable[..., None, :]
        return fragile(self.u, unstable), fragile(self.v, unstable)

    def reciprocals(self) -> tuple[Array, Array, Array]:
        """Of the gaps between singular values, of their sums in pairs, and of themselves."""
        row, is_zero = self.s[..., None, :], self.vanishing[..., None, :]
        sums = reciprocal_unless(is_zero & is_zero.mT, row + row.mT)
        return inverse_gaps(self.s, self.close), sums, reciprocal_unless(is_zero, row)


def _svd(a: Array, full: bool, flipped: bool) -> Outputs:
    """With `flipped`, LAPACK gets the wide matrix that the user had, and so gives its signs."""
    u, s, vh = np.linalg.svd(adjoint(a) if flipped else a, full)
    u, v = (adjoint(vh), u) if flipped else (u, adjoint(vh))
    k = s.shape[-1]
    return u[..., :k], s, v, u[..., k:], close_pairs(s), s <= resolution(s) * s[..., :1]


def _svd_vjp(g: Outputs, y: Outputs) -> Array:
    (by_u, by_s, by_v, by_rest, _, _), f = g, Svd(*y)
    left = 0 if by_s is None else conj(f.u) * by_s[..., None, :]
    if by_u is None and by_v is None and by_rest is None:
        return left @ f.v.mT
    (u, v), (gaps, sums, inverse) = f.marked(), f.reciprocals()
    if by_rest is not None:
        by_u = (0 if by_u is None else by_u) - conj(f.rest) @ (adjoint(by_rest) @ conj(u))
    inner = 0
    if by_u is not None:
        along = u.mT @ by_u
        inner = (along - adjoint(along)) * (gaps + sums)
        if u.shape[-2] > u.shape[-1]:
            left = left + (by_u - conj(u) @ along) * inverse
    if by_v is not None:
        along = v.mT @ by_v
        inner = inner + (along - adjoint(along)) * (gaps - sums)
    return (left + conj(u) @ (0.5 * inner)) @ f.v.mT


def _svd_jvp(tangents: Sequence[Array], y: Outputs) -> Outputs:
    f = Svd(*y)
    (u, v), (gaps, sums, inverse) = f.marked(), f.reciprocals()
    moved = tangents[0] @ f.v
    inner = adjoint(f.u) @ moved
    even, odd = 0.5 * gaps * (inner + adjoint(inner)), 0.5 * sums * (inner - adjoint(inner))
    du = u @ (even + odd)
    if u.shape[-2] > u.shape[-1]:
        du = du + (moved - u @ inner) * inverse
    rest = -u @ (adjoint(du) @ f.rest)
    return du, np.real(diagonal(inner)), v @ (even - odd), rest, None, None


def _any_basis_vjp(g: Array, x: Array) -> Array:
    turn = x.mT @ g
    noise = resolution(x) ** 0.5 * np.sum(np.abs(g), axis=(-2, -1), keepdims=True)
    matters = np.any(np.abs(turn - adjoint(turn)) > noise, axis=(-2, -1), keepdims=True)
    return nan_where(matters, g)


def _pinv_vjp(g: Array, a: Array, y: Array) -> Array:
    a, p, gh = conj(a), conj(y), adjoint(g)
    outside_range = (gh - a @ (p @ gh)) @ (p @ y.mT)
    projected = p @ gh
    return outside_range + y.mT @ (projected - projected @ (p @ a) - g @ y.mT)


def _pinv_jvp(tangents: Sequence[Array], a: Array, y: Array) -> Array:
    t, th, yh = tangents[0], adjoint(tangents[0]), adjoint(y)
    projected = th @ yh
    inner = projected - (y @ a) @ projected - y @ t
    return inner @ y + (y @ yh) @ (th - (th @ a) @ y)


svd = general("Svd", _svd, _svd_vjp, jvp=_svd_jvp, batch=broadcasting(2))

# Orthonormal columns of which only the span is determined. A backward pass can tell whether the
# program depends on more than the span, and a forward pass cannot.
any_basis = general(
    "AnyBasis",
    lambda x: x,
    _any_basis_vjp,
    jvp=lambda tangents: tangents[0] * np.nan,
    batch=broadcasting(2),
)

# The pseudo-inverse of a tall or square `a`, put together from its factors. Its derivative at
# constant rank needs only `a`, and so holds for repeated singular values too.
pinv = general(
    "Pinv",
    lambda a, u, scaled_v: scaled_v @ adjoint(u),
    _pinv_vjp,
    None,
    None,
    jvp=_pinv_jvp,
    batch=broadcasting(2, 2, 2),
)
