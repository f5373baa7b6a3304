"""Which inputs each entry depends on, as a graph of unions.

Node 0 is the empty set, and the next ones are the inputs. An array of nodes has the shape of the
value that it describes, so an op that only moves entries moves their nodes in the same way.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gradients.arrays import Shape

from ...core.errors import ArgumentError

Nodes = np.ndarray

_MOST_ENTRIES = 1 << 30


class Pattern(NamedTuple):
    """The structure of a CSR matrix."""

    indices: np.ndarray
    indptr: np.ndarray
    shape: tuple[int, int]

    @property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(self.shape[0]), np.diff(self.indptr))


class _Unions(NamedTuple):
    """New nodes from `start` on. Each of `owners` takes in the node beside it in `members`."""

    start: int
    owners: Nodes
    members: Nodes


def spans(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The ranges with these starts and lengths, one after another."""
    ends = np.cumsum(counts)
    if len(ends) and ends[-1] > _MOST_ENTRIES:
        raise ArgumentError(
            f"This derivative is not sparse: its pattern takes {ends[-1]:,} entries to find. A "
            "sum, a solve, a primitive and a custom gradient link all that passes through them.",
            "give the solver a LinearOperator of ad.jvp or ad.hvp, or make that sum an unknown.",
        )
    return np.arange(ends[-1] if len(ends) else 0) + np.repeat(starts - ends + counts, counts)


class Dependence:
    def __init__(self, inputs: int) -> None:
        self.inputs, self._count = inputs, inputs + 1
        self._blocks: list[_Unions] = []

    def linked(self, shape: Shape, places: np.ndarray, members: Nodes) -> Nodes:
        """New nodes, of which the one at each flat place takes in the member beside it."""
        places, members = (x.ravel() for x in np.broadcast_arrays(places, members))
        start, size, matters = self._count, math.prod(shape), members != 0
        owners = places[matters].astype(np.intp) + start
        self._blocks.append(_Unions(start, owners, members[matters]))
        self._count += size
        return np.arange(start, start + size).reshape(shape)

    def union(self, shape: Shape, parts: Sequence[Nodes]) -> Nodes:
        """Entry by entry, after broadcasting."""
        total = np.broadcast_to(parts[0] if parts else 0, shape)
        for part in parts[1:]:
            part = np.broadcast_to(part, shape)
            is_new = (total != part) & (total != 0) & (part != 0)
            members = np.stack([total[is_new], part[is_new]])
            total = np.array(np.maximum(total, part))
            if count := members.shape[1]:
                total[is_new] = self.linked((count,), np.arange(count), members)
        return total

    def reduced(self, nodes: Nodes, axes: Sequence[int]) -> Nodes:
        """The union along these axes, which are kept with length 1."""
        axes = [axis % nodes.ndim for axis in axes]
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(nodes.shape))
        if shape == nodes.shape:
            return nodes
        return self.linked(shape, np.arange(math.prod(shape)).reshape(shape), nodes)

    def digest(self, outputs: Nodes) -> bytes:
        """Equal digests give equal patterns."""
        sizes = np.array(
            [self.inputs, *(n for x in self._blocks for n in (x.start, len(x.owners)))]
        )
        found = hashlib.sha256(sizes.data)
        for part in (*(x for block in self._blocks for x in block[1:]), outputs):
            found.update(np.ascontiguousarray(part).data)
        return found.digest()

    def pattern(self, outputs: Nodes) -> Pattern:
        """A row for each of these nodes."""
        rows = self.linked(outputs.shape, np.arange(len(outputs)), outputs)
        owners, members = self._needed_edges()
        width = max(self.inputs, 1)
        # The sets lie one after another in `columns`. Each input is its own.
        starts, counts = np.arange(-1, self._count - 1), np.zeros(self._count, np.intp)
        counts[1 : self.inputs + 1] = 1
        columns, used = np.arange(self.inputs), self.inputs
        cuts = np.searchsorted(owners, [block.start for block in self._blocks] + [self._count])
        for first, last in zip(np.unique(cuts)[:-1], np.unique(cuts)[1:]):
            own, taken = owners[first:last], members[first:last]
            keys = columns[spans(starts[taken], counts[taken])]
            keys += np.repeat(own * width, counts[taken])
            keys.sort()
            nodes, found = np.divmod(keys[np.diff(keys, prepend=-1) != 0], width)
            edges = np.flatnonzero(np.diff(nodes, prepend=-1, append=-1))
            starts[nodes[edges[:-1]]], counts[nodes[edges[:-1]]] = used + edges[:-1], np.diff(edges)
            if used + len(found) > len(columns):
                columns = np.concatenate([columns[:used], np.empty(used + len(found), np.intp)])
            columns[used : used + len(found)], used = found, used + len(found)
        indptr = np.concatenate([[0], np.cumsum(counts[rows])])
        return Pattern(columns[spans(starts[rows], counts[rows])], indptr, (len(rows), self.inputs))

    def _needed_edges(self) -> tuple[Nodes, Nodes]:
        """Those that lead to the last block, sorted by owner.

        A node that only one other needs hands its members on to it. So the partial sums of a long
        loop never get sets of their own, which would take quadratic memory.
        """
        lowest, highest = np.full(self._count, self._count), np.zeros(self._count, np.intp)
        found = []
        for block in reversed(self._blocks):
            owners, members = block.owners, block.members
            if block is not self._blocks[-1]:
                owners, members = owners[highest[owners] > 0], members[highest[owners] > 0]
                owners = np.where(lowest[owners] == highest[owners], lowest[owners], owners)
            np.minimum.at(lowest, members, owners)
            np.maximum.at(highest, members, owners)
            found.append((owners, members))
        owners, members = map(np.concatenate, zip(*found))
        has_set = (members <= self.inputs) | (lowest[members] != highest[members])
        owners, members = owners[has_set], members[has_set]
        order = np.argsort(owners, kind="stable")
        return owners[order], members[order]
