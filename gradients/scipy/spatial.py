"""Squared distances between two sets of points, without an array of all their differences."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import distance

from ..arrays import Array
from ..op import general


def _centred(a: Array, b: Array) -> tuple[Array, Array]:
    """The rules subtract products, which would cancel for points far from the origin."""
    centre = np.sum(a, axis=0) / max(len(a), 1)
    return a - centre, b - centre


def _vjp(g: Array, a: Array, b: Array, wanted: Sequence[bool]) -> list[Array]:
    a, b = _centred(a, b)
    return [
        2 * (np.sum(weights, axis=1, keepdims=True) * x - weights @ others) if want else None
        for weights, x, others, want in ((g, a, b, wanted[0]), (g.mT, b, a, wanted[1]))
    ]


def _jvp(tangents: Sequence[Array], a: Array, b: Array) -> Array:
    (da, db), (a, b) = tangents, _centred(a, b)
    by_a = 0 if da is None else np.sum(a * da, axis=1, keepdims=True) - da @ b.mT
    return 2 * (by_a + (0 if db is None else np.sum(b * db, axis=1) - a @ db.mT))


squared_distances = general(
    "SquaredDistances", lambda a, b: distance.cdist(a, b, "sqeuclidean"), joint=_vjp, jvp=_jvp
)
