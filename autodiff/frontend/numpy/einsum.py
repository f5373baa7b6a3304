"""`numpy.einsum`, as diagonals, sums and a chain of matrix products."""

import functools
import math
import operator
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gradients import shapes
from gradients.arithmetic import multiply
from gradients.arrays import Array, Shape
from gradients.products import matmul
from gradients.reductions import sum_

from ...core.tracer import Tracer, detached
from ...storage import converted
from ..dispatch.functions import constant, implements, independent
from ..dispatch.operands import array
from .building_blocks import layout, shaped
from .products import regrouped

LETTERS = string.ascii_uppercase + string.ascii_lowercase  # the labels 0 to 51 of a sublist
_SEARCHED = 5  # up to this many operands, every order of contraction is tried

constant(np.einsum_path)


class Factor(NamedTuple):
    """An array with one label per axis."""

    value: Array
    labels: str

    def length(self, label: str) -> int:
        return self.value.shape[self.labels.index(label)] if label in self.labels else 1

    def grouped(self, *groups: str) -> Array:
        """With one axis for each group of labels."""
        axes = [self.labels.index(c) for c in "".join(groups) if c in self.labels]
        return regrouped(self.value, axes, tuple(math.prod(map(self.length, g)) for g in groups))

    def summed_to(self, wanted: str) -> "Factor":
        axis = tuple(i for i, c in enumerate(self.labels) if c not in wanted)
        if not axis:
            return self
        kept = "".join(c for c in self.labels if c in wanted)
        return Factor(sum_(self.value, axis=axis, keepdims=False), kept)


def _spelled(sublist: Sequence[Any]) -> str:
    if not all(entry is Ellipsis or 0 <= entry < len(LETTERS) for entry in sublist):
        raise ValueError(f"einsum: the labels {list(sublist)} are not all from 0 to 51")
    return "".join("..." if e is Ellipsis else LETTERS[operator.index(e)] for e in sublist)


