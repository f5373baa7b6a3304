"""What the tape, forward mode, vmap and jit have in common: each is one level of tracing."""

import functools
import itertools
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import TracebackType
from typing import Any, Self

from gradients import Op

from ..cpython.collector import set_patience
from ..cpython.forks import release_after_interrupt
from .errors import AutodiffError
from .refusals import as_refusal, first_swallowed
from .threads import state

# Called when a thread has opened its first trace or closed its last, and again after an interrupt.
# Also when a second trace ends the confinement of the first.
listeners: list[Callable[[], None]] = []

_levels = itertools.count(1)


@contextmanager
def opaque() -> Iterator[None]:
    """Run code that must see NumPy as it is."""
    before = state.opaque, state.intercept
    try:
        state.opaque, state.intercept = True, None
        yield
    finally:
        state.opaque, state.intercept = before


class _SureExit:
    """An `__exit__` that closes its trace even if Ctrl-C keeps it from running, or stops it.

    A `with` statement takes it before it enters, and drops it however the block ends.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function

    def __get__(self, trace: "Trace | None", owner: type) -> Callable[..., None]:
        if trace is None:
            return self._function
        bound = functools.partial(self._function, trace)
        if not trace.is_open:
            trace._unfinished = weakref.ref(bound, trace._close_after_interrupt)
        return bound


class Trace:
    """A later trace has a higher `level`, and its tracers wrap those of earlier ones."""

    differentiates = False
    batches = False
    is_direct = False  # whether it is a tape whose ops may go around `process`
    is_confined = False  # whether it is alone, and the code that it runs reaches no library
    leftovers: tuple[Callable[[], object], ...] = ()  # weakly, its buffers that are arrays again
    follows_python_floats = False  # which it holds as NumPy's
    refusals: tuple[AutodiffError, ...] = ()  # those raised while it was recording

    def __init__(self) -> None:
        self.level: float = 0
        self.active = False  # while False, its tracers act as the values that they wrap
        self.is_open = False
        self.cleanups: list[Callable[[], object]] = []  # run on closing; each may be repeated
        self._unfinished: object = None

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        """Apply `op` to arguments of which at least one is this trace's, and none is higher."""
        raise NotImplementedError

    def release(self, tracer: Any, purpose: str) -> None:
        """Permit `tracer`'s numbers to be read, or raise. `purpose` names the reader."""

    def python_number(self, tracer: Any) -> Any:
        """What stands for a scalar where plain code would have a `float` or a `complex`."""
        self.follows_python_floats = True
        return tracer

    def python_integer(self, tracer: Any) -> Any:
        """`int` of an integer scalar as a traced value, or None if the number must be read."""

    def refuse(self, why: str) -> None:
        """Note that this run cannot be replayed."""

    def repeating(self) -> AbstractContextManager[None]:
        """Around one run of a function that stands for many, such as a solver's callback."""
        return nullcontext()

    def require_sound(self) -> None:
        """Raise a refusal again if it was caught, since the run then went another way."""
        if self.refusals and (error := first_swallowed(self.refusals)):
            raise error

    def __enter__(self) -> Self:
        self.level = self.level or next(_levels)
        self._was_opaque = state.opaque
        state.open += (self,)
        state.opaque = False  # a primitive may call `grad`
        self.active = self.is_open = True
        if (first := state.open[0]) is self or first.is_confined:
            first.is_confined &= first is self
            set_patience(True)
            for listener in listeners:
                listener()
        return self

    def close(self) -> None:
        """It may be repeated, from any point at which it or `__enter__` was interrupted."""
        self.active = self.is_open = False
        while self.cleanups:
            self.cleanups[-1]()
            self.cleanups.pop()
        if self in state.open:
            state.opaque = self._was_opaque
            state.open = tuple([trace for trace in state.open if trace is not self])
        if not state.open:
            set_patience(False)
            for listener in listeners:
                listener()
        self._unfinished = None

    def _close_after_interrupt(self, _: object) -> None:
        release_after_interrupt()
        self.close()

    @_SureExit
    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if kind is KeyboardInterrupt:
            release_after_interrupt()
        self.close()
        if (refusal := as_refusal(error, self.refusals)) is not None:
            raise refusal.with_traceback(traceback) from (
                None if refusal in self.refusals else error
            )

    def switched(self, active: bool) -> AbstractContextManager[None]:
        return _Switch(self, active)

    @contextmanager
    def reopened(self) -> Iterator[None]:
        """Make this trace active again, above every trace that has started since."""
        level, self.level = self.level, next(_levels)
        try:
            with self.switched(True):
                yield
        finally:
            self.level = level


class _Switch:
    """A class, since a generator would cost three times as much in every call of `grad`."""

    __slots__ = ("_active", "_before", "_trace")

    def __init__(self, trace: Trace, active: bool) -> None:
        self._trace, self._active = trace, active

    def __enter__(self) -> None:
        self._before, self._trace.active = self._trace.active, self._active

    def __exit__(self, *exception: object) -> None:
        self._trace.active = self._before
