"""Everything that a call can reach, and the guards on it."""

import collections
import re
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from ...cpython.callsite import user_line
from ...cpython.mentions import Site, has_branches
from ...frontend.standins import original
from ..errors import Reason
from . import known, libraries
from .attributes import ABSENT, EVERY, TYPE_TEST, Attributes
from .guards import Guards, Ref
from .idle import Idle
from .known import Verdict
from .variables import Variables

if TYPE_CHECKING:
    from .coverage import Coverage

_MAX_GUARDS = 100_000
_MAX_PACKAGE_GUARDS = 10_000
_MAX_UNWATCHED_GUARDS = 4_000  # for packages, where no run shows which of their lines matter
_LITERAL_DEPTH = 3
_FIELD = re.compile(r"\{\w*(\.[\w.]+)")  # as in "{settings.rate}".format


class Survey:
    """Follows names from code to values. `inspect` guards a value, and visits what it holds.

    In the user's code, which object an attribute is read from is not worked out: each name that
    the code reads is looked up on each reached object. With `coverage`, only the lines that ran
    count. Installed packages are too large for that, so a run shows just what they read: the one
    that `coverage` has watched, or if the survey `is_live`, one that is still to come.
    """

    def __init__(
        self,
        inspect: Callable[["Survey", Ref], None],
        coverage: "Coverage | None",
        called: Iterable[str] = (),
        is_live: bool = False,
    ) -> None:
        """`called` are methods that a library has been seen to call by name."""
        self.guards = Guards()
        self.variables = Variables(self.guards)
        self.attributes = Attributes()
        self.coverage, self.is_live = coverage, is_live
        # Whether a run shows what packages read.
        self.observes = is_live or (coverage is not None and coverage.is_live)
        self.refusals: list[Reason] = []
        self.overflow: Reason | None = None  # why the survey stopped short
        self.seen: dict[int, Ref] = {}
        self.arrays: list[Ref] = []
        self.primitive_bodies: set[int] = set()  # their ids
        self.modules: set[int] = set()  # their ids
        self.codes: dict[int, CodeType] = {}
        self.packaged: dict[int, list[Callable[[int], None]]] = {}  # by code: who follows its lines
        self.package_lines: dict[int, set[int]] = coverage.lines if coverage else {}  # that ran
        self.postponed: collections.deque[Callable[[], None]] = collections.deque()
        self.has_packages = False
        self.idle = Idle()
        self.float_settings = np.geterr()  # before the call, which may have begun by the next look
        self.type_testers: set[int] = set()  # ids of code objects
        self.memoised: set[int] = set()  # likewise
        self.branching: set[int] = set()  # likewise, with a refusal on a line that branches
        self.is_in_compiled_code = False  # for the time that it follows the source of such code
        self.methods: dict[int, str] = {}  # of the classes reached, by the id of their code
        self.caches: list[Ref] = []
        self.cached: dict[int, Any] = {}  # their mutable results, by id
        self.sentinels: list[Ref] = []  # tuples and NaNs, which are guarded by value
        self.namespaces: list[Any] = []
        self.verdicts: dict[Verdict, Ref] = {}
        self.doubts: list[tuple[Ref, Verdict]] = []  # every use that is not plainly pure
        self.libraries: dict[str, Ref] = {}  # a use of each
        self.compares_identity = self.compares_values = self.makes_text = False
        self.is_plain = True  # whether watching a run would tell nothing more
        self.strings: set[str] = set()
        self.names: dict[str, Site | None] = dict.fromkeys(called)  # attributes that code reads
        self.conditional: list[tuple[Callable[[], bool], Callable[[], None]]] = []  # if, then
        self._inspect = inspect
        self._queue: collections.deque[Ref] = collections.deque()
        self._classes: set[int] = set()
        self._limit = _MAX_GUARDS
        self._constants: set[str] = set()
        for name in called:
            self.attributes.name(name, None)

    def visit(self, ref: Ref) -> None:
        self._queue.append(ref._replace(value=original(ref.value)))

    def refuse(self, ref: Ref, why: str) -> None:
        self.is_plain = False
        if ref.is_loose and libraries.acts_only_when_called(ref.value) and self.put_off(ref.value):
            self.guards.same_object(ref)
        else:
            self.refusals.append(self.reason(ref, f"it uses `{ref.path}`, which {why}"))
            self.doubts.append((ref, Verdict.IMPURE))
            if ref.site is not None and has_branches(ref.site):
                self.branching.add(id(ref.site.code))

    def put_off(self, x: Any, on_use: Callable[[], None] | None = None) -> bool:
        """Whether the run has left `x` alone, so far or to its end."""
        if self.is_live:
            return self.idle.add(x, on_use)
        return self.coverage is not None and id(x) in self.coverage.idle.objects

    def reason(self, ref: Ref, why: str) -> Reason:
        return Reason(why, user_line() if ref.site is None else str(ref.site))

    def is_new(self, ref: Ref) -> bool:
        """If not, the object is guarded already, and it must stay the one reached before."""
        first = self.seen.setdefault(id(ref.value), ref)
        if first.variable != ref.variable:
            self.guards.require(ref, "{0} is {1}", first)
        return first is ref

    def is_new_constant(self, ref: Ref) -> bool:
        """Guard an object by identity, once for each way of reaching it."""
        if ref.variable not in self._constants:
            self._constants.add(ref.variable)
            self.guards.same_object(ref)
        return self.seen.setdefault(id(ref.value), ref) is ref

    def is_constant(self, ref: Ref) -> bool:
        return ref.variable in self._constants

    def apply(self, ref: Ref, verdict: Verdict, module: str = "") -> None:
        """Take note of a library's callable."""
        self.libraries.setdefault(module.partition(".")[0], ref)
        if module.startswith("scipy") and ref.site is not None:
            for name in (*known.READ_BY_SCIPY, ABSENT):
                self.attributes.name(name, ref.site)
        if verdict is Verdict.FOR_PACKAGES and self.is_observed(ref.site):
            return
        if verdict is Verdict.REFLECTS and module in known.REFLECTING_MODULES and self.observes:
            verdict = Verdict.TESTS_TYPES  # the run shows which objects they read
        if verdict in (Verdict.IMPURE, Verdict.FOR_PACKAGES):
            self.refuse(ref, "is not known to be free of side effects and hidden state")
        elif verdict is not Verdict.PURE:
            if verdict is Verdict.REFLECTS and verdict not in self.verdicts:
                self.idle.survey_all()
                for name in (EVERY, *self.strings):
                    self.attributes.name(name, None)
            self.verdicts.setdefault(verdict, ref)
            self.doubts.append((ref, verdict))
            self.is_plain = False
            if verdict in (Verdict.TESTS_TYPES, Verdict.REFLECTS) and ref.site is not None:
                self.type_testers.add(id(ref.site.code))
                self.attributes.name(TYPE_TEST, None)

    def is_observed(self, site: Site | None) -> bool:
        """Whether a run shows what the code there reads."""
        return site is not None and id(site.code) in self.packaged

    def has_run(self, code: CodeType) -> bool:
        coverage = self.coverage
        return coverage is None or id(code) not in coverage.lines or coverage.has_entered(code)

    def may_run(self, function: Any) -> bool:
        """For a callable that no code names. It is watched even if it is a library's."""
        if type(function) is not FunctionType:
            return True
        if self.observes and libraries.is_packaged(function):
            return self.coverage is None or self.coverage.has_entered(function.__code__)
        self.codes[id(function.__code__)] = function.__code__
        return self.has_run(function.__code__)

    def is_first_look(self, cls: type) -> bool:
        is_first = id(cls) not in self._classes
        self._classes.add(id(cls))
        return is_first

    def visit_unwatched(self, ref: Ref) -> None:
        """For a function whose lines may count although a run did not show them."""
        before = self._queue, self.coverage, self.observes, self.postponed
        self._queue, self.coverage, self.observes = collections.deque([ref]), None, False
        self.postponed = collections.deque()
        was_within, self.is_in_compiled_code = self.is_in_compiled_code, True
        self._drain()
        while self.postponed and self.overflow is None:
            self.postponed.popleft()()
            self._drain()
        self._queue, self.coverage, self.observes, self.postponed = before
        self.is_in_compiled_code = was_within

    def finish(self) -> None:
        """Packages that no run shows come last. Any refusal is the end of them."""
        self.spread()
        budget = _MAX_PACKAGE_GUARDS if self.observes else _MAX_UNWATCHED_GUARDS
        self._limit = min(self._limit, len(self.guards.subjects) + budget)
        while self.postponed and not self.refusals:
            self.postponed.popleft()()
            self.spread(until_refused=True)
        if self.has_packages and self.refusals and not self.observes:
            self.overflow = self.refusals[0]
        if not self.is_live:
            self.close()

    def close(self) -> None:
        """Drops what refers to the survey, which holds the arguments."""
        self.attributes = Attributes()
        self.idle.close()
        self.postponed.clear()
        self.conditional.clear()
        self.packaged.update({code: [] for code in self.packaged})

    def spread(self, until_refused: bool = False) -> None:
        while self.overflow is None and not (until_refused and self.refusals):
            if self._queue:
                self._drain()
            elif self.attributes.due:
                read, name, site = self.attributes.due.popleft()
                read(name, site)
            elif rule := next((rule for rule in self.conditional if rule[0]()), None):
                self.conditional.remove(rule)
                rule[1]()
            else:
                break

    def _drain(self) -> None:
        while self._queue and len(self.guards.subjects) < self._limit:
            ref = self._queue.popleft()
            try:
                self._inspect(self, ref)
            except Exception as error:  # an odd object must not make the call fail
                self.refuse(ref, f"cannot be examined ({type(error).__name__}: {error})")
        if self._queue:
            self.refuse(
                self._queue[0]._replace(is_loose=False), "leads to too many objects to guard"
            )
            self.overflow = self.refusals[-1]

    def note_strings(self, data: Any, depth: int = _LITERAL_DEPTH) -> None:
        if type(data) is str and data not in self.strings:
            self.strings.add(data)
            names = [name for field in _FIELD.findall(data) for name in field.split(".")]
            self.names.update({name: self.names.get(name) for name in names})
            for name in names + [data] * (Verdict.REFLECTS in self.verdicts):
                self.attributes.name(name, None)
        elif type(data) in (tuple, list, frozenset, dict) and depth:
            for item in data.items() if type(data) is dict else data:
                self.note_strings(item, depth - 1)
