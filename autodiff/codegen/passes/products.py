"""Matrix products. Those with a vector become sums, which fuse with their neighbours."""

import math

import numpy as np

from ..values import Builder, Value
from .reductions import Reducer

_WHOLE = (slice(None), slice(None))
_FEW_ROWS = 64
_WORTH_TRANSPOSING = 2**19  # entries; a larger copy would miss the cache at each one


def product(b: Builder, reducer: Reducer, left: Value, right: Value, tiled: range) -> Value | None:
    """`left @ right`, up to axes of length 1, or None if the library does it better.

    `tiled` holds the numbers of multiplications for which the back end has a matmul of its own.
    Anything smaller is left to ordinary kernels.
    """
    if len(left.shape) == 1:
        left = b.reshape(left, (1, *left.shape))
    if len(right.shape) == 1:
        right = b.reshape(right, (*right.shape, 1))
    rows = (math.prod(left.shape[:-1]), left.shape[-1])
    if len(right.shape) == 2 and b.can_reshape(left, rows):
        left = b.reshape(left, rows)
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    (m, k), n = left.shape[-2:], right.shape[-1]
    work = math.prod(stack) * m * k * n
    if k == 1:
        return b.map("multiply", left, right)
    if n == 1:
        terms = b.map("multiply", left, b.swap_last_axes(right))
        return reducer.reduce("add", terms, [len(stack) + 1])
    if m == 1:
        terms = b.map("multiply", b.swap_last_axes(left), right)
        return reducer.reduce("add", terms, [len(stack)])
    if work < tiled.start:
        columns, row = b.subscript(left, (..., None)), b.subscript(right, (..., None, *_WHOLE))
        return b.reduce("add", b.map("multiply", columns, row), [len(stack) + 1])
    if work not in tiled:
        return None
    pieces = math.gcd(k, 8)
    if not stack and pieces > 1 and k >= 1024 and m * n <= 2048:
        # So small a result gives threads nothing to divide, but its long sums do.
        left = b.transpose(b.reshape(left, (m, pieces, k // pieces)), (1, 0, 2))
        right = b.reshape(right, (pieces, k // pieces, n))
        return b.reduce(
            "add", b.add("matmul", (left, right), None, (pieces, m, n), left.dtype), [0]
        )
    if right.layout.strides[-1] != 1 and m <= _FEW_ROWS and k * n <= _WORTH_TRANSPOSING:
        right = b.copy(right)  # which every turn of a loop then shares
    operands = (b.broadcast(left, (*stack, m, k)), b.broadcast(right, (*stack, k, n)))
    return b.add("matmul", operands, None, (*stack, m, n), left.dtype)
