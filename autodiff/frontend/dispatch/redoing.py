"""Calls that have no hook and no stand-in, such as `float(x)` and `a.dot(x)`.

All that a tracer learns of one is that its numbers are wanted. It finds the call on the caller's
stack and makes it again in traced form. The compiled function goes on with dummy numbers, and its
result is exchanged before the caller sees it. Nothing is rebound, so the name does not matter.
"""

import functools
from collections.abc import Callable
from types import BuiltinMethodType, FrameType
from typing import Any

import numpy as np

from ...core.trace import listeners, state
from ...core.tracer import Tracer, is_live
from ...cpython.callsite import EXEMPT, roles
from ...cpython.results import exchange_result, is_exchanging, rest
from ...cpython.stack import running_call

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


def redoes_call(x: Tracer, frame: FrameType) -> bool:
    """Whether `frame` is passing `x` to such a function, which may then have any numbers."""
    if is_exchanging(frame):
        return True
    code = frame.f_code
    if roles[code.co_filename] == EXEMPT or code.co_name in _MUST_BE_PLAIN:
        return False
    if not state.open or (call := running_call(frame)) is None:
        return False
    function, args, kwargs, site = call
    if type(function) is BuiltinMethodType and isinstance(function.__self__, np.ndarray):
        args, function = (function.__self__, *args), getattr(np.ndarray, function.__name__, None)
    replacement = REDONE.get(id(function))
    if replacement is None or not _is_among(x, (*args, *kwargs.values())):
        return False
    return exchange_result(frame, site, replacement(*args, **kwargs))


def _is_among(x: Tracer, items: Any) -> bool:
    """If not, an iterator or another object stands between the function and `x`."""
    for item in items:
        if item is x or (isinstance(item, (list, tuple)) and _is_among(x, item)):
            return True
    return False


listeners.append(rest)
