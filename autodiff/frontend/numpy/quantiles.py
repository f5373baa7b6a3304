"""Medians and quantiles: one or two entries of each sorted slice, read by their rank."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gradients import selection
from gradients.arrays import Array, is_complex, is_inexact

from ...core.tracer import peek
from ..dispatch.functions import implements
from ..dispatch.operands import array, operand
from .building_blocks import beside, dense, flattened, inexact, reject, shaped, stretched, unboxed
from .gathering import take_along_axis
from .moments import weights_for
from .nan_reductions import nan_where
from .rearranging import moveaxis
from .reducing import axes_of, mean, reduced_shape, typed
from .sorting import argsort

Position = Callable[[Array, Array], Array]  # from the count and q, a rank that starts at 0


def _plotting_position(alpha: float, beta: float) -> Position:
    """Hyndman and Fan's family of continuous methods."""
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


def _midpoint(rank: Array) -> Array:
    return (np.floor(rank) + np.ceil(rank)) / 2


BETWEEN_ENTRIES: dict[str, Position] = {
    "linear": lambda n, q: (n - 1) * q,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(0.5, 0.5),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
    "midpoint": lambda n, q: _midpoint((n - 1) * q),
    "averaged_inverted_cdf": lambda n, q: _midpoint(n * q) - 0.5,
}
ON_ENTRIES: dict[str, Position] = {
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "closest_observation": lambda n, q: np.rint(n * q) - 1,
}


class _Slices:
    """The slices of an array that are reduced, as rows, with the order that sorts each."""

    def __init__(self, a: Array, axis: Any, keepdims: bool, skips_nan: bool) -> None:
        self.axes, self.skips_nan = axes_of(axis, a.ndim), skips_nan and is_inexact(a)
        self.shape = reduced_shape(a.shape, self.axes, keepdims)
        self.rows = self.as_rows(a)
        self.order = argsort(self.rows, 1, "stable")  # NaN goes last
        self.count: Array = self.rows.shape[1]
        if self.skips_nan:
            self.count = np.sum(~np.isnan(self.rows), 1, keepdims=True)

    def as_rows(self, a: Array) -> Array:
        moved = moveaxis(a, self.axes, range(a.ndim - len(self.axes), a.ndim))
        return shaped(moved, (math.prod(self.shape), math.prod(a.shape[i] for i in self.axes)))

    def at(self, rank: Array) -> Array:
        """The entries of the given ranks: one column for each quantile."""
        rank = beside(selection.clip(rank, 0, np.maximum(self.count - 1, 0)), self.rows, np.intp)
        rank = rank if rank.ndim == 2 else shaped(rank, (1, rank.size))
        return take_along_axis(self.rows, take_along_axis(self.order, rank, 1), 1)

    def finished(self, columns: Array, q_shape: tuple[int, ...]) -> Array:
        if self.skips_nan:
            columns = nan_where(self.count == 0, columns, "All-NaN slice encountered")
        elif is_inexact(self.rows):
            numbers = peek(self.rows)
            if numbers is None or np.isnan(numbers).any():
                has_nan = np.isnan(self.rows).any(1, keepdims=True)
                columns = selection.where(has_nan, math.nan, columns)
        return unboxed(dense(shaped(columns.T, (*q_shape, *self.shape))))


def _median(skips_nan: bool) -> Callable[..., Array]:
    def median(
        a: Any,
        axis: Any = None,
        out: None = None,
        overwrite_input: bool = False,  # a permission, which need not be used
        keepdims: bool = False,
    ) -> Array:
        a = inexact(array(a))
        if not a.size:
            return mean(a, axis, keepdims=keepdims)
        slices = _Slices(a, axis, keepdims, skips_nan)
        middle = slices.at(slices.count // 2)
        if slices.skips_nan or slices.count % 2 == 0:
            middle = (slices.at((slices.count - 1) // 2) + middle) / 2
        return slices.finished(middle, ())

    return median


implements(np.median)(_median(skips_nan=False))
implements(np.nanmedian)(_median(skips_nan=True))


def _weighted_rank(slices: _Slices, weights: Array, q: Array) -> Array:
    reject(weights < 0, "Weights must be non-negative.")
    weights = selection.where(np.isnan(slices.rows), 0, slices.as_rows(weights))
    running = np.cumsum(take_along_axis(weights, slices.order, 1), 1, float)[:, None]
    shares = typed(running / running[..., -1:], q.dtype if is_inexact(q) else float)
    return np.sum((shares < q[:, None]) | (shares == 0), 2)


def _interpolated(slices: _Slices, rank: Array, dtype: np.dtype) -> Array:
    below = np.floor(rank)
    low, high = typed(slices.at(below), dtype), typed(slices.at(below + 1), dtype)
    return low + (high - low) * typed(rank - below, dtype)


def _quantile(whole: int, skips_nan: bool) -> Callable[..., Array]:
    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
        *,
        weights: Any = None,
    ) -> Array:
        a, q = array(a), operand(q)
        if is_complex(a):
            raise TypeError("a must be an array of real numbers")
        if method not in BETWEEN_ENTRIES | ON_ENTRIES:
            raise ValueError(f"{method!r} is not a valid method")
        if weights is not None and method != "inverted_cdf":
            raise ValueError("Only method 'inverted_cdf' supports weights.")
        reject((q < 0) | (q > whole) | (q != q), f"q must be in the range [0, {whole}]")
        fractions = flattened(beside(q / whole, a))
        slices = _Slices(a, axis, keepdims, skips_nan)
        if weights is not None:
            weights = stretched(weights_for(a, weights, axis), a.shape)
            columns = slices.at(_weighted_rank(slices, weights, fractions))
        elif method in ON_ENTRIES:
            columns = slices.at(ON_ENTRIES[method](slices.count, fractions))
        else:
            rank = BETWEEN_ENTRIES[method](slices.count, fractions)
            columns = _interpolated(slices, rank, np.result_type(a.dtype, q / whole))
        return slices.finished(columns, np.shape(q))

    return quantile


implements(np.quantile)(_quantile(1, skips_nan=False))
implements(np.nanquantile)(_quantile(1, skips_nan=True))
implements(np.percentile)(_quantile(100, skips_nan=False))
implements(np.nanpercentile)(_quantile(100, skips_nan=True))
