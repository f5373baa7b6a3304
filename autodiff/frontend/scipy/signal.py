"""`scipy.signal`: convolution and linear filters."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft
import scipy.signal
from numpy.lib.array_utils import normalize_axis_tuple

from gradients.arrays import Array, Shape, is_complex
from gradients.matrices import conj
from gradients.scipy.filters import convolved, padded_for, recurse, slide

from ..dispatch.functions import call_as_constant
from ..dispatch.operands import array
from ..numpy.building_blocks import along, as_shape, gather, reject
from ..standins import intercept
from .calls import inexact, replaces, unsupported
from .ndimage import convolve1d
from .validation import require_finite

SIGNAL = "scipy.signal"
_BOUNDARIES: dict[str, Any] = {
    "wrap": "wrap",
    "circular": "wrap",
    "symm": "symmetric",
    "symmetric": "symmetric",
}


def _pair(in1: Any, in2: Any) -> tuple[Array, Array]:
    a, b = array(in1), array(in2)
    if a.ndim != b.ndim:
        raise ValueError("in1 and in2 should have the same dimensionality")
    return a, b


def _kept(full: Array, a: Shape, b: Shape, mode: str, axes: Any) -> Array:
    """The middle of the full convolution of arrays of shapes `a` and `b`."""
    if mode not in ("full", "same", "valid"):
        raise ValueError("acceptable mode flags are 'valid', 'same', or 'full'")
    if mode == "valid" and not any(all(x[i] >= y[i] for i in axes) for x, y in ((a, b), (b, a))):
        raise ValueError("For 'valid' mode, one must be at least as large as the other")
    valid = [abs(a[i] - b[i]) + 1 if i in axes else n for i, n in enumerate(full.shape)]
    shape = {"full": full.shape, "same": a, "valid": valid}[mode]
    return full[tuple(slice((n - k) // 2, (n - k) // 2 + k) for n, k in zip(full.shape, shape))]


@replaces(SIGNAL, "fftconvolve", "oaconvolve")
def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Array:
    a, b = map(inexact, _pair(in1, in2))
    axes = range(a.ndim) if axes is None else normalize_axis_tuple(as_shape(axes), a.ndim)
    axes = [i for i in axes if a.shape[i] != 1 and b.shape[i] != 1]  # the others broadcast
    if not axes:
        return _kept(a * b, a.shape, b.shape, mode, axes)
    is_real = not (is_complex(a) or is_complex(b))
    there, back = (np.fft.rfftn, np.fft.irfftn) if is_real else (np.fft.fftn, np.fft.ifftn)
    lengths = {i: a.shape[i] + b.shape[i] - 1 for i in axes}
    fast = [scipy.fft.next_fast_len(n, is_real) for n in lengths.values()]
    full = back(there(a, fast, axes) * there(b, fast, axes), fast, axes)
    full = full[tuple(slice(lengths.get(i)) for i in range(a.ndim))]
    return _kept(full, a.shape, b.shape, mode, axes)


@replaces(SIGNAL)
def convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Array:
    a, b = _pair(in1, in2)
    if method not in ("auto", "direct", "fft"):
        raise ValueError("Acceptable method flags are 'auto', 'direct', or 'fft'.")
    if method == "auto":
        blanks = (np.broadcast_to(x.dtype.type(0), x.shape) for x in (a, b))
        method = scipy.signal.choose_conv_method(*blanks, mode)
    dtype = np.result_type(a.dtype, b.dtype)
    if method == "fft" and dtype.kind in "fc":
        return fftconvolve(a, b, mode).astype(dtype)
    large, small = (a, b) if a.size >= b.size else (b, a)
    if mode == "valid" and all(map(operator.ge, large.shape, small.shape)):
        return slide(large, np.flip(small))
    full = slide(padded_for(large, small), np.flip(small))
    return _kept(full, a.shape, b.shape, mode, range(a.ndim))


@replaces(SIGNAL)
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Array:
    return convolve(in1, conj(np.flip(array(in2))), mode, method)


def _planar(a: Array, kernel: Array, mode: str, boundary: str, fill: Any, lean: int) -> Array:
    """`kernel` slid over the extended `a`. `lean` is 1 where an even kernel sits further left."""
    if a.ndim != 2 or kernel.ndim != 2:
        raise ValueError("the inputs must both be 2-D arrays")
    if mode == "valid":
        return convolve(a, np.flip(kernel), mode, "direct")
    before = [{"full": m - 1, "same": (m - 1 + lean) // 2}[mode] for m in kernel.shape]
    widths = [(k, m - 1 - k * (mode == "same")) for k, m in zip(before, kernel.shape)]
    a = a.astype(np.result_type(a.dtype, kernel.dtype))
    if boundary not in ("fill", "pad"):
        return slide(np.pad(a, widths, _BOUNDARIES[boundary]), kernel)
    is_inside = np.pad(np.ones(a.shape, bool), widths)
    return slide(np.where(is_inside, np.pad(a, widths), array(fill).astype(a.dtype)), kernel)


@replaces(SIGNAL)
def convolve2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Array:
    return _planar(array(in1), np.flip(array(in2)), mode, boundary, fillvalue, lean=1)


@replaces(SIGNAL)
def correlate2d(
    in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> Array:
    a, b = _pair(in1, in2)
    if mode == "valid" and a.size < b.size and (is_complex(a) or is_complex(b)):
        # SciPy swaps the two, and so returns the conjugate of the correlation.
        unsupported(f"{SIGNAL}.correlate2d", "a larger, complex `in2`", "use signal.correlate.")
    return _planar(a, conj(b), mode, boundary, fillvalue, lean=0)


def _extended(x: Array, length: int) -> Array:
    return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, length - x.shape[-1])])


def _normalised(b: Any, a: Any) -> tuple[Array, Array]:
    """Both polynomials at one length, with a leading 1 in the denominator."""
    b, a = np.atleast_1d(inexact(b)), np.atleast_1d(inexact(a))
    length = max(len(a), len(b))
    return _extended(b / a[0], length), _extended(a / a[0], length)


@replaces(SIGNAL)
def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    reject(np.ravel(array(a))[0] == 0, "a[0] must be nonzero")
    (b, a), x = _normalised(b, a), np.moveaxis(inexact(x), axis, -1)
    driving, n = convolved(x, b), x.shape[-1]
    if zi is None:
        return np.moveaxis(recurse(a, driving[..., :n]), -1, axis)
    zi = np.moveaxis(inexact(zi), axis, -1)
    if zi.shape[-1] != len(a) - 1:
        raise ValueError(f"zi must have {len(a) - 1} entries along the axis, not {zi.shape[-1]}")
    driving = driving + _extended(zi, driving.shape[-1])
    y = recurse(a, driving[..., :n])
    final = (driving - convolved(y, a))[..., n:]
    return np.moveaxis(y, -1, axis), np.moveaxis(final, -1, axis)


@replaces(SIGNAL)
def lfilter_zi(b: Any, a: Any) -> Array:
    b, a = _normalised(b, a)
    return np.cumsum((b - np.sum(b) / np.sum(a) * a)[:0:-1])[::-1]


@replaces(SIGNAL)
def sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    sos, finals = np.atleast_2d(array(sos)), []
    for i, section in enumerate(sos):
        if zi is None:
            x = lfilter(section[:3], section[3:], x, axis)
        else:
            x, final = lfilter(section[:3], section[3:], x, axis, array(zi)[i])
            finals.append(final)
    return x if zi is None else (x, np.stack(finals))


def _both_ways(stages: list[Any], x: Array, axis: int, padtype: str | None, edge: int) -> Array:
    """Filter forwards and then backwards, each time from the steady state of the first entry."""
    x, edge = np.moveaxis(x, axis, -1), 0 if padtype is None else operator.index(edge)
    if x.shape[-1] <= edge:
        raise ValueError(f"The length of the input vector x must be greater than padlen, {edge}.")
    if padtype is not None:
        modes: dict[str, dict[str, Any]] = {
            "odd": {"mode": "reflect", "reflect_type": "odd"},
            "even": {"mode": "reflect"},
            "constant": {"mode": "edge"},
        }
        x = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(edge, edge)], **modes[padtype])
    for _ in range(2):
        for b, a in stages:
            x = lfilter(b, a, x, zi=lfilter_zi(b, a) * x[..., :1])[0]
        x = x[..., ::-1]
    return np.moveaxis(x[..., edge : x.shape[-1] - edge], -1, axis)


@replaces(SIGNAL)
def filtfilt(
    b: Any, a: Any, x: Any, axis: int = -1, padtype: str | None = "odd", padlen: int | None = None
) -> Array:
    b, a = _normalised(b, a)
    return _both_ways([(b, a)], inexact(x), axis, padtype, 3 * len(a) if padlen is None else padlen)


@replaces(SIGNAL)
def sosfiltfilt(
    sos: Any, x: Any, axis: int = -1, padtype: str | None = "odd", padlen: int | None = None
) -> Array:
    sos = np.atleast_2d(array(sos))
    if padlen is None:
        padlen = 3 * (2 * len(sos) + 1 - min(int(np.sum(sos[:, i] == 0)) for i in (2, 5)))
    return _both_ways([(row[:3], row[3:]) for row in sos], inexact(x), axis, padtype, padlen)


@replaces(SIGNAL)
def upfirdn(
    h: Any,
    x: Any,
    up: int = 1,
    down: int = 1,
    axis: int = -1,
    mode: str = "constant",
    cval: Any = 0,
) -> Array:
    """Each result meets only every `up`th tap."""
    h, x, up, down = inexact(h), np.moveaxis(inexact(x), axis, -1), int(up), int(down)
    if h.ndim != 1 or not h.size or up < 1 or down < 1:
        raise ValueError("h must be 1-D with non-zero length, and up and down must be >= 1")
    if mode not in ("constant", "edge", "wrap", "symmetric", "reflect") or cval:
        unsupported(f"{SIGNAL}.upfirdn", f"mode={mode!r}, cval={cval}", "pad the signal first.")
    taps = -(-len(h) // up)
    latest, phases = np.divmod(np.arange(0, (x.shape[-1] - 1) * up + len(h), down), up)
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(taps, taps)], mode)  # type: ignore[call-overload]
    met = gather(padded, latest[:, None] + taps - np.arange(taps), x.ndim - 1)
    weights = gather(np.pad(h, (0, taps * up - len(h))).reshape(taps, up).T, phases)
    return np.moveaxis(np.sum(met * weights, axis=-1), -1, axis)


def _positions(find: Callable[..., Any], x: Array) -> Any:
    def local_maxima(x: Array) -> Any:
        return find(np.ascontiguousarray(x))

    return call_as_constant(local_maxima, (x,), {})


intercept(f"{SIGNAL}._peak_finding_utils", "_local_maxima_1d", _positions)


@replaces(SIGNAL)
def hilbert(x: Any, N: int | None = None, axis: int = -1) -> Array:
    x = inexact(x)
    if is_complex(x):
        raise ValueError("x must be real.")
    spectrum = np.fft.fft(x, N, axis)
    n = spectrum.shape[axis]
    weights = 1 + np.sign(n - 2 * np.arange(n)) * (np.arange(n) > 0)
    return np.fft.ifft(spectrum * along(weights.astype(x.dtype), axis % x.ndim, x.ndim), axis=axis)


@replaces(SIGNAL)
def detrend(data: Any, axis: int = -1, type: str = "linear") -> Array:
    data = inexact(data)
    centred, n = data - np.mean(data, axis, keepdims=True), data.shape[axis]
    if {"linear": False, "l": False, "constant": True, "c": True}[type] or n < 2:
        return centred
    require_finite(data)
    ramp = np.arange(n) - (n - 1) / 2
    ramp = along((ramp / np.linalg.norm(ramp)).astype(data.dtype), axis % data.ndim, data.ndim)
    return centred - ramp * np.sum(ramp * centred, axis, keepdims=True)


@replaces(SIGNAL)
def savgol_filter(
    x: Any,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: Any = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: Any = 0.0,
) -> Array:
    x = np.moveaxis(inexact(x), axis, -1)
    design = tuple(map(operator.index, (window_length, polyorder, deriv)))
    taps, half = scipy.signal.savgol_coeffs(*design), design[0] // 2
    y = convolve1d(x, taps, mode="constant" if mode == "interp" else mode, cval=cval)
    if mode == "interp" and half:
        fits = scipy.signal.savgol_filter(np.eye(design[0], dtype=x.dtype), *design)
        left, right = x[..., : design[0]] @ fits[:, :half], x[..., -design[0] :] @ fits[:, -half:]
        y = np.concatenate([left, y[..., half:-half], right], axis=-1)
    return np.moveaxis(y, -1, axis) / delta**deriv
