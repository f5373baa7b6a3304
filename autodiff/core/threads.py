"""What the engine knows of the present thread."""

import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .trace import Trace


class ThreadState(threading.local):
    open: tuple["Trace", ...] = ()  # the traces that are open in this thread
    opaque = False  # inside the body of a primitive, which gets plain NumPy
    debugger: Any = None  # the trace of `debug_nans`, inside that block
    intercept: Callable[..., Any] | None = None  # runs primitives on behalf of `jit`
    kept: Any = None  # what sealed rules have left for later, in the call that is intercepted
    discounts: Mapping[int, int] = {}  # by an array's id, the references that `jit` holds to it
    afterwards: Callable[[], None] | None = None  # to run when the outermost transform returns
    opened: list[Any] | None = None  # the objects taken apart, while `jit` wants to know
    made_buffers = False  # since its first trace opened


state = ThreadState()
