"""Putting a `Packed` in the place of a list that a loop changes, for as long as that is safe."""

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

from ...codegen.loops.steps import Unsupported
from ...core.ownership import Box
from ...cpython.references import is_sole
from .assumptions import assumed
from .body import BodyTrace
from .lists import NeedsRoom, Packed
from .snapshots import Resized, Snapshot

SHORT_LIST = 24  # it becomes a real list again after a loop
_USUAL_APPENDS = 2**12  # where the number of turns is not known
_USUAL_INNER_APPENDS = 2**7  # likewise, for a list that another loop's turn has made
_MOST_ENTRIES = 2**28
_MOST_ATTEMPTS = 64


class Packer:
    """`rooms` says, by id, how many loops lie outside a list and how many items it may gain."""

    def __init__(self, roots: Sequence[Any], trace: BodyTrace | None) -> None:
        self._roots, self._trace = roots, trace
        self._depth = len(trace.turns) if trace else 0
        self._swaps: list[tuple[Box, Packed]] = []
        self.rooms: dict[int, tuple[int, int]] = trace.rooms if trace else {}
        self._reserved: list[Packed] = []

    def run(self, code: Callable[[Snapshot], None]) -> None:
        """It packs the lists that `code` needs, unless the code around it can reach them too."""
        try:
            self._attempt(code)
        finally:
            for packed in self._reserved:
                self.rooms.pop(id(packed), None)

    def finish(self) -> None:
        """A list that has other holders must be brought up to date."""
        for box, packed in self._swaps:
            _require_own_rows(cast(list[Any], box.held))
            size = packed.capacity * math.prod(packed.layout.widths)
            is_short = self._trace is None and size <= SHORT_LIST and type(packed.length) is int
            if is_short or not is_sole(box, "held"):
                box.held[:] = packed.unpacked()
                self._replace(packed, box.held)

    def _attempt(self, code: Callable[[Snapshot], None]) -> None:
        first = before = Snapshot(self._roots, self._trace)
        for _ in range(_MOST_ATTEMPTS):
            try:
                return code(before)
            except Resized as need:
                outer = self._trace.snapshots if self._trace else ()
                if id(need.items) not in before.seen or any(
                    id(need.items) in x.seen for x in outer
                ):
                    first.restore()
                    raise
                before.restore()
                try:
                    self._provide(need)
                except Unsupported:
                    first.restore()
                    raise
            except BaseException:
                if before is not first:
                    first.restore()
                raise
            before = Snapshot(self._roots, self._trace)
        first.restore()
        raise Unsupported("its lists do not settle")

    def _provide(self, need: Resized) -> None:
        packed = need.items
        if type(packed) is not Packed:
            if type(packed) is not list:
                raise Unsupported(f"it changes the length of a {type(packed).__name__}")
            if self._trace is not None:
                self._trace.tables.pop(id(packed), None)
            self._swaps.append((Box(packed), packed := Packed.of(packed)))
            self._replace(need.items, packed)
        if type(need) is NeedsRoom:
            turns = need.turns[self._depth :]
            _, old = self.rooms.get(id(packed), (0, 0))
            room = max(old, need.each * math.prod(n or 1 for n in turns))
            packed.reserve(need.layout, self._capacity(room - old, turns))
            if sum(x.size for x in packed.arrays) > _MOST_ENTRIES:
                raise Unsupported("a list in it may grow too long")
            self.rooms[id(packed)] = self._depth, room
            self._reserved.append(packed)

    def _capacity(self, room: int, turns: Sequence[int | None]) -> int:
        if room and None in turns:
            return assumed().size(
                max(_USUAL_INNER_APPENDS if self._trace else _USUAL_APPENDS, room)
            )
        return assumed().size(room, factor=3) if room else 0

    def _replace(self, old: Any, new: Any) -> None:
        for place in Snapshot(self._roots, self._trace).places_of(old):
            place.set(new)
        if id(old) in Snapshot(self._roots, self._trace).seen:
            raise Unsupported("it changes a list that a tuple or a bound method holds")


def _require_own_rows(items: list[Any]) -> None:
    """A row that has been packed must have no other holder, through which it could change."""
    for i in range(len(items) if items and type(items[0]) in (list, Packed) else 0):
        box, items[i] = Box(items[i]), None
        is_own, items[i] = is_sole(box, "held"), box.held
        if not is_own:
            raise Unsupported("it changes a list of lists whose rows have other holders")
        if type(box.held) is list:
            _require_own_rows(box.held)
