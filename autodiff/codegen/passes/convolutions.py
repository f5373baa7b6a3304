"""Convolutions as sums of shifted products, which fuse with their neighbours."""

import functools
import operator

import numpy as np

from gradients.convolution import convolve
from gradients.windows import overlap_add

from ...graph.nodes import Node
from ..layouts import Layout
from ..values import BOOL, Value
from .products import product
from .terms import Term
from .tools import Lowerings, Tools

_MOST_TERMS = 50  # that are written out, so that the kernel runs along the result
_PHASES = 6


def _correlated(tools: Tools, x: Value, weights: Value, rank: int) -> Value:
    """The weights slide along the last `rank` axes, wherever they lie wholly inside."""
    b, window = tools.builder, weights.shape[-rank:]
    places = tuple(n - m + 1 for n, m in zip(x.shape[-rank:], window))
    if np.prod(window) <= _MOST_TERMS and window[-1] <= places[-1]:
        terms = (
            Term(b, x)[(..., *(slice(i, i + n) for i, n in zip(start, places)))]
            * Term(b, weights)[(..., *(slice(i, i + 1) for i in start))]
            for start in np.ndindex(window)
        )
        return functools.reduce(operator.add, terms).value
    if len(x.shape) == len(weights.shape) == 1 and min(*window, *places) >= 2 * _PHASES:
        return _by_phases(tools, x, weights)
    offset, strides = x.layout
    shape = (*x.shape[:-rank], *places, *window)
    strides = tuple(stride * (n != 1) for stride, n in zip(strides + strides[-rank:], shape))
    windows = b.view(x, shape, Layout(offset, strides))
    if weights.layout.strides[-1] != 1:
        weights = b.copy(weights)
    weights = b.reshape(weights, (*weights.shape[:-rank], *(1,) * rank, *window))
    products = b.map("multiply", windows, weights)
    total = b.reduce("add", products, range(len(products.shape) - rank, len(products.shape)))
    return b.reshape(total, products.shape[:-rank])


def _by_phases(tools: Tools, x: Value, weights: Value) -> Value:
    """Each row of a matrix product takes every few weights. It multiplies by no added zero."""
    b, size = tools.builder, x.size - weights.size + 1
    x, depth = x if x.layout.strides == (1,) else b.copy(x), weights.size // _PHASES
    used = depth * _PHASES
    rows = b.swap_last_axes(b.reshape(Term(b, weights)[:used,].value, (depth, _PHASES)))
    shifted = b.view(x, (depth, size + _PHASES - 1), Layout(x.layout.offset, (_PHASES, 1)))
    always = tools.target._replace(tiled_products=range(2**63))
    sums = product(b, tools.reducer, rows, shifted, always)
    assert sums is not None
    terms = [
        Term(b, b.reshape(sums, (_PHASES, size + _PHASES - 1)))[j, j : j + size]
        for j in range(_PHASES)
    ]
    terms += [Term(b, x)[k : k + size,] * Term(b, weights)[k,] for k in range(used, weights.size)]
    return functools.reduce(operator.add, terms).value


def _convolve(tools: Tools, node: Node, *args: Value) -> Value | None:
    b, start, size = tools.builder, node.attrs["start"], node.attrs["size"]
    if node.dtype.kind != "f":
        return None
    x, weights = sorted((b.cast(x, node.dtype) for x in args), key=lambda x: -x.shape[-1])
    margins = weights.shape[-1] - 1 - start, start + size - x.shape[-1]
    if any(margins) and len(node.shape) == 1 and size >= x.size and tools.target.is_host:
        # NumPy adds no zeros, which an infinite weight would turn into NaN.
        tools.checks.require(b.map("isfinite", weights, dtype=BOOL))
    x = b.padded(x, [*[(0, 0)] * (len(x.shape) - 1), margins])
    return _correlated(tools, x, b.subscript(weights, (..., slice(None, None, -1))), 1)


def slide(tools: Tools, node: Node, *args: Value) -> Value | None:
    x, weights = (tools.builder.cast(x, node.dtype) for x in args)
    return _correlated(tools, x, weights, len(x.shape)) if node.dtype.kind == "f" else None


def _overlap_add(tools: Tools, node: Node, x: Value) -> Value | None:
    b, axis, last = tools.builder, node.attrs["axis"], len(x.shape) - 1
    if x.shape[axis] < x.shape[last]:  # the two axes play the same part
        x = b.transpose(x, [{axis: last, last: axis}.get(i, i) for i in range(last + 1)])
    size = x.shape[last]
    if size > _MOST_TERMS or node.dtype.kind != "f":
        return None
    x = b.padded(x, [(size - 1,) * 2 if i == axis else (0, 0) for i in range(last + 1)])
    spans = (slice(size - 1 - i, x.shape[axis] - i) for i in range(size))
    terms = (Term(b, x)[(*(slice(None),) * axis, span, ..., i)] for i, span in enumerate(spans))
    return functools.reduce(operator.add, terms).value


ANYWHERE: Lowerings = {convolve: _convolve, overlap_add: _overlap_add}
