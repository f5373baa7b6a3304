"""`scipy.interpolate`: piecewise polynomials through traced values, or read at traced points."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import interpolate

from gradients.arrays import Array
from gradients.scipy.linalg import solve_banded

from ...core.tracer import is_batched
from ..dispatch.functions import independent
from ..dispatch.operands import array, exposed
from ..numpy.building_blocks import along, gather, reject
from .calls import double, replaces, require_constant, unsupported
from .validation import require_finite

INTERPOLATE = "scipy.interpolate"
_STEPS = ("nearest", "nearest-up", "previous", "next", "zero", 0)
_CONDITIONS = {"clamped": (1, 0.0), "natural": (2, 0.0)}


class PiecewisePolynomial:
    """A `PPoly` that can hold traced values: `c[k, i]` multiplies a power of `x - self.x[i]`."""

    def __init__(self, c: Array, x: Array, extrapolate: Any, axis: int) -> None:
        self.c, self.x, self.axis = c, x + 0, axis
        self.extrapolate = True if extrapolate is None else extrapolate

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Array:
        x, extrapolate = double(x), self.extrapolate if extrapolate is None else extrapolate
        first, last = self.x[0], self.x[-1]
        if extrapolate == "periodic":
            x = first + (x - first) % (last - first)
        pieces = np.clip(np.searchsorted(self.x, x, side="right") - 1, 0, len(self.x) - 2)
        widened = (*x.shape, *(1,) * (self.c.ndim - 2))
        offsets = (x - gather(self.x, pieces)).reshape(widened)
        y, *others = gather(self.derivative(nu).c, pieces, axis=1)
        for coefficient in others:
            y = y * offsets + coefficient
        if not extrapolate:
            y = np.where(((x >= first) & (x <= last)).reshape(widened), y, np.nan)
        return np.moveaxis(y, range(x.ndim), range(self.axis, self.axis + x.ndim))

    def derivative(self, nu: int = 1) -> "PiecewisePolynomial":
        if nu < 0:
            return self.antiderivative(-nu)
        c = self.c
        for _ in range(nu):
            c = c[:-1] * along(np.arange(len(c) - 1, 0, -1), 0, c.ndim) if len(c) > 1 else 0 * c
        return PiecewisePolynomial(c, self.x, self.extrapolate, self.axis)

    def antiderivative(self, nu: int = 1) -> "PiecewisePolynomial":
        if nu <= 0:
            return self.derivative(-nu)
        powers = along(np.arange(len(self.c), 0, -1), 0, self.c.ndim)
        c = self.c / powers
        areas = np.sum(c * along(np.diff(self.x), 1, c.ndim) ** powers, axis=0)
        starts = np.concatenate([np.zeros(areas[:1].shape), np.cumsum(areas[:-1], axis=0)])
        extrapolate = self.extrapolate != "periodic" and self.extrapolate
        once = PiecewisePolynomial(
            np.concatenate([c, starts[None]]), self.x, extrapolate, self.axis
        )
        return once.antiderivative(nu - 1)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Array:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        area, first, last = self.antiderivative(), self.x[0], self.x[-1]
        if extrapolate != "periodic":
            return area(b, 0, extrapolate) - area(a, 0, extrapolate)
        periods = (b - first) // (last - first) - (a - first) // (last - first)
        return periods * area(last) + area(b, 0, extrapolate) - area(a, 0, extrapolate)

    def __getattr__(self, name: str) -> Any:
        if name in ("roots", "solve", "extend"):
            unsupported("A spline", f"`{name}`", "build it from ad.stop_gradient(y).")
        raise AttributeError(name)


@replaces(INTERPOLATE, "PPoly.__call__", reads=("c",))
def _read(self: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Array:
    if self.x[0] > self.x[-1]:
        unsupported(f"{INTERPOLATE}.PPoly", "descending breakpoints", "sort them.")
    return PiecewisePolynomial(self.c, self.x, self.extrapolate, self.axis)(x, nu, extrapolate)


@replaces(INTERPOLATE, "PPoly.integrate", reads=("c",))
def _integrate(self: Any, a: Any, b: Any, extrapolate: Any = None) -> Array:
    if self.x[0] > self.x[-1]:
        unsupported(f"{INTERPOLATE}.PPoly", "descending breakpoints", "sort them.")
    spline = PiecewisePolynomial(self.c, self.x, self.extrapolate, self.axis)
    return spline.integrate(a, b, extrapolate)


class Knots:
    """Values `y` along axis 0 at increasing `x`, with each interval's width and mean slope."""

    def __init__(self, x: Any, y: Any, axis: int, check_finite: bool = True) -> None:
        self.x, y = double(x), double(y)
        self.axis, self.y = axis % y.ndim, np.moveaxis(y, axis, 0)
        if self.x.shape != self.y.shape[:1] or len(self.x) < 2:
            raise ValueError("`x` must be a vector as long as `y` along `axis`, of at least 2")
        if check_finite:
            require_finite(self.x, "`x` must contain only finite values.")
            require_finite(self.y, "`y` must contain only finite values.")
        reject(~(np.diff(self.x) > 0), "`x` must be strictly increasing sequence.")
        self.widths = along(np.diff(self.x), 0, y.ndim)
        self.secants = np.diff(self.y, axis=0) / self.widths

    def hermite(self, slopes: Array, extrapolate: Any) -> PiecewisePolynomial:
        """The cubics with these slopes at the knots."""
        left, right = slopes[:-1] - self.secants, slopes[1:] - self.secants
        c = [(left + right) / self.widths**2, -(2 * left + right) / self.widths, slopes[:-1]]
        return PiecewisePolynomial(np.stack([*c, self.y[:-1]]), self.x, extrapolate, self.axis)


