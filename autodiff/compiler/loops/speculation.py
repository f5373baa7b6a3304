"""Recording a call with its loops captured, before any rehearsal.

A rehearsal would run every turn, and under `grad` a hundred times as slowly as the plain function.
So the call is traced at once, with nothing let run that could act outside the objects that it
reaches. If anything goes wrong, those objects are put back, and it is rehearsed as usual.
"""

from collections.abc import Callable
from typing import Any

from ...codegen.loops.steps import Unsupported
from ...core import trees
from ...core.trace import opaque
from ...core.tracer import Tracer
from ...cpython import alerts
from ...cpython.stepping import is_debugged
from ...frontend.standins import stand_in_for
from ...graph.nodes import Graph
from ..arguments import SurveyedCall
from ..errors import Reason, Refusal
from ..ledger import Ledger
from ..purity.coverage import Coverage
from ..recorder import Recorder
from ..rehearsal import Rehearsal, first_line
from . import operation, runtime
from .assumptions import Assumptions, assuming
from .doubts import Doubts, Fence
from .lists import Packed
from .session import UNREADABLE, Session, describe, entered
from .snapshots import Snapshot
from .surroundings import Surroundings

NO_LOOP = "it has no loop to compile"


class Speculation(Rehearsal):
    """Stands where a rehearsal would, without running anything. `notes` tells of each loop."""

    def __init__(
        self, function: Callable[..., Any], args: Any, kwargs: Any, doubts: Doubts, caution: int
    ) -> None:
        self.function, self.args, self.kwargs, self.call = function, args, kwargs, doubts.call
        self.ledger, self.called = Ledger(), frozenset()
        self.coverage, self.objection = doubts.coverage, None
        self.alerts, self.writes = [], []
        self.notes: dict[str, str] = {}
        survey = self.call.survey
        if is_debugged() and (survey.doubts or doubts.barred):
            raise Unsupported("under a debugger, no watch shows that it has no side effects")
        self._guard = survey.guards.compile(self.call.inputs)
        self.before = Surroundings(survey, function, args, kwargs)
        self.assumptions, self._doubts = Assumptions(caution, self.before.vouched), doubts
        self._fence: Fence | None = None

    def watcher(self, call: SurveyedCall, listener: alerts.Listener) -> Coverage | None:
        is_needed = not self.call.survey.is_plain or self.coverage is not None
        self._fence = Fence(self._doubts, listener) if is_needed and not is_debugged() else None
        return self._fence

    def _refusal(self, why: str) -> Refusal:
        return Refusal(Reason(why, first_line(self.function)))

    def traced(self, recorder: Recorder) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            session = Session(recorder, self._doubts, self.notes)
            try:
                with entered(session), assuming(self.assumptions):
                    result = _with_real_lists(
                        runtime.callee(stand_in_for(self.function))(*args, **kwargs)
                    )
            except Exception as error:
                raise self._refusal(describe(error)) from error
            if self._fence is not None and self._fence.objection is not None:
                raise Unsupported(self._fence.objection)
            if not session.captures:
                raise Unsupported(f"`{session.unread}` {UNREADABLE}" if session.unread else NO_LOOP)
            if not self.assumptions.hold():
                raise Unsupported("it writes to a plain array that a loop has taken a part of")
            self._is_transformed = session.is_transformed
            return result

        return run

    def expected(self, result: Any) -> Any:
        """Only a plain run shows which numbers are Python's. A transform gives NumPy's anyway."""
        leaves = trees.flatten(result)[0]
        if self._is_transformed or not any(isinstance(x, Tracer) and not x.shape for x in leaves):
            return result
        try:
            with opaque():
                return self.function(*self.args, **self.kwargs)
        finally:
            self.before.objects.restore_arrays()

    def fit(self, graph: Graph) -> None:
        operation.finish(graph)

    def restored_result(self, rerun: bool = False) -> Any:
        raise self._refusal("the compiled call does not follow the recording")


class RehearsedSpeculation(Speculation):
    """For a call that keeps state, of which only a rehearsal shows what it changes."""

    def __init__(self, rehearsal: Rehearsal, doubts: Doubts, caution: int) -> None:
        super().__init__(rehearsal.function, rehearsal.args, rehearsal.kwargs, doubts, caution)
        self._guard, self.writes, self.result = rehearsal._guard, rehearsal.writes, rehearsal.result
        self.alerts = rehearsal.alerts

    def expected(self, result: Any) -> Any:
        return self.result


def _with_real_lists(result: Any) -> Any:
    reached = Snapshot([holder := [result]], is_strict=False)
    for packed in [x for x in reached.seen.values() if type(x) is Packed]:
        items = packed.unpacked()
        for place in reached.places_of(packed):
            place.set(items)
    result = holder[0]
    if type(result) is tuple and any(type(x) in (Packed, tuple) for x in result):
        return tuple(map(_with_real_lists, result))
    return result
