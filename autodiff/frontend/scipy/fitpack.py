"""FITPACK's splines through traced values. It places the knots, which do not depend on them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradients.arrays import Array

from ..dispatch.operands import exposed
from ..standins import intercept
from .calls import double, replaces, require_constant, unsupported
from .interpolate import INTERPOLATE, through_values
from .splines import tensor_spline


def _require_interpolation(name: str, is_exact: bool, *sites: Any) -> None:
    require_constant(f"{INTERPOLATE}.{name}", "the points", *sites)
    if not is_exact:
        fix = "pass s=0, or use make_lsq_spline with knots of your own."
        unsupported(f"{INTERPOLATE}.{name}", "smoothing, which moves the knots,", fix)


def _splrep(fit: Callable[..., Any], x: Any, y: Any, *, k: int = 3, s: Any = 0, **rest: Any) -> Any:
    _require_interpolation("splrep", not s, x)
    for keyword in rest:
        unsupported(f"{INTERPOLATE}.splrep", f"`{keyword}=`", "use CubicSpline or make_lsq_spline.")
    t = fit(exposed(x), np.zeros(len(y)), k=k, s=0)[0]
    return t, np.pad(through_values(x, double(y), k, 0, t).c, (0, k + 1)), k


def _fit_curve(
    fit: Callable[..., None], self: Any, x: Any, y: Any, *args: Any, **kwargs: Any
) -> None:
    require_constant(f"{INTERPOLATE}.{type(self).__name__}", "the points", x)
    fit(self, exposed(x), np.zeros(len(y)), *args, **kwargs)
    _require_interpolation(type(self).__name__, self._data[6] == 0)  # which is `s`
    t, _, k = self._eval_args
    c = np.pad(through_values(x, double(y), k, 0, t).c, (0, k + 1))
    self._eval_args, self._data = (t, c, k), (*self._data[:9], c, *self._data[10:])


def _fit_surface(
    fit: Callable[..., None], self: Any, x: Any, y: Any, z: Any, *args: Any, **kwargs: Any
) -> None:
    _require_interpolation("RectBivariateSpline", not kwargs.get("s") and not any(args[3:4]), x, y)
    fit(self, exposed(x), exposed(y), np.zeros(np.shape(z)), *args, **kwargs)
    (tx, ty, _), (kx, ky) = self.tck, self.degrees
    c = through_values(y, through_values(x, double(z), kx, 0, tx).c, ky, 1, ty).c.T
    self.tck = tx, ty, c.reshape(-1)


@replaces(INTERPOLATE, "BivariateSpline.__call__", reads=("tck",))
def _read_surface(self: Any, x: Any, y: Any, dx: int = 0, dy: int = 0, grid: bool = True) -> Array:
    *ts, c = self.tck[:3]
    xs = [np.clip(double(at), t[k], t[-k - 1]) for at, t, k in zip((x, y), ts, self.degrees)]
    xs = [xs[0].reshape(-1, 1), xs[1].reshape(1, -1)] if grid else xs
    c = c.reshape([len(t) - k - 1 for t, k in zip(ts, self.degrees)])
    return tensor_spline(ts, c, self.degrees, xs, (dx, dy))


intercept(INTERPOLATE, "splrep", _splrep)
intercept(INTERPOLATE, "UnivariateSpline.__init__", _fit_curve)
intercept(INTERPOLATE, "InterpolatedUnivariateSpline.__init__", _fit_curve)
intercept(INTERPOLATE, "RectBivariateSpline.__init__", _fit_surface)
