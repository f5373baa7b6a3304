"""Reductions, scans, sorting and statistics."""

import numpy as np

from gradients.arrays import namespace

from . import Sample, complex_, positive, real

MASK = np.array([[True, False, True], [False, True, True]])


def with_gaps(function):
    return lambda x: function(np.where(namespace(x).asarray(MASK), x, np.nan))


def zeroed(*shape):
    """Entries of which two in the first row, and one in the last, are zero."""
    x = real(*shape)
    x[0, :2] = x[-1, 1] = 0
    return x


SAMPLES = {
    "Prod": [
        Sample(lambda x: np.prod(x, (0, 2)), real(2, 3, 2)),
        Sample(lambda x: x.prod(1, keepdims=True), zeroed(3, 3)),
        Sample(np.prod, complex_(3)),
    ],
    "CumSum": [Sample(lambda x: np.cumsum(x, 1), real(2, 3))],
    "CumProd": [Sample(np.cumprod, complex_(2, 2))],
    "Recurrence": [Sample(lambda x: np.cumprod(x, 1), zeroed(3, 5))],
    "ArgMax": [Sample(lambda x: np.take(x, np.argmax(x)), real(2, 3))],
    "ArgMin": [Sample(lambda x: x * x.argmin(0).astype(x.dtype), real(2, 3))],
    "ArgSort": [Sample(lambda x: np.sort(x, 0), real(3, 2))],
    "SearchSorted": [
        Sample(
            lambda a, v: np.take(a, np.searchsorted(np.sort(a), v), mode="clip"), real(4), real(3)
        )
    ],
    "np.sum": [Sample(lambda x: np.sum(x, 1, initial=x[0, 0], where=x > 0), real(2, 3))],
    "np.mean": [Sample(lambda x: np.mean(x, 0, where=MASK), real(2, 3))],
    "np.max": [Sample(lambda x: (np.max(x, 0, initial=0.1, where=MASK), np.ptp(x)), real(2, 3))],
    "np.var": [Sample(lambda x: np.var(x, 1, ddof=1), complex_(2, 3))],
    "WithDerivativeOf": [Sample(lambda x: np.std(x, 0, ddof=1), real(3, 2))],
    "np.std": [Sample(lambda x: (x.std(), np.std(x, 1, where=MASK)), real(2, 3))],
    "np.average": [Sample(lambda x, w: np.average(x, 1, w, True), real(2, 3), positive(3))],
    "np.cov": [Sample(lambda x, w: np.cov(x, aweights=w), complex_(2, 4), positive(4))],
    "np.corrcoef": [Sample(np.corrcoef, real(5), real(5))],
    "np.cumulative_sum": [
        Sample(
            lambda x: (np.cumulative_sum(x, include_initial=True), np.cumulative_prod(x)), real(3)
        )
    ],
    "np.diff": [Sample(lambda x: (np.diff(x, 2, prepend=x[0, 0]), np.ediff1d(x)), real(2, 3))],
    "np.gradient": [
        Sample(lambda f, h: np.gradient(f, h[0], h.cumsum(), edge_order=2), real(3, 4), positive(4))
    ],
    "np.trapezoid": [Sample(np.trapezoid, real(2, 3), real(3))],
    "np.unwrap": [Sample(lambda p: np.unwrap(3 * p), real(6))],
    "np.nansum": [Sample(with_gaps(lambda x: (np.nansum(x), np.nanprod(x, 1))), real(2, 3))],
    "np.nancumsum": [Sample(with_gaps(lambda x: (np.nancumsum(x), np.nancumprod(x))), real(2, 3))],
    "np.nanmax": [Sample(with_gaps(lambda x: (np.nanmax(x), np.nanmin(x, 0))), real(2, 3))],
    "np.nanmean": [Sample(with_gaps(lambda x: np.nanmean(x, 1)), real(2, 3))],
    "np.nanstd": [Sample(with_gaps(lambda x: (np.nanvar(x, 1), np.nanstd(x, ddof=1))), real(2, 3))],
    "np.nanmedian": [Sample(with_gaps(lambda x: np.nanmedian(x, 0)), real(2, 3))],
    "np.nanquantile": [Sample(with_gaps(lambda x: np.nanpercentile(x, 30, 1)), real(2, 3))],
    "np.median": [Sample(lambda x: (np.median(x), np.median(x, 1)), real(2, 3))],
    "np.quantile": [
        Sample(lambda x, q: np.quantile(x, q, 1), real(2, 4), real(2, low=0.1, high=0.9)),
        Sample(lambda x: np.percentile(x, 40, method="nearest"), real(5)),
    ],
    "np.partition": [Sample(lambda x: np.partition(x, 2), real(2, 5))],
    "np.sort_complex": [Sample(np.sort_complex, complex_(3))],
    "np.unique": [Sample(lambda x: np.unique(x[[2, 0, 2, 1]], return_counts=True), real(3))],
    "np.union1d": [
        Sample(lambda x: (np.union1d(x[:2], x[1:]), np.setxor1d(x[:2], x[1:])), real(3))
    ],
    "np.intersect1d": [Sample(lambda x: np.intersect1d(x[:3], x[1:]), real(4))],
    "np.trim_zeros": [Sample(lambda x: np.trim_zeros(np.pad(x, 1)), real(3), branches=True)],
    "np.bincount": [Sample(lambda w: np.bincount([2, 0, 2], w, 4), real(3))],
    "np.histogram": [Sample(lambda x, w: np.histogram(x, 3, None, True, w), real(7), positive(7))],
    "np.histogram2d": [
        Sample(
            lambda x, w: np.histogram2d(*x, 2, [(-2, 2), (-1, 1)], weights=w), real(2, 6), real(6)
        )
    ],
    "np.interp": [
        Sample(lambda x, h, f: np.interp(x, np.cumsum(h) - 2, f), real(6), positive(3), real(3))
    ],
    "np.add.reduceat": [Sample(lambda x: np.add.reduceat(x, [0, 3, 1], 1), real(2, 5))],
    "np.logaddexp.reduce": [Sample(np.logaddexp.reduce, real(3, 2))],
    "np.logaddexp.accumulate": [Sample(np.logaddexp.accumulate, real(3))],
    "RecordHolders": [Sample(np.maximum.accumulate, real(4, 2))],
    "np.subtract.outer": [Sample(np.subtract.outer, real(2), real(3))],
}
