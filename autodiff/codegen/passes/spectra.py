"""Eigenvalues and singular values of small matrices, by NumPy's C loops."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.linalg import _umath_linalg

from gradients.arrays import Shape
from gradients.eigen import eigh
from gradients.matrices import resolution
from gradients.singular import svd

from ...graph.nodes import Node
from ..layouts import Layout, dense
from ..values import CoreLoop, Strided, Value
from .terms import Term
from .tools import Lowered, Lowerings, Tools

_DOUBLE = np.dtype(np.float64)
_LARGEST = 64  # rows; past that, a call from Python costs nothing beside the work


def _decomposed(
    tools: Tools, name: str, a: Value, core: Shape, shapes: Sequence[Shape]
) -> list[Value]:
    """In double precision, as NumPy does it. A failure leaves NaN in every result."""
    b, stack, results, size = tools.builder, a.shape[:-2], [], 0
    for shape in (stack + shape for shape in shapes):
        results.append(Strided(shape, Layout(size, dense(shape).strides), _DOUBLE))
        size += math.prod(shape)
    job = CoreLoop(
        getattr(_umath_linalg, name), stack, core, tuple(results), 20 * max(core) ** 3, False
    )
    whole = b.add("native", (b.cast(a, _DOUBLE),), job, (size,), _DOUBLE)
    found = [b.cast(b.view(whole, x.shape, x.layout), a.dtype) for x in results]
    values = Term(b, min(found, key=lambda x: len(x.shape)))
    tools.checks.require(values.equals(values).value)
    return found


def _close_pairs(tools: Tools, values: Term) -> Value:
    b, rank = tools.builder, len(values.value.shape)
    largest = Term(b, b.reduce("maximum", abs(values).value, [rank - 1]))[..., None]
    return (
        abs(values[..., None, :] - values[..., None]) <= largest * resolution(values.value)
    ).value


def _is_small_and_real(a: Value) -> bool:
    return a.dtype.kind == "f" and max(a.shape[-2:]) <= _LARGEST


def _eigh(tools: Tools, node: Node, a: Value) -> Lowered:
    if not _is_small_and_real(a):
        return None
    n, name = a.shape[-1], "eigh_lo" if node.attrs["lower"] else "eigh_up"
    w, v = _decomposed(tools, name, a, (n,), [(n,), (n, n)])
    return w, v, _close_pairs(tools, Term(tools.builder, w))


def _svd(tools: Tools, node: Node, a: Value) -> Lowered:
    if not _is_small_and_real(a):
        return None
    b, is_flipped, k = tools.builder, node.attrs["flipped"], min(a.shape[-2:])
    a = b.swap_last_axes(a) if is_flipped else a
    m, n = a.shape[-2:]
    if node.attrs["full"]:
        u, s, vh = _decomposed(tools, "svd_f", a, (m, n, k), [(m, m), (k,), (n, n)])
    else:
        u, s, vh = _decomposed(tools, "svd_s", a, (m, n, k), [(m, k), (k,), (k, n)])
    u, v = (b.swap_last_axes(vh), u) if is_flipped else (u, b.swap_last_axes(vh))
    values, columns = Term(b, s), Term(b, u)
    vanishing = values <= values[..., :1] * resolution(s)
    return (
        columns[..., :k].value,
        s,
        v,
        columns[..., k:].value,
        _close_pairs(tools, values),
        vanishing.value,
    )


WITH_LAPACK: Lowerings = {eigh: _eigh, svd: _svd}
