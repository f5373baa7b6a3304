"""NumPy's functions on arrays whose lengths are traced."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gradients import OPS
from gradients.arrays import dtype_of
from gradients.selection import where
from gradients.steps import stop_gradient

from ...codegen.loops.steps import Unsupported
from ...frontend.dispatch.operands import array
from ...storage import converted
from .assumptions import assumed
from .body import BodyTrace
from .integers import Integer, as_integer, choose, count, require
from .stretches import (
    FUNCTIONS,
    Axis,
    Position,
    Stretch,
    axes_of,
    computed,
    each,
    entry,
    frozen,
    mapped,
    mark,
    nonzero,
    reused,
    stored,
    trace_of,
)


def _fold(x: Stretch, combine: Callable[[Any, Any], Any], total: Any) -> Any:
    def add(place: Position) -> None:
        nonlocal total
        total = combine(total, x.at(place))

    each(x.trace, x.shape, add)
    return total


def _start(x: Stretch, number: int) -> np.generic:
    return x.dtype.type(number).sum()  # which widens an integer


def _sum(x: Stretch) -> Any:
    if (dtype := x.dtype).kind != "f":
        return _fold(x, operator.add, _start(x, 0))

    def add(total: Any, term: Any) -> Any:
        """NumPy promises no order, so the terms may be added in vectors."""
        mark(total := total + term, "add", "may_reorder")
        return total

    return converted(_fold(x, add, np.float64(0)), dtype)


def _mean(x: Stretch) -> Any:
    return _sum(x) / x.size


def _variance(x: Stretch, ddof: int = 0) -> Any:
    require(x.size > ddof)
    return _sum((x - _mean(x)) ** 2) / (x.size - ddof)


def _first(x: Stretch) -> Any:
    require(x.size > 0)
    return x.at([0] * x.ndim)


def _extreme(better: np.ufunc, x: Stretch) -> Any:
    """Its derivative is the mean of the winners'."""
    best = _fold(x, better, _first(x))
    if best.dtype.kind != "f":
        return best
    best = stop_gradient(best)
    wins = (x >= best) & (x <= best)
    return OPS["WithDerivativeOf"](best, _sum(_where(wins, x, 0.0)) / _sum(wins))


def _winner(beats: np.ufunc, x: Stretch) -> Any:
    best, winner, seen = _first(x), np.intp(0), 0

    def visit(place: Position) -> None:
        nonlocal best, winner, seen
        require(~np.isnan(y := x.at(place)))
        best, winner = choose(beats(y, best), y, best), choose(beats(y, best), seen, winner)
        seen = seen + 1

    each(x.trace, x.shape, visit)
    return winner


def _along(reduction: Callable[..., Any], x: Stretch, axis: int | None = None, **rest: Any) -> Any:
    if axis is None:
        return reduction(x, **rest)
    x, axis = frozen(x.trace, x), range(x.ndim)[axis]

    def at(place: Position) -> Any:
        locate = lambda k: (*place[:axis], *k, *place[axis:])
        return reduction(Stretch(x.trace, [x.axes[axis]], x, locate), **rest)

    return stored(computed(x.trace, [*x.axes[:axis], *x.axes[axis + 1 :]], at))


def _product(a: Any, b: Any) -> Any:
    trace = trace_of([a, b])
    a, b = frozen(trace, a), frozen(trace, b)
    left, right = axes_of(a), axes_of(b)
    if not {len(left), len(right)} <= {1, 2}:
        raise Unsupported("it multiplies a stack of slices whose length changes")
    require(left[-1].length == right[0].length)
    if len(left) != len(right):
        a, b = (reused(a), b) if len(left) == 1 else (a, reused(b))

    def at(place: Position) -> Any:
        row, column = place[: len(left) - 1], place[len(left) - 1 :]
        term = lambda k: entry(a, [*row, *k]) * entry(b, [*k, *column])
        total = _sum(terms := Stretch(trace, left[-1:], None, term))
        return total > 0 if terms.dtype == bool else total

    return stored(computed(trace, left[:-1] + right[1:], at))


def _where(test: Any, *choices: Any) -> Any:
    if not choices:
        return (nonzero(test.trace, test),)
    return mapped(lambda *entries: where(*entries)[()], test, *choices)