def _split(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands, from either way of calling."""
    if isinstance(arguments[0], str | bytes):
        text = arguments[0]
        return (text.decode() if isinstance(text, bytes) else text).replace(" ", ""), arguments[1:]
    text = ",".join(map(_spelled, arguments[1::2]))
    if len(arguments) % 2:
        return f"{text}->{_spelled(arguments[-1])}", arguments[:-1:2]
    return text, arguments[::2]


@functools.lru_cache(maxsize=1024)
def _parsed(subscripts: str, operand_shapes: tuple[Shape, ...]) -> tuple[list[str], str]:
    """One label per axis of each operand and of the result."""

    def fault(problem: str) -> ValueError:
        return ValueError(f"einsum {subscripts!r} on shapes {operand_shapes}: {problem}")

    left, arrow, output = subscripts.partition("->")
    terms = left.split(",")
    if any(c not in LETTERS for term in (*terms, output) for c in term.replace("...", "", 1)):
        raise fault("subscripts are letters, and at most one ellipsis each")
    if len(terms) != len(operand_shapes):
        raise fault("each operand needs its subscripts")
    unnamed = [len(shape) - len(t.replace("...", "")) for t, shape in zip(terms, operand_shapes)]
    if any(n < 0 or (n > 0 and "..." not in term) for n, term in zip(unnamed, terms)):
        raise fault("each axis needs one subscript")
    spare = "".join(c for c in LETTERS if c not in subscripts)[: max(unnamed)]
    if not arrow:
        output = "..." + "".join(c for c in LETTERS if left.count(c) == 1)
    if len(spare) < max(unnamed) or (spare and "..." not in output):
        raise fault("the result has no place for the axes of the ellipsis")
    terms = [term.replace("...", spare[len(spare) - n :]) for term, n in zip(terms, unnamed)]
    output = output.replace("...", spare)
    if len(set(output)) < len(output) or not set(output) <= set("".join(terms)):
        raise fault("each subscript of the result comes once, and from an operand")
    lengths: dict[str, int] = {}
    for term, shape in zip(terms, operand_shapes):
        for c, n in zip(term, shape):
            if n != shape[term.index(c)] or (n != 1 and lengths.setdefault(c, n) != n):
                raise fault("axes with the same subscript differ in length")
    return terms, output


@functools.lru_cache(maxsize=1024)
def _order(terms: tuple[str, ...], output: str, operand_shapes: tuple[Shape, ...]) -> list[Shape]:
    """Which terms to take out and contract at each step. Their product goes to the end."""
    if len(terms) <= 2:
        return [tuple(range(len(terms)))]
    stand_ins = [np.broadcast_to(0.0, shape) for shape in operand_shapes]
    search = ("optimal" if len(terms) <= _SEARCHED else "greedy", 2**62)  # no limit on memory
    return np.einsum_path(f"{','.join(terms)}->{output}", *stand_ins, optimize=search)[0][1:]


def _diagonals(x: Array, labels: str) -> Factor:
    """Each label on one axis only. A diagonal is a strided slice, so it can be written through."""
    for c in dict.fromkeys(labels):
        while labels.count(c) > 1:
            first, last = labels.index(c), labels.rindex(c)
            x, n = np.moveaxis(x, last, first + 1), x.shape[first]
            x = x.reshape(*x.shape[:first], n * n, *x.shape[first + 2 :])
            x = x[(slice(None),) * first + (slice(None, None, n + 1),)]
            labels = labels[:last] + labels[last + 1 :]
    return Factor(x, labels)


def _contracted(a: Factor, b: Factor, wanted: str) -> Factor:
    # An axis of length 1 is broadcast, which is the same as not having it.
    shared = "".join(c for c in a.labels if c in b.labels and a.length(c) == b.length(c))
    a, b = (
        x.summed_to(
            "".join(c for c in x.labels if c in shared or (c in wanted and _leads(x, y, c)))
        )
        for x, y in ((a, b), (b, a))
    )
    batch = "".join(c for c in shared if c in wanted)
    inner = "".join(c for c in shared if c not in wanted)
    if len(inner) > 1:
        inner = _in_memory_order(inner, max(a, b, key=lambda x: x.value.size))
    rows, columns = ("".join(c for c in x.labels if c not in shared) for x in (a, b))
    if not inner or (batch and not rows and not columns):
        labels = a.labels + columns
        return Factor(multiply(a.grouped(*labels), b.grouped(*labels)), labels).summed_to(wanted)
    left = a.grouped(*batch, rows, inner) if rows or batch else a.grouped(inner)
    right = b.grouped(*batch, inner, columns) if columns or batch else b.grouped(inner)
    shape = (*map(a.length, batch + rows), *map(b.length, columns))
    return Factor(shaped(matmul(left, right), shape), batch + rows + columns)


def _in_memory_order(labels: str, x: Factor) -> str:
    """Merging the axes in this order takes no copy of `x`, or a plain one."""
    strides = layout(x.value).strides
    return "".join(sorted(labels, key=lambda c: -abs(strides[x.labels.index(c)])))


def _leads(x: Factor, other: Factor, label: str) -> bool:
    return label not in other.labels or x.length(label) != 1


def _rearranged(x: Array, term: Factor, output: str) -> Array:
    """What NumPy returns as a view. Where it is not one here, a write raises and is not lost."""
    result: Any = np.transpose(term.value, [term.labels.index(c) for c in output])
    if isinstance(x, Tracer) and result.shape:
        base = x if x.origin is None else x.origin.base
        if result.origin is None or result.origin.base is not base:
            return np.broadcast_to(result, result.shape)
    return result


@implements(np.einsum, aliases=True)
def einsum(
    *arguments: Any,
    out: None = None,
    optimize: Any = False,  # a good order is always chosen
    dtype: Any = None,
    order: str = "K",
    casting: Any = "safe",
) -> Array:
    subscripts, given = _split(arguments)
    operands = [array(x) for x in given]
    labels, output = _parsed(subscripts, tuple(x.shape for x in operands))
    terms = [_diagonals(x, term) for x, term in zip(operands, labels)]
    if len(terms) == 1 and len(output) == len(terms[0].labels) and dtype is None:
        return _rearranged(operands[0], terms[0], output)
    dtype = np.result_type(*(x.dtype for x in operands)) if dtype is None else np.dtype(dtype)
    for x in operands:
        if not np.can_cast(x.dtype, dtype, casting):
            raise TypeError(f"einsum cannot cast {x.dtype} to {dtype} with casting={casting!r}")
    terms = [Factor(converted(term.value, dtype), term.labels) for term in terms]
    steps = _order(tuple(t.labels for t in terms), output, tuple(t.value.shape for t in terms))
    for step in steps:
        chosen = [terms.pop(i) for i in sorted(step, reverse=True)]
        total = chosen.pop()
        while chosen:
            other = chosen.pop()
            if output[-1:] in total.labels and output[-1:] not in other.labels:
                total, other = other, total  # so that the result's last axis stays last in memory
            total = _contracted(total, other, output + "".join(t.labels for t in terms + chosen))
        terms.append(total)
    result = converted(terms[0].summed_to(output).grouped(*output), dtype)
    if order in ("C", "F") and result.ndim > 1:
        result = shapes.copy(result, order=order)
    return independent(result if isinstance(result, Tracer) else detached(result))
