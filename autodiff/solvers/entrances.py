"""Catching a solver's call wherever it comes from: a dictionary, a `partial` or another thread.

A solver that went unnoticed would have its steps differentiated. So while a trace records, the
function's own code is exchanged, and not only its names.
"""

import functools
import inspect
import sys
import threading
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

from ..core.trace import state
from ..core.tracer import differentiating
from ..cpython.callsite import LIBRARY, is_internal, roles
from ..cpython.source import with_code
from ..frontend.standins import intercept, original, stand_in_for, when_imported
from ..frontend.standins.callers import thread
from ..frontend.standins.reach import Reach
from ..frontend.standins.standin import STAND_INS
from ..frontend.standins.table import MEMBERS, Member
from ..transforms.callbacks.keeping import differentiated_in, require_followed

_WAITING = ("queue", "threading", "concurrent.futures._base")  # modules whose objects make one wait


@functools.cache
def _forwarding_code(cells: int) -> CodeType:
    """It calls its constant "target". A function's new code must have as many cells as the old."""
    names = "".join(f"v{i}, " for i in range(cells))
    source = (
        f"def outer({names}):\n"
        "    def forward(*args, **kwargs):\n"
        f"        if not 1: {names}None\n"
        "        target = 'target'\n"
        "        return target(*args, **kwargs)"
    )
    inner = lambda code: next(x for x in code.co_consts if type(x) is CodeType)
    return inner(inner(compile(source, __file__, "exec")))


def _catch(module: str, name: str) -> None:
    function = original(vars(sys.modules[module]).get(name))
    if type(function) is not FunctionType or roles[function.__code__.co_filename] != LIBRARY:
        return  # `jit` guards the code of one that SciPy has made with `exec`
    twin = with_code(function, function.__code__, {})
    vars(function).setdefault("__signature__", inspect.signature(function))

    def entered(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(2).f_code.co_filename
        if not thread.served and not state.opaque:
            require_followed(name, differentiating(differentiated_in([args, kwargs])))
        if not thread.served or is_internal[caller]:
            return twin(*args, **kwargs)
        return STAND_INS[id(function)](*args, **kwargs)

    code = _forwarding_code(len(function.__closure__ or ()))
    constants = tuple(entered if x == "target" else x for x in code.co_consts)
    MEMBERS.append(Member(function, "__code__", twin.__code__, code.replace(co_consts=constants)))


def catch_everywhere(module: str, names: str) -> None:
    """For functions that have been given stand-ins."""
    for name in names.split():
        when_imported(module, functools.partial(_catch, module, name))


def _submit(submit: Callable[..., Any], pool: Any, task: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A task with traced values runs at once in this thread, since a solver pauses their traces."""
    reach = Reach().search([task, args, kwargs])
    may_wait = any(type(x).__module__ in _WAITING for x in reach.met.values())
    needs_thread = may_wait or any(isinstance(x, threading.local) for x in reach.met.values())
    if needs_thread or not reach.tracers():
        return submit(pool, task, *args, **kwargs)
    future = sys.modules["concurrent.futures"].Future()
    try:
        future.set_result(stand_in_for(task, args, kwargs)(*args, **kwargs))
    except Exception as error:
        future.set_exception(error)
    return future


intercept("concurrent.futures.thread", "ThreadPoolExecutor.submit", _submit, when=lambda *_: True)
