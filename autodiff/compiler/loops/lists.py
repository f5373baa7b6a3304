"""A list to which a captured loop appends, as an array and a length."""

import operator
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from gradients.arrays import Array

from ...codegen.loops.steps import Unsupported
from ...core.tracer import Tracer, detached
from ...storage import is_scalar
from ...storage.twins import entangle
from .merging import Slot, joined, kin, slot_for


class NeedsRoom(BaseException):
    """The loop must be traced again, once `collected` has room for items like `slot`."""

    def __init__(self, collected: "Collected", slot: Slot, turns: int) -> None:
        self.collected, self.slot, self.turns = collected, slot, turns


class Collected:
    """It holds copies of its items, so neither they nor the originals may be written."""

    def __init__(self, items: list[Any], turns: list[int | None]) -> None:
        self._first, self._length = items, len(items)
        self._turns = lambda: turns  # those of the loops that are being traced
        self._slot: Slot | None = None
        self._array: Any = None
        self._lock = np.empty(0)  # a twin that cannot be written

    def reserve(self, slot: Slot, count: int) -> None:
        for x in self._first:
            slot = joined(slot, _slot_of(x))
        self._slot, size = slot, len(self._first) + count
        self._array = Tracer(None, np.zeros((size, *slot.shape), slot.dtype))
        for i, x in enumerate(self._first):
            self._store(i, x)

    def _store(self, i: Any, x: Any) -> None:
        for twin in kin(x).values():
            if not isinstance(twin, Tracer):
                continue
            entangle(twin, [self._lock])
        self._array[i] = x

    def append(self, x: Any) -> None:
        slot, turns = _slot_of(x), self._turns()
        if not turns or None in turns:
            raise Unsupported("it appends to a list for a number of turns that is not known")
        if self._slot is None or joined(self._slot, slot) != self._slot:
            slot = slot if self._slot is None else joined(self._slot, slot)
            raise NeedsRoom(self, slot, int(np.prod(turns)))  # type: ignore[arg-type]
        self._store(self._length, x)
        self._length = self._length + 1

    def whole(self) -> Array:
        return np.array(self._first) if self._array is None else np.copy(self._array[: len(self)])

    def __len__(self) -> int:
        return operator.index(self._length)

    def __getitem__(self, i: Any) -> Any:
        if self._array is None:
            return self._first[i]
        if type(i) is slice:
            return [self[k] for k in range(len(self))[i]]
        i = i + self._length if i < 0 else i
        if not 0 <= i < self._length:
            raise IndexError("list index out of range")
        if not is_scalar(item := detached(self._array[i])):
            entangle(item, [self._lock])
        return item

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported("the list that it builds goes to a function that needs a real one")

    __eq__ = __repr__ = __array__


def _slot_of(x: Any) -> Slot:
    if (slot := slot_for(x)) is None:
        raise Unsupported(f"it appends a {type(x).__name__} to a list")
    return slot
