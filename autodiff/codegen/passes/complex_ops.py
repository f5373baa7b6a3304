"""Ops on complex arrays, in terms of the lowerings for real ones."""

import dataclasses
from collections.abc import Sequence
from typing import Protocol, cast

import numpy as np

from gradients.lengths import norm
from gradients.op import named
from gradients.products import matmul
from gradients.shapes import transpose

from ...graph.nodes import CONSTANT, Node
from ..layouts import dense
from ..values import KERNEL_DTYPES, CoreLoop, Strided, Value
from . import complexes, fourier
from .complexes import Pair
from .terms import Term
from .tools import Lowered, Tools

# Ops that treat both parts alike, with which of their arguments hold the numbers.
_PARTWISE = {
    **dict.fromkeys(named("Reshape", "Transpose", "BroadcastTo", "SlidingWindows"), slice(1)),
    **dict.fromkeys(named("Index", "Roll", "Sum", "Mean", "CumSum", "OverlapAdd"), slice(1)),
    **dict.fromkeys(named("Update", "ScatterAdd"), slice(2)),
    **dict.fromkeys(named("Concatenate"), slice(None)),
    **dict.fromkeys(named("Where"), slice(1, None)),
}
_BY_NUMPY = {
    *(np.power, np.exp2, np.expm1, np.log2, np.log10, np.log1p, np.tan, np.tanh),
    *(np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh),
}
_BILINEAR = named("MatMul", "Convolve")
_LARGEST_PRODUCT = 2**21  # multiplications; past that, the library's complex product is faster


class RealLowerer(Protocol):
    tools: Tools
    found: dict[Node, Value]

    def resident(self, node: Node) -> Value | None: ...

    def lower(self, node: Node) -> Lowered: ...


def is_complex(node: Node) -> bool:
    return node.dtype.kind == "c" or any(x.dtype.kind == "c" for x in node.args)


