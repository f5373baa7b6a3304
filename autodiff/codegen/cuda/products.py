"""A tiled matrix product. It joins a CUDA graph, where CuPy lets no call to cuBLAS in.

A block computes one tile of the result. Its threads form groups that divide the depth between
them, and each thread sums a patch of 4 by 4 in registers.
"""

import math
from collections.abc import Sequence

from ..kernels import Product, Store
from .functions import THREADS, DeviceFunction, Emitted, head, positions
from .statements import c_type, offset

SIZES = range(2**12, 2**28)  # multiplications; past that, the cost of calling cuBLAS is small
TILE = _SIDE, _, _DEPTH = 32, 32, 64
_PATCH = 4
_GROUP = (_SIDE // _PATCH) ** 2  # threads
_GROUPS = THREADS // _GROUP
_PITCH = _SIDE + _PATCH  # keeps patches aligned, and spreads a column over the banks
_LOADS = _SIDE * _DEPTH // THREADS
_BLOCKS = 256  # with fewer tiles, a deep product is divided among blocks as well


def _unrolled(counter: str, n: int) -> str:
    return f"\n#pragma unroll\nfor (int {counter} = 0; {counter} < {n}; {counter}++)"


def _each_load(side_stride: int, depth_stride: int) -> str:
    """Opens a loop over a thread's entries of a tile. Neighbours read neighbouring memory."""
    is_along_depth = abs(depth_stride) < abs(side_stride)
    s, d = (f"/ {_DEPTH}", f"% {_DEPTH}") if is_along_depth else (f"% {_SIDE}", f"/ {_SIDE}")
    entry = f"(threadIdx.x + j * {THREADS})"
    return f"{_unrolled('j', _LOADS)} {{ const int s = {entry} {s}, d = {entry} {d};"


def _factor(operand: int, strides: Sequence[int], corner: str, side: int) -> tuple[str, str]:
    """Statements that read the next tile into registers, and that share it with the block.

    `strides` end with those along the side and along the depth.
    """
    stack = [f"i{axis}" for axis in range(len(strides) - 2)]
    place = offset([*stack, f"({corner} + s)", "(first + d)"], strides)
    each, is_inside = _each_load(*strides[-2:]), f"{corner} + s < {side} && first + d < last"
    return (
        f"{each} ahead[{operand}][j] = {is_inside} ? p{operand}[{place}] : 0; }}",
        f"{each} tiles[({operand * _DEPTH} + d) * {_PITCH} + s] = ahead[{operand}][j]; }}",
    )


def tiled(product: Product) -> Emitted:
    *stack, m, n = product.shape
    number, size, rank = c_type(product.dtype), math.prod(product.shape), len(stack)
    corners = {rank: -(-m // _SIDE), rank + 1: -(-n // _SIDE)}
    extents = dict(enumerate(stack)) | corners
    blocks, steps = math.prod(extents.values()), -(-product.depth // _DEPTH)
    span = _DEPTH * -(-steps // max(1, min(_BLOCKS // blocks, steps // 4)))
    chunks = -(-product.depth // span)
    *outer, down, across = product.right
    reads, shares = zip(
        _factor(0, product.left, "top", m), _factor(1, (*outer, across, down), "side", n)
    )
    patch = _unrolled("y", _PATCH) + _unrolled("x", _PATCH)
    total = " + ".join(f"tiles[{group * _SIDE**2} + e]" for group in range(_GROUPS))
    lines = [
        *head([product.dtype] * 3),
        *positions("blockIdx.x", extents),
        f"const long long top = i{rank} * {_SIDE}, side = i{rank + 1} * {_SIDE};",
        f"long long first = blockIdx.y * {span}LL;",
        f"const long long last = blockIdx.y < {chunks - 1} ? first + {span} : {product.depth};",
        f"const int group = threadIdx.x / {_GROUP}, member = threadIdx.x % {_GROUP};",
        f"const int row = member / {_SIDE // _PATCH} * {_PATCH};",
        f"const int column = member % {_SIDE // _PATCH} * {_PATCH};",
        f"alignas(16) __shared__ {number} tiles[{2 * _DEPTH * _PITCH}];",
        f"{number} ahead[2][{_LOADS}], sums[{_PATCH}][{_PATCH}] = {{}};",
        *reads,
        "while (first < last) {",
        *shares,
        "__syncthreads();",
        f"first += {_DEPTH};",
        *reads,
        f"{_unrolled('k', _DEPTH // _GROUPS)} {{",
        f"const {number}* at = tiles + (k * {_GROUPS} + group) * {_PITCH};",
        f"{patch} sums[y][x] = fma(at[row + y], at[{_DEPTH * _PITCH} + column + x], sums[y][x]);",
        "}",
        "__syncthreads();",
        "}",
        f"{patch} tiles[(group * {_SIDE} + row + y) * {_SIDE} + column + x] = sums[y][x];",
        "__syncthreads();",
        f"p2 += blockIdx.y * {size}LL + blockIdx.x / {math.prod(corners.values())} * {m * n}LL;",
        f"for (int e = threadIdx.x; e < {_SIDE**2}; e += {THREADS}) {{",
        f"const long long y = top + e / {_SIDE}, x = side + e % {_SIDE};",
        f"if (y < {m} && x < {n}) p2[y * {n} + x] = {total};",
        "}}",
    ]
    partials = {Store(0, 2, (), "add"): (chunks, size)} if chunks > 1 else {}
    return Emitted([DeviceFunction("\n".join(lines), (blocks, chunks))], partials)
