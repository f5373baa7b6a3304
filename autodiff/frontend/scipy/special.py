"""`scipy.special`: the ufuncs that are composites, and the functions that are no ufuncs."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special as sc

from gradients import Op
from gradients.arrays import Array, is_complex
from gradients.kinks import nan_where, with_derivative_of
from gradients.scipy import bessel, classical, gamma, incomplete, probability  # noqa: F401
from gradients.scipy.definition import RESTRICTED
from gradients.steps import stop_gradient

from ..dispatch.functions import call_as_constant, constant, implements
from ..dispatch.operands import array, operand
from ..dispatch.ufuncs import apply
from ..numpy.exponentials import below_top
from .calls import double, inexact, replaces, require_constant, unsupported

SPECIAL = "scipy.special"


def _restricted(op: Op, unknown: tuple[int, ...], *inputs: Any) -> Array:
    inputs = tuple(map(operand, inputs))
    name = f"{SPECIAL}.{op.ufunc.__name__}"
    for i in unknown:
        require_constant(name, f"argument {i + 1}", inputs[i])
    if op is bessel.ive and is_complex(inputs[1]):
        unsupported(name, "a complex argument", "write iv(v, z) * np.exp(-abs(z.real)).")
    return apply(op, *inputs)


def _on_operands(formula: Callable[..., Array], *inputs: Any) -> Array:
    return formula(*map(operand, inputs))


def _of_degrees(exact: np.ufunc, function: np.ufunc, x: Array) -> Array:
    """With SciPy's own value, which is exact at right angles."""
    return with_derivative_of(call_as_constant(exact, (x,), {}), function(np.radians(x)))


_FORMULAS: dict[str, Callable[..., Array]] = {
    "cbrt": np.cbrt,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log1p": np.log1p,
    "round": np.rint,
    "exp10": lambda x: 10.0**x,
    "cosm1": lambda x: -2 * np.sin(0.5 * x) ** 2,
    "sindg": functools.partial(_of_degrees, sc.sindg, np.sin),
    "cosdg": functools.partial(_of_degrees, sc.cosdg, np.cos),
    "tandg": functools.partial(_of_degrees, sc.tandg, np.tan),
    "chdtr": lambda df, x: sc.gammainc(0.5 * df, 0.5 * x),
    "chdtrc": lambda df, x: sc.gammaincc(0.5 * df, 0.5 * x),
    "chdtri": lambda df, p: 2 * sc.gammainccinv(0.5 * df, p),
    "gdtr": lambda rate, shape, x: sc.gammainc(shape, rate * x),
    "gdtrc": lambda rate, shape, x: sc.gammaincc(shape, rate * x),
    "pdtr": lambda k, mean: sc.gammaincc(np.floor(k) + 1, mean),
    "pdtrc": lambda k, mean: sc.gammainc(np.floor(k) + 1, mean),
    "fdtr": lambda n, d, x: sc.betainc(0.5 * n, 0.5 * d, n * x / (n * x + d)),
    "fdtrc": lambda n, d, x: sc.betainc(0.5 * d, 0.5 * n, d / (n * x + d)),
    "fdtri": lambda n, d, p: d / n * np.exp(sc.logit(sc.betaincinv(0.5 * n, 0.5 * d, p))),
}

for _ufunc, (_op, _unknown) in RESTRICTED.items():
    implements(_ufunc)(functools.partial(_restricted, _op, _unknown))
for _name, _formula in _FORMULAS.items():
    implements(getattr(sc, _name))(functools.partial(_on_operands, _formula))
constant(sc.gammasgn)


@implements(sc.voigt_profile)
def voigt_profile(x: Any, sigma: Any, gamma: Any) -> Array:
    x, sigma, gamma = map(operand, (x, sigma, gamma))
    z, width = x + 1j * gamma, math.sqrt(2) * sigma
    # A narrow Gaussian's share is a series, since the quotient's derivatives in it cancel.
    is_narrow = (sigma == 0) | ((sigma > 0) & (gamma >= 0) & (100 * sigma < np.abs(z)))
    with np.errstate(all="ignore"):
        voigt = np.real(sc.wofz(z / width)) / (math.sqrt(math.pi) * width)
        ratio, series = np.square(sigma / z), 1
        for k in range(11, 0, -2):
            series = 1 + k * ratio * series
        return np.where(is_narrow, -np.imag(series / z) / math.pi, voigt)


def _shift(x: Array, axis: Any) -> Array:
    """The maximum, as a constant: subtracting it changes no derivative."""
    top = np.max(stop_gradient(np.real(x)), axis, keepdims=True)
    return np.where(np.isfinite(top), top, 0)


