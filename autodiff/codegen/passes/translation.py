"""Each recorded op as the compiler's values, or else as a call to the array library."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from gradients import OPS
from gradients.arrays import Array
from gradients.indexing import index, scatter_add, update
from gradients.lengths import norm
from gradients.products import matmul
from gradients.reductions import all_, any_, max_, mean, min_, sum_
from gradients.shapes import broadcast_to, concatenate, reshape, roll, transpose
from gradients.triangular import qr
from gradients.windows import windows

from ...graph.nodes import CONSTANT, INPUT, PICK, Graph, Node
from ..layouts import Layout
from ..values import KERNEL_DTYPES, Builder, LibraryCall, Value, needed
from . import (
    complexes,
    convolutions,
    factorisations,
    indices,
    scans,
    searches,
    small_matrices,
    spectra,
)
from .checks import Checks
from .complex_ops import ComplexLowerer, is_complex
from .elementwise import as_map
from .products import product
from .reductions import Reducer
from .special import as_special_map
from .target import Target
from .tools import Lowered, Lowerings, Tools
from .writes import SliceWriter, give_writes_their_memory

_REDUCTIONS = {
    **dict.fromkeys((sum_, mean, norm), "add"),
    max_: "maximum",
    min_: "minimum",
    any_: "bitwise_or",
    all_: "bitwise_and",
}
_VIEWS = (reshape, transpose, broadcast_to, index, windows)
_WRITES = (update, scatter_add)
_PLAIN = (int, bool, str)
_ANYWHERE: Lowerings = {**searches.ANYWHERE, **convolutions.ANYWHERE}
_ON_HOST: Lowerings = {**_ANYWHERE, **scans.ON_HOST, **searches.ON_HOST}


class Translated(NamedTuple):
    values: list[Value]
    outputs: list[Value]  # the graph's, and then whether its checks passed, if it has any


def translate(graph: Graph, target: Target, verifies: bool = False) -> Translated:
    """With `verifies`, a call verifies the checks as soon as the last has been made."""
    with np.errstate(all="ignore"):  # constants are cast as kernels would cast them
        return _Translator(graph, target).run(verifies)


class _Translator:
    def __init__(self, graph: Graph, target: Target) -> None:
        self.graph, self.target, self.builder = graph, target, Builder()
        self.reducer, self.writer = Reducer(self.builder), SliceWriter(self.builder)
        self.checks = Checks(self.builder, target)
        self.factoriser = factorisations.factoriser(self.checks, target)
        self.tools = Tools(self.builder, self.checks, self.reducer, target)
        self.complexes = ComplexLowerer(self)
        self.found: dict[Node, Value] = {}
        self.several: dict[Node, tuple[Value, ...]] = {}

    def run(self, verifies: bool) -> Translated:
        b, graph, checks = self.builder, self.graph, self.checks
        for i, node in enumerate(graph.inputs):
            self.found[node] = b.add("input", (), i, node.shape, node.dtype)
        expected = dict(graph.checks)
        for node in graph.nodes:
            if node.op.kind == "opaque":
                checks.verify()  # a user's code must not see values from a branch not taken
            if node.op is not INPUT and node.op is not CONSTANT:
                self._translate(node)
            if node in expected:
                checks.expect(node, self.value(node), expected[node])
        if verifies:
            checks.verify()
        outputs = [*map(self.value, graph.outputs), *([checks.passed] if checks.passed else [])]
        values = _with_early_calls(needed(b.values, outputs + checks.calls))
        return Translated(give_writes_their_memory(values, outputs, self.target.generates), outputs)

    def _translate(self, node: Node) -> None:
        found: Lowered | complexes.Pair = None
        if node.op is PICK and node.args[0] in self.several:
            found = self.several[node.args[0]][node.attrs["position"]]
        elif OPS.get(node.op.name) is node.op:
            found = (
                (self.complexes.lower(node) or self._view(node) or self._complex_factorised(node))
                if is_complex(node)
                else self.lower(node)
            )
        if isinstance(found, complexes.Pair):
            self.complexes.pairs[node] = found
        elif isinstance(found, tuple):
            self.several[node] = cast(tuple[Value, ...], found)
        else:
            self.found[node] = found or self._call(node)

    def lower(self, node: Node) -> Lowered:
        """An op on real arrays."""
        return self._view(node) or self._factorised(node) or self._generated(node)

    def value(self, node: Node) -> Value:
        if node in self.found:
            return self.found[node]
        if node.op is CONSTANT:
            return self.found.setdefault(node, self._constant(node))
        return self.found.setdefault(node, self.complexes.stored(node, np.finfo(node.dtype).dtype))

    def _constant(self, node: Node) -> Value:
        b, array = self.builder, node.attrs["value"]
        if self.target.computes_on(node):
            array = _without_repeats(array)
            if array.size == 1:
                return b.broadcast(b.number(array.item(), node.dtype), node.shape)
        shape = getattr(array, "shape", ())
        return b.broadcast(b.add("constant", (), array, shape, node.dtype, node), node.shape)

    def _operand(self, node: Node) -> Value | None:
        return self.resident(node) if node.dtype in KERNEL_DTYPES else None

    def resident(self, node: Node) -> Value | None:
        """`node` where a kernel can read it."""
        if self.target.holds(node):
            return self.value(node)
        if node.shape or not issubclass(node.form, np.generic | np.ndarray | complex | float | int):
            return None
        if node.op is CONSTANT:
            number = np.asarray(node.attrs["value"])
            return self.builder.number(number, node.dtype) if number.dtype == node.dtype else None
        if self.target.upload is None:
            return self.value(node)
        return self.builder.call("Upload", self.target.upload, (self.value(node),), (), node.dtype)

    def _factorised(self, node: Node) -> Lowered:
        op, target = node.op, self.target
        if op not in factorisations.OPS and op not in spectra.WITH_LAPACK:
            return None
        if not all(target.computes_on(x) and x.dtype.kind == "f" for x in node.args):
            return None
        args = [self.value(x) for x in node.args]
        if op in spectra.WITH_LAPACK:
            return spectra.WITH_LAPACK[op](self.tools, node, *args) if target.has_lapack else None
        if target.is_host and op is not qr and small_matrices.is_stack_of_tiny(args):
            return small_matrices.lower(self.tools, node, args)
        return self.factoriser.lower(node, args) if self.factoriser else None

    def _complex_factorised(self, node: Node) -> Lowered:
        op, target = node.op, self.target
        if op not in (*factorisations.COMPLEX_OPS, *spectra.WITH_LAPACK) or not (
            target.has_lapack and target.generates
        ):
            return None
        if not all(target.holds(x) and x.dtype.char in "fdFD" for x in node.args):
            return None
        real = np.finfo(np.result_type(*(x.dtype for x in node.args))).dtype
        args = [self.complexes.stored(x, real) for x in node.args]
        if op in spectra.WITH_LAPACK:
            return spectra.WITH_LAPACK[op](self.tools, node, *args)
        return self.factoriser.lower(node, args) if self.factoriser else None

    def _generated(self, node: Node) -> Lowered:
        b, op, is_host = self.builder, node.op, self.target.is_host
        if not self.target.computes_on(node):
            return None
        args = [x for x in map(self._operand, node.args) if x is not None]
        if len(args) < len(node.args):
            return None
        if op is matmul or op in _REDUCTIONS:
            value = self._contraction(node, args)
            return value and b.reshape(value, node.shape)
        value = self._rearrangement(node, args) or as_map(b, node, args)
        if value := value or (as_special_map(b, node, args) if is_host else None):
            return b.broadcast(value, node.shape)
        # SciPy's ops are defined on demand.
        lowering = (
            convolutions.slide
            if op.name == "Slide"
            else (_ON_HOST if is_host else _ANYWHERE).get(op)
        )
        return lowering and lowering(self.tools, node, *args)

    def _view(self, node: Node) -> Value | None:
        b, op = self.builder, node.op
        if op not in _VIEWS or len(node.args) > 1:
            return None
        if not self.target.holds(node) or not self.target.holds(node.args[0]):
            return None
        x = self.value(node.args[0])
        if op is index:
            return b.subscript(x, node.attrs["key"])
        if op is transpose:
            return b.transpose(x, node.attrs["axes"])
        if op is broadcast_to:
            return b.broadcast(x, node.shape)
        if op is windows:
            offset, strides = x.layout
            strides = (*strides, strides[node.attrs["axis"]])
            strides = tuple(stride * (n != 1) for stride, n in zip(strides, node.shape))
            return b.view(x, node.shape, Layout(offset, strides))
        can_copy = self.target.computes_on(node)
        return b.reshape(x, node.shape) if can_copy or b.can_reshape(x, node.shape) else None

    def _contraction(self, node: Node, args: Sequence[Value]) -> Value | None:
        b, op = self.builder, node.op
        x = b.cast(args[0], node.dtype)
        if op is matmul:
            if node.dtype.kind != "f":
                return None
            return product(b, self.reducer, x, b.cast(args[1], x.dtype), self.target)
        terms = b.map("multiply", x, x) if op is norm else x
        total = self.reducer.reduce(_REDUCTIONS[op], terms, node.attrs["axis"])
        if op is mean:
            return b.map("divide", total, b.number(x.size // total.size, node.dtype))
        return b.map("sqrt", total) if op is norm else total

    def _rearrangement(self, node: Node, args: Sequence[Value]) -> Value | None:
        b, op, attrs = self.builder, node.op, node.attrs
        if op is concatenate:
            return b.concatenate([b.cast(x, node.dtype) for x in args], attrs["axis"])
        if op is roll:
            shift = attrs["shift"] % node.shape[attrs["axis"]]
            attr = (attrs["axis"], shift)
            return b.add("roll", (args[0],), attr, node.shape, node.dtype) if shift else args[0]
        if op is index and self._can_follow(args[1:]):
            return indices.gather(self.checks, args[0], args[1:], attrs["key"])
        if op not in _WRITES or not np.can_cast(args[1].dtype, node.dtype, "same_kind"):
            return None
        if len(args) == 2:
            return self.writer.write(args[0], args[1], attrs["key"], op is scatter_add)
        if op is scatter_add and self._can_follow(args[2:]):
            return indices.scatter_add(self.checks, args[0], args[1], args[2:], attrs["key"])
        return None

    def _can_follow(self, arrays: Sequence[Value]) -> bool:
        are_integers = all(x.dtype.kind in "iu" for x in arrays)
        return self.target.is_host and bool(arrays) and are_integers

    def _call(self, node: Node) -> Value:
        op, attrs = node.op, node.attrs
        overwrites = op in _WRITES and bool(node.shape)
        forms = tuple(arg.form for arg in node.args)
        is_on_numbers = op.kind != "opaque" and not any(x.shape for x in (node, *node.args))
        call = LibraryCall(
            op.name, functools.partial(op.impl, **attrs), forms, overwrites, is_on_numbers
        )
        is_shareable = op.kind != "opaque" and all(type(x) in _PLAIN for x in attrs.values())
        identity = (op, repr(attrs), forms) if is_shareable else node
        args = tuple(map(self.value, node.args))
        value = self.builder.add("call", args, call, node.shape, node.dtype, identity)
        self.checks.calls.append(value)  # even if unused, it may raise or find another shape
        return value


def _with_early_calls(values: list[Value]) -> list[Value]:
    """Arithmetic on Python's numbers goes first, so that it interrupts no run of kernels."""
    early: dict[Value, None] = {}
    for x in values:
        is_arithmetic = (
            x.kind == "call" and x.attr.is_on_numbers and all(arg in early for arg in x.args)
        )
        if is_arithmetic or x.kind in ("input", "constant", "number"):
            early[x] = None
    return [*early, *(x for x in values if x not in early)]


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
