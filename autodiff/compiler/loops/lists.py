"""A list that a captured loop appends to or indexes, as arrays and a length."""

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from gradients.arrays import Array

from ...codegen.loops.steps import Unsupported
from ...core.tracer import Tracer, detached, is_live
from ...frontend.dispatch.operands import array
from ...storage import converted
from ...storage.twins import is_locked, lock
from .assumptions import assumed
from .body import BodyTrace, open_body
from .integers import Integer, as_form, as_integer, choose, require, terms
from .merging import Description, Unmergeable, VariableSlot, filled, joined, kin, leaves, slot_for
from .snapshots import NOTHING, Resized
from .stretches import Axis, Stretch, padded, view


@dataclass(frozen=True)
class ItemLayout(Description):
    """Of the items: slots in tuples, inside lists of these lengths."""

    template: Any = NOTHING
    widths: tuple[int, ...] = ()
    is_shared: bool = False  # whether something else holds one of those lists

    def joined(self, other: "ItemLayout") -> "ItemLayout":
        if self.template is NOTHING or other.template is NOTHING:
            return other if self.template is NOTHING else self
        if self.widths != other.widths:
            raise Unmergeable("a list holds lists of different lengths")
        template = joined(self.template, other.template)
        return ItemLayout(template, self.widths, self.is_shared or other.is_shared)

    def slots(self) -> list[VariableSlot]:
        return [slot for slot, _ in leaves(self.template, NOTHING)]

    def inside(self) -> "ItemLayout":
        return replace(self, widths=self.widths[1:])


def layout_of(x: Any) -> ItemLayout:
    if type(x) in (Packed, list):
        inner = x.layout if type(x) is Packed else _common_layout(x)
        if inner.template is not NOTHING:
            return replace(inner, widths=(len(x), *inner.widths))
    elif slot_for(x) or (isinstance(x, tuple) and x and not any(layout_of(y).widths for y in x)):
        return ItemLayout(joined(NOTHING, x))
    raise Unsupported(f"it keeps a {type(x).__name__} in a list that it builds or indexes")


def _are_numbers(items: Iterable[Any]) -> bool:
    return set(map(type, items)) <= {int, float, bool, np.float64, np.int64}


def _common_layout(items: Sequence[Any]) -> ItemLayout:
    layout = ItemLayout()
    for x in dict(zip(map(type, items), items)).values() if _are_numbers(items) else items:
        layout = layout.joined(layout_of(x))
    return layout


class NeedsRoom(Resized):
    """A list must take items of this `layout`: `each` for every turn of the loops in `turns`."""

    def __init__(
        self, items: Any, layout: ItemLayout, each: int = 0, turns: Sequence[Any] = ()
    ) -> None:
        super().__init__(items)
        self.layout, self.each, self.turns = layout, each, list(turns)


def locked(x: Any) -> Any:
    """A list holds a copy of `x`, so neither may be written."""
    for twin in kin(x).values():
        lock(twin) if isinstance(twin, Tracer) else assumed().stays(twin)
    return x


def _columns(layout: ItemLayout, x: Any) -> list[Any]:
    """For each slot, what the item `x` has in it."""
    if not layout.widths:
        return [locked(part) for _, part in leaves(layout.template, x)]
    if type(x) is Packed:
        return [part[: len(x)] for part in x.arrays]
    parts: Any = [x] if _are_numbers(x) else zip(*(_columns(layout.inside(), y) for y in x))
    return [converted(array(list(part)), slot.dtype) for part, slot in zip(parts, layout.slots())]


def _handle(x: Array) -> Tracer:
    return x if isinstance(x, Tracer) else Tracer(None, x)