class ComplexLowerer:
    """`pairs` holds the complex nodes that have been computed, and perhaps never stored."""

    def __init__(self, real: RealLowerer) -> None:
        self.real, self.builder = real, real.tools.builder
        self.pairs: dict[Node, Pair] = {}
        self._stored: dict[tuple[Value, Value], Value] = {}

    def lower(self, node: Node) -> Value | Pair | None:
        op, target, known = node.op, self.real.tools.target, KERNEL_DTYPES | complexes.DTYPES
        if not (target.generates and target.holds(node)):
            return None
        if not all(x.dtype in known and self._is_readable(x) for x in (node, *node.args)):
            return None
        widest = next(x.dtype for x in (node, *node.args) if x.dtype.kind == "c")
        weak = {int: 0, float: 0.0, complex: 0j}
        if node.dtype.kind == "b":
            widest = np.result_type(*(weak.get(x.form, x.dtype) for x in node.args))
        dtype = np.finfo(widest).dtype
        if op in complexes.FORMULAS and (found := self._formula(node, dtype)):
            return found
        if op.ufunc in _BY_NUMPY and target.is_host:
            return self._by_numpy(node, dtype)
        if op in _PARTWISE and node.dtype.kind == "c":
            return self._partwise(node, dtype)
        if op in _BILINEAR:
            return self._bilinear(node, dtype)
        if op is norm:
            x, y = self._pair(node.args[0], dtype)
            total = self.real.tools.reducer.reduce("add", (x * x + y * y).value, node.attrs["axis"])
            return self.builder.reshape(self.builder.map("sqrt", total), node.shape)
        if op in fourier.OPS and target.is_host:
            return fourier.lower(self.builder, node, self._pair(node.args[0], dtype))
        return None

    def _is_readable(self, node: Node) -> bool:
        is_number = not node.shape and issubclass(
            node.form, np.generic | np.ndarray | complex | float | int
        )
        return is_number or self.real.tools.target.holds(node)

    def _pair(self, node: Node, dtype: np.dtype) -> Pair:
        b = self.builder
        if node.dtype.kind != "c":
            x = Term(b, self._resident(node)).cast(dtype)
            return Pair(x, Term(b, b.broadcast(x.like(0).value, node.shape)))
        if node not in self.pairs:
            if node.op is CONSTANT:
                self.pairs[node] = Pair(*(self._constant_part(node, k) for k in ("real", "imag")))
            else:
                self.pairs[node] = complexes.split(b, self._resident(node))
        return Pair(*(x.cast(dtype) for x in self.pairs[node]))

    def _resident(self, node: Node) -> Value:
        found = self.real.resident(node)
        assert found is not None
        return found

    def _constant_part(self, node: Node, name: str) -> Term:
        part = getattr(node.attrs["value"], name)
        part = part.copy() if node.shape else part
        return Term(
            self.builder, self._resident(Node.describing(part, CONSTANT, (), {"value": part}))
        )

    def _formula(self, node: Node, dtype: np.dtype) -> Value | Pair | None:
        b = self.builder
        found = complexes.FORMULAS[node.op](*(self._pair(x, dtype) for x in node.args))
        if found is None or (isinstance(found, Pair) and node.dtype.kind not in "fc"):
            return None
        if isinstance(found, Pair) and node.dtype.kind == "c":
            return Pair(*(Term(b, b.broadcast(x.value, node.shape)) for x in found))
        real = found.real if isinstance(found, Pair) else found
        return b.broadcast(real.cast(node.dtype).value, node.shape)

    def stored(self, node: Node, dtype: np.dtype) -> Value:
        """As a complex array whose parts have that dtype. A transpose stays a view."""
        if node.op is transpose:
            return self.builder.transpose(self.stored(node.args[0], dtype), node.attrs["axes"])
        z = self._pair(node, dtype)
        if (key := (z.real.value, z.imag.value)) not in self._stored:
            self._stored[key] = complexes.joined(self.builder, z)
        return self._stored[key]

    def _by_numpy(self, node: Node, dtype: np.dtype) -> Value:
        b, result = self.builder, Strided(node.shape, dense(node.shape), node.dtype)
        operands = tuple(b.broadcast(self.stored(x, dtype), node.shape) for x in node.args)
        job = CoreLoop(cast(np.ufunc, node.op.ufunc), node.shape, (), (result,), 200, True)
        return b.add("native", operands, job, node.shape, node.dtype)

    def _on_parts(self, node: Node, args: Sequence[Node | Term], dtype: np.dtype) -> Term | None:
        """The op of `node` on real arguments."""
        stand_ins = []
        for x in args:
            if isinstance(x, Term):
                value, x = x.value, Node(node.op, (), {}, x.value.shape, dtype, node.form)
                self.real.found[x] = value
            stand_ins.append(x)
        found = self.real.lower(dataclasses.replace(node, args=tuple(stand_ins), dtype=dtype))
        return Term(self.builder, found) if isinstance(found, Value) else None

    def _partwise(self, node: Node, dtype: np.dtype) -> Pair | None:
        data, parts = range(len(node.args))[_PARTWISE[node.op]], []
        if any(x.dtype.kind == "c" for i, x in enumerate(node.args) if i not in data):
            return None
        for k in (0, 1):
            args = [self._pair(x, dtype)[k] if i in data else x for i, x in enumerate(node.args)]
            if (part := self._on_parts(node, args, dtype)) is None:
                return None
            parts.append(part)
        return Pair(*parts)

    def _bilinear(self, node: Node, dtype: np.dtype) -> Pair | None:
        left, right = node.args
        has_matrices = node.op is matmul and min(len(left.shape), len(right.shape)) > 1
        if has_matrices and np.prod(node.shape) * left.shape[-1] > _LARGEST_PRODUCT:
            return None
        z, w = (self._pair(x, dtype)[: 1 + (x.dtype.kind == "c")] for x in node.args)
        found = [self._on_parts(node, (x, y), dtype) for x in z for y in w]
        products = [x for x in found if x is not None]
        if len(products) < len(found):
            return None
        if len(products) == 2:
            return Pair(*products)
        return Pair(products[0] - products[3], products[1] + products[2])
