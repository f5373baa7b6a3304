"""Fourier transforms: generated for lengths with small factors, and otherwise by NumPy's C loop."""

import functools
import math

import numpy as np
from numpy.fft import _pocketfft_umath  # type: ignore[attr-defined]

from gradients.arrays import Array, Shape
from gradients.fourier import OPPOSITE, fft, ifft, irfft, rfft

from ...graph.nodes import Node
from ..layouts import Layout, dense, subscripted
from ..values import Builder, CoreLoop, Fourier, Strided, Value
from . import complexes
from .complexes import Pair
from .terms import Term

OPS = (fft, ifft, rfft, irfft)
_RADICES = (4, 2, 3, 5, 7, 11, 13)
_LONGEST = 1024  # that one kernel transforms, on its stack
_LANES = 8
_WORTH_HALVING = 128
_WORTH_SPLITTING = 32  # entries of a lone line


def lower(b: Builder, node: Node, z: Pair) -> Value | Pair:
    op, axis, norm = node.op, node.attrs["axis"], node.attrs["norm"]
    n = node.shape[axis] if op is irfft else node.args[0].shape[axis]
    norm = norm if op in (fft, rfft) else OPPOSITE[norm]
    scale = {"backward": 1, "ortho": 1 / math.sqrt(n), "forward": 1 / n}[norm]
    if n < 3 or math.prod(_radices(n)) < n:
        return _by_numpy(b, node, z.real.value if op is rfft else complexes.joined(b, z), n, scale)
    along = functools.partial(_along, axis)
    inside, margins = along(1, (n + 1) // 2), [(0, 0)] * len(node.shape)
    margins[axis] = 1, 1 - n % 2
    only_inside = lambda x: Term(b, b.padded(x[inside].value, margins))  # the ends are real
    if op is rfft:
        real, imag = (_rfft_by_halves if _is_worth_halving(n) else _transformed)(b, z, axis)
        return Pair(real[along(n // 2 + 1)] * scale, only_inside(imag) * scale)
    if op is irfft and _is_worth_halving(n):
        return _irfft_by_halves(b, Pair(z.real, only_inside(z.imag)), axis, scale)
    if op is irfft:
        mirrored = lambda x: x[inside][along(None, None, -1)]
        halves = (z.real, mirrored(z.real)), (only_inside(z.imag), -mirrored(z.imag))
        z = Pair(*(Term(b, b.concatenate([x.value, y.value], axis)) for x, y in halves))
    real, imag = (_transformed if op is fft else _backward)(b, z, axis)
    return (real * scale).value if op is irfft else Pair(real * scale, imag * scale)


def _along(axis: int, *bounds: int | None) -> tuple[slice, ...]:
    return (*(slice(None),) * axis, slice(*bounds))


def _is_worth_halving(n: int) -> bool:
    return n % 2 == 0 and n >= _WORTH_HALVING


def _backward(b: Builder, z: Pair, axis: int) -> Pair:
    imag, real = _transformed(b, Pair(z.imag, z.real), axis)
    return Pair(real, imag)


def _mixed(b: Builder, z: Pair, axis: int, sign: int) -> Pair:
    """Goes between the spectra of a real line, and of its pairs of entries as complex numbers.

    Both run from frequency 0 to half of the line's length.
    """
    shape, dtype = z.real.value.shape, z.real.value.dtype
    x, y = (part[_along(axis, None, None, -1)] for part in z)
    roots = _roots(2 * shape[axis] - 2, dtype)[:, : shape[axis]].reshape(
        2, -1, *(1,) * (len(shape) - axis - 1)
    )
    cos, sin = (Term(b, _constant(b, part, ("half turn", k))) for k, part in enumerate(roots))
    odd = complexes.multiply(Pair(z.real - x, z.imag + y), Pair(sin, cos * sign))
    return Pair(z.real + x + odd.real, z.imag - y + odd.imag)


def _rfft_by_halves(b: Builder, z: Pair, axis: int) -> Pair:
    z = _transformed(b, Pair(*(z.real[_along(axis, k, None, 2)] * 0.5 for k in (0, 1))), axis)
    closed = (b.concatenate([x.value, x[_along(axis, 1)].value], axis) for x in z)
    return _mixed(b, Pair(*(Term(b, x) for x in closed)), axis, -1)


def _irfft_by_halves(b: Builder, z: Pair, axis: int, scale: float) -> Value:
    z = _backward(b, Pair(*(x[_along(axis, -1)] for x in _mixed(b, z, axis, 1))), axis)
    half = z.real.value.shape
    shape = (*half[:axis], 2 * half[axis], *half[axis + 1 :])
    places = (subscripted(shape, dense(shape), _along(axis, k, None, 2))[1] for k in (0, 1))
    return b.join(shape, [((x * scale).value, place) for x, place in zip(z, places)])


def _radices(n: int) -> Shape:
    radix = next((r for r in _RADICES if n % r == 0), None)
    return () if radix is None else (radix, *_radices(n // radix))


def _reshaped(b: Builder, z: Pair, shape: Shape) -> Pair:
    return Pair(*(Term(b, b.reshape(x.value, shape)) for x in z))


def _transformed(b: Builder, z: Pair, axis: int) -> Pair:
    shape = z.real.value.shape
    outer, n, inner = math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :])
    is_lone = max(outer, inner) < _LANES and n >= _WORTH_SPLITTING
    found = (_in_two_steps if n > _LONGEST or is_lone else _at_once)(
        b, _reshaped(b, z, (outer, n, inner))
    )
    return _reshaped(b, found, shape)


def _in_two_steps(b: Builder, z: Pair) -> Pair:
    """A line as a matrix: its columns are transformed, turned a little, and then its rows."""
    (outer, n, inner), dtype = z.real.value.shape, z.real.value.dtype
    rows = next(k for k in range(math.isqrt(n), 0, -1) if n % k == 0)
    z = _transformed(b, _reshaped(b, z, (outer, rows, n // rows, inner)), 1)
    turns = _roots(n, dtype)[:, np.arange(rows)[:, None, None] * np.arange(n // rows)[:, None]]
    z = complexes.multiply(
        z, Pair(*(Term(b, _constant(b, x, ("turns", k))) for k, x in enumerate(turns)))
    )
    return _transformed(b, Pair(*(Term(b, b.transpose(x.value, (0, 2, 1, 3))) for x in z)), 1)


def _at_once(b: Builder, z: Pair) -> Pair:
    (outer, n, inner), dtype = z.real.value.shape, z.real.value.dtype
    axes, radices = (0, 1, 2) if inner >= min(outer, _LANES) else (2, 1, 0), _radices(n)
    order = np.arange(n, dtype=np.int64).reshape(radices).T.ravel()
    operands = (
        *(b.transpose(x.value, axes) for x in z),
        _constant(b, _roots(n, dtype), "roots"),
        _constant(b, order, "order"),
    )
    job = Fourier(radices, tuple(dense((outer, n, inner)).strides[axis] for axis in axes))
    both = Term(b, b.add("native", operands, job, (2, outer, n, inner), dtype))
    return Pair(both[0,], both[1,])


def _constant(b: Builder, array: Array, name: object) -> Value:
    return b.add("constant", (), array, array.shape, array.dtype, name)


@functools.lru_cache(16)
def _roots(n: int, dtype: np.dtype) -> Array:
    """Both parts of `exp(-2j * pi * k / n)`, exact at each quarter of a turn."""
    k = np.arange(n)
    quarters = (8 * k + n) // (2 * n)
    roots = (
        np.exp(-0.5j * np.pi * (4 * k - quarters * n) / n) * np.array([1, -1j, -1, 1j, 1])[quarters]
    )
    return np.stack([roots.real, roots.imag]).astype(dtype)


def _by_numpy(b: Builder, node: Node, x: Value, n: int, scale: float) -> Value:
    axis = node.attrs["axis"]
    name = f"rfft_n_{'odd' if n % 2 else 'even'}" if node.op is rfft else node.op.name.lower()
    last = lambda items: (*items[:axis], *items[axis + 1 :], items[axis])
    result = Strided(last(node.shape), Layout(0, last(dense(node.shape).strides)), node.dtype)
    stack, core = result.shape[:-1], (x.shape[axis], node.shape[axis])
    job = CoreLoop(
        getattr(_pocketfft_umath, name), stack, core, (result,), 8 * n * n.bit_length(), True
    )
    factor = b.broadcast(b.number(scale, np.finfo(node.dtype).dtype), stack)
    return b.add("native", (b.moved_last(x, axis), factor), job, node.shape, node.dtype)
