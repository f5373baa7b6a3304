"""Formulas for standardised distributions, where SciPy's own cannot be traced as they are.

Some of those call compiled code. Others single out a parameter value, as skewnorm does 0, and
would lose the derivative there.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special as sc

from gradients.arrays import Array
from gradients.scipy.incomplete import student_log_density

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def _normal(x: Array) -> Array:
    return -0.5 * x * x - LOG_ROOT_TWO_PI


def _log_normal_mass(a: Array, b: Array) -> Array:
    """log(ndtr(b) - ndtr(a)), from the left tail, which is the accurate one. Ends may be inf."""
    is_right = a > 0
    low, high = np.where(is_right, -b, a), np.where(is_right, -a, b)
    log_low = np.where(low == -np.inf, -np.inf, sc.log_ndtr(low))
    log_high = np.where(high == np.inf, 0, sc.log_ndtr(high))
    return log_high + np.log(-np.expm1(log_low - log_high))


def _generalised_log(x: Array, c: Array) -> Array:
    """log1p(c x) / c, which is smooth through c = 0."""
    is_near = np.abs(c * x) < 0.01
    near, series = np.where(is_near, c * x, 0), 0
    for k in range(10, 0, -1):
        series = 1 / k - near * series
    return np.where(is_near, x * series, np.log1p(c * x) / np.where(is_near, 1, c))


def _extreme_log_density(x: Array, c: Array) -> Array:
    gumbel = _generalised_log(x, -c)
    return (c - 1) * gumbel - np.exp(-gumbel)


def _successes(count: Callable[..., Array]) -> dict[str, Callable[..., Array]]:
    """The binomial distribution, whose number of trials is `count(*shapes)`."""
    return {
        "cdf": lambda k, *shapes: sc.betaincc(k + 1, count(*shapes) - k, shapes[-1]),
        "sf": lambda k, *shapes: sc.betainc(k + 1, count(*shapes) - k, shapes[-1]),
    }


def _binomial_mass(k: Array, n: Array, p: Array) -> Array:
    """As a product at either end, where the logarithm's derivative is infinite."""
    log_ways = -np.log1p(n) - sc.betaln(n - k + 1, k + 1)
    at_end = (p == 0) | (p == 1)
    powers = np.where(at_end, p, 1) ** k * np.where(at_end, 1 - p, 1) ** (n - k)
    ways = np.exp(np.where(at_end & (np.minimum(k, n - k) < 3), log_ways, 0))
    inside = np.exp(log_ways + sc.xlogy(k, p) + sc.xlog1py(n - k, -p))
    return np.where(at_end, ways * powers, inside)


# By distribution and method. None asks for the method to be derived from the others.
FORMULAS: dict[str, dict[str, Any]] = {
    "t": {
        "logpdf": lambda x, df: np.where(np.isinf(df), _normal(x), student_log_density(df, x)),
        "pdf": None,
    },
    "beta": {
        "logpdf": lambda x, a, b: sc.xlogy(a - 1, x) + sc.xlog1py(b - 1, -x) - sc.betaln(a, b),
        "pdf": None,
        "ppf": lambda q, a, b: sc.betaincinv(a, b, q),
    },
    "lognorm": {
        "logpdf": lambda x, s: _normal(np.log(x) / s) - np.log(s * x),
        "pdf": None,
    },
    "laplace": {"logpdf": lambda x: -np.abs(x) - math.log(2)},
    "logistic": {"logpdf": lambda x: sc.log_expit(x) + sc.log_expit(-x), "pdf": None},
    "cauchy": {
        "logpdf": lambda x: -2 * np.log(np.hypot(1, x)) - math.log(math.pi),
        "ppf": lambda q: -1 / np.tan(math.pi * q),
        "isf": lambda q: 1 / np.tan(math.pi * q),
    },
    "skewnorm": {
        "logpdf": lambda x, a: math.log(2) + _normal(x) + sc.log_ndtr(a * x),
        "pdf": None,
    },
    "truncnorm": {
        "logpdf": lambda x, a, b: _normal(x) - _log_normal_mass(a, b),
        "cdf": lambda x, a, b: np.exp(_log_normal_mass(a, x) - _log_normal_mass(a, b)),
        "sf": lambda x, a, b: np.exp(_log_normal_mass(x, b) - _log_normal_mass(a, b)),
        "logcdf": lambda x, a, b: _log_normal_mass(a, x) - _log_normal_mass(a, b),
        "logsf": lambda x, a, b: _log_normal_mass(x, b) - _log_normal_mass(a, b),
        "pdf": None,
    },
    "genextreme": {
        "get_support": lambda c: (np.where(c < 0, 1 / c, -np.inf), np.where(c > 0, 1 / c, np.inf)),
        "logpdf": _extreme_log_density,
        "logcdf": lambda x, c: -np.exp(-_generalised_log(x, -c)),
        "cdf": lambda x, c: np.exp(-np.exp(-_generalised_log(x, -c))),
        "sf": lambda x, c: -np.expm1(-np.exp(-_generalised_log(x, -c))),
        "ppf": lambda q, c: -sc.boxcox(-np.log(q), c),
        "isf": lambda q, c: -sc.boxcox(-np.log1p(-q), c),
        "pdf": None,
    },
    "genpareto": {
        "get_support": lambda c: (0, np.where(c < 0, -1 / c, np.inf)),
        "logpdf": lambda x, c: -(c + 1) * _generalised_log(x, c),
        "logsf": lambda x, c: -_generalised_log(x, c),
        "pdf": None,
    },
    "binom": {"pmf": _binomial_mass, **_successes(lambda n, p: n)},
    "bernoulli": {"pmf": lambda k, p: np.where(k == 1, p, 1 - p), **_successes(lambda p: 1)},
    "nbinom": {
        "cdf": lambda k, n, p: sc.betainc(n, k + 1, p),
        "sf": lambda k, n, p: sc.betaincc(n, k + 1, p),
        "pmf": None,
        "logcdf": None,
    },
}