def _running_sum(x: Stretch) -> Stretch:
    (axis,), total = x.axes, _start(x, 0)
    sums: Any = x.trace.empty([axis.bound], dtype_of(total))

    def add(place: Position) -> None:
        nonlocal total
        sums[place[0]] = total = total + x.at(place)

    each(x.trace, x.shape, add)
    return Stretch(x.trace, x.axes, sums, tuple)


def _concatenated(*parts: Any) -> Stretch:
    trace, parts = trace_of(parts), tuple(x if type(x) is Stretch else array(x) for x in parts)
    axes = [(axes_of(x) or [Axis(1, 1)])[0] for x in parts]
    if any(x.ndim > 1 for x in parts):
        raise Unsupported("it joins matrices whose length changes")
    whole = Axis(sum(x.length for x in axes), sum(x.bound for x in axes))
    empty = trace.empty([whole.bound], np.result_type(*(x.dtype for x in parts)))
    found, start = Stretch(trace, [whole], empty, tuple), 0
    for x, axis in zip(parts, axes):
        found[start : (start := start + axis.length)] = x
    return found


def _of_vectors(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(*args: Any) -> Any:
        if any(len(axes_of(x)) != 1 for x in args):
            raise Unsupported("it flattens a slice whose length changes")
        return function(*args)

    return checked


def _axis(length: Integer, ndim: int = 1) -> Axis:
    return Axis(length, length if type(length) is int else int(assumed().size(2**14) ** (1 / ndim)))


def full(trace: BodyTrace, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    lengths = list(map(as_integer, shape if isinstance(shape, tuple | list) else [shape]))
    require(*(n >= 0 for n in lengths))
    x = converted(array(fill_value), np.dtype(dtype or dtype_of(fill_value)))[()]
    return stored(computed(trace, [_axis(n, len(lengths)) for n in lengths], lambda _: x))


def arange(trace: BodyTrace, *bounds: Any) -> Any:
    start, stop, step = map(as_integer, (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3])
    length = count(start, stop, operator.index(step))
    at = lambda place: np.int64(step) * place[0] + start
    return computed(trace, [_axis(choose(length < 0, 0, length))], at)


def _filled_like(fill: int, x: Stretch, dtype: Any = None) -> Stretch:
    number = np.dtype(dtype or x.dtype).type(fill)
    return stored(Stretch(x.trace, x.axes, None, lambda _: number))


_REDUCTIONS: dict[Any, Callable[..., Any]] = {
    np.sum: _sum,
    np.prod: lambda x: _fold(x, operator.mul, _start(x, 1)),
    np.mean: _mean,
    np.var: _variance,
    np.std: lambda x, ddof=0: np.sqrt(_variance(x, ddof)),
    np.max: functools.partial(_extreme, np.maximum),
    np.min: functools.partial(_extreme, np.minimum),
    np.argmax: functools.partial(_winner, np.greater),
    np.argmin: functools.partial(_winner, np.less),
    np.any: lambda x: _fold(x, np.logical_or, np.False_),
    np.all: lambda x: _fold(x, np.logical_and, np.True_),
    np.count_nonzero: lambda x: _sum(x != 0),
}
FUNCTIONS |= {f: functools.partial(_along, reduction) for f, reduction in _REDUCTIONS.items()}
FUNCTIONS |= {
    np.amax: FUNCTIONS[np.max],
    np.amin: FUNCTIONS[np.min],
    np.dot: _product,
    np.matmul: _product,
    np.where: _where,
    np.nonzero: _where,
    np.copy: stored,
    np.clip: lambda x, low, high: mapped(lambda *parts: np.clip(*parts), x, low, high),
    np.linalg.norm: lambda x, *, axis=None: np.sqrt(_along(_sum, x * x, axis)),
    np.zeros_like: functools.partial(_filled_like, 0),
    np.empty_like: functools.partial(_filled_like, 0),
    np.ones_like: functools.partial(_filled_like, 1),
    np.append: _concatenated,
    np.hstack: lambda parts: _concatenated(*parts),
    np.concatenate: lambda parts: _of_vectors(_concatenated)(*parts),
    np.cumsum: _of_vectors(_running_sum),
    np.diff: _of_vectors(lambda x: x[1:] != x[:-1] if x.dtype == bool else x[1:] - x[:-1]),
    np.flip: _of_vectors(lambda x: x[::-1]),
    np.outer: _of_vectors(lambda a, b: mapped(np.multiply, a[:, None], b)),
    np.flatnonzero: _of_vectors(lambda x: nonzero(x.trace, x)),
}
