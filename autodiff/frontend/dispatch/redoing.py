"""Calls that have no hook and no stand-in, such as `float(x)` and `a.dot(x)`.

All that a tracer learns of one is that its numbers are wanted. It finds the call on the caller's
stack and makes it again in traced form. The compiled function goes on with dummy numbers, and its
result is exchanged before the caller sees it. Nothing is rebound, so the name does not matter.
"""

import functools
import math
from collections.abc import Callable
from types import BuiltinMethodType, FrameType
from typing import Any

import numpy as np

from ...core.trace import listeners, state
from ...core.tracer import Tracer, is_live
from ...cpython.callsite import EXEMPT, roles
from ...cpython.results import exchange_result, pending_result, rest
from ...cpython.stack import Call, running_call

REDONE: dict[int, Callable[..., Any]] = {}  # by the id of the compiled function

_MUST_BE_PLAIN = ("__float__", "__complex__", "__array__")  # Python checks what these return


def redone(function: Any, replacement: Callable[..., Any]) -> None:
    """`replacement(function, ...)` gives the result. `function` must have no side effects."""
    REDONE[id(function)] = functools.partial(replacement, function)


def with_tracers(function: Any) -> Any:
    """`function`, for a caller whose stack cannot be read: the engine, or compiled code."""
    if (replacement := REDONE.get(id(function))) is None:
        return function

    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        is_traced = any(map(is_live, args))
        return (replacement if is_traced else function)(*args, **kwargs)

    return call


def dummy_for(x: Tracer, frame: FrameType) -> float | None:
    """The number to give for `x`, if `frame` is passing it to such a function."""
    if (result := pending_result(frame)) is None:
        if (call := _call_on(x, frame)) is None:
            return None
        result = REDONE[id(call.function)](*call.args, **call.kwargs)
        if not exchange_result(frame, call.site, result):
            return None
    is_whole = isinstance(result, Tracer | np.ndarray | np.generic) and result.dtype.kind in "iu"
    return 0.0 if is_whole else math.nan  # which is in the domain of every function


def _call_on(x: Tracer, frame: FrameType) -> Call | None:
    code = frame.f_code
    if not state.open or roles[code.co_filename] == EXEMPT or code.co_name in _MUST_BE_PLAIN:
        return None
    if (call := running_call(frame)) is None:
        return None
    if type(partial := call.function) is functools.partial:
        call = Call(
            partial.func, partial.args + call.args, partial.keywords | call.kwargs, call.site
        )
    if type(call.function) is BuiltinMethodType and isinstance(call.function.__self__, np.ndarray):
        method = getattr(np.ndarray, call.function.__name__, None)
        call = call._replace(function=method, args=(call.function.__self__, *call.args))
    is_known = id(call.function) in REDONE
    return call if is_known and _is_among(x, (*call.args, *call.kwargs.values())) else None


def _is_among(x: Tracer, items: Any) -> bool:
    """If not, an iterator or another object stands between the function and `x`."""
    for item in items:
        if item is x or (isinstance(item, (list, tuple)) and _is_among(x, item)):
            return True
    return False


listeners.append(rest)
