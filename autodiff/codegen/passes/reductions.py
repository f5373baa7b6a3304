"""Reductions. A short last axis is taken apart, so that kernels run along the long ones."""

import functools
import math
from collections.abc import Sequence

from ..values import Builder, Value

_SHORT = 6
_MANY = 64  # rows, below which the shape of the loop does not matter
_DEEPEST = 24


class Reducer:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._components: dict[tuple[Value, int], Value] = {}

    def reduce(self, function: str, x: Value, axes: Sequence[int]) -> Value:
        """Like `Builder.reduce`."""
        b, last = self.builder, len(x.shape) - 1
        if last < 1 or not 1 < x.shape[last] <= _SHORT or x.size < _MANY * x.shape[last]:
            return b.reduce(function, x, axes)
        parts = [self._component(x, k, _DEEPEST) for k in range(x.shape[last])]
        others = [axis for axis in axes if axis != last]
        if last not in axes:
            return b.concatenate([b.reduce(function, part, others) for part in parts], last)
        return b.reduce(
            function, functools.reduce(lambda *pair: b.map(function, *pair), parts), others
        )

    def _component(self, x: Value, k: int, depth: int) -> Value:
        """`x[..., k : k + 1]`, computed from the same components of its operands."""
        if not x.shape or x.shape[-1] == 1:
            return x
        if (x, k) not in self._components:
            b = self.builder
            if x.kind == "map" and x.attr != "copy" and depth:
                args = [self._operand(arg, x, k, depth - 1) for arg in x.args]
                found = b.broadcast(b.map(x.attr, *args, dtype=x.dtype), (*x.shape[:-1], 1))
            else:
                found = b.subscript(x, (..., slice(k, k + 1)))
            self._components[x, k] = found
        return self._components[x, k]

    def _operand(self, x: Value, user: Value, k: int, depth: int) -> Value:
        part = self._component(x, k, depth)
        is_reread = 1 < part.size < math.prod(user.shape[:-1]) and part is not x
        return self.builder.copy(part) if is_reread and part.kind == "view" else part
