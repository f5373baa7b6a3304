"""Each recorded op as the compiler's values, or else as a call to the array library."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradients import OPS
from gradients.arrays import Array, namespace

from ..graph import CONSTANT, INPUT, Graph, Node
from ..layouts import Layout
from ..values import BOOL, KERNEL_DTYPES, Builder, Call, Value, needed
from . import factorisations
from .elementwise import as_map
from .products import product
from .reductions import Reducer
from .writes import Writer, give_writes_their_memory

_REDUCTIONS = {
    "Sum": "add",
    "Mean": "add",
    "Norm": "add",
    "Max": "maximum",
    "Min": "minimum",
    "Any": "bitwise_or",
    "All": "bitwise_and",
}
_VIEWS = ("Reshape", "Transpose", "BroadcastTo", "Index", "SlidingWindows")
_WRITES = ("Update", "ScatterAdd")
_PLAIN = (int, bool, str)


class Mismatch(Exception):
    """This run has left the recorded path."""


class Target(NamedTuple):
    """What the passes need to know of a back end."""

    resident: tuple[type, ...]  # the types of array whose memory it can address
    tiled_products: range = range(0)
    upload: Callable[..., Array] | None = None  # makes a host scalar resident
    lapack: Any = None  # gives access to LU factors
    generates: bool = True  # if not, only views are taken from the library


class Translated(NamedTuple):
    values: list[Value]
    outputs: list[Value]  # the graph's, and then whether its checks passed, if it has any


def translate(graph: Graph, target: Target) -> Translated:
    with np.errstate(all="ignore"):  # constants are cast as kernels would cast them
        return _Translator(graph, target).run()


class _Translator:
    def __init__(self, graph: Graph, target: Target) -> None:
        self.graph, self.target, self.builder = graph, target, Builder()
        self.reducer, self.writer = Reducer(self.builder), Writer(self.builder)
        self.found: dict[Node, Value] = {}

    def run(self) -> Translated:
        b, graph = self.builder, self.graph
        for i, node in enumerate(graph.inputs):
            self.found[node] = b.add("input", (), i, node.shape, node.dtype)
        checks: dict[Node, list[Array]] = {}
        for node, seen in graph.checks:
            checks.setdefault(node, []).append(seen)
        kept, passed = [], None
        for node in graph.nodes:
            if node.op.kind == "opaque" and passed is not None:
                # A user's code must not see values from a branch that was not taken.
                kept.append(b.call("Require", _require, (passed,), (), BOOL))
                passed = None
            if node.op is not INPUT and node.op is not CONSTANT:
                value = self.found[node] = self._generated(node) or self._call(node)
                if value.base.kind == "call":  # it may raise, or find another shape
                    kept.append(value.base)
            for seen in checks.get(node, ()):
                passed = self._checked(node, seen, passed)
        outputs = [*map(self._value, graph.outputs), *([passed] if passed else [])]
        values = needed(b.values, outputs + kept)
        generates = self.target.generates and bool(self.target.resident)
        return Translated(give_writes_their_memory(values, outputs, generates), outputs)

    def _value(self, node: Node) -> Value:
        if node not in self.found:
            self.found[node] = self._constant(node)
        return self.found[node]

    def _constant(self, node: Node) -> Value:
        b, array = self.builder, node.attrs["value"]
        if self._is_resident(node) and self.target.generates and node.dtype in KERNEL_DTYPES:
            array = _without_repeats(array)
            if array.size == 1:
                return b.broadcast(b.number(array.item(), node.dtype), node.shape)
        shape = getattr(array, "shape", ())
        return b.broadcast(b.add("constant", (), array, shape, node.dtype, node), node.shape)

    def _is_resident(self, node: Node) -> bool:
        is_array = issubclass(node.form, self.target.resident)
        return is_array and 0 not in node.shape and node.dtype.kind in "biufc"

    def _operand(self, node: Node) -> Value | None:
        """`node` where a kernel can read it."""
        if node.dtype not in KERNEL_DTYPES:
            return None
        if self._is_resident(node):
            return self._value(node)
        if node.shape or not issubclass(node.form, np.generic | np.ndarray | float | int):
            return None
        if node.op is CONSTANT:
            number = np.asarray(node.attrs["value"])
            return self.builder.number(number, node.dtype) if number.dtype == node.dtype else None
        if self.target.upload is None:
            return self._value(node)
        return self.builder.call("Upload", self.target.upload, (self._value(node),), (), node.dtype)

    def _generated(self, node: Node) -> Value | None:
        if OPS.get(node.op.name) is not node.op:
            return None
        is_factorised = node.op.name in factorisations.OPS and self.target.lapack
        if is_factorised and all(map(self._is_resident, node.args)):
            args = [self._value(arg) for arg in node.args]
            return factorisations.from_shared_factors(self.builder, self.target.lapack, node, args)
        if not self._is_resident(node):
            return None
        if self._is_resident(node.args[0]) and (view := self._view(node)):
            return view
        if not self.target.generates or node.dtype not in KERNEL_DTYPES:
            return None
        args = [x for x in map(self._operand, node.args) if x is not None]
        if len(args) < len(node.args):
            return None
        if node.op.name == "MatMul" or node.op.name in _REDUCTIONS:
            value = self._contraction(node, args)
            return value and self.builder.reshape(value, node.shape)
        value = self._rearrangement(node, args) or as_map(self.builder, node, args)
        return value and self.builder.broadcast(value, node.shape)

    def _view(self, node: Node) -> Value | None:
        b, name = self.builder, node.op.name
        if name not in _VIEWS or len(node.args) > 1:
            return None
        x = self._value(node.args[0])
        if name == "Index":
            return b.subscript(x, node.attrs["key"])
        if name == "Transpose":
            return b.transpose(x, node.attrs["axes"])
        if name == "BroadcastTo":
            return b.broadcast(x, node.shape)
        if name == "SlidingWindows":
            offset, strides = x.layout
            strides = (*strides, strides[node.attrs["axis"]])
            strides = tuple(stride * (n != 1) for stride, n in zip(strides, node.shape))
            return b.view(x, node.shape, Layout(offset, strides))
        can_copy = self.target.generates and x.dtype in KERNEL_DTYPES
        return b.reshape(x, node.shape) if can_copy or b.can_reshape(x, node.shape) else None

    def _contraction(self, node: Node, args: Sequence[Value]) -> Value | None:
        b, name = self.builder, node.op.name
        x = b.cast(args[0], node.dtype)
        if name == "MatMul":
            if node.dtype.kind != "f":
                return None
            return product(b, self.reducer, x, b.cast(args[1], x.dtype), self.target.tiled_products)
        terms = b.map("multiply", x, x) if name == "Norm" else x
        total = self.reducer.reduce(_REDUCTIONS[name], terms, node.attrs["axis"])
        if name == "Mean":
            return b.map("divide", total, b.number(x.size // total.size, node.dtype))
        return b.map("sqrt", total) if name == "Norm" else total

    def _rearrangement(self, node: Node, args: Sequence[Value]) -> Value | None:
        b, name, attrs = self.builder, node.op.name, node.attrs
        if name == "Concatenate":
            return b.concatenate([b.cast(x, node.dtype) for x in args], attrs["axis"])
        if name == "Roll":
            shift = attrs["shift"] % node.shape[attrs["axis"]]
            attr = (attrs["axis"], shift)
            return b.add("roll", (args[0],), attr, node.shape, node.dtype) if shift else args[0]
        if (
            name in _WRITES
            and len(args) == 2
            and np.can_cast(args[1].dtype, node.dtype, "same_kind")
        ):
            part = np.broadcast_to(False, node.shape)[attrs["key"]]
            if part.size:
                return self.writer.write(args[0], args[1], attrs["key"], name == "ScatterAdd")
            return args[0]
        return None

    def _call(self, node: Node) -> Value:
        op, attrs = node.op, node.attrs
        overwrites = op.name in _WRITES and OPS[op.name] is op and bool(node.shape)
        forms = tuple(arg.form for arg in node.args)
        call = Call(op.name, functools.partial(op.impl, **attrs), forms, overwrites)
        is_shareable = op.kind != "opaque" and all(type(x) in _PLAIN for x in attrs.values())
        identity = (op, repr(attrs), forms) if is_shareable else node
        args = tuple(map(self._value, node.args))
        return self.builder.add("call", args, call, node.shape, node.dtype, identity)

    def _checked(self, node: Node, seen: Array, passed: Value | None) -> Value:
        """Whether `node` has the value that was `seen`, and all earlier checks have `passed`."""
        b, x, seen = self.builder, self._value(node), _on_host(seen)
        is_readable = self._is_resident(node) and self.target.generates and x.dtype in KERNEL_DTYPES
        if is_readable and x.size == 1:
            same = b.map("equal", b.reshape(x, ()), b.number(seen.item(), x.dtype), dtype=BOOL)
            return b.map("bitwise_and", passed, same) if passed else same
        args = (x, b.add("constant", (), seen.tobytes(), (), np.dtype(object)))
        required = b.call("Check", _require_same, (*args, passed) if passed else args, (), BOOL)
        if self.target.upload is None or not self.target.generates:
            return required
        return self.builder.call("Upload", self.target.upload, (required,), (), BOOL)


def _without_repeats(array: Array) -> Array:
    """`array` with length 1 along each axis on which it repeats. Seeds of gradients often do."""
    for axis in range(array.ndim):
        bits = array.view(f"u{array.itemsize}")
        first, last = ((*(slice(None),) * axis, part) for part in (slice(1), slice(-1, None)))
        if not array.strides[axis] or (
            (bits[first] == bits[last]).all() and (bits[first] == bits).all()
        ):
            array = array[first]
    return array


def _on_host(x: Array) -> np.ndarray:
    return np.asarray(x if namespace(x) is np else x.get())


def _require(passed: Array) -> np.bool_:
    if not passed:
        raise Mismatch
    return np.True_


def _require_same(x: Array, seen: bytes, passed: Array = True) -> np.bool_:
    return _require(bool(passed) and _on_host(x).tobytes() == seen)
