"""One LU factorisation for the solves, inverse and determinant of a matrix and of its transpose."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph import Node
from ..values import Builder, Value

OPS = ("Solve", "Inv", "Slogdet")
_SMALLEST = 32  # rows, below which the calls cost more than factorising


def from_shared_factors(b: Builder, lapack: Any, node: Node, args: Sequence[Value]) -> Value | None:
    a, dtype = args[0], args[0].dtype
    if dtype.kind != "f" or any(len(x.shape) != 2 or x.dtype != dtype for x in args):
        return None
    if a.shape[0] < _SMALLEST:
        return None
    is_transposed = a.layout.strides[0] < a.layout.strides[1]
    columns = a if is_transposed else b.swap_last_axes(a)
    factors = b.call("Factorise", lapack.factorise, (columns,), (), np.dtype(object))
    if node.op.name == "Slogdet":
        slogdet = functools.partial(lapack.slogdet, dtype=dtype)
        return b.call("Slogdet", slogdet, (factors,), (), node.dtype)
    if node.op.name == "Inv":
        x = b.call("Inv", functools.partial(lapack.invert, dtype=dtype), (factors,), a.shape, dtype)
        return x if is_transposed else b.swap_last_axes(x)
    solve = functools.partial(lapack.solve, with_transpose=is_transposed)
    right = b.swap_last_axes(args[1])
    x = b.call("Solve" + "Transposed" * is_transposed, solve, (factors, right), right.shape, dtype)
    return b.swap_last_axes(x)
