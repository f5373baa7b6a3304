"""Eigenvalues and singular values of small matrices, by NumPy's C loops."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.linalg import _umath_linalg

from gradients.arrays import Shape
from gradients.eigen import eig, eigh, is_defective
from gradients.matrices import resolution
from gradients.singular import pinv, svd

from ...graph.nodes import Node
from ..layouts import Layout, dense
from ..values import BOOL, CoreLoop, Strided, Value
from .complexes import converted, parts_of
from .products import product
from .terms import Term
from .tools import Lowered, Lowerings, Tools

_DOUBLE, _COMPLEX = np.dtype(np.float64), np.dtype(np.complex128)
_LARGEST = 64  # rows; past that, a call from Python costs nothing beside the work


def _decomposed(
    tools: Tools, name: str, a: Value, core: Shape, forms: Sequence[tuple[Shape, bool]]
) -> list[Value]:
    """In double precision, as NumPy does it. A form is a shape, and whether it is complex.

    A failure leaves NaN in every result.
    """
    b, stack, results, size = tools.builder, a.shape[:-2], [], 0
    for shape, is_complex in forms:
        dtype, whole = _COMPLEX if is_complex else _DOUBLE, stack + shape
        results.append(Strided(whole, Layout(size * (2 - is_complex), dense(whole).strides), dtype))
        size += -(-math.prod(whole) // (2 - is_complex))
    job = CoreLoop(
        getattr(_umath_linalg, name), stack, core, tuple(results), 20 * max(core) ** 3, False
    )
    block = b.add(
        "native", (converted(b, a, np.result_type(a.dtype, _DOUBLE)),), job, (size,), _COMPLEX
    )
    real = np.finfo(a.dtype).dtype
    found = [
        converted(b, b.view(block, *x), np.result_type(real, 1j if x.dtype.kind == "c" else 1))
        for x in results
    ]
    values = parts_of(tools.builder, min(found, key=lambda x: len(x.shape)))[0]
    tools.checks.require(values.equals(values).value)
    return found


def _size(first: Term, *second: Term) -> Term:
    return first.map("hypot", *second) if second else abs(first)


def _close_pairs(tools: Tools, values: Value) -> Value:
    b, parts = tools.builder, parts_of(tools.builder, values)
    largest = Term(b, b.reduce("maximum", _size(*parts).value, [len(values.shape) - 1]))
    gaps = _size(*(x[..., None, :] - x[..., None] for x in parts))
    return (gaps <= largest[..., None] * resolution(values)).value


def _is_small(a: Value) -> bool:
    return max(a.shape[-2:]) <= _LARGEST


def _eigh(tools: Tools, node: Node, a: Value) -> Lowered:
    if not _is_small(a):
        return None
    n, name = a.shape[-1], "eigh_lo" if node.attrs["lower"] else "eigh_up"
    w, v = _decomposed(tools, name, a, (n,), [((n,), False), ((n, n), a.dtype.kind == "c")])
    return w, v, _close_pairs(tools, w)


def _eig(tools: Tools, node: Node, a: Value) -> Lowered:
    if not _is_small(a):
        return None
    b, n = tools.builder, a.shape[-1]
    for part in parts_of(tools.builder, a):
        tools.checks.require(part.test("isfinite").value)
    tools.checks.verify()  # LAPACK would print its complaint
    w, v = _decomposed(tools, "eig", a, (n,), [((n,), True), ((n, n), True)])
    close = _close_pairs(tools, w)
    return w, v, close, b.call("IsDefective", is_defective, (v, close), (*a.shape[:-2], 1, 1), BOOL)


def _svd(tools: Tools, node: Node, a: Value) -> Lowered:
    if not _is_small(a) or a.dtype.kind == "c":
        return None
    b, is_flipped, k = tools.builder, node.attrs["flipped"], min(a.shape[-2:])
    a = b.swap_last_axes(a) if is_flipped else a
    m, n = a.shape[-2:]
    if node.attrs["full"]:
        u, s, vh = _decomposed(
            tools, "svd_f", a, (m, n, k), [(x, False) for x in ((m, m), (k,), (n, n))]
        )
    else:
        u, s, vh = _decomposed(
            tools, "svd_s", a, (m, n, k), [(x, False) for x in ((m, k), (k,), (k, n))]
        )
    u, v = (b.swap_last_axes(vh), u) if is_flipped else (u, b.swap_last_axes(vh))
    values, columns = Term(b, s), Term(b, u)
    vanishing = values <= values[..., :1] * resolution(s)
    return (
        columns[..., :k].value,
        s,
        v,
        columns[..., k:].value,
        _close_pairs(tools, s),
        vanishing.value,
    )


def _pseudo_inverse(tools: Tools, node: Node, a: Value, u: Value, scaled_v: Value) -> Lowered:
    b = tools.builder
    if any(x.dtype != node.dtype or x.dtype.kind == "c" for x in (u, scaled_v)):
        return None
    found = product(b, tools.reducer, scaled_v, b.swap_last_axes(u), tools.target)
    return found and b.reshape(found, node.shape)


WITH_LAPACK: Lowerings = {eigh: _eigh, eig: _eig, svd: _svd, pinv: _pseudo_inverse}
