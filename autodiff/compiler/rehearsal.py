"""The real call that comes before a recording, and shows whether there may be one."""

import time
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from gradients.arrays import Array

from ..core.snapshots import is_frozen
from ..core.trace import state
from ..cpython import alerts
from ..cpython.callsite import describe
from ..cpython.stepping import is_debugged
from ..frontend.standins import stand_in_for
from ..graph.nodes import Graph
from ..transforms.wrapping import Transformed
from .arguments import SurveyedCall
from .errors import Reason
from .ledger import Ledger
from .purity import libraries
from .purity.coverage import Coverage
from .purity.guards import equal_bits
from .purity.known import Verdict
from .purity.reading import is_packages
from .recorder import Recorder
from .state.references import References


def first_line(function: Any) -> str:
    """Where the user's function starts, for a reason that has no line of its own."""
    while isinstance(function, Transformed) or hasattr(function, "func"):
        function = function.function if isinstance(function, Transformed) else function.func
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    return repr(function) if code is None else describe(code, 2 * len(code.co_cellvars) + 2)


def watched(
    function: Callable[..., Any],
    args: Any,
    kwargs: Any,
    listener: alerts.Listener,
    coverage: Coverage | None,
) -> Any:
    """The result of a call. Both watchers end twice, since an interrupt may cut one end short."""
    try:
        with listener, coverage or nullcontext():
            return function(*args, **kwargs)
    finally:
        listener.stop()
        if coverage is not None:
            coverage.stop()


