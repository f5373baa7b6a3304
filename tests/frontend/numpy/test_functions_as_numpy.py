"""Calls with every keyword, each against NumPy itself: values, types, sharing and derivatives."""

import warnings

import numpy as np
import optree
import pytest
from samples import complex_, positive, real

import autodiff as ad
from autodiff.core.tracer import Tracer
from autodiff.storage import is_scalar

ARRAYS = {
    "a": real(3, 4),
    "b": real(3, 4),
    "t": real(2, 3, 4),
    "v": real(4),
    "w": positive(4),
    "u": real(9),
    "z": complex_(3, 4),
    "e": real(0, 3),
}
MASK = np.array([[1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 1, 0]], bool)
NAMES = {
    "np": np,
    "m": MASK,
    "gaps": np.where(MASK, 0, np.nan).astype("float32"),
    "windows": np.lib.stride_tricks.sliding_window_view,
}
QUANTILE_METHODS = [
    *("linear", "lower", "higher", "nearest", "midpoint", "hazen", "weibull", "inverted_cdf"),
    *("averaged_inverted_cdf", "interpolated_inverted_cdf", "closest_observation"),
    *("median_unbiased", "normal_unbiased"),
]
PAD_MODES = [
    *("constant", "edge", "wrap", "reflect", "symmetric", "linear_ramp"),
    *("maximum", "minimum", "mean", "median"),
]
BINARY_UFUNCS = ["add", "multiply", "maximum", "fmin", "logaddexp", "hypot", "subtract", "divide"]


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


