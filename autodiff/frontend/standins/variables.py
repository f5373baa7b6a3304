"""Originals in a function's own variables, as after `from numpy import zeros` inside a function."""

import functools
from types import CellType, FrameType, FunctionType
from typing import Any

from ...cpython.callsite import USER, roles
from ...cpython.holders import assign
from .callers import thread, uses_of
from .standin import STAND_INS, StandIn

_DEPTH = 3  # how far closures are followed into the functions that they hold


def _stand_in(value: Any) -> StandIn | None:
    stand_in = STAND_INS.get(id(value))
    return stand_in if stand_in is not None and USER in stand_in.rebinds_for else None


def stand_in_for(function: Any) -> Any:
    """What to call, inside a trace, for a function that was made or looked up before it."""
    if not thread.served:
        return function
    if (
        type(function) is functools.partial
        and (inner := stand_in_for(function.func)) is not function.func
    ):
        return functools.partial(inner, *function.args, **function.keywords)
    _rebind_cells(function, _DEPTH)
    return _stand_in(function) or function


def _rebind_cells(function: Any, depth: int) -> None:
    if type(function) is not FunctionType or not function.__closure__ or not depth:
        return
    if roles[function.__code__.co_filename] != USER:
        return
    for cell in function.__closure__:
        value = _contents(cell)
        if stand_in := _stand_in(value):
            cell.cell_contents = stand_in
            thread.undo.append(functools.partial(_restore_cell, cell, stand_in))
        else:
            _rebind_cells(value, depth - 1)


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _restore_cell(cell: CellType, stand_in: StandIn) -> None:
    if _contents(cell) is stand_in:
        cell.cell_contents = stand_in.__wrapped__


def rebind_locals(frame: FrameType) -> None:
    """For the function that opens the trace, if it imports names itself."""
    if not uses_of(frame.f_code).imports_names or frame.f_locals is frame.f_globals:
        return
    for name, value in list(frame.f_locals.items()):
        if stand_in := _stand_in(value):
            assign(frame, name, stand_in)
            thread.undo.append(functools.partial(_restore_local, frame, name, stand_in))


def _restore_local(frame: FrameType, name: str, stand_in: StandIn) -> None:
    if frame.f_locals.get(name) is stand_in:
        assign(frame, name, stand_in.__wrapped__)
