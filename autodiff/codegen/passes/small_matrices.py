"""Stacks of tiny matrices, eliminated entry by entry, so that a kernel runs along the stack.

The steps are LAPACK's, pivots included. Where NumPy would raise, a check fails.
"""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np

from gradients.determinants import det
from gradients.linalg import inv, slogdet, solve
from gradients.triangular import cholesky, solve_triangular

from ...graph.nodes import Node
from ..layouts import Layout, dense
from ..values import Value
from .terms import Term
from .tools import Lowered, Tools

Rows = list[list[Term]]
_LARGEST, _FEWEST = 4, 16  # rows and columns, and matrices
_DOUBLE = np.dtype(np.float64)


def is_stack_of_tiny(args: Sequence[Value]) -> bool:
    """Many right sides for one matrix count as a stack."""
    columns = args[-1].shape[-1]
    count = max(math.prod(x.shape[:-2]) for x in args) * (columns if columns > _LARGEST else 1)
    return args[0].shape[-1] <= _LARGEST and count >= _FEWEST


def lower(tools: Tools, node: Node, args: Sequence[Value]) -> Lowered:
    b, dtype = tools.builder, np.result_type(*(x.dtype for x in args))
    shape = node.shape
    if by_column := args[-1].shape[-1] > _LARGEST:
        left = b.subscript(args[0], (..., None, slice(None), slice(None)))
        args = left, b.subscript(b.swap_last_axes(args[1]), (..., None))
        shape = (*shape[:-2], shape[-1], shape[-2], 1)
    a, *others = (_entries(Term(b, x).cast(_DOUBLE)) for x in args)
    if node.op is det:
        diagonal, sign = _triangularised(a)
        return functools.reduce(operator.mul, diagonal, sign).cast(dtype).value
    if node.op is slogdet:
        diagonal, sign = _triangularised(a)
        sign = functools.reduce(operator.mul, (x.map("sign") for x in diagonal), sign)
        size = functools.reduce(operator.add, (abs(x).map("log") for x in diagonal))
        _require_nonzero(tools, diagonal)
        return tuple(b.broadcast(x.cast(dtype).value, args[0].shape[:-2]) for x in (sign, size))
    if node.op is cholesky:
        rows = _cholesky(tools, a)
    elif node.op is solve_triangular:
        rows = _substituted(tools, a, others[0], node.attrs["lower"])
    else:
        assert node.op in (solve, inv)
        n, like = len(a), a[0][0].like
        right = others[0] if others else [[like(i == j) for j in range(n)] for i in range(n)]
        a = [row + more for row, more in zip(a, right)]
        _triangularised(a)
        rows = _substituted(tools, a, [row[n:] for row in a], is_lower=False)
    stack = shape[:-2]
    entry = lambda x: b.reshape(b.broadcast(x.cast(dtype).value, stack), (*stack, 1, 1))
    strides = dense(shape).strides[:-2]
    places = (Layout(i, (*strides, 0, 0)) for i in range(math.prod(shape[-2:])))
    found = b.join(shape, list(zip((entry(x) for row in rows for x in row), places)))
    return b.swap_last_axes(b.subscript(found, (..., 0))) if by_column else found


def _entries(x: Term) -> Rows:
    m, n = x.value.shape[-2:]
    return [[x[..., i, j] for j in range(n)] for i in range(m)]


def _require_nonzero(tools: Tools, diagonal: Sequence[Term]) -> None:
    tools.checks.require((~functools.reduce(operator.or_, (x.equals(0) for x in diagonal))).value)


def _triangularised(rows: Rows) -> tuple[list[Term], Term]:
    """Overwrites `rows`, and gives the diagonal and the sign of the permutation."""
    sign = rows[0][0].like(1)
    for k in range(len(rows)):
        below = range(k + 1, len(rows))
        for i in below:
            swaps = abs(rows[i][k]) > abs(rows[k][k])
            pairs = list(zip(rows[k], rows[i]))
            rows[k] = [swaps.select(low, high) for high, low in pairs]
            rows[i] = [swaps.select(high, low) for high, low in pairs]
            sign = swaps.select(-sign, sign)
        pivot = rows[k][k].equals(0).select(1, rows[k][k])
        for i in below:
            factor = rows[i][k] / pivot
            rows[i] = [x - factor * high for x, high in zip(rows[i], rows[k])]
    return [row[k] for k, row in enumerate(rows)], sign


def _substituted(tools: Tools, a: Rows, right: Rows, is_lower: bool) -> Rows:
    _require_nonzero(tools, [row[k] for k, row in enumerate(a)])
    solved: dict[int, list[Term]] = {}
    for i in range(len(a))[:: 1 if is_lower else -1]:
        row = right[i]
        for k, known in solved.items():
            row = [x - a[i][k] * y for x, y in zip(row, known)]
        solved[i] = [x / a[i][i] for x in row]
    return [solved[i] for i in range(len(a))]


def _cholesky(tools: Tools, a: Rows) -> Rows:
    root = [[x.like(0) for x in row] for row in a]
    for j in range(len(a)):
        for i in range(j, len(a)):
            rest = functools.reduce(
                operator.sub, map(operator.mul, root[i][:j], root[j][:j]), a[i][j]
            )
            if i == j:
                tools.checks.require((rest > 0).value)
            root[i][j] = rest.map("sqrt") if i == j else rest / root[j][j]
    return root
