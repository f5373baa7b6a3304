"""`numpy.fft`."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gradients import Op, fourier
from gradients.arrays import Array

from ..dispatch.functions import implements
from ..dispatch.operands import array

Transform = Callable[..., Array]


def _scaling(norm: str | None) -> str:
    if norm is not None and norm not in fourier.OPPOSITE:
        raise ValueError(f'norm is "backward", "ortho" or "forward", not {norm!r}')
    return norm or "backward"


def _points(n: Any) -> int:
    if operator.index(n) < 1:
        raise ValueError(f"a Fourier transform needs at least one point, not {n}")
    return operator.index(n)


def _resized(a: Array, n: int, axis: int) -> Array:
    """`a` cut short, or padded with zeros, to length `n`."""
    if n <= a.shape[axis]:
        return a if n == a.shape[axis] else a[(slice(None),) * axis + (slice(n),)]
    return np.pad(a, [(0, n - length if i == axis else 0) for i, length in enumerate(a.shape)])


def _along_one_axis(op: Op) -> Transform:
    def transform(a: Any, n: Any = None, axis: int = -1, norm: Any = None, out: None = None) -> Any:
        a = array(a)
        axis = normalize_axis_index(axis, a.ndim)
        a = _resized(a, _points(a.shape[axis] if n is None else n), axis)
        return op(a, axis=axis, norm=_scaling(norm))

    return transform


fft = implements(np.fft.fft)(_along_one_axis(fourier.fft))
ifft = implements(np.fft.ifft)(_along_one_axis(fourier.ifft))
rfft = implements(np.fft.rfft)(_along_one_axis(fourier.rfft))


@implements(np.fft.irfft)
def irfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None, out: None = None) -> Array:
    a = array(a)
    axis = normalize_axis_index(axis, a.ndim)
    n = _points(2 * (a.shape[axis] - 1) if n is None else n)
    return fourier.irfft(_resized(a, n // 2 + 1, axis), n=n, axis=axis, norm=_scaling(norm))


@implements(np.fft.hfft)
def hfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None, out: None = None) -> Array:
    return irfft(np.conj(array(a)), n, axis, fourier.OPPOSITE[_scaling(norm)])


@implements(np.fft.ihfft)
def ihfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None, out: None = None) -> Array:
    return np.conj(rfft(a, n, axis, fourier.OPPOSITE[_scaling(norm)]))


def _along_axes(last: Transform, others: Transform, default_axes: Any) -> Transform:
    def transform(
        a: Any, s: Any = None, axes: Any = default_axes, norm: Any = None, out: None = None
    ) -> Array:
        a = array(a)
        axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes
        lengths = [None] * len(axes) if s is None else s
        if len(lengths) != len(axes):
            raise ValueError(f"s={s} and axes={axes} differ in length")
        steps = [
            (last if i == len(axes) - 1 else others, a.shape[axis] if n == -1 else n, axis)
            for i, (n, axis) in enumerate(zip(lengths, axes))
        ]
        for step, n, axis in steps if last is irfft else reversed(steps):
            a = step(a, n, axis, norm)
        return a

    return transform


for _last, _others, _of_two, _of_many in (
    (fft, fft, np.fft.fft2, np.fft.fftn),
    (ifft, ifft, np.fft.ifft2, np.fft.ifftn),
    (rfft, fft, np.fft.rfft2, np.fft.rfftn),
    (irfft, ifft, np.fft.irfft2, np.fft.irfftn),
):
    implements(_of_two)(_along_axes(_last, _others, (-2, -1)))
    implements(_of_many)(_along_axes(_last, _others, None))


def _shifted(x: Array, axes: Any, direction: int) -> Array:
    for axis in range(x.ndim) if axes is None else np.atleast_1d(axes).tolist():
        x = np.roll(x, direction * (x.shape[axis] // 2), axis)
    return x


@implements(np.fft.fftshift)
def fftshift(x: Any, axes: Any = None) -> Array:
    return _shifted(array(x), axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, axes: Any = None) -> Array:
    return _shifted(array(x), axes, -1)
