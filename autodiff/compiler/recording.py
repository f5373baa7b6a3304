"""A recording: a guard, a program, and the way from its outputs to the function's result."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..codegen.program import Program
from ..core import trees
from ..core.errors import TracingError
from ..core.members import is_object
from ..cpython import alerts
from ..cpython.callsite import describe
from ..graph.nodes import Graph
from ..transforms.wrapping import Transformed
from .arguments import SurveyedCall, contents
from .errors import Reason, Refusal, Unfollowable, float_settings
from .ledger import intercepting
from .pins import Pins
from .primitives import Primitives
from .purity import caches
from .purity.aliases import guard_aliases
from .purity.guards import Guard, Guards
from .recorder import Recorder
from .rehearsal import Rehearsal, first_line, watched
from .results import Finish, Results
from .state.changes import Plan, Variation
from .state.draws import Rewinding
from .state.effects import Append, StateStore, effects_of, require_steady_checks
from .state.lifting import Lifting


@dataclass(slots=True, eq=False)
class Recording:
    guard: Guard
    program: Program | Rewinding
    finish: Finish
    subjects: list[str]  # what each guard is about
    summary: str
    has_primitives: bool
    calls: int = 0

    def first_result(self, rehearsal: Rehearsal) -> Any:
        """The program's result where it can be had, so that each call gives the same bits."""
        self.calls += 1
        if self.has_primitives:
            return rehearsal.restored_result()
        inputs, held = self.guard(rehearsal.args, rehearsal.kwargs)
        with _compiling(rehearsal), np.errstate(all="ignore"):
            outputs = self.program(inputs)
        return (
            rehearsal.restored_result() if outputs is None else self.finish(outputs, inputs, held)
        )


@contextmanager
def _compiling(rehearsal: Rehearsal) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        why = f"the compiler fails with {type(error).__name__}: {error}"
        raise Refusal(Reason(why, first_line(rehearsal.function))) from error


class _Escape(Exception):
    """Plain code has read numbers that depend on the inputs with these `numbers`."""

    def __init__(self, numbers: set[int], reason: Reason) -> None:
        self.numbers, self.reason = numbers, reason


def record(rehearsal: Rehearsal) -> Recording | None:
    """Record the rehearsed call, with as many dynamic inputs as can be followed.

    It gives None if the call reached something for the first time, such as a module, and nothing
    watched what it did there. It may leave the arguments as they were before the rehearsal or
    after it.
    """
    if rehearsal.objection is not None:
        raise Refusal(rehearsal.objection)
    function, plan = rehearsal.function, rehearsal.call.plan
    pins, reason, has_escaped = Pins(_argnums(function)), None, False
    while True:
        rehearsal.undo_writes()
        lifting = None
        if plan.needs_lifting():
            lifting = Lifting(plan, pins.numbers, rehearsal.args, rehearsal.kwargs)
        with nullcontext() if lifting is None else lifting.installed():
            args, kwargs = (lifting or rehearsal).args, (lifting or rehearsal).kwargs
            coverage, called = rehearsal.coverage, rehearsal.called
            call = SurveyedCall(
                function, args, kwargs, coverage, pins.numbers, called, lifting=lifting
            )
            if call.survey.refusals:
                raise Refusal(call.survey.refusals[0])
            if not pins.numbers and _went_unwatched(rehearsal, call):
                return None
            pins.look_at(call)
            version = plan.version()
            try:
                # A transform hands on a new object in place of one that it differentiates.
                if shared := call.numbers_in_shared_objects() - pins.differentiated:
                    why = "one of its arguments is an object that it also reaches in another way"
                    raise _Escape(shared, Reason(why, first_line(function)))
                return _record_with(rehearsal, call)
            except Refusal:
                raise
            except _Escape as escape:
                more, reason, has_escaped = escape.numbers, escape.reason, True
            except Exception as error:
                if plan.version() != version or plan.revise():
                    continue
                has_escaped |= isinstance(error, TracingError)
                more, reason = pins.suspects(call), reason or _why(error, rehearsal)
        if pins.add(more):
            continue
        if plan.keeps_state or not (has_escaped and plan.is_rehearsed and call.survey.arrays):
            raise Refusal(reason)
        plan.may_write, pins = True, Pins(_argnums(function))  # as when it has added zeros


