"""`jit`: replay a recorded run whenever that gives what the Python would."""

import collections
import time
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from ..codegen.loops.native import LoopFailed
from ..core.entry import on_device_of
from ..core.errors import ArgumentError
from ..core.trace import state
from ..cpython.callsite import user_frame
from ..transforms.wrapping import Transformed, global_name
from .arguments import SurveyedCall
from .errors import JitError, JitWarning, Reason, Refusal, raises_on_float_errors
from .ledger import Ledger
from .loops.attempts import FirstCall, LoopAttempts
from .recording import Recording, plan_for, record
from .rehearsal import Rehearsal, first_line
from .state import exclusion
from .state.changes import Variation
from .state.references import References

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")

MAX_RECORDINGS = 32
FREE_ATTEMPTS = 8  # after these, attempts to record are rationed
_PYTHON_PER_ATTEMPT = 10  # how much longer the Python must run than the last attempt took
_LOSING_STREAK = 16  # after this many misses in a row, only one call in as many looks for a match
_SETTLING_CALLS = 2
_MAX_FALLBACKS = 32
_FIX = "move that part out of the compiled function, and pass what it gives as an argument."


def _call(function: Callable[..., Any], strict: bool, args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


class Jitted(Transformed, Generic[P, R]):
    """A function with its recordings. Threads share them without a lock: a race costs only time."""

    def __init__(self, function: Callable[P, R], strict: bool) -> None:
        super().__init__(_call, function, strict)
        self.strict = strict
        self._recordings: tuple[Recording, ...] = ()  # the latest to match comes first
        self._fallbacks: collections.Counter[Reason] = collections.Counter()
        self._refusal: Reason | None = None  # of the last attempt
        self._called: frozenset[str] = frozenset()  # methods that libraries call by name
        self._attempts = 0
        self._calls = 0
        self._next_attempt = 0  # counted in calls
        self._misses = 0
        self._unsettled = 0  # attempts in a row in which a package changed its own state
        self._variation = Variation()
        self._loops = LoopAttempts(function)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if state.open or state.intercept or state.debugger:
            return super().__call__(*args, **kwargs)
        if raises_on_float_errors():
            result = self.function(*args, **kwargs)
            why = "np.errstate asks for floating-point errors, which kernels do not report"
            self._report(Reason(why, first_line(self.function)))
            return result
        self._calls += 1
        ledger, has_failed = None, False
        if self._misses < _LOSING_STREAK or self._may_look():
            for recording in self._recordings:
                found = recording.guard(args, kwargs)
                if type(found) is int:
                    continue
                try:
                    if recording.has_primitives:
                        with (ledger := ledger or Ledger()).new_pass():
                            outputs = recording.program(found[0])
                    else:
                        outputs = recording.program(found[0])
                except LoopFailed:
                    has_failed = not self._loops.may_mend(recording)
                    break
                except Exception:  # the Python will raise it in its own way
                    break
                if outputs is not None:
                    recording.calls += 1
                    self._misses = 0
                    if recording is not self._recordings[0]:
                        self._keep(recording)
                    return recording.finish(outputs, *found)
        found = None  # an array takes a traced value only if nothing else refers to it
        if has_failed:
            return self._run_python(args, kwargs)
        return on_device_of(args, self._miss, args, kwargs, ledger or Ledger())

    def _may_attempt(self) -> bool:
        return self.strict or self._attempts < FREE_ATTEMPTS or self._calls >= self._next_attempt

    def _may_look(self) -> bool:
        return self._misses % _LOSING_STREAK == 0 or self._may_attempt()

    def _keep(self, recording: Recording) -> None:
        others = (other for other in self._recordings if other is not recording)
        self._recordings = (recording, *others)[:MAX_RECORDINGS]

    def _miss(self, args: Any, kwargs: Any, ledger: Ledger) -> Any:
        self._misses += 1
        if not self._may_attempt():
            self._refusal = self._refusal or self._what_changes(args, kwargs)
            self._report(self._refusal)
            with ledger.new_pass() if ledger.outcomes else nullcontext():
                return self.function(*args, **kwargs)
        with exclusion.shared():
            return self._attempt(args, kwargs, ledger)

    def _attempt(self, args: Any, kwargs: Any, ledger: Ledger) -> Any:
        start, references = time.perf_counter(), References([self.function, args, kwargs])
        call = SurveyedCall(
            self.function, args, kwargs, called=self._called, logs=self._variation.logs
        )
        call.plan = plan_for(call, self.function, args, kwargs, self._variation)
        first, has_failed = None, False
        try:
            first = None if ledger.outcomes else self._loops.record(call, args, kwargs)
        except LoopFailed:
            has_failed = True  # the Python's own error should not be chained to this one
        if has_failed:
            return self._run_python(args, kwargs)
        if first is not None:
            return self._with_loops(first)
        settles = self._unsettled < _SETTLING_CALLS
        rehearsal = Rehearsal(
            self.function,
            args,
            kwargs,
            ledger,
            self.strict,
            call,
            self._called,
            settles,
            references,
        )
        if rehearsal.coverage is not None:
            self._called |= rehearsal.coverage.called
        if (first := self._loops.record_rehearsed(rehearsal)) is not None:
            return self._with_loops(first)
        self._attempts += 1 if rehearsal.call.survey.overflow is None else FREE_ATTEMPTS // 2
        reason = None
        try:
            recording = record(rehearsal)
            if recording is None:
                return rehearsal.restored_result()
            result = recording.first_result(rehearsal)
            self._keep(recording)
            self._unsettled = 0
        except Refusal as refusal:
            reason, result = refusal.reason, rehearsal.restored_result(refusal.needs_rerun)
            if reason.may_settle and settles:
                self._unsettled += 1
                self._variation = Variation()  # what differs next time may differ only once
                return result
        cost = (time.perf_counter() - start) / max(rehearsal.seconds, 1e-6)
        self._refusal, self._next_attempt = reason, self._calls + int(_PYTHON_PER_ATTEMPT * cost)
        if reason is not None:
            self._report(reason)
        return result

    def _with_loops(self, first: FirstCall) -> Any:
        self._keep(first.recording)
        self._attempts, self._refusal = self._attempts + 1, None
        self._next_attempt = self._calls + _PYTHON_PER_ATTEMPT
        return first.result

    def _run_python(self, args: Any, kwargs: Any) -> Any:
        """For a call that a compiled loop has given up."""
        result = self.function(*args, **kwargs)
        self._report(Reason(LoopFailed.why, first_line(self.function), is_passing=True))
        return result

    def _what_changes(self, args: Any, kwargs: Any) -> Reason:
        if not self._recordings:
            return Reason("each call reaches something new", first_line(self.function))
        latest = self._recordings[0]
        found = latest.guard(args, kwargs)
        what = f"`{latest.subjects[found]}`" if type(found) is int else "a branch or a shape in it"
        return Reason(f"{what} changes too often to compile each case", first_line(self.function))

    def _report(self, reason: Reason) -> None:
        is_first = all(earlier.is_passing for earlier in self._fallbacks)
        if reason in self._fallbacks or len(self._fallbacks) < _MAX_FALLBACKS:
            self._fallbacks[reason] += 1
        if reason.is_passing or not (self.strict or is_first):
            return
        name = getattr(self.function, "__name__", "the function")
        if self.strict:
            raise JitError(f"Cannot compile {name}: {reason.why}.", _FIX, reason.line)
        frame = user_frame()
        message = f"jit runs {name} as Python: {reason}"
        warnings.warn_explicit(message, JitWarning, frame.f_code.co_filename, frame.f_lineno)

    def explain(self) -> str:
        """The recordings with their kernels, and each reason for which the Python ran instead."""
        lines = []
        for number, recording in enumerate(self._recordings, 1):
            lines.append(f"recording {number} {recording.summary}, {recording.calls} call(s)")
            lines += ["  " + line for line in recording.program.describe()]
        lines += self._loops.describe()
        lines += [f"fallback, {n} call(s): {reason}" for reason, n in self._fallbacks.items()]
        return "\n".join(lines) or "no recordings and no fallbacks yet"

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: "Jitted[Concatenate[Any, Q], R]", instance: object, owner: type | None = None
    ) -> "Jitted[Q, R]": ...

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return super().__get__(instance, owner)

    def with_function(self, function: Callable[..., Any]) -> Transformed:
        return Jitted(function, self.strict)

    def __reduce__(self) -> Any:
        return global_name(self) or (Jitted, (self.function, self.strict))


def jit(fun: Callable[P, R], strict: bool = False) -> Jitted[P, R]:
    """`fun`, compiled. On every call it returns, raises and writes what `fun` does.

    Where that takes running the Python, it warns once, or raises if `strict`.
    """
    if not callable(fun):
        raise ArgumentError(
            f"jit takes a function, not {type(fun).__name__}.",
            "write ad.jit(f), or @functools.partial(ad.jit, strict=True) as a decorator.",
        )
    return Jitted(fun, bool(strict))