class Packed:
    """It has an array for each slot. The items of a list of lists are views of those arrays."""

    def __init__(self, layout: ItemLayout, arrays: Iterable[Array], length: Integer) -> None:
        self.layout, self.arrays, self.length = layout, tuple(map(_handle, arrays)), length
        assumed().has_lists = True
        self.parent: Packed | None = None  # the outermost list, if this is an item of one
        self.stands_for: Any = None  # a real list, which must be packed before any write

    @classmethod
    def of(cls, items: Sequence[Any]) -> "Packed":
        layout = _common_layout(items)
        whole = replace(layout, widths=(len(items), *layout.widths))
        return cls(layout, _columns(whole, items) if items else (), len(items))

    @property
    def capacity(self) -> int:
        return len(self.arrays[0]) if self.arrays else 0

    def reserve(self, layout: ItemLayout, more: int) -> None:
        self.layout, arrays = self.layout.joined(layout), []
        for slot, old in itertools.zip_longest(self.layout.slots(), self.arrays):
            rest = np.zeros((more, *self.layout.widths, *slot.shape), slot.dtype)
            if old is not None and is_locked(old):
                raise Unsupported("it changes a list that it has put in another")
            arrays.append(rest if old is None else np.concatenate([old, rest]))
        self.arrays = tuple(map(_handle, arrays))

    def require_like(self, first: Any) -> None:
        """For a variable that holds another list at `first`, and later this one."""
        if type(first) is list:
            raise Resized(first)
        if type(first) is Packed and first.layout.joined(self.layout) != first.layout:
            raise NeedsRoom(first, self.layout)

    def _prepare(self, layout: ItemLayout, is_growing: bool) -> None:
        root, trace = self.parent or self, open_body()
        if self.parent is not None:
            if is_growing or root.layout.is_shared:
                raise Unsupported("it changes an item of a list of lists, which others may hold")
            layout = replace(layout, widths=root.layout.widths)
        if root.stands_for is not None:
            raise NeedsRoom(root.stands_for, layout)
        fits = root.layout.joined(layout) == root.layout
        if trace is not None:
            each = is_growing * (1 + trace.gain_in_this_turn(terms(self.length)))
            if not fits or (each and not trace.has_room(self, each)):
                raise NeedsRoom(root, layout, each, trace.turns)
        elif self.parent is not None and not fits:
            raise Unsupported("it stores a float in a row of integers")
        elif is_growing and (is_live(self.length) or self.length == self.capacity):
            self.reserve(layout, 1 + self.capacity // 8)
        elif not fits:
            self.reserve(layout, 0)

    def _store(self, i: Integer, x: Any) -> None:
        for whole, part in zip(self.arrays, _columns(self.layout, x)):
            whole[i] = part

    def _position(self, i: Any) -> Integer:
        i = as_integer(i)
        if not self.arrays or is_live(self.length) or self.length != self.capacity:
            i = choose(i < 0, i + self.length, i)
            require(bool(self.arrays), i >= 0, i < self.length)
        return i

    def append(self, x: Any, is_new: bool = False) -> None:
        """`is_new` says that nothing else holds `x`, if it is a list."""
        layout = layout_of(x)
        is_shared = bool(layout.widths) and not (is_new and len(layout.widths) == 1)
        if is_shared and type(x) is list:
            raise Unsupported("it appends a list that it may change later")
        self._prepare(replace(layout, is_shared=is_shared), is_growing=True)
        self._store(self.length, x)
        self.length = self.length + 1
        for part in x.arrays if is_shared else ():
            locked(part)

    def extend(self, items: Iterable[Any]) -> None:
        for x in list(items):
            self.append(x)

    def __iadd__(self, items: Any) -> Any:
        self.extend(items)
        return self

    def pop(self, i: int = -1) -> Any:
        if type(i) is not int or i != -1 or self.layout.widths or self.parent is not None:
            raise Unsupported("it takes an item out of a list, other than a number at its end")
        last, self.length = self[-1], self.length - 1
        return last

    def __setitem__(self, i: Any, x: Any) -> None:
        if type(i) is slice or self.layout.widths or layout_of(x).widths:
            raise Unsupported("it replaces a slice or a row of a list that it indexes")
        self._prepare(layout_of(x), is_growing=False)
        self._store(self._position(i), x)

    def __getitem__(self, i: Any) -> Any:
        if type(i) is slice:
            return self._slice(i)
        i = self._position(i)
        parts = iter([whole[i] for whole in self.arrays])
        if self.layout.widths:
            row = Packed(self.layout.inside(), parts, self.layout.widths[0])
            row.parent = self.parent or self
            return row
        return filled(self.layout.template, lambda slot: _as_item(next(parts), slot))

    def _slice(self, part: slice) -> "Packed":
        trace, layout = open_body(), replace(self.layout, is_shared=bool(self.layout.widths))
        for whole in self.arrays if self.layout.widths else ():
            locked(whole)
        if trace is not None and any(map(is_live, (part.start, part.stop, self.length))):
            found = [view(trace, view(trace, x, slice(self.length)), part) for x in self.arrays]
            return Packed(layout, map(padded, found), found[0].shape[0] if found else 0)
        arrays = [np.copy(whole[: len(self)][part]) for whole in self.arrays]
        return Packed(layout, arrays, len(range(len(self))[part]))

    def copy(self) -> "Packed":
        return self[:]

    def reverse(self) -> None:
        if self.layout.widths or self.parent is not None or any(map(is_locked, self.arrays)):
            raise Unsupported("it reverses a list of lists")
        self.arrays = self[::-1].arrays

    def whole(self) -> Any:
        """As `np.array` gives it."""
        if len(self.arrays) != 1 or type(self.layout.template) is not VariableSlot:
            if any(type(slot) is not VariableSlot for slot in self.layout.template if self.arrays):
                raise Unsupported("it makes an array of a list of nested tuples")
            columns = [x[: len(self)] for x in self.arrays]
            return np.stack(columns, 1 + len(self.layout.widths)) if columns else np.zeros(0)
        if (trace := open_body()) is not None and is_live(self.length):
            first = detached(self.arrays[0])
            first = first if isinstance(first, Tracer) else trace.constant(first)
            axes = [Axis(self.length, self.capacity), *(Axis(n, n) for n in first.shape[1:])]
            return Stretch(trace, axes, first, tuple)
        return np.copy(self.arrays[0][: len(self)]) if len(self) else np.zeros(0)

    def unpacked(self) -> list[Any]:
        return [x.unpacked() if type(x) is Packed else x for x in self]

    def __len__(self) -> int:
        return operator.index(self.length)

    def __bool__(self) -> bool:
        return bool(self.length > 0)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in itertools.takewhile(lambda i: i < len(self), itertools.count()))

    def __add__(self, other: Any) -> Any:
        return _chained(self, other)

    def __radd__(self, other: Any) -> Any:
        return _chained(other, self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return getattr(ufunc, method)(*map(as_whole, inputs), **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if not any(type(x) is Packed for x in args):
            args = [list(map(as_whole, x)) if type(x) in (list, tuple) else x for x in args]
        return function(*map(as_whole, args), **{key: as_whole(x) for key, x in kwargs.items()})

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported("a list that it builds goes to a function that needs a real one")

    __eq__ = __repr__ = __reduce_ex__ = __array__


def length_of(x: Any) -> Integer:
    """As `len` gives it, but traced if it is."""
    return x.length if type(x) is Packed else x.shape[0] if type(x) is Stretch else len(x)


def as_whole(x: Any) -> Any:
    return x.whole() if type(x) is Packed else x


def _as_item(x: Any, slot: VariableSlot) -> Any:
    if slot.form is np.ndarray:
        return locked(_handle(detached(x)))
    return as_form(x, slot.example())


def _chained(a: Any, b: Any) -> Any:
    if not {type(a), type(b)} <= {list, Packed}:
        return NotImplemented
    a, b = (Packed.of(x) if type(x) is list else x for x in (a, b))
    if a.layout.widths or b.layout.widths:
        raise Unsupported("it joins lists of lists")
    parts = itertools.zip_longest(*([part[: len(x)] for part in x.arrays] for x in (a, b)))
    arrays = [np.concatenate([part for part in pair if part is not None]) for pair in parts]
    return Packed(a.layout.joined(b.layout), arrays, len(a) + len(b))


def _flat(items: Sequence[Any]) -> list[Any]:
    if not any(issubclass(kind, list | tuple) for kind in set(map(type, items))):
        return [*items, None]
    return [x for y in items for x in (_flat(y) if isinstance(y, list | tuple) else [y])]


def table_of(trace: BodyTrace, items: Sequence[Any]) -> Packed:
    """For reading a real list at a traced index. It is built before the loop if it can be."""
    flat, (known, table) = _flat(items), trace.tables.get(id(items), ([], NOTHING))
    if len(flat) == len(known) and all(map(operator.is_, flat, known)):
        return table
    is_fixed = all(
        type(x) is not Packed and (not is_live(x) or x.link in trace.root.own)
        for x in flat
        if type(x) not in (int, float)
    )
    with trace.inside(trace.root if is_fixed else trace.scope):
        table = Packed.of(items)
    table.stands_for = items if table.layout.widths else None
    if is_fixed:
        trace.tables[id(items)] = flat, table
    return table
