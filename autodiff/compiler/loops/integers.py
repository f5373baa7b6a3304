"""Indices and counts that may be traced, handled without a branch."""

import operator
from typing import Any, TypeAlias

from gradients.selection import where

from ...codegen.loops.steps import Unsupported
from ...core.tracer import Tracer, is_live, live
from ...graph.nodes import CONSTANT, Node
from ...storage import is_scalar
from .body import BodyTrace
from .merging import VariableSlot, joined
from .ranges import combined

Integer: TypeAlias = Any  # an int, or a traced one
Terms = dict[Node | None, int]  # a factor for each node, and the constant term


def body_of(x: Any) -> BodyTrace | None:
    x = live(x)
    return x.owner if isinstance(x, Tracer) and type(x.owner) is BodyTrace else None


def as_form(x: Any, example: Any) -> Any:
    """The same number, in a body as one of the type of `example`."""
    if (trace := body_of(x)) is None:
        return x if is_live(x) else type(example)(x)
    return trace.tracer(type(example)(x.concrete()), trace.node_of(x))


def as_integer(i: Any) -> Integer:
    if not is_live(i):
        return operator.index(i)
    if not is_scalar(i) or i.dtype.kind not in "iu":
        raise Unsupported("it mixes an array with a slice whose length changes in one subscript")
    return as_form(i, 0)


def choose(test: Any, a: Any, b: Any) -> Any:
    """`a if test else b` for scalars."""
    if not is_live(test):
        return a if test else b
    if type(slot := joined(a, b)) is not VariableSlot:
        return a
    return as_form(where(test, a, b), slot.example())


def require(*tests: Any) -> None:
    """A run on which one of these fails is left to the Python."""
    for test in tests:
        if (trace := body_of(test)) is not None:
            trace.require(trace.node_of(test), True)
        elif not test:
            raise ValueError("an index is out of range, or two lengths differ")


def span(part: slice, n: Integer) -> tuple[Integer, Integer]:
    """The start and the length of a slice, which Python clips to the axis."""
    step = 1 if part.step is None else operator.index(part.step)
    low, high = (0, n) if step > 0 else (-1, n - 1)

    def clipped(i: Any, default: Integer) -> Integer:
        if i is None:
            return default
        i = as_integer(i)
        i = choose(i < 0, i + n, i)
        i = choose(i > high, high, i)
        return choose(i < low, low, i)

    start = clipped(part.start, low if step > 0 else high)
    length = count(start, clipped(part.stop, high if step > 0 else low), step)
    return start, choose(length < 0, 0, length)


def count(start: Integer, stop: Integer, step: int) -> Integer:
    """The length of a range, or a negative number if it is empty."""
    range(0, 0, step)  # raises for 0
    gap = stop - start if step > 0 else start - stop
    gap = terms(gap).get(None, 0) if terms(gap).keys() <= {None} else gap
    return gap if abs(step) == 1 else (gap + abs(step) - 1) // abs(step)


def terms(i: Integer) -> Terms:
    """`i` as a sum."""
    trace = body_of(i)
    if trace is None and is_live(i):
        return {live(i).link: 1}
    return {None: int(i)} if trace is None else _terms(trace, trace.node_of(i))


def _terms(trace: BodyTrace, node: Node, depth: int = 12) -> Terms:
    if node.op is CONSTANT:
        return {None: int(node.attrs["value"])}
    name = node.op.name.removeprefix("Python")
    if name not in ("Add", "Sub", "Mul") or node.dtype != "int64" or not depth:
        return {node: 1}
    a, b = (_terms(trace, x, depth - 1) for x in trace.operands[node])
    if name == "Mul":
        a, b = (a, b) if b.keys() <= {None} else (b, a)
        return {x: n * b.get(None, 0) for x, n in a.items()} if b.keys() <= {None} else {node: 1}
    return combined(a, b, 1 if name == "Add" else -1)
