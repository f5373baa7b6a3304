"""Absolute values and Euclidean lengths. At the kink, where they are 0, their derivative is 0."""

from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from .arrays import Array, Shape, Traced, is_complex
from .batching import along_axis
from .kinks import is_never, kinked_gradient, kinked_tangent
from .matrices import conj
from .op import Op, elementwise, general
from .reductions import spread, sum_, unreduce


def _over(x: Array, length: Array) -> Array:
    return x / (length + (length == 0))


def _absolute_slope(x: Array) -> Array:
    return _over(np.conj(x), np.abs(x)) if is_complex(x) else np.sign(x)


def _absolute_vjp(g: Array, x: Array) -> Array:
    d = g * _absolute_slope(x)
    # A real kink is straight on both sides: with a constant weight it hides no curvature.
    if Traced.is_differentiated(x) and (is_complex(x) or Traced.is_differentiated(g)):
        return kinked_gradient(d, x, x == 0)
    return d


def _absolute_jvp(tangents: Sequence[Array], x: Array) -> Array:
    return kinked_tangent(tangents[0] * _absolute_slope(x), x, x == 0, tangents[0])


def _hypot_jvp(tangents: Sequence[Array], a: Array, b: Array, y: Array) -> Array:
    return sum(
        kinked_tangent(t * cosine(x, other, y), x, y == 0, t)
        for t, x, other in zip(tangents, (a, b), (b, a))
        if t is not None
    )


absolute = elementwise("Abs", np.absolute, _absolute_vjp, jvp=_absolute_jvp)
hypot = elementwise(
    "Hypot",
    np.hypot,
    lambda g, a, b, y: kinked_gradient(g * cosine(a, b, y), a, y == 0),
    lambda g, a, b, y: kinked_gradient(g * cosine(b, a, y), b, y == 0),
    jvp=_hypot_jvp,
)
# `a / c`, where `c` is `hypot(a, b)`. The quotient rule would cancel where `a` dominates.
cosine: Op = elementwise(
    "DirectionCosine",
    lambda a, b, c: _over(a, c),
    lambda a, b, c: _over(cosine(b, a, c) ** 2, c),
    lambda a, b, c, y: _over(-y * cosine(b, a, c), c),
    None,
)
copysign = elementwise(
    "CopySign",
    np.copysign,
    lambda g, a, y: _absolute_vjp(g * np.sign(y), a),
    None,
    jvp=lambda tangents, a, y: (
        None if tangents[0] is None else _absolute_jvp(tangents, a) * np.sign(y)
    ),
)


def _norm(x: Array, axis: Shape, keepdims: bool) -> Array:
    if type(x) is ndarray and len(axis) == x.ndim and not keepdims:
        return np.sqrt(np.vdot(x, x).real)
    return np.sqrt(sum_((x * conj(x)).real, axis=axis, keepdims=keepdims))


def _direction(x: Array, y: Array, axis: Shape) -> tuple[Array, Array]:
    """The conjugate of `x` over its norm, and where `x` is 0."""
    y, limits = unreduce(y, x.shape, axis), np.finfo(y.dtype)
    is_small, is_large = y < np.sqrt(limits.tiny / limits.eps), y == np.inf
    if is_never(at_risk := is_small | is_large):
        return conj(x) / y, at_risk
    # The squares have left the floating-point range, and a power of two brings them back.
    factor = 2.0 ** (0.75 * limits.maxexp)
    x = x * np.where(is_small, factor, np.where(is_large, 1 / factor, 1)).astype(y.dtype)
    y = norm(x, axis=axis, keepdims=True)
    return _over(conj(x), np.where(y == 0, 0, y)), y == 0


def _norm_vjp(g: Array, x: Array, y: Array, axis: Shape) -> Array:
    direction, at_kink = _direction(x, y, axis)
    return kinked_gradient(unreduce(g, x.shape, axis) * direction, x, at_kink)


def _norm_jvp(tangents: Sequence[Array], x: Array, y: Array, axis: Shape, keepdims: bool) -> Array:
    direction, at_kink = _direction(x, y, axis)
    terms = kinked_tangent(tangents[0] * direction, x, at_kink, tangents[0])
    return sum_(terms, axis=axis, keepdims=keepdims)


norm: Op = general(
    "Norm",
    _norm,
    _norm_vjp,
    jvp=_norm_jvp,
    batch=along_axis,
    reach=lambda g, like, axis: spread(g, like, axis),
)
