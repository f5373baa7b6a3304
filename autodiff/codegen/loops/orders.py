"""Searching and sorting."""

from typing import Any

from ...graph.nodes import Node
from .arrays import ArrayWriter, LazyArray, Place, computed
from .steps import BOOL, INT, Buffer, ScalarStep, Unsupported

_LONGEST_SORTED = 256  # by counting, for each entry, those that come before it


def _require_number(w: ArrayWriter, x: ScalarStep) -> ScalarStep:
    w.check(w.apply("Equal", BOOL, x, x))
    return x


def first_extreme(w: ArrayWriter, node: Node, x: LazyArray, axis: int) -> LazyArray:
    def at(place: Place) -> ScalarStep:
        term = lambda i: x.at([*place[:axis], i, *place[axis:]])
        w.store(best := Buffer(1, x.dtype), 0, term(0))
        w.store(winner := Buffer(1, INT), 0, 0)
        for (i,) in w.places((x.shape[axis],)):
            entry, old = _require_number(w, term(i)), w.load(best)
            wins = w.apply("Greater" if node.op.name == "ArgMax" else "Less", BOOL, entry, old)
            w.store(best, 0, w.where(wins, entry, old))
            w.store(winner, 0, w.where(wins, w.operand(i), w.load(winner)))
        return w.load(winner)

    return w.settled(computed(node.shape, INT, at, x))


def search(
    w: ArrayWriter, node: Node, table: LazyArray, x: LazyArray, side: str, loops: int
) -> LazyArray:
    """NumPy's answer for a table that is not in order hangs on how it searches."""
    if loops or len(table.shape) != 1:
        raise Unsupported("it searches a stack of tables")
    n = table.size

    def at(place: Place) -> ScalarStep:
        key = _require_number(w, x.at(place))
        w.store(low := Buffer(1, INT), 0, 0)
        w.store(high := Buffer(1, INT), 0, n)
        with w.repeat(n.bit_length()):
            first, last = w.load(low), w.load(high)
            with w.inside(w.branch(w.apply("Less", BOOL, first, last))[0]):
                middle = w.apply("RightShift", INT, w.apply("Add", INT, first, last), 1)
                entry = _require_number(w, table.at([middle]))
                is_before = w.apply("Less" if side == "left" else "LessEqual", BOOL, entry, key)
                w.store(low, 0, w.where(is_before, w.apply("Add", INT, middle, 1), first))
                w.store(high, 0, w.where(is_before, last, middle))
        return w.load(low)

    return w.settled(computed(node.shape, INT, at, table, x))


def order(w: ArrayWriter, node: Node, x: LazyArray, axis: int, **how: Any) -> LazyArray:
    """Only a stable sort has a known order for equal entries."""
    n, found = x.shape[axis], Buffer(x.size, INT)
    if n > _LONGEST_SORTED:
        raise Unsupported(f"it sorts more than {_LONGEST_SORTED} entries")
    is_stable = how.get("stable") or how.get("kind") in ("stable", "mergesort")
    x = x if x.buffer else w.copied(x)
    for others in w.places((*x.shape[:axis], *x.shape[axis + 1 :]), most_written_out=1):
        along = lambda i, others=others: [*others[:axis], i, *others[axis:]]
        with w.repeat(n) as i:
            own = _require_number(w, x.at(along(i)))
            w.store(rank := Buffer(1, INT), 0, 0)
            with w.repeat(n) as j:
                is_equal = w.apply("Equal", BOOL, other := x.at(along(j)), own)
                is_earlier = w.apply("LogicalAnd", BOOL, is_equal, w.apply("Less", BOOL, j, i))
                if not is_stable:
                    w.check(w.apply("LogicalNot", BOOL, is_earlier))
                is_before = w.apply(
                    "LogicalOr", BOOL, is_earlier, w.apply("Less", BOOL, other, own)
                )
                w.store(rank, 0, w.apply("Add", INT, w.load(rank), is_before))
            w.store(found, w.position(along(w.load(rank)), x.shape), i)
    return w.readable(found, node.shape)
