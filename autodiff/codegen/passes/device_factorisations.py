"""On a device too, one LU factorisation serves a matrix's solves, inverse and determinant."""

import functools
from collections.abc import Sequence

from gradients.linalg import inv, slogdet, solve

from ...graph.nodes import Node
from ..values import Builder, Value
from .target import DeviceLibrary


class DeviceFactoriser:
    """Stacks are left to CuPy, which has batched routines for them."""

    def __init__(self, builder: Builder, library: DeviceLibrary) -> None:
        self.builder, self.library = builder, library
        self._factors: dict[Value, Value] = {}

    def lower(self, node: Node, args: Sequence[Value]) -> Value | tuple[Value, ...] | None:
        b, a = self.builder, args[0]
        if node.op not in (solve, inv, slogdet):
            return None
        if any(len(x.shape) != 2 or x.dtype != a.dtype for x in args):
            return None
        factors, is_flipped = self._lu(a)
        if node.op is slogdet:
            both = b.call("Slogdet", self.library.sign_and_logarithm, (factors,), (2,), a.dtype)
            return b.subscript(both, (0,)), b.subscript(both, (1,))
        if node.op is inv:
            inverse = b.call("Inv", self.library.invert, (factors,), a.shape, a.dtype)
            return inverse if is_flipped else b.swap_last_axes(inverse)
        right = b.swap_last_axes(args[1])
        substitute = functools.partial(self.library.substitute, is_transposed=is_flipped)
        name = "Substitute" + "Transposed" * is_flipped
        return b.swap_last_axes(b.call(name, substitute, (factors, right), right.shape, a.dtype))

    def _lu(self, a: Value) -> tuple[Value, bool]:
        """The factors, and whether they are those of the transpose."""
        flipped = self.builder.swap_last_axes(a)
        if a not in self._factors and flipped in self._factors:
            return self._factors[flipped], True
        self._factors[a] = self.builder.call("LU", self.library.factorise, (a,), (), a.dtype)
        return self._factors[a], False
