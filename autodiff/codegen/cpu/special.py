"""Error functions and gamma functions on whole vectors. Rare arguments go to the library."""

import functools
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

from ..passes.special import ufunc_of
from . import fitting
from .fitting import BERNOULLI, DIGAMMA_ROOT, fitted
from .ir import Vector
from .transcendental import exp, is_double, log, polynomial, unless

_PIVOT = 4  # the `x` that maps to the middle of the range on which erfcx is fitted
_BESSEL_FAR = 16
_FAR = 10  # from where the gamma functions follow their asymptotic series


def _mapped_erfcx(t: Decimal) -> Decimal:
    x = _PIVOT * (1 + t) / (1 - t)
    return (1 + 2 * x) * fitting.erfcx(x)


def _right_erfcx(x: Vector) -> Vector:
    coefficients = fitted(_mapped_erfcx, -1, 1, 24 if is_double(x) else 12)
    t = (x - _PIVOT) / (x + _PIVOT)
    tail = t * polynomial(t, coefficients[1:])
    return x.test("==", 0).select(1, (tail + coefficients[0]) / x.times_plus(2, 1))


def _exp_of_square(x: Vector, sign: int) -> Vector:
    """With the rounding error of the square, which the exponential would magnify."""
    square = x * x
    result = exp(square * sign)
    return result.times_plus(x.intrinsic("fma", x, -square) * sign, result)


def _small_erf(x: Vector) -> Vector:
    return x * polynomial(x * x, fitted(fitting.erf_over_x, 0, 0.25, 10 if is_double(x) else 5))


def _tail(x: Vector) -> Vector:
    """erfc(|x|)."""
    size = abs(x).test(">", 30).select(30, abs(x))
    return _right_erfcx(size) * _exp_of_square(size, -1)


def erf(x: Vector) -> Vector:
    return (
        abs(x).test("<", 0.5).select(_small_erf(x), (x.like(1) - _tail(x)).intrinsic("copysign", x))
    )


def erfc(x: Vector) -> Vector:
    tail = _tail(x)
    far = x.test("<", 0).select(x.like(2) - tail, tail)
    return abs(x).test("<", 0.5).select(x.like(1) - _small_erf(x), far)


def erfcx(x: Vector) -> Vector:
    right = _right_erfcx(abs(x))
    result = x.test("<", 0).select(_exp_of_square(x, 1) * 2 - right, right)
    is_usual = x.test(">", -26) & x.test("<", 1e300)
    return unless(~is_usual, result, ufunc_of("scipy.special.erfcx"), x)


def _far_bessel(order: int, inverse: Decimal) -> Decimal:
    return fitting.scaled_bessel(order, 1 / inverse) / inverse.sqrt()


def _scaled_bessel(order: int) -> Callable[[Vector], Vector]:
    far = functools.partial(_far_bessel, order)

    def function(x: Vector) -> Vector:
        size, square = abs(x), x * x
        # The series has no negative term, and a fit would spread the error of the largest.
        series = [
            1 / (4**k * math.factorial(k) * math.factorial(k + order) * 2**order) for k in range(32)
        ]
        small = polynomial(square, series) * exp(-size)
        large = polynomial(x.like(1) / size, fitted(far, 0, 1 / _BESSEL_FAR, 14)) / size.intrinsic(
            "sqrt"
        )
        result = size.test("<", _BESSEL_FAR).select(small * size if order else small, large)
        return result.intrinsic("copysign", x) if order else result

    return function


i0e, i1e = _scaled_bessel(0), _scaled_bessel(1)


def _is_rare(x: Vector) -> Vector:
    return ~(x.test(">", 1e-100) & x.test("<", 1e100))


def _rising_product(first: Vector, count: Vector) -> tuple[Vector, Vector]:
    """`first * (first + 1) * ...` with `count` factors, and its derivative."""
    product, slope = first.like(1), first.like(0)
    for k in range(_FAR - 2):
        is_due, factor = count.test(">", k), first + k
        slope = is_due.select(slope.times_plus(factor, product), slope)
        product = is_due.select(product * factor, product)
    return product, slope


def _log_gamma_near_2(u: Decimal) -> Decimal:
    return fitting.log_gamma(2 + u) / u


def gammaln(x: Vector) -> Vector:
    """Below `_FAR`, by whole steps to within a half of 2, so that both zeros are exact."""
    whole, is_far = x.intrinsic("rint"), x.test(">", _FAR)
    u = x - whole
    factor = _rising_product(u + 2, whole - 2)[0]
    factor = whole.test("<", 2).select(whole.test("<", 1).select(x * (x + 1), x), factor)
    logarithm = log(is_far.select(x, factor))
    near = u.times_plus(
        polynomial(u, fitted(_log_gamma_near_2, -0.5, 0.5, 20)),
        whole.test("<", 2).select(-logarithm, logarithm),
    )
    inverse = x.like(1) / x
    series = [p / (q * 2 * k * (2 * k - 1)) for k, (p, q) in enumerate(BERNOULLI[:7], 1)]
    rest = inverse.times_plus(
        polynomial(inverse * inverse, series), math.log(2 * math.pi) / 2 - 0.5
    )
    result = is_far.select((x - 0.5).times_plus(logarithm - 1, rest), near)
    return unless(_is_rare(x), result, ufunc_of("scipy.special.gammaln"), x)


def _digamma_near_root(u: Decimal) -> Decimal:
    x = Decimal("1.5") + u
    return fitting.digamma(x) / (x - DIGAMMA_ROOT)


def psi(x: Vector) -> Vector:
    whole, is_far = x.intrinsic("floor"), x.test(">=", _FAR)
    u, root = x - whole, Fraction(DIGAMMA_ROOT) - 1
    product, slope = _rising_product(u + 1, whole - 1)
    is_direct = is_far | x.test("<", 1)
    inverse = is_direct.select(-1, slope) / is_direct.select(x, product)
    gap = (u - float(root)) - float(root - Fraction(float(root)))
    near = gap.times_plus(polynomial(u - 0.5, fitted(_digamma_near_root, -0.5, 0.5, 22)), inverse)
    series = polynomial(
        inverse * inverse, [p / (q * 2 * k) for k, (p, q) in enumerate(BERNOULLI[:7], 1)]
    )
    far = log(x) + inverse * (-inverse).times_plus(series, 0.5)
    return unless(_is_rare(x), is_far.select(far, near), ufunc_of("scipy.special.psi"), x)


def trigamma(x: Vector) -> Vector:
    inverse = x.like(1) / (x + _FAR)
    series = polynomial(inverse * inverse, [p / q for p, q in BERNOULLI])
    total = inverse.times_plus(inverse * inverse.times_plus(series, 0.5), inverse)
    for k in range(_FAR - 2, -1, -2):  # two terms share a division
        near, far = ((x + j) * (x + j) for j in (k, k + 1))
        total += (near + far) / (near * far)
    zeta = ufunc_of("scipy.special._ufuncs._zeta")
    return unless(~(x.test(">", 1e-50) & x.test("<", 1e50)), total, zeta, x.like(2), x)
