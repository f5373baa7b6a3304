"""Dealing out the offsets of one block of memory to values that come and go."""

import collections
import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_LINE = 64  # bytes
_LARGE = 2**18  # from which blocks of different sizes take each other's places


def size_class(nbytes: int) -> int:
    """Rounded up by an eighth at most, and off the powers of two, which collide in caches."""
    if nbytes <= _LINE:
        return _LINE
    unit = max(_LINE, min(1 << nbytes.bit_length() - 4, _LARGE // 8))
    return -(-nbytes // unit) * unit + 5 * _LINE * (nbytes >= 4096)


class Tenancy(NamedTuple):
    size: int
    first: int  # step
    last: int


def offsets_for(tenancies: Sequence[Tenancy]) -> list[int]:
    """They come in the order of their first steps."""
    offsets, end = [0] * len(tenancies), 0
    free: dict[int, list[int]] = collections.defaultdict(list)  # offsets, by size
    leaving: list[tuple[int, int]] = []
    # A small block goes to the next value of its size, while the caches still hold it.
    for i, (size, first, last) in enumerate(tenancies):
        if size < _LARGE:
            while leaving and leaving[0][0] < first:
                j = heapq.heappop(leaving)[1]
                free[tenancies[j].size].append(offsets[j])
            offsets[i], end = (free[size].pop(), end) if free[size] else (end, end + size)
            heapq.heappush(leaving, (last, i))
    large = [i for i, x in enumerate(tenancies) if x.size >= _LARGE]
    large.sort(key=lambda i: -tenancies[i].size)
    for i, offset in zip(large, _lowest_gaps([tenancies[i] for i in large])):
        offsets[i] = end + offset
    return offsets


def _lowest_gaps(tenancies: Sequence[Tenancy]) -> list[int]:
    """Each goes as low as those before it allow."""
    sizes, firsts, lasts = np.array(tenancies, np.int64).reshape(-1, 3).T
    offsets = np.zeros_like(sizes)
    for i, (size, first, last) in enumerate(tenancies):
        others = np.flatnonzero((firsts[:i] <= last) & (lasts[:i] >= first))
        others = others[np.argsort(offsets[others], kind="stable")]
        floors = np.maximum.accumulate(np.append(0, offsets[others] + sizes[others]))
        offsets[i] = floors[np.argmax(np.append(offsets[others] - floors[:-1] >= size, True))]
    return offsets.tolist()
