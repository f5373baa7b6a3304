"""What a `for` runs over, as a count and an item for each index."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...core.tracer import Tracer, is_live
from ...storage import is_scalar
from .body import BodyTrace
from .stretches import Stretch, Subscripted, as_integer, choose

_MAKERS = (range, enumerate, zip, reversed)


class Lazy:
    """A call of one of Python's iterators, which would hide its position."""

    def __init__(self, maker: Any, /, *args: Any, **kwargs: Any) -> None:
        self.maker, self.args, self.kwargs = maker, args, kwargs

    def plain(self) -> Any:
        return self.maker(*map(_plain, self.args), **self.kwargs)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.plain())


def _plain(x: Any) -> Any:
    return x.plain() if type(x) is Lazy else x


def iterator(function: Any) -> Callable[..., Any]:
    if any(function is maker for maker in _MAKERS):
        return functools.partial(Lazy, function)
    return lambda *args, **kwargs: function(*map(_plain, args), **kwargs)


def known_count(x: Any) -> float | None:
    """Infinite if it is traced, and None if the items cannot be had by index."""
    if type(x) in (range, list, tuple):
        return len(x)
    if type(x) is Stretch or (isinstance(x, Tracer | np.ndarray) and x.shape):
        return x.shape[0] if type(x.shape[0]) is int else np.inf
    if type(x) is not Lazy or not x.args:
        return None
    if x.maker is range:
        if not any(map(is_live, x.args)):
            return len(x.plain())
        are_integers = all(is_scalar(i) and i.dtype.kind in "iu" for i in filter(is_live, x.args))
        return (
            np.inf if are_integers and not x.kwargs and not any(map(is_live, x.args[2:])) else None
        )
    counts = [known_count(part) for part in (x.args if x.maker is zip else x.args[:1])]
    if None in counts or (x.kwargs.get("strict") and (len(set(counts)) > 1 or np.inf in counts)):
        return None
    if np.inf not in counts:
        x.plain()  # raises for wrong arguments
    return max(counts) if np.inf in counts else min(counts)  # type: ignore[type-var]


class Indexed(NamedTuple):
    length: Any
    at: Callable[[Any], Any]


def indexed(trace: BodyTrace, x: Any) -> Indexed:
    """For what has a `known_count`."""
    if type(x) is range:
        return _range(trace, x.start, x.stop, x.step)
    if type(x) is Stretch:
        return Indexed(x.shape[0], lambda i: x[i])
    if type(x) is not Lazy:
        return Indexed(len(x), lambda i: Subscripted(trace, x)[i])
    if x.maker is range:
        bounds = [as_integer(trace, i) for i in x.args]
        return _range(trace, *([0] if len(bounds) == 1 else []), *bounds)
    if x.maker is zip:
        parts = [indexed(trace, part) for part in x.args]
        least = functools.reduce(lambda a, b: choose(trace, b < a, b, a), (n for n, _ in parts))
        return Indexed(least, lambda i: tuple(at(i) for _, at in parts))
    count, at = indexed(trace, x.args[0])
    if x.maker is reversed:
        return Indexed(count, lambda i: at(count - 1 - i))
    start = as_integer(trace, x.args[1] if len(x.args) > 1 else x.kwargs.get("start", 0))
    return Indexed(count, lambda i: (i + start, at(i)))


def _range(trace: BodyTrace, start: Any, stop: Any, step: int = 1) -> Indexed:
    range(0, 0, operator.index(step))  # raises for 0
    gap = stop - start if step > 0 else start - stop
    count = gap if abs(step) == 1 else (gap + abs(step) - 1) // abs(step)
    if step == 1:
        return Indexed(count, lambda i: i if type(start) is int and not start else i + start)
    return Indexed(count, lambda i: start + i * step)
