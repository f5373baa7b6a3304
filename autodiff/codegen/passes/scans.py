"""Running sums and products, and the product of entries, as scans in NumPy's order."""

import math

from gradients.scans import cumprod, cumsum, prod, recurrence

from ...graph.nodes import Node
from ..values import Scan, Value
from .tools import Lowerings, Tools

_FUNCTIONS = {cumsum: "add", cumprod: "multiply", recurrence: "affine"}


def _scan(tools: Tools, node: Node, *args: Value) -> Value:
    b, shape, axis = tools.builder, node.shape, node.attrs["axis"]
    lines = (math.prod(shape[:axis]), shape[axis], math.prod(shape[axis + 1 :]))
    operands = tuple(b.reshape(b.broadcast(b.cast(x, node.dtype), shape), lines) for x in args)
    job = Scan(_FUNCTIONS[node.op], node.attrs["reverse"])  # type: ignore[arg-type]
    return b.reshape(b.add("native", operands, job, lines, node.dtype), shape)


def _product(tools: Tools, node: Node, x: Value) -> Value:
    b, axes, count = tools.builder, node.attrs["axis"], math.prod(node.shape)
    order = (*axes, *(axis for axis in range(len(x.shape)) if axis not in axes))
    lines = b.reshape(b.transpose(b.cast(x, node.dtype), order), (1, x.size // count, count))
    running = b.add("native", (lines,), Scan("multiply", False), lines.shape, node.dtype)
    return b.reshape(b.subscript(running, (0, -1)), node.shape)


ON_HOST: Lowerings = {**dict.fromkeys(_FUNCTIONS, _scan), prod: _product}
