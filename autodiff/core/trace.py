"""What the tape, forward mode, vmap and jit have in common: each is one level of tracing."""

import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from types import TracebackType
from typing import Any, Self

from gradients import Op

from ..cpython.callsite import raising_line
from .errors import AutodiffError, TracingError


class ThreadState(threading.local):
    open: tuple["Trace", ...] = ()  # the traces that are open in this thread
    opaque = False  # inside the body of a primitive, which gets plain NumPy
    debugger: Any = None  # the trace of `debug_nans`, inside that block
    intercept: Callable[..., Any] | None = None  # runs primitives on behalf of `jit`


state = ThreadState()

# Called with True when a thread opens its first trace, and with False when it closes its last.
listeners: list[Callable[[bool], None]] = []

_levels = itertools.count(1)


@contextmanager
def opaque() -> Iterator[None]:
    """Run code that must see NumPy as it is."""
    before = state.opaque, state.intercept
    state.opaque, state.intercept = True, None
    try:
        yield
    finally:
        state.opaque, state.intercept = before


class Trace:
    """A later trace has a higher `level`, and its tracers wrap those of earlier ones."""

    differentiates = False
    batches = False

    def __init__(self) -> None:
        self.level: float = 0
        self.active = False  # while False, its tracers act as the values that they wrap
        self.is_open = False

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        """Apply `op` to arguments of which at least one is this trace's, and none is higher."""
        raise NotImplementedError

    def release(self, tracer: Any, purpose: str) -> None:
        """Permit `tracer`'s numbers to be read, or raise. `purpose` names the reader."""

    def __enter__(self) -> Self:
        if not state.open:
            for listener in listeners:
                listener(True)
        self.level = self.level or next(_levels)
        self.active = self.is_open = True
        self._was_opaque, state.opaque = state.opaque, False  # a primitive may call `grad`
        state.open += (self,)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.active = self.is_open = False
        state.opaque = self._was_opaque
        place = state.open.index(self)
        state.open = state.open[:place] + state.open[place + 1 :]
        if not state.open:
            for listener in listeners:
                listener(False)
        # NumPy hides a refused conversion behind "setting an array element with a sequence".
        if type(error) is ValueError and isinstance(error.__cause__, AutodiffError):
            raise error.__cause__.with_traceback(traceback) from None
        if type(error) is TypeError and "Tracer" in str(error):
            raise TracingError(
                f"A traced value was passed to code that takes only plain values: {error}",
                "write the step with NumPy, or wrap it in @ad.primitive and register its gradient. "
                "Call splu and factorized inside the function.",
                raising_line(traceback),
            ) from error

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
