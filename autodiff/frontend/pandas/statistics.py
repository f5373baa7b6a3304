"""pandas' statistics on arrays: they skip NaN, and give NaN without a warning for too little."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradients.arithmetic import length
from gradients.arrays import Array, is_inexact

from ... import storage
from ...core.tracer import peek
from ..numpy.building_blocks import unboxed
from .columns import FLOAT

Axis = int | None


def inexact(x: Array) -> Array:
    return x if is_inexact(x) else storage.converted(x, FLOAT)


def replaced(x: Array, where: Array, value: Any) -> Array:
    """`x` with `value` in some places. Often there are none, and then nothing is recorded."""
    known = peek(where)
    return x if known is not None and not np.any(known) else unboxed(np.where(where, value, x))


def without_nan(x: Array, value: float) -> Array:
    return replaced(x, np.isnan(x), value) if is_inexact(x) else x


def count(x: Array, axis: Axis) -> Array:
    return np.sum(~np.isnan(x), axis)


def ratio(total: Array, number: Array) -> Array:
    """NaN unless `number` is positive."""
    divisor = storage.converted(np.where(number > 0, number, 1), total.real.dtype)
    return replaced(total / divisor, number <= 0, np.nan)


def total(x: Array, axis: Axis, min_count: int = 0) -> Array:
    found = np.sum(without_nan(x, 0), axis)
    return replaced(found, count(x, axis) < min_count, np.nan) if min_count else found


def product(x: Array, axis: Axis, min_count: int = 0) -> Array:
    found = np.prod(without_nan(x, 1), axis)
    return replaced(found, count(x, axis) < min_count, np.nan) if min_count else found


def mean(x: Array, axis: Axis) -> Array:
    return ratio(total(inexact(x), axis), count(x, axis))


def deviations(x: Array, axis: Axis) -> Array:
    """From the mean, and 0 where an entry is missing."""
    centre = mean(x, axis)
    return replaced(x - (np.expand_dims(centre, 1) if axis == 1 else centre), np.isnan(x), 0)


def variance(x: Array, axis: Axis, ddof: float = 1) -> Array:
    d = deviations(x, axis)
    squares = np.real(d * np.conj(d)) if d.dtype.kind == "c" else d * d
    return ratio(np.sum(squares, axis), count(x, axis) - ddof)


def deviation(x: Array, axis: Axis, ddof: float = 1) -> Array:
    return length(variance(x, axis, ddof))


def error_of_mean(x: Array, axis: Axis, ddof: float = 1) -> Array:
    return length(ratio(variance(x, axis, ddof), count(x, axis)))


def _moments(x: Array, axis: Axis, power: int) -> tuple[Array, Array, Array]:
    """The count, the standardised moment, and where there is no spread to standardise by."""
    d, n = deviations(x, axis), count(x, axis)
    second = ratio(np.sum(d * d, axis), n)
    is_flat = second <= (np.finfo(d.dtype).eps * np.max(np.abs(without_nan(x, 0)), axis)) ** 2
    return (
        n,
        ratio(np.sum(d**power, axis), n) / replaced(second, is_flat, 1) ** (power / 2),
        is_flat,
    )


def skewness(x: Array, axis: Axis) -> Array:
    n, third, is_flat = _moments(x, axis, 3)
    return ratio(replaced(third * np.sqrt(n * (n - 1.0)), is_flat, 0), n - 2)


def kurtosis(x: Array, axis: Axis) -> Array:
    n, fourth, is_flat = _moments(x, axis, 4)
    excess = replaced((n - 1) * ((n + 1) * fourth - 3 * (n - 1)), is_flat, 0)
    return ratio(excess, np.maximum(n - 2, 0) * (n - 3))


def _extreme(reduce: Callable[..., Array], loser: float) -> Callable[[Array, Axis], Array]:
    def extreme(x: Array, axis: Axis) -> Array:
        if not is_inexact(x):
            return reduce(x, axis)
        return replaced(reduce(without_nan(x, loser), axis), count(x, axis) == 0, np.nan)

    return extreme


largest, smallest = _extreme(np.max, -np.inf), _extreme(np.min, np.inf)


def quantile(x: Array, axis: Axis, q: Any = 0.5, interpolation: Any = "linear") -> Array:
    is_empty = count(x, axis) == 0
    x = replaced(inexact(x), np.expand_dims(is_empty, 1) if axis == 1 else is_empty, 0)
    return replaced(np.nanquantile(x, q, axis, method=interpolation), is_empty, np.nan)


def covariances(x: Array, ddof: float, min_periods: int, correlates: bool) -> Array:
    """Of each pair of columns, over the rows in which both are present."""
    d, present = deviations(x, 0), storage.converted(~np.isnan(x), FLOAT)
    n, sums = present.T @ present, d.T @ present
    means = sums / np.maximum(n, 1)
    products = d.T @ d - means * sums.T
    if correlates:
        squares = (d * d).T @ present - means * sums
        both = squares * squares.T
        is_flat = ~(both > 0) | (n < 2)
        found = replaced(products / np.sqrt(replaced(both, is_flat, 1)), is_flat, np.nan)
    else:
        found = ratio(products, n - ddof)
    return replaced(found, n < min_periods, np.nan)
