"""Deciding which values are stored, and which of them share a kernel.

An elementwise value is either inlined into each of its users or is a root. Roots with the same
loops share a kernel, in which one passes to the next without touching memory.
"""

import collections
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gradients.arrays import Shape

from .layouts import axis_map, dense, squeezed
from .passes.checks import REQUIRE
from .passes.elementwise import ON_FLOATS
from .passes.special import GENERATED, is_ufunc_loop
from .values import Kind, Value

_INLINABLE: tuple[Kind, ...] = ("map", "roll", "pad", "gather")
_UNFUSED: tuple[Kind, ...] = ("call", "matmul", "routine", "native")
_FROM_OUTSIDE: tuple[Kind, ...] = ("input", "constant", "number", "view")

# Costs are in simple instructions. Kernels are capped, since LLVM's time grows faster than they do.
_DEAR = ON_FLOATS - {
    *("copysign", "floor", "ceil", "trunc", "rint", "signbit", "isnan", "isinf", "isfinite")
}
_DIVISION, _PIECEWISE, _TRANSCENDENTAL, _SPECIAL = 6, 3, 24, 60
_WORTH_RECOMPUTING = 20
_LARGEST_EXPRESSION, _LARGEST_KERNEL, _MOST_READS = 100, 280, 8
_SMALL = 256  # entries, below which memory traffic costs nothing


def cost_of(function: str) -> int:
    if is_ufunc_loop(function) or function in GENERATED:
        return _SPECIAL
    if function not in _DEAR:
        return 1
    return _DIVISION if function in ("divide", "sqrt") else _TRANSCENDENTAL


class Expression(NamedTuple):
    """A value with all that is inlined into it."""

    cost: int
    reads: dict[Value, bool]  # for each stored value: whether it is read only at the same index


@dataclass(eq=False)
class Group:
    """The roots of one kernel."""

    domain: Shape
    roots: list[Value] = field(default_factory=list)
    touched: set[Value] = field(default_factory=set)
    cost: int = 0
    heaviest: int = 0


class Fused(NamedTuple):
    steps: list[Group | Value]  # a value here is of a kind that is not fused
    inlined: set[Value]


def fuse(values: Sequence[Value], outputs: Sequence[Value]) -> Fused:
    uses, roots = _uses(values, outputs)
    inlined: dict[Value, Expression] = {}
    schedule = _Schedule()
    for value in values:
        if value.kind in _UNFUSED:
            schedule.append(value)
        elif value.kind == "join":
            schedule.position[value] = max(schedule.position[place] for place in value.args)
        elif value.kind not in _FROM_OUTSIDE:
            expression = _expression(value, inlined)
            may_inline = value.kind in _INLINABLE and value not in roots
            if may_inline and _pays_to_inline(value, expression, uses[value]):
                inlined[value] = expression
            else:
                schedule.add_root(value, expression)
    return Fused(schedule.steps, set(inlined))


def source_of(root: Value) -> Value:
    """What a kernel computes at each point for `root`, before storing or reducing it."""
    return root if root.kind in _INLINABLE else root.args[-1]


def _computed_args(value: Value) -> tuple[Value, ...]:
    """The arguments that a kernel reads. A write leaves the rest of its array where it is."""
    return value.args[1:] if value.overwrites else value.args


def _uses(
    values: Sequence[Value], outputs: Sequence[Value]
) -> tuple[dict[Value, float], set[Value]]:
    """How many times over each value is read, and which values cannot be inlined."""
    uses: dict[Value, float] = collections.defaultdict(float)
    overwritten = {value.args[0] for value in values if value.overwrites}
    roots = {value.base for value in outputs} | overwritten
    for value in values:
        if value.kind == "view":
            if value.base.kind in _INLINABLE and not _is_plain_view(value):
                roots.add(value.base)
            continue
        if value.kind == "gather":
            roots.add(value.args[0])
        points = source_of(value).size if value.args else 0
        for arg in set(value.args):
            base = arg.base
            uses[base] += arg.size / (base.size or 1)
            if value.kind in _UNFUSED or (arg.size < points and value.kind not in ("pad", "join")):
                roots.add(base)
            if base in overwritten:  # it has to be read before the write
                roots.add(value)
    return uses, roots


def _is_plain_view(view: Value) -> bool:
    """Whether it reads a good part of its base, each entry once, by a map of indices."""
    repeats = any(n > 1 and not stride for n, stride in zip(view.shape, view.attr.strides))
    if repeats or view.size * 8 < view.base.size:
        return False
    return axis_map(view.shape, view.attr, view.base.shape) is not None


def _expression(value: Value, inlined: dict[Value, Expression]) -> Expression:
    cost = 1
    if value.kind in _INLINABLE:
        cost = cost_of(value.attr) if value.kind == "map" else _PIECEWISE
    reads: dict[Value, bool] = {}
    for arg in dict.fromkeys(_computed_args(value)):
        base = arg.base
        if base.kind == "number":
            continue
        moves = value.kind == "roll" or (value.kind == "gather" and arg is value.args[0])
        aligned = not moves and arg.size == source_of(value).size
        if aligned and arg is not base:
            aligned = arg.attr == dense(arg.shape) and squeezed(arg.shape) == squeezed(base.shape)
        inner = inlined.get(base) or Expression(1, {base: True})
        cost += inner.cost
        for read, is_aligned in inner.reads.items():
            reads[read] = aligned and is_aligned and reads.get(read, True)
    return Expression(cost, reads)


def _pays_to_inline(value: Value, expression: Expression, uses: float) -> bool:
    if expression.cost > _LARGEST_EXPRESSION or len(expression.reads) > _MOST_READS:
        return False
    if uses <= 1:
        return True
    if value.size < _SMALL or expression.cost * (uses - 1) > _WORTH_RECOMPUTING:
        return False
    # Recomputing must not read more memory than storing would.
    return sum(read.size * 2 > value.size for read in expression.reads) <= 1


class _Schedule:
    def __init__(self) -> None:
        self.steps: list[Group | Value] = []
        self.position: dict[Value, int] = {}
        self._open: dict[Shape, tuple[Group, int]] = {}  # the latest kernel with each domain

    def append(self, value: Value) -> None:
        self.position[value] = len(self.steps)
        self.steps.append(value)
        if value.kind == "call" and value.attr.name == REQUIRE:
            self._open.clear()  # what follows may then write in place

    def add_root(self, root: Value, expression: Expression) -> None:
        domain = squeezed(source_of(root).shape)
        group, at = self._open.get(domain, (None, 0))
        if group is None or root.overwrites or not self._fits(group, at, expression):
            group, at = Group(domain), len(self.steps)
            self.steps.append(group)
            if not root.overwrites:
                self._open[domain] = group, at
        group.roots.append(root)
        group.touched.update(expression.reads, [root])
        group.cost += expression.cost
        group.heaviest = max(group.heaviest, expression.cost)
        self.position[root] = at

    def _fits(self, group: Group, at: int, expression: Expression) -> bool:
        cost = expression.cost
        # Cutting before the heaviest root cuts every turn of a loop alike, so they share kernels.
        limit = _LARGEST_KERNEL // 2 if cost >= group.heaviest else _LARGEST_KERNEL - cost
        if group.cost > limit:
            return False
        for read, is_aligned in expression.reads.items():
            ready = self.position.get(read, -1)
            if ready > at or (ready == at and not (is_aligned and read.kind in _INLINABLE)):
                return False
        return not group.domain or not group.touched.isdisjoint(expression.reads)
