"""The variables that hold a plain array, and proof by reference count that nothing else does."""

import ctypes
import gc
import inspect
import sys
from types import FrameType
from typing import Any

from .callsite import is_internal

_DEPTH = 16  # how many callers are searched
_BORROWS = sys.version_info >= (3, 14)


class Holders:
    """The variables of `frame` and its callers that refer to `box[0]`.

    `others` counts the remaining references, up to a constant that depends on who asks. Globals
    are among those, as are the variables of a function that has returned: both outlive the call.
    """

    def __init__(self, box: Any, frame: FrameType) -> None:
        self.variables: list[tuple[FrameType, str]] = []
        known, caller = 0, frame
        for _ in range(_DEPTH):
            if _is_function(caller) or caller is frame:
                known += self._search(caller, box)
            if caller.f_back is None or is_internal[caller.f_back.f_code.co_filename]:
                break
            caller = caller.f_back
        self.others = sys.getrefcount(box[0]) - known

    def _search(self, frame: FrameType, box: Any) -> int:
        code, variables = frame.f_code, frame.f_locals
        names = [name for name, value in variables.items() if value is box[0]]
        self.variables += [(frame, name) for name in names]
        own = sum(name not in code.co_freevars for name in names)
        if _BORROWS and names and _is_function(frame):
            for name in names:  # an argument may have no reference of its own until it is assigned
                variables[name] = None
                variables[name] = box[0]
            replaced = (x for held in gc.get_referents(frame) if type(held) is tuple for x in held)
            own += sum(x is box[0] for x in replaced)  # the frame keeps what was replaced
        return own + len(names) * _has_copied_locals(frame)

    def rebind(self, value: Any) -> bool:
        """Give every variable the new value. Returns whether that worked."""
        for frame, name in self.variables:
            assign(frame, name, value)
        return all(frame.f_locals.get(name) is value for frame, name in self.variables)


def assign(frame: FrameType, name: str, value: Any) -> None:
    """Set a variable of a running function."""
    frame.f_locals[name] = value
    if _has_copied_locals(frame):
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), ctypes.c_int(0))


def _is_function(frame: FrameType) -> bool:
    return bool(frame.f_code.co_flags & inspect.CO_OPTIMIZED)


def _has_copied_locals(frame: FrameType) -> bool:
    return sys.version_info < (3, 13) and _is_function(frame)
