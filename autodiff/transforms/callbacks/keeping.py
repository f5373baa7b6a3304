"""What a run on plain numbers stores, as a cache does, would later pass for a constant.

So a place that it has filled is emptied again, for traced code to fill. Any other number that it
leaves behind may be read, but refuses to be differentiated.
"""

import contextlib
import functools
import itertools
import operator
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Sequence
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from gradients.arrays import Array

from ...core import members
from ...core.errors import TracingError
from ...core.trace import Trace, state
from ...core.tracer import Tracer, detached, is_differentiated
from ...cpython.caches import CACHE_TYPE, keys_and_results, result_table
from ...frontend.standins.reach import MOST_ITEMS, Reach, contents
from ..underivable import underivable

_ABSENT: Any = object()
_MOST_IDLE = 32  # traced fillings that give constants, after which a holder is taken to hold such


def differentiated_in(roots: Sequence[Any]) -> list[Tracer]:
    return list(filter(is_differentiated, Reach().search(roots).tracers()))


def require_followed(name: str, unfollowed: Collection[Trace]) -> None:
    """The traces remember the error, since a thread's may go unheard."""
    if unfollowed:
        error = TracingError(
            f"{name} is given differentiated values in a thread that does not follow them.",
            "call it in the thread that takes the derivative, or in a task of a "
            "ThreadPoolExecutor that shares no queue or event. Leave ad.standing_in on.",
        )
        for trace in unfollowed:
            trace.refusals += (error,)
        raise error


def _read(holder: Any) -> dict[Any, Any]:
    """Of a long container only the end."""
    kind = type(holder)
    if kind is CellType:
        return {"": contents(holder)}
    if kind is CACHE_TYPE:
        return dict(zip(*keys_and_results(holder)))
    if issubclass(kind, dict):
        return dict(itertools.islice(reversed(dict.items(holder)), MOST_ITEMS))
    if issubclass(kind, list | deque):
        return dict(zip(range(len(holder))[::-1][:MOST_ITEMS], reversed(holder)))
    return dict(vars(holder)) if issubclass(kind, type) else members.members_of(holder)


def _write(holder: Any, key: Any, value: Any) -> None:
    kind, removes = type(holder), value is _ABSENT
    if kind is CellType:
        holder.cell_contents = value
    elif kind is CACHE_TYPE:
        holder.cache_clear()  # which is all that a bounded one allows
    elif issubclass(kind, type):
        delattr(holder, key) if removes else setattr(holder, key, value)
    else:
        members.remove(holder, key) if removes else members.put(holder, key, value)


class _Change(NamedTuple):
    holder: Any
    key: Any
    old: Any
    new: Any

    @property
    def is_filling(self) -> bool:
        """Of an empty place, or of a flag that may say so."""
        is_new_key = self.old is _ABSENT and type(self.holder) not in (list, deque)
        return is_new_key or self.old is None or type(self.old) is bool

    def present(self) -> Any:
        holder = self.holder
        return (holder if type(holder) is dict else _read(holder)).get(self.key, _ABSENT)


class _Holder:
    """A container as it was. Of a module's variables only those count that the code `names`."""

    def __init__(self, holder: Any, names: Sequence[str] | None = None) -> None:
        table = result_table(holder) if type(holder) is CACHE_TYPE else None
        self.holder, self._names = holder if table is None else table, names
        self._before = self._read()
        self._empty = [key for key, x in self._before.items() if x is None or type(x) is bool]

    def _read(self) -> dict[Any, Any]:
        if self._names is None:
            return _read(self.holder)
        return {name: self.holder[name] for name in self._names if name in self.holder}

    def gauges(self) -> list[Callable[[], Any]]:
        """Quick functions, of which some changes its result when a place is filled."""
        x, empty = self.holder, self._empty
        if type(x) is CACHE_TYPE:
            return [lambda: x.cache_info().misses]
        if isinstance(x, dict):
            return [x.__len__] + [lambda: [*map(id, map(x.get, empty))]] * bool(empty)
        may_grow = not isinstance(x, list | deque | CellType)
        gauge = lambda: (may_grow and len(_read(x)), *map(id, map(_read(x).get, empty)))
        return [gauge] * bool(empty or (may_grow and not isinstance(x, type)))

    def changes(self) -> Iterator[_Change]:
        for key, new in self._read().items():
            if new is not (old := self._before.get(key, _ABSENT)):
                yield _Change(self.holder, key, old, new)


