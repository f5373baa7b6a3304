"""Which lines a run executes, so that a `print` on a branch not taken does no harm."""

import logging
import random
from collections import Counter, defaultdict
from types import CodeType, FrameType
from typing import Any, Self

from ...core.trace import opaque, state
from ...cpython import alerts, stack, stepping
from ...cpython.callsite import USER, describe, is_internal, is_standard, roles, user_line
from ...cpython.mentions import Site, blocks_in, is_seeding
from ..errors import Reason
from . import outlets
from .known import REFLECTING_MODULES
from .libraries import is_installed, is_read
from .marks import Marks
from .observing import ANY_OWNER, ENTRY, Observer, Read
from .reading import follow_read
from .survey import Survey

# Functions through which a library shows that a call was not pure, by the id of their code.
_TELLTALES = {
    id(random.SystemRandom.getrandbits.__code__): "it makes a random generator without a seed",
    id(logging.Logger.handle.__code__): "it writes to a log",
    id(alerts.SHOWING): "it gives a warning",
}
_ASKED = ("__getattr__", "__hash__", "__eq__")  # by Python and the engine, more often or less


def _starts_an_iteration(frame: FrameType) -> bool:
    """ARPACK begins at a random vector, and any such vector leads to the same eigenvalues."""
    return str(frame.f_globals.get("__name__")).startswith("scipy.sparse.linalg._eigen.arpack")


