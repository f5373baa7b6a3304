"""Statistics of runs of rows, by doubling: a run of any length takes a logarithm of steps.

Differences of running sums would be shorter, but one large entry would spoil all later runs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradients.arithmetic import length
from gradients.arrays import Array

from ... import storage
from .numbering import taken
from .statistics import kurtosis, quantile, ratio, replaced, skewness, without_nan

State = tuple[Array, ...]


def by_row(flags: np.ndarray, like: Array) -> np.ndarray:
    return flags if like.ndim == 1 else flags[:, None]


class Ranges:
    """The runs of rows from each of `starts`, with these `lengths`."""

    def __init__(self, starts: np.ndarray, lengths: np.ndarray) -> None:
        self._starts, self._lengths = starts, lengths

    def _combined(self, combine: Callable[[State, State], State], rows: State, empty: Any) -> State:
        shape = (len(self._starts), *rows[0].shape[1:])
        found: State = tuple(np.full(shape, empty, rows[0].dtype) for _ in rows)
        places, size = self._starts, 1
        while True:  # entry i of `rows` covers the `size` rows from i
            if (uses := self._lengths & size > 0).any():
                at = np.where(uses, places, 0)
                more = tuple(replaced(taken(x, at), by_row(~uses, x), empty) for x in rows)
                found, places = combine(found, more), places + size * uses
            if 2 * size > self._lengths.max(initial=0):
                return found
            rows = combine(tuple(x[:-size] for x in rows), tuple(x[size:] for x in rows))
            size *= 2

    def _reduced(self, ufunc: np.ufunc, x: Array, empty: float) -> Array:
        combine = lambda a, b: (ufunc(a[0], b[0]),)
        return self._combined(combine, (without_nan(x, empty),), empty)[0]

    def count(self, x: Array) -> Array:
        running = np.cumsum(np.concatenate([np.zeros((1, *x.shape[1:]), bool), ~np.isnan(x)]), 0)
        return running[self._starts + self._lengths] - running[self._starts]

    def sum(self, x: Array) -> Array:
        return self._reduced(np.add, x, 0)

    def prod(self, x: Array) -> Array:
        return self._reduced(np.multiply, x, 1)

    def max(self, x: Array) -> Array:
        return replaced(self._reduced(np.maximum, x, -np.inf), self.count(x) == 0, np.nan)

    def min(self, x: Array) -> Array:
        return replaced(self._reduced(np.minimum, x, np.inf), self.count(x) == 0, np.nan)

    def mean(self, x: Array) -> Array:
        return ratio(self.sum(x), self.count(x))

    def var(self, x: Array, ddof: float = 1) -> Array:
        rows = (
            storage.converted(~np.isnan(x), x.dtype),
            without_nan(x, 0),
            np.zeros(x.shape, x.dtype),
        )
        count, _, squares = self._combined(_pooled, rows, 0)
        return ratio(squares, count - ddof)

    def std(self, x: Array, ddof: float = 1) -> Array:
        return length(self.var(x, ddof))

    def cov(self, x: Array, y: Array, ddof: float = 1) -> Array:
        """Both have their NaNs in the same places."""
        present = storage.converted(~np.isnan(x), x.dtype)
        rows = (present, without_nan(x, 0), without_nan(y, 0), np.zeros(x.shape, x.dtype))
        count, *_, products = self._combined(_pooled, rows, 0)
        return ratio(products, count - ddof)

    def median(self, x: Array) -> Array:
        return self.quantile(x, 0.5)

    def quantile(self, x: Array, q: Any, interpolation: str = "linear") -> Array:
        return self._side_by_side(x, lambda runs: quantile(runs, 0, q, interpolation))

    def skew(self, x: Array) -> Array:
        return self._side_by_side(x, lambda runs: skewness(runs, 0))

    def kurt(self, x: Array) -> Array:
        return self._side_by_side(x, lambda runs: kurtosis(runs, 0))

    def _side_by_side(self, x: Array, statistic: Callable[[Array], Array]) -> Array:
        """For what cannot be doubled: each run is a column, filled up with NaN."""
        steps = np.arange(max(self._lengths.max(initial=0), 1))[:, None]
        places = np.where(steps < self._lengths, self._starts + steps, len(x))
        runs = taken(np.concatenate([x, np.full((1, *x.shape[1:]), np.nan)]), places.ravel())
        return statistic(runs.reshape(len(steps), -1)).reshape(-1, *x.shape[1:])


def _pooled(a: State, b: State) -> State:
    """Of two samples together: the count, one or two means, and the deviations' summed product."""
    count, gaps = a[0] + b[0], [theirs - ours for ours, theirs in zip(a[1:-1], b[1:-1])]
    share = b[0] / np.maximum(count, 1)
    means = (mean + share * gap for mean, gap in zip(a[1:], gaps))
    return count, *means, a[-1] + b[-1] + a[0] * share * gaps[0] * gaps[-1]


def recurrence(factors: Array, terms: Array) -> Array:
    """`y[i] = factors[i] * y[i - 1] + terms[i]`, from 0."""
    size = 1
    while size < len(terms):
        terms = np.concatenate([terms[:size], factors[size:] * terms[:-size] + terms[size:]])
        factors = np.concatenate([factors[:size], factors[size:] * factors[:-size]])
        size *= 2
    return terms
