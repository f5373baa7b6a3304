"""Elementwise choices. What is not chosen gets exactly zero, even from a NaN."""

import numpy as np
from numpy import ndarray

from .arrays import Array
from .op import elementwise


def keep(mask: Array, g: Array) -> Array:
    """`g` where `mask` holds, and exactly zero elsewhere."""
    if type(g) is ndarray and type(mask) is ndarray and g.size > 256 and g.dtype.char in "fd":
        # Multiplying the bits has no branch to mispredict, unlike np.where.
        return (g.view(f"i{g.itemsize}") * mask).view(g.dtype)
    return np.where(mask, g, 0)


def _shared_at_ties(g: Array, a: Array, b: Array) -> Array:
    tie = a == b
    if type(tie) is ndarray and not tie.any():
        return g
    return np.where(tie, 0.5 * g, g)


where = elementwise(
    "Where",
    lambda condition, a, b: np.where(condition, a, b),
    None,
    1,
    1,
    picks=(None, lambda a: a, lambda a: np.logical_not(a)),
)

# Negated comparisons let a NaN, which is the result, keep its gradient.
maximum = elementwise(
    "Maximum",
    np.maximum,
    _shared_at_ties,
    _shared_at_ties,
    picks=(lambda a, b: np.logical_not(a < b), lambda a, b: np.logical_not(b < a)),
)
minimum = elementwise(
    "Minimum",
    np.minimum,
    _shared_at_ties,
    _shared_at_ties,
    picks=(lambda a, b: np.logical_not(a > b), lambda a, b: np.logical_not(b > a)),
)
fmax = elementwise(
    "Fmax",
    np.fmax,
    _shared_at_ties,
    _shared_at_ties,
    picks=(lambda a, y: a == y, lambda b, y: b == y),
)
fmin = elementwise(
    "Fmin",
    np.fmin,
    _shared_at_ties,
    _shared_at_ties,
    picks=(lambda a, y: a == y, lambda b, y: b == y),
)
clip = elementwise(
    "Clip",
    lambda x, low, high: np.minimum(np.maximum(x, low), high),
    1,
    1,
    1,
    picks=(
        lambda a, b, c: np.logical_not((a < b) | (a > c)),
        lambda a, b, c: (a < b) & (b <= c),
        lambda a, b, c: (a > c) | (b > c),
    ),
)
relu = elementwise("Relu", lambda x: np.maximum(x, 0), 1, picks=(lambda y: y != 0,))