REARRANGING = lines("""
    a.reshape(2, -1), a.reshape((4, 3), order="F"), a.T.reshape(-1), a.T.reshape(2, 6, order="A")
    a.reshape(-1, copy=True), v[0].reshape(1, 1), v[:1].reshape(()), e.reshape(3, 0)
    a.ravel(), a.T.ravel(), a.T.ravel("K"), a.ravel("F"), u[::2].ravel(), a[::-1].ravel("K")
    a.flatten(), a.flatten("F"), a.T.flatten("A"), v[0].ravel(), v[0].flatten()
    np.expand_dims(a.T, 1), np.expand_dims(v[0], 0), np.expand_dims(a, [0, 3])
    a[:1].squeeze(), a[:1, :1].squeeze(), np.squeeze(t[:1, :1], 1), np.squeeze(a), v[0].squeeze()
    np.atleast_1d(v[0], v, 2.0), np.atleast_2d(v), np.atleast_3d(v[0], v, a, t)
    a.transpose(), t.transpose(1, 0, 2), t.transpose((2, 0, 1)), t.mT, t.swapaxes(0, -1), v[0].T
    [np.rollaxis(t, axis, start) for axis in range(3) for start in range(-3, 4)]
    np.moveaxis(t, (0, 1), (-1, 0)), np.flip(t, (0, -1)), np.flip(v[0])
    [np.rot90(t, k, (2, 0)) for k in range(-1, 5)]
    np.roll(a, 5), np.roll(a, (1, -2), (0, 1)), np.roll(a, (1, 1), 1), np.roll(e, 1)
    np.broadcast_to(v, (2, 4)), windows(a, 2, 1), windows(u, (2, 3), (0, 0)), windows(u, 8)
    np.lib.stride_tricks.as_strided(a.T, (2, 3, 2), (a.itemsize, *a.strides), writeable=False)
    [x * i for (i, _), x in np.ndenumerate(a[:2, :2])]
    z.real, z.imag, a.real, a.imag, z.conj(), a.conj(), np.conj(a)
    a.astype(a.dtype, copy=False), a.astype("c16"), a.T.astype(a.dtype, "C"), (3 * a).astype(int)
    a[:, ::2].astype(a.dtype), a.T.copy(), np.copy(a.T), np.copy(v[0]), v[0].copy()
    a.view(), a.view(np.ndarray), z.view(a.dtype).copy(), a.view(z.dtype).copy()
    np.diagonal(t, -1, 2, 0), a.diagonal(5), np.diag(a, 1), np.diag(v, 2), np.diagflat([v, w], -1)
    np.trace(t, 1, 1, 2), a.trace(), np.trace(a, dtype=complex), np.tril(v), np.triu(t, -1)
""")
JOINING = lines("""
    np.concatenate([a, b], None), np.concatenate([v, [1, 2]]), np.concatenate(t, 1)
    np.concatenate([v]), np.concatenate([v, w], dtype=complex), np.stack(a, 1), np.stack([v[0], 2])
    np.hstack([v[0], v, 1.0]), np.hstack([a, b]), np.vstack([v, a]), np.column_stack([v, a.T])
    np.block([v, 1, w[0]]), np.block([[a], [v]]), np.block([[[v[0]]]]), np.block(a)
    np.pad([v[0], 1], 1), np.rot90([v, w]), np.real([z[0, 0], 1])
    np.append(v, 1), np.append([], v[0]), np.append(a, [v], 0)
    np.insert(v, 1, 5), np.insert(a, 2, v, 0), np.insert(a, 1, v[:3], 1), np.insert(v, 4, w)
    np.insert(a, [1], b[:, :2], 1), np.insert(u, slice(1, 5), v), np.insert(v, [-1, 0, 0], w[0])
    np.insert(v, [], 1), np.insert(a, 3, 0.5)
    np.delete(v, -1), np.delete(a, slice(1, None, 2), 1), np.delete(a, m[0], 1), np.delete(v, [])
    np.delete(v, v.argmax()), np.delete(a, (0, 5))
    np.split(u, 3), np.split(u, [5, 2, 20]), np.array_split(a, 6, -1), np.hsplit(v, 2)
    np.tile(v, 1), np.tile(a, 2), np.tile(v[0], 3), np.tile(v[:1], (2, 0)), np.tile(a.T, (1, 1))
    np.repeat(a, 1), np.repeat(v[0], 3), a.repeat([2], 0), np.repeat(a, [1, 0, 3, 1], -1)
    np.resize(a, 5), np.resize(v, (3, 3)), np.resize(e, 2), np.resize(v, 0)
    np.take(a, 5), a.take(1, 1), a.take([[0], [2]], 1), np.take(v, [-9, 9], mode="clip")
    np.take(v, []), np.take(v, m), np.take(v, np.int32(1))
    np.take_along_axis(a, b.argsort(0), 0), np.take_along_axis(a, np.array([7, 1]), None)
    np.take_along_axis(a[:1], np.array([[0], [3]]), 1)
    np.compress(v > 0, a, 1), np.compress([0, 1, 1], a), np.extract(a > 0, b)
    np.choose(m * 1, [a, 2]), np.choose([3, -1, 0, 1], a, mode="wrap"), np.choose(1, v)
""")
CHOOSING = lines("""
    np.where(a, 1, b), np.where(a > 0), np.where(v[0] > 0, v[1], 2), np.where(m, [1, 2, 3, 4], a)
    np.clip(a, -1, 1), np.clip(a, None, v), np.clip(a, min=0), a.clip(0), a.clip(max=1), a.clip()
    np.clip(v[0], 0, 1), np.clip(1, v, w + 2), np.clip(a, 1, -1), np.clip(np.arange(4), w, None)
    np.ones(4).clip(v, 1.5), np.pad(a.T, 1).strides, np.sort(a.T).strides
    np.select([a > 1, m], [1, v], w[0]), np.select([v[0] > 0], [v[1]])
    np.piecewise(a, [a < -1, a > 1], [lambda x, k: k * x, 2, lambda x, k: x * x], 3)
    np.piecewise(v, v > 0, [np.exp]), np.piecewise(v[0], [v[0] > 0, v[0] <= 0], [np.exp, np.sin])
    np.nan_to_num(a + gaps, nan=v[0]), np.nan_to_num(v[0]), np.nan_to_num(z + gaps)
    np.nan_to_num(np.where(m, a, -np.inf), neginf=-3), np.nan_to_num(a, copy=False)
    np.zeros_like(a.T), np.ones_like(v[0]), np.zeros_like(a, int, shape=2), np.full_like(a, v)
    np.full_like(a, 2.5, int), np.ones_like(a.T, order="C")
    np.linspace(v[0], 1), np.linspace(0, v, 3, False, True), np.linspace(v, z, 2, axis=-1)
    np.linspace(v[0], v[1], 1), np.linspace(v[0], 1, 0), np.linspace(v[0], 9, 4, dtype=int)
    np.logspace(0, 1, 3, base=w), np.logspace(v, 1, 2, False, 2, axis=1)
    np.geomspace(w[0], 9, 4), np.geomspace(-w, -1, 3, False), np.geomspace(z[0], 1j, 3, axis=1)
    np.meshgrid(v), np.meshgrid(v, [1, 2], a, indexing="ij"), np.meshgrid(v, u, sparse=True)
    np.meshgrid(v, u, sparse=True, copy=False)
    np.apply_along_axis(np.sum, 1, t), np.apply_along_axis(lambda x, k: x[:k], 0, a, k=2)
    np.apply_along_axis(np.max, 0, v)
""")
REDUCING = lines("""
    a.sum((1, 0), keepdims=True), np.sum(v[0], 0), np.sum(a, dtype=complex), e.sum(0), a.sum(())
    np.sum(a, 1, where=m[0], initial=2), np.sum(a > 0, dtype="int8"), np.sum(3 * a, dtype=int)
    np.prod(a, 0, where=m, initial=v[0]), e.prod(0), np.prod(v[0]), t.prod((0, -1), keepdims=True)
    np.mean(a, 1, where=m, keepdims=True), a.mean(dtype=complex), np.mean(z, where=m)
    np.max(e, 0, initial=v[0]), a.min(1, initial=9, where=m), np.ptp(a, 0, keepdims=True)
    np.any(a > 1, 0, where=m), (a > 0).all(where=m), np.count_nonzero(a * m, 0)
    a.var(0, ddof=1), np.var(z), a.std(1, keepdims=True), np.std(a, correction=1), t.std((0, 2))
    np.var(a, 1, mean=b[:, :1]), np.std(a, 1, ddof=1, where=m), np.var(a, dtype=float)
    np.average(a), np.average(a, 0, returned=True), np.average(a, weights=abs(b), keepdims=True)
    np.average(t, (2, 1), abs(a.T)), np.average([1, 2, 3, 4], weights=w, returned=True)
    np.cov(v), np.cov(a, rowvar=False), np.cov(v, w, bias=True), np.cov(a, b, ddof=2), np.cov(z)
    np.cov(a, fweights=[1, 2, 3, 1], aweights=w), np.cov(v, w, False), np.cov(a, dtype=a.dtype)
    np.corrcoef(a), np.corrcoef(a, b, rowvar=False), np.corrcoef(v), np.corrcoef(z)
    a.cumsum(), np.cumsum(v[0]), a.cumprod(-1), np.cumsum(a, 0, complex), e.cumprod(0)
    np.cumulative_prod(a, axis=1, include_initial=True)
    np.diff(a, 0), np.diff(a, 5), np.diff(a, axis=0, prepend=0, append=b), np.diff(a > 0)
    np.ediff1d(a, v[0], [1, 2]), np.ediff1d(v[:1])
    np.gradient(a), np.gradient(u, w[0]), np.gradient(v, [0, 1, 3, 7]), np.gradient(v[:2])
    np.gradient(t, 2, w.cumsum(), axis=(1, 2), edge_order=2), np.gradient(np.arange(4), w[0])
    np.trapezoid(a), np.trapezoid(a, b, axis=0), np.trapezoid(t, dx=w[0], axis=1)
    np.trapezoid([1, 2, 3, 4], v), np.trapezoid(v, a)
    np.unwrap(4 * a, axis=0), np.unwrap(4 * u, 5), np.unwrap(u, period=w[0])
    np.nansum(a + gaps, 1, initial=1), np.nanprod(a + gaps, where=m[0]), np.nancumsum(a + gaps, 0)
    np.nanmax(a + gaps, 1, keepdims=True), np.nanmin(a + gaps, initial=0)
    np.nanmax(a.T + gaps[1:, 3, None, None], 0)
    np.nanmean(a + gaps, 0), np.nanmean((a + gaps)[1:], 0), np.nanmean(a + gaps, where=m[0])
    np.nanvar(a + gaps, 0, ddof=1), np.nanstd(a + gaps, 0), np.nanstd(z + gaps, keepdims=True)
    np.nanargmax(a + gaps, 0), np.nanargmin(a + gaps)
""")
ORDERING = lines("""
    a.argmax(), a.argmin(-1), np.argmax(a, keepdims=True), a.argmax(0, keepdims=True), v[0].argmax()
    np.sort(a, None), np.sort(t, 1), np.sort(a, stable=True), np.sort(z), np.sort(a + gaps)
    np.sort(e)
    np.argsort(-a, 0, "stable"), np.partition(u, (2, 6)), np.partition(a, 1, 0), u.argpartition(3)
    np.searchsorted(np.sort(u), a, "right"), u.searchsorted(0, sorter=u.argsort()), np.lexsort(a)
    np.digitize(a, [-1, 0, 1]), np.digitize(a, [1, 0, -1], True), np.digitize([0.0], np.sort(v))
    np.median(u), np.median(t, (0, 2), keepdims=True), np.median(a + gaps[0], 0), np.median(v[0])
    np.nanmedian(a + gaps), np.nanmedian((a + gaps)[1:], 0), np.median(z, 0)
    np.quantile(t, [[0.1], [0.7]], 1, keepdims=True), np.percentile(a, 100), np.quantile(u, 0)
    np.quantile(a + gaps[0], 0.3, 0), np.percentile(np.arange(9), 20 * w), np.quantile(u, 1)
    np.quantile(a, [0.01, 0.4, 1], 1, method="inverted_cdf", weights=[0, 3, 1, 2])
    np.nanquantile(a + gaps, [0.4], method="inverted_cdf", weights=abs(b))
    np.unique(a[[0, 1, 0]], True, True, True), np.unique(a[[2, 0, 2]], axis=0), np.unique(a + gaps)
    np.unique_counts(v[[0, 0, 1]]), np.unique_all(a), np.unique_inverse(v), np.unique_values(v[:1])
    np.union1d(v, [5, 6]), np.intersect1d(a, a[1], False, True), np.setdiff1d(a, a[0])
    np.setdiff1d(u, u[:3], True), np.setxor1d(u[:5], u[3:]), np.isin(a, a[0]), np.argwhere(a > 0)
    np.trim_zeros(v * [0, 1, 1, 0], "f"), np.trim_zeros(v * 0), np.flatnonzero(a * m)
    np.bincount([1, 1, 0, 4], v), np.bincount(v > 0, w, minlength=3)
    np.histogram(u), np.histogram(a, [-1, 0, 2], weights=b)
    np.histogram(u, "sturges", density=True)
    np.histogram(u, 3, (-1, 1), True, u * u), np.histogram(v[:1], 3), np.histogram_bin_edges(u, 2)
    np.histogram(np.arange(4), 2, weights=z[0]), np.histogram([0.1, 0.2], np.sort(u), density=True)
    np.histogramdd(a.T, (2, 1, 2), weights=w), np.histogramdd([v, w], 2, density=True)
    np.histogram2d(v, w, [-2, 0, 1, 2]), np.histogram2d(v, w, (2, 3), weights=w)
    np.interp(a, [-1, 0, 1, 1.5], w), np.interp(0.3, np.sort(u), u), np.interp(v, [0], w[:1])
    np.interp(u, [-1, 1], v[:2], w[0], 3), np.interp(3 * u, w, z[0], period=3)
    np.interp([0, 1, 2, np.inf], [0, 1, 2, 2], v)
""")
FORMULAS = lines("""
    np.radians(v[0]), np.rad2deg(a), np.fabs(a), np.float_power(w, 2), np.heaviside(a * m, 0.5)
    np.modf(a), np.frexp(a), np.ldexp(a, 2), divmod(a, w), np.divmod(7, w), np.sign(z * m)
    np.angle(z), np.angle(a), a.round(2), np.around(9 * z, -1), np.round(v[0]), round(v[0], 1)
    np.i0(2 * v), np.i0(a), np.real_if_close(z), np.real_if_close(a)
    np.emath.sqrt(w), np.emath.arccos(a), np.emath.logn(w + 2, a), np.emath.power(a, -2)
    np.isclose(a, b, atol=1), np.isclose(a + gaps, a + gaps, equal_nan=True), np.allclose(a, 1)
    np.array_equal(a, a), np.array_equal(a, v), np.array_equiv(a, v), np.array_equiv(a, u)
    np.iscomplex(z), np.isreal(a), np.isposinf(a), np.isneginf(a), np.iscomplexobj(z)
    np.shape(a), np.ndim(v[0]), np.size(a, 1), np.shape([v, w]), np.triu_indices_from(a)
    np.shares_memory(a, a[0]), np.shares_memory(a[0], a[1]), np.may_share_memory(a, a.copy())
    np.result_type(a, 1j).char, np.can_cast(a, "f4"), np.array2string(v), a[1:].base is a
    a.T.strides, a.nbytes, a.T.flags.f_contiguous, np.diag(a).flags.writeable, a.device, a.base
    np.polyval([1, 2, 3], a), np.polyval(v, 2), np.polyval(v, [1.0, 2.0]), np.polyval(a, v)
    np.polyadd(v, 1), np.polymul(v, [0, 1, 2]), np.polydiv(u, [2, 1, 1]), np.polydiv(v[:2], w)
    np.polydiv(v, 2), np.polyder(v, 5), np.polyint(v), np.polyint(v, 2, 3), np.poly(z[0])
    np.poly(a[:, :3]), np.vander(v, 2, True), np.vander(v, 0), np.sort_complex(np.roots(v))
    np.polyfit(v, a.T, 1, full=True)[:4], np.polyfit(u, u**3, 1, cov=True)
    np.polyfit(v, a.T, 1, w=w, cov="unscaled")
    np.add(a, v, dtype=complex), np.multiply(a, 2.0, dtype=a.dtype), np.exp(a.T, order="C")
    a.flat[5], a.T.flat[2:9:3], a.flat[[[1], [-1]]], list(v.flat), np.sum(a.flat), a.flat[-1]
    np.logical_and.reduce(a > 0), np.logical_or.accumulate(a > 1, 1), np.less.outer(v, w)
    np.logical_xor.reduce(a > 0, 1), np.logical_or.reduce(a * m, None, where=~m)
    np.add.reduce(a, None, keepdims=True, where=m), np.logaddexp.reduce(t, (0, 2), keepdims=True)
    np.logaddexp.reduce(a, 1, where=m), np.hypot.reduce(v[:1]), np.subtract.reduce(a, initial=1)
    np.add.reduce([v, w]), np.multiply.outer(2, v), np.maximum.reduce([v, w, a[0]])
""")
WRITING = lines("""
    np.copyto(a, v), np.copyto(b[1:], 2, where=m[1:]), np.copyto(z, a)
    np.put(a.T, [0, 13], v, "wrap"), b.put(-1, v[0]), np.put(u, [[1, 1], [2, 3]], v[:3])
    np.putmask(a, m, v), np.putmask(b.T, a.T > 0, 0), np.place(z, m, v[:3])
    np.put_along_axis(a, b.argsort(1)[:, :2], v[:2], 1)
    np.put_along_axis(b, np.array([5]), 7, None)
    np.fill_diagonal(a, v[0]), np.fill_diagonal(t.reshape(8, 3), w, True), np.fill_diagonal(b.T, 0)
    np.fill_diagonal(t[:, :2, :2], v[:2]), a.fill(2), b.sort(0), u.partition(4), z.T.sort()
    a.T.flat.__setitem__(-2, v[0]), b.flat.__setitem__(m.ravel(), w), np.put(t, 7, v[1])
    setattr(a, "flat", v[:3]), setattr(z, "imag", v), setattr(b, "real", w), t.resize(4, 6)
    np.add.at(a, ([0, 0, 2], [1, 1, 3]), v[:3]), np.subtract.at(b.T, [1, 1], 2)
    np.add.at(u, 1, v[0])
    np.maximum.at(u, [0, 0, 3, 0], v), np.sin.at(a, [0, 0]), np.divide.at(b, (..., [1, 1]), w[:2])
    np.add.at(a, m, v[0]), np.add.at(t, (0, slice(1, 3)), v), np.add.at(u, (v > 0) * 1, w)
    np.sum(a, 0, None, v), np.cumsum(b, 1, out=b), np.clip(u, -1, 1, u)
    np.take(w, [1, 0, 0, 2], out=w)
    np.concatenate([v, w], out=u[1:]), np.round(a, 1, b), np.mean(t, 0, out=a), t.clip(0, 1, out=t)
    np.exp(a, out=b, where=m), np.modf(v, v, w), np.add.reduce(t, out=a)
    np.add.outer(v[:3], w, out=z)
    np.nan_to_num(np.add(a, gaps, out=a), copy=False), np.maximum.accumulate(u, out=u)
""")
CALLS = [
    *REARRANGING,
    *JOINING,
    *CHOOSING,
    *REDUCING,
    *ORDERING,
    *FORMULAS,
    *WRITING,
    *(
        f"np.quantile(u, np.r_[:19] / 18, method={m!r}), np.percentile(a, 37.5, 1, method={m!r}),"
        f" np.nanquantile(a + gaps, [0, 0.5, 0.8], 1, method={m!r})"
        for m in QUANTILE_METHODS
    ),
    *(
        f"np.pad(a, ((1, 0), (2, 3)), {m!r}), np.pad(v, (9, 14), {m!r}), np.pad(v[:1], 2, {m!r}),"
        f" np.pad(a, 0, {m!r})"
        for m in PAD_MODES
    ),
    'np.pad(v, (7, 9), "symmetric", reflect_type="odd")',
    'np.pad(a, 7, "reflect", reflect_type="odd")',
    'np.pad(a, 2, "mean", stat_length=(1, 9)), np.pad(a, 2, "linear_ramp", end_values=(v[0], 1))',
    "np.pad(a, [[1], [2]], constant_values=((1, 2), (3, 4))), np.pad(e, 1)",
    "np.pad(a, 1, lambda line, widths, axis, kwargs: line[:1].fill(line[2] * v[axis]))",
    *(
        f"np.{f}.reduce(a), np.{f}.accumulate(t, -1), np.{f}.reduceat(u, [0, 4, 2, 7]),"
        f" np.{f}.outer(v, a)"
        for f in BINARY_UFUNCS
    ),
]
MISTAKES = lines("""
    a.reshape(5, -1)
    a.T.reshape(-1, copy=False)
    a.squeeze(0)
    a.sum(2)
    a.sum((0, 0))
    e.max(0)
    a.max(where=m)
    np.sum(a, where=m[:, :2])
    np.stack([v, u])
    np.concatenate([a, v])
    np.concatenate([v, z[0]], dtype=float)
    np.split(u, 2)
    np.take(v, 4)
    np.take(v, v)
    np.choose([-1], [v[:1]])
    np.diag(t)
    np.diag(a).fill(0)
    windows(v, 2).fill(0)
    windows(v, 5)
    np.pad(v, -1)
    np.pad(v, 1.5)
    np.pad(v, 1, "edge", constant_values=1)
    np.quantile(v, 2)
    np.quantile(v, 0.5, method="best")
    np.average(v, weights=v * 0)
    np.average(a, weights=w)
    np.put(a, 12, 0)
    np.copyto(a, z)
    np.fill_diagonal(v, 0)
    np.subtract.reduce(a, (0, 1))
    np.add.reduceat(v, [4])
    np.fabs(z)
    a.item()
    a.flat[12]
    np.geomspace(v * 0, 1)
    np.bincount([-1], v[:1])
""")


