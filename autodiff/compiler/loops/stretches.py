"""Arrays in a loop's body whose lengths are traced, as that of `x[:i]` is.

No real array has such a shape. A `Stretch` is a rule for its entries, and a sum over it or an
assignment to it becomes a loop of its own.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from gradients.arrays import dtype_of, shape_of

from ...codegen.loops.steps import Unsupported
from ...core.tracer import Tracer, detached, live
from . import regions
from .body import BodyTrace, Scope
from .integers import Integer, as_integer, body_of, choose, require, span

Position = Sequence[Integer]
FUNCTIONS: dict[Any, Callable[..., Any]] = {}  # NumPy's, on stretches
_METHODS = "sum prod mean var std max min argmax argmin any all cumsum dot copy clip nonzero"


class Axis(NamedTuple):
    length: Integer
    bound: int


def axes_of(x: Any) -> list[Axis]:
    return list(x.axes) if type(x) is Stretch else [Axis(n, n) for n in shape_of(x)]


class Stretch(NDArrayOperatorsMixin):
    """A view of `source`, or with no source, what `locate` computes."""

    subscript: Any = None  # which has made it, if it is a view

    def __init__(
        self, trace: BodyTrace, axes: Sequence[Axis], source: Any, locate: Callable[[Position], Any]
    ) -> None:
        self.trace, self.axes, self.source, self.locate = trace, tuple(axes), source, locate

    shape = property(lambda self: tuple(axis.length for axis in self.axes))
    ndim = property(lambda self: len(self.axes))
    size = property(lambda self: math.prod(self.shape))

    @property
    def dtype(self) -> np.dtype:
        with self.trace.inside(Scope(self.trace.scope)):
            return dtype_of(self.at([self.trace.input(0)] * self.ndim))

    @property
    def T(self) -> "Stretch":
        return Stretch(self.trace, self.axes[::-1], self, lambda place: tuple(place[::-1]))

    def at(self, place: Position) -> Any:
        found = self.locate(place)
        if self.source is None:
            return found
        return self.source.at(found) if type(self.source) is Stretch else self.source[found]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name not in _METHODS.split():
            raise Unsupported(f"it uses .{name} of a slice whose length changes")
        return functools.partial(call_function, getattr(np, name), self)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise Unsupported("it needs a slice whose length changes as an array")

    __bool__ = __iter__ = __len__ = __repr__ = __array__

    def __getitem__(self, key: Any) -> Any:
        return view(self.trace, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        write(self.trace, self, key, value)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        (out,) = kwargs.pop("out", (None,))
        if method != "__call__" or kwargs or ufunc.nout != 1:
            raise Unsupported(f"it uses {ufunc.__name__} so on a slice whose length changes")
        result = FUNCTIONS[ufunc](*inputs) if ufunc.signature else mapped(ufunc, *inputs)
        if out is None:
            return result
        if not np.can_cast(result.dtype, out.dtype, "same_kind"):
            raise TypeError("the result cannot be cast to its output")
        assign(view(self.trace, out, ..., is_target=True), result)
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call_function(function, *args, **kwargs)


def call_function(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if function not in FUNCTIONS:
        raise Unsupported(f"it uses {function.__name__} on a slice whose length changes")
    return FUNCTIONS[function](*args, **kwargs)


def entry(x: Any, place: Position) -> Any:
    """For a place in what `x` broadcasts to."""
    own = zip(place[len(place) - len(shape_of(x)) :], shape_of(x))
    key = tuple(0 if type(n) is int and n == 1 else i for i, n in own)
    return x.at(key) if type(x) is Stretch else x[key] if key else x


def each(
    trace: BodyTrace, shape: Position, act: Callable[[Position], None], place: Position = ()
) -> bool:
    if len(place) == len(shape):
        act(place)
    else:
        regions.loop(trace, shape[len(place)], lambda i: each(trace, shape, act, (*place, i)))
    return True


def frozen(trace: BodyTrace, x: Any) -> Any:
    """`x` as it is now, whatever is written later."""
    if type(x) is Stretch:
        return Stretch(trace, x.axes, frozen(trace, x.source), x.locate)
    x = np.asarray(x) if isinstance(x, list | tuple) else x
    x = live(x) if isinstance(x, Tracer) else x
    return trace.constant(x) if type(x) is np.ndarray else detached(x)


def trace_of(operands: Sequence[Any]) -> BodyTrace:
    return next(x.trace for x in operands if type(x) is Stretch)


def _common(axes: Sequence[Axis]) -> Axis:
    """That of axes which are broadcast together."""
    axes = [x for x in axes if type(x.length) is not int or x.length != 1] or [Axis(1, 1)]
    length = next((x for x in axes if type(x.length) is int), axes[0]).length
    for x in axes:
        require(x.length is length or x.length == length)
    return Axis(length, length if type(length) is int else min(x.bound for x in axes))


def computed(trace: BodyTrace, axes: Sequence[Axis], at: Callable[[Position], Any]) -> Any:
    """A scalar or an array, where the shape allows."""
    if not axes:
        return at(())
    x = Stretch(trace, axes, None, at)
    return padded(x) if all(type(n) is int for n in x.shape) else x


def padded(x: Stretch) -> Tracer:
    """An array as large as the bounds, which begins with the entries. The rest is not set."""
    array: Any = x.trace.empty([axis.bound for axis in x.axes], x.dtype)
    each(x.trace, x.shape, lambda place: operator.setitem(array, tuple(place), x.at(place)))
    return array


def stored(x: Any) -> Any:
    """A copy whose entries are computed once, and may be written."""
    return Stretch(x.trace, x.axes, padded(x), tuple) if type(x) is Stretch else x


def mapped(function: Callable[..., Any], *operands: Any) -> Any:
    trace = trace_of(operands)
    operands = tuple(frozen(trace, x) for x in operands)
    every = [axes_of(x) for x in operands]
    axes = [_common([x[i] for x in every if len(x) >= -i]) for i in range(-max(map(len, every)), 0)]
    rank = _rank(axes)
    operands = tuple(reused(x) if _rank(axes_of(x)) < rank else x for x in operands)

    def at(place: Position) -> Any:
        y = function(*[entry(x, place) for x in operands])
        if isinstance(function, np.ufunc):
            mark(y, function.__name__, "is_entry")
        return y

    return computed(trace, axes, at)


def mark(y: Any, name: str, attr: str) -> None:
    """Tells the lowering more about a real result of the ufunc with this name."""
    if (trace := body_of(y)) is not None:
        node = trace.node_of(y)
        is_real = all(x.dtype.kind != "c" for x in (node, *node.args))
        if is_real and getattr(node.op.ufunc, "__name__", None) == name:
            node.attrs = node.attrs | {attr: True}


def _rank(axes: Sequence[Axis]) -> int:
    return sum(type(x.length) is not int or x.length != 1 for x in axes)


def reused(x: Any) -> Any:
    """For one whose entries are each read many times. The gradient then keeps each only once."""
    return stored(x) if _rank(axes_of(x)) else x


def nonzero(trace: BodyTrace, x: Any) -> Stretch:
    (axis,) = axes_of(x := frozen(trace, x))
    found: Any = trace.empty([axis.bound], np.dtype(np.intp))
    count = 0

    def visit(place: Position) -> None:
        nonlocal count
        if entry(x, place):
            found[count], count = place[0], count + 1

    each(trace, [axis.length], visit)
    return Stretch(trace, [Axis(count, axis.bound)], found, tuple)


def is_selection(key: Any) -> bool:
    """Whether `key` picks a number of rows that is traced."""
    is_mask = isinstance(key, Tracer) and isinstance(live(key), Tracer) and key.dtype == bool
    return key.ndim == 1 if type(key) is Stretch else is_mask and key.ndim > 0


def _selected(trace: BodyTrace, x: Any, key: Any) -> Stretch:
    first, *rest = axes_of(x)
    if key.ndim > 1:
        if type(x) is Stretch or key.shape != x.shape:
            raise Unsupported("it has a mask for some of the axes of an array")
        flat, strides = (
            nonzero(trace, key.ravel()),
            [math.prod(x.shape[k + 1 :]) for k in range(x.ndim)],
        )
        locate = lambda place: tuple(
            flat.at(place) // step % n for step, n in zip(strides, key.shape)
        )
        return Stretch(trace, flat.axes, x, locate)
    if key.dtype == bool:
        require(key.shape[0] == first.length)
        key = nonzero(trace, key)
    key = frozen(trace, key)
    locate = lambda place: (_within(trace, key.at(place[:1]), first.length), *place[1:])
    return Stretch(trace, [*key.axes, *rest], x, locate)


def _within(trace: BodyTrace, i: Any, length: Integer) -> Integer:
    i = as_integer(i)
    i = choose(i < 0, i + length, i)
    require(i >= 0, i < length)
    return i


def view(trace: BodyTrace, x: Any, subscript: Any, is_target: bool = False) -> Any:
    if is_selection(subscript):
        rows = _selected(trace, x, subscript)
        return rows if is_target else mapped(lambda x: x, rows)
    key = subscript if type(subscript) is tuple else (subscript,)
    whole = axes_of(x)
    cut = next((i for i, part in enumerate(key) if part is Ellipsis), len(key))
    missing = len(whole) - sum(part is not None and part is not Ellipsis for part in key)
    if missing < 0:
        raise IndexError("too many indices")
    axes: list[Axis] = []
    moves: list[tuple[Integer, int, int]] = []  # the start, the step and the axis that it is along
    for part in (*key[:cut], *[slice(None)] * missing, *key[cut + 1 :]):
        if part is None:
            axes.append(Axis(1, 1))
        elif type(part) is slice:
            start, length = span(part, whole[len(moves)].length)
            axes.append(Axis(length, length if type(length) is int else whole[len(moves)].bound))
            moves.append((start, operator.index(part.step or 1), len(axes) - 1))
        else:
            moves.append((_within(trace, part, whole[len(moves)].length), 0, 0))
    locate = lambda place: tuple(
        start + step * place[a] if step else start for start, step, a in moves
    )
    found = Stretch(trace, axes, x, locate)
    found.subscript = subscript
    return found if axes or is_target else found.at(())


def write(trace: BodyTrace, x: Any, subscript: Any, value: Any) -> None:
    """`x[subscript] = value`, which has nothing left to do at the end of `x[:i] += y`."""
    if not (type(value) is Stretch and value.source is x and value.subscript is subscript):
        assign(view(trace, x, subscript, is_target=True), value)


def assign(target: Stretch, value: Any) -> None:
    trace, array, locate = target.trace, target.source, target.locate
    if type(array) is Stretch:
        if array.source is None:
            kept = stored(array)
            array.source, array.locate = kept.source, kept.locate
        both = lambda place: array.locate(locate(place))
        return assign(Stretch(trace, target.axes, array.source, both), value)
    value = frozen(trace, value)
    if len(shape_of(value)) > target.ndim:
        raise ValueError("could not broadcast the value")
    for own, other in zip(reversed(target.axes), reversed(axes_of(value))):
        require(type(own.length) is not int or own.length != 1 or other.length == 1)
        _common([own, other])
    value = stored(value)  # it may read what it replaces
    each(trace, target.shape, lambda i: operator.setitem(array, locate(i), entry(value, i)))
    return None
