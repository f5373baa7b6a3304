"""NumPy's products of vectors, matrices and tensors, and convolution."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gradients import convolution, shapes
from gradients.arithmetic import multiply
from gradients.arrays import Array, Shape
from gradients.matrices import conj
from gradients.products import matmul
from gradients.sinc import sinc as sinc_op

from ..dispatch.functions import implements
from ..dispatch.operands import array
from .building_blocks import flattened, shaped

_CROSS_LENGTHS = (2, 3) if np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0" else (3,)


def regrouped(x: Array, axes: Sequence[int], shape: Shape) -> Array:
    """`x` transposed and then reshaped, with no op for a step that changes nothing."""
    if list(axes) != sorted(axes):
        x = shapes.transpose(x, axes=tuple(axes))
    return shaped(x, shape)


def _flat(x: Any) -> Array:
    return flattened(array(x))


@implements(np.dot)
def dot(a: Any, b: Any, out: None = None) -> Array:
    a, b = array(a), array(b)
    if not a.shape or not b.shape:
        return multiply(a, b)
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Array:
    return matmul(conj(_flat(a)), _flat(b))


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Array:
    a, b = array(a), array(b)
    return dot(a, b) if not a.shape or b.ndim <= 1 else tensordot(a, b, (-1, -1))


@implements(np.outer)
def outer(a: Any, b: Any, out: None = None) -> Array:
    a = array(a)
    return multiply(shapes.reshape(a, shape=(a.size, 1)), _flat(b))


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    a, b = array(a), array(b)
    of_a, of_b = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    of_a, of_b = normalize_axis_tuple(of_a, a.ndim), normalize_axis_tuple(of_b, b.ndim)
    summed = [a.shape[i] for i in of_a]
    if summed != [b.shape[i] for i in of_b]:
        raise ValueError(f"shapes {a.shape} and {b.shape} differ along the axes {of_a} and {of_b}")
    free_a = [i for i in range(a.ndim) if i not in of_a]
    free_b = [i for i in range(b.ndim) if i not in of_b]
    rows, columns = [a.shape[i] for i in free_a], [b.shape[i] for i in free_b]
    product = matmul(
        regrouped(a, (*free_a, *of_a), (math.prod(rows), math.prod(summed))),
        regrouped(b, (*of_b, *free_b), (math.prod(summed), math.prod(columns))),
    )
    return shaped(product, (*rows, *columns))


@implements(np.kron)
def kron(a: Any, b: Any) -> Array:
    a, b = array(a), array(b)
    rank = max(a.ndim, b.ndim)
    outside, inside = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    a = a.reshape([length for n in outside for length in (n, 1)])
    b = b.reshape([length for n in inside for length in (1, n)])
    return shaped(a * b, tuple(m * n for m, n in zip(outside, inside)))


@implements(np.cross)
def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = (
        x if i == -1 else np.moveaxis(x, i, -1) for x, i in ((array(a), axisa), (array(b), axisb))
    )
    if not all(x.shape and x.shape[-1] in _CROSS_LENGTHS for x in (a, b)):
        lengths = " or ".join(map(str, _CROSS_LENGTHS))
        raise ValueError(f"cross needs vectors of {lengths} entries, not {a.shape} and {b.shape}")
    if a.shape[-1] == b.shape[-1] == 2:
        return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]
    a, b = (
        x if x.shape[-1] == 3 else np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, 1)]) for x in (a, b)
    )
    product = _rotated(a * _rotated(b) - _rotated(a) * b)
    return product if axisc == -1 else np.moveaxis(product, -1, axisc)


def _rotated(x: Array) -> Array:
    return shapes.roll(x, shift=-1, axis=x.ndim - 1)


@implements(np.linalg.cross)
def cross_of_triples(x1: Any, x2: Any, /, *, axis: int = -1) -> Array:
    x1, x2 = array(x1), array(x2)
    if x1.shape[axis] != 3 or x2.shape[axis] != 3:
        raise ValueError(f"cross needs vectors of 3 entries, not {x1.shape} and {x2.shape}")
    return cross(x1, x2, axis=axis)


@implements(np.linalg.outer)
def outer_of_vectors(x1: Any, x2: Any, /) -> Array:
    x1, x2 = array(x1), array(x2)
    if x1.ndim != 1 or x2.ndim != 1:
        raise ValueError(f"outer needs two vectors, not shapes {x1.shape} and {x2.shape}")
    return outer(x1, x2)


def _on_core_axes(product: Any, a: Any, b: Any, axes: Any) -> Array:
    """A generalised ufunc, whose `axes` say where each operand and the result have their cores."""
    if axes is None:
        return product(array(a), array(b))
    cores = [entry if isinstance(entry, tuple) else (entry,) for entry in (*axes, ())[:3]]
    a, b = (np.moveaxis(array(x), core, range(-len(core), 0)) for x, core in zip((a, b), cores))
    return np.moveaxis(product(a, b), range(-len(cores[2]), 0), cores[2])


@implements(np.matmul, np.linalg.matmul)
def matmul_(x1: Any, x2: Any, /, *, axes: Any = None) -> Array:
    return _on_core_axes(matmul, x1, x2, axes)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(
    x1: Any, x2: Any, /, *, axis: int = -1, axes: Any = None, keepdims: bool = False
) -> Array:
    def product(a: Array, b: Array) -> Array:
        if not a.shape or a.shape[-1:] != b.shape[-1:]:
            raise ValueError(f"vecdot needs vectors of one length, not {a.shape} and {b.shape}")
        if b.ndim == 1 and not keepdims:
            return matmul(conj(a), b)
        return np.sum(conj(a) * b, axis=-1, keepdims=keepdims)

    if axes is None and axis != -1:
        axes = [axis, axis, axis if keepdims else ()]
    return _on_core_axes(product, x1, x2, axes)


def matvec(x1: Any, x2: Any, /, *, axes: Any = None) -> Array:
    return _on_core_axes(_matvec, x1, x2, axes)


def vecmat(x1: Any, x2: Any, /, *, axes: Any = None) -> Array:
    return _on_core_axes(lambda v, a: _matvec(a.mT, conj(v)), x1, x2, axes)


def _matvec(a: Array, v: Array) -> Array:
    if a.ndim < 2 or not v.shape:
        raise ValueError(f"expected matrices and vectors, not shapes {a.shape} and {v.shape}")
    return matmul(v, a.mT) if a.ndim == 2 else matmul(a, v[..., None])[..., 0]


if hasattr(np, "matvec"):  # since NumPy 2.2
    implements(np.matvec)(matvec)
    implements(np.vecmat)(vecmat)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Any], *, out: None = None) -> Array:
    factors = [array(x) for x in arrays]
    if len(factors) < 2:
        raise ValueError("multi_dot needs at least two arrays")
    if len(factors) == 2:
        return dot(factors[0], factors[1])
    if any(x.ndim != 2 for x in factors[1:-1]) or not {factors[0].ndim, factors[-1].ndim} <= {1, 2}:
        raise np.linalg.LinAlgError("multi_dot needs matrices, and vectors only at the two ends")
    sizes = [math.prod(factors[0].shape[:-1]), *(len(x) for x in factors[1:])]
    sizes.append(math.prod(factors[-1].shape[1:]))

    @functools.cache
    def cheapest(i: int, j: int) -> tuple[int, int]:
        """The cost of the product of `factors[i:j]`, and where to split it."""
        splits = (
            (cheapest(i, k)[0] + cheapest(k, j)[0] + sizes[i] * sizes[k] * sizes[j], k)
            for k in range(i + 1, j)
        )
        return min(splits, default=(0, i))

    def product(i: int, j: int) -> Array:
        k = cheapest(i, j)[1]
        return factors[i] if k == i else matmul(product(i, k), product(k, j))

    return product(0, len(factors))


def _convolved(a: Array, v: Array, mode: Any, leans_right: bool = False) -> Array:
    if a.ndim > 1 or v.ndim > 1 or not a.size or not v.size:
        raise ValueError(f"expected two vectors with entries, not shapes {a.shape} and {v.shape}")
    m, n = sorted((a.size, v.size))
    if mode in ("valid", 0):
        start, size = m - 1, n - m + 1
    elif mode in ("same", 1):
        start, size = (m - 1 + leans_right) // 2, n
    elif mode in ("full", 2):
        start, size = 0, n + m - 1
    else:
        raise ValueError(f"mode is 'valid', 'same' or 'full', not {mode!r}")
    return convolution.convolve(_flat(a), _flat(v), start=start, size=size)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: Any = "full") -> Array:
    return _convolved(array(a), array(v), mode)


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: Any = "valid") -> Array:
    a, v = array(a), array(v)
    return _convolved(a, conj(v)[::-1], mode, leans_right=a.size < v.size)


@implements(np.sinc)
def sinc(x: Any) -> Array:
    return sinc_op(array(x), order=0)