def plan_for(
    call: SurveyedCall, function: Any, args: Any, kwargs: Any, variation: Variation
) -> Plan:
    plan = Plan(call.survey, [*args, *kwargs.values()], variation)
    nests = [nest.ref.value for nest in call.nests]
    if not any(is_object(x) and isinstance(x, dict | list) for x in nests):  # which may hold ties
        plan.copied = set(map(id, nests)) - call.survey.seen.keys()
    with plan.noting_opened():
        for place in np.atleast_1d(_argnums(function)):
            if -len(args) <= place < len(args):
                trees.opened(args[place], copies_all=True)
    return plan


def _went_unwatched(rehearsal: Rehearsal, call: SurveyedCall) -> bool:
    before, coverage = rehearsal.call.survey, rehearsal.coverage
    return (
        not call.survey.modules <= before.modules
        or caches.may_have_edited_new_results(before, coverage)
        or bool(coverage and coverage.called - rehearsal.called)
        or bool(coverage and (coverage.unsurveyed - before.codes.keys()) & call.survey.codes.keys())
    )


def _argnums(function: Any) -> Any:
    return getattr(function.options, "argnums", ()) if isinstance(function, Transformed) else ()


def _why(error: Exception, rehearsal: Rehearsal) -> Reason:
    line, traceback = first_line(rehearsal.function), error.__traceback__
    while traceback is not None:
        if id(traceback.tb_frame.f_code) in rehearsal.call.survey.codes:
            line = describe(traceback.tb_frame.f_code, traceback.tb_lasti)
        traceback = traceback.tb_next
    problem = getattr(error, "problem", None) or str(error)
    if not isinstance(error, Unfollowable):
        problem = f"tracing it fails with {type(error).__name__}: {problem}"
    return Reason(problem.rstrip("."), line)


def _record_with(rehearsal: Rehearsal, call: SurveyedCall) -> Recording:
    lifting, plan, line = call.lifting, rehearsal.call.plan, first_line(rehearsal.function)
    effects: list[StateStore | Append] = []
    listener = alerts.Listener(drops=True)  # the rehearsal has given the warnings
    coverage = rehearsal.watcher(call, listener)
    with Recorder(listener) as recorder:
        tracers: list[Any] = [recorder.input(ref.value) for ref in call.inputs[: call.own_inputs]]
        tracers += call.lifted.activated(recorder) if call.lifted else []
        (args, kwargs), copies = call.with_inputs(tracers)
        before = [contents(container) for container, _ in copies]
        function = rehearsal.traced(recorder)
        recorder.follows_conversions = plan.keeps_state and plan.follows_conversions
        recorder.keeps_floats_weak = plan.keeps_floats_weak
        if lifting is not None and plan.keeps_state:
            recorder.stored = lifting.stored
        primitives = Primitives(recorder, call.survey, rehearsal.ledger.outcomes)
        known, version = {id(x): nest.ref for x, nest in copies}, plan.version()
        try:
            with (
                intercepting(primitives, rehearsal.ledger.kept),
                plan.noting_opened({n: id(x.value) for n, x in known.items()}),
            ):
                result = watched(function, args, kwargs, listener, coverage)
            if lifting is not None and plan.version() == version and recorder.problem is None:
                effects = effects_of(lifting, call.survey, line)
        finally:
            plan.has_converted, recorder.stored = recorder.has_converted, dict
            plan.has_floats = recorder.follows_python_floats
            if lifting is not None:
                lifting.uninstall()
            _refuse_side_effects(rehearsal)
        if plan.version() != version:
            raise Unfollowable("it reaches more than was planned")
        for (container, nest), items in zip(copies, before):
            if list(map(id, contents(container))) != list(map(id, items)):
                why = f"it changes `{nest.ref.path}`"
                raise Refusal(Reason(why, line))
        _refuse_escapes(recorder, call)
        if (objection := rehearsal.objection_to(listener.alerts)) is not None:
            raise Refusal(objection)
        primitives.require_unchanged()
        if call.lifted is not None and plan.keeps_state:
            require_steady_checks(call.lifted, recorder.graph, line)
            _refuse_state_in_primitives(rehearsal, primitives)
        for cache, _ in caches.new_results(call.survey):
            raise Refusal(call.survey.reason(cache, f"it changes what `{cache.path}` holds"))
        if coverage and rehearsal.coverage and not coverage.matches(rehearsal.coverage):
            why, site = (
                "it takes another path when its arguments are traced",
                coverage.departure(rehearsal.coverage),
            )
            raise Unfollowable(why if site is None else f"{why}, at {site}")
        results = Results(call, recorder, tracers, known)
        finish = results.finish(result, rehearsal.expected(result), effects)
        if recorder.problem is not None:
            raise Refusal(recorder.problem)
    written = [call.inputs[i] for i in results.written]
    if not {id(x) for x, _, _ in rehearsal.writes} <= {id(ref.value) for ref in written}:
        why = "it writes to an array that shares memory with another, or in compiled code"
        raise Refusal(Reason(why, line))
    guards = call.survey.guards
    guard_aliases(call.survey, call.inputs, [nest.ref for nest in call.nests], written)
    caches.guard_entries(call.survey)
    _guard_warnings(guards, recorder, rehearsal.alerts + listener.alerts)
    guard = guards.compile(call.inputs, results.held)
    if type(failed := guard(rehearsal.args, rehearsal.kwargs)) is int:
        if call.lifted is not None and call.lifted.inputs:
            path = guards.subjects[failed].path
            raise Unfollowable(f"it changes `{path}`, or an array that shares memory with it")
        why = "it writes to or compares arguments that share memory"
        raise Refusal(Reason(why, line))
    subjects, summary = [ref.path for ref in guards.subjects], _summary(recorder.graph)
    with _compiling(rehearsal):
        rehearsal.fit(recorder.graph)
        program = Program(recorder.graph, updated=results.written)
    run = Rewinding(program, [ref.value for ref in call.inputs]) if plan.changes.ends else program
    return Recording(guard, run, finish, subjects, summary, bool(rehearsal.ledger.outcomes))


