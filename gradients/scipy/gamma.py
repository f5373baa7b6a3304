"""The gamma function and its relatives."""

import math

import numpy as np
import scipy.special as sc

from ..arrays import Array, namespace
from ..kinks import above
from ..op import Op, elementwise
from .definition import special


def _hurwitz_zeta(s: Array, x: Array) -> Array:
    xp = namespace(s, x)
    if xp is np:
        return sc.zeta(s, x)
    import cupyx.scipy.special  # SciPy's zeta is no ufunc, so it does not reach the device

    return cupyx.scipy.special.zeta(s, x)


hurwitz_zeta: Op = elementwise(
    "HurwitzZeta", _hurwitz_zeta, None, lambda a, b: -a * hurwitz_zeta(a + 1, b)
)


def _reciprocal_gamma_slope(x: Array, y: Array) -> Array:
    """By reflection on the left, where 1 / gamma has zeros and digamma has poles."""
    is_left = np.real(x) < 0.25
    left = np.where(is_left, x, 0)
    angle = math.pi * (left - np.rint(np.real(left)))
    sign = 1 - 2 * (np.rint(np.real(left)) % 2)
    reflected = np.cos(angle) - np.sin(angle) / math.pi * sc.psi(1 - left)
    return np.where(is_left, sign * sc.gamma(1 - left) * reflected, -y * sc.psi(x))


def digamma_step(x: Array, step: Array) -> Array:
    """`digamma(x + step) - digamma(x)`, which for a large `x` must not be a difference."""
    is_far = (x > 1e3) & (x + step > 1e3)
    near, far = np.where(is_far, x, 1e3), np.where(is_far, x + step, 1e3)
    ratio = np.where(is_far, step, 0) / near
    series = np.log1p(ratio) + ratio / far * (0.5 + (1 / near + 1 / far) / 12)
    return np.where(is_far, series, sc.psi(x + step) - sc.psi(x))


def _binomial_slope(n: Array, k: Array, y: Array, by_top: bool) -> Array:
    """Where the coefficient is 0 and digamma has a pole, from the product of gamma functions."""
    rest = n - k + 1
    usual = y * (digamma_step(rest, k) if by_top else sc.psi(rest) - sc.psi(k + 1))
    vanishes = y == 0
    top, first, second = (np.where(vanishes, x, 1) for x in (n + 1, k + 1, rest))
    u, v = sc.rgamma(first), sc.rgamma(second)
    du, dv = _reciprocal_gamma_slope(first, u), _reciprocal_gamma_slope(second, v)
    product = u * (dv + sc.psi(top) * v) if by_top else du * v - u * dv
    return np.where(vanishes, sc.gamma(top) * product, usual)


special("gamma", lambda x, y: y * sc.psi(x), overflows=True)
special("gammaln", lambda x: sc.psi(x))
special("loggamma", lambda g, x: g * sc.psi(above(0, x, g)))
special("rgamma", _reciprocal_gamma_slope)
special("psi", lambda x: hurwitz_zeta(2, x))
special("beta", lambda a, b, y: -y * digamma_step(a, b), lambda a, b, y: -y * digamma_step(b, a))
special("betaln", lambda a, b: -digamma_step(a, b), lambda a, b: -digamma_step(b, a))
special("poch", lambda a, b, y: y * digamma_step(a, b), lambda a, b, y: y * sc.psi(a + b))
special(
    "binom",
    lambda a, b, y: _binomial_slope(a, b, y, by_top=True),
    lambda a, b, y: _binomial_slope(a, b, y, by_top=False),
)
