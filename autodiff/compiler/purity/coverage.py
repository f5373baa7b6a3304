"""Which lines a run executes, so that a `print` on a branch not taken does no harm."""

import logging
import random
from types import FrameType
from typing import TYPE_CHECKING, Any, Self

from ...core.trace import state
from ...cpython import alerts, stepping
from ...cpython.callsite import describe, user_line
from ...cpython.mentions import is_seeding
from ..errors import Reason
from . import outlets
from .marks import Marks

if TYPE_CHECKING:
    from .survey import Survey

# Functions through which a library shows that a call was not pure, by the id of their code.
_TELLTALES = {
    id(random.SystemRandom.getrandbits.__code__): "it makes a random generator without a seed",
    id(logging.Logger.handle.__code__): "it writes to a log",
    id(alerts.SHOWING): "it gives a warning",
}


def _starts_an_iteration(frame: FrameType) -> bool:
    """ARPACK begins at a random vector, and any such vector leads to the same eigenvalues."""
    return str(frame.f_globals.get("__name__")).startswith("scipy.sparse.linalg._eigen.arpack")


class Coverage:
    """Watches each line of the surveyed code, and each instruction of the code that tests types.

    With a `listener` it also watches what libraries do. Tables are by the id of the code.
    """

    def __init__(self, survey: "Survey", listener: alerts.Listener | None = None) -> None:
        self.lines: dict[int, set[int]] = {code: set() for code in survey.codes}
        self.path = 0  # a hash of the instructions that ran where types are tested
        self.made: dict[int, Marks] = {}  # what caches were given, by its id, as it was then
        self.called: set[str] = set()  # methods that ran although no surveyed code names them
        self.impurity: Reason | None = None
        self.is_complete = False  # stays False if a debugger took over meanwhile
        self._exact, self._memoised = survey.type_testers, survey.memoised
        self._methods, self._listener = survey.methods, listener
        self._usual: set[tuple[int, int]] = set()  # the lines outside the filling of a cache
        self._fillings = 0
        self._outlets: dict[int, dict[int, str]] = {}

    def __enter__(self) -> Self:
        watched = {*self.lines, *_TELLTALES, *self._methods}
        packages = outlets.WATCHED_PACKAGES if self._listener else ()

        def on_call(frame: FrameType, event: str, argument: Any) -> Any:
            if id(frame.f_code) in watched:
                return self._enter(frame)
            if packages and str(frame.f_globals.get("__name__")).startswith(packages):
                return self._enter_library(frame)
            return None

        self._watch = stepping.CallWatch(on_call)
        self._watch.start(with_instructions=bool(self._exact))
        return self

    def __exit__(self, *exception: Any) -> None:
        self.stop()

    def stop(self) -> None:
        if watch := vars(self).get("_watch"):
            self.is_complete = watch.stop() or self.is_complete
            del self._watch

    def _enter(self, frame: FrameType) -> Any:
        code = id(frame.f_code)
        if state.opaque:
            return None
        if code in _TELLTALES:
            if self._is_telling(frame):
                self._note_impurity(frame, _TELLTALES[code])
            return None
        if code not in self.lines:
            self.called.add(self._methods[code])
            return None
        self._on_step(frame, "call", None)
        if code in self._memoised:
            self._fillings += 1
            return self._until_return
        return stepping.follow(frame, self._on_step, with_instructions=code in self._exact)

    def _on_step(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = id(frame.f_code)
        if event != "opcode":
            self.lines[code].add(frame.f_lineno)
            if not self._fillings and code not in self._memoised:
                self._usual.add((code, frame.f_lineno))
        elif not self._fillings:
            self.path = hash((self.path, frame.f_lasti))
        return self._on_step

    def _until_return(self, frame: FrameType, event: str, argument: Any) -> Any:
        self._on_step(frame, event, argument)
        if event == "return":
            self._fillings -= 1
            self.made[id(argument)] = Marks([argument])
        return self._until_return

    def _is_telling(self, frame: FrameType) -> bool:
        if frame.f_code is alerts.SHOWING:  # the listener hears the others
            listener = self._listener
            return bool(listener and listener.has_own_filters() > listener.has_own_recipient())
        caller = frame.f_back
        return caller is None or not (is_seeding(caller) or _starts_an_iteration(caller))

    def _enter_library(self, frame: FrameType) -> Any:
        if state.opaque or self.impurity is not None:
            return None
        if why := outlets.on_entry(frame):
            self._note_impurity(frame, why)
        if id(frame.f_code) not in self._outlets:
            self._outlets[id(frame.f_code)] = outlets.by_line(frame)
        return self._on_library_line if self._outlets[id(frame.f_code)] else None

    def _on_library_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        if why := self._outlets[id(frame.f_code)].get(frame.f_lineno):
            self._note_impurity(frame, why)
        return self._on_library_line

    def _note_impurity(self, frame: FrameType, why: str) -> None:
        while id(frame.f_code) not in self.lines:
            if frame.f_code.co_name == "<module>" and frame.f_globals["__name__"] != "__main__":
                return  # an import, which happens once
            if frame.f_back is None:
                self.impurity = self.impurity or Reason(why, user_line())
                return
            frame = frame.f_back
        self.impurity = self.impurity or Reason(why, describe(frame.f_code, frame.f_lasti))

    def matches(self, earlier: "Coverage") -> bool:
        """Filling a cache is left out, since it happens in one run and not in the next."""
        is_covered = all(lines <= earlier.lines[code] for code, lines in self.lines.items())
        is_same = (self._usual, self.path) == (earlier._usual, earlier.path)
        return self.is_complete and is_covered and is_same
