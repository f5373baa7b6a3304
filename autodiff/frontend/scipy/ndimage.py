"""`scipy.ndimage`: the linear filters."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gradients.arrays import Array, shape_of
from gradients.matrices import conj
from gradients.scipy.filters import slide

from ..dispatch.assignment import store
from ..dispatch.operands import array, operand
from ..numpy.building_blocks import as_shape
from .calls import double, replaces, unsupported

NDIMAGE = "scipy.ndimage"
_PADDING = {
    **dict.fromkeys(("reflect", "grid-mirror"), "symmetric"),
    **dict.fromkeys(("wrap", "grid-wrap"), "wrap"),
    **dict.fromkeys(("constant", "grid-constant"), "constant"),
    "mirror": "reflect",
    "nearest": "edge",
}


def _axes(x: Array, axes: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axes is None else normalize_axis_tuple(as_shape(axes), x.ndim)


def _each(value: Any, axes: Sequence[int]) -> list[Any]:
    """One value per axis, from one for all or a sequence."""
    values = list(value) if isinstance(value, list | tuple) or shape_of(value) else None
    if values is not None and len(values) != len(axes):
        raise RuntimeError("sequence argument must have length equal to input rank")
    return values or [value] * len(axes)


def delivered(result: Array, like: Array, output: Any) -> Array:
    """`result` in the input's dtype, or in the dtype or array that `output` is."""
    if isinstance(output, type | str | np.dtype):
        return result.astype(output)
    if output is not None:
        return store(output, result, "unsafe")
    is_widened = result.dtype.kind == "c" and like.dtype.kind != "c"
    return result.astype(np.promote_types(like.dtype, np.complex64) if is_widened else like.dtype)


def _filtered(x: Array, kernel: Array, axes: Any, mode: str, cval: Any, origins: Any) -> Array:
    """The correlation with a kernel that spans `axes`, in double precision as SciPy's is."""
    widths, shape = [(0, 0)] * x.ndim, [1] * x.ndim
    for axis, length, origin in zip(axes, kernel.shape, origins, strict=True):
        before = length // 2 + operator.index(origin)
        if not 0 <= before < length:
            raise ValueError("invalid origin: it must lie inside the kernel")
        widths[axis], shape[axis] = (before, length - 1 - before), length
    padded = np.pad(double(x), widths, _PADDING[mode])  # type: ignore[call-overload]
    if _PADDING[mode] == "constant":
        padded = np.where(np.pad(np.ones(x.shape, bool), widths), padded, operand(cval))
    return slide(padded, double(kernel).reshape(shape))


def _with_kernel(
    flips: bool,
    /,
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    x, weights = array(input), array(weights)
    axes = _axes(x, axes)
    origins = _each(origin, axes)
    if axes != tuple(sorted(axes)):
        unsupported(NDIMAGE, "`axes` out of order", "sort them, and transpose the weights.")
    if flips:
        origins = [-origin - (n % 2 == 0) for origin, n in zip(origins, weights.shape)]
    kernel = np.flip(weights) if flips else conj(weights)
    return delivered(_filtered(x, kernel, axes, mode, cval, origins), x, output)


def _with_vector(
    flips: bool,
    /,
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    return _with_kernel(flips, input, weights, output, mode, cval, origin, axes=axis)


replaces(NDIMAGE, "correlate")(functools.partial(_with_kernel, False))
replaces(NDIMAGE, "convolve")(functools.partial(_with_kernel, True))
correlate1d = replaces(NDIMAGE, "correlate1d")(functools.partial(_with_vector, False))
convolve1d = replaces(NDIMAGE, "convolve1d")(functools.partial(_with_vector, True))


def _gaussian(sigma: Any, order: int, radius: int) -> Array:
    """The normalised samples of a Gaussian, times Hermite's polynomial for a derivative."""
    z = np.arange(-radius, radius + 1) / double(sigma)
    bell = np.exp(-0.5 * z * z)
    previous: Array = 0
    hermite: Array = 1
    for n in range(order):
        previous, hermite = hermite, z * hermite - n * previous
    return bell / np.sum(bell) * hermite / double(sigma) ** order


@replaces(NDIMAGE)
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
) -> Array:
    x = y = array(input)
    axes = _axes(x, axes)
    for axis, width, n, how, reach in zip(
        axes, *(_each(v, axes) for v in (sigma, order, mode, radius))
    ):
        if width > 1e-15:
            reach = int(truncate * width + 0.5) if reach is None else operator.index(reach)
            y = _filtered(y, _gaussian(width, operator.index(n), reach), [axis], how, cval, [0])
    return delivered(y, x, output)


@replaces(NDIMAGE)
def gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Array:
    settings = (order, output, mode, cval, truncate)
    return gaussian_filter(input, sigma, *settings, radius=radius, axes=axis)


def _gaussian_derivatives(
    order: int,
    /,
    input: Any,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    *,
    truncate: float = 4.0,
    radius: Any = None,
) -> Array:
    """The length of the smoothed gradient for order 1, and the Laplacian for order 2."""
    x = array(input)
    axes = range(x.ndim)
    parts = [
        gaussian_filter(x, sigma, orders, None, how, cval, truncate, radius=radius)
        for orders, how in zip((order * np.eye(x.ndim, dtype=int)).tolist(), _each(mode, axes))
    ]
    total = np.linalg.norm(np.stack(parts), axis=0) if order == 1 else sum(parts)
    return delivered(total, x, output)


replaces(NDIMAGE, "gaussian_gradient_magnitude")(functools.partial(_gaussian_derivatives, 1))
replaces(NDIMAGE, "gaussian_laplace")(functools.partial(_gaussian_derivatives, 2))


@replaces(NDIMAGE)
def uniform_filter(
    input: Any,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> Array:
    x = y = array(input)
    axes = _axes(x, axes)
    for axis, n, how, offset in zip(axes, *(_each(v, axes) for v in (size, mode, origin))):
        if n > 1:
            y = _filtered(y, np.full(int(n), 1 / int(n)), [axis], how, cval, [offset])
    return delivered(y, x, output)


@replaces(NDIMAGE)
def uniform_filter1d(
    input: Any,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Array:
    return uniform_filter(input, size, output, mode, cval, origin, axes=axis)


def _edges(
    smoothing: list[int],
    /,
    input: Any,
    axis: int = -1,
    output: Any = None,
    mode: Any = "reflect",
    cval: Any = 0.0,
) -> Array:
    x = array(input)
    (axis,), modes = _axes(x, axis), _each(mode, range(x.ndim))
    y = correlate1d(x, [-1, 0, 1], axis, None, modes[axis], cval)
    for other in range(x.ndim):
        if other != axis:
            y = correlate1d(y, smoothing, other, None, modes[other], cval)
    return delivered(y, x, output)


replaces(NDIMAGE, "sobel")(functools.partial(_edges, [1, 2, 1]))
replaces(NDIMAGE, "prewitt")(functools.partial(_edges, [1, 1, 1]))


@replaces(NDIMAGE)
def laplace(
    input: Any, output: Any = None, mode: Any = "reflect", cval: Any = 0.0, *, axes: Any = None
) -> Array:
    x = array(input)
    axes = _axes(x, axes)
    pairs = zip(axes, _each(mode, axes))
    total = sum(correlate1d(x, [1, -2, 1], axis, None, how, cval) for axis, how in pairs)
    return delivered(total, x, output)