def describe(y):
    """What a program can tell of a result without reading its numbers."""
    scalar = is_scalar(y) if isinstance(y, Tracer) else isinstance(y, np.generic)
    return y.shape, y.dtype, scalar


def program(call, notes):
    """The call's results before and after its arguments change, which shows what is a view."""
    code = compile(call, "<call>", "eval")

    def run(arrays):
        arrays = {name: x.copy() for name, x in arrays.items()}
        results = optree.tree_leaves(eval(code, NAMES | arrays))
        numeric = [y for y in results if hasattr(y, "dtype")]
        notes.append([describe(y) if hasattr(y, "dtype") else y for y in results])
        notes.append([y.ndim and y.flags.c_contiguous and y.flags.writeable for y in numeric])
        before = [y.copy() for y in numeric]
        for x in arrays.values():
            x *= 2
        return before, numeric, arrays

    return run


def used(call, dtype=float):
    names = compile(call, "<call>", "eval")
    codes = [names, *(c for c in names.co_consts if hasattr(c, "co_names"))]
    chosen = {name: x for name, x in ARRAYS.items() if any(name in c.co_names for c in codes)}
    return {
        k: x.astype(np.result_type(dtype, 1j) if k == "z" else dtype) for k, x in chosen.items()
    }


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("call", CALLS)
def test_results_and_views(call, dtype):
    arrays, notes = used(call, dtype), []
    want = program(call, notes)(arrays)
    got, _ = ad.vjp(program(call, notes), arrays)
    assert notes[2] == notes[0]
    assert [i for i, (ours, its) in enumerate(zip(notes[3], notes[1])) if its and not ours] == []
    tolerance = np.finfo(dtype).eps ** 0.6
    for ours, its in zip(optree.tree_leaves(got), optree.tree_leaves(want), strict=True):
        np.testing.assert_allclose(ours, its, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("call", CALLS)
def test_gradient(call):
    arrays, run, rng = used(call), program(call, []), np.random.default_rng(0)

    def loss(arrays):
        results = [y for y in optree.tree_leaves(run(arrays)) if y.dtype.kind in "fc"]
        waves = [np.cos(np.arange(y.size) + i).reshape(y.shape) for i, y in enumerate(results)]
        terms = [np.where(np.isfinite(y), y, 0) * wave for y, wave in zip(results, waves)]
        return sum(np.sum(term.real + np.sin(term.imag)) for term in terms)

    steps = {k: rng.normal(size=x.shape) * (1 + 2j if k == "z" else 1) for k, x in arrays.items()}
    up, down = (loss({k: x + h * steps[k] for k, x in arrays.items()}) for h in (1e-6, -1e-6))
    gradients = ad.grad(loss)(arrays)
    slope = sum(np.vdot(gradients[k], steps[k]).real for k in arrays)
    assert slope == pytest.approx((up - down) / 2e-6, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("call", MISTAKES)
def test_mistakes_raise_as_in_numpy(call):
    with pytest.raises((ValueError, TypeError, IndexError, ZeroDivisionError)) as expected:
        program(call, [])(used(call))
    with pytest.raises(expected.type):
        ad.vjp(program(call, []), used(call))
