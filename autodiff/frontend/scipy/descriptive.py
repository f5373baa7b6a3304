"""The summary statistics of `scipy.stats`."""

from typing import Any, NamedTuple

import numpy as np
import scipy.special as sc

from gradients.arrays import Array
from gradients.kinks import with_derivative_of

from ..numpy.building_blocks import reject
from . import powers  # noqa: F401
from .calls import inexact, replaces

STATS = "scipy.stats"


def _count(a: Array, axis: int | None) -> int:
    return a.size if axis is None else a.shape[axis]


def _central(a: Array, order: int, axis: int | None) -> Array:
    return np.mean((a - np.mean(a, axis, keepdims=True)) ** order, axis)


@replaces(STATS, or_scipy=True)
def entropy(pk: Any, qk: Any = None, base: Any = None, axis: int | None = 0) -> Array:
    if base is not None:
        reject(base <= 0, "`base` must be a positive number or `None`.")
    given = np.broadcast_arrays(*(inexact(p) for p in (pk, qk) if p is not None))
    normalised = [p / np.sum(p, axis, keepdims=True) for p in given]
    total = np.sum((sc.entr if qk is None else sc.rel_entr)(*normalised), axis)
    return total if base is None else total / np.log(base).astype(total.dtype)


@replaces(STATS, or_scipy=True)
def zscore(a: Any, axis: int | None = 0, ddof: int = 0) -> Array:
    a = inexact(a)
    return (a - np.mean(a, axis, keepdims=True)) / np.std(a, axis, ddof=ddof, keepdims=True)


@replaces(STATS, or_scipy=True)
def gmean(a: Any, axis: int | None = 0, *, weights: Any = None) -> Array:
    return np.exp(np.average(np.log(inexact(a)), axis, weights))


@replaces(STATS, or_scipy=True)
def skew(a: Any, axis: int | None = 0, bias: bool = True) -> Array:
    a = inexact(a)
    result, n = _central(a, 3, axis) / _central(a, 2, axis) ** 1.5, _count(a, axis)
    return result if bias or n <= 2 else result * ((n * (n - 1)) ** 0.5 / (n - 2))


@replaces(STATS, or_scipy=True)
def kurtosis(a: Any, axis: int | None = 0, fisher: bool = True, bias: bool = True) -> Array:
    a = inexact(a)
    excess, n = _central(a, 4, axis) / _central(a, 2, axis) ** 2 - 3, _count(a, axis)
    if not bias and n > 3:
        excess = (n - 1) / ((n - 2) * (n - 3)) * ((n + 1) * excess + 6)
    return excess if fisher else excess + 3


class Correlation(NamedTuple):
    statistic: Array
    pvalue: Array

    @property
    def correlation(self) -> Array:
        return self.statistic


@replaces(STATS, or_scipy=True)
def pearsonr(x: Any, y: Any, *, axis: int | None = 0) -> Correlation:
    x, y = (
        a - np.mean(a, axis, keepdims=True) for a in np.broadcast_arrays(inexact(x), inexact(y))
    )
    r = np.sum(x * y, axis) / np.sqrt(np.sum(x * x, axis)) / np.sqrt(np.sum(y * y, axis))
    r, shape = with_derivative_of(np.clip(r, -1, 1), r), _count(x, axis) / 2 - 1
    return Correlation(r, 2 * sc.betainc(shape, shape, (1 - np.abs(r)) / 2) if shape else 1 + 0 * r)
