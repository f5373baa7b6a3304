"""Marking entries whose derivatives a rule cannot give, so that they come out as NaN.

The mark is an elementwise op, so an entry that the program discards still contributes zero.
"""

import numpy as np

from .arrays import Array, Traced, dtype_of
from .op import Op, elementwise
from .steps import stop_gradient


def is_never(condition: Array) -> bool:
    """Whether a shortcut may skip the handling of `condition`: it is plain, and holds nowhere."""
    return isinstance(condition, np.ndarray | np.bool_) and not condition.any()


def nan_where(condition: Array, x: Array) -> Array:
    """`x`, with NaN at every order of derivative where `condition` holds."""
    if is_never(condition):
        return x
    return x * np.where(condition, np.nan, 1).astype(np.finfo(dtype_of(x)).dtype)


def fragile(x: Array, condition: Array, order: int = 1) -> Array:
    """`x`, whose derivatives from the `order`th on are NaN where `condition` holds."""
    if not isinstance(x, Traced) or is_never(condition):
        return x
    return _fragile(x, condition, order=order)


def _fragile_partial(g: Array, a: Array, b: Array, order: int) -> Array:
    if order == 1:
        return nan_where(b, g)
    if not isinstance(a, Traced):
        return g
    return g * np.where(b, 1 + (fragile(a, b, order - 1) - stop_gradient(a)), 1)


def over_length(x: Array, length: Array) -> Array:
    """`x / length` for an `x` that vanishes with its length. There it is 0, with no derivative."""
    is_zero = length == 0
    return x / length if is_never(is_zero) else x / (fragile(length, is_zero) + is_zero)


def _identity(x: Array, condition: Array, order: int) -> Array:
    shape = np.broadcast_shapes(x.shape, condition.shape)  # wider if vmap batches only the mark
    return x if x.shape == shape else np.broadcast_to(x, shape)


_fragile: Op = elementwise("Fragile", _identity, _fragile_partial, None)
