"""Recording a call with its loops captured, before any rehearsal.

A rehearsal would run every turn, and under `grad` a hundred times as slowly as the plain function.
So where the survey finds nothing that could act outside the objects that the call reaches, the call
is traced at once. If anything goes wrong, those objects are put back, and it is rehearsed as usual.
"""

from collections.abc import Callable
from typing import Any

from ...codegen.loops.steps import Unsupported
from ...core import trees
from ...core.trace import opaque
from ...core.tracer import Tracer
from ...frontend.standins import stand_in_for
from ...graph.nodes import Graph
from ..arguments import SurveyedCall
from ..errors import Reason, Refusal
from ..ledger import Ledger
from ..purity.guards import equal_bits
from ..recorder import Recorder
from ..rehearsal import Rehearsal, first_line
from . import operation
from .calls import callee
from .session import Session, entered
from .snapshots import Snapshot


class Speculation(Rehearsal):
    """Stands where a rehearsal would, without running anything. `notes` tells of each loop."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Any,
        kwargs: Any,
        call: SurveyedCall,
        notes: dict[str, str],
    ) -> None:
        self.function, self.args, self.kwargs, self.call = function, args, kwargs, call
        self.ledger, self.called, self.notes = Ledger(), frozenset(), notes
        self.coverage = self.objection = None
        self.alerts, self.writes = [], []
        self._guard = call.survey.guards.compile(call.inputs)
        self.before = Snapshot([function, args, kwargs])

    def _refusal(self, why: str) -> Refusal:
        return Refusal(Reason(why, first_line(self.function)))

    def traced(self, recorder: Recorder) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            stand_in_for(self.function)
            try:
                with entered(session := Session(recorder, self.notes)):
                    result = callee(stand_in_for(self.function))(*args, **kwargs)
            except Exception as error:
                raise self._refusal(f"tracing it fails with {type(error).__name__}") from error
            if not session.captures:
                raise self._refusal("it has no loop to compile")
            if not all(equal_bits(*pair) for pair in session.constants):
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
            self.before.restore_arrays()

    def fit(self, graph: Graph) -> None:
        operation.finish(graph)

    def restored_result(self, rerun: bool = False) -> Any:
        raise self._refusal("the compiled call does not follow the recording")
