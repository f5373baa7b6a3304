"""The error functions, the logistic functions, entropies and power transforms."""

import math

import numpy as np
import scipy.special as sc

from ..arrays import Array, is_complex
from ..kinks import above
from ..lengths import cosine
from ..op import Op, elementwise
from ..transcendental import sech_squared
from .definition import special

TWO_OVER_ROOT_PI = 2 / math.sqrt(math.pi)
ROOT_TWO, ROOT_TWO_PI = math.sqrt(2), math.sqrt(2 * math.pi)


def _far_slope(ratio: Array) -> Array:
    """The asymptotic series of `sqrt(pi) x erfcx(x) - 1`, in `ratio = -0.5 / x**2`."""
    series: Array = 1
    for k in range(39, 1, -2):
        series = 1 + k * ratio * series
    return ratio * series


def _erfcx_slope(x: Array, y: Array) -> Array:
    """`2 x y - 2 / sqrt(pi)`, which cancels for a large `x` unless `y` grows there."""
    is_far = (np.abs(x) > 7) & (is_complex(x) or x > 0)
    far = np.where(is_far, x, 7)
    slope = TWO_OVER_ROOT_PI * _far_slope(-0.5 / far / far)
    if is_complex(x):  # erfcx(x) is 2 exp(x**2) - erfcx(-x), and the imaginary axis has half of it
        left = np.where(np.real(far) <= 0, far, 0)
        slope = slope + 2 * (1 - np.sign(np.real(far))) * left * np.exp(left * left)
    return np.where(is_far, slope, 2 * x * y - TWO_OVER_ROOT_PI)


def _dawson_slope(x: Array, y: Array) -> Array:
    is_far = np.real(x * x) > 49
    far = np.where(is_far, x, 7)
    return np.where(is_far, -_far_slope(0.5 / far / far), 1 - 2 * x * y)


def _log_ndtr_slope(x: Array) -> Array:
    is_left = np.real(x) < 0
    scaled = sc.erfcx(np.where(is_left, x, 0) / -ROOT_TWO)
    return np.where(is_left, 2 / scaled, np.exp(-0.5 * x * x) / sc.ndtr(x)) / ROOT_TWO_PI


special("erf", lambda x: TWO_OVER_ROOT_PI * np.exp(-x * x))
special("erfc", lambda x: -TWO_OVER_ROOT_PI * np.exp(-x * x))
special("erfi", lambda x: TWO_OVER_ROOT_PI * np.exp(x * x), overflows=True)
special("erfcx", _erfcx_slope, overflows=True)
special("erfinv", lambda y: np.exp(y * y) / TWO_OVER_ROOT_PI)
special("erfcinv", lambda y: -np.exp(y * y) / TWO_OVER_ROOT_PI)
special("wofz", lambda x, y: 1j * -_erfcx_slope(-1j * x, y))
special("dawsn", _dawson_slope)
special("ndtr", lambda x: np.exp(-0.5 * x * x) / ROOT_TWO_PI)
special("log_ndtr", _log_ndtr_slope)
special("ndtri", lambda y: ROOT_TWO_PI * np.exp(0.5 * y * y))
special("ndtri_exp", lambda y: 1 / _log_ndtr_slope(y))
special(
    "owens_t",
    lambda a, b: -0.5 * np.exp(-0.5 * a * a) / ROOT_TWO_PI * sc.erf(a * b / ROOT_TWO),
    lambda a, b: np.exp(-0.5 * a * a * (1 + b * b)) / (2 * math.pi * (1 + b * b)),
)

special("expit", lambda x: 0.25 * sech_squared(0.5 * x))  # not y * (1 - y): it is 0 past 37
special("log_expit", lambda x: sc.expit(-x))
special("logit", lambda g, x: g / above(0, x * (1 - x), g))


def _ratio(a: Array, b: Array) -> Array:
    """`a / b`, and 0 where both are: a term with a zero weight is constant."""
    return a / np.where((a == 0) & (b == 0), 1, b)


special("xlogy", lambda b: np.log(b), lambda g, a, b: g * _ratio(a, above(0, b, g * a)))
special("xlog1py", lambda b: np.log1p(b), lambda g, a, b: g * _ratio(a, above(0, 1 + b, g * a)))
special("entr", lambda x: -1 - np.log(x))
special("rel_entr", lambda a, b: np.log(a) - np.log(b) + 1, lambda a, b: -_ratio(a, b))
special("kl_div", lambda a, b: np.log(a) - np.log(b), lambda a, b: 1 - _ratio(a, b))


def _exp_moment(x: Array, power: int) -> Array:
    """The integral of `t**power * exp(x t)` over [0, 1]: a series near 0, else a recurrence."""
    is_near = np.abs(x) < 1 + power / 2
    near, far = np.where(is_near, x, 0), np.where(is_near, 1, x)
    series = 0
    for k in range(24 + 2 * power, -1, -1):
        series = 1 / (k + power + 1) + series * near / (k + 1)
    moment = np.expm1(far) / far
    for k in range(1, power + 1):
        moment = (np.exp(far) - k * moment) / far
    return np.where(is_near, series, moment)


exp_moment: Op = elementwise(
    "ExpMoment", _exp_moment, lambda x, power: exp_moment(x, power=power + 1)
)


def _boxcox_by_power(log: Array, power: Array) -> Array:
    at_zero = np.isinf(log) & (power > 0) & (log < 0)  # the transform is -1 / power there
    slope = log * log * exp_moment(power * log, power=1)
    return np.where(at_zero, 1 / np.where(at_zero, power * power, 1), slope)


def _inverse_boxcox_by_power(x: Array, power: Array, result: Array) -> Array:
    return -_boxcox_by_power(np.log(result), power) * result / (1 + power * x)


def _pseudo_huber_by_width(width: Array, r: Array, length: Array) -> Array:
    excess = r * (r / (length + width))  # length - width
    return excess * (excess / length)


special("exprel", lambda x: exp_moment(x, power=1), overflows=True)
special(
    "boxcox",
    lambda g, a, b: g * above(0, a, g) ** (b - 1.0),
    lambda a, b: _boxcox_by_power(np.log(a), b),
)
special(
    "boxcox1p",
    lambda g, a, b: g * above(0, 1 + a, g) ** (b - 1.0),
    lambda a, b: _boxcox_by_power(np.log1p(a), b),
)
special(
    "inv_boxcox",
    lambda a, b, y: y / (1 + a * b),
    lambda a, b, y: _inverse_boxcox_by_power(a, b, y),
)
special(
    "inv_boxcox1p",
    lambda a, b: sc.inv_boxcox(a, b) / (1 + a * b),  # 1 + y is 0 too early
    lambda a, b: _inverse_boxcox_by_power(a, b, sc.inv_boxcox(a, b)),
)
special("huber", lambda a, b: np.maximum(np.abs(b) - a, 0), lambda a, b: np.clip(b, -a, a))
special(
    "pseudo_huber",
    lambda a, b: _pseudo_huber_by_width(a, b, np.hypot(a, b)),
    lambda a, b: a * cosine(b, a, np.hypot(a, b)),
)
