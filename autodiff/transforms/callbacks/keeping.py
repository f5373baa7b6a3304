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
from types import BuiltinMethodType, CellType
from typing import Any, NamedTuple

import numpy as np

from gradients.arrays import Array, dtype_of

from ...core import members
from ...core.errors import TracingError
from ...core.labelled import front_ends, tracers_in
from ...core.trace import Trace, state
from ...core.tracer import Tracer, current, detached, is_differentiated, is_live, live
from ...core.values import as_array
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


class _Remembered:
    """A container as it was. Of a module's variables only those count that the code `names`."""

    def __init__(self, holder: Any, names: Sequence[str] | None = None) -> None:
        table = result_table(holder) if type(holder) is CACHE_TYPE else None
        self.holder, self._names = holder if table is None else table, names
        self._before = self._read()
        self.empty = [key for key, x in self._before.items() if x is None or type(x) is bool]

    def _read(self) -> dict[Any, Any]:
        if self._names is None:
            return _read(self.holder)
        return {name: self.holder[name] for name in self._names if name in self.holder}

    def gauge(self) -> Callable[[], Any] | None:
        """Unless it is a dictionary: a function whose result changes when a place is filled."""
        x, empty = self.holder, self.empty
        if type(x) is CACHE_TYPE:
            return lambda: x.cache_info().misses
        may_grow = not isinstance(x, dict | list | deque | CellType | type)
        gauge = lambda: (may_grow and len(_read(x)), *map(id, map(_read(x).get, empty)))
        return gauge if may_grow or (empty and not isinstance(x, dict)) else None

    def changes(self) -> Iterator[_Change]:
        """Since they were last asked for."""
        before, self._before = self._before, self._read()
        for key, new in self._before.items():
            if new is not (old := before.get(key, _ABSENT)):
                yield _Change(self.holder, key, old, new)


class Keeping:
    """Watches the places that `roots` can reach. Code between `begin` and `end` runs plainly."""

    def __init__(self, *roots: Any) -> None:
        roots = tuple(x.__self__ if type(x) is BuiltinMethodType else x for x in roots)  # `append`
        self._roots, self._idle = roots, Counter[int]()
        self._holders, self.suspects = list[_Remembered](), list[_Change]()
        self._written: set[tuple[int, Any]] = set()  # by traced code
        self._first = Reach().search(roots)
        self._causes = [detached(x) for x in self._first.tracers() if is_differentiated(x)]
        self._reach: Reach | None = None

    def begin(self) -> None:
        for change in (x for holder in self._holders for x in holder.changes()):
            if (place := (id(change.holder), change.key)) in self._written:
                self.suspects.append(change)  # it follows the solver's steps, as a best point does
            self._written.add(place)
        self._reach = reach = Reach().search(self._roots) if self._reach else self._first
        others = (*reach.attributes, *reach.cells, *reach.containers, *reach.others)
        found = [*itertools.starmap(_Remembered, reach.globals), *map(_Remembered, others)]
        self._holders = [x for x in found if self._idle[id(x.holder)] < _MOST_IDLE]
        tables = [x for x in self._holders if isinstance(x.holder, dict)]
        self._tables = [x.holder for x in tables]
        keys = [key for x in tables for key in x.empty]
        self._empty = [x.holder for x in tables for _ in x.empty], keys
        self._gauges = [gauge for x in self._holders if (gauge := x.gauge())]
        self._seen, self._blanks = self._readings(), [*map(dict.get, *self._empty)]

    def _readings(self) -> list[Any]:
        return [*map(len, self._tables), *map(operator.call, self._gauges)]

    def has_filled(self) -> bool:
        """Quick enough to ask after every call."""
        now = map(dict.get, *self._empty)
        return self._readings() != self._seen or any(map(operator.is_not, now, self._blanks))

    def end(self) -> list[_Change]:
        """The places that have been filled since `begin`."""
        found = {(id(x.holder), x.key): x for each in self._holders for x in each.changes()}
        self.suspects += found.values()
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
        self._holders = []
        again = {id(x) for x in fillings if x.present() is not x.old}
        is_idle = has_run and not differentiated_in([x.present() for x in fillings])
        self._idle.update({id(x.holder) for x in fillings if is_idle})
        for change in fillings:
            owner = self._owner_of_cache(change)
            is_unmarked = has_run and _is_scipys(change.new)
            if not (id(change) in again or is_unmarked or (owner and differentiated_in(owner))):
                _write(change.holder, change.key, change.new)
            if id(change) in again or owner:
                self.suspects = [x for x in self.suspects if x is not change]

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
        """The numbers without derivatives, in the places to which a plain run has written."""
        swap = functools.partial(
            self._marked, functools.cache(lambda: sum(map(np.sum, self._causes)))
        )
        for change in self.suspects if self._causes else ():
            (new,) = members.substitute([old := change.present()], swap, self._members_if_new)
            if new is not old:
                _write(change.holder, change.key, new)

    def _marked(self, cause: Callable[[], Array], x: Any) -> Any:
        if id(x) in self._first.met or is_live(x):
            return x
        if front_ends[type(x)] and not tracers_in(x):
            return x * _underivable(1.0, cause()) if np.asarray(x).dtype.kind in "fc" else x
        is_number = type(x) in (float, complex, np.ndarray) or isinstance(x, np.generic | Tracer)
        return _underivable(live(x), cause()) if is_number and dtype_of(x).kind in "fc" else x


@contextlib.contextmanager
def refusing_state(*roots: Any) -> Iterator[None]:
    """A recorded function runs once for all of a solver's calls, so it may only fill caches."""
    keeping, reached = Keeping(*roots), Reach().search(roots).met.values()
    arrays = [x for x in reached if issubclass(type(x), Tracer | np.ndarray)]
    before = list(map(_version, arrays))
    keeping.begin()
    yield
    fillings = keeping.end()
    if len(keeping.suspects) > len(fillings) or before != list(map(_version, arrays)):
        state.open[0].refuse("a function that a solver calls keeps a count, or other state")


def _version(x: Any) -> tuple[object, bytes]:
    link, x = (current(x).link, x.concrete()) if isinstance(x, Tracer) else (None, x)
    return id(link), x.tobytes() if type(x) is np.ndarray else b""


def _is_scipys(x: Any) -> bool:
    """Such as a sparse matrix or a spline. It cannot be marked, so its place stays empty."""
    return type(x).__module__.startswith("scipy.") and not isinstance(x, dict)


def _underivable(x: Any, cause: Array) -> Any:
    return underivable(
        as_array(x),
        cause,
        "The result depends on a number that a solver's function has stored, while it ran on plain "
        "numbers without derivatives.",
        "compute it from the solver's result, or pass it through ad.stop_gradient.",
    )
