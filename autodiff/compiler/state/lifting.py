"""Making inputs of values that lie in the user's objects, for the time of one recording."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ...core import members
from ...core.members import Key, Members
from ...core.snapshots import is_frozen
from ...core.tracer import Tracer, current
from ..recorder import NUMBERS, NumberTracer, is_dynamic
from . import exclusion
from .changes import Plan, is_number
from .draws import Stream, generator_of
from .holders import Holder, differences, store
from .logs import Log, is_appended_to


class Lifted(NamedTuple):
    number: int  # negative, to differ from those of the arguments
    real: Any
    stand_in: Any


class Lifting:
    """Stand-ins act as the real values until a recorder takes them, and in other threads."""

    def __init__(self, plan: Plan, pinned: Collection[int], args: Any, kwargs: Any) -> None:
        self.plan, self._pinned = plan, pinned
        self.changing: set[int] = set()  # the numbers of those that the call changes
        self.logs: dict[int, Log] = {}  # by the id of the list
        self.lifted: dict[int, Lifted] = {}  # by the id of the stand-in
        self._shared: dict[int, Any] = {}  # stand-ins, by the id of what has an identity
        self.streams: dict[int, Stream] = {}  # by the id of the generator
        self._count = 0
        self._arguments = args, kwargs
        self.contents: list[tuple[Holder, Members, Members]] = []  # plain, and with stand-ins

    @contextmanager
    def installed(self) -> Iterator[None]:
        with exclusion.alone():
            try:
                self._install()
                yield
            finally:
                self.uninstall()

    def uninstall(self) -> None:
        """This also takes back what the traced run has stored and drawn."""
        while self.contents:
            holder, plain, _ = self.contents[-1]
            holder.restore(plain)
            self.contents.pop()
        for stream in self.streams.values():
            if stream.position is not stream.start:
                stream.start.restore()
        for position in self.plan.changes.starts if self.plan.changes.ends else ():
            position.restore()

    def _install(self) -> None:
        changes = self.plan.changes
        contents = [(holder, holder.contents()) for holder in changes.holders]
        for holder, plain in contents:
            after = changes.after.get(id(holder.value))
            if after is not None and is_appended_to(holder.value, plain, after):
                self.plan.variation.logs.add(id(holder.value))
                self.logs[id(holder.value)] = self._shared[id(holder.value)] = Log(holder.value)
            elif after is None and self._may_be_unread(holder.value):
                log = Log(holder.value, self.plan.growing)
                self.logs[id(holder.value)] = self._shared[id(holder.value)] = log
        contents = [pair for pair in contents if id(pair[0].value) not in self.logs]
        for holder, plain in contents:
            self._choose_arrays(holder, holder.value, plain)
        for holder, plain in contents:
            after = changes.after.get(id(holder.value), plain)
            changed = set(differences(plain, after))
            lifted = {
                k: self._for(holder, holder.value, k, x, k in changed) for k, x in plain.items()
            }
            self.contents.append((holder, plain, lifted))
            for key in differences(plain, lifted):
                store(holder.value, key, lifted[key])
        args, kwargs = self._arguments
        self.args = tuple(map(self._for_argument, args))
        self.kwargs = {name: self._for_argument(x) for name, x in kwargs.items()}

    def _may_be_unread(self, x: Any) -> bool:
        """Such as the list of validation losses beside the one that the call appends to."""
        plan = self.plan
        if not (plan.keeps_state and type(x) is list and id(x) in plan.growing):
            return False
        return id(x) not in plan.opened or (not plan.maps_objects and all(map(is_number, x)))

    def _choose_arrays(self, holder: Holder, owner: Any, contents: Members) -> None:
        plan = self.plan
        takes_all = plan.keeps_state or self._is_opened(holder.value)
        for key, x in () if holder.is_librarys else contents.items():
            if members.is_tuple(x):
                self._choose_arrays(holder, x, members.members_of(x))
            elif is_dynamic(x) and not np.isscalar(x) and id(x) not in self._shared:
                varies = holder.is_in_object and (type(owner), key) in plan.variation.roles
                # A constant is worth more as one, unless a draw may pick from it.
                if (takes_all or varies) and (plan.changes.ends or not is_frozen(x)):
                    self._shared[id(x)] = self._lift(x, Tracer(None, x), id(x) in plan.written)

    def _lift(self, x: Any, stand_in: Any, is_changing: bool) -> Any:
        self._count += 1
        if -self._count in self._pinned:
            return x
        self.lifted[id(stand_in)] = Lifted(-self._count, x, stand_in)
        self.changing.update([-self._count] * is_changing)
        return stand_in

    def _for(self, holder: Holder, owner: Any, key: Key, x: Any, is_changed: bool) -> Any:
        """What takes the place of `x`, which `owner` has under `key`."""
        if members.is_tuple(x):
            return members.mapped_tuple(x, lambda k, y: self._for(holder, x, k, y, False))
        if not is_number(x):
            found = self._for_object(x)
            if is_changed and id(found) in self.lifted:
                self.changing.add(self.lifted[id(found)].number)
            return found
        plan, role, is_whole = self.plan, (type(owner), key), type(x) is int
        plan.variation.roles.update([role] * is_changed)
        may_vary = plan.keeps_state or (holder.is_in_object and not is_whole)
        is_parameter = self._is_opened(holder.value) and not is_whole
        if holder.is_librarys or not (is_parameter or (may_vary and role in plan.variation.roles)):
            return x
        return self._lift(x, (NumberTracer if type(x) in NUMBERS else Tracer)(None, x), is_changed)

    def _for_argument(self, x: Any) -> Any:
        if members.is_tuple(x):
            return members.mapped_tuple(x, lambda _, item: self._for_argument(item))
        return self._for_object(x)

    def _for_object(self, x: Any) -> Any:
        if id(x) not in self._shared and (generator := generator_of(x)) is not None:
            if id(generator) not in self.streams:
                self.streams[id(generator)] = Stream(generator)
            self._shared[id(x)] = self._lift(x, self.streams[id(generator)].stand_in(x), True)
        return self._shared.get(id(x), x)

    def _is_opened(self, x: Any) -> bool:
        return id(x) in self.plan.opened and id(x) not in self.plan.copied

    def stored(self) -> Members:
        """What stands now in each place that the call changes."""
        holders = [x for x, _, _ in self.contents if id(x.value) in self.plan.changes.after]
        found: Members = {(id(x.value), k): y for x in holders for k, y in x.contents().items()}
        found |= {(n, i): x for n, log in self.logs.items() for i, x in enumerate(log.appended)}
        arrays = (x.stand_in for x in self.lifted.values() if id(x.real) in self.plan.written)
        return found | {id(x): current(x).link for x in arrays}

    def is_changed(self, x: Any) -> bool:
        """Whether it must be the caller's own object, and no copy."""
        return id(x) in self.plan.changes.after or self._is_opened(x)