def _weighted_log_sum(a: Array, b: Array | None, axis: Any, is_signed: bool) -> tuple[Array, Array]:
    """The logarithm and the sign of the sum of `b * exp(a)`."""
    if a.size == 0:
        top = np.sum(a, axis, keepdims=True)
    else:
        top = _shift(a if b is None else np.where(b == 0, -np.inf, a), axis)
    terms = np.exp(a - top)
    if b is not None:
        terms = np.where((b == 0) & ~np.isfinite(terms), 0, b * terms)
    total = np.sum(terms, axis, keepdims=True)
    logs = np.log(np.abs(total) if is_signed else total)
    return np.where(total == 0, -np.inf, logs) + top, np.sign(total)


@replaces(SPECIAL)
@np.errstate(all="ignore")
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """A sum of impossible events is a constant, so that it spoils no other derivative."""
    a = np.atleast_1d(inexact(a))
    if b is not None:
        a, b = np.broadcast_arrays(a, inexact(b))
    if b is not None or return_sign or is_complex(a) or a.size == 0:
        results = _weighted_log_sum(a, b, axis, return_sign)[: 1 + bool(return_sign)]
    else:
        top, _, _, rest = below_top(a, axis)
        results = (np.where(top == -np.inf, -np.inf, top + np.log1p(rest)),)
    results = tuple((y if keepdims else np.squeeze(y, axis))[()] for y in results)
    return results if return_sign else results[0]


def _relative(x: Any, axis: Any) -> tuple[Array, Array, Array]:
    """`x` minus its maximum, the exponentials of that, and their sum minus 1."""
    x = array(x)
    if x.dtype.kind != "f":
        weights = np.exp(gaps := x - _shift(x, axis))
        return gaps, weights, np.sum(weights, axis, keepdims=True) - 1
    top, gaps, weights, rest = below_top(x, axis)
    is_infinite = np.isinf(top)  # SciPy subtracts it from itself
    return nan_where(is_infinite & (gaps == 0), gaps), nan_where(is_infinite, weights), rest


@replaces(SPECIAL)
def softmax(x: Any, axis: Any = None) -> Array:
    _, weights, rest = _relative(x, axis)
    return weights / (1 + rest)


@replaces(SPECIAL)
def log_softmax(x: Any, axis: Any = None) -> Array:
    gaps, _, rest = _relative(x, axis)
    return gaps - np.log1p(rest)


@replaces(SPECIAL)
def softplus(x: Any) -> Array:
    return np.logaddexp(0, array(x))


@replaces(SPECIAL)
def polygamma(n: Any, x: Any) -> Array:
    require_constant(f"{SPECIAL}.polygamma", "its order", n)
    n, x = array(n), array(x)
    higher = (-1.0) ** (n + 1) * sc.gamma(n + 1.0) * gamma.hurwitz_zeta(n + 1, x)
    return np.where(n == 0, sc.psi(x), higher)


@replaces(SPECIAL)
def zeta(x: Any, q: Any = None) -> Array:
    require_constant(f"{SPECIAL}.zeta", "its first argument", x)
    return gamma.hurwitz_zeta(operand(x), 1.0 if q is None else operand(q))


@replaces(SPECIAL)
def multigammaln(a: Any, d: int) -> Array:
    terms = sc.gammaln(array(a)[..., None] - np.arange(operator.index(d)) / 2)
    return d * (d - 1) / 4 * math.log(math.pi) + np.sum(terms, axis=-1)


@replaces(SPECIAL)
def comb(N: Any, k: Any, *, exact: bool = False, repetition: bool = False) -> Array:
    if exact:
        require_constant(f"{SPECIAL}.comb(exact=True)", "its arguments", N, k)
        return sc.comb(int(N), int(k), exact=True, repetition=repetition)
    N, k = array(N), array(k)
    N = N + k - 1 if repetition else N
    return np.where((k <= N) & (N >= 0) & (k >= 0), sc.binom(N, k), repetition & (k == 0))[()]


@replaces(SPECIAL)
def perm(N: Any, k: Any, exact: bool = False) -> Array:
    if exact:
        require_constant(f"{SPECIAL}.perm(exact=True)", "its arguments", N, k)
        return sc.perm(int(N), int(k), exact=True)
    N, k = array(N), array(k)
    return np.where((k <= N) & (N >= 0) & (k >= 0), sc.poch(N - k + 1, k), 0)[()]


@replaces(SPECIAL)
def factorial(n: Any, exact: bool = False) -> Array:
    if exact:
        return sc.factorial(np.asarray(n)[()], exact=True)  # a differentiated value refuses
    n = double(n)
    return np.where(n < 0, 0, sc.gamma(n + 1))[()]


@replaces(SPECIAL)
def lambertw(z: Any, k: int = 0, tol: float = 1e-8) -> Array:
    return classical.lambertw(array(z), k=operator.index(k), tol=float(tol))


def _spherical(name: str, n: Any, z: Any, derivative: bool = False) -> Array:
    require_constant(f"{SPECIAL}.{name}", "its order", n)
    function, slope = bessel.SPHERICAL[name]
    return (slope if derivative else function)(array(n), array(z))


for _name in bessel.SPHERICAL:
    replaces(SPECIAL, _name)(functools.partial(_spherical, _name))
