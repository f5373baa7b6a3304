"""Each op of a loop's body, entry by entry."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradients import OPS, Op
from gradients.arrays import Shape
from gradients.op import UFUNC_OPS

from ...graph.nodes import Node
from . import matrices, orders
from .arrays import (
    SINGLE,
    SMALL,
    ArrayWriter,
    LazyArray,
    Place,
    broadcast,
    computed,
    held_as,
    moved,
)
from .steps import BOOL, FLOAT, INT, Buffer, Operand, ScalarStep, Unsupported

_PYTHON: dict[Any, np.ufunc] = {  # the operators of Python's own numbers
    **{operator.add: np.add, operator.sub: np.subtract, operator.mul: np.multiply},
    **{operator.truediv: np.divide, operator.floordiv: np.floor_divide, operator.mod: np.remainder},
    **{operator.pow: np.power, operator.neg: np.negative, operator.pos: np.positive},
    **{operator.lt: np.less, operator.le: np.less_equal, operator.eq: np.equal},
    **{operator.gt: np.greater, operator.ge: np.greater_equal, operator.ne: np.not_equal},
    **{operator.and_: np.bitwise_and, operator.or_: np.bitwise_or, operator.xor: np.bitwise_xor},
    **{operator.lshift: np.left_shift, operator.rshift: np.right_shift, operator.abs: np.absolute},
}
_REDUCTIONS = {"Sum": "Add", "Mean": "Add", "Norm": "Add", "Prod": "Mul"}
_REDUCTIONS |= {"Any": "LogicalOr", "All": "LogicalAnd"}
_ROUNDING = ("StopGradient", "CastToExact", "Round")
_MOVES = ("Index", "Copy", "Transpose", "BroadcastTo", "Reshape", "Roll", "Concatenate")
SERIES_OPS = (
    "Exp",
    "Expm1",
    "Tanh",
    "Log",
    "Log1p",
    "Sigmoid",
    "Expit",
    "LogAddExp",
    "SechSquared",
)
_LONG_ROW = 8  # a product or a sum then adds up whole rows, which LLVM can vectorise
_MOST_PRODUCTS = 2**18  # in a product of matrices. BLAS is much faster at more


def elementwise_op(op: Op) -> Op | None:
    """The op for single entries, if `op` works entry by entry."""
    if op.name.startswith("Python") and op.impl in _PYTHON:
        return UFUNC_OPS[_PYTHON[op.impl]]
    is_step = op.kind == "constant" and (op.ufunc is not None or op.name in _ROUNDING)
    return op if OPS.get(op.name) is op and (op.kind == "elementwise" or is_step) else None


class Operations(ArrayWriter):
    """With `heeds_warnings`, the run fails wherever NumPy would warn."""

    def __init__(self, heeds_warnings: bool) -> None:
        super().__init__()
        self._heeds_warnings = heeds_warnings

    def lower(self, node: Node, args: Sequence[LazyArray]) -> Any:
        """The entries of `node`, or a tuple of them."""
        if (op := elementwise_op(node.op)) is not None:
            at = lambda place: self._entry(op, node, [broadcast(x, place) for x in args])
            return computed(node.shape, held_as(node.dtype), at, *args)
        x = self._of_whole_arrays(node, args)
        if node.dtype != SINGLE or node.op.name in _MOVES:
            return x
        return computed(x.shape, FLOAT, lambda place: self.rounded(x.at(place), SINGLE), x)

    def _of_whole_arrays(self, node: Node, args: Sequence[LazyArray]) -> Any:
        name = node.op.name if OPS.get(node.op.name) is node.op else ""
        if name in _REDUCTIONS or name in ("Max", "Min"):
            return self._reduction(node, args[0])
        if name in matrices.OPS:
            return matrices.lower(self, node, args)
        if name in _METHODS:
            return _METHODS[name](self, node, *args, **node.attrs)
        raise Unsupported(f"it uses {node.op.name}, which has no code for a loop")

    def _entry(self, op: Op, node: Node, args: list[ScalarStep]) -> ScalarStep:
        name, dtype = op.name, held_as(node.dtype)
        attrs = {key: x for key, x in node.attrs.items() if key != "dtype"}
        is_entry = attrs.pop("is_entry", False)  # of an array whose length is traced
        is_scalar = not (node.shape or is_entry)
        if name == "Invert" and node.args[0].form is bool:
            raise Unsupported("it applies ~ to a Python bool")
        if any(x.dtype == SINGLE for x in node.args):  # Python's numbers are weak
            is_weak = lambda x: x.form in (int, float) and node.dtype != FLOAT
            args = [self.rounded(y, SINGLE) if is_weak(x) else y for x, y in zip(node.args, args)]
        if name in SERIES_OPS and (is_entry or math.prod(node.shape) > SMALL):
            attrs["is_inlined"] = True
        if dtype == INT and name == "Pow":
            self.check(self.apply("GreaterEqual", BOOL, args[1], 0))
        # Which scalars are Python's, and raise, may differ from turn to turn.
        if name in ("Div", "FloorDivide", "Mod") and (is_scalar or dtype == INT):
            self.check(self.apply("NotEqual", BOOL, args[1], 0))
        if dtype == INT and name in ("Add", "Sub", "Mul", "Neg", "LeftShift", "Pow"):
            attrs["may_overflow"] = True
        y = self.apply(op, dtype, *args, **attrs)
        if name in ("Equal", "NotEqual"):
            self._tie(args[0], args[1], y)
        elif name == "Sign" or name.startswith(("Logical", "Cast")) and dtype == BOOL:
            for x in args:
                self._tie(x, 0.0, y)
        if node.dtype == SINGLE:
            y = self.rounded(y, SINGLE)
        elif dtype != node.dtype:
            self.check(self.apply("GreaterEqual", BOOL, y, int(np.iinfo(node.dtype).min)))
            self.check(self.apply("LessEqual", BOOL, y, int(np.iinfo(node.dtype).max)))
        if self._heeds_warnings or (name == "Pow" and is_scalar):
            self._require_silence(y, args)
        return y

    def _tie(self, a: Operand, b: Operand, test: ScalarStep) -> None:
        if a is not b and FLOAT in (self.operand(a).dtype, self.operand(b).dtype):
            self.add("tie", (a, b, test), None)

    def _require_silence(self, y: ScalarStep, args: Sequence[ScalarStep]) -> None:
        """A NaN or an infinity that was there before passes without a warning."""
        if y.dtype != FLOAT:
            return
        with self.inside(self.branch(self.apply("Isfinite", BOOL, y))[1]):
            is_old, is_infinite = self.operand(False), self.apply("Isinf", BOOL, y)
            for x in (x for x in args if x.dtype == FLOAT):
                stays = self.apply("LogicalAnd", BOOL, is_infinite, self.apply("Isinf", BOOL, x))
                stays = self.apply("LogicalOr", BOOL, stays, self.apply("Isnan", BOOL, x))
                is_old = self.apply("LogicalOr", BOOL, is_old, stays)
            self.check(is_old)

    def arithmetic(
        self, name: str, dtype: np.dtype, *args: ScalarStep, **attrs: bool
    ) -> ScalarStep:
        if dtype == BOOL:
            name = {"Add": "LogicalOr", "Mul": "LogicalAnd"}.get(name, name)
        y = self.apply(name, dtype, *args, **({"may_overflow": True} if dtype == INT else attrs))
        if self._heeds_warnings:
            self._require_silence(y, args)
        return y

    def fold(
        self, name: str, dtype: np.dtype, shape: Shape, term: Callable[[Place], ScalarStep]
    ) -> ScalarStep:
        start = self.cast(int(name in ("Mul", "LogicalAnd")), dtype)
        if math.prod(shape) <= SMALL:
            total, *rest = [self.cast(term(place), dtype) for place in self.places(shape)] or [
                start
            ]
            for x in rest:
                total = self.arithmetic(name, dtype, total, x)
            return total
        self.store(cell := Buffer(1, dtype), 0, start)
        for place in self.places(shape):
            x = self.cast(term(place), dtype)
            self.store(cell, 0, self.arithmetic(name, dtype, self.load(cell), x, may_reorder=True))
        return self.load(cell)

    def _reduction(self, node: Node, x: LazyArray) -> LazyArray:
        name, axes, dtype = node.op.name, node.attrs["axis"], held_as(node.dtype)
        inner = tuple(x.shape[axis] for axis in axes)
        kept = [axis for axis in range(len(x.shape)) if node.attrs["keepdims"] or axis not in axes]

        is_along_rows = len(x.shape) - 1 not in axes and x.shape[-1:] >= (_LONG_ROW,)
        if name == "Sum" and is_along_rows and math.prod(inner) > SMALL:
            target = lambda place: [0 if axis in axes else place[axis] for axis in kept]
            return self._added_up(node, x.shape, target, x.at)

        def at(place: Place) -> ScalarStep:
            def term(within: Place) -> ScalarStep:
                found = dict(zip(kept, place)) | dict(zip(axes, within))
                entry = x.at([found[axis] for axis in range(len(x.shape))])
                if name in ("Any", "All"):
                    self._tie(entry, 0, entry := self.cast(entry, BOOL))
                return self.arithmetic("Mul", dtype, entry, entry) if name == "Norm" else entry

            if name in ("Max", "Min"):
                return self._extreme(f"{name}imum", dtype, inner, term)
            total = self.fold(_REDUCTIONS[name], dtype, inner, term)
            if name == "Mean":
                return self.arithmetic("Div", dtype, total, self.operand(float(math.prod(inner))))
            return self.apply("Sqrt", dtype, total) if name == "Norm" else total

        return self.settled(computed(node.shape, dtype, at, x))

    def _extreme(
        self, name: str, dtype: np.dtype, shape: Shape, term: Callable[[Place], ScalarStep]
    ) -> ScalarStep:
        """Its derivative is the mean of the winners'."""
        self.store(cell := Buffer(1, dtype), 0, term([0] * len(shape)))
        for place in self.places(shape):
            self.store(cell, 0, self.apply(name, dtype, self.load(cell), term(place)))
        if dtype != FLOAT:
            return self.load(cell)
        best = self.apply("StopGradient", dtype, self.load(cell))
        wins = lambda place: self.apply("Equal", BOOL, term(place), best)
        share = lambda place: self.apply("Where", dtype, wins(place), term(place), 0.0)
        total, count = (self.fold("Add", dtype, shape, each) for each in (share, wins))
        return self.apply("WithDerivativeOf", dtype, best, self.apply("Div", dtype, total, count))

    def _running(self, node: Node, x: LazyArray, axis: int, reverse: bool) -> LazyArray:
        dtype, n, name = held_as(node.dtype), x.shape[axis], _REDUCTIONS[node.op.name[3:]]
        sums, cell = Buffer(x.size, dtype), Buffer(1, dtype)
        for others in self.places((*x.shape[:axis], *x.shape[axis + 1 :])):
            self.store(cell, 0, int(name == "Mul"))
            for (i,) in self.places((n,)):
                place = [*others[:axis], self.integer("Sub", n - 1, i) if reverse else i]
                place += others[axis:]
                total = self.arithmetic(name, dtype, self.load(cell), x.at(place))
                self.store(cell, 0, total)
                self.store(sums, self.position(place, x.shape), total)
        return self.stored(sums, x.shape)

    def _product(self, node: Node, a: LazyArray, b: LazyArray) -> LazyArray:
        dtype, length = held_as(node.dtype), a.shape[-1]
        if math.prod(node.shape) * length > _MOST_PRODUCTS:
            raise Unsupported("it multiplies large matrices")
        has_rows, has_columns = len(a.shape) > 1, len(b.shape) > 1

        def term(place: Place, k: Place) -> ScalarStep:
            stack = place[: len(place) - has_rows - has_columns]
            row, column = place[len(stack) :][:has_rows], place[len(stack) + has_rows :]
            left, right = broadcast(a, [*stack, *row, *k]), broadcast(b, [*stack, *k, *column])
            return self.arithmetic("Mul", dtype, left, right)

        if not has_columns or node.shape[-1] < _LONG_ROW or math.prod(node.shape) <= SMALL:
            at = lambda place: self.fold("Add", dtype, (length,), lambda k: term(place, k))
            return self.settled(computed(node.shape, dtype, at, a, b))
        target = lambda place: [*place[:-2], place[-1]]
        shape = *node.shape[:-1], length, node.shape[-1]
        return self._added_up(node, shape, target, lambda p: term(target(p), p[-2:-1]))

    def _added_up(
        self,
        node: Node,
        shape: Shape,
        target: Callable[[Place], Place],
        term: Callable[[Place], ScalarStep],
    ) -> LazyArray:
        """The term for each place in `shape`, added to its target."""
        dtype = held_as(node.dtype)
        sums = self.copied(LazyArray(node.shape, dtype, lambda _: self.cast(0, dtype)))
        assert sums.buffer is not None
        for place in self.places(shape):
            x = self.cast(term(place), dtype)
            total = self.arithmetic("Add", dtype, sums.at(target(place)), x)
            self.store(sums.buffer, self.position(target(place), node.shape), total)
        return sums

    def _convolution(
        self, node: Node, a: LazyArray, b: LazyArray, start: int, size: int
    ) -> LazyArray:
        a, b = (a, b) if a.shape[-1] >= b.shape[-1] else (b, a)
        dtype, n = held_as(node.dtype), a.shape[-1]

        def term(place: Place, k: Place) -> ScalarStep:
            i = self.operand(self.integer("Sub", self.integer("Add", place[-1], start), k[0]))
            inside = self.apply("Minimum", INT, self.apply("Maximum", INT, i, 0), n - 1)
            factors = broadcast(a, [*place[:-1], inside]), broadcast(b, [*place[:-1], *k])
            product = self.arithmetic("Mul", dtype, *factors)
            return self.where(self.apply("Equal", BOOL, i, inside), product, self.cast(0, dtype))

        at = lambda place: self.fold("Add", dtype, b.shape[-1:], lambda k: term(place, k))
        return self.settled(computed(node.shape, dtype, at, a, b))

    def _windows(self, node: Node, x: LazyArray, axis: int, size: int) -> LazyArray:
        shifted = lambda place: self.integer("Add", place[axis], place[-1])
        return moved(x, node.shape, lambda p: [*p[:axis], shifted(p), *p[axis + 1 : -1]])

    def _index(self, node: Node, x: LazyArray, *indices: LazyArray, key: Any) -> LazyArray:
        return moved(x, *self.selection(x.shape, key, indices))

    def _same(self, node: Node, x: LazyArray, **attrs: Any) -> LazyArray:
        return x

    def _transpose(self, node: Node, x: LazyArray, axes: Shape) -> LazyArray:
        return moved(x, node.shape, lambda place: [place[axes.index(i)] for i in range(len(axes))])

    def _broadcast(self, node: Node, x: LazyArray, shape: Shape) -> LazyArray:
        return x._replace(shape=node.shape, at=lambda place: broadcast(x, place), buffer=None)

    def _reshape(self, node: Node, x: LazyArray, shape: Shape) -> LazyArray:
        if x.size <= SMALL:
            return self.table([x.at(place) for place in self.places(x.shape)], node.shape, x.dtype)
        buffer = x.buffer or self.copied(x).buffer
        assert buffer is not None
        return self.stored(buffer, node.shape)

    def _roll(self, node: Node, x: LazyArray, shift: int, axis: int) -> LazyArray:
        n = x.shape[axis]

        def source(place: Place) -> Place:
            i = self.integer("Add", place[axis], -shift % n)
            if isinstance(i, ScalarStep):
                i = self.where(self.apply("Less", BOOL, i, n), i, self.apply("Sub", INT, i, n))
            return [*place[:axis], i if isinstance(i, ScalarStep) else i % n, *place[axis + 1 :]]

        return moved(x, node.shape, source)

    def _concatenate(self, node: Node, *parts: LazyArray, axis: int) -> LazyArray:
        buffer = Buffer(math.prod(node.shape), held_as(node.dtype))
        starts = itertools.accumulate((x.shape[axis] for x in parts), initial=0)
        table: dict[Any, ScalarStep] = {}
        for x, start in zip(parts, starts):
            for place in self.places(x.shape):
                there = [*place[:axis], self.integer("Add", place[axis], start), *place[axis + 1 :]]
                if buffer.size > SMALL:
                    self.store(buffer, self.position(there, node.shape), x.at(place))
                else:
                    table[self.position(there, node.shape)] = self.cast(x.at(place), buffer.dtype)
        if buffer.size > SMALL:
            return self.stored(buffer, node.shape)
        return self.table([table[i] for i in range(buffer.size)], node.shape, buffer.dtype)


_METHODS: dict[str, Callable[..., LazyArray]] = {
    "Index": Operations._index,
    "Copy": Operations._same,
    "Conj": Operations._same,
    "Transpose": Operations._transpose,
    "BroadcastTo": Operations._broadcast,
    "Reshape": Operations._reshape,
    "Roll": Operations._roll,
    "Concatenate": Operations._concatenate,
    "MatMul": Operations._product,
    "CumSum": Operations._running,
    "CumProd": Operations._running,
    "Convolve": Operations._convolution,
    "SlidingWindows": Operations._windows,
    "ArgMax": orders.first_extreme,
    "ArgMin": orders.first_extreme,
    "SearchSorted": orders.search,
    "ArgSort": orders.order,
}
