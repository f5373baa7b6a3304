"""Calls that can reach only numbers, arrays, NumPy, `math` and the user's own plain functions.

They need no variable rebound, and no other library's stand-ins, which would take most of the time
of a small call. If such a call opens a second trace, that ends the confinement.
"""

import builtins
import inspect
import math
import sys
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, NoneType
from typing import Any

import numpy as np
from numpy import ndarray

from ...core.trace import Trace
from ...core.tracer import Tracer
from ...cpython.callsite import USER, roles
from ...cpython.lookups import globals_passed_on, has_import
from ...cpython.source import codes_in
from .reach import contents

_MOST_VALUES = 400
_NUMBERS = (bool, int, float, complex, np.float64, np.float32, np.int64)
_INERT = frozenset([*_NUMBERS, NoneType, str, range, slice, np.ufunc])
_MODULES = frozenset(map(id, (np, np.linalg, np.fft, math, sys.modules["autodiff"])))
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_BUILTINS = {"abs", "all", "any", "bool", "complex", "dict", "divmod", "enumerate", "float", "int"}
_BUILTINS |= {"len", "list", "max", "min", "pow", "range", "reversed", "round", "slice", "sum"}
_BUILTINS |= {"tuple", "zip"}
_FUNCTIONS = (np.ufunc, type(np.sum), BuiltinFunctionType, FunctionType, float)
_ATTRIBUTES = {name for name, x in vars(np).items() if isinstance(x, _FUNCTIONS)} - {"load"}
_ATTRIBUTES |= {"linalg", "fft", "newaxis", "ndarray", "dtype", "float32", "float64", "complex128"}
# Of the names that a module may supply, those that are not known to be confined.
_LEADING_OUT = {*dir(builtins), *dir(np)} - _BUILTINS - _ATTRIBUTES

_names: dict[int, tuple[CodeType, tuple[str, ...] | None]] = {}  # by the id of the code


def is_confined(values: list[Any]) -> bool:
    """It adds to the list what these values lead to."""
    for x in values:
        if (kind := type(x)) is ndarray:
            if x.dtype.hasobject:
                return False
        elif kind is list or kind is tuple or kind is dict:
            if x:
                if len(values) + len(x) > _MOST_VALUES:
                    return False
                values += (*x, *x.values()) if kind is dict else x
        elif kind is FunctionType:
            _, names = _names.get(id(x.__code__)) or _read(x.__code__)
            if names is None or x.__dict__ or len(values) > _MOST_VALUES:
                return False
            values += map(x.__globals__.get, x.__globals__.keys() & names)
            if x.__closure__:
                values += map(contents, x.__closure__)
            if x.__defaults__ or x.__kwdefaults__:
                values += x.__defaults__, x.__kwdefaults__
        elif kind is Tracer:
            values.append(x.held)
        elif kind not in _INERT and id(x) not in _MODULES and not issubclass(kind, Trace):
            return False
    return True


def is_confined_frame(frame: FrameType) -> bool:
    """Whether the rest of its run is. A generator hands over to other code on the way."""
    _, names = _names.get(id(frame.f_code)) or _read(frame.f_code)
    if names is None or frame.f_code.co_flags & _SUSPENDS or frame.f_locals is frame.f_globals:
        return False
    used = map(frame.f_globals.get, frame.f_globals.keys() & names)
    return is_confined([*used, *frame.f_locals.values()])


def _read(code: CodeType) -> tuple[CodeType, tuple[str, ...] | None]:
    """With the names that it uses, or None if they may lead anywhere."""
    codes = list(codes_in(code))
    names = {name for x in codes for name in x.co_names}
    is_plain = (
        roles[code.co_filename] == USER
        and names.isdisjoint(_LEADING_OUT)
        and not any(name.startswith("__") for name in names)
        and not any(map(has_import, codes))
        and globals_passed_on(code).isdisjoint(vars(math))
    )
    if len(_names) > 4096:
        _names.clear()
    found = _names[id(code)] = code, tuple(names) if is_plain else None
    return found
