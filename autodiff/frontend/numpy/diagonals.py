"""NumPy's functions of diagonals and triangles."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gradients import selection
from gradients.arrays import Array, filled, namespace
from gradients.indexing import ARRAY, index, scatter_add

from ... import storage
from ...core.tracer import Tracer
from ..dispatch.functions import implements, independent
from ..dispatch.operands import array
from .building_blocks import flattened
from .rearranging import moveaxis


def _places(rows: int, columns: int, offset: int, beside: Array) -> tuple[Array, Array]:
    row, column = max(-offset, 0), max(offset, 0)
    steps = namespace(beside).arange(max(min(rows - row, columns - column), 0))
    return (steps + row, steps + column) if offset else (steps, steps)


@implements(np.diagonal, aliases=True)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    a = array(a)
    if not isinstance(a, Tracer):
        return a.diagonal(offset, axis1, axis2)
    axes = normalize_axis_tuple((axis1, axis2), a.ndim)
    a = a if axes == (a.ndim - 2, a.ndim - 1) else moveaxis(a, axes, (-2, -1))
    places = _places(a.shape[-2], a.shape[-1], int(offset), a)
    return storage.view_of(a, storage.ViewStep(index, {"key": (..., ARRAY, ARRAY)}, places), False)


@implements(np.trace)
def trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: None = None
) -> Array:
    return np.sum(diagonal(a, offset, axis1, axis2), -1, dtype)


@implements(np.diag, aliases=True)
def diag(v: Any, k: int = 0) -> Array:
    v = array(v)
    if v.ndim not in (1, 2):
        raise ValueError("Input must be 1- or 2-d.")
    return diagonal(v, k) if v.ndim == 2 else independent(diagflat(v, k))


@implements(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Array:
    v, k = flattened(array(v)), int(k)
    n = v.size + abs(k)
    return scatter_add(filled(0, (n, n), v.dtype, v), v, *_places(n, n, k, v), key=(ARRAY, ARRAY))


def _at_or_below(m: Array, k: int) -> Array:
    return namespace(m).tri(*m.shape[-2:], k=int(k), dtype=bool)


@implements(np.tril)
def tril(m: Any, k: int = 0) -> Array:
    m = array(m)
    return selection.where(_at_or_below(m, k), m, m.dtype.type(0))


@implements(np.triu)
def triu(m: Any, k: int = 0) -> Array:
    m = array(m)
    return selection.where(_at_or_below(m, k - 1), m.dtype.type(0), m)
