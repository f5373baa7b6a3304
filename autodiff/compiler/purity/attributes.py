"""Which attributes of the reached objects a call may read, so that each is guarded once."""

import collections
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from ...cpython.mentions import Site

Reader = Callable[[str, Site | None], None]

EVERY = "<every attribute>"
ABSENT = "<an attribute that it lacks>"  # for a guard on which attributes there are
TYPE_TEST = "<a test of its type>"


def owner_key(x: Any) -> int:
    """The instances of one class share theirs, since a transform may read a copy of one."""
    return id(x) if issubclass(type(x), type | ModuleType | FunctionType) else ~id(type(x))


class _Exposed(NamedTuple):
    unread: dict[str, None]
    read: Reader


class Attributes:
    """A name that is `named` is read on every object, and one that is `observed` on its owner."""

    def __init__(self) -> None:
        self.due: collections.deque[tuple[Reader, str, Site | None]] = collections.deque()
        self._named: dict[str, Site | None] = {}
        self._observed: dict[int, dict[str, Site]] = collections.defaultdict(dict)
        self._by_name: dict[str, list[_Exposed]] = collections.defaultdict(list)
        self._by_owner: dict[int, list[_Exposed]] = collections.defaultdict(list)
        self._wholes: list[_Exposed] = []

    def expose(self, owner: Any, names: Iterable[str], read: Reader, whole: bool = True) -> None:
        """Code that computes names may read any if `whole`, and else those that it has as text."""
        exposed = _Exposed(dict.fromkeys(names), read)
        observed = self._observed.get(key := owner_key(owner), {})
        reflects = whole and EVERY in self._named
        for name in list(exposed.unread):
            if reflects or name in self._named:
                self._take(exposed, name, self._named.get(name))
            elif site := observed.get(name) or observed.get(EVERY):
                self._take(exposed, name, site)
            else:
                self._by_name[name].append(exposed)
        if exposed.unread:
            self._by_owner[key].append(exposed)
            self._wholes += [exposed] * whole

    def name(self, name: str, site: Site | None) -> None:
        if name in self._named:
            return
        self._named[name] = site
        for exposed in self._by_name.pop(name, ()):
            self._take(exposed, name, site)
        for exposed in self._wholes if name == EVERY else ():
            self._take_all(exposed, None)

    def observe(self, owner: int, name: str, site: Site) -> None:
        self._observed[owner].setdefault(name, site)
        self._observed[owner].setdefault(ABSENT, site)
        for exposed in self._by_owner.get(owner, ()):
            self._take(exposed, ABSENT, site)
            if name == EVERY:
                self._take_all(exposed, site)
            self._take(exposed, name, site)

    def _take(self, exposed: _Exposed, name: str, site: Site | None) -> None:
        if name in exposed.unread:
            del exposed.unread[name]
            self.due.append((exposed.read, name, site))

    def _take_all(self, exposed: _Exposed, site: Site | None) -> None:
        for name in list(exposed.unread):
            self._take(exposed, name, site)
