"""Matrix products. Those with a vector become sums, which fuse with their neighbours."""

import math

import numpy as np

from ..values import Builder, Value, Windows
from .reductions import Reducer
from .target import DeviceLibrary, Target

_WHOLE = (slice(None), slice(None))
_FEW_ROWS = 64
_WIDE, _WORTH_TIMING = 128, 2**27  # entries of each side, and multiplications
_RUNS = range(7, 1025)  # lengths of the innermost axis at which windows are read in place
_MOST_PADDING = 8  # times the work, to fill a back end's tiles
_WORTH_TRANSPOSING = 2**19  # entries; a larger copy would miss the cache at each one


def product(
    b: Builder, reducer: Reducer, left: Value, right: Value, target: Target
) -> Value | None:
    """`left @ right`, up to axes of length 1, or None if the library does it better.

    What is too small or too thin for the back end's own matmul is left to ordinary kernels.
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
    padded = math.prod(x + -x % tile for x, tile in zip((m, n, k), target.product_tile))
    if work < target.tiled_products.start or padded > _MOST_PADDING * m * n * k:
        columns, row = b.subscript(left, (..., None)), b.subscript(right, (..., None, *_WHOLE))
        return b.reduce("add", b.map("multiply", columns, row), [len(stack) + 1])
    if work not in target.tiled_products:
        if target.library is None or left.shape[:-2] != right.shape[:-2]:
            return None
        return _by_blas(b, target.library, left, right)
    is_large = min(m, k, n) >= _WIDE and m * k * n >= _WORTH_TIMING
    if is_large and target.is_blas_faster and target.is_blas_faster(left.dtype):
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
    if target.is_host and not stack and (windows := _windows(left)):
        return b.add("matmul", (left.base.args[0], right), windows, (m, n), left.dtype)
    operands = (b.broadcast(left, (*stack, m, k)), b.broadcast(right, (*stack, k, n)))
    return b.add("matmul", operands, None, (*stack, m, n), left.dtype)


def _windows(x: Value) -> Windows | None:
    """For a copy of overlapping windows, as a convolution makes, which need not be made."""
    copy, (offset, strides) = x.base, x.layout
    if (copy.kind, copy.attr) != ("map", "copy") or offset or x.size != copy.size:
        return None
    source, is_turned = copy.args[0], strides != (x.shape[1], 1)
    if source.size <= source.base.size or (is_turned and strides != (1, x.shape[0])):
        return None
    axes = list(zip(source.shape, source.layout.strides))
    for cut in range(len(axes)):
        if math.prod(source.shape[:cut]) == x.shape[is_turned]:
            found = Windows(*map(_merged, (axes[:cut], axes[cut:])[:: -1 if is_turned else 1]))
            return found if found.columns[-1][0] in _RUNS else None
    return None


def _merged(axes: list[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    found: list[tuple[int, int]] = []
    for n, stride in (axis for axis in axes if axis[0] > 1):
        is_joined = bool(found) and found[-1][1] == n * stride
        found.append((n * found.pop()[0] if is_joined else n, stride))
    return tuple(found)


def _by_blas(b: Builder, library: DeviceLibrary, left: Value, right: Value) -> Value:
    operands = (_for_blas(b, left), _for_blas(b, right))
    shape = (*operands[0].shape[:2], right.shape[-1])
    return b.call("MatMul", library.multiply, operands, shape, left.dtype)


def _for_blas(b: Builder, x: Value) -> Value:
    """One stack of matrices whose rows or columns are dense. A copy joins the kernel before it."""
    m, n = x.shape[-2:]
    x = b.reshape(x, (x.size // (m * n), m, n))
    step, down, across = x.layout.strides
    is_dense = (across == 1 and down >= n) or (down == 1 and across >= m)
    return x if is_dense and step >= 0 else b.copy(x)
