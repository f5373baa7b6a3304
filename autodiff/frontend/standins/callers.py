"""Who looks a name up, and what for. That decides whether they get a stand-in."""

import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from ...core.labelled import tracers_in
from ...core.tracer import Tracer, is_live
from ...cpython.callsite import EXEMPT, LIBRARY, USER, roles
from ...cpython.lookups import Uses

_LIBRARY_DEPTH = 3  # how many of a library's frames are searched for a traced value
_BY_PROTOCOLS = ("xarray.",)  # it keeps others' arrays apart from its own, which hold labels
_CACHED_CODES = 4096


class _CallerState(threading.local):
    wanted = True  # the position of the public switch
    served = False  # whether stand-ins are in place for this thread
    put_off: Callable[[], None] | None = None  # to run when a library first uses NumPy
    searched = frozenset[int]()  # the ids of the code and callables whose variables are served
    passed_on = frozenset[str]()  # the names that they may use for more than a simple call


thread = _CallerState()


def contains(x: Any, test: Callable[[Tracer], bool] = lambda x: True, depth: int = 32) -> bool:
    """Whether a tracer in `x`, or in its tables, lists, tuples and dicts, passes `test`."""
    if isinstance(x, Tracer):
        return test(x)
    if not depth or not isinstance(x, (list, tuple, dict)):
        return any(map(test, tracers_in(x)))
    for item in x.values() if isinstance(x, dict) else x:
        if type(item) is not float and type(item) is not int and contains(item, test, depth - 1):
            return True
    return False


def wants_buffers(frame: FrameType | None) -> bool:
    """Libraries pass their arrays to C, so they get buffers only while they hold traced values."""
    if frame is not None and frame.f_code.co_name == "__array__":
        return False  # NumPy takes only a real array from it
    for depth in range(_LIBRARY_DEPTH):
        role = EXEMPT if frame is None else roles[frame.f_code.co_filename]
        if frame is None or role != LIBRARY:
            return role == USER and depth == 0
        if str(frame.f_globals.get("__name__")).startswith(_BY_PROTOCOLS):
            return False
        variables = dict(frame.f_locals)
        if contains((variables, getattr(variables.get("self"), "__dict__", None)), is_live, 3):
            return True
        frame = frame.f_back
    return False


# By the id of the code, which is slow to hash. Libraries are kept apart, so that a miss in the
# first table tells that one is running.
known_uses: dict[int, Uses] = {}
_library_uses: dict[int, Uses] = {}


def uses_of(code: CodeType) -> Uses:
    table = _library_uses if notice_library(code) else known_uses
    if id(code) not in table and len(table) > _CACHED_CODES:
        table.clear()
    uses = table.get(id(code))
    if uses is None:
        uses = table[id(code)] = Uses(code, roles[code.co_filename] == EXEMPT)
    return uses


def notice_library(code: CodeType) -> bool:
    """Whether `code` is a library's. If it is, what has been put off for libraries is done now."""
    is_library = roles[code.co_filename] == LIBRARY
    if is_library and thread.put_off is not None:
        put_off, thread.put_off = thread.put_off, None
        put_off()
    return is_library
