"""Following a thread's Python step by step, as a debugger does, and giving the debugger back."""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

Hook = Callable[[FrameType, str, Any], Any]


class CallWatch:
    """Between `start` and `stop`, `on_call` sees each new frame, and may return a hook for it."""

    def __init__(self, on_call: Hook) -> None:
        self._on_call, self._debugger = on_call, sys.gettrace()

    def start(self, with_instructions: bool) -> None:
        if with_instructions:
            sys._getframe().f_trace_opcodes = True  # Python 3.12 wants to know beforehand
        sys.settrace(self._on_call)

    def stop(self) -> bool:
        """Whether it has seen every call, which it has not if a debugger took over meanwhile."""
        is_complete = sys.gettrace() is self._on_call
        if is_complete:
            sys.settrace(self._debugger)
        return is_complete


def is_debugged() -> bool:
    return sys.gettrace() is not None


def follow(frame: FrameType, hook: Hook, with_instructions: bool) -> Hook:
    """For `on_call` to return, so that `hook` sees each of the frame's lines, or instructions."""
    frame.f_trace = hook
    if with_instructions:
        frame.f_trace_opcodes = True
    return hook


class NextInstruction:
    """Calls `action` with the frame, as soon as that has finished its present instruction."""

    def __init__(self, frame: FrameType, action: Callable[[FrameType], None]) -> None:
        self.action = action
        self._debugger = sys.gettrace(), frame.f_trace, frame.f_trace_opcodes
        frame.f_trace, frame.f_trace_opcodes = self, True
        sys.settrace(_ignore)

    def __call__(self, frame: FrameType, event: str, argument: Any) -> Any:
        sys.settrace(self._debugger[0])
        frame.f_trace, frame.f_trace_opcodes = self._debugger[1:]
        self.action(frame)
        debugger = frame.f_trace
        if debugger is not None and (event != "opcode" or frame.f_trace_opcodes):
            return debugger(frame, event, argument)
        return None


def pending_action(frame: FrameType) -> Callable[[FrameType], None] | None:
    return frame.f_trace.action if isinstance(frame.f_trace, NextInstruction) else None


def _ignore(frame: FrameType, event: str, argument: Any) -> None:
    """A frame's own hook is called only while the thread has one."""