def _refuse_side_effects(rehearsal: Rehearsal) -> None:
    """A store that changed nothing in the rehearsal may have put a tracer in a value's place."""
    reason = rehearsal.side_effect()
    if reason is not None:
        raise Refusal(reason, needs_rerun=True)


def _refuse_state_in_primitives(rehearsal: Rehearsal, primitives: Primitives) -> None:
    """A replay stores at its end, which is too late for a body that reads those places."""
    if reached := primitives.reached():
        guards = SurveyedCall(functools.partial(tuple, reached), (), {}).survey.guards
        guard = guards.compile([])
        try:
            rehearsal.redo_writes()
            found = guard((), {})
        finally:
            rehearsal.undo_writes()
        if type(found) is int:
            why = f"it changes `{guards.subjects[found].path}`, which a primitive reads"
            raise Refusal(Reason(why, first_line(rehearsal.function)))


def _refuse_escapes(recorder: Recorder, call: SurveyedCall) -> None:
    if recorder.problem is not None:
        raise Refusal(recorder.problem)
    sources = recorder.escaped_sources()
    numbers = dict(zip(recorder.graph.inputs, call.numbers))
    for node, reason in sources.items():
        if node not in numbers:
            raise Refusal(reason)
    if sources:
        raise _Escape({numbers[node] for node in sources}, next(iter(sources.values())))


def _guard_warnings(guards: Guards, recorder: Recorder, heard: list[alerts.Alert]) -> None:
    """Under other filters, a warning that came to nothing may raise, or be wanted on each call."""
    ref, loudness = guards.fixed(alerts.loudness, "warnings.filters", None), alerts.loudness()
    guards.require(ref, "{0}() is {1} or {2}({0}(), {1})", loudness, _is_no_louder)
    if heard := list({alert for alert in heard if alert.category is not RuntimeWarning}):
        guards.require(ref, "{1}({2})", _are_ignored, heard)
    if recorder.reads_float_settings or loudness.covers_runtime:
        ref = guards.fixed(float_settings, "np.geterr()", None)
        guards.require(ref, "{0}() == {1}", float_settings())


def _is_no_louder(now: alerts.Loudness, then: alerts.Loudness) -> bool:
    return now.covers_runtime == then.covers_runtime and now.filters <= then.filters


def _are_ignored(heard: list[alerts.Alert]) -> bool:
    return all(alert.action() == "ignore" for alert in heard)


def _summary(graph: Graph) -> str:
    inputs = ", ".join(f"{x.dtype}{list(x.shape)}" for x in graph.inputs)
    operations = sum(1 for node in graph.nodes if node.args)
    return f"({inputs}): {operations} operation(s), {len(graph.checks)} check(s)"
