"""Making inputs of values that lie in the user's objects, for the time of one recording."""

import collections
import math
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ...core import members
from ...core.members import Attribute, Key, Members, layouts
from ...core.snapshots import is_frozen
from ...core.tracer import Tracer, live
from ...graph.nodes import Graph
from ..errors import Reason, Refusal, Unfollowable
from ..purity.aliases import are_distinct
from ..purity.guards import Ref, is_data
from ..purity.objects import inspect
from ..purity.survey import Survey
from ..recorder import NUMBERS, NumberTracer, Recorder, is_dynamic
from . import exclusion
from .changes import Plan, is_number
from .draws import HIDDEN_DRAW, Stream, generator_of
from .holders import MISSING, Holder, differences, store
from .logs import Log, is_appended_to

_MOST_CHECKED = 4
_COUNTING = ("PythonAdd", "PythonSub", "PythonMul")


class Lifted(NamedTuple):
    number: int  # negative, to differ from those of the arguments
    real: Any
    stand_in: Any


class Store(NamedTuple):
    holder: Ref
    key: Key
    value: Any  # or MISSING
    expected: Any


class Lifting:
    """Stand-ins act as the real values until they are `activated`, and in other threads."""

    def __init__(self, plan: Plan, pinned: Collection[int], args: Any, kwargs: Any) -> None:
        self.plan, self._pinned = plan, pinned
        self.inputs: list[tuple[Ref, Lifted]] = []  # those that the survey has come to
        self.changing: set[int] = set()  # the numbers of those that the call changes
        self.logs: dict[int, Log] = {}  # by the id of the list
        self._lifted: dict[int, Lifted] = {}  # by the id of the stand-in
        self._shared: dict[int, Any] = {}  # stand-ins, by the id of what has an identity
        self._streams: dict[int, Stream] = {}
        self._methods: dict[int, Ref] = {}
        self._met: dict[int, Ref] = {}
        self.stores: list[Store] = []
        self.appends: list[tuple[Ref, list[Any], list[Any]]] = []
        self._count = 0
        self._arguments = args, kwargs
        self._before: list[tuple[Holder, Members, Members]] = []  # plain, and with stand-ins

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
        while self._before:
            holder, plain, _ = self._before[-1]
            holder.restore(plain)
            self._before.pop()
        for stream in self._streams.values():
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
        contents = [pair for pair in contents if id(pair[0].value) not in self.logs]
        for holder, plain in contents:
            self._choose_arrays(holder, holder.value, plain)
        for holder, plain in contents:
            after = changes.after.get(id(holder.value), plain)
            changed = set(differences(plain, after))
            lifted = {
                k: self._for(holder, holder.value, k, x, k in changed) for k, x in plain.items()
            }
            self._before.append((holder, plain, lifted))
            for key in differences(plain, lifted):
                store(holder.value, key, lifted[key])
        args, kwargs = self._arguments
        self.args = tuple(map(self._for_argument, args))
        self.kwargs = {name: self._for_argument(x) for name, x in kwargs.items()}

    def _choose_arrays(self, holder: Holder, owner: Any, contents: Members) -> None:
        plan = self.plan
        takes_all = plan.keeps_state or self._is_opened(holder.value)
        for key, x in () if holder.is_librarys else contents.items():
            if isinstance(x, tuple) and layouts[type(x)]:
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
        self._lifted[id(stand_in)] = Lifted(-self._count, x, stand_in)
        self.changing.update([-self._count] * is_changing)
        return stand_in

    def _for(self, holder: Holder, owner: Any, key: Key, x: Any, is_changed: bool) -> Any:
        """What takes the place of `x`, which `owner` has under `key`."""
        if isinstance(x, tuple) and layouts[type(x)]:
            items = members.members_of(x)
            lifted = {k: self._for(holder, x, k, y, False) for k, y in items.items()}
            return x if members.are_same(items, lifted) else members.tuple_like(x, lifted)
        if not is_number(x):
            found = self._for_object(x)
            if is_changed and id(found) in self._lifted:
                self.changing.add(self._lifted[id(found)].number)
            return found
        plan, role, is_whole = self.plan, (type(owner), key), type(x) is int
        plan.variation.roles.update([role] * is_changed)
        may_vary = plan.keeps_state or (holder.is_in_object and not is_whole)
        is_parameter = self._is_opened(holder.value) and not is_whole
        if holder.is_librarys or not (is_parameter or (may_vary and role in plan.variation.roles)):
            return x
        return self._lift(x, (NumberTracer if type(x) in NUMBERS else Tracer)(None, x), is_changed)

    def _for_argument(self, x: Any) -> Any:
        if isinstance(x, tuple) and layouts[type(x)]:
            items = members.members_of(x)
            lifted = {key: self._for_argument(item) for key, item in items.items()}
            return x if members.are_same(items, lifted) else members.tuple_like(x, lifted)
        return self._for_object(x)

    def _for_object(self, x: Any) -> Any:
        if id(x) not in self._shared and (generator := generator_of(x)) is not None:
            if id(generator) not in self._streams:
                self._streams[id(generator)] = Stream(generator)
            self._shared[id(x)] = self._lift(x, self._streams[id(generator)].stand_in(x), True)
        return self._shared.get(id(x), x)

    def _is_opened(self, x: Any) -> bool:
        return id(x) in self.plan.opened and id(x) not in self.plan.copied

    def is_changed(self, x: Any) -> bool:
        """Whether it must be the caller's own object, and no copy."""
        return id(x) in self.plan.changes.after or self._is_opened(x)

    def inspect(self, survey: Survey, ref: Ref) -> None:
        """Guards a stand-in's real value by its form alone."""
        x, guards = ref.value, survey.guards
        if type(x) is Log:
            if x.ref is None:
                guards.same_type(ref._replace(value=x.real))
                x.ref = ref._replace(value=x.real)
            else:
                guards.require(ref, "{0} is {1}", x.ref)
        elif (lifted := self._lifted.get(id(x))) is None:
            inspect(survey, ref)
        else:
            self._meet(survey, ref._replace(value=lifted.real), lifted)

    def _meet(self, survey: Survey, ref: Ref, lifted: Lifted) -> None:
        guards, generator = survey.guards, generator_of(lifted.real)
        if generator is not None and generator is not lifted.real:
            guards.require(ref, "{0}.__name__ == {1}", lifted.real.__name__)
            self._methods[id(lifted.stand_in)] = ref
            ref = guards.attribute(ref, "__self__")
        key = id(lifted.stand_in if generator is None else generator)
        first = self._met.setdefault(key, ref)
        if first is not ref:
            guards.require(ref, "{0} is {1}", first)
        elif generator is not None or type(ref.value) is int:
            guards.same_type(ref)
            if generator is None:
                guards.require(ref, "{1} < {0} < {2}", -(2**62), 2**62)
        else:
            guards.same_form(ref)
        self.inputs += [(ref, lifted)] * (first is ref)

    def complete(self, survey: Survey, nests: list[Ref]) -> None:
        """Once the survey has followed all that the code names."""
        self._guard_opened(survey, nests)
        changed = {type(ref.value) for ref in survey.seen.values() if self.is_changed(ref.value)}
        logs = [log.ref for log in self.logs.values() if log.ref is not None]
        changed |= {type(ref.value) for ref in logs}
        # A store into one would show in another, and a transform takes one array for one parameter.
        holders = [ref for ref in (*survey.seen.values(), *logs) if type(ref.value) in changed]
        holders += [x for x in nests if type(x.value) in changed and id(x.value) not in survey.seen]
        arrays = [ref for ref, _ in self.inputs if hasattr(ref.value, "base") and self.plan.opened]
        arrays = [ref for ref in arrays if not np.isscalar(ref.value)]
        for group in (list({id(ref.value): ref for ref in holders}.values()), arrays):
            if len(group) > 1:
                survey.guards.hold_together(group, are_distinct)

    def _guard_opened(self, survey: Survey, nests: list[Ref]) -> None:
        """What no code names, a transform still copies, and gives a gradient."""
        opened = self.plan.opened
        pending = [ref for ref in (*survey.seen.values(), *nests) if id(ref.value) in opened]
        pending = [ref for ref in pending if members.is_object(ref.value)]
        for ref in pending:
            for key, x in members.members_of(ref.value).items():
                if type(key) is Attribute and (survey.has_packages or key.name not in survey.names):
                    path = ref.path + members.spelled(key)
                    getter = object.__getattribute__
                    self._pass(
                        survey, survey.guards.fetch(ref, x, path, "{1}({0}, {2})", getter, key.name)
                    )

    def _pass(self, survey: Survey, root: Ref) -> None:
        """For a value that is handed on, but not used."""
        guards, pending = survey.guards, [root]
        for ref in pending:
            x = ref.value
            if id(x) in self._lifted or type(x) is Log or is_dynamic(x) or is_data(x):
                self.inspect(survey, ref)
                survey.spread()
            elif survey.is_new(ref):
                guards.same_type(ref)
                if layouts[type(x)] is not None:
                    found = members.members_of(x)
                    own = guards.fetch(ref, found, ref.path, "{1}({0})", members.members_of)
                    guards.require(own, "[*{0}] == {1}", [*found])
                    pending += guards.unpack(own, found, [*found.values()], "{0}.values()").values()
                elif hasattr(type(x), "__array__"):
                    self.inspect(survey, ref._replace(value=survey.seen.pop(id(x)).value))

    def activated(self, recorder: Recorder) -> list[Any]:
        """One stand-in for each of the `inputs`, which become the recorder's."""
        for ref, lifted in self.inputs:
            made, x = recorder.input(ref.value), lifted.stand_in
            if isinstance(x, Tracer):
                x.owner, x.link = recorder, made.link
                recorder.follows_integers |= type(ref.value) is int
            else:
                stream = self._streams[id(ref.value)]
                stream.recorder, stream.node = recorder, made.link
        for log in self.logs.values():
            log.recorder = recorder if log.ref is not None else None
        return [x.stand_in if ref.value is x.real else None for ref, x in self.inputs]

    def known(self) -> dict[int, Ref]:
        """What a result or a store may hold, by the id of its stand-in."""
        return self._methods | {id(log): log.ref for log in self.logs.values() if log.ref}

    def note_effects(self, survey: Survey, line: str) -> None:
        """After the traced run, while the stand-ins are in place."""
        self._require_all_draws(line)
        self.stores, self.appends = self._stores(survey), self._appends()

    def require_steady_checks(self, graph: Graph, line: str) -> None:
        """A check on a counter, or on many random integers, would fail in every later call."""
        nodes = zip(graph.inputs[len(graph.inputs) - len(self.inputs) :], self.inputs)
        changing = {node: ref for node, (ref, lifted) in nodes if lifted.number in self.changing}
        drawn = {node: ref for node, ref in changing.items() if node.dtype == object}
        for node in graph.nodes:
            if node.op.name in _COUNTING and (
                source := next(filter(None, map(changing.get, node.args)), None)
            ):
                changing[node] = source
            if source := next((drawn[x] for x in node.args if x in drawn), None):
                drawn[node] = source
        for node, _ in graph.checks:
            if node in changing and node.form is int:
                why = f"it changes `{changing[node].path}`, and needs it as a plain integer"
                raise Refusal(Reason(why, line))
            if node in drawn and math.prod(node.shape) > _MOST_CHECKED:
                why = (
                    f"what it draws from `{drawn[node].path}` indexes something that is not traced"
                )
                raise Refusal(Reason(why, line))

    def _require_all_draws(self, line: str) -> None:
        changes = self.plan.changes
        ends = {id(x.generator): x for x in (*changes.starts, *changes.ends)}
        positions = [*ends.values(), *(stream.position for stream in self._streams.values())]
        moved = {id(x.generator) for x in changes.ends}
        if moved - self._streams.keys() or not all(x.is_present() for x in positions):
            raise Refusal(Reason(HIDDEN_DRAW, line))

    def _stores(self, survey: Survey) -> list[Store]:
        """What the traced run has stored, with what the Python stored there."""
        found = []
        for holder, plain, lifted in self._before:
            now, after = holder.contents(), self.plan.changes.after.get(id(holder.value), plain)
            keys = [] if holder.is_librarys else differences(lifted, now)
            if not keys and after is plain:
                continue
            ref = _ref_to(holder, survey)
            if not self.plan.is_rehearsed:
                raise Refusal(survey.reason(ref, f"it changes `{ref.path}`"))
            if isinstance(holder.value, list | collections.deque) and len(now) != len(plain):
                raise Unfollowable(f"it changes the length of `{ref.path}`")
            order = [key for key in plain if key in now] + [key for key in now if key not in plain]
            is_alike = list(now) == list(after) and set(differences(plain, after)) <= set(keys)
            if not is_alike or (holder.names is None and order != list(now)):
                raise Unfollowable(f"what it stores in `{ref.path}` cannot be followed")
            found += [Store(ref, k, now.get(k, MISSING), live(after.get(k))) for k in keys]
        return found

    def _appends(self) -> list[tuple[Ref, list[Any], list[Any]]]:
        """Each list, what the traced run has appended, and what the Python did."""
        found = []
        for number, log in self.logs.items():
            items = list(self.plan.changes.after[number].values())
            room = getattr(log.real, "maxlen", None)
            kept = log.appended[-room:] if room else log.appended
            if log.ref is None or len(items) != min(
                len(log.real) + len(kept), room or len(items) + 1
            ):
                raise Unfollowable("it appends to a list in a way that cannot be followed")
            if number in self.plan.opened:
                raise Unfollowable(
                    f"it appends to `{log.ref.path}`, whose numbers are parameters of the object "
                    "that is differentiated"
                )
            found.append((log.ref, kept, list(map(live, items[len(items) - len(kept) :]))))
        return found


def _ref_to(holder: Holder, survey: Survey) -> Ref:
    guards, x = survey.guards, holder.value
    if holder.names is not None:
        return guards.fixed(x, f"the module {x.get('__name__')}", None)
    template = "{0}.__closure__[{1}]"
    cells = [
        guards.fetch(f, x, f.value.__code__.co_freevars[place], template, place)
        for cell, f, place in survey.variables.cells
        if cell is x
    ]
    for other in cells[1:]:
        guards.require(other, "{0} is {1}", cells[0])
    if not cells and id(x) not in survey.seen:
        raise Unfollowable(f"it changes a {type(x).__name__} in a way that cannot be followed")
    return cells[0] if cells else survey.seen[id(x)]
