"""Giving a running call of compiled code another result than the one that it returns.

The caller is stopped after the call, as by a debugger. At a debugger's prompt nothing stops.
"""

import sys
import threading
from types import CodeType, FrameType
from typing import Any, NamedTuple

from .forks import PATCHING
from .stack import CallLayout, replace_result, sites_in

_TOOLS = (4, 3, 5, 2)  # of `sys.monitoring`, which reserves the first two for no one
# A hook that does nothing, in C. One in Python could be interrupted, which turns tracing off.
_IGNORE: Any = ().__init__  # type: ignore[misc]


class _Exchange(NamedTuple):
    frame: FrameType
    offset: int
    site: CallLayout
    value: Any


class _PendingResults(threading.local):
    exchange: _Exchange | None = None
    is_heard = False


_thread = _PendingResults()


def _finish(frame: FrameType, offset: int) -> None:
    """At any other offset than the next, the call has raised."""
    if (exchange := _thread.exchange) is not None and exchange.frame is frame:
        _thread.exchange = None
        if offset in exchange.site.ends:
            replace_result(frame, exchange.site, exchange.value)


def _probe() -> None:
    """Shows whether hooks are being called."""


class _Tracing:
    """For Python 3.11: the thread's trace hook, which the debugger gets back after one step."""

    def stop_next(self, frame: FrameType) -> bool:
        debugger, own, wants_opcodes = sys.gettrace(), frame.f_trace, frame.f_trace_opcodes

        def withdraw() -> None:
            sys.settrace(debugger)
            frame.f_trace, frame.f_trace_opcodes = own, wants_opcodes

        def step(frame: FrameType, event: str, argument: Any) -> Any:
            withdraw()
            _finish(frame, -1 if event == "exception" else frame.f_lasti)
            return (
                own(frame, event, argument)
                if own and (event != "opcode" or wants_opcodes)
                else None
            )

        frame.f_trace, frame.f_trace_opcodes = step, True
        sys.settrace(self._hear)
        _probe()
        sys.settrace(_IGNORE)
        if not _thread.is_heard:
            withdraw()
        return _thread.is_heard

    def _hear(self, frame: FrameType, event: str, argument: Any) -> None:
        _thread.is_heard = True

    def rest(self) -> None:
        pass


class _Monitoring:
    """Later, hooks are written into code that all threads share, so they stay until all rest."""

    def __init__(self, monitoring: Any) -> None:
        self._monitoring, self._event = monitoring, monitoring.events.INSTRUCTION
        self._tool: int | None = None
        self._threads: set[int] = set()
        self._stops: dict[int, tuple[CodeType, set[int]]] = {}  # by the id of the code

    def stop_next(self, frame: FrameType) -> bool:
        if threading.get_ident() not in self._threads or id(frame.f_code) not in self._stops:
            with PATCHING:
                self._threads.add(threading.get_ident())
                if not (self._watch(_probe.__code__) and self._watch(frame.f_code)):
                    return False
            _renew_tracing(frame)
        _probe()
        return _thread.is_heard

    def _watch(self, code: CodeType) -> bool:
        monitoring = self._monitoring
        if id(code) in self._stops:
            return True
        free = [n for n in _TOOLS if monitoring.get_tool(n) is None]
        if len(free) < 1 + (self._tool is None):
            return False
        if self._tool is None:
            self._tool = free.pop(0)
            monitoring.use_tool_id(self._tool, "autodiff")
            monitoring.register_callback(self._tool, self._event, self._step)
        stops = {n for offset, site in sites_in(code).items() for n in (offset, *site.ends)}
        self._stops[id(code)] = code, stops
        # CPython forgets the first tool that steps through some code when a second one comes.
        try:
            monitoring.use_tool_id(free[0], "autodiff")
            monitoring.set_local_events(free[0], code, self._event)
            monitoring.set_local_events(self._tool, code, self._event)
            monitoring.set_local_events(free[0], code, 0)
        finally:
            monitoring.free_tool_id(free[0])
        return True

    def _step(self, code: CodeType, offset: int) -> Any:
        if code is _probe.__code__:
            _thread.is_heard = True
        elif _thread.exchange is not None:
            _finish(sys._getframe(1), offset)
        elif (known := self._stops.get(id(code))) is not None and offset not in known[1]:
            return self._monitoring.DISABLE
        return None

    def rest(self) -> None:
        if not self._threads and self._tool is None:
            return
        with PATCHING:
            self._threads.discard(threading.get_ident())
            if self._threads or self._tool is None:
                return
            if self._monitoring.get_tool(self._tool) is not None:
                for code, _ in self._stops.values():
                    self._monitoring.set_local_events(self._tool, code, 0)
                self._monitoring.register_callback(self._tool, self._event, None)
                self._monitoring.free_tool_id(self._tool)
            self._stops, self._tool = {}, None


def _renew_tracing(frame: FrameType) -> None:
    """A debugger may have been that first tool."""
    if (debugger := sys.gettrace()) is not None:
        wants_opcodes, frame.f_trace_opcodes = frame.f_trace_opcodes, False
        sys.settrace(None)
        frame.f_trace_opcodes = wants_opcodes
        sys.settrace(debugger)


_stopper = _Monitoring(sys.monitoring) if hasattr(sys, "monitoring") else _Tracing()


def exchange_result(frame: FrameType, site: CallLayout, value: Any) -> bool:
    """Whether `value` will be the result of the call that `frame` is making."""
    _thread.is_heard = False
    if will_stop := _stopper.stop_next(frame):
        _thread.exchange = _Exchange(frame, frame.f_lasti, site, value)
    return will_stop


def pending_result(frame: FrameType) -> Any:
    """What has been promised for the call that `frame` is making, or None."""
    exchange = _thread.exchange
    is_same = exchange is not None and exchange.frame is frame and exchange.offset == frame.f_lasti
    return exchange.value if exchange is not None and is_same else None


def rest() -> None:
    """Take the hooks away, as far as this thread needed them. It may be repeated."""
    _thread.exchange = None
    _stopper.rest()
