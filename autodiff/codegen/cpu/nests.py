"""Scheduling a kernel: the order of its loops, its vector width and its chunks."""

import math
from typing import NamedTuple

from ..expressions import Loops, Segment, in_order
from ..fusion import cost_of
from ..kernels import Kernel, Store
from .arguments import chunk_count
from .ir import SHUFFLED_STRIDE
from .machine import processor

_CHUNK = 12_000  # vector instructions: a few microseconds, well above the cost of handing one over
_LINE = 8  # entries


class LoopNest(NamedTuple):
    """The last of `axes` is vectorised, and the first is divided into chunks."""

    kernel: Kernel
    axes: list[int]
    extents: dict[int, int]
    segments: list[Segment]
    width: int
    chunks: int
    work: int  # roughly, in instructions
    pitches: dict[Store, int]  # for reductions across chunks: each chunk's room for its result


def plan(kernel: Kernel) -> LoopNest:
    loops = Loops(kernel)
    if not loops.extents:
        return LoopNest(kernel, [], {}, [Segment(range(1), loops.results())], 1, 1, 1, {})
    lanes = processor().vector_bytes // max(4, *(x.dtype.itemsize for x in kernel.code))
    options = {axis: loops.segments(axis) for axis in reversed(loops.extents)}
    works = {axis: _work(loops, axis, segments, lanes) for axis, segments in options.items()}
    inner = min(works, key=works.__getitem__)
    axes = _order(loops, inner, options[inner])

    across = {s: _result_size(kernel, s) for s in kernel.stores if not s.strides[axes[0]]}
    most = min(works[inner] // _CHUNK, loops.extents[axes[0]])
    most = min([most, *(math.prod(kernel.domain) // (8 * size) for size in across.values())])
    if kernel.scatters:  # two chunks could meet at one entry
        most = 1
    chunks = chunk_count(most)
    pitches = {s: -(-size // 32) * 32 for s, size in across.items() if chunks > 1}
    return LoopNest(
        kernel, axes, loops.extents, options[inner], 2 * lanes, chunks, works[inner], pitches
    )


def _order(loops: Loops, inner: int, segments: list[Segment]) -> list[int]:
    """An operand that lies along another axis has that loop next, and reuses its cache lines."""
    loads = [x for x in in_order(segments[0].results) if x.kind == "load"]
    across = [x for x in loads if abs(x.stride(inner)) >= _LINE]
    outer = [axis for axis in loops.extents if axis != inner]
    return [*sorted(outer, key=lambda axis: sum(abs(x.stride(axis)) == 1 for x in across)), inner]


def _result_size(kernel: Kernel, store: Store) -> int:
    return math.prod(n for n, stride in zip(kernel.domain, store.strides) if stride)


def _work(loops: Loops, axis: int, segments: list[Segment], lanes: int) -> int:
    """Roughly how many instructions run if `axis` is vectorised."""
    stores, per_row = loops.kernel.stores, 0
    for span, results in segments:
        exprs = [expr for expr in in_order(results) if axis in expr.axes]
        loads = [expr.stride(axis) for expr in exprs if expr.kind == "load"]
        strides = [s.strides[axis] for s in stores for _ in range(2 if s.reduction else 1)]
        strides += [stride for stride in loads if abs(stride) > SHUFFLED_STRIDE]
        cost = sum(cost_of(expr.attr) for expr in exprs if expr.kind == "map")
        cost += sum(
            1 if stride in (0, 1) else 3 for stride in loads if abs(stride) <= SHUFFLED_STRIDE
        )
        cost += sum(1 if abs(stride) <= 1 else 2 * min(lanes, len(span)) for stride in strides)
        cost += sum(3 * lanes for expr in exprs if expr.offset and axis in expr.offset.axes)
        per_row += cost * -(-len(span) // lanes)
    per_row += 4 + 6 * sum(not store.strides[axis] for store in stores)
    return per_row * math.prod(n for other, n in loops.extents.items() if other != axis)
