"""`scipy.spatial`: distances, also to nearest neighbours."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.spatial.distance
import scipy.special as sc

from gradients.arrays import Array
from gradients.kinks import with_derivative_of
from gradients.scipy.spatial import squared_distances
from gradients.steps import stop_gradient

from ...core.tracer import differentiating, is_differentiated
from ..dispatch.functions import call_as_constant
from ..dispatch.operands import array
from ..numpy.building_blocks import gather, reject
from .calls import double, inexact, replaces, unsupported
from .validation import checked_by

DISTANCE = "scipy.spatial.distance"


def _weighted(terms: Array, w: Any) -> Array:
    return terms if w is None else array(w) * terms


def _root(total: Array, gaps: Array, p: Any = 2) -> Array:
    """The root of a `total` that grows with the `gaps`. At 0 it has a norm's derivatives."""
    at_zero = 0
    if _has_curvature(gaps):
        at_zero = np.linalg.norm(gaps - stop_gradient(gaps), axis=-1)
    return np.where(total == 0, at_zero, total ** (1 / p))


def _has_curvature(*arrays: Array) -> bool:
    return len(differentiating(arrays)) > 1


def _minkowski(u: Array, v: Array, p: Any = 2, w: Any = None) -> Array:
    gaps = u - v
    if p >= math.inf:
        return np.max(np.abs(gaps) if w is None else np.abs(gaps) * (array(w) != 0), axis=-1)
    is_fixed = not is_differentiated(p)
    total = np.sum(_weighted((gaps if is_fixed and p == 2 else np.abs(gaps)) ** p, w), axis=-1)
    return total if is_fixed and p == 1 else _root(total, gaps, p)


def _sqeuclidean(u: Array, v: Array, w: Any = None) -> Array:
    return np.sum(_weighted((u - v) ** 2, w), axis=-1)


def _cosine(u: Array, v: Array, w: Any = None) -> Array:
    uv, uu, vv = (np.sum(_weighted(x * y, w), axis=-1) for x, y in ((u, v), (u, u), (v, v)))
    distance = 1 - uv / np.sqrt(uu * vv)
    # Rounding must not make it negative, and clipping would drop its curvature at 0.
    return with_derivative_of(np.maximum(distance, 0), distance)


def _correlation(u: Array, v: Array, w: Any = None) -> Array:
    u, v = (x - np.average(x, -1, None if w is None else array(w), keepdims=True) for x in (u, v))
    return _cosine(u, v, w)


def _mahalanobis(u: Array, v: Array, VI: Any) -> Array:
    gaps = u - v
    return _root(np.sum(gaps @ array(VI) * gaps, axis=-1), gaps)


def _canberra(u: Array, v: Array, w: Any = None) -> Array:
    sizes = np.abs(u) + np.abs(v)
    return np.sum(_weighted(np.abs(u - v) / np.where(sizes == 0, 1, sizes), w), axis=-1)


def _jensenshannon(p: Array, q: Array, base: Any = None) -> Array:
    p, q = (x / np.sum(x, axis=-1, keepdims=True) for x in (p, q))
    total = np.sum(sc.rel_entr(p, (p + q) / 2) + sc.rel_entr(q, (p + q) / 2), axis=-1)
    return _root(total / 2 if base is None else total / 2 / np.log(base), p - q)


# Each measures along the last axis, and broadcasts over the others.
METRICS: dict[str, Callable[..., Array]] = {
    "euclidean": lambda u, v, w=None: _minkowski(u, v, 2, w),
    "cityblock": lambda u, v, w=None: _minkowski(u, v, 1, w),
    "chebyshev": lambda u, v, w=None: _minkowski(u, v, math.inf, w),
    "minkowski": _minkowski,
    "sqeuclidean": _sqeuclidean,
    "seuclidean": lambda u, v, V: _minkowski(u, v, 2, 1 / array(V)),
    "mahalanobis": _mahalanobis,
    "cosine": _cosine,
    "correlation": _correlation,
    "canberra": _canberra,
    "braycurtis": lambda u, v, w=None: _minkowski(u, v, 1, w) / _minkowski(u, -v, 1, w),
    "jensenshannon": _jensenshannon,
}


def _measured(u: Array, v: Array, metric: Any, points: list[Array], options: Any) -> Array:
    if callable(metric):
        u, v = np.broadcast_arrays(u, v)
        pairs = zip(u.reshape(-1, u.shape[-1]), v.reshape(-1, v.shape[-1]))
        return double([metric(x, y, **options) for x, y in pairs]).reshape(u.shape[:-1])
    metric = metric.lower()
    if metric not in METRICS:
        unsupported(DISTANCE, f"metric={metric!r}", f"use one of {', '.join(METRICS)}.")
    for keyword in options.keys() - inspect.signature(METRICS[metric]).parameters.keys():
        unsupported(f"{DISTANCE}.{metric}", f"`{keyword}=`")
    if metric == "seuclidean" and options.get("V") is None:
        options["V"] = np.var(np.concatenate(points), axis=0, ddof=1)
    if metric == "mahalanobis" and options.get("VI") is None:
        options["VI"] = np.linalg.inv(np.atleast_2d(np.cov(np.concatenate(points).T)))
    return METRICS[metric](u, v, **options)


