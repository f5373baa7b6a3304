"""The one loop form: what a kernel stores at one point of its domain, as scalar expressions.

kind     args       attr
axis                which loop
wrap     position   (step, start, n): `step * position + start`, plus n if that is negative
clamp    position   the same, but limited to range(n)
inside   position   the same, but whether it is in range(n)
load     positions  (operand, a stride per position, offset); one more arg is an offset to add
scatter  x, offset
number              its position among the launch's numbers
map      operands   the function's name
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from .kernels import Kernel
from .values import BOOL

ExprKind = Literal["axis", "wrap", "clamp", "inside", "load", "scatter", "number", "map"]

POSITION = np.dtype(np.int64)


class Expr:
    __slots__ = ("args", "attr", "axes", "dtype", "kind")

    def __init__(
        self, kind: ExprKind, args: tuple["Expr", ...], attr: Any, dtype: np.dtype
    ) -> None:
        self.kind, self.args, self.attr, self.dtype = kind, args, attr, dtype
        self.axes: frozenset[int] = frozenset([attr] if kind == "axis" else ())
        self.axes = self.axes.union(*(arg.axes for arg in args))

    @property
    def offset(self) -> "Expr | None":
        """What the data adds to the address of a load or a scatter."""
        is_plain = self.kind != "scatter" and (
            self.kind != "load" or len(self.args) == len(self.attr[1])
        )
        return None if is_plain else self.args[-1]

    def stride(self, axis: int | None) -> int:
        """How far a load moves with each step along `axis`."""
        return sum(
            s for x, s in zip(self.args, self.attr[1]) if x.kind == "axis" and x.attr == axis
        )


class Index(NamedTuple):
    """`step * position + start`."""

    position: Expr | None
    step: int
    start: int


_ZERO = Index(None, 0, 0)


class Segment(NamedTuple):
    """A stretch of one axis along which every load moves evenly."""

    span: range
    results: list[Expr]  # one per store


def in_order(results: Iterable[Expr]) -> list[Expr]:
    """Every expression that the results need, each after its arguments."""
    found: dict[Expr, None] = {}

    def visit(expr: Expr) -> None:
        if expr not in found:
            for arg in expr.args:
                visit(arg)
            found[expr] = None

    for result in results:
        visit(result)
    return list(found)


class Loops:
    """`extents` has the length of each loop. Axes that run through memory as one are merged."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.extents = dict(enumerate(kernel.domain))
        self._shared: dict[tuple[Any, ...], Expr] = {}
        self._piecewise: set[int] = set()
        loads = [expr for expr in in_order(self.results()) if expr.kind == "load"]
        for outer, inner in itertools.pairwise(range(len(kernel.domain))):
            strides = [(x.stride(outer), x.stride(inner)) for x in loads]
            strides += [(store.strides[outer], store.strides[inner]) for store in kernel.stores]
            is_even = all(far == near * kernel.domain[inner] for far, near in strides)
            if is_even and not self._piecewise & {outer, inner}:
                self.extents[inner] *= self.extents.pop(outer)

    def results(self, spans: dict[int, range] | None = None) -> list[Expr]:
        """What each store gets, simplified for where the loops are within `spans`."""
        self._spans = {axis: range(n) for axis, n in self.extents.items()} | (spans or {})
        self._cuts: set[tuple[int, int]] = set()
        self._known: dict[tuple[int, tuple[Index, ...]], Expr] = {}
        point = [
            Index(self._expr("axis", (), axis, POSITION), 1, 0) if axis in self.extents else _ZERO
            for axis in range(len(self.kernel.domain))
        ]
        found = []
        for store in self.kernel.stores:
            axes, shape = iter(point), self.kernel.code[store.instruction].shape
            found.append(
                self._at(store.instruction, [next(axes) if n != 1 else _ZERO for n in shape])
            )
        return found

    def segments(self, axis: int, span: range | None = None) -> list[Segment]:
        span = range(self.extents[axis]) if span is None else span
        results = self.results({axis: span})
        cuts = sorted(at for along, at in self._cuts if along == axis)
        if not cuts:
            return [Segment(span, results)]
        pieces = itertools.pairwise([span.start, *cuts, span.stop])
        return [segment for piece in pieces for segment in self.segments(axis, range(*piece))]

    def _expr(self, kind: ExprKind, args: tuple[Expr, ...], attr: Any, dtype: np.dtype) -> Expr:
        key = (kind, args, attr, dtype)
        if key not in self._shared:
            self._shared[key] = Expr(*key)
        return self._shared[key]

    def _at(self, number: int, point: Sequence[Index]) -> Expr:
        shape = self.kernel.code[number].shape
        key = (number, tuple(i if n != 1 else _ZERO for i, n in zip(point, shape)))
        if key not in self._known:
            self._known[key] = self._compute(*key)
        return self._known[key]

    def _compute(self, number: int, point: tuple[Index, ...]) -> Expr:
        kind, args, attr, shape, dtype = self.kernel.code[number]
        if kind == "number":
            return self._expr(kind, (), attr, dtype)
        if kind == "load":
            terms = [(i.position, i.step * s) for i, s in zip(point, attr[1]) if i.position and s]
            offset = sum(i.start * s for i, s in zip(point, attr[1]))
            attr = (attr[0], tuple(s for _, s in terms), offset)
            moves = [position for position, _ in terms] + [self._at(arg, point) for arg in args]
            return self._expr(kind, tuple(moves), attr, dtype)
        if kind == "view":
            moved = [_moved(_ZERO if a is None else point[a], step, at) for a, step, at in attr]
            return self._at(args[0], moved)
        if kind == "roll":
            axis, shift = attr
            rolled = self._wrapped(_moved(point[axis], 1, -shift), shape[axis])
            return self._at(args[0], (*point[:axis], rolled, *point[axis + 1 :]))
        if kind == "pad":
            return self._padded(args, [_moved(i, 1, -at) for i, at in zip(point, attr)], point)
        assert kind == "map" or kind == "scatter"
        operands = tuple(self._at(arg, point) for arg in args)
        return operands[0] if attr == "copy" else self._expr(kind, operands, attr, dtype)

    def _wrapped(self, index: Index, n: int) -> Index:
        is_negative = self._is_below(index, 0)
        if is_negative is None:
            return Index(self._limited("wrap", index, n), 1, 0)
        return _moved(index, 1, n * is_negative)

    def _padded(self, args: tuple[int, ...], inner: list[Index], point: Sequence[Index]) -> Expr:
        outer_shape, shape = (self.kernel.code[arg].shape for arg in args)
        tests = []
        for axis, n in enumerate(shape):
            if n == outer_shape[axis]:
                continue
            before, within = self._is_below(inner[axis], 0), self._is_below(inner[axis], n)
            if before is True or within is False:
                return self._at(args[0], point)
            if before is None or within is None:
                tests.append(self._limited("inside", inner[axis], n))
                inner[axis] = Index(self._limited("clamp", inner[axis], n), 1, 0)
        result = self._at(args[1], inner)
        for test in tests:
            result = self._expr(
                "map", (test, result, self._at(args[0], point)), "where", result.dtype
            )
        return result

    def _limited(self, kind: ExprKind, index: Index, n: int) -> Expr:
        assert index.position is not None
        dtype = BOOL if kind == "inside" else POSITION
        return self._expr(kind, (index.position,), (index.step, index.start, n), dtype)

    def _is_below(self, index: Index, bound: int) -> bool | None:
        """Whether `index < bound` throughout the spans. If that varies, note where it changes."""
        position, step, start = index
        if position is None:
            return start < bound
        self._piecewise |= position.axes
        span = self._spans[position.attr] if position.kind == "axis" else range(position.attr[2])
        first, last = (step * at + start < bound for at in (span[0], span[-1]))
        if first == last:
            return first
        if position.kind == "axis":
            at = -((start - bound) // step) if step > 0 else (bound - start) // step + 1
            self._cuts.add((position.attr, at))
        return None


def _moved(index: Index, step: int, start: int) -> Index:
    return Index(index.position, index.step * step, index.start * step + start)
