"""The traces that are open around a solver's call."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from gradients import Op

from ...core.trace import Trace, state
from ...core.tracer import differentiating

Process = Callable[[Op, Sequence[Any], dict[str, Any]], Any]
Witness = Callable[[Process, Op, Sequence[Any], dict[str, Any]], Any]


def differentiators(values: Sequence[Any] = ()) -> set[Trace]:
    """The traces that follow derivatives here, or in `values`."""
    return {t for t in state.open if t.differentiates and t.active} | differentiating(values)


def order_of(traces: Iterable[Trace]) -> int:
    """The highest derivative that these traces can ask for together."""
    return sum(getattr(trace, "orders", 1) for trace in traces)


def is_recorded() -> bool:
    """Whether the ops made now will be run again on other numbers, without the Python."""
    return any(not (t.differentiates or t.batches or t is state.debugger) for t in state.open)


@contextmanager
def paused(traces: Iterable[Trace]) -> Iterator[None]:
    with ExitStack() as stack:
        for trace in traces:
            stack.enter_context(trace.switched(False))
        yield


@contextmanager
def witnessed(traces: Iterable[Trace], witness: Witness) -> Iterator[None]:
    """Give `witness` each op that this thread gives to `traces`, with the means to run it."""
    unseen, thread = False, threading.get_ident()

    def shadow(process: Process) -> Process:
        def shadowed(op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
            nonlocal unseen
            if unseen or threading.get_ident() != thread:
                return process(op, args, attrs)
            unseen = True  # what one trace hands down to the next is the same op
            try:
                return witness(process, op, args, attrs)
            finally:
                unseen = False

        return shadowed

    before = {trace: vars(trace).get("process") for trace in traces}
    direct = [trace for trace in before if trace.is_direct]
    try:
        for trace in direct:
            trace.is_direct = False
        for trace in before:
            vars(trace)["process"] = shadow(trace.process)
        yield
    finally:
        for trace, process in before.items():
            vars(trace).pop("process", None)
            if process is not None:
                vars(trace)["process"] = process
        for trace in direct:
            trace.is_direct = True
