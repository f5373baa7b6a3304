"""Histograms. Which bin a sample falls in is constant; weights and edges are differentiated."""

import math
import operator
from typing import Any

import numpy as np

from gradients.arrays import Array, filled
from gradients.indexing import ARRAY, scatter_add

from ...core.tracer import for_any_example
from ..dispatch.functions import call_as_constant, implements
from ..dispatch.operands import array
from .building_blocks import along, beside, dense, flattened, inexact, reject, shaped
from .creating import linspace
from .gathering import places_in
from .joining import stack
from .scanning import diff
from .sorting import searchsorted


def _totals(places: Array, weights: Array | None, length: int) -> Array:
    weights = filled(1, places.shape, np.intp, places) if weights is None else weights
    return scatter_add(filled(0, (length,), weights.dtype, places), weights, places, key=(ARRAY,))


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Array:
    places = places_in(x, 0, "raise", weights)
    weights = None if weights is None else beside(weights, places, float)
    if places.ndim != 1 or (weights is not None and weights.shape != places.shape):
        raise ValueError("The weights and list must be vectors of the same length.")
    reject(places < 0, "'list' argument must have no negative elements")
    length = np.maximum(np.max(places) + 1 if places.size else 0, operator.index(minlength))
    return _totals(places, weights, int(length))


def _edges(x: Array, bins: Any, limits: Any) -> Array:
    if array(bins).ndim:
        edges = beside(bins, x)
        reject(edges.ndim != 1 or edges[:-1] > edges[1:], "`bins` must be 1d and increase")
        return edges
    if operator.index(bins) < 1:
        raise ValueError("`bins` must be positive, when an integer")
    if limits is None:
        limits = (np.min(x), np.max(x)) if x.size else (0, 1)
    low, high = limits
    reject(~np.isfinite(high - low) | (low > high), "the range must be finite, and not decrease")
    if for_any_example(low == high):
        low, high = np.where(low == high, low - 0.5, low), np.where(low == high, high + 0.5, high)
    return beside(linspace(low, high, bins + 1), x)


def _bin_of(x: Array, edges: Array) -> Array:
    """From 0 for below the first edge, to `len(edges)` for above the last."""
    return searchsorted(edges, x, "right") - (x == edges[-1])


def _counted(columns: list[Array], edges: list[Array], weights: Array | None) -> Array:
    shape = tuple(len(e) + 1 for e in edges)
    places: Array = 0
    for x, e in zip(columns, edges):
        places = places * (len(e) + 1) + _bin_of(x, e)
    totals = shaped(_totals(places, weights, math.prod(shape)), shape)
    return dense(totals[(slice(1, -1),) * len(shape)])


def _density(counts: Array, edges: list[Array]) -> Array:
    density = counts / np.sum(counts)
    for axis, e in enumerate(edges):
        density = density / along(diff(e).astype(float), axis, counts.ndim)
    return density


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Array:
    x = flattened(array(a))
    if isinstance(bins, str):
        bins = len(call_as_constant(np.histogram_bin_edges, (x, bins, range, weights), {})) - 1
    edges = _edges(x, bins, range)
    return edges if array(bins).ndim else edges.astype(np.result_type(*(range or ()), inexact(x)))


@implements(np.histogram)
def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, Array]:
    a = array(a)
    if weights is not None and array(weights).shape != a.shape:
        raise ValueError("weights should have the same shape as a.")
    edges = histogram_bin_edges(a, bins, range, weights)
    weights = None if weights is None else flattened(beside(weights, a))
    counts = _counted([flattened(a)], [edges], weights)
    return _density(counts, [edges]) if density else counts, edges


@implements(np.histogramdd)
def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, list[Array]]:
    points = array(sample)
    is_table = points.ndim == 2 and hasattr(sample, "shape")
    columns = list(points.T if is_table else np.atleast_2d(points))
    bins = bins if np.iterable(bins) else [bins] * len(columns)
    limits = [None] * len(columns) if range is None else range
    edges = [_edges(*each) for each in zip(columns, bins, limits, strict=True)]
    weights = None if weights is None else beside(weights, points, float)
    counts = inexact(_counted(columns, edges, weights))
    return _density(counts, edges) if density else counts, edges


@implements(np.histogram2d)
def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> tuple[Array, Array, Array]:
    if not isinstance(bins, int | np.integer) and len(bins) > 2:
        bins = [bins, bins]
    counts, (x_edges, y_edges) = histogramdd(stack([x, y], 1), bins, range, density, weights)
    return counts, x_edges, y_edges
