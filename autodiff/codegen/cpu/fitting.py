"""Polynomials for special functions, fitted in long decimal arithmetic when first used."""

import decimal
import functools
import itertools
import math
import operator
from collections.abc import Callable
from decimal import Decimal

from .transcendental import PI

DIGAMMA_ROOT = Decimal("1.461632144968362341262659542325721328468")
BERNOULLI = ((1, 6), (-1, 30), (1, 42), (-1, 30), (5, 66), (-691, 2730), (7, 6), (-3617, 510))


@functools.cache
def fitted(
    function: Callable[[Decimal], Decimal], low: float, high: float, count: int
) -> list[float]:
    """Coefficients, from the constant up, that interpolate `function` at Chebyshev's points."""
    with decimal.localcontext(decimal.Context(prec=70)):
        angles = (math.pi * (k + 0.5) / count for k in range(count))
        points = [Decimal(low + (high - low) * (1 + math.cos(angle)) / 2) for angle in angles]
        slopes = list(map(function, points))
        for order in range(1, count):
            for i in reversed(range(order, count)):
                slopes[i] = (slopes[i] - slopes[i - 1]) / (points[i] - points[i - order])
        terms: list[Decimal] = []
        for point, slope in zip(points[::-1], slopes[::-1]):
            terms = [
                lower - point * term for lower, term in zip([slope, *terms], [*terms, Decimal()])
            ]
        return list(map(float, terms))


def _root_pi() -> Decimal:
    return (Decimal(PI.numerator) / PI.denominator).sqrt()


def erf_over_x(square: Decimal) -> Decimal:
    terms = ((-square) ** k / (math.factorial(k) * (2 * k + 1)) for k in range(120))
    return 2 / _root_pi() * sum(terms)


def erfcx(x: Decimal) -> Decimal:
    if x < 4:
        return (x * x).exp() * (1 - x * erf_over_x(x * x))
    fraction = x
    for k in range(100, 0, -1):
        fraction = x + k / (2 * fraction)
    return 1 / (fraction * _root_pi())


def log_gamma(x: Decimal) -> Decimal:
    far = x + 40
    series = sum(
        p / (q * 2 * k * (2 * k - 1) * far ** (2 * k - 1)) for k, (p, q) in enumerate(BERNOULLI, 1)
    )
    constant = (_root_pi() * Decimal(2).sqrt() / math.prod(x + k for k in range(40))).ln()
    return (far - Decimal("0.5")) * far.ln() - far + series + constant


def digamma(x: Decimal) -> Decimal:
    step = Decimal("1e-20")
    return (log_gamma(x + step) - log_gamma(x - step)) / (2 * step)


def scaled_bessel(order: int, x: Decimal) -> Decimal:
    """`exp(-x) * I(order, x)`, for the orders 0 and 1."""
    if x > 60:
        ratios = (((2 * k - 1) ** 2 - 4 * order) / (8 * k * x) for k in range(1, 40))
        return (1 + sum(itertools.accumulate(ratios, operator.mul))) / (2 * x).sqrt() / _root_pi()
    ratios = (x * x / (4 * k * (k + order)) for k in range(1, 130))
    return (1 + sum(itertools.accumulate(ratios, operator.mul))) * (x / 2) ** order / x.exp()
