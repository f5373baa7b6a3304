"""The methods of `scipy.stats` distributions, frozen or not, users' subclasses included.

SciPy's public methods gather the valid entries and scatter the results. These select with masks
instead, around the same formulas for the standardised distribution.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.stats import rv_continuous, rv_discrete

from gradients.arrays import Array, shape_of

from ...core.tracer import for_any_example, peek
from .calls import double, replaces, require_constant, unsupported
from .densities import FORMULAS

# A method's value below and above the support.
_OUTSIDE = {
    **dict.fromkeys(("pdf", "pmf"), (0.0, 0.0)),
    **dict.fromkeys(("logpdf", "logpmf"), (-np.inf, -np.inf)),
    "cdf": (0.0, 1.0),
    "sf": (1.0, 0.0),
    "logcdf": (-np.inf, 0.0),
    "logsf": (0.0, -np.inf),
}
_REAL_COUNTS = ("nbinom", "betanbinom")  # SciPy calls their `n` an integer, but takes any


class Standard:
    """A distribution with its shape parameters, at location 0 and scale 1."""

    def __init__(self, distribution: Any, shapes: Any) -> None:
        self.distribution, self.shapes = distribution, [double(x) for x in shapes]
        is_scipys = type(distribution).__module__.startswith("scipy.")
        self._formulas = FORMULAS.get(distribution.name, {}) if is_scipys else {}

    def formula(self, method: str) -> Callable[..., Array] | None:
        if method in self._formulas:
            return self._formulas[method]
        own = getattr(type(self.distribution), f"_{method}")
        is_generic = any(own is getattr(base, f"_{method}", None) for base in _BASES)
        return None if is_generic else getattr(self.distribution, f"_{method}")

    def support(self) -> Any:
        return (self.formula("get_support") or self.distribution._get_support)(*self.shapes)

    def is_valid(self) -> Array:
        return self.distribution._argcheck(*self.shapes) != 0

    def __call__(self, method: str, x: Array) -> Array:
        if formula := self.formula(method):
            return formula(x, *self.shapes)
        if method in ("pdf", "pmf") and self.formula(f"log{method}"):
            return np.exp(self(f"log{method}", x))
        if method in ("logpdf", "logpmf"):
            return np.log(self(method[3:], x))
        if method in ("logcdf", "logsf"):
            mass, rest = self(method[3:], x), self("sf" if method == "logcdf" else "cdf", x)
            return np.where(mass < 0.5, np.log(mass), np.log1p(-rest))
        if method == "sf":
            return 1 - self("cdf", x)
        if method == "isf":
            return self("ppf", 1 - x)
        unsupported(self.distribution.name, f"`{method}`", "write its formula with NumPy.")


_BASES = (rv_continuous, rv_discrete)


def _unless(condition: Array, value: Array, otherwise: Array) -> Array:
    """`np.where`, which costs nothing in the usual case that the condition never holds."""
    known = peek(condition)
    if known is not None and not np.any(known) and shape_of(known) in ((), shape_of(otherwise)):
        return otherwise
    return np.where(condition, value, otherwise)


def _finished(result: Array, is_valid: Array, x: Array, standard: Standard) -> Array:
    shape = np.broadcast_shapes(*map(shape_of, (x, is_valid, *standard.shapes)))
    if shape_of(result) != shape:
        result = np.copy(np.broadcast_to(result, shape))
    is_undefined = np.logical_not(is_valid) | np.isnan(x)
    if (known := peek(is_undefined)) is None or np.any(known):  # so that the slopes are NaN too
        result = np.where(is_undefined, np.nan * sum(standard.shapes, x + result), result)
    return result if shape else result[()]


def _parameters(distribution: Any, args: Any, kwargs: Any) -> tuple[Standard, Array, Array]:
    shapes, loc, scale = distribution._parse_args(*args, **kwargs)
    if distribution.name == "kappa4":  # its formulas single out shapes of 0
        require_constant("kappa4", "its shapes", *shapes)
    if distribution.name == "pearson3" and for_any_example(np.any(np.abs(shapes[0]) < 1.6e-5)):
        require_constant("pearson3", "a skew of 0, for which it uses the normal law", *shapes)
    return Standard(distribution, shapes), double(loc), double(scale)


@np.errstate(all="ignore")
def _continuous(method: str, distribution: Any, /, x: Any, *args: Any, **kwargs: Any) -> Array:
    standard, loc, scale = _parameters(distribution, args, kwargs)
    x = double(x)
    # An infinite bound of integration stays put, whatever the parameters.
    z = _unless(np.isinf(x), x, (x - loc) / scale)
    result, (low, high), (below, above) = standard(method, z), standard.support(), _OUTSIDE[method]
    if method in ("pdf", "logpdf"):
        result = result / scale if method == "pdf" else result - np.log(scale)
        is_open = distribution._support_mask == distribution._open_support_mask
        # Where the density vanishes at an end, its formula has an infinite derivative.
        is_empty_end = ((z == low) | (z == high)) & (is_open | (result == below))
        result = _unless((z < low) | (z > high) | is_empty_end, below, result)
    else:
        result = _unless(z <= low, below, _unless(z >= high, above, result))
    return _finished(result, standard.is_valid() & (scale > 0), z, standard)


@np.errstate(all="ignore")
def _quantile(method: str, distribution: Any, /, q: Any, *args: Any, **kwargs: Any) -> Array:
    standard, loc, scale = _parameters(distribution, args, kwargs)
    q, (low, high) = double(q), standard.support()[:: 1 if method == "ppf" else -1]
    z = _unless(q == 0, low, _unless(q == 1, high, standard(method, q)))
    is_valid = standard.is_valid() & (scale > 0) & (q >= 0) & (q <= 1)
    return _finished(z * scale + loc, is_valid, loc, standard)


@np.errstate(all="ignore")
def _discrete(method: str, distribution: Any, /, k: Any, *args: Any, **kwargs: Any) -> Array:
    standard, loc, _ = _parameters(distribution, args, kwargs)
    k, name = double(k) - loc, f"{distribution.name}.{method}"
    require_constant(name, "the count or the location", k)
    if hasattr(distribution, "_shape_info") and distribution.name not in _REAL_COUNTS:
        for info, shape in zip(distribution._shape_info(), standard.shapes):
            if info.integrality:
                require_constant(name, f"the integer `{info.name}`", shape)
    (low, high), (below, above) = standard.support(), _OUTSIDE[method]
    result = standard(method, np.floor(k))
    if method in ("pmf", "logpmf"):
        result = _unless((k < low) | (k > high) | (k != np.floor(k)), below, result)
    else:
        result = _unless(k < low, below, _unless(k >= high, above, result))
    return _finished(result, standard.is_valid(), k, standard)


for _class, _composite, _methods in (
    ("rv_continuous", _continuous, ("pdf", "logpdf", "cdf", "logcdf", "sf", "logsf")),
    ("rv_continuous", _quantile, ("ppf", "isf")),
    ("rv_discrete", _discrete, ("pmf", "logpmf", "cdf", "logcdf", "sf", "logsf")),
):
    for _method in _methods:
        replaces("scipy.stats", f"{_class}.{_method}")(functools.partial(_composite, _method))
