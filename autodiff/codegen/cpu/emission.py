"""A scheduled kernel as LLVM code. Each expression is computed in the outermost loop possible."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ..expressions import Expr, Segment, in_order
from ..kernels import Store, identity
from ..values import BOOL
from . import arguments, maps
from .accumulators import BLOCK, Accumulator
from .ir import Function, Integer, Vector
from .nests import LoopNest


def source(nest: LoopNest) -> str:
    emitter = _Emitter(nest)
    emitter.level(0)
    return emitter.code.module(arguments.PARAMETERS)


class _Emitter:
    def __init__(self, nest: LoopNest) -> None:
        self.nest, self.code, self.stores = nest, Function(), nest.kernel.stores
        self.inner = nest.axes[-1] if nest.axes else None
        results = (expr for segment in nest.segments for expr in segment.results)
        self.exprs = [expr for expr in in_order(results) if expr.kind != "scatter"]
        count = sum(x.kind == "load" for x in nest.kernel.code) + len(self.stores)
        self.pointers = [arguments.operand(self.code, i) for i in range(count)]
        for store, pitch in nest.pitches.items():
            pointer, dtype = self.pointers[store.operand], self._dtype(store)
            self.pointers[store.operand] = self.code.advance(pointer, dtype, "%chunk", pitch)
        self.known: dict[Expr, Any] = {}
        self.positions: dict[int, Integer] = {}
        self.starts: dict[int, Integer] = {}
        self.variables: dict[Any, Vector] = {}
        self.accumulators: dict[Store, Accumulator] = {}

    def _dtype(self, store: Store) -> Any:
        return self.nest.kernel.code[store.instruction].dtype

    def level(self, depth: int) -> None:
        """Everything from the loop at `depth` inwards."""
        axes = self.nest.axes
        for expr in self.exprs:
            if expr not in self.known and expr.axes <= self.positions.keys():
                self.known[expr] = self._value(expr, self.known, 1, 1)
        if not axes:
            self._body(self.nest.segments[0], 1)
            return
        opened = [store for store in self.stores if self._opens_accumulator(store, axes[depth:])]
        terms = math.prod(self.nest.extents[axis] for axis in axes[depth:])
        longest = max(len(segment.span) for segment in self.nest.segments)
        width = min(self.nest.width, 1 << (longest - 1).bit_length())
        for store in opened:
            self.accumulators[store] = Accumulator(
                self.code, self.variables, store.reduction or "", self._dtype(store), width, terms
            )
        chunks, axis = 1 if depth else self.nest.chunks, axes[depth]
        if axis == self.inner:
            for segment in self.nest.segments:
                self._segment(segment, chunks)
            self._end_blocks()
        else:
            self.starts[axis], stop = arguments.share(self.code, self.nest.extents[axis], chunks)
            with self.code.loop(self.starts[axis], stop, self.variables) as self.positions[axis]:
                self.level(depth + 1)
        self.positions.pop(axis, None)
        for store in opened:
            self._store(store, self.accumulators.pop(store).result())

    def _opens_accumulator(self, store: Store, axes: Sequence[int]) -> bool:
        is_summed = store.reduction is not None and not any(store.strides[axis] for axis in axes)
        return is_summed and store not in self.accumulators

    def _end_blocks(self) -> None:
        for accumulator in self.accumulators.values():
            accumulator.end_block()

    def _segment(self, segment: Segment, chunks: int) -> None:
        code, span, width = self.code, segment.span, self.nest.width
        turns, rest = divmod(len(span), width)

        def run(start: Integer, stop: Integer, first: int, lanes: int) -> None:
            with code.loop(start, stop, self.variables) as turn:
                assert self.inner is not None
                position = code.integer("mul nsw", turn, width)
                self.positions[self.inner] = code.integer("add nsw", position, first)
                self._body(segment, lanes)

        if turns > BLOCK and any(x.is_compensated for x in self.accumulators.values()):
            self._in_blocks(turns, chunks, lambda start, stop: run(start, stop, span.start, width))
        elif turns:
            run(*arguments.share(code, turns, chunks), span.start, width)
        if rest:
            run(*arguments.share(code, 1, chunks), span.stop - rest, rest)

    def _in_blocks(self, turns: int, chunks: int, run: Callable[[Integer, Integer], None]) -> None:
        code = self.code
        with code.loop(*arguments.share(code, -(-turns // BLOCK), chunks), self.variables) as block:
            start = code.integer("mul nsw", block, BLOCK)
            run(start, code.smaller(code.integer("add nsw", start, BLOCK), turns))
            self._end_blocks()

    def _body(self, segment: Segment, lanes: int) -> None:
        """LLVM handles other widths than powers of two badly, so spare lanes repeat the first."""
        known, width = dict(self.known), 1 << (lanes - 1).bit_length()

        def value_of(expr: Expr) -> Any:
            if expr not in known:
                for arg in expr.args:
                    value_of(arg)
                known[expr] = self._value(expr, known, width, lanes)
            return known[expr]

        for result in segment.results:  # a store may overwrite what another result reads
            for expr in result.args if result.kind == "scatter" else [result]:
                value_of(expr)
        for store, result in zip(self.stores, segment.results):
            if result.kind == "scatter":
                part, offsets = map(value_of, result.args)
                self._scatter(
                    store, part.resized(lanes), offsets.resized(min(lanes, offsets.width))
                )
            elif store in self.accumulators:
                self.accumulators[store].add(value_of(result).widened(width), lanes)
            else:
                self._store(store, value_of(result).resized(lanes))

    def _places(
        self, pointer: str, dtype: Any, offsets: Vector, width: int, stride: int
    ) -> list[str]:
        """The address of each lane."""
        places = (self.code.advance(pointer, dtype, lane * stride) for lane in range(width))
        moves = (lane.split()[1] for lane in offsets.lanes() * width)
        return [self.code.advance(place, dtype, move) for place, move in zip(places, moves)]

    def _scatter(self, store: Store, x: Vector, offsets: Vector) -> None:
        code, (pointer, stride) = self.code, self._place_of(store)
        is_even = offsets.width == 1 and stride != 0
        parts = [x] if is_even else [x.shuffle([lane]) for lane in range(x.width)]
        for place, part in zip(self._places(pointer, x.dtype, offsets, len(parts), stride), parts):
            before = code.load(place, x.dtype, part.width, stride)
            code.store(place, before | part if x.dtype == BOOL else before + part, stride)

    def _value(
        self, expr: Expr, known: dict[Expr, Any], width: int, lanes: int
    ) -> Vector | Integer:
        code, args = self.code, [known[arg] for arg in expr.args]
        if expr.kind == "map":
            return maps.apply(expr.attr, [x.widened(width) for x in args], expr.dtype)
        if expr.kind == "axis":
            return self.positions[expr.attr]
        if expr.kind == "number":
            return arguments.number(code, len(self.pointers), expr.attr, expr.dtype)
        if expr.kind == "load":
            operand, strides, offset = expr.attr
            pointer = code.advance(self.pointers[operand], expr.dtype, offset)
            for _, position, stride in sorted(
                zip(expr.args, args, strides), key=lambda term: self.inner in term[0].axes
            ):
                pointer = code.advance(pointer, expr.dtype, position, stride)
            stride = expr.stride(self.inner)
            if expr.offset:
                places = self._places(
                    pointer, expr.dtype, args[-1], min(args[-1].width, lanes), stride
                )
                if len(places) > 1:
                    return code.gather(places + places[:1] * (width - lanes), expr.dtype)
                (pointer,) = places
            return code.load(pointer, expr.dtype, lanes, stride, width)
        step, start, n = expr.attr
        index = code.integer("add", code.integer("mul", args[0], step), start)
        if expr.kind == "inside":
            return code.vector([code.integer("icmp ult", index, n)], BOOL)
        sign = code.integer("ashr", index, 63)
        if expr.kind == "wrap":
            return code.integer("add", index, code.integer("and", sign, n))
        return code.smaller(code.integer("and", index, code.integer("xor", sign, -1)), n - 1)

    def _place_of(self, store: Store) -> tuple[str, int]:
        """Where the first lane goes, and how far apart the lanes are."""
        pointer, dtype = self.pointers[store.operand], self._dtype(store)
        for axis, position in self.positions.items():
            pointer = self.code.advance(pointer, dtype, position, store.strides[axis])
        return pointer, 1 if self.inner is None else store.strides[self.inner]

    def _store(self, store: Store, x: Vector) -> None:
        """Write `x`, combined with what earlier turns of the reduced loops left there."""
        code, (pointer, stride) = self.code, self._place_of(store)
        reduced = [axis for axis in self.positions if not store.strides[axis]]
        if store.reduction and reduced:
            tests = (code.integer("icmp eq", self.positions[a], self.starts[a]) for a in reduced)
            is_first = functools.reduce(operator.and_, (code.vector([t], BOOL) for t in tests))
            before = code.load(pointer, x.dtype, x.width, stride)
            before = is_first.widened(x.width).select(identity(store.reduction, x.dtype), before)
            x = maps.apply(store.reduction, (before, x), x.dtype)
        code.store(pointer, x, stride)
