"""`scipy.fft`, and the same transforms in `scipy.fftpack`."""

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gradients import Op
from gradients.arrays import Array
from gradients.fourier import OPPOSITE
from gradients.scipy.trigonometric import INVERSE_TYPE, dct, dst

from ..numpy.building_blocks import along, as_shape
from .calls import inexact, replaces

FFT, FFTPACK = "scipy.fft", "scipy.fftpack"

# The entries of the input and of the output that orthogonalising weights by sqrt(2).
_WEIGHTED: dict[tuple[Op, int], tuple[list[int], list[int]]] = {
    (dct, 1): ([0, -1], [0, -1]),
    (dct, 2): ([], [0]),
    (dct, 3): ([0], []),
    (dst, 2): ([], [-1]),
    (dst, 3): ([-1], []),
}


def _axes(x: Array, s: Any, axes: Any) -> tuple[list[int | None], tuple[int, ...]]:
    """The length and number of each axis to transform."""
    if axes is None:
        axes = range(x.ndim) if s is None else range(x.ndim - len(as_shape(s)), x.ndim)
    axes = as_shape(axes)
    lengths = [-1] * len(axes) if s is None else as_shape(s)
    return [x.shape[axis] if n == -1 else n for n, axis in zip(lengths, axes, strict=True)], axes


def _along_one(
    name: str,
    x: Any,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
) -> Array:
    return getattr(np.fft, name)(inexact(x), n, axis, norm)


def _along_several(
    name: str,
    x: Any,
    s: Any = None,
    axes: Any = None,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
) -> Array:
    x = inexact(x)
    lengths, axes = _axes(x, s, (-2, -1) if axes is None and name.endswith("2") else axes)
    return getattr(np.fft, f"{name[:-1]}n")(x, None if s is None else lengths, axes, norm)


def _weighted(x: Array, places: list[int], weight: float, axis: int) -> Array:
    weights = np.ones(x.shape[axis], np.finfo(x.dtype).dtype)
    weights[places] = weight
    return x * along(weights, axis, x.ndim) if places else x


def _trigonometric(
    op: Op,
    inverse: bool,
    /,
    x: Any,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    """Any scaling of a cosine or sine transform, as the orthogonal one between two weightings."""
    x, type, norm = inexact(x), operator.index(type), norm or "backward"
    axis = normalize_axis_index(axis, x.ndim)
    if inverse:
        type, norm = INVERSE_TYPE[type], OPPOSITE[norm]
    n = x.shape[axis] if n is None else operator.index(n)
    if n != x.shape[axis]:
        x = np.pad(x, [(0, n * (i == axis)) for i in range(x.ndim)]).take(np.arange(n), axis)
    is_orthogonal = norm == "ortho" if orthogonalize is None else orthogonalize
    before, after = ([], []) if is_orthogonal else _WEIGHTED.get((op, type), ([], []))
    y = op(_weighted(x, before, math.sqrt(0.5), axis), type=type, axis=axis)
    period = 2 * (n if type != 1 else n - 1 if op is dct else n + 1)
    scale = period ** {"backward": 0.5, "ortho": 0, "forward": -0.5}[norm]
    return scale * _weighted(y, after, math.sqrt(2), axis)


def _trigonometric_n(
    op: Op,
    inverse: bool,
    /,
    x: Any,
    type: int = 2,
    s: Any = None,
    axes: Any = None,
    norm: str | None = None,
    overwrite_x: bool = False,
    workers: int | None = None,
    orthogonalize: bool | None = None,
) -> Array:
    x = inexact(x)
    for n, axis in zip(*_axes(x, s, axes)):
        x = _trigonometric(op, inverse, x, type, n, axis, norm, orthogonalize=orthogonalize)
    return x


def _legacy(name: str, x: Any, n: Any = None, axis: int = -1, overwrite_x: bool = False) -> Array:
    return _along_one(name, x, n, axis)


def _legacy_several(
    name: str, x: Any, shape: Any = None, axes: Any = None, overwrite_x: bool = False
) -> Array:
    return _along_several(name, x, shape, axes)


def _legacy_trigonometric(
    op: Op,
    inverse: bool,
    /,
    x: Any,
    type: int = 2,
    n: int | None = None,
    axis: int = -1,
    norm: str | None = None,
    overwrite_x: bool = False,
) -> Array:
    """Unlike those of `scipy.fft`, these inverses are not normalised."""
    return _trigonometric(op, False, x, INVERSE_TYPE[type] if inverse else type, n, axis, norm)


for _name in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    replaces(FFT, _name)(functools.partial(_along_one, _name))
for _name in ("fft2", "ifft2", "rfft2", "irfft2", "fftn", "ifftn", "rfftn", "irfftn"):
    replaces(FFT, _name)(functools.partial(_along_several, _name))
for _name in ("fftshift", "ifftshift"):
    replaces(FFT, _name)(getattr(np.fft, _name))
for _name in ("fft", "ifft"):
    replaces(FFTPACK, _name)(functools.partial(_legacy, _name))
for _name in ("fft2", "ifft2", "fftn", "ifftn"):
    replaces(FFTPACK, _name)(functools.partial(_legacy_several, _name))
for _name in ("dct", "idct", "dst", "idst"):
    _kind = (dct if "c" in _name else dst, _name.startswith("i"))
    replaces(FFT, _name)(functools.partial(_trigonometric, *_kind))
    replaces(FFT, f"{_name}n")(functools.partial(_trigonometric_n, *_kind))
    replaces(FFTPACK, _name)(functools.partial(_legacy_trigonometric, *_kind))
