"""Everything that a call can reach: the walk over code, and the guards that it leaves."""

import importlib.util
import re
import sys
from collections import deque
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ...cpython.callsite import user_line
from ...cpython.mentions import Site, Use, uses_in
from ...frontend.standins import original
from ..errors import Reason
from . import known, libraries
from .coverage import Coverage
from .guards import Guards, Ref
from .known import Verdict
from .variables import Variables

_MAX_GUARDS = 50_000
_MAX_PACKAGE_GUARDS = 4_000
_LITERAL_DEPTH = 3
_FIELD = re.compile(r"\{\w*(\.[\w.]+)")  # as in "{settings.rate}".format

Reader = Callable[[str, Site | None], None]


class Survey:
    """Follows names from code to values. `inspect` guards a value, and visits what it holds.

    Which object an attribute is read from is not worked out: each name that any reached code
    reads is looked up on each reached object. With `coverage`, only the lines that ran count.
    """

    def __init__(
        self,
        inspect: Callable[["Survey", Ref], None],
        coverage: Coverage | None,
        called: Iterable[str] = (),
    ) -> None:
        """`called` are methods that a library has been seen to call by name."""
        self.guards = Guards()
        self.refusals: list[Reason] = []
        self.overflow: Reason | None = None  # why the survey stopped short
        self.packaged: set[int] | None = None  # ids of the code through which packages are entered
        self.seen: dict[int, Ref] = {}
        self.arrays: list[Ref] = []
        self.primitive_bodies: set[int] = set()  # their ids
        self.modules: set[int] = set()  # their ids
        self.codes: dict[int, CodeType] = {}
        self.type_testers: set[int] = set()  # ids of code objects
        self.memoised: set[int] = set()  # likewise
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
        self.optional: dict[str, Site] = {}  # attributes that code sets, or asks after
        self._inspect, self._coverage = inspect, coverage
        self._queue: deque[Ref] = deque()
        self._classes: set[int] = set()
        self._limit, self._postpones = _MAX_GUARDS, True
        self._postponed: list[Ref] = []
        self._home: str | None = None  # the package of the first function
        self._constants: set[str] = set()
        self.names: dict[str, Site | None] = dict.fromkeys(called)  # attributes that code reads
        self._exposed: list[tuple[Callable[[], Iterable[str]], Reader, set[str], bool, bool]] = []
        self._variables = Variables(self.guards)
        self._fixed_modules: set[str] = set()  # the guard's variables for them

    def visit(self, ref: Ref) -> None:
        self._queue.append(ref._replace(value=original(ref.value)))

    def refuse(self, ref: Ref, why: str) -> None:
        self.refusals.append(self.reason(ref, f"it uses `{ref.path}`, which {why}"))
        self.doubts.append((ref, Verdict.IMPURE))
        self.is_plain = False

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
            self.optional.setdefault(known.READ_BY_SCIPY[0], ref.site)
            self._note_attributes(known.READ_BY_SCIPY, ref.site)
        if verdict is Verdict.IMPURE:
            self.refuse(ref, "is not known to be free of side effects and hidden state")
        elif verdict is not Verdict.PURE:
            self.verdicts.setdefault(verdict, ref)
            self.doubts.append((ref, verdict))
            self.is_plain = False
            if verdict in (Verdict.TESTS_TYPES, Verdict.REFLECTS) and ref.site is not None:
                self.type_testers.add(id(ref.site.code))

    def expose(
        self,
        names: Callable[[], Iterable[str]],
        read: Reader,
        whole: bool = True,
        named: bool = True,
    ) -> None:
        """Call `read` once for each of these attributes that any reached code may read.

        Code that computes names may read any if `whole`, and else those that it has as text.
        Unless they must be `named`, all are read.
        """
        self._exposed.append((names, read, set(), whole, named))

    def has_run(self, code: CodeType) -> bool:
        return self._coverage is None or bool(self._coverage.lines.get(id(code), True))

    def may_run(self, function: Any) -> bool:
        """For a callable that no code names. It is watched even if it is a library's."""
        if type(function) is not FunctionType:
            return True
        self.codes[id(function.__code__)] = function.__code__
        return self.has_run(function.__code__)

    def is_first_look(self, cls: type) -> bool:
        is_first = id(cls) not in self._classes
        self._classes.add(id(cls))
        return is_first

    def visit_unwatched(self, ref: Ref) -> None:
        """For a function whose lines may count although a run did not show them."""
        before = self._queue, self._coverage, self._postpones
        self._queue, self._coverage, self._postpones = deque([ref]), None, False
        self._drain()
        self._queue, self._coverage, self._postpones = before

    def finish(self) -> None:
        """Installed packages come last and on a budget, which matters only if their code runs."""
        self._spread()
        is_own_code_read, self._postpones = self.overflow is None, False
        self._limit = len(self.guards.subjects) + _MAX_PACKAGE_GUARDS
        for function in self._postponed if is_own_code_read else ():
            self.read_code(function)
        self._spread()
        if is_own_code_read:
            self.packaged = {id(function.value.__code__) for function in self._postponed}
        self._exposed.clear()  # they refer to the survey, which holds the arguments

    def is_enough_for(self, coverage: Coverage | None) -> bool:
        """Whether all that this run could reach is guarded."""
        if self.overflow is None or coverage is None or self.packaged is None:
            return self.overflow is None
        return not any(coverage.lines[code] for code in self.packaged)

    def _spread(self) -> None:
        while self.overflow is None and (self._queue or self._read_attributes()):
            self._drain()

    def _drain(self) -> None:
        while self._queue and len(self.guards.subjects) < self._limit:
            ref = self._queue.popleft()
            try:
                self._inspect(self, ref)
            except Exception as error:  # an odd object must not make the call fail
                self.refuse(ref, f"cannot be examined ({type(error).__name__}: {error})")
        if self._queue:
            self.refuse((self._postponed or self._queue)[0], "leads to too many objects to guard")
            self.overflow = self.refusals[-1]

    def _read_attributes(self) -> bool:
        reflects = Verdict.REFLECTS in self.verdicts
        for names, read, done, whole, named in self._exposed:
            for name in names():
                is_computed = reflects and (whole or name in self.strings)
                if name not in done and (name in self.names or is_computed or not named):
                    done.add(name)
                    read(name, self.names.get(name))
        return bool(self._queue)

    def read_code(self, function: Ref) -> None:
        """Follow what a function's code names, and that of the functions that it defines."""
        f: FunctionType = function.value
        package = str(f.__globals__.get("__name__")).partition(".")[0]
        self._home = self._home or package
        if self._postpones and package != self._home and "-packages" in f.__code__.co_filename:
            self.codes[id(f.__code__)] = f.__code__
            self._postponed.append(function)
            return
        pending = [(f.__code__, set(f.__code__.co_freevars))]
        while pending:
            code, captured = pending.pop()
            self.codes[id(code)] = code
            ran = self._coverage.lines.get(id(code)) if self._coverage else None
            for use in uses_in(code) if self.has_run(code) else ():
                is_local = use.kind == "cell" and use.name not in captured
                site = Site(code, use.line or code.co_firstlineno)
                if ran is not None and use.line and use.line not in ran:
                    continue
                if is_local:
                    self._note_attributes(use.chain, site)
                else:
                    self._follow(function._replace(site=site), use, site)
            self.note_strings(code.co_consts)
            inner = [c for c in code.co_consts if type(c) is CodeType]
            pending += [(c, captured & set(c.co_freevars)) for c in inner]

    def note_strings(self, data: Any, depth: int = _LITERAL_DEPTH) -> None:
        if type(data) is str:
            self.strings.add(data)
            for field in _FIELD.findall(data):
                self.names = dict.fromkeys(field.split(".")) | self.names
        elif type(data) in (tuple, list, frozenset, dict) and depth:
            for item in data.items() if type(data) is dict else data:
                self.note_strings(item, depth - 1)

    def _follow(self, function: Ref, use: Use, site: Site) -> None:
        if use.kind == "global":
            self._follow_chain(self._variables.of_module(function, use.name), use.chain, site)
        elif use.kind == "cell":
            if (found := self._variables.of_closure(function, use.name)) is None:
                self.refuse(function._replace(path=use.name), "has no value yet")
            self._follow_chain(found, use.chain, site)
        elif use.kind == "probe":
            self._probe(self._variables.of_module(function, use.name), use.chain[0], site)
        elif use.kind == "import":
            self._import(function, use)
        elif use.kind == "identity":
            self.compares_identity = True
        elif use.kind == "equality":
            self.compares_values = True
        elif use.kind == "text":
            self.makes_text = True
        elif use.kind == "catch":
            self.apply(Ref(None, "", "except", site), Verdict.CATCHES)
        elif use.kind == "match":
            self.apply(function, Verdict.REFLECTS)
        else:
            if use.kind == "store":
                self.optional.setdefault(use.name, site)
            self._note_attributes([use.name], site)

    def _probe(self, function: Ref | None, name: str, site: Site) -> None:
        if function is None or function.value not in (getattr, hasattr):
            self._follow_chain(function, (), site)
            return
        self.guards.same_object(function)
        self.apply(function._replace(site=site), Verdict.TESTS_TYPES)
        self.optional.setdefault(name, site)
        self._note_attributes([name], site)

    def _follow_chain(self, ref: Ref | None, chain: tuple[str, ...], site: Any) -> None:
        """In `np.linalg.norm` the modules are only passed through: the rest of them is not read."""
        while ref is not None and chain and isinstance(ref.value, ModuleType):
            ref, chain = self.member(ref, chain[0]), chain[1:]
        if ref is not None:
            self.visit(ref._replace(site=site))
        self._note_attributes(chain, site)

    def _note_attributes(self, names: Iterable[str], site: Site) -> None:
        for name in names:
            self.names.setdefault(name, site)
            if name in known.IMPURE_ATTRIBUTES:
                self.apply(Ref(None, "", "." + name, site), Verdict.IMPURE)
            elif name in known.REFLECTING_ATTRIBUTES:
                self.apply(Ref(None, "", "." + name, site), Verdict.REFLECTS)
            elif name in ("index", "count", "remove"):
                self.compares_values = True
            elif name == "__class__":
                self.apply(Ref(None, "", "." + name, site), Verdict.TESTS_TYPES)

    def member(self, module: Ref, name: str) -> Ref | None:
        """An attribute of a module."""
        if module.variable not in self._fixed_modules:
            self._fixed_modules.add(module.variable)
            self.modules.add(id(module.value))
            self.guards.require(module, "{0} is {1}", module.value)
        namespace, path = vars(module.value), f"{module.path}.{name}"
        if name not in namespace and "__getattr__" in namespace:
            if libraries.is_read(module.value.__name__):
                self._follow_chain(self.member(module, "__getattr__"), (), module.site)
            elif (value := getattr(module.value, name, None)) is not None:  # imports a submodule
                return self.guards.fixed(value, path, module.site)
        return self._variables.entry(namespace, name, path, module.site)

    def _import(self, function: Ref, use: Use) -> None:
        """Only a listed library is loaded here, since the line may never run."""
        self.is_plain = False
        try:
            name = importlib.util.resolve_name(
                use.name, function.value.__globals__.get("__package__")
            )
            if libraries.may_import(name):
                importlib.import_module(name)
        except (ImportError, ValueError):
            return
        for part in {name} if use.chain else {name, name.partition(".")[0]}:
            module = sys.modules.get(part)
            if module is None:
                continue
            ref = self.guards.fetch(
                self.guards.fixed(sys.modules, part, function.site), module, part, "{0}[{1}]", part
            )
            for member in use.chain:
                self._follow_chain(self.member(ref, member), (), function.site)
            if not use.chain:
                self.visit(ref)
