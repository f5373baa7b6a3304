"""What a real call changes in its holders and generators, and what changes between calls."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

import numpy as np

from ...core.members import Key, Members, is_tuple, members_of
from ...core.trace import state
from ..purity.guards import Ref
from ..purity.survey import Survey
from .draws import FAMILIES, Position
from .holders import differences, holders_in

Role = tuple[type, Key]  # the kind of a holder and a key, which outlast the holder itself

_MOST_NUMBERS = 256  # in one holder. With more, it is data


class Changes:
    """Made before a call, and `noted` after it. The two dicts are by the id of a holder's value."""

    def __init__(self, survey: Survey, arguments: Iterable[Any]) -> None:
        self.holders = holders_in(survey, arguments)
        self.before = {id(x.value): x.contents() for x in self.holders if not x.is_librarys}
        self.after: dict[int, Members] = {}  # of those that have changed
        reached = [ref.value for ref in survey.seen.values()]
        if survey.has_packages:  # whose code reaches more as it runs
            reached += [*arguments, *(x for some in self.before.values() for x in some.values())]
        generators = {id(x): x for x in reached if type(x) in FAMILIES}
        self.starts = list(map(Position, generators.values()))
        self.ends: list[Position] = []  # of those that have moved

    def arrays(self) -> list[Any]:
        found = (x for contents in self.before.values() for x in contents.values())
        return [x for x in found if type(x) is np.ndarray and not x.dtype.hasobject]

    def note_draws(self) -> None:
        self.ends = [Position(x.generator) for x in self.starts if not x.is_present()]

    def note_stores(self) -> None:
        for holder in self.holders:
            old = self.before.get(id(holder.value))
            if old is not None and differences(old, new := holder.contents()):
                self.after[id(holder.value)] = new

    def __bool__(self) -> bool:
        return bool(self.after or self.ends)

    def undo(self) -> None:
        self._restore(self.before, self.starts if self.ends else [])

    def redo(self) -> None:
        self._restore(self.after, self.ends)

    def _restore(self, contents: dict[int, Members], positions: list[Position]) -> None:
        for holder in self.holders:
            if id(holder.value) in self.after:
                holder.restore(contents[id(holder.value)])
        for position in positions:
            position.restore()


def is_number(x: Any) -> bool:
    is_scalar = isinstance(x, np.generic) and x.dtype.kind in "biufc"
    return is_scalar or type(x) in (float, complex) or (type(x) is int and abs(x) < 2**62)


def _places(holder: Any, contents: Members) -> Iterator[tuple[Role, Any]]:
    for key, x in contents.items():
        if is_tuple(x):
            yield from _places(x, members_of(x))
        elif type(x) is np.ndarray or (is_number(x) and len(contents) <= _MOST_NUMBERS):
            yield (type(holder), key), x


class Variation:
    """What one function's earlier attempts have shown, so that its next recording lasts longer."""

    def __init__(self) -> None:
        self.roles: set[Role] = set()  # in which values have differed
        self.logs: set[int] = set()  # the ids of lists that have grown
        self._lengths: dict[int, int] = {}
        self._marks: dict[Role, list[tuple[Any, Any]]] = {}

    def compare(self, changes: Changes, survey: Survey) -> None:
        """Before a call."""
        guarded = {id(ref.value) for ref in survey.arrays}
        marks: dict[Role, list[tuple[Any, Any]]] = {}
        for holder in changes.holders:
            for role, x in _places(holder.value, changes.before.get(id(holder.value), {})):
                if type(x) is not np.ndarray:
                    marks.setdefault(role, []).append((type(x), repr(x)))
                elif holder.is_in_object and id(x) in guarded:
                    marks.setdefault(role, []).append((x.shape, zlib.crc32(x.tobytes())))
        for role, found in marks.items():
            pairs = zip(found, self._marks.get(role, ()))
            if any(form == old[0] and value != old[1] for (form, value), old in pairs):
                self.roles.add(role)
        lengths = {id(x.value): len(x.value) for x in changes.holders if type(x.value) is list}
        self.logs = {
            n
            for n, length in lengths.items()
            if n in self.logs or length > self._lengths.get(n, length)
        }
        self._marks, self._lengths = marks, lengths


def _maps_objects(ref: Ref) -> bool:
    return type(ref.value) is FunctionType and ref.value.__module__ == "autodiff.tree"


class Plan:
    """What is known of a call before it is recorded."""

    def __init__(self, survey: Survey, arguments: list[Any], variation: Variation) -> None:
        self.changes, self.variation = Changes(survey, arguments), variation
        self.written: set[int] = set()  # the ids of the captured arrays that it writes to
        self.opened: set[int] = set()  # those of the holders that a transform takes apart
        self.copied: set[int] = set()  # and of the arguments' containers that a recording copies
        self.is_rehearsed = False
        self.follows_conversions, self.has_converted = True, False  # to Python's integers
        # Python's floats are first recorded as NumPy's, which fuse with their neighbours.
        self.keeps_floats_weak = self.has_floats = False
        self.may_write = False  # to a captured array, although this call has left each as it was
        self.maps_objects = any(map(_maps_objects, survey.seen.values()))
        variation.compare(self.changes, survey)
        self.growing = set(variation.logs)  # lists that it is taken not to read, until it does

    @property
    def keeps_state(self) -> bool:
        return bool(self.changes or self.written or self.may_write)

    def version(self) -> tuple[int, int]:
        """If a traced run changes it, the recording starts over."""
        return len(self.opened), len(self.growing)

    def revise(self) -> bool:
        """After a traced run has failed: whether another way is left to try."""
        if self.has_floats and not self.keeps_floats_weak:
            self.keeps_floats_weak = True
        elif self.growing & self.opened:  # perhaps it returns their gradient
            self.growing -= self.opened
        elif self.has_converted:  # perhaps for code that takes only a real integer
            self.follows_conversions = self.has_converted = False
        else:
            return False
        return True

    def needs_lifting(self) -> bool:
        return bool(self.keeps_state or self.opened or self.changes.starts or self.variation.roles)

    @contextmanager
    def noting_opened(self, originals: dict[int, int] | None = None) -> Iterator[None]:
        """`originals` gives the id of the holder behind that of a copy."""
        before, opened = state.opened, list[Any]()
        try:
            state.opened = opened
            yield
        finally:
            state.opened = before
            ids = {(originals or {}).get(id(x), id(x)) for x in opened}
            self.opened |= ids & self.changes.before.keys()
