"""`scipy.interpolate`: B-splines on constant knots, and interpolation on a grid."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import interpolate

from gradients.arrays import Array

from ...core.tracer import is_live
from ..dispatch.functions import independent
from ..dispatch.operands import array, exposed
from ..numpy.building_blocks import gather, reject
from ..standins import intercept
from .calls import double, replaces, require_constant, unsupported
from .interpolate import INTERPOLATE, through_values
from .validation import require_finite


def _basis(t: Any, k: int, x: Array, nu: int) -> tuple[Array, list[Array]]:
    """The first B-spline that counts at `x`, and the `nu`th derivatives of all that do."""
    require_constant("A B-spline", "its knots", t)
    t = np.asarray(exposed(t))
    pieces = np.clip(np.searchsorted(t, x, side="right") - 1, k, len(t) - k - 2)  # the ends extend
    knots = [gather(t, pieces + j) for j in range(1 - k, k + 1)]
    values = [np.full(x.shape, float(nu <= k))]
    for degree in range(1, k + 1):
        raised: list[Array] = [0]
        for value, left, right in zip(values, knots[k - degree :], knots[k:]):
            down, up = (-degree, degree) if k - degree < nu else (right - x, x - left)
            raised[-1:] = raised[-1] + down * value / (right - left), up * value / (right - left)
        values = raised
    return pieces - k, values


def tensor_spline(ts: Any, c: Array, ks: Any, xs: Sequence[Array], nus: Any) -> Array:
    """With coefficients along the first axes of `c`, at coordinates that broadcast together."""
    rest, total = c.shape[len(xs) :], 0
    rows, sides = c.reshape(-1, *rest), []
    for axis, (t, k, x, nu) in enumerate(zip(ts, ks, xs, nus, strict=True)):
        (first, values), stride = _basis(t, int(k), x, nu), math.prod(c.shape[axis + 1 : len(xs)])
        sides.append([((first + j) * stride, value) for j, value in enumerate(values)])
    for corner in itertools.product(*sides):
        places, factors = zip(*corner)
        weight = functools.reduce(operator.mul, factors)
        total = total + gather(rows, sum(places)) * weight.reshape(weight.shape + (1,) * len(rest))
    return total


def _de_boor(t: Any, c: Array, k: int, x: Array, nu: int) -> Array:
    return tensor_spline([t], c, [k], [x], [nu])


@replaces(INTERPOLATE, "NdBSpline.__call__")
def _read_tensor(self: Any, xi: Any, *, nu: Any = None, extrapolate: Any = None) -> Array:
    xs = list(np.moveaxis(double(xi), -1, 0))
    y = tensor_spline(self.t, self.c, self.k, xs, [0] * len(xs) if nu is None else nu)
    if not (self.extrapolate if extrapolate is None else extrapolate):
        for t, k, x in zip(self.t, self.k, xs):
            is_inside = (x >= t[k]) & (x <= t[-k - 1])
            y = np.where(is_inside.reshape(x.shape + (1,) * (y.ndim - x.ndim)), y, np.nan)
    return y


@replaces(INTERPOLATE, "BSpline.__call__", reads=("c", "t"))
def _read_spline(self: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Array:
    x, extrapolate = double(x), self.extrapolate if extrapolate is None else extrapolate
    first, last = self.t[self.k], self.t[-self.k - 1]
    if extrapolate == "periodic":
        x = first + (x - first) % (last - first)
    y = _de_boor(self.t, array(self.c), self.k, x, nu)
    if not extrapolate:
        is_inside = (x >= first) & (x <= last)
        y = np.where(is_inside.reshape(x.shape + (1,) * (y.ndim - x.ndim)), y, np.nan)
    return np.moveaxis(y, range(x.ndim), range(self.axis, self.axis + x.ndim))


@replaces(INTERPOLATE)
def splev(x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    t, c, k = getattr(tck, "tck", tck)
    x, c, first, last = double(x), double(c), t[k], t[-k - 1]
    if c.ndim > 1:  # a curve, with one row for each coordinate
        return [splev(x, (t, row, k), der, ext) for row in c]
    is_outside = (x < first) | (x > last)
    if ext == 2:
        reject(is_outside, "Found x value not in the domain")
    if ext == 3 and der:
        unsupported(f"{INTERPOLATE}.splev", "`ext=3` with `der=`", "clip the points first.")
    y = _de_boor(t, c, k, np.clip(x, first, last) if ext == 3 else x, der)
    return np.where(is_outside, 0, y) if ext == 1 else y


@replaces(INTERPOLATE, "UnivariateSpline.__call__", reads=("_eval_args",))
def _read_fit(self: Any, x: Any, nu: int = 0, ext: Any = None) -> Array:
    modes = {"extrapolate": 0, "zeros": 1, "raise": 2, "const": 3}
    return splev(x, self._eval_args, nu, self.ext if ext is None else modes.get(ext, ext))


def _interpolating(
    make: Callable[..., Any],
    x: Any,
    y: Any,
    k: int = 3,
    t: Any = None,
    bc_type: Any = None,
    axis: int = 0,
    check_finite: bool = True,
) -> Any:
    name = f"{INTERPOLATE}.make_interp_spline"
    require_constant(name, "the knots", x, t)
    if bc_type not in (None, "not-a-knot", "natural", "clamped"):
        unsupported(name, "this `bc_type`", "use CubicSpline.")
    y = double(y)
    if check_finite:
        require_finite(y)
    return through_values(x, y, k, axis, t, bc_type)


def _least_squares(
    make: Callable[..., Any],
    x: Any,
    y: Any,
    t: Any,
    k: int = 3,
    w: Any = None,
    axis: int = 0,
    check_finite: bool = True,
    **_: Any,
) -> Any:
    require_constant(f"{INTERPOLATE}.make_lsq_spline", "the knots", t)
    t, y = np.asarray(exposed(t), float), double(y)
    axis, w = axis % y.ndim, double(np.ones(y.shape[axis]) if w is None else w)[:, None]
    for part in (double(x), y, t, w) if check_finite else ():
        require_finite(part)
    design, y = _de_boor(t, np.eye(len(t) - k - 1), k, double(x), 0), np.moveaxis(y, axis, 0)
    c = np.linalg.lstsq(w * design, w * y.reshape(len(y), -1))[0].reshape(-1, *y.shape[1:])
    return interpolate.BSpline.construct_fast(t, independent(c), k, axis=axis)


def _grid_points(grid: Any, xi: Any) -> Array:
    if isinstance(xi, tuple) and len(xi) > 1:
        xi = np.stack(np.broadcast_arrays(*map(array, xi)), axis=-1)
    xi = double(xi[0] if isinstance(xi, tuple) else xi)
    xi = xi.reshape(-1, len(grid)) if xi.ndim < 2 else xi
    if xi.shape[-1] != len(grid):
        raise ValueError(f"The sample points need {len(grid)} coordinates, not {xi.shape[-1]}.")
    return xi


def _on_grid(grid: Any, values: Array, xi: Any, bounds_error: bool, fill_value: Any) -> Array:
    xi = _grid_points(grid, xi)
    shape = (*xi.shape[:-1], *(1,) * (values.ndim - len(grid)))
    sides, is_outside = [], np.zeros(xi.shape[:-1], bool)
    for i, nodes in enumerate(map(double, grid)):
        x, stride = xi[..., i], np.prod(values.shape[i + 1 : len(grid)], dtype=int)
        steps = np.diff(nodes)
        is_monotone = np.all(steps > 0) | np.all(steps < 0)
        reject(
            ~is_monotone, f"The points in dimension {i} must be strictly ascending or descending"
        )
        order = np.argsort(nodes)
        cell = np.clip(np.searchsorted(gather(nodes, order), x, "right") - 1, 0, len(nodes) - 2)
        low, high = gather(order, cell), gather(order, cell + 1)
        share = (x - gather(nodes, low)) / (gather(nodes, high) - gather(nodes, low))
        sides.append([(low * stride, 1 - share), (high * stride, share)])
        is_outside = is_outside | (x < np.min(nodes)) | (x > np.max(nodes))
    if bounds_error:
        reject(is_outside | np.isnan(xi).any(-1), "One of the requested xi is out of bounds")
    rows, y = values.reshape(-1, *values.shape[len(grid) :]), 0
    for corner in itertools.product(*sides):
        places, shares = zip(*corner)
        y = y + gather(rows, sum(places)) * functools.reduce(np.multiply, shares).reshape(shape)
    is_filled = not bounds_error and fill_value is not None
    return np.where(is_outside.reshape(shape), fill_value, y) if is_filled else y


@replaces(INTERPOLATE)
def interpn(
    points: Any,
    values: Any,
    xi: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = np.nan,
) -> Array:
    if method != "linear":
        unsupported("Interpolation on a grid", f"method={method!r}", 'use "linear".')
    return _on_grid(points, double(values), xi, bounds_error, fill_value)


@replaces(INTERPOLATE, "RegularGridInterpolator.__call__", reads=("values",))
def _read_grid(self: Any, xi: Any, method: str | None = None) -> Array:
    method = method or self.method
    if method == self.method != "linear" and not is_live(self.values) and self._spline is not None:
        xi = _grid_points(self.grid, xi)
        ends = [np.array([f(nodes) for nodes in self.grid]) for f in (np.min, np.max)]
        is_outside, y = (
            np.any((xi < ends[0]) | (xi > ends[1]), axis=-1),
            _read_tensor(self._spline, xi),
        )
        if self.bounds_error:
            reject(is_outside, "One of the requested xi is out of bounds")
        is_outside = is_outside.reshape(is_outside.shape + (1,) * (y.ndim - is_outside.ndim))
        return y if self.fill_value is None else np.where(is_outside, self.fill_value, y)
    return interpn(self.grid, self.values, xi, method, self.bounds_error, self.fill_value)


intercept(INTERPOLATE, "make_interp_spline", _interpolating)
intercept(INTERPOLATE, "make_lsq_spline", _least_squares)
