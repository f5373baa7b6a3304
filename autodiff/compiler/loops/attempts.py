"""When `jit` tries to keep a function's loops, and what became of each."""

import contextlib
import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

from ...codegen.loops.native import LoopFailed
from ...codegen.loops.steps import Unsupported
from ...cpython.callsite import USER, roles
from ...cpython.source import has_loop
from ..arguments import SurveyedCall
from ..errors import Refusal
from ..purity.coverage import Coverage
from ..purity.survey import Survey
from ..recording import Recording, record
from ..rehearsal import Rehearsal, first_line
from ..state.lifting import Lifting
from . import combinators
from .assumptions import MOST_CAUTION
from .doubts import Abandoned, Doubts
from .session import COMPILED
from .speculation import NO_LOOP, RehearsedSpeculation, Speculation

_MOST_FAILURES = 4  # after which loops are unrolled, since every call seems to need the Python


class FirstCall(NamedTuple):
    recording: Recording
    result: Any


def has_loops(survey: Survey) -> bool:
    uses_combinator = any(id(f) in survey.seen for f in combinators.TWINS)
    return uses_combinator or any(map(has_loop, survey.codes.values()))


def _has_users_loop(survey: Survey) -> bool:
    return any(has_loop(x) and roles[x.co_filename] == USER for x in survey.codes.values())


class LoopAttempts:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._outcomes: dict[str, str] = {}  # by the loop's line
        self._has_side_effects = self._keeps_state = False
        self._caution = 0  # with which the next attempt starts
        self._guessing: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._failures = 0  # of first calls in a row

    def may_mend(self, recording: Recording) -> bool:
        """After a loop has failed: whether to record again, since a guess may be the cause."""
        caution = self._guessing.pop(recording.program, MOST_CAUTION)
        self._caution = max(self._caution, caution + 1) if caution < MOST_CAUTION else self._caution
        return caution < MOST_CAUTION

    def record(self, call: SurveyedCall, args: Any, kwargs: Any) -> FirstCall | None:
        """A recording that keeps a loop. Without one, everything is left as it was.

        It raises `LoopFailed` where that may be due to this call's numbers, as an error would be.
        """
        if self._has_side_effects or self._keeps_state or not has_loops(call.survey):
            return None
        again = lambda lines: SurveyedCall(self._function, args, kwargs, lines)
        speculate = functools.partial(Speculation, self._function, args, kwargs)
        return self._record(call.survey, lambda: Doubts(call, again), speculate)

    def record_rehearsed(self, rehearsal: Rehearsal) -> FirstCall | None:
        """The same for a call that keeps state. Without a recording, that state is undone."""
        plan = rehearsal.call.plan
        if rehearsal.objection or not plan.keeps_state or not has_loops(rehearsal.call.survey):
            return None

        def surveyed(lines: Coverage | None) -> SurveyedCall:
            lifting = Lifting(plan, (), rehearsal.args, rehearsal.kwargs)
            with lifting.installed():
                call = SurveyedCall(
                    self._function, lifting.args, lifting.kwargs, lines, lifting=lifting
                )
            call.plan = plan
            return call

        if not self._keeps_state:
            self._keeps_state, self._outcomes = True, {}
        rehearsal.undo_writes()
        with contextlib.suppress(LoopFailed):
            speculate = functools.partial(RehearsedSpeculation, rehearsal)
            doubted = lambda: Doubts(surveyed(None), surveyed)
            return self._record(rehearsal.call.survey, doubted, speculate)
        return None

    def _record(
        self,
        survey: Survey,
        doubted: Callable[[], Doubts],
        speculate: Callable[[Doubts, int], Speculation],
    ) -> FirstCall | None:
        notes: dict[str, str] = {}
        first_caution, self._caution = self._caution, 0
        try:
            doubts = doubted()
            for caution in range(first_caution, MOST_CAUTION + 1):
                speculation = speculate(doubts, caution)
                notes = speculation.notes
                if (first := self._unless_failed(speculation)) is not None:
                    self._outcomes, self._failures = self._outcomes | notes, 0
                    if speculation.assumptions.has_guessed:
                        self._guessing[first.recording.program] = caution
                    return first
                if not speculation.assumptions.has_guessed:
                    break
            self._failures += 1
            if self._failures <= _MOST_FAILURES:
                raise LoopFailed
            why = LoopFailed.why
        except (Refusal, Unsupported, Abandoned) as error:
            why = error.reason.why if isinstance(error, Refusal) else str(error)
        if not notes and why != NO_LOOP and _has_users_loop(survey):
            notes = {first_line(self._function): COMPILED}
        unrolled = f"unrolled, because {why}"
        self._outcomes |= {line: unrolled if x == COMPILED else x for line, x in notes.items()}
        return None

    def _unless_failed(self, speculation: Speculation) -> FirstCall | None:
        try:
            return self._first_call(speculation)
        except Refusal as refusal:
            if isinstance(refusal.__cause__, LoopFailed):
                return None
            raise

    def _first_call(self, speculation: Speculation) -> FirstCall:
        try:
            recording = record(speculation)
            if recording is None or speculation.before.have_changed():
                raise Unsupported("it changes an object that it has not made")
        finally:
            if speculation.before.have_changed():
                self._has_side_effects = True
                speculation.before.restore()
        return FirstCall(recording, recording.first_result(speculation))

    def describe(self) -> list[str]:
        return [f"loop at {line}: {outcome}" for line, outcome in self._outcomes.items()]