def _is_better_by_products(points: list[Array], metric: Any, options: Any) -> bool:
    """With few coordinates all the differences take little memory, and the compiler fuses them."""
    if points[0].shape[1] <= 8 or options:
        return False
    if metric == "euclidean":  # only the differences tell whether a distance of 0 stays 0
        return not _has_curvature(*points)
    return metric in ("sqeuclidean", "cosine")


def _by_products(a: Array, b: Array, metric: str) -> Array:
    if metric == "cosine":
        return (
            squared_distances(*(x / np.linalg.norm(x, axis=1, keepdims=True) for x in (a, b))) / 2
        )
    squares = squared_distances(a, b)
    return np.where(squares == 0, 0, np.sqrt(squares)) if metric == "euclidean" else squares


def _points(*sets: Any) -> list[Array]:
    points = [double(x) for x in sets]
    if any(x.ndim != 2 or x.shape[1] != points[0].shape[1] for x in points):
        raise ValueError("the points must be 2-dimensional arrays with the same number of columns")
    return points


@replaces(DISTANCE)
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", **options: Any) -> Array:
    a, b = points = _points(XA, XB)
    if _is_better_by_products(points, metric, options):
        return _by_products(a, b, metric)
    return _measured(a[:, None], b[None], metric, points, options)


@replaces(DISTANCE)
def pdist(X: Any, metric: Any = "euclidean", **options: Any) -> Array:
    (x,) = points = _points(X)
    first, second = np.triu_indices(len(x), 1)
    if _is_better_by_products(points, metric, options):
        return _by_products(x, x, metric)[first, second]
    return _measured(gather(x, first), gather(x, second), metric, points, options)


@replaces(DISTANCE)
def squareform(X: Any, force: str = "no", checks: bool = True) -> Array:
    x = array(X)
    if x.ndim not in {"no": (1, 2), "tomatrix": (1,), "tovector": (2,)}[force.lower()]:
        raise ValueError(f"an array with {x.ndim} axes does not fit force={force!r}")
    if x.ndim == 2:
        if checks:
            checked_by(
                functools.partial(scipy.spatial.distance.is_valid_dm, throw=True, name="X"), x
            )
        return x[np.triu_indices(len(x), 1)]
    places = scipy.spatial.distance.squareform(np.arange(1, len(x) + 1))
    return gather(np.pad(x, (1, 0)), places)


@replaces("scipy.spatial")
def distance_matrix(x: Any, y: Any, p: Any = 2, threshold: int = 1_000_000) -> Array:
    return cdist(x, y, "minkowski", p=p)


@replaces("scipy.spatial")
def minkowski_distance(x: Any, y: Any, p: Any = 2) -> Array:
    return _minkowski(double(x), double(y), p)[()]


@replaces("scipy.spatial")
def minkowski_distance_p(x: Any, y: Any, p: Any = 2) -> Array:
    gaps = np.abs(double(x) - double(y))
    return np.max(gaps, axis=-1) if p >= math.inf else np.sum(gaps**p, axis=-1)


@replaces("scipy.spatial", "KDTree.query")
def _nearest(
    self: Any,
    x: Any,
    k: Any = 1,
    eps: float = 0.0,
    p: float = 2.0,
    distance_upper_bound: float = math.inf,
    workers: int = 1,
) -> tuple[Array, Array]:
    """The tree finds the neighbours, whose distances are then measured again."""
    if self.boxsize is not None:
        unsupported("scipy.spatial.KDTree", "`boxsize=`", "wrap the differences yourself.")

    def nearest(x: Array) -> Array:
        return np.asarray(scipy.spatial.cKDTree.query(self, x, k, eps, p, distance_upper_bound)[1])

    x = double(x)
    found = call_as_constant(nearest, (x,), {})
    neighbours = gather(self.data, np.minimum(found, self.n - 1))
    distances = _minkowski(x if found.ndim < x.ndim else x[..., None, :], neighbours, p)
    return np.where(found < self.n, distances, math.inf)[()], found[()]


def _between(metric: Callable[..., Array], u: Any, v: Any, /, *args: Any, **options: Any) -> Array:
    u, v = inexact(u), inexact(v)
    if u.ndim != 1 or v.ndim != 1:
        raise ValueError("Input vector should be 1-D.")
    for keyword in options.keys() - inspect.signature(metric).parameters.keys():
        unsupported(DISTANCE, f"`{keyword}=`")
    given = inspect.signature(metric).bind(u, v, *args, **options).arguments
    if given.get("w") is not None:
        reject(array(given["w"]) < 0, "Input weights should be all non-negative")
    if "p" in given:
        reject(given["p"] <= 0, "p must be greater than 0")
    return metric(u, v, *args, **options)[()]


for _name, _metric in METRICS.items():
    replaces(DISTANCE, _name)(functools.partial(_between, _metric))
