"""Whether a run stays on the recorded path. Kernels work that out as they go, into one flag."""

from typing import Any, cast

import numpy as np

from gradients.arrays import Array, namespace

from ...graph.nodes import Node
from ..values import BOOL, Builder, Value
from .target import Target

REQUIRE = "Require"


class OffPath(Exception):
    """This run has left the recorded path."""


class Checks:
    def __init__(self, builder: Builder, target: Target) -> None:
        self.builder, self.target = builder, target
        self.passed: Value | None = None  # what no call has verified yet
        self.calls: list[Value] = []
        self._known_at = 0  # among the builder's values

    def require(self, flags: Value) -> None:
        b = self.builder
        flags = b.distinct(flags)
        flag = b.reshape(b.reduce("bitwise_and", flags, range(len(flags.shape))), ())
        self.passed = b.map("bitwise_and", self.passed, flag) if self.passed else flag
        self._known_at = len(b.values)

    def expect(self, node: Node, x: Value, seen: Array) -> None:
        b = self.builder
        if self.target.computes_on(node) and x.size == 1:
            self.require(b.map("equal", x, b.number(seen.item(), x.dtype), dtype=BOOL))
        else:
            expected = b.add("constant", (), _bytes_of(seen), (), np.dtype(object))
            self.calls.append(b.call("Check", _require_same, (x, expected), (), BOOL))

    def verify(self) -> None:
        """Stop right after the latest check, if one has failed."""
        if self.passed:
            values, count = self.builder.values, len(self.builder.values)
            self.calls.append(self.builder.call(REQUIRE, _require, (self.passed,), (), BOOL))
            if len(values) > count:
                values.insert(self._known_at, values.pop())
            self.passed = None


def _bytes_of(x: Array) -> bytes:
    return np.asarray(x if namespace(x) is np else cast(Any, x).get()).tobytes()


def _require(passed: Array) -> np.bool_:
    if not passed:
        raise OffPath
    return np.True_


def _require_same(x: Array, seen: bytes) -> np.bool_:
    return _require(_bytes_of(x) == seen)