class Keeping:
    """Watches the places that `roots` can reach. Code between `begin` and `end` runs plainly."""

    def __init__(self, *roots: Any) -> None:
        self._roots, self._idle = roots, Counter[int]()
        self._suspects: list[_Change] = []
        self._first = Reach().search(roots)
        self._causes = [detached(x) for x in self._first.tracers() if is_differentiated(x)]
        self._reach: Reach | None = None

    def begin(self) -> None:
        self._reach = reach = Reach().search(self._roots) if self._reach else self._first
        others = (*reach.attributes, *reach.cells, *reach.containers, *reach.others)
        found = [*itertools.starmap(_Holder, reach.globals), *map(_Holder, others)]
        self._holders = [x for x in found if self._idle[id(x.holder)] < _MOST_IDLE]
        self._gauges = [gauge for x in self._holders for gauge in x.gauges()]
        self._seen = [*map(operator.call, self._gauges)]

    def has_filled(self) -> bool:
        """Quick enough to ask after every call."""
        return [*map(operator.call, self._gauges)] != self._seen

    def end(self) -> list[_Change]:
        """The places that have been filled since `begin`."""
        found = {(id(x.holder), x.key): x for each in self._holders for x in each.changes()}
        self._suspects += found.values()
        return [change for change in found.values() if change.is_filling]

    def refill(self, run: Callable[[], Any]) -> None:
        """`end`, and then let the traced `run` fill those places instead."""
        fillings = self.end()
        if not fillings:
            return
        for holder, key, old, _ in fillings:
            _write(holder, key, old)
        refusals, has_run = {trace: trace.refusals for trace in state.open}, False
        with contextlib.suppress(Exception), np.errstate(all="ignore"):
            run()
            has_run = True
        for trace, before in refusals.items():
            trace.refusals = before
        again = {id(x) for x in fillings if x.present() is not x.old}
        is_idle = has_run and not differentiated_in([x.present() for x in fillings])
        self._idle.update({id(x.holder) for x in fillings if is_idle})
        for change in fillings:
            owner = self._owner_of_cache(change)
            if id(change) not in again and not (owner and differentiated_in(owner)):
                _write(change.holder, change.key, change.new)
            if id(change) in again or owner:
                self._suspects = [x for x in self._suspects if x is not change]

    def _owner_of_cache(self, change: _Change) -> list[Any]:
        """What `functools` has computed the value from, if it was that."""
        for x in (self._reach or self._first).met.values():
            layout = members.layouts[type(x)]
            if type(x) is CACHE_TYPE and (x is change.holder or result_table(x) is change.holder):
                return [
                    x.__wrapped__,
                    list(change.key) if isinstance(change.key, list) else change.key,
                ]
            if layout and change.key in layout.cached and vars(x) is change.holder:
                return [x]
        return []

    def _members_if_new(self, x: Any) -> members.Members:
        return {} if id(x) in self._first.met else members.members_of(x)

    def mark(self) -> None:
        """The numbers that are still where a plain run has stored them."""
        cause = functools.cache(lambda: sum(map(np.sum, self._causes)))
        for change in self._suspects if self._causes else ():
            if change.present() is change.new and id(change.new) not in self._first.met:
                swap = functools.partial(_marked, cause)
                (new,) = members.substitute([change.new], swap, self._members_if_new)
                if new is not change.new:
                    _write(change.holder, change.key, new)


def _marked(cause: Callable[[], Array], x: Any) -> Any:
    if type(x) not in (float, complex, np.ndarray) and not isinstance(x, np.inexact):
        return x
    return underivable(
        np.float64(x) if type(x) is float else x,
        cause(),
        "The result depends on a number that a solver's function has stored, while it ran on plain "
        "numbers without derivatives.",
        "compute it outside the solver's call, or pass it through ad.stop_gradient.",
    )
