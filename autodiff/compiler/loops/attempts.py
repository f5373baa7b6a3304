"""When `jit` tries to keep a function's loops, and what became of each."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...codegen.loops.steps import Unsupported
from ...cpython.source import has_loop
from ..arguments import SurveyedCall
from ..errors import Refusal
from ..purity.survey import Survey
from ..recording import Recording, record
from ..rehearsal import first_line
from . import combinators
from .session import COMPILED
from .speculation import Speculation


class FirstCall(NamedTuple):
    recording: Recording
    result: Any


def has_loops(survey: Survey) -> bool:
    uses_combinator = any(id(f) in survey.seen for f in combinators.TWINS)
    return uses_combinator or any(map(has_loop, survey.codes.values()))


def obstacle(survey: Survey) -> str | None:
    """Why code that no run has vouched for may not be traced."""
    if survey.refusals:
        return survey.refusals[0].why
    for ref in (*survey.verdicts.values(), *survey.caches):
        return f"it uses `{ref.path}`, which only a run can show to be safe"
    return "it calls a primitive" if survey.primitive_bodies else None


class LoopAttempts:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._outcomes: dict[str, str] = {}  # by the loop's line
        self._has_side_effects = False

    def record(self, call: SurveyedCall, args: Any, kwargs: Any) -> FirstCall | None:
        """A recording that keeps a loop. Without one, everything is left as it was."""
        if self._has_side_effects or not has_loops(call.survey):
            return None
        notes: dict[str, str] = {}
        speculation, why = None, obstacle(call.survey)
        try:
            if why is None:
                speculation = Speculation(self._function, args, kwargs, call, notes)
                recording = record(speculation)
                if recording is not None and not speculation.before.has_changed():
                    first = FirstCall(recording, recording.first_result(speculation))
                    self._outcomes, speculation = self._outcomes | notes, None
                    return first
        except (Refusal, Unsupported) as error:
            why = error.reason.why if isinstance(error, Refusal) else str(error)
        finally:
            if speculation is not None and speculation.before.has_changed():
                self._has_side_effects = True
                speculation.before.restore()
        if why is not None and not notes and speculation is None:
            notes[first_line(self._function)] = COMPILED
        unrolled = f"unrolled, because {why}"
        self._outcomes |= {line: unrolled if x == COMPILED else x for line, x in notes.items()}
        return None

    def describe(self) -> list[str]:
        return [f"loop at {line}: {outcome}" for line, outcome in self._outcomes.items()]
