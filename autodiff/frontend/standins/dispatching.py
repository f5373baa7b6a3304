"""Functions that dispatch on arrays, but do not look inside lists: `np.sum([a, b])`."""

import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from ...core.trace import state
from ...core.tracer import Tracer
from ...cpython.callsite import USER
from ...cpython.lookups import UFUNC_METHODS
from ..dispatch import functions, ufuncs
from ..dispatch.operands import holds_tracer, operand, recordable_if_new
from .callers import known_uses, thread, uses_of, wants_buffers
from .standin import STAND_INS, StandIn
from .table import serve, when_imported

Function = Callable[..., Any]

# Their results on constants are often the start of a buffer.
MAKERS = {
    *(np.zeros_like, np.ones_like, np.empty_like, np.full_like, np.copy, np.astype),
    *(np.linspace, np.logspace, np.geomspace, np.meshgrid, np.tile, np.repeat, np.outer, np.kron),
    *(np.diag, np.diagflat, np.triu, np.tril, np.pad, np.append, np.where, np.block),
    *(np.concatenate, np.stack, np.vstack, np.hstack, np.column_stack),
}
# They call a function, which may close over traced values.
MAPPERS = {np.apply_along_axis, np.apply_over_axes, np.piecewise}


def _function_caller(function: Function) -> Function:
    is_maker, is_mapper = function in MAKERS, function in MAPPERS

    def call(*args: Any, **kwargs: Any) -> Any:
        if args and type(args[0]) is Tracer:
            return functions.call(function, args, kwargs)
        if thread.served and not state.opaque:
            if holds_tracer((*args, *kwargs.values())):
                return functions.call(function, args, kwargs)
            if is_mapper and wants_buffers(_caller()):
                return functions.COMPOSITES[function].function(*args, **kwargs)
            if is_maker and wants_buffers(_caller()):
                return recordable_if_new(function, *args, **kwargs)
        return function(*args, **kwargs)

    return call


def _caller() -> Any:
    frame = sys._getframe(2)
    return frame.f_back if frame.f_globals is globals() else frame


def _listing(function: Function, count: int) -> Function:
    """A ufunc or its method, whose first `count` arguments may be lists of tracers."""

    def call(*args: Any, **kwargs: Any) -> Any:
        for x in args[:count]:
            if isinstance(x, (list, tuple)) and holds_tracer(x) and thread.served:
                return function(*map(operand, args[:count]), *args[count:], **kwargs)
        return function(*args, **kwargs)

    return call


def _ufunc_caller(ufunc: np.ufunc) -> Function:
    count, simple_calls = ufunc.nin, ufuncs.simple_calls
    general = _listing(ufunc, count)

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) != count or type(args[0]) is not Tracer or kwargs:
            return general(*args, **kwargs)
        return simple_calls[ufunc](*args)  # faster than NumPy's dispatch

    for name in UFUNC_METHODS if count == 2 else ():
        setattr(call, name, _listing(getattr(ufunc, name), 2 if name == "outer" else 1))
    return call


class DispatcherStandIn(StandIn):
    def __init__(self, function: Any) -> None:
        is_ufunc = isinstance(function, np.ufunc)
        super().__init__(function, (_ufunc_caller if is_ufunc else _function_caller)(function))
        self.rebinds_for = () if is_ufunc else (USER,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._replacement(*args, **kwargs)

    def getter(self, name: str) -> Callable[[ModuleType], Any]:
        """Stands in only where the function is called at once, so that it keeps its identity."""
        function, call, get_frame = self.__wrapped__, self._replacement, sys._getframe

        def get(module: ModuleType) -> Any:
            frame, value = get_frame(1), module.__dict__[name]
            uses = known_uses.get(id(frame.f_code))
            if uses is None and state.opaque:  # as in the loop of one of SciPy's solvers
                return value
            uses = uses or uses_of(frame.f_code)
            return (
                call
                if uses[frame.f_lasti][1] == name and value is function and thread.served
                else value
            )

        return get


def _serve_all(module_name: str) -> None:
    for name, value in list(vars(sys.modules[module_name]).items()):
        if isinstance(value, (np.ufunc, type(np.sum))):
            serve(module_name, name, lambda f: STAND_INS.get(id(f)) or DispatcherStandIn(f))


for _module in ("numpy", "numpy.linalg", "numpy.fft"):
    when_imported(_module, functools.partial(_serve_all, _module))
