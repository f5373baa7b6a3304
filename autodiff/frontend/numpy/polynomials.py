"""NumPy's polynomial functions.

NumPy drops leading coefficients that are zero. One that is differentiated stays here: it is zero
only at this point, and dropping it would drop its derivative.
"""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from gradients.arrays import Array, filled, is_complex, namespace
from gradients.kinks import with_derivative_of
from gradients.steps import stop_gradient

from ...core.tracer import for_any_example, is_differentiated
from ..dispatch.functions import implements
from ..dispatch.operands import array
from ..standins import intercept, when_imported
from .building_blocks import beside, dense, inexact, shaped
from .joining import concatenate, stack
from .rearranging import at_least


def _horner(coefficients: Any, x: Array) -> Array:
    """From the highest power down."""
    y = filled(0, x.shape, x.dtype, x)
    for c in coefficients:
        y = y * x + c
    return y


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Array:
    return _horner(beside(p, x), beside(x, p))


def _padded(p: Array, length: int) -> Array:
    return p if len(p) >= length else concatenate([filled(0, (length - len(p),), p.dtype, p), p])


@implements(np.polyadd)
def polyadd(a1: Any, a2: Any) -> Array:
    a, b = at_least(a1, 1), at_least(a2, 1)
    return _padded(a, len(b)) + _padded(b, len(a))


@implements(np.polysub)
def polysub(a1: Any, a2: Any) -> Array:
    return polyadd(a1, -array(a2))


def _trimmed(p: Any, tolerance: float = 0) -> Array:
    p = at_least(p, 1)
    while len(p) > 1 and not is_differentiated(p) and abs(p[0]) <= tolerance:
        p = p[1:]
    return p


def _new_poly1d(
    init: Callable[..., None], self: Any, c_or_r: Any, r: bool = False, variable: Any = None
) -> None:
    init(self, [1.0], False, variable)
    self._coeffs = poly(c_or_r) if r else _trimmed(c_or_r)


intercept("numpy", "poly1d.__init__", _new_poly1d)


@implements(np.polymul)
def polymul(a1: Any, a2: Any) -> Array:
    return np.convolve(_trimmed(a1), _trimmed(a2))


@implements(np.polydiv)
def polydiv(u: Any, v: Any) -> tuple[Array, Array]:
    u, v = inexact(at_least(u, 1)), inexact(at_least(v, 1))
    rest, quotient = u.astype(np.result_type(u.dtype, v.dtype)), []
    zero = filled(0, (1,), rest.dtype, rest)
    while len(rest) >= len(v):
        quotient.append(rest[0] / v[0])
        rest = concatenate([rest[1 : len(v)] - quotient[-1] * v[1:], rest[len(v) :]])
    return stack(quotient) if quotient else +zero, _trimmed(rest, 1e-8) if len(rest) else +zero


def _powers(p: Array, lowest: int) -> Array:
    return namespace(p).arange(len(p) - 1 + lowest, 0, -1)


@implements(np.polyder)
def polyder(p: Any, m: int = 1) -> Array:
    if m < 0:
        raise ValueError("Order of derivative must be positive (see polyint)")
    p = array(p)
    for _ in range(int(m)):
        p = p[:-1] * _powers(p, 0)
    return p


@implements(np.polyint)
def polyint(p: Any, m: int = 1, k: Any = None) -> Array:
    p = array(p)
    constants = at_least(beside(0.0 if k is None else k, p), 1)
    if m < 0 or 1 != len(constants) < m:
        raise ValueError("m must not be negative, and k must be a scalar or have m entries")
    for i in range(int(m)):
        p = concatenate([p / _powers(p, 1), constants[i % len(constants)][None]])
    return p


@implements(np.poly)
def poly(seq_of_zeros: Any) -> Array:
    zeros = inexact(at_least(seq_of_zeros, 1))
    if zeros.ndim > 1:
        return _characteristic(zeros)
    p = _with_zeros(zeros)
    fixed = stop_gradient(zeros)
    is_real = is_complex(p) and np.all(np.sort(fixed) == np.sort(np.conj(fixed)))
    return dense(p.real) if is_real else p if len(zeros) else 1.0


def _with_zeros(zeros: Array) -> Array:
    none = filled(0, (1,), zeros.dtype, zeros)
    p = none + 1
    for zero in zeros:
        p = concatenate([p, none]) - zero * concatenate([none, p])
    return p


def _characteristic(a: Array) -> Array:
    """By the Faddeev-LeVerrier recursion, which is smooth at repeated eigenvalues too."""
    if a.ndim != 2 or a.shape[0] != a.shape[1] or not a.size:
        raise ValueError("input must be 1d or non-empty square 2d array.")
    identity = namespace(a).eye(len(a), dtype=a.dtype)
    m, coefficients = identity, [identity[0, 0]]
    for k in range(1, len(a) + 1):
        m = a @ m
        coefficients.append(-np.trace(m) / k)
        m = m + coefficients[-1] * identity
    smooth = stack(coefficients)
    # The recursion loses digits, so it supplies only the derivatives.
    zeros = np.linalg.eigvals(stop_gradient(a))
    exact = poly(zeros) if is_complex(a) else _with_zeros(zeros).real
    return with_derivative_of(dense(exact), smooth)


