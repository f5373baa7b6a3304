"""`scipy.interpolate`: B-splines on constant knots, and linear interpolation on a grid."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import interpolate

from gradients.arrays import Array

from ..dispatch.functions import independent
from ..dispatch.operands import array, exposed
from ..numpy.building_blocks import gather, reject
from ..standins import intercept
from .calls import double, refuses, replaces, require_constant, unsupported
from .interpolate import INTERPOLATE
from .validation import require_finite


def _de_boor(t: Any, c: Array, k: int, x: Array, nu: int) -> Array:
    """The `nu`th derivative at `x`, for coefficients along axis 0. The end pieces extend."""
    require_constant("A B-spline", "its knots", t)
    t = np.asarray(exposed(t))
    pieces = np.clip(np.searchsorted(t, x, side="right") - 1, k, len(t) - k - 2)
    shape = (*x.shape, *(1,) * (c.ndim - 1))
    knots = [gather(t, pieces + j).reshape(shape) for j in range(1 - k, k + 1)]
    values, x = [gather(c, pieces + j) for j in range(-k, 1)], x.reshape(shape)
    for degree in range(k, 0, -1):
        spans = zip(values, values[1:], knots[k - degree :], knots[k:])
        if k - degree < nu:
            values = [degree * (b - a) / (right - left) for a, b, left, right in spans]
        else:
            values = [a + (x - left) / (right - left) * (b - a) for a, b, left, right in spans]
    return values[0] if nu <= k else 0 * values[0]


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


@replaces(INTERPOLATE, "UnivariateSpline.__call__")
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
    """The coefficients are linear in the values: SciPy's spline through an identity says how."""
    name = f"{INTERPOLATE}.make_interp_spline"
    require_constant(name, "the knots", x, t)
    if bc_type not in (None, "not-a-knot", "natural", "clamped"):
        unsupported(name, "this `bc_type`", "use CubicSpline.")
    y = double(y)
    if check_finite:
        require_finite(y)
    unit = make(exposed(x), np.eye(y.shape[axis]), k, exposed(t), bc_type)
    c = independent(np.tensordot(unit.c, y, (1, axis)))
    return interpolate.BSpline.construct_fast(unit.t, c, k, axis=axis % y.ndim)


def _on_grid(grid: Any, values: Array, xi: Any, bounds_error: bool, fill_value: Any) -> Array:
    if isinstance(xi, tuple) and len(xi) > 1:
        xi = np.stack(np.broadcast_arrays(*map(array, xi)), axis=-1)
    xi = double(xi[0] if isinstance(xi, tuple) else xi)
    xi = xi.reshape(-1, len(grid)) if xi.ndim < 2 else xi
    if xi.shape[-1] != len(grid):
        raise ValueError(f"The sample points need {len(grid)} coordinates, not {xi.shape[-1]}.")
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
    return interpn(self.grid, self.values, xi, method, self.bounds_error, self.fill_value)


intercept(INTERPOLATE, "make_interp_spline", _interpolating)
refuses(
    INTERPOLATE,
    "splrep griddata",
    "it runs compiled code",
    "use make_interp_spline, CubicSpline or interpn.",
)
