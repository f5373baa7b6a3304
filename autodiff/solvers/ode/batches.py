"""Functions of many points along a solution, compiled if `jit` is going to need them again."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradients.arrays import Array

from ...codegen.program import Program
from ...compiler.recorder import graph_of

_BLOCK = 80  # points in a call of compiled code

Function = Callable[[Sequence[Array], Sequence[Array]], Sequence[Array]]


def _blocks(points: Sequence[Array], last_is_weights: bool) -> list[list[Array]]:
    """The last one is filled up with its last point, and weights of 0."""
    count = len(points[0])
    places = np.minimum(np.arange(-(-count // _BLOCK) * _BLOCK), count - 1)
    filled = [x[places] for x in points]
    if last_is_weights:
        filled[-1][count:] = 0
    return [[x[i : i + _BLOCK] for x in filled] for i in range(0, count, _BLOCK)]


class Batched:
    """`function(points, shared)`, which gives a row for each point, or else `sums` over them.

    The last array among the points of a sum holds their weights.
    """

    def __init__(self, function: Function, compiles: bool, sums: bool, most: int) -> None:
        self._function, self._compiles, self._sums, self._most = function, compiles, sums, most
        self._programs: dict[Any, Program] = {}

    def __call__(self, points: Sequence[Array], shared: Sequence[Array]) -> list[Array]:
        count = len(points[0])
        if self._compiles:
            parts = [self._compiled(block, shared) for block in _blocks(points, self._sums)]
        else:
            each = ([x[i : i + self._most] for x in points] for i in range(0, count, self._most))
            parts = [self._function(some, shared) for some in each]
        return [sum(x) if self._sums else np.concatenate(x)[:count] for x in zip(*parts)]

    def _compiled(self, block: Sequence[Array], shared: Sequence[Array]) -> Sequence[Array]:
        key = tuple([x.shape for x in shared])
        if key not in self._programs:
            self._programs[key] = Program(graph_of(self._function, block, shared))
        return self._programs[key]([*block, *shared]) or self._function(block, shared)
