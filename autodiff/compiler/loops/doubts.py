"""Which lines may be traced although no run has shown them to be safe, and a watch on the rest.

Tracing a loop runs lines that the call itself may never reach. So each line that names something
impure is barred, all others are surveyed, and a path that comes to a barred line is left to the
Python before that line runs.
"""

import collections
import gc
import sys
import traceback
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import Any

from ...codegen.loops.steps import Unsupported
from ...cpython import alerts, stepping
from ...cpython.callsite import USER, is_internal, roles
from ...cpython.source import codes_in, lines_of
from ..arguments import SurveyedCall
from ..purity.coverage import Coverage
from ..purity.guards import Ref
from ..purity.known import Verdict
from ..purity.survey import Survey
from .assumptions import assumed
from .body import open_body
from .snapshots import is_library

TYPE_TESTS = ("isinstance", "type", "hasattr", "getattr", "isscalar")
EDITED: dict[int, CodeType] = {}  # rewritten code, by id
_MOST_SURVEYS = 10
Lines = frozenset[int]


class Doubts:
    """`call` surveys all lines but the barred ones. If there are any, `coverage` has the rest."""

    def __init__(self, call: SurveyedCall, again: Callable[[Coverage], SurveyedCall]) -> None:
        self.call, self.coverage = call, None
        self.barred: dict[int, set[int]] = collections.defaultdict(set)  # by the id of the code
        self.tests: dict[int, dict[int, set[str]]] = collections.defaultdict(dict)  # and by line
        self.catchers: set[int] = set()
        self.codes: dict[int, CodeType] = {}
        for _ in range(_MOST_SURVEYS):
            if not self._bar(self.call.survey):
                return
            self.coverage = Coverage(self.call.survey)
            for key, code in self.codes.items():
                self.coverage.lines[key] = lines_of(code) - self.barred[key]
            self.call = again(self.coverage)
            self.call.plan = call.plan
        raise Unsupported("too many of its lines use something that may have side effects")

    def _bar(self, survey: Survey) -> bool:
        """Whether there was anything left to bar."""
        self.codes |= survey.codes
        if survey.primitive_bodies:
            raise Unsupported("it calls a primitive")
        suspects = list(survey.caches)
        for ref, verdict in survey.doubts:
            name = ref.path.rpartition(".")[2]
            if verdict is Verdict.CATCHES and ref.site:
                self.catchers.add(id(ref.site.code))
            elif verdict is not Verdict.IMPURE and name in TYPE_TESTS and ref.site:
                self.tests[id(ref.site.code)].setdefault(ref.site.line, set()).add(name)
            elif verdict is not Verdict.WATCHED and not _only_reflects(ref, verdict):
                suspects.append(ref)
        before = sum(map(len, self.barred.values()))
        for ref in suspects:
            if type(ref.value) is FunctionType and id(code := ref.value.__code__) in self.codes:
                self.barred[id(code)] |= lines_of(code)
            elif ref.site is not None:
                self.barred[id(ref.site.code)].add(ref.site.line)
        if suspects and (survey.overflow or before == sum(map(len, self.barred.values()))):
            raise Unsupported(f"it uses `{suspects[0].path}`, which may have side effects")
        return bool(suspects)

    def within(self, code: CodeType) -> tuple[Lines, Lines]:
        """The barred lines of a function, and those that are in any way in doubt."""
        keys = {id(inner): inner for inner in codes_in(code)}
        barred = frozenset(n for key in keys for n in self.barred.get(key, ()))
        catching = (inner.co_firstlineno for key, inner in keys.items() if key in self.catchers)
        return barred, barred.union(catching, *(self.tests.get(key, ()) for key in keys))


def _only_reflects(ref: Ref, verdict: Verdict) -> bool:
    """The survey then guards every attribute, and a traced value is treated like any other."""
    module = str(getattr(ref.value, "__module__", None))
    is_known = module in ("copy", "dataclasses") or ref.path in ("setattr", ".__setattr__")
    return verdict is Verdict.REFLECTS and is_known


class Fence(Coverage):
    """Stops a traced run before code that has not been rewritten does what is in doubt."""

    def __init__(self, doubts: Doubts, listener: alerts.Listener) -> None:
        super().__init__(doubts.call.survey, listener)
        self._doubts, self._known = doubts, doubts.call.survey.codes
        self.objection: str | None = None

    def __enter__(self) -> Any:
        super().__enter__()
        self._inner = stepping.CallWatch(self._on_any_call)
        self._on_library_call: Any = sys.gettrace()
        self._inner.start(with_instructions=False)
        return self

    def stop(self) -> None:
        if inner := vars(self).pop("_inner", None):
            inner.stop()
        super().stop()

    def _on_any_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        key, doubts = id(frame.f_code), self._doubts
        if doubts.coverage is not None and _is_called_in_a_package(frame):
            self._object("it uses an installed package, and something that may have side effects")
        if key in self._known or key in EDITED:
            is_doubted = doubts.barred.get(key) or key in doubts.tests or key in doubts.catchers
            return self._on_line if is_doubted else None
        filename = frame.f_code.co_filename
        is_file = frame.f_code.co_name == "<module>" and filename == frame.f_globals.get("__file__")
        is_import = is_file and roles[filename] == USER
        is_method = key in doubts.call.survey.methods
        if is_import or (is_method and not is_library(frame.f_globals.get("__name__"))):
            name = frame.f_globals.get("__name__") if is_import else frame.f_code.co_qualname
            self._object(f"it runs `{name}`, which the survey has not seen")
        return self._on_library_call(frame, event, argument)

    def _on_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        key, line, doubts = id(frame.f_code), frame.f_lineno, self._doubts
        if event == "exception" and key in doubts.catchers and argument[0] is not StopIteration:
            self.objection = f"`{frame.f_code.co_qualname}` may catch an error of tracing"
        elif event == "line" and line in doubts.barred.get(key, ()):
            self._object(f"line {line} uses something that may have side effects")
        elif event == "line" and (tests := doubts.tests.get(key, {}).get(line)):
            is_answered = tests == {"isinstance"} and not (open_body() or assumed().has_lists)
            if not is_answered:
                self._object(f"line {line} tests a type")
        return self._on_line

    def _note_impurity(self, frame: FrameType, why: str) -> None:
        super()._note_impurity(frame, why)
        if self.impurity is not None:
            self._object(why)

    def _object(self, why: str) -> None:
        """Raising also ends the watch, so the run must not be used even if it goes on."""
        self.objection = why
        raise Abandoned(why)

    def matches(self, earlier: Coverage) -> bool:
        return True


def _is_called_in_a_package(frame: FrameType) -> bool:
    """A survey of chosen lines does not read packages. Imports and hooks do not count."""
    code = frame.f_code
    if "-packages" not in code.co_filename or is_library(frame.f_globals.get("__name__")):
        return False
    hooks = [getattr(hook, "__code__", None) for hook in gc.callbacks]
    for caller, _ in traceback.walk_stack(frame):
        module = str(caller.f_globals.get("__name__"))
        is_hook = caller.f_code in hooks or caller.f_code.co_name == "__del__"
        if is_hook or module.startswith(("importlib", "llvmlite")):
            return False
        if module == f"{__package__}.speculation":
            break
    return not is_internal[code.co_filename]


class Abandoned(BaseException):
    """The whole traced run is void."""
