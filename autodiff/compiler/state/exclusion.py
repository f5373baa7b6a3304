"""While one thread has put traced values in the user's objects, no other may survey or rehearse."""

import collections
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_PATIENCE = 5.0  # seconds. A rehearsal may itself be waiting for this thread
_LONGEST_RECORDING = 600.0


class _Room:
    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.guests: collections.Counter[int] = collections.Counter()
        self.owner: int | None = None


_room = _Room()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Room.__init__(_room))


@contextmanager
def shared() -> Iterator[None]:
    me = threading.get_ident()
    before = _room.guests[me]
    try:
        with _room.changed:
            _room.changed.wait_for(lambda: _room.owner in (None, me), _LONGEST_RECORDING)
            _room.guests[me] = before + 1
        yield
    finally:
        with _room.changed:
            _room.guests[me] = before
            _room.guests += collections.Counter()  # drops the zeros
            _room.changed.notify_all()


@contextmanager
def alone() -> Iterator[None]:
    me = threading.get_ident()
    before = _room.guests[me]
    try:
        with _room.changed:
            del _room.guests[me]
            _room.changed.notify_all()
            _room.changed.wait_for(lambda: _room.owner is None and not _room.guests, _PATIENCE)
            _room.changed.wait_for(lambda: _room.owner in (None, me), _LONGEST_RECORDING)
            _room.owner = me
        yield
    finally:
        with _room.changed:
            _room.owner = None if _room.owner == me else _room.owner
            _room.guests += collections.Counter({me: before})
            _room.changed.notify_all()