def _end_equation(condition: Any, h: Array, secants: Array, inward: int) -> list[Array]:
    """The factors of the end slope and of its neighbour, and the right side. Index 0 is the end."""
    h0, h1 = (h.reshape(-1)[i] for i in (0, min(1, len(h) - 1)))
    if isinstance(condition, str) and condition == "not-a-knot":
        if len(h) == 1:
            return [1.0, 0.0, secants[0]]
        return [h1, h0 + h1, ((3 * h0 + 2 * h1) * h1 * secants[0] + h0**2 * secants[1]) / (h0 + h1)]
    order, value = _CONDITIONS[condition] if isinstance(condition, str) else condition
    value = array(value) + np.zeros(secants.shape[1:])
    return {1: [1.0, 0.0, value], 2: [2.0, 1.0, 3 * secants[0] - inward * h0 * value / 2]}[order]


def _smooth_slopes(knots: Knots, conditions: Any) -> Array:
    """The slopes at which the second derivative is continuous."""
    h, secants = knots.widths, knots.secants
    first: list[Array]
    last: list[Array]
    if len(h) == 2 and all(isinstance(c, str) and c == "not-a-knot" for c in conditions):
        first, last = [1.0, 1.0, 2 * secants[0]], [1.0, 1.0, 2 * secants[1]]  # one parabola
    else:
        first = _end_equation(conditions[0], h, secants, 1)
        last = _end_equation(conditions[1], h[::-1], secants[::-1], -1)
    inner = 3 * (h[1:] * secants[:-1] + h[:-1] * secants[1:])
    right = np.concatenate([first[2][None], inner, last[2][None]])
    h = h.reshape(-1)
    bands = [
        np.concatenate([array([0.0, first[1]]), h[:-1]]),
        np.concatenate([array([first[0]]), 2 * (h[:-1] + h[1:]), array([last[0]])]),
        np.concatenate([h[1:], array([last[1], 0.0])]),
    ]
    return solve_banded(np.stack(bands), right.reshape(len(right), -1), upper=1).reshape(
        right.shape
    )


def _periodic_slopes(knots: Knots) -> Array:
    """As a tridiagonal system for all slopes but the first, which is then eliminated."""
    h, secants = knots.widths, knots.secants
    is_closed = np.abs(knots.y[0] - knots.y[-1]) <= 1e-15 * (1 + np.abs(knots.y[-1]))
    reject(~is_closed, "The first and last `y` point must be identical for a periodic spline.")
    flat = _smooth_slopes(knots, ("clamped", "clamped"))
    level = Knots(knots.x, np.zeros(len(knots.x)), 0)
    unit = along(_smooth_slopes(level, ((1, 1.0), (1, 1.0))), 0, flat.ndim)
    excess = 3 * (h[0] * secants[-1] + h[-1] * secants[0]) - h[0] * flat[-2] - h[-1] * flat[1]
    return flat + unit * excess / (2 * (h[0] + h[-1]) + h[0] * unit[-2] + h[-1] * unit[1])


