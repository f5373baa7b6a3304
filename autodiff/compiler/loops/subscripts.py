"""`x[key]` in a loop's body, where an index is traced, and so may be the length of a slice."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradients.arrays import shape_of
from gradients.indexing import ARRAY, index

from ...codegen.loops.steps import Unsupported
from ...core.tracer import Tracer, is_live
from ...storage import ViewStep, is_scalar, view_of
from ...storage.twins import entangle
from . import regions
from .assumptions import assumed
from .body import BodyTrace
from .integers import as_integer, choose, count, require
from .lists import NeedsRoom, Packed, layout_of, table_of
from .stretches import Stretch, is_selection, view, write

_MOST_CHOICES = 8


class Subscripted:
    """Stands for `x` in `x[...]`."""

    def __init__(self, trace: BodyTrace, x: Any) -> None:
        self._trace, self._x = trace, x

    def __getitem__(self, key: Any) -> Any:
        x, parts = self._x, _parts(key)
        if type(x) in (Packed, Stretch) or not any(map(_is_traced, parts)):
            return x[key]
        if not isinstance(x, Tracer | np.ndarray):
            return self._item(x, key)
        if type(x) is np.ndarray:
            x = self._trace.constant(x)
            entangle(x, [self._x])
        found = self._part(x, key)
        if x is not self._x and shape_of(found):
            assumed().stays(self._x)
        return found

    def _part(self, x: Tracer, key: Any) -> Any:
        if not _has_traced_length(key):
            return x[key]
        found = self._window(x, _parts(key))
        return view(self._trace, x, key) if found is None else found

    def _window(self, x: Tracer, key: Sequence[Any]) -> Tracer | None:
        """An ordinary view for `x[i : i + 3]`, on the guess that no end of `x` cuts it short."""
        is_simple = lambda part: not isinstance(part, Stretch | list)
        if not all(is_simple(part) and not shape_of(part) for part in key):
            return None
        parts = [part for part in key if part is not None]
        if (cut := next((i for i, part in enumerate(parts) if part is ...), None)) is not None:
            parts[cut : cut + 1] = [slice(None)] * (x.ndim - len(parts) + 1)
        lengths = {axis: _fixed_length(part) for axis, part in enumerate(parts) if _slides(part)}
        if not all(0 < n <= x.shape[axis] for axis, n in lengths.items()):
            return None
        if not assumed().dares():
            return None
        for axis, n in lengths.items():
            start, step = as_integer(parts[axis].start), parts[axis].step or 1
            places = np.arange(n) * step + start
            ends = start, as_integer(parts[axis].stop), start + step * (n - 1)
            require(*(i >= 0 for i in ends), ends[0] < x.shape[axis], ends[2] < x.shape[axis])
            places = self._trace.tracer(np.arange(n), places.link)
            x = view_of(x, ViewStep(index, {"key": (*[slice(None)] * axis, ARRAY)}, (places,)))
        return x[tuple(slice(None) if _slides(part) else part for part in key)]

    def _item(self, items: Sequence[Any], i: Any) -> Any:
        is_few = len(items) <= _MOST_CHOICES and type(i) is not slice
        if not (is_few and any(map(_is_mutable, items))):
            return table_of(self._trace, items)[i]
        i = choose(i < 0, i + len(items), as_integer(i))

        def from_(k: int) -> Any:
            pick = lambda: items[k] if k == len(items) or i == k else from_(k + 1)
            return regions.region(self._trace, pick)

        return from_(0)

    def __setitem__(self, key: Any, value: Any) -> None:
        x = self._x
        if type(x) is list and any(map(_is_traced, _parts(key))):
            raise NeedsRoom(x, layout_of(value))
        is_filled = is_selection(key) and type(key) is not Stretch and not shape_of(value)
        if (
            not isinstance(x, Tracer)
            or (is_filled and key.shape == x.shape)
            or not _has_traced_length(key)
            and type(value) is not Stretch
        ):
            x[key] = value
        elif type(value) is not Stretch and (window := self._window(x, _parts(key))) is not None:
            window[...] = value
        else:
            write(self._trace, x, key, value)

    def __delitem__(self, key: Any) -> None:
        del self._x[key]


def _parts(key: Any) -> tuple[Any, ...]:
    return key if type(key) is tuple else (key,)


def _is_mutable(x: Any) -> bool:
    if isinstance(x, tuple):
        return any(map(_is_mutable, x))
    is_number = isinstance(x, Tracer) and is_scalar(x) or type(x) in (int, float, bool)
    return not is_number and not isinstance(x, np.generic) and type(x) is not list


def _slides(part: Any) -> bool:
    if type(part) is slice and is_live(part.step):
        raise Unsupported("the step of a slice in it changes")
    return type(part) is slice and (is_live(part.start) or is_live(part.stop))


def _fixed_length(part: slice) -> int:
    """0 if it has none."""
    if part.start is None or part.stop is None:
        return 0
    length = count(as_integer(part.start), as_integer(part.stop), operator.index(part.step or 1))
    return length if type(length) is int else 0


def _has_traced_length(key: Any) -> bool:
    return is_selection(key) or any(map(_slides, _parts(key)))


def _is_traced(part: Any) -> bool:
    return type(part) is Stretch or _slides(part) or is_live(part)
