"""Convolution over several axes, and recursive filtering."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Array
from ..convolution import convolve
from ..op import Op, general, multilinear


def _slide(a: Array, b: Array) -> Array:
    """A loop over the kernel or over the result, whichever is shorter."""
    shape = tuple(n - m + 1 for n, m in zip(a.shape, b.shape))
    if a.ndim == 1:
        return np.convolve(a, b[::-1], "valid")
    total = np.zeros(shape, np.result_type(a, b))
    if b.size <= total.size:
        for start in np.ndindex(b.shape):
            total += b[start] * a[tuple(slice(i, i + n) for i, n in zip(start, shape))]
    else:
        for start in np.ndindex(shape):
            total[start] = np.sum(b * a[tuple(slice(i, i + n) for i, n in zip(start, b.shape))])
    return total


def padded_for(a: Array, kernel: Array) -> Array:
    """`a` with the zeros that let `kernel` slide over every partial overlap."""
    return np.pad(a, [(m - 1, m - 1) for m in kernel.shape])


# The sum of products of the kernel `b` with `a`, at each place where it lies wholly inside.
slide: Op = multilinear(
    "Slide", _slide, lambda g, b: slide(padded_for(g, b), np.flip(b)), lambda g, a: slide(a, g)
)


def _recurse(a: Array, x: Array) -> Array:
    import scipy.signal  # slow to import, and scipy.ndimage does not need it

    return scipy.signal.lfilter(np.ones(1, a.dtype), a, x)


def _recurse_vjp(g: Array, a: Array, y: Array, wanted: Sequence[bool]) -> tuple[Array, Array]:
    by_x, n = recurse(a, g[..., ::-1])[..., ::-1], y.shape[-1]
    if not wanted[0]:
        return None, by_x
    delayed = [np.sum(by_x[..., k:] * y[..., : max(n - k, 0)]) for k in range(len(a))]
    return -np.stack(delayed), by_x


def _recurse_jvp(tangents: Sequence[Array], a: Array, y: Array) -> Array:
    da, dx = tangents
    if da is not None:
        dx = (0 if dx is None else dx) - convolved(y, da)[..., : y.shape[-1]]
    return recurse(a, dx)


def convolved(x: Array, taps: Array) -> Array:
    """The full convolution along the last axis."""
    return convolve(x, taps, start=0, size=x.shape[-1] + len(taps) - 1)


# The `y` whose convolution with the vector `a`, along the last axis, begins with `x`.
recurse: Op = general("Recurse", _recurse, joint=_recurse_vjp, jvp=_recurse_jvp)
