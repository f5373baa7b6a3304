"""What a `for` runs over, as a count and an item for each index."""

import collections
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...core.labelled import tracers_in
from ...core.tracer import Tracer, is_live
from ...graph.control import ENDLESS
from ...storage import is_scalar
from ..purity.descriptions import is_pandas
from .body import BodyTrace, open_body
from .integers import Integer, as_form, as_integer, choose, count
from .lists import Packed, length_of
from .stretches import Stretch
from .subscripts import Subscripted

_VIEWS: tuple[type, ...] = (dict, type({}.keys()), type({}.values()), type({}.items()))
_MAKERS = (range, enumerate, zip, reversed, itertools.count, itertools.product, np.ndindex)
_ARRANGEMENTS = (itertools.combinations, itertools.permutations)
_MOST_ARRANGED = 2**22


class Lazy:
    """A call of one of Python's iterators, which would hide its position."""

    def __init__(self, maker: Any, /, *args: Any, **kwargs: Any) -> None:
        self.maker, self.args, self.kwargs = maker, list(map(indexable, args)), kwargs

    def plain(self) -> Any:
        return self.maker(*map(_plain, self.args), **self.kwargs)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.plain())


def indexable(x: Any) -> Any:
    """The items of a plain Series, or in a body those of a dict."""
    if is_pandas(x) and type(x).__name__ == "Series" and not tracers_in(x) and x.dtype == float:
        return tuple(x)
    return tuple(x) if type(x) in _VIEWS and open_body() is not None else x


def _plain(x: Any) -> Any:
    return x.plain() if type(x) is Lazy else x


def iterator(function: Any) -> Callable[..., Any]:
    if any(function is maker for maker in _MAKERS):
        return functools.partial(Lazy, function)
    if any(function is maker for maker in _ARRANGEMENTS):
        return functools.partial(_arranged, function)
    if function is itertools.pairwise:
        return _pairs
    return lambda *args, **kwargs: function(*map(_plain, args), **kwargs)


def _arranged(function: Any, items: Any, *args: Any, **kwargs: Any) -> Any:
    """Those of a range are a table of integers."""
    found = function(items := _plain(items), *args, **kwargs)
    if type(items) is not range or not args or not 0 < len(items) ** args[0] <= _MOST_ARRANGED:
        return found
    columns = np.array(rows := list(found)).T
    return Lazy(zip, *(column.tolist() for column in columns)) if rows and rows[0] else rows


def _pairs(items: Any) -> Any:
    is_array = isinstance(items, Tracer | np.ndarray) and items.ndim > 1
    return Lazy(zip, items[:-1], items[1:]) if is_array else itertools.pairwise(_plain(items))


def _factors(x: Lazy) -> list[Any] | None:
    """The ranges of a product."""
    if x.maker is np.ndindex:
        shape = x.args[0] if type(x.args[0]) is tuple else x.args
        return list(map(range, shape)) if all(type(n) is int for n in shape) else None
    parts = list(map(_plain, x.args)) * x.kwargs.get("repeat", 1)
    return parts if all(type(part) is range for part in parts) else None


def known_count(x: Any) -> float | None:
    """Infinite if it is traced, and None if the items cannot be had by index."""
    if type(x) in (range, list, tuple, collections.deque) or hasattr(type(x), "_fields"):
        return len(x)
    if type(x) in (Stretch, Packed) or (isinstance(x, Tracer | np.ndarray) and x.shape):
        return length if type(length := length_of(x)) is int else math.inf
    if type(x) is not Lazy:
        return None
    if x.maker is itertools.count:
        return math.inf if not x.kwargs and all(type(i) is int for i in x.args) else None
    if not x.args:
        return None
    if x.maker is range:
        if not any(map(is_live, x.args)):
            return len(x.plain())
        are_integers = all(is_scalar(i) and i.dtype.kind in "iu" for i in filter(is_live, x.args))
        return math.inf if are_integers and not x.kwargs and len(x.args) <= 3 else None
    if x.maker in (np.ndindex, itertools.product):
        return None if (parts := _factors(x)) is None else math.prod(map(len, parts))
    counts = [known_count(part) for part in (x.args if x.maker is zip else x.args[:1])]
    if None in counts or (x.kwargs.get("strict") and (len(set(counts)) > 1 or math.inf in counts)):
        return None
    if math.inf not in counts:
        x.plain()  # raises for wrong arguments
    return max(counts) if math.inf in counts else min(counts)  # type: ignore[type-var]


class Indexed(NamedTuple):
    length: Integer
    at: Callable[[Integer], Any]


def indexed(trace: BodyTrace, x: Any) -> Indexed:
    """For what has a `known_count`."""
    if type(x) is range:
        return _range(x.start, x.stop, x.step)
    if type(x) is not Lazy:
        return Indexed(length_of(x), lambda i: Subscripted(trace, x)[i])
    if x.maker is range:
        return _range(*([0] if len(x.args) == 1 else []), *map(as_integer, x.args))
    if x.maker is itertools.count:
        start, step = x.args + [0, 1][len(x.args) :]
        return Indexed(ENDLESS, lambda i: start + i * step)
    if x.maker in (np.ndindex, itertools.product):
        return _product(_factors(x) or [])
    if x.maker is zip:
        parts = [indexed(trace, part) for part in x.args]
        least = functools.reduce(lambda a, b: choose(b < a, b, a), (n for n, _ in parts))
        return Indexed(least, lambda i: tuple(at(i) for _, at in parts))
    length, at = indexed(trace, x.args[0])
    if x.maker is reversed:
        return Indexed(length, lambda i: at(length - 1 - i))
    start = as_integer(x.args[1] if len(x.args) > 1 else x.kwargs.get("start", 0))
    return Indexed(length, lambda i: (i + start, at(i)))


def list_lengths(x: Any) -> list[Integer]:
    """Python would notice if one changed while it ran over the list."""
    if type(x) is Lazy:
        return [n for part in x.args for n in list_lengths(part)]
    return [length_of(x)] if type(x) in (Packed, list) else []


def _range(start: Integer, stop: Integer, step: Integer = 1) -> Indexed:
    if is_live(step):
        gap, size = choose(step > 0, stop - start, start - stop), abs(step)
        length = as_form((gap + size - 1) // size, 0)
        return Indexed(length, lambda i: start + i * step)
    length = count(start, stop, operator.index(step))
    if step == 1:
        return Indexed(length, lambda i: i if type(start) is int and not start else i + start)
    return Indexed(length, lambda i: start + i * step)


def _product(parts: list[range]) -> Indexed:
    strides = [math.prod(map(len, parts[k + 1 :])) for k in range(len(parts))]
    at = lambda i: tuple(x.start + i // n % len(x) * x.step for x, n in zip(parts, strides))
    return Indexed(math.prod(map(len, parts)), at)
