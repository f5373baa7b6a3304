"""Weighted means, variances and covariances."""

import functools
import math
import warnings
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gradients import lengths
from gradients.arrays import Array, is_complex
from gradients.kinks import with_derivative_of
from gradients.steps import stop_gradient

from ..dispatch.functions import implements
from ..dispatch.operands import array
from . import reducing
from .building_blocks import beside, dense, inexact, reject, shaped, stretched, unboxed
from .joining import concatenate
from .rearranging import at_least, squeeze, transpose
from .reducing import axes_of, masked, sum_, typed


def _squared_size(z: Array) -> Array:
    return np.square(z.real) + np.square(z.imag) if is_complex(z) else np.square(z)


def _spread(
    is_root: bool,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Any = None,
    correction: float | None = None,
) -> Array:
    """The variance, or its root. That is a norm, with a norm's derivatives at and near 0."""
    if correction is not None and ddof != 0:
        raise ValueError("ddof and correction can't be provided simultaneously.")
    a, ddof = inexact(typed(a, dtype)), ddof if correction is None else correction
    centre = reducing.mean(a, axis, keepdims=True, where=where) if mean is None else mean
    gaps, axes = masked(a - centre, where, 0), axes_of(axis, a.ndim)
    total = sum_(_squared_size(stop_gradient(gaps) if is_root else gaps), axis, keepdims=keepdims)
    if where is True:
        freedom = max(math.prod(a.shape[i] for i in axes) - float(ddof), 0)
        if not freedom:
            warnings.warn("Degrees of freedom <= 0 for slice", RuntimeWarning, stacklevel=5)
    else:
        freedom = np.maximum(reducing.count(a, axis, keepdims, where) - ddof, 0)
    variance = typed(total / freedom, dtype or total.dtype)
    if not is_root:
        return variance
    with np.errstate(all="ignore"):
        root = lengths.norm(gaps, axis=axes, keepdims=bool(keepdims)) / freedom**0.5
    return with_derivative_of(np.sqrt(variance), root)


var = implements(np.var)(functools.partial(_spread, False))
std = implements(np.std)(functools.partial(_spread, True))


def weights_for(a: Array, weights: Any, axis: Any) -> Array:
    """Weights given for the whole of `a` or for its axes `axis`, shaped to broadcast with it."""
    weights = beside(weights, a)
    if weights.shape == a.shape:
        return weights
    if axis is None:
        raise TypeError("Axis must be specified when shapes of a and weights differ.")
    axes = normalize_axis_tuple(axis, a.ndim)
    if weights.shape != tuple(a.shape[i] for i in axes):
        raise ValueError("Shape of weights must be consistent with shape of a along its axis.")
    in_order = transpose(weights, sorted(range(len(axes)), key=axes.__getitem__))
    return shaped(in_order, tuple(n if i in axes else 1 for i, n in enumerate(a.shape)))


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = inexact(array(a))
    if weights is None:
        result = reducing.mean(a, axis, keepdims=keepdims)
        total = beside(a.size / max(result.size, 1), a, result.dtype)
    else:
        weights = weights_for(a, weights, axis)
        total = sum_(weights, axis, np.result_type(a.dtype, weights.dtype), None, keepdims)
        reject(total == 0, "Weights sum to zero, can't be normalized", ZeroDivisionError)
        result = sum_(a * weights, axis, keepdims=keepdims) / total
    return (result, stretched(total, result.shape).copy()) if returned else result


def _variables(m: Any, rowvar: bool) -> Array:
    m = array(m)
    if m.ndim > 2:
        raise ValueError("the data have more than 2 dimensions")
    return m.T if m.ndim == 2 and not rowvar else at_least(m, 2)


def _observation_weights(given: Any, data: Array) -> Array:
    weights = beside(given, data, float)
    if weights.shape != data.shape[1:]:
        raise RuntimeError("incompatible numbers of samples and weights")
    reject(weights < 0, "weights cannot be negative")
    return weights


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Array:
    data = _variables(m, rowvar)
    if y is not None:
        y = array(y)
        data = concatenate([data, _variables(y, rowvar or y.shape[:1] == (1,))])
    data = typed(data, dtype or np.promote_types(data.dtype, float))
    ddof = int(not bias) if ddof is None else ddof
    given = [_observation_weights(w, data) for w in (fweights, aweights) if w is not None]
    if not given:
        centred = data - reducing.mean(data, 1, keepdims=True)
        weighted, freedom = centred, max(data.shape[1] - float(ddof), 0)
    else:
        weights = math.prod(given[1:], start=given[0])
        total = sum_(weights)
        centred = data - (data @ weights / total)[:, None]
        lost = ddof if aweights is None else ddof * sum_(weights * given[-1]) / total
        weighted, freedom = centred * weights, np.maximum(total - lost, 0)
    return squeeze(centred @ (np.conj(weighted) if is_complex(data) else weighted).T / freedom)


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.shape:
        return unboxed(c / c)
    deviations = np.sqrt(np.diagonal(c).real)
    r = c / deviations[:, None] / deviations
    # Clipping only removes rounding errors, so it must leave the derivative as it is.
    return dense(r if is_complex(r) else with_derivative_of(np.clip(r, -1, 1), r))
