"""Which arrays may share memory, judged by their first and last bytes, in n log n."""

import bisect
import itertools
from collections.abc import Iterable

import numpy as np

from gradients.arrays import Array, has_memory


def _is_array(x: object) -> bool:
    return has_memory(x) and not isinstance(x, np.generic)


def _span(x: Array) -> tuple[int, int]:
    first = last = x.__array_interface__["data"][0] if isinstance(x, np.ndarray) else x.data.ptr
    for n, stride in zip(x.shape, x.strides):
        first, last = first + min(stride, 0) * (n - 1), last + max(stride, 0) * (n - 1)
    return first, last + x.itemsize


class Footprint:
    """The memory of some arrays."""

    def __init__(self, values: Iterable[object]) -> None:
        spans = sorted(_span(x) for x in values if _is_array(x) and np.size(x))  # type: ignore[arg-type]
        self._starts = [first for first, _ in spans]
        self._reaches = list(itertools.accumulate((last for _, last in spans), max))

    def meets(self, x: Array) -> bool:
        if not _is_array(x) or not x.size:
            return False
        first, last = _span(x)
        before = bisect.bisect_left(self._starts, last)
        return before > 0 and self._reaches[before - 1] > first

    def is_disjoint(self) -> bool:
        return all(end <= start for end, start in zip(self._reaches, self._starts[1:]))


def can_be_written(count: int, *arrays: Array) -> bool:
    """Whether a write to each of the first `count` arrays changes only what it names."""
    written = arrays[:count]
    if not all(getattr(x.flags, "writeable", True) for x in written):
        return False
    if all(x.flags.owndata and type(x) is np.ndarray for x in arrays):
        ids = set(map(id, written))
        return len(ids) == count and ids.isdisjoint(map(id, arrays[count:]))
    memory = Footprint(written)
    is_apart = memory.is_disjoint() and not any(map(memory.meets, arrays[count:]))
    return is_apart and not any(map(_may_overlap_itself, written))


def _may_overlap_itself(x: Array) -> bool:
    if x.flags.c_contiguous or x.flags.f_contiguous:
        return False
    steps = sorted((abs(stride), n) for stride, n in zip(x.strides, x.shape) if n > 1)
    pairs = itertools.pairwise([(x.itemsize, 1), *steps])
    return any(stride < inner * (n - 1) + x.itemsize for (inner, n), (stride, _) in pairs)
