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
from gradients.scipy import bessel, classical, gamma, incomplete, probability  # noqa: F401
from gradients.scipy.definition import RESTRICTED
from gradients.steps import stop_gradient

from ..dispatch.functions import constant, implements
from ..dispatch.operands import array, operand
from ..dispatch.ufuncs import apply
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


_FORMULAS: dict[str, Callable[..., Array]] = {
    "cbrt": np.cbrt,
    "exp2": np.exp2,
    "expm1": np.expm1,
    "log1p": np.log1p,
    "round": np.rint,
    "exp10": lambda x: 10.0**x,
    "cosm1": lambda x: -2 * np.sin(0.5 * x) ** 2,
    "sindg": lambda x: np.sin(np.radians(x)),
    "cosdg": lambda x: np.cos(np.radians(x)),
    "tandg": lambda x: np.tan(np.radians(x)),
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
    width = math.sqrt(2) * sigma
    with np.errstate(all="ignore"):
        voigt = np.real(sc.wofz((x + 1j * gamma) / width)) / (math.sqrt(math.pi) * width)
        lorentz = gamma / (math.pi * (x * x + gamma * gamma))
        curvature = 2 * lorentz * (3 * x * x - gamma * gamma) / (x * x + gamma * gamma) ** 2
    return np.where(sigma == 0, lorentz + 0.5 * sigma * sigma * curvature, voigt)


def _shift(x: Array, axis: Any) -> Array:
    """The maximum, as a constant: subtracting it changes no derivative."""
    top = np.max(stop_gradient(np.real(x)), axis, keepdims=True)
    return np.where(np.isfinite(top), top, 0)


@replaces(SPECIAL)
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    a = np.atleast_1d(inexact(a))
    if b is not None:
        a, b = np.broadcast_arrays(a, inexact(b))
    if a.size == 0:
        top = np.sum(a, axis, keepdims=True)
    else:
        top = _shift(a if b is None else np.where(b == 0, -np.inf, a), axis)
    with np.errstate(all="ignore"):
        terms = np.exp(a - top)
        if b is not None:
            terms = np.where((b == 0) & ~np.isfinite(terms), 0, b * terms)
        total = np.sum(terms, axis, keepdims=True)
        # A sum of impossible events is a constant, so that it spoils no other derivative.
        logs = np.log(np.abs(total) if return_sign else total)
        result = np.where(total == 0, -np.inf, logs) + top
    results = [result, np.sign(total)] if return_sign else [result]
    results = [(y if keepdims else np.squeeze(y, axis))[()] for y in results]
    return tuple(results) if return_sign else results[0]


@replaces(SPECIAL)
def softmax(x: Any, axis: Any = None) -> Array:
    x = array(x)
    weights = np.exp(x - _shift(x, axis))
    return weights / np.sum(weights, axis, keepdims=True)


@replaces(SPECIAL)
def log_softmax(x: Any, axis: Any = None) -> Array:
    x = array(x)
    gaps = x - _shift(x, axis)
    return gaps - np.log(np.sum(np.exp(gaps), axis, keepdims=True))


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
