"""The incomplete gamma and beta functions, Student's distribution function and their inverses.

Their derivatives in a shape parameter have no closed form. Each is the integral of the density
times its score over the lighter tail, which a fixed quadrature gives to about 1e-10. The
quadrature is made of ops, so it has derivatives of its own.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy.special as sc

from ..arrays import Array, namespace
from ..op import Formula
from .definition import special
from .gamma import digamma_step

# The exp-sinh rule for an integrand on (0, inf) that decays on a scale of about 1.
_STEP = 1 / 24
_GRID = np.arange(-3.75, 2.5, _STEP)
_NODES = np.exp(math.pi / 2 * np.sinh(_GRID))
_WEIGHTS = _STEP * math.pi / 2 * np.cosh(_GRID) * _NODES


def _by_shape(
    integrand: Callable[[Array], Array], start: Array, upward: Array, rate: Array
) -> Array:
    """The integral of `integrand` up to `start`, given that its integral over all reals is 0.

    It goes up from `start` where `upward` holds, and down elsewhere. `rate` is its rate of decay.
    """
    is_inside = np.logical_not(np.isinf(start))
    step = np.where(upward, 1, -1) / np.where(is_inside, rate, 1)
    xp, column = namespace(step), (-1,) + (1,) * np.ndim(step)
    points = np.where(is_inside, start, 0)[()] + step * xp.asarray(_NODES).reshape(column)
    total = np.sum(xp.asarray(_WEIGHTS).reshape(column) * integrand(points), axis=0)
    return np.where(is_inside, -step * total, 0)


def _doubles(*inputs: Array) -> list[Array]:
    return [x.astype(np.float64) if hasattr(x, "astype") else x for x in inputs]


def _gamma_density(a: Array, x: Array) -> Array:
    density = np.exp(sc.xlogy(a - 1, x) - x - sc.gammaln(a))
    return np.where(np.isinf(x), 0, density)


def _gamma_by_shape(a: Array, x: Array) -> Array:
    a, x = _doubles(a, x)

    def integrand(log: Array) -> Array:
        return np.exp(a * log - np.exp(np.minimum(log, 700)) - sc.gammaln(a)) * (log - sc.psi(a))

    return _by_shape(integrand, np.log(x), x > a, np.sqrt((a - x) ** 2 + x))


def _beta_density(a: Array, b: Array, x: Array) -> Array:
    return np.exp(sc.xlogy(a - 1, x) + sc.xlog1py(b - 1, -x) - sc.betaln(a, b))


def _beta_by_first(a: Array, b: Array, odds: Array) -> Array:
    """The derivative of `betainc(a, b, expit(odds))` in `a`."""
    a, b, odds = _doubles(a, b, odds)

    def integrand(t: Array) -> Array:
        log = sc.log_expit(t)
        density = np.exp(a * log + b * sc.log_expit(-t) - sc.betaln(a, b))
        return density * (log + digamma_step(a, b))

    x, rest = sc.expit(odds), sc.expit(-odds)
    slope = a * rest - b * x
    return _by_shape(integrand, odds, slope < 0, np.sqrt(slope * slope + (a + b) * x * rest))


def _beta_by_second(a: Array, b: Array, odds: Array) -> Array:
    return -_beta_by_first(b, a, -odds)


def student_log_density(df: Array, t: Array) -> Array:
    return -0.5 * ((df + 1) * np.log1p(t * t / df) + np.log(df)) - sc.betaln(0.5 * df, 0.5)


def _student_density(df: Array, t: Array) -> Array:
    gaussian = np.exp(-0.5 * t * t) / math.sqrt(2 * math.pi)
    return np.where(np.isinf(df), gaussian, np.exp(student_log_density(df, t)))


def _student_by_freedom(df: Array, t: Array) -> Array:
    df, t = _doubles(df, t)

    def integrand(w: Array) -> Array:  # for t = sqrt(df) sinh(w)
        log_cosh = np.log1p(2 * np.sinh(0.5 * np.clip(w, -700, 700)) ** 2)
        density = np.exp(-df * log_cosh - sc.betaln(0.5 * df, 0.5))
        return density * (0.5 * digamma_step(0.5 * df, 0.5) - log_cosh)

    w = np.arcsinh(t / np.sqrt(df))
    rate = np.sqrt((df * np.tanh(w)) ** 2 + df / np.cosh(w) ** 2)
    moved = np.where(np.isinf(t), 0, _student_density(df, t) * t / (2 * df))
    return _by_shape(integrand, w, t > 0, rate) - moved


def _gamma_partials(sign: int) -> tuple[Formula, ...]:
    return lambda a, b: sign * _gamma_by_shape(a, b), lambda a, b: sign * _gamma_density(a, b)


def _inverse_gamma_partials(sign: int) -> tuple[Formula, ...]:
    return (
        lambda a, y: -_gamma_by_shape(a, y) / _gamma_density(a, y),
        lambda a, y: sign / _gamma_density(a, y),
    )


def _beta_partials(sign: int) -> tuple[Formula, ...]:
    return (
        lambda a, b, c: sign * _beta_by_first(a, b, sc.logit(c)),
        lambda a, b, c: sign * _beta_by_second(a, b, sc.logit(c)),
        lambda a, b, c: sign * _beta_density(a, b, c),
    )


def _inverse_beta_partials(sign: int) -> tuple[Formula, ...]:
    return (
        lambda a, b, y: -_beta_by_first(a, b, sc.logit(y)) / _beta_density(a, b, y),
        lambda a, b, y: -_beta_by_second(a, b, sc.logit(y)) / _beta_density(a, b, y),
        lambda a, b, y: sign / _beta_density(a, b, y),
    )


special("gammainc", *_gamma_partials(1))
special("gammaincc", *_gamma_partials(-1))
special("gammaincinv", *_inverse_gamma_partials(1))
special("gammainccinv", *_inverse_gamma_partials(-1))
special("betainc", *_beta_partials(1))
special("betaincc", *_beta_partials(-1))
special("betaincinv", *_inverse_beta_partials(1))
special("betainccinv", *_inverse_beta_partials(-1))
special("stdtr", lambda a, b: _student_by_freedom(a, b), lambda a, b: _student_density(a, b))
special(
    "stdtrit",
    lambda a, y: -_student_by_freedom(a, y) / _student_density(a, y),
    lambda a, y: 1 / _student_density(a, y),
)
