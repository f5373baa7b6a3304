"""Orthogonal polynomials, and the integrals and series of mathematical physics."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy.special as sc

from ..arrays import Array
from ..batching import broadcasting
from ..kinks import above
from ..op import Op, elementwise, general
from .definition import special


def _lowered(n: Array) -> Array:
    """The degree of a polynomial's derivative. For a constant any will do: its factor is 0."""
    return np.where(n == 0, n, n - 1)


def _jacobi_slope(inputs: Sequence[Array]) -> Array:
    n, alpha, beta, x = inputs
    return (n != 0) * 0.5 * (n + alpha + beta + 1) * jacobi(_lowered(n), alpha + 1, beta + 1, x)


def _gegenbauer_slope(n: Array, alpha: Array, x: Array) -> Array:
    return (n != 0) * 2 * alpha * gegenbauer(_lowered(n), alpha + 1, x)


def _laguerre_slope(n: Array, alpha: Array, x: Array) -> Array:
    return (n != 0) * -laguerre(_lowered(n), alpha + 1, x)


jacobi: Op = special("eval_jacobi", None, None, None, _jacobi_slope)
gegenbauer: Op = special("eval_gegenbauer", None, None, lambda a, b, c: _gegenbauer_slope(a, b, c))
laguerre: Op = special("eval_genlaguerre", None, None, lambda a, b, c: _laguerre_slope(a, b, c))
hermite: Op = special("eval_hermite", None, lambda a, b: 2 * a * hermite(_lowered(a), b))
hermitenorm: Op = special("eval_hermitenorm", None, lambda a, b: a * hermitenorm(_lowered(a), b))
special("eval_laguerre", None, lambda a, b: _laguerre_slope(a, 0.0, b))
special("eval_legendre", None, lambda a, b: _gegenbauer_slope(np.where(a < 0, -1 - a, a), 0.5, b))
chebyu: Op = special(
    "eval_chebyu",
    None,
    lambda a, b: np.sign(a + 1) * _gegenbauer_slope(np.maximum(np.abs(a + 1), 1) - 1, 1.0, b),
)
special("eval_chebyt", None, lambda a, b: np.abs(a) * chebyu(np.abs(a) - 1, b))

hyp0f1: Op = special("hyp0f1", None, lambda a, b: hyp0f1(a + 1, b) / a)
hyp1f1: Op = special("hyp1f1", None, None, lambda a, b, c: a / b * hyp1f1(a + 1, b + 1, c))
hyperu: Op = special("hyperu", None, None, lambda a, b, c: -a * hyperu(a + 1, b + 1, c))
hyp2f1: Op = special(
    "hyp2f1",
    None,
    None,
    None,
    lambda a, b, c, inputs: a * b / c * hyp2f1(a + 1, b + 1, c + 1, inputs[3]),
)

special("exp1", lambda g, x: -g * np.exp(-x) / above(0, x, g))
special("expi", lambda x: np.exp(x) / x, overflows=True)
expn: Op = special(
    "expn",
    None,
    lambda a, b: -np.where(a < 1, np.exp(-b) * (1 + b) / (b * b), expn(np.maximum(a - 1, 0), b)),
)
# As series: the forms in K and E divide by the parameter.
special("ellipk", lambda x: math.pi / 8 * hyp2f1(1.5, 1.5, 2.0, x))
special("ellipe", lambda x: -math.pi / 8 * hyp2f1(0.5, 1.5, 2.0, x))
lambertw = elementwise(
    "LambertW", lambda x, k, tol: sc.lambertw(x, k, tol), lambda y: np.exp(-y) / (1 + y)
)
special("wrightomega", lambda y: np.where(np.abs(y) > 1, 1 - 1 / (1 + y), y / (1 + y)))


def _several(name: str, slopes: Callable[[Array, Sequence[Array]], Sequence[Array]]) -> Op:
    """The op of a ufunc with one input and several outputs."""

    def vjp(g: Sequence[Array], x: Array, y: Sequence[Array]) -> Array:
        return sum(part * slope for part, slope in zip(g, slopes(x, y)) if part is not None)

    def jvp(tangents: Sequence[Array], x: Array, y: Sequence[Array]) -> tuple[Array, ...]:
        return tuple(tangents[0] * slope for slope in slopes(x, y))

    return general(name.title(), getattr(sc, name), vjp, jvp=jvp, batch=broadcasting())


_several("airy", lambda x, y: (y[1], x * y[0], y[3], x * y[2]))
_several("fresnel", lambda x, y: (np.sin(math.pi / 2 * x * x), np.cos(math.pi / 2 * x * x)))
_several("sici", lambda x, y: (np.sinc(x / math.pi), np.cos(x) / x))
