"""The integral of a vector of derivatives, by SciPy, and whether it can be trusted."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from gradients.arrays import Array

_MOST_APART = 32  # up to so many entries, each is integrated to the tolerance by itself
_PEAK = 30  # an entry this far above its median may be near a pole


def integrated(
    integrand: Callable[[float], Array], size: int, a: float, b: float, options: dict[str, Any]
) -> tuple[Array, Array, bool]:
    """The integral, the points that it took in order, and whether it has converged."""
    seen: dict[float, Any] = {}
    at: Callable[[float], Any] = lambda t: (
        seen[t] if t in seen else seen.setdefault(t, integrand(t))
    )
    options = options | {"limit": 4 * options.get("limit", 50), "full_output": True}
    if size <= _MOST_APART or "weight" in options:
        entry = lambda i, t: at(t)[i]
        each = [integrate.quad(functools.partial(entry, i), a, b, **options) for i in range(size)]
        found, error = np.transpose([result[:2] for result in each])
        has_failed: Array = np.array([len(result) > 3 for result in each])
    else:
        options = {name: x for name, x in options.items() if name not in ("limlst", "maxp1")}
        found, error, report = integrate.quad_vec(at, a, b, norm="max", **options)
        has_failed = not report.success
    places = np.array(sorted(seen))
    if not places.size:
        return found, places, True
    sizes = np.abs([seen[t] for t in places])
    least = np.diff(places) @ np.minimum(sizes[1:], sizes[:-1])  # of the integral of the size
    allowed = max(options.get("epsrel", 0), 1e-6) * (np.abs(found) + least)
    is_rough = np.any(has_failed & (error > allowed + options.get("epsabs", 1e-8)))
    is_peaked = (sizes.max(axis=0) > _PEAK * np.median(sizes, axis=0)) & (least > 0)
    if is_rough or "weight" in options or not is_peaked.any():
        return found, places, not is_rough
    size_at = lambda t: np.mean(np.abs(at(t)[is_peaked]) / least[is_peaked])
    return found, places, _is_integrable(size_at, min(a, b), max(a, b), options.get("points"))


def _is_integrable(size_at: Callable[[float], Array], a: float, b: float, points: Array) -> bool:
    """QUADPACK extrapolates past a pole to a finite number. This one must be 1 or more."""
    limit = 50 + 2 * np.size(points)
    total, error, *_ = integrate.quad(size_at, a, b, (), 1, 0, 1e-3, limit, points)
    return total > 0.5 and error < 0.05 * total
