"""Marking entries whose derivatives a rule cannot give, so that they come out as NaN.

The mark is an elementwise op, so an entry that the program discards still contributes zero.
"""

from typing import Any

import numpy as np
from numpy import False_, count_nonzero, float64, ndarray

from .arrays import Array, Traced, dtype_of, is_complex, shape_of
from .op import Op, elementwise
from .steps import stop_gradient


def is_never(condition: Array) -> bool:
    """Whether a shortcut may skip the handling of `condition`: it is plain, and holds nowhere."""
    if type(condition) is ndarray:
        return not count_nonzero(condition)
    return condition is False_ or condition is False


def nan_where(condition: Array, x: Array) -> Array:
    """`x`, with NaN at every order of derivative where `condition` holds."""
    if is_never(condition):
        return x
    return x * np.where(condition, np.nan, 1).astype(np.finfo(dtype_of(x)).dtype)


def above(low: float, x: Array, g: Array) -> Array:
    """`x`, with NaN where it is real and below its domain. A gradient `g` of 0 stays 0 there."""
    if type(x) is float64 and x >= low:
        return x
    if is_complex(x) or is_never(is_below := x < low):
        return x
    return nan_where(is_below & (g != 0), x)


def fragile(x: Array, condition: Array, order: int = 1) -> Array:
    """`x`, whose derivatives from the `order`th on are NaN where `condition` holds."""
    if not Traced.is_differentiated(x) or is_never(condition):
        return x
    return _fragile(x, condition, order=order)


def _fragile_partial(g: Array, a: Array, b: Array, order: int) -> Array:
    if order == 1:
        return nan_where(b, g)
    if not Traced.is_differentiated(a):
        return g
    return g * np.where(b, 1 + (fragile(a, b, order - 1) - stop_gradient(a)), 1)


def kinked_gradient(g: Array, x: Array, at_kink: Array) -> Array:
    """A gradient for `x`, whose own derivative is NaN along directions that move `x` off a kink.

    The slope 0 at the kink of a norm hides the curvature of, say, its square. But a distance that
    is always 0, from a point to itself, has no curvature to hide.
    """
    if not Traced.is_differentiated(x) or is_never(at_kink):
        return g
    return _kinked(g, x, at_kink, always=False)


def kinked_tangent(term: Array, x: Array, at_kink: Array, tangent: Array) -> Array:
    """The same for what the `tangent` of `x` contributes in forward mode."""
    if not Traced.is_differentiated(x) or is_never(at_kink):
        return term
    return _kinked(term, x, at_kink & (tangent != 0), always=True)


def _first(x: Array, *others: Array, **attrs: Any) -> Array:
    shape = np.broadcast_shapes(*map(shape_of, (x, *others)))
    return x if shape_of(x) == shape else np.broadcast_to(x, shape)


def _kinked_partial(g: Array, c: Array, always: bool) -> Array:
    return np.where(c if always else c & (g != 0), np.nan, 0).astype(g.dtype)


_fragile: Op = elementwise("Fragile", _first, _fragile_partial, None)
_kinked = elementwise("Kinked", _first, 1, _kinked_partial, None)

# The first input's numbers, with the derivatives of the second: an equal formula that rounds worse.
with_derivative_of = elementwise("WithDerivativeOf", _first, None, 1)