@implements(np.roots)
def roots(p: Any) -> Array:
    p = given = inexact(at_least(p, 1))
    if p.ndim != 1:
        raise ValueError("Input must be a rank-1 array.")
    while len(p) and stop_gradient(p[0]) == 0:  # its root is at infinity
        p = p[1:]
    if len(p) < 2:
        return namespace(p).zeros(0)
    shift = namespace(p).eye(len(p) - 2, len(p) - 1, dtype=p.dtype)
    found = np.linalg.eigvals(concatenate([-p[None, 1:] / p[0], shift]))
    if len(p) < len(given) and is_differentiated(p):
        # A dropped zero moves the roots too. Newton's steps give derivatives up to the 15th.
        moved = fixed = stop_gradient(found)
        with np.errstate(all="ignore"):
            for _ in range(4):
                moved = moved - _horner(given, moved) / _horner(polyder(given), moved)
        found = with_derivative_of(fixed, moved)
    stays_complex = is_complex(p) or for_any_example(np.imag(stop_gradient(found)) != 0)
    return found if stays_complex else np.real(found).copy()


@implements(np.vander)
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Array:
    x = array(x)
    if x.ndim != 1:
        raise ValueError("x must be a one-dimensional array or sequence.")
    x = x.astype(np.promote_types(x.dtype, int))
    columns = [filled(1, x.shape, x.dtype, x)]
    for _ in range(1, count := len(x) if N is None else N):
        columns.append(columns[-1] * x)
    return stack(columns if increasing else columns[::-1], 1)[:, :count]


@implements(np.polyfit)
def polyfit(
    x: Any, y: Any, deg: int, rcond: Any = None, full: bool = False, w: Any = None, cov: Any = False
) -> Any:
    x, y, order = inexact(array(x)), inexact(array(y)), int(deg) + 1
    if deg < 0:
        raise ValueError("expected deg >= 0")
    if x.ndim != 1 or not x.size or y.ndim not in (1, 2) or len(x) != len(y):
        raise TypeError("expected a non-empty vector x, and a 1D or 2D y of the same length")
    rcond = len(x) * np.finfo(x.dtype).eps if rcond is None else rcond
    design, column = vander(x, order), (..., *(None,) * (y.ndim - 1))
    if w is not None:
        design, y = design * array(w)[:, None], y * array(w)[column]
    scale = np.sqrt(np.sum(design * design, 0))
    design = design / scale
    scaled, residuals, rank, singular_values = np.linalg.lstsq(design, y, rcond)
    p = scaled / scale[column]
    if full:
        return p, residuals, rank, singular_values, rcond
    if for_any_example(rank != order):
        warnings.warn("Polyfit may be poorly conditioned", np.exceptions.RankWarning, stacklevel=5)
    if not cov:
        return p
    if cov != "unscaled" and len(x) <= order:
        raise ValueError("the number of data points must exceed order to scale the covariance")
    spread = np.linalg.inv(design.T @ design) / (scale[:, None] * scale)
    return p, spread[column] * (1 if cov == "unscaled" else residuals / (len(x) - order))


def _series(c: Array, x: Array, tensor: bool) -> Array:
    """`numpy.polynomial`'s order: the lowest power first, along the first axis of `c`."""
    return _horner(shaped(c, c.shape + (1,) * (x.ndim * tensor))[::-1], x)


def polyvalnd(pts: Any, c: Any) -> Array:
    coordinates, c = [array(x) for x in pts], inexact(array(c))
    if len({x.shape for x in coordinates}) > 1:
        raise ValueError("the coordinates have incompatible shapes")
    for i, x in enumerate(coordinates):
        c = _series(c, x, i == 0)
    return c


def polyval2d(x: Any, y: Any, c: Any) -> Array:
    return polyvalnd((x, y), c)


def polygrid2d(x: Any, y: Any, c: Any) -> Array:
    return _series(_series(inexact(array(c)), array(x), True), array(y), True)


def _trim_sequence(trim: Callable[[Any], Any], seq: Any) -> Any:
    return seq if is_differentiated(seq) else trim(seq)


def _register_series() -> None:
    implements(np.polynomial.polynomial.polyval2d)(polyval2d)
    implements(np.polynomial.polynomial.polygrid2d)(polygrid2d)
    if hasattr(np.polynomial.polynomial, "polyvalnd"):
        implements(np.polynomial.polynomial.polyvalnd)(polyvalnd)


when_imported("numpy.polynomial", _register_series)
intercept("numpy.polynomial", "polyutils.trimseq", _trim_sequence)
