"""Subscripts in a loop's body, where an index is traced, and so may be the length of a slice.

No array has such a shape. A `Stretch` is a rule for its entries, and a sum over it or an assignment
to it becomes a loop of its own.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gradients.arrays import Array, Shape, dtype_of, shape_of
from gradients.selection import where

from ...codegen.loops.steps import Unsupported
from ...core.tracer import Tracer, detached, is_live, live
from ...storage import is_scalar
from ...storage.twins import entangle
from . import regions
from .body import BodyTrace, Scope
from .merging import Slot, joined

Place = Sequence[Any]
Length = Any  # an int, or a traced one


def choose(trace: BodyTrace, test: Any, a: Any, b: Any) -> Any:
    """`a if test else b` for scalars, without a branch."""
    if not isinstance(test, Tracer):
        return a if test else b
    if type(slot := joined(a, b)) is not Slot:
        return a
    return as_form(trace, where(test, a, b), slot.example())


def as_form(trace: BodyTrace, x: Tracer, example: Any) -> Tracer:
    """The same number, as one of the type of `example`."""
    return trace.tracer(type(example)(x.concrete()), trace.node_of(x))


def _entry(x: Any, place: Place) -> Any:
    """For a place in what `x` broadcasts to."""
    own = zip(place[len(place) - len(shape_of(x)) :], shape_of(x))
    key = tuple(0 if type(n) is int and n == 1 else i for i, n in own)
    return x.at(key) if type(x) is Stretch else x[key] if key else x


def _each(trace: BodyTrace, shape: Place, act: Callable[[Place], None], place: Place = ()) -> bool:
    if len(place) == len(shape):
        act(place)
    else:
        regions.loop(trace, shape[len(place)], lambda i: _each(trace, shape, act, (*place, i)))
    return True


def _operand(trace: BodyTrace, x: Any) -> Any:
    """`x` as it is now, whatever is written later."""
    if type(x) is Stretch:
        return Stretch(trace, x.shape, x.bounds, _operand(trace, x.source), x.locate)
    x = np.asarray(x) if isinstance(x, list | tuple) else x
    x = live(x) if isinstance(x, Tracer) else x
    return trace.constant(x) if type(x) is np.ndarray else detached(x)


class Stretch(NDArrayOperatorsMixin):
    """A view of `source`, or with no source, what `locate` computes. `bounds` limit its shape."""

    def __init__(
        self,
        trace: BodyTrace,
        shape: Place,
        bounds: Shape,
        source: Any,
        locate: Callable[[Place], Any],
    ) -> None:
        self.trace, self.shape, self.bounds = trace, tuple(shape), bounds
        self.source, self.locate = source, locate

    def at(self, place: Place) -> Any:
        found = self.locate(place)
        if self.source is None:
            return found
        return self.source.at(found) if type(self.source) is Stretch else self.source[found]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise Unsupported(f"it uses .{name} of a slice whose length changes")

    def __array__(self, *args: Any, **kwargs: Any) -> Array:
        raise Unsupported("it needs a slice whose length changes as an array")

    __bool__ = __iter__ = __len__ = __array__
    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))

    def __getitem__(self, key: Any) -> Any:
        return view(self.trace, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        _assign(view(self.trace, self, key, is_target=True), value)

    def __array_ufunc__(
        self, ufunc: Any, method: str, *inputs: Any, out: Any = (), **rest: Any
    ) -> Any:
        if method != "__call__" or rest or ufunc.nout != 1:
            raise Unsupported(
                f"it uses {ufunc.__name__} in this way on a slice whose length changes"
            )
        result = product(*inputs) if ufunc is np.matmul else mapped(ufunc, *inputs)
        if not out:
            return result
        out[0][...] = result
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in FUNCTIONS:
            raise Unsupported(f"it uses {function.__name__} on a slice whose length changes")
        return FUNCTIONS[function](*args, **kwargs)

    def copy(self) -> "Stretch":
        return mapped(lambda x: x, self)

    def sum(self) -> Any:
        return _fold(self, operator.add, 0)

    def prod(self) -> Any:
        return _fold(self, operator.mul, 1)

    def mean(self) -> Any:
        return self.sum() / self.size

    def dot(self, other: Any) -> Any:
        return product(self, other)


def _trace_of(operands: Sequence[Any]) -> BodyTrace:
    return next(x.trace for x in operands if type(x) is Stretch)


def _common(trace: BodyTrace, axes: Sequence[tuple[Length, int]]) -> tuple[Length, int]:
    """The length and the bound of axes that are broadcast together."""
    axes = [(n, bound) for n, bound in axes if type(n) is not int or n != 1] or [(1, 1)]
    length, bound = next((axis for axis in axes if type(axis[0]) is int), axes[0])
    for n, _ in axes:
        if isinstance(is_same := True if n is length else n == length, Tracer):
            trace.require(trace.node_of(is_same), True)
        elif not is_same:
            raise ValueError("operands could not be broadcast together")
    return length, bound


def _axes(x: Any) -> list[tuple[Length, int]]:
    return list(zip(shape_of(x), x.bounds if type(x) is Stretch else shape_of(x)))


def _computed(
    trace: BodyTrace, axes: Sequence[tuple[Length, int]], at: Callable[[Place], Any]
) -> Any:
    """A scalar or an array, where the shape allows."""
    if not axes:
        return at(())
    x = Stretch(trace, [n for n, _ in axes], tuple(bound for _, bound in axes), None, at)
    return _stored(x) if all(type(n) is int for n in x.shape) else x


def _stored(x: Stretch) -> Tracer:
    """An array as large as the bounds, which begins with the entries."""
    with x.trace.inside(Scope(x.trace.scope)):
        dtype = dtype_of(x.at([x.trace.input(0)] * x.ndim))
    array: Any = x.trace.constant(np.zeros(x.bounds, dtype))
    _each(x.trace, x.shape, lambda place: operator.setitem(array, tuple(place), x.at(place)))
    return array


def mapped(function: Callable[..., Any], *operands: Any) -> Any:
    trace = _trace_of(operands)
    operands = tuple(_operand(trace, x) for x in operands)
    each = [_axes(x) for x in operands]
    ndim = max(map(len, each))
    axes = [_common(trace, [x[i] for x in each if len(x) >= -i]) for i in range(-ndim, 0)]
    return _computed(trace, axes, lambda place: function(*[_entry(x, place) for x in operands]))


def _fold(x: Stretch, combine: Callable[[Any, Any], Any], start: int) -> Any:
    total = np.int64(start)

    def add(place: Place) -> None:
        nonlocal total
        total = combine(total, x.at(place))

    _each(x.trace, x.shape, add)
    return total


def product(a: Any, b: Any) -> Any:
    trace = _trace_of([a, b])
    a, b = _operand(trace, a), _operand(trace, b)
    left, right = _axes(a), _axes(b)
    if not {len(left), len(right)} <= {1, 2}:
        raise Unsupported("it multiplies a stack of slices whose length changes")
    if isinstance(is_same := left[-1][0] == right[0][0], Tracer):
        trace.require(trace.node_of(is_same), True)
    elif not is_same:
        raise ValueError("the shapes of a product do not match")

    def at(place: Place) -> Any:
        row, column = place[: len(left) - 1], place[len(left) - 1 :]
        term = lambda k: _entry(a, [*row, *k]) * _entry(b, [*k, *column])
        return Stretch(trace, left[-1][:1], left[-1][1:], None, term).sum()

    return _computed(trace, left[:-1] + right[1:], at)


def _where(test: Any, a: Any, b: Any) -> Any:
    return mapped(lambda *entries: where(*entries)[()], test, a, b)


def _norm(x: Stretch) -> Any:
    return np.sqrt((x * x).sum())


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{np.sum: Stretch.sum, np.prod: Stretch.prod, np.mean: Stretch.mean, np.copy: Stretch.copy},
    **{np.dot: product, np.where: _where, np.linalg.norm: _norm},
    np.outer: lambda a, b: mapped(np.multiply, a[:, None], b),
}


def _span(trace: BodyTrace, part: slice, n: Length) -> tuple[Length, Length]:
    """The start and the length of a slice, which Python clips to the axis."""
    step = 1 if part.step is None else operator.index(part.step)
    low, high = (0, n) if step > 0 else (-1, n - 1)

    def clipped(i: Any, default: Length) -> Length:
        if i is None:
            return default
        i = as_integer(trace, i)
        i = choose(trace, i < 0, i + n, i)
        return choose(trace, i < low, low, choose(trace, i > high, high, i))

    start = clipped(part.start, low if step > 0 else high)
    stop = clipped(part.stop, high if step > 0 else low)
    gap = stop - start if step > 0 else start - stop
    length = gap if abs(step) == 1 else (gap + abs(step) - 1) // abs(step)
    return start, choose(trace, length < 0, 0, length)


def as_integer(trace: BodyTrace, i: Any) -> Length:
    if not is_live(i):
        return operator.index(i)
    if not is_scalar(i) or i.dtype.kind not in "iu":
        raise Unsupported("it mixes an array with a slice whose length changes in one subscript")
    return as_form(trace, i, 0)


def view(trace: BodyTrace, x: Any, subscript: Any, is_target: bool = False) -> Any:
    key = subscript if type(subscript) is tuple else (subscript,)
    whole = _axes(x)
    cut = next((i for i, entry in enumerate(key) if entry is Ellipsis), len(key))
    missing = len(whole) - sum(entry is not None and entry is not Ellipsis for entry in key)
    if missing < 0:
        raise IndexError("too many indices")
    axes: list[tuple[Length, int]] = []
    moves: list[tuple[Length, int, int]] = []  # the start, the step and the axis that it is along
    for entry in (*key[:cut], *[slice(None)] * missing, *key[cut + 1 :]):
        if entry is None:
            axes.append((1, 1))
            continue
        n, bound = whole[len(moves)]
        if type(entry) is slice:
            start, length = _span(trace, entry, n)
            moves.append((start, operator.index(entry.step or 1), len(axes)))
            axes.append((length, length if type(length) is int else bound))
        else:
            i = as_integer(trace, entry)
            i = choose(trace, i < 0, i + n, i)
            for is_inside in i >= 0, i < n:
                trace.require(trace.node_of(is_inside), True)
            moves.append((i, 0, 0))
    locate = lambda place: tuple(
        start + step * place[a] if step else start for start, step, a in moves
    )
    found = Stretch(trace, [n for n, _ in axes], tuple(bound for _, bound in axes), x, locate)
    return found if axes or is_target else found.at(())


def _assign(target: Stretch, value: Any) -> None:
    trace, array, locate = target.trace, target.source, target.locate
    if type(array) is Stretch:
        if array.source is None:  # it is no view, so it takes a new rule
            if (
                any(a is not b for a, b in zip(target.shape, array.shape))
                or target.ndim != array.ndim
            ):
                raise Unsupported("it writes to a part of a result whose length changes")
            array.locate = mapped(lambda _, new: new, array, value).locate
            return None
        both = lambda place: array.locate(locate(place))
        return _assign(Stretch(trace, target.shape, target.bounds, array.source, both), value)
    if type(value) is Stretch and value.source is array and value.locate is locate:
        return None
    value = _operand(trace, value)
    if len(shape_of(value)) > target.ndim:
        raise ValueError("could not broadcast the value")
    for own, (n, bound) in zip(reversed(_axes(target)), reversed(_axes(value))):
        if type(own[0]) is int and own[0] == 1:
            trace.require(trace.node_of(n == 1), True)
        _common(trace, [own, (n, bound)])
    if type(value) is Stretch:  # it may read what it replaces
        value = Stretch(trace, value.shape, value.bounds, _stored(value), tuple)
    store = lambda place: operator.setitem(array, locate(place), _entry(value, place))
    _each(trace, target.shape, store)
    return None


class Subscripted:
    """Stands for `x` in `x[...]`."""

    def __init__(self, trace: BodyTrace, x: Any) -> None:
        self._trace, self._x = trace, x

    def __getitem__(self, key: Any) -> Any:
        x, entries = self._x, key if type(key) is tuple else (key,)
        if not any(map(_is_traced, entries)):
            return x[key]
        if isinstance(x, list | tuple):
            return self._item(x, key)
        if type(x) is np.ndarray:
            x = self._trace.constant(x)
            entangle(x, [self._x])
        part = view(self._trace, x, key) if _has_traced_bound(entries) else x[key]
        if x is not self._x and shape_of(part):
            self._trace.plain_twins[id(self._x)] = self._x
        return part

    def _item(self, items: Sequence[Any], i: Any) -> Any:
        kinds = set(map(type, items))
        if type(i) is slice or not items:
            raise Unsupported("it slices a list at a place that changes")
        if kinds in ({float}, {int}, {np.float64}):
            return as_form(self._trace, self._trace.constant(np.array(items))[i], items[0])
        if len(items) > _MOST_CHOICES:
            raise Unsupported("it takes items from a long list that holds more than plain numbers")
        i = choose(self._trace, i < 0, i + len(items), as_integer(self._trace, i))

        def from_(k: int) -> Any:
            pick = lambda: items[k] if k == len(items) or i == k else from_(k + 1)
            return regions.region(self._trace, pick)

        return from_(0)

    def __setitem__(self, key: Any, value: Any) -> None:
        entries = key if type(key) is tuple else (key,)
        if isinstance(self._x, Tracer) and (_has_traced_bound(entries) or type(value) is Stretch):
            _assign(view(self._trace, self._x, key, is_target=True), value)
        else:
            self._x[key] = value

    def __delitem__(self, key: Any) -> None:
        del self._x[key]


_MOST_CHOICES = 8


def _has_traced_bound(entries: Sequence[Any]) -> bool:
    return any(type(entry) is slice and _is_traced(entry) for entry in entries)


def _is_traced(entry: Any) -> bool:
    return is_live(entry.start) or is_live(entry.stop) if type(entry) is slice else is_live(entry)
