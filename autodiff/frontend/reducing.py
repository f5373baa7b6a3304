"""NumPy's reductions."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gradients import reductions
from gradients.arrays import Array, Shape

from ..storage import converted
from .functions import implements
from .operands import array


def axes_of(axis: Any, ndim: int) -> Shape:
    return tuple(range(ndim)) if axis is None else tuple(sorted(normalize_axis_tuple(axis, ndim)))


@implements(np.sum)
def sum_(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> Array:
    a = array(a) if dtype is None else converted(array(a), np.dtype(dtype))
    return reductions.sum_(a, axis=axes_of(axis, a.ndim), keepdims=bool(keepdims))


@implements(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: None = None, keepdims: bool = False
) -> Array:
    a = array(a) if dtype is None else converted(array(a), np.dtype(dtype))
    return reductions.mean(a, axis=axes_of(axis, a.ndim), keepdims=bool(keepdims))


@implements(np.max, np.amax)
def max_(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Array:
    a = array(a)
    return reductions.max_(a, axis=axes_of(axis, a.ndim), keepdims=bool(keepdims))


@implements(np.min, np.amin)
def min_(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Array:
    a = array(a)
    return reductions.min_(a, axis=axes_of(axis, a.ndim), keepdims=bool(keepdims))


@implements(np.any, differentiable=False)
def any_(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Array:
    a = array(a)
    return reductions.any_(a, axis=axes_of(axis, a.ndim), keepdims=bool(keepdims))


@implements(np.all, differentiable=False)
def all_(a: Any, axis: Any = None, out: None = None, keepdims: bool = False) -> Array:
    a = array(a)
    return reductions.all_(a, axis=axes_of(axis, a.ndim), keepdims=bool(keepdims))