def _is_beside_the_recording() -> bool:
    """In a primitive, which a replay runs too, or in an import or a compilation, which run once."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_code is watched.__code__:
            break
        if str(frame.f_globals.get("__name__")).startswith(("importlib", "numba.")):
            return True
    return state.opaque


class Rehearsal:
    """Calls the function on the real arguments, so that it returns, raises and writes as it does.

    Unless there is an `objection`, all that the call changed can be undone, and it may be repeated
    unseen. If it `settles`, a package that changes its own state gets another call to finish.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        args: Any,
        kwargs: Any,
        ledger: Ledger,
        insists: bool,
        call: SurveyedCall,
        called: frozenset[str],
        settles: bool,
        references: References,
    ) -> None:
        self.function, self.args, self.kwargs, self.ledger = function, args, kwargs, ledger
        may_watch = insists or not is_debugged()  # watching a run hides it from a debugger
        plan, captured = call.plan, [ref.value for ref in call.survey.arrays]
        if may_watch and call.survey.has_packages:
            call = SurveyedCall(function, args, kwargs, called=called, is_live=True)
            call.plan, captured = plan, [*captured, *plan.changes.arrays()]
        self.call = call
        self.called = called  # the methods that libraries call by name
        self.coverage = None
        listener = alerts.Listener(drops=False, is_deaf=_is_beside_the_recording)
        if not call.survey.is_plain and may_watch:
            self.coverage = Coverage(call.survey, listener)
        may_be_watched = Verdict.WATCHED in call.survey.verdicts or call.survey.is_live
        self._ambient = libraries.Ambient() if may_be_watched else None
        arrays = [ref.value for ref in call.inputs if _is_mutable(ref.value)]
        arrays += {id(x): x for x in captured if not is_frozen(x)}.values()
        before = [x.copy() for x in arrays]
        start = time.perf_counter()
        with ledger.new_pass(), plan.noting_opened(), references.discounted():
            self.result = watched(function, args, kwargs, listener, self.coverage)
        self.seconds = time.perf_counter() - start
        self.alerts = listener.alerts
        call.survey.idle.use(plan.opened)  # the run has read their copies
        self.objection, self.writes = call.survey.overflow, []
        if self.objection is not None:
            return
        self._guard, plan.is_rehearsed = call.survey.guards.compile(call.inputs), True
        self.objection = change = self.side_effect()
        if change is not None and change.may_settle and settles:
            return
        each = zip(arrays, before)
        self.writes = [(x, old, x.copy()) for x, old in each if not _is_as_it_was(x, old)]
        plan.written = {id(x) for x, _, _ in self.writes} & set(map(id, captured))
        plan.changes.note_draws()
        # What no guard misses may be the private business of a primitive or a package.
        if change is not None or not (ledger.outcomes or call.survey.has_packages):
            plan.changes.note_stores()
        try:
            if plan.keeps_state:
                self.undo_writes()
                change = self.side_effect()
            self.objection = change or self._doubt() or self.objection_to(self.alerts)
        finally:
            if plan.keeps_state:
                self.redo_writes()

    def objection_to(self, heard: list[alerts.Alert]) -> Reason | None:
        """A replay gives no warning. By default, NumPy's about numbers appear once for a line."""
        for alert in heard:
            action, is_numeric = alert.action(), alert.category is RuntimeWarning
            if action in ("error", "always") or (action != "ignore" and not is_numeric):
                why = f"it gives the {alert.category.__name__} {alert.text!r}"
                return Reason(why, first_line(self.function), is_passing=is_numeric)
        return None

    def side_effect(self) -> Reason | None:
        """What has changed since before the call."""
        survey, found = self.call.survey, self._guard(self.args, self.kwargs)
        if type(found) is int:
            changed = [survey.guards.subjects[found]]
        else:
            changed = [ref for ref, x in zip(self.call.inputs, found[0]) if x is not ref.value]
        if not changed:
            return None
        line = first_line(self.function) if changed[0].site is None else str(changed[0].site)
        return Reason(
            f"it changes `{changed[0].path}`", line, may_settle=is_packages(survey, changed[0])
        )

    def _doubt(self) -> Reason | None:
        survey, coverage = self.call.survey, self.coverage
        if coverage is not None and not coverage.is_complete:
            coverage = self.coverage = None
        if coverage is None and survey.is_live:
            return Reason("a debugger took over while it ran", first_line(self.function))
        if coverage is None:
            for ref in survey.verdicts.values():
                return survey.reason(
                    ref, f"under a debugger, its use of `{ref.path}` is not followed"
                )
            return None
        if coverage.impurity is not None:
            return coverage.impurity
        if self._ambient and Verdict.WATCHED in survey.verdicts and self._ambient.has_changed():
            why = "it draws from NumPy's global generator, or changes the warning filters"
            return survey.reason(survey.verdicts[Verdict.WATCHED], why)
        return None

    def watcher(self, call: SurveyedCall, listener: alerts.Listener) -> Coverage | None:
        """What watches the traced run."""
        return self.coverage and Coverage(self.call.survey)

    def traced(self, recorder: Recorder) -> Callable[..., Any]:
        """What to call on traced arguments."""
        return stand_in_for(self.function)

    def expected(self, result: Any) -> Any:
        """What the Python returns, where the traced run has returned `result`."""
        return self.result

    def fit(self, graph: Graph) -> None:
        """The last changes to the recorded graph."""

    def undo_writes(self) -> None:
        for x, old, _ in self.writes:
            _overwrite(x, old)
        self.call.plan.changes.undo()

    def redo_writes(self) -> None:
        for x, _, new in self.writes:
            _overwrite(x, new)
        self.call.plan.changes.redo()

    def restored_result(self, rerun: bool = False) -> Any:
        """The call's result, with everything as the call left it."""
        if rerun:
            self.undo_writes()
            with self.ledger.new_pass():
                return self.function(*self.args, **self.kwargs)
        self.redo_writes()
        return self.result


def _is_mutable(x: Any) -> bool:
    return not isinstance(x, np.generic | float | complex)


def _is_as_it_was(x: Array, old: Array) -> bool:
    """One that has been given another shape is left to the guard, which refuses it."""
    return (x.shape, x.dtype) != (old.shape, old.dtype) or equal_bits(x, old)


def _overwrite(x: Array, values: Array) -> None:
    if getattr(x.flags, "writeable", True):  # else it was written through another argument
        x[...] = values
