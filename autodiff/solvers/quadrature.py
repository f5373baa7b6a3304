"""The integral of a vector of derivatives, by SciPy, and whether it can be trusted."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from gradients.arrays import Array

from .ramps import apparent_jumps, closing_in

_MOST_APART = 32  # up to so many entries, each is integrated to the tolerance by itself
_RULE = 43  # points: about two of QUADPACK's intervals
_PEAK = 30  # an entry this far above its median may be near a pole


Integrand = Callable[[float], Any]
Options = dict[str, Any]


def _mixed(y: Array) -> Array:
    return y[0] if len(y) == 1 else y @ (2 + np.cos(np.arange(len(y))))


def _memoised(integrand: Integrand) -> tuple[Integrand, dict[float, Any]]:
    seen: dict[float, Any] = {}
    return lambda t: seen[t] if t in seen else seen.setdefault(t, integrand(t)), seen


def _around_jumps(at: Integrand, places: Array) -> list[float]:
    """Not at the ends, where QUADPACK knows best what to do with a singularity."""
    f, cuts = lambda t: _mixed(at(t)), list[float]()
    for i in apparent_jumps(places, np.array([*map(f, places)]), 1e-7)[0] if places.size else ():
        cuts += closing_in(f, places[i], places[i + 1])[0] if 1 < i < len(places) - 3 else []
    return cuts


def surveyed(integrand: Integrand, a: float, b: float, options: Options) -> tuple[Array, Array]:
    """The points that an integral takes, in order, and cuts that show its features to another."""
    at, seen = _memoised(integrand)
    integrate.quad(lambda t: _mixed(at(t)), a, b, full_output=True, **options)
    places = np.array(sorted(seen))
    return places, np.append(places[_RULE:-_RULE:_RULE], _around_jumps(at, places))


def _pieces(a: float, b: float, options: Options, cuts: Array) -> list[tuple[Any, Any, Options]]:
    """Only a finite piece takes points."""
    cuts = np.union1d(options.get("points", []), cuts)
    cuts = cuts[(cuts > min(a, b)) & (cuts < max(a, b))][:: 1 if a < b else -1]
    options = options | {"limit": 4 * options.get("limit", 50) + len(cuts), "full_output": True}
    if "weight" in options or not cuts.size:
        return [(a, b, options)]
    options.pop("points", None)
    first, last = a if np.isfinite(a) else cuts[0], b if np.isfinite(b) else cuts[-1]
    pieces = [(a, first, options), (first, last, options | {"points": cuts}), (last, b, options)]
    return [piece for piece in pieces if piece[0] != piece[1]]


def _piece(at: Integrand, size: int, a: float, b: float, options: Options) -> tuple[Array, Array]:
    """The integral, and its error where that is above the tolerance."""
    if size <= _MOST_APART or "weight" in options:
        entry = lambda i, t: at(t)[i]
        each = [integrate.quad(functools.partial(entry, i), a, b, **options) for i in range(size)]
        return np.array([x[0] for x in each]), np.array([x[1] * (len(x) > 3) for x in each])
    options = {name: x for name, x in options.items() if name not in ("limlst", "maxp1")}
    found, error, report = integrate.quad_vec(at, min(a, b), max(a, b), norm="max", **options)
    return np.sign(b - a) * found, np.full(size, 0 if report.success else error)


def integrated(
    integrand: Integrand, size: int, a: float, b: float, options: Options, cuts: Array
) -> tuple[Array, Array, bool]:
    """The integral, the points that it took in order, and whether it has converged."""
    at, seen = _memoised(integrand)
    pieces = _pieces(a, b, options, cuts)
    found, error = np.sum([_piece(at, size, *piece) for piece in pieces], axis=0)
    # A kink of the function is a jump here, which QUADPACK misses at the very edge of an interval.
    if "weight" not in options and (more := _around_jumps(at, np.array(sorted(seen)))):
        pieces = _pieces(a, b, options, np.append(cuts, more))
        found, error = np.sum([_piece(at, size, *piece) for piece in pieces], axis=0)
    places = np.array(sorted(seen))
    if not places.size:
        return found, places, True
    sizes = np.abs([seen[t] for t in places])
    least = np.diff(places) @ np.minimum(sizes[1:], sizes[:-1])  # of the integral of the size
    allowed = max(options.get("epsrel", 0), 1e-6) * (np.abs(found) + least)
    is_rough = np.any(error > allowed + options.get("epsabs", 1e-8))
    is_peaked = (sizes.max(axis=0) > _PEAK * np.median(sizes, axis=0)) & (least > 0)
    is_peaked &= np.sum(sizes > sizes.max(axis=0) / 2, axis=0) < _RULE / 2
    if is_rough or "weight" in options or not is_peaked.any():
        return found, places, not is_rough
    size_at = lambda t: np.mean(np.abs(at(t)[is_peaked]) / least[is_peaked])
    return found, places, _is_integrable(size_at, pieces)


def _is_integrable(size_at: Integrand, pieces: list[tuple[Any, Any, Options]]) -> bool:
    """QUADPACK extrapolates past a pole to a finite number. This one must be 1 or more."""
    total = error = 0.0
    for a, b, options in pieces:
        points = options.get("points")
        limit = 50 + 2 * len(options.get("points", ()))
        more = integrate.quad(size_at, min(a, b), max(a, b), (), 1, 1e-3, 1e-3, limit, points)
        total, error = total + more[0], error + more[1]
    return total > 0.5 and error < 0.05 * total
