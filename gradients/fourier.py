"""Discrete Fourier transforms along one axis. `norm` is "backward", "ortho" or "forward"."""

import numpy as np

from .arrays import Array, Spec, namespace
from .batching import along_axis
from .op import Op, linear

OPPOSITE = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


def _multiplicity(half: Array, n: int, axis: int) -> Array:
    """How many of the `n` frequencies each one in a half spectrum stands for."""
    k = namespace(half).arange(half.shape[axis]).reshape((-1,) + (1,) * (half.ndim - 1 - axis))
    return (1 + (2 * k % n != 0)).astype(np.finfo(half.dtype).dtype)


def _rfft_transpose(g: Array, like: Spec, axis: int, norm: str) -> Array:
    n = like.shape[axis]
    return irfft(np.conj(g) / _multiplicity(g, n, axis), n=n, axis=axis, norm=OPPOSITE[norm])


def _irfft_transpose(g: Array, n: int, axis: int, norm: str) -> Array:
    half = rfft(g, axis=axis, norm=OPPOSITE[norm])
    return np.conj(half) * _multiplicity(half, n, axis)


# The matrices of these two are symmetric.
fft: Op = linear(
    "Fft",
    lambda x, axis, norm: np.fft.fft(x, None, axis, norm),
    lambda g, axis, norm: fft(g, axis=axis, norm=norm),
    batch=along_axis,
)
ifft: Op = linear(
    "Ifft",
    lambda x, axis, norm: np.fft.ifft(x, None, axis, norm),
    lambda g, axis, norm: ifft(g, axis=axis, norm=norm),
    batch=along_axis,
)
rfft: Op = linear(
    "Rfft",
    lambda x, axis, norm: np.fft.rfft(x, None, axis, norm),
    _rfft_transpose,
    batch=along_axis,
)
# Takes exactly n // 2 + 1 frequencies.
irfft: Op = linear(
    "Irfft",
    lambda x, n, axis, norm: np.fft.irfft(x, n, axis, norm),
    _irfft_transpose,
    batch=along_axis,
)