@replaces(INTERPOLATE, "CubicSpline")
def cubic_spline(
    x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> PiecewisePolynomial:
    knots = Knots(x, y, axis)
    conditions = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
    if isinstance(bc_type, str) and bc_type == "periodic":
        return knots.hermite(
            _periodic_slopes(knots), bc_type if extrapolate is None else extrapolate
        )
    return knots.hermite(_smooth_slopes(knots, conditions), extrapolate)


@replaces(INTERPOLATE, "CubicHermiteSpline")
def hermite_spline(
    x: Any, y: Any, dydx: Any, axis: int = 0, extrapolate: Any = None
) -> PiecewisePolynomial:
    require_finite(double(dydx), "`dydx` must contain only finite values.")
    return Knots(x, y, axis).hermite(np.moveaxis(double(dydx), axis, 0), extrapolate)


def _monotone_end(h: Array, secants: Array) -> Array:
    slope = ((2 * h[0] + h[1]) * secants[0] - h[0] * secants[1]) / (h[0] + h[1])
    overshoots = (secants[0] * secants[1] <= 0) & (np.abs(slope) > 3 * np.abs(secants[0]))
    slope = np.where(overshoots, 3 * secants[0], slope)
    return np.where(np.sign(slope) == np.sign(secants[0]), slope, 0)[None]


@replaces(INTERPOLATE, "PchipInterpolator")
def monotone_spline(x: Any, y: Any, axis: int = 0, extrapolate: Any = None) -> PiecewisePolynomial:
    knots = Knots(x, y, axis)
    h, secants = knots.widths, knots.secants
    if len(h) == 1:
        return knots.hermite(np.concatenate([secants, secants]), extrapolate)
    before, after = secants[:-1], secants[1:]
    agree = before * after > 0
    weighted = np.where(agree, (2 * h[1:] + h[:-1]) * after + (h[1:] + 2 * h[:-1]) * before, 1)
    inner = np.where(agree, 3 * (h[1:] + h[:-1]) * before * after / weighted, 0)
    ends = _monotone_end(h, secants), _monotone_end(h[::-1], secants[::-1])
    return knots.hermite(np.concatenate([ends[0], inner, ends[1]]), extrapolate)


def _steps(knots: Knots, kind: Any, x: Array) -> Array:
    """The value at the nearest knot, the previous or the next."""
    if kind in ("nearest", "nearest-up"):
        middles = (knots.x[:-1] + knots.x[1:]) / 2
        places = np.searchsorted(middles, x, side="left" if kind == "nearest" else "right")
    else:
        places = np.searchsorted(knots.x, x, "left" if kind == "next" else "right") - (
            kind != "next"
        )
    y = gather(knots.y, np.clip(places, 0, len(knots.x) - 1))
    if kind in ("previous", "next"):
        is_beyond = (places < 0) | (places == len(knots.x))
        y = np.where(is_beyond.reshape(x.shape + (1,) * (y.ndim - x.ndim)), np.nan, y)
    return np.moveaxis(y, range(x.ndim), range(knots.axis, knots.axis + x.ndim))


def through_values(x: Any, y: Array, k: int, axis: int, t: Any = None, bc_type: Any = None) -> Any:
    """A B-spline's coefficients are linear in the values: SciPy's through an identity says how."""
    require_constant("A B-spline", "its knots", x, t)
    unit = interpolate.make_interp_spline(exposed(x), np.eye(y.shape[axis]), k, exposed(t), bc_type)
    c = independent(np.tensordot(unit.c, y, (1, axis)))
    return interpolate.BSpline.construct_fast(unit.t, c, k, axis=axis % y.ndim)


@replaces(INTERPOLATE, "interp1d")
class Interpolant:
    """`interp1d`."""

    _spline: Callable[[Array], Array]

    def __init__(
        self,
        x: Any,
        y: Any,
        kind: Any = "linear",
        axis: int = -1,
        copy: bool = True,
        bounds_error: bool | None = None,
        fill_value: Any = math.nan,
        assume_sorted: bool = False,
    ) -> None:
        x, y = double(x), double(y)
        order = np.argsort(x, kind="stable")
        self.x, self.y = gather(x, order), gather(y, order, operator.index(axis) % y.ndim)
        knots = Knots(self.x, self.y, axis, check_finite=False)
        self._axis, self._rest = knots.axis, knots.y.shape[1:]
        if kind in _STEPS:
            self._spline = functools.partial(_steps, knots, kind)
        elif kind not in ("linear", "slinear", 1, "cubic", 3):
            degree = 2 if kind == "quadratic" else operator.index(kind)
            self._spline = through_values(self.x, self.y, degree, axis)
        elif kind in ("cubic", 3):
            self._spline = knots.hermite(_smooth_slopes(knots, ("not-a-knot",) * 2), None)
        else:
            c = np.stack([knots.secants, knots.y[:-1]])
            self._spline = PiecewisePolynomial(c, self.x, True, knots.axis)
        self._extrapolates, self._fill_value = isinstance(fill_value, str), fill_value
        self._raises = not self._extrapolates if bounds_error is None else bounds_error

    def __call__(self, x: Any) -> Array:
        x, axis = double(x), self._axis
        y, below, above = self._spline(x), x < self.x[0], x > self.x[-1]
        if self._raises and not is_batched(below | above) and np.any(below | above):
            raise ValueError("A value in x_new is outside the interpolation range.")
        if self._extrapolates:
            return y
        fills = self._fill_value if isinstance(self._fill_value, tuple) else [self._fill_value] * 2
        for is_outside, fill in zip((below, above), map(array, fills)):
            if fill.shape:
                fill = np.broadcast_to(fill, self._rest)
                fill = np.expand_dims(fill, tuple(range(axis, axis + x.ndim)))
            y = np.where(is_outside.reshape(x.shape + (1,) * (y.ndim - axis - x.ndim)), fill, y)
        return y


@replaces(INTERPOLATE, "interp1d.__call__")
def _read_interpolant(self: Any, x: Any) -> Array:
    kind = self._spline.k if self._kind == "spline" else self._kind
    return Interpolant(self.x, self.y, kind, self.axis, True, self.bounds_error, self.fill_value)(x)