class Coverage:
    """Watches each line of the surveyed code, and each instruction of the code that tests types.

    With a `listener` it also watches what libraries do, and tells a live survey what packages
    read. Tables are by the id of the code.
    """

    def __init__(self, survey: Survey, listener: alerts.Listener | None = None) -> None:
        self.is_live = survey.is_live and listener is not None
        self.lines: dict[int, set[int]] = survey.package_lines if self.is_live else {}
        self.blocks: dict[int, set[int]] = {code: set() for code in survey.branching}  # that ran
        self.reads: list[Read] = []  # those of packages
        self.unsurveyed: set[int] = set()  # code that ran without being watched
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
        self._survey = survey
        # With packages: how often each instruction ran. Their order may hang on addresses.
        self._steps: dict[int, Counter[int]] = defaultdict(Counter)
        self._observer = Observer(self._note_read, survey)
        self.idle = survey.idle
        self.keyed_lookups = self._observer.keyed_lookups

    def __enter__(self) -> Self:
        codes, methods, is_rehearsal = self._survey.codes, self._methods, bool(self._listener)

        def on_call(frame: FrameType, event: str, argument: Any) -> Any:
            code = frame.f_code
            if id(code) in codes or id(code) in methods or id(code) in _TELLTALES:
                return self._enter(frame)
            if is_rehearsal and not is_internal[code.co_filename]:
                return self._enter_unsurveyed(frame)
            return None

        self._watch = stepping.CallWatch(on_call)
        self._watch.start(bool(self._exact or self.blocks) or self._survey.is_live)
        return self

    def __exit__(self, *exception: Any) -> None:
        self.stop()

    def stop(self) -> None:
        if watch := vars(self).get("_watch"):
            self.is_complete = watch.stop() or self.is_complete
            del self._watch
        if self.is_live:
            self._survey.close()
        for code in self._survey.codes:
            self.lines.setdefault(code, set())
        vars(self).pop("_observer", None)  # which refers to this

    def has_entered(self, code: CodeType) -> bool:
        return bool(self.lines.get(id(code))) or id(code) in self.unsurveyed

    def _enter(self, frame: FrameType) -> Any:
        code = id(frame.f_code)
        if state.opaque or self._survey.overflow is not None:
            return None
        if code in _TELLTALES:
            if self._is_telling(frame):
                self._note_impurity(frame, _TELLTALES[code])
            return None
        filename = frame.f_code.co_filename
        if code not in self._survey.codes and self.is_live and roles[filename] != USER:
            site = Site(frame.f_code, frame.f_lineno)
            self._note_read(Read(ANY_OWNER, self._methods[code], site))
        if code not in self._survey.codes:
            self.called.add(self._methods[code])
            return None
        self.lines.setdefault(code, set())
        if is_standard(filename):  # the engine calls it too, in one run or the other
            self.unsurveyed.add(code)
            return None
        is_packaged, is_memoised = code in self._survey.packaged, code in self._memoised
        self._fillings += is_memoised
        if is_packaged:
            self._note_line(code, ENTRY)
        self._note_line(code, frame.f_lineno or ENTRY)
        hook = self._observing_hook(frame.f_code) if self._survey.is_live else self._on_step
        is_exact = self._survey.is_live or code in self._exact
        if code in self.blocks:
            hook, is_exact = self._noting_blocks(frame.f_code, hook, is_exact), True
        return stepping.follow(frame, self._until_return(hook) if is_memoised else hook, is_exact)

    def _on_step(self, frame: FrameType, event: str, argument: Any) -> None:
        """As a frame's hook it stays in place, although it returns None."""
        if event != "opcode":
            self._note_line(id(frame.f_code), frame.f_lineno)
        elif not self._fillings:
            self.path = hash((self.path, frame.f_lasti))

    def _noting_blocks(self, code: CodeType, hook: stepping.Hook, is_exact: bool) -> stepping.Hook:
        blocks, entered = blocks_in(code), self.blocks[id(code)]

        def on_step(frame: FrameType, event: str, argument: Any) -> None:
            if event == "opcode":
                entered.add(blocks[frame.f_lasti][0])
            if is_exact or event != "opcode":
                hook(frame, event, argument)

        return on_step

    def _note_line(self, code: int, line: int) -> None:
        if not self._fillings:
            self._usual.add((code, line))
        if line not in self.lines[code]:
            self.lines[code].add(line)
            if self.is_live and (followers := self._survey.packaged.get(code)):
                with opaque():
                    for follow in list(followers):
                        follow(line)
                    self._survey.spread()

    def _observing_hook(self, code: CodeType) -> stepping.Hook:
        accesses = stack.accesses_in(code) if self.is_live else {}
        number, observer, steps = id(code), self._observer, self._steps[id(code)]
        observe = observer.before if number in self._survey.packaged else observer.before_use

        def on_step(frame: FrameType, event: str, argument: Any) -> None:
            if event != "opcode":
                self._note_line(number, frame.f_lineno or ENTRY)
                return
            if not self._fillings:
                steps[frame.f_lasti] += 1
            if access := accesses.get(frame.f_lasti):
                observe(frame, access)

        return on_step

    def _note_read(self, read: Read) -> None:
        self.reads.append(read)
        with opaque():
            follow_read(self._survey, read)
            self._survey.spread()

    def _until_return(self, hook: stepping.Hook) -> stepping.Hook:
        def on_step(frame: FrameType, event: str, argument: Any) -> None:
            hook(frame, event, argument)
            if event == "return":
                self._fillings -= 1
                self.made[id(argument)] = Marks([argument])

        return on_step

    def _enter_unsurveyed(self, frame: FrameType) -> Any:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(outlets.WATCHED_PACKAGES):
            return self._enter_library(frame)
        if state.opaque:
            return None
        if module not in REFLECTING_MODULES:
            self.unsurveyed.add(id(frame.f_code))
            self._check_unreached(frame, module)
        elif self.is_live:
            caller = frame
            while caller.f_back and is_standard(caller.f_code.co_filename):
                caller = caller.f_back
            if not is_internal[caller.f_code.co_filename]:
                self._observer.before_reflection(frame, caller)
        return None

    def _check_unreached(self, frame: FrameType, module: str) -> None:
        """Surveyed code should call no package that the survey lacks. The collector may, once."""
        code, caller = frame.f_code, frame.f_back
        is_called = caller is not None and id(caller.f_code) in self._survey.codes
        if is_called and self.is_live and is_installed(code.co_filename) and is_read(module):
            why = f"it comes to {module}.{code.co_qualname} in a way that is not followed"
            self.impurity = self.impurity or Reason(why, user_line(), may_settle=True)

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
        while id(frame.f_code) not in self._survey.codes:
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
        is_covered &= all(x <= (earlier.blocks.get(code) or x) for code, x in self.blocks.items())
        return self.is_complete and is_covered and self._course() == earlier._course()

    def departure(self, earlier: "Coverage") -> Site | None:
        """A line that only one of the two runs came to."""
        places = self._usual ^ earlier._usual
        sites = (Site(self._survey.codes[code], line) for code, line in places if line)
        return min(sites, key=lambda site: (site.code.co_filename, site.line), default=None)

    def _course(self) -> tuple[Any, ...]:
        exact = self._exact | self._survey.packaged.keys()
        steps = {
            code: counts.keys() if self._survey.codes[code].co_name in _ASKED else counts
            for code, counts in self._steps.items()
            if counts and code in exact
        }
        return self._usual, self.path, steps
