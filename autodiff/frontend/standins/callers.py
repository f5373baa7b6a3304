"""Who looks a name up, and what for. That decides whether they get a stand-in."""

import dis
import os
import site
import sysconfig
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import numpy as np

from ...core.callsite import is_internal
from ...core.tracer import Tracer, is_live

EXEMPT, LIBRARY, USER = range(3)

_POLYNOMIALS = os.path.join(os.path.dirname(np.__file__), "polynomial")  # traces as it is
_COMPILERS = tuple(f"{os.sep}{name}{os.sep}" for name in ("numba", "_dynamo"))
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), "<frozen")
_LIBRARY_DEPTH = 3  # how many of a library's frames are searched for a traced value
_CACHED_CODES = 4096


class _Thread(threading.local):
    wanted = True  # the position of the public switch
    served = False  # whether stand-ins are in place for this thread


thread = _Thread()


class _Roles(dict[str, int]):
    def __missing__(self, filename: str) -> int:
        is_installed = filename.startswith(_INSTALLED) or "site-packages" in filename
        if filename.startswith(_POLYNOMIALS):
            role = LIBRARY
        elif is_internal[filename] or (is_installed and any(c in filename for c in _COMPILERS)):
            role = EXEMPT
        else:
            role = LIBRARY if is_installed else USER
        self[filename] = role
        return role


roles = _Roles()  # by file name


def contains(x: Any, test: Callable[[Tracer], bool], depth: int = 32) -> bool:
    """Whether a tracer in `x`, or in its lists, tuples and dicts, passes `test`."""
    if isinstance(x, Tracer):
        return test(x)
    if not depth or not isinstance(x, (list, tuple, dict)):
        return False
    for item in x.values() if isinstance(x, dict) else x:
        if type(item) is not float and type(item) is not int and contains(item, test, depth - 1):
            return True
    return False


def wants_buffers(frame: FrameType | None) -> bool:
    """Libraries pass their arrays to C, so they get buffers only while they hold traced values."""
    for depth in range(_LIBRARY_DEPTH):
        role = EXEMPT if frame is None else roles[frame.f_code.co_filename]
        if frame is None or role != LIBRARY:
            return role == USER and depth == 0
        variables = dict(frame.f_locals)
        if contains((variables, getattr(variables.get("self"), "__dict__", None)), is_live, 3):
            return True
        frame = frame.f_back
    return False


class CodeUses:
    """What one function does with the attributes that it loads, by bytecode offset."""

    def __init__(self, code: CodeType) -> None:
        self.code = code  # keeps its id taken
        self.called: set[int] = set()
        self.tested: set[int] = set()  # given to isinstance
        self.listed: set[int] = set()  # called in a function that builds a list or a tuple
        if roles[code.co_filename] == EXEMPT:
            return
        instructions = list(dis.get_instructions(code))
        for i, instruction in enumerate(instructions):
            if instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                self._classify(instructions, i)
        builds = any(x.opname == "BUILD_LIST" or x.argval == "list" for x in instructions)
        if builds or any(getattr(c, "co_name", "") == "<listcomp>" for c in code.co_consts):
            self.listed = self.called

    def _classify(self, instructions: list[dis.Instruction], i: int) -> None:
        load, (start, end) = instructions[i], _span(instructions[i])
        if instructions[i + 1].opname in ("LOAD_ATTR", "LOAD_METHOD"):
            return
        for j in range(i + 1, len(instructions)):
            first, last = _span(instructions[j])
            if instructions[j].opname.startswith("CALL") and first <= start and end < last:
                if first == start:
                    self.called.add(load.offset)
                elif any(x.argval == "isinstance" and _span(x)[0] == first for x in instructions):
                    self.tested.add(load.offset)
                return


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, end_line, column, end_column = (n or 0 for n in instruction.positions or (0,) * 4)
    return (line, column), (end_line, end_column)


known_uses: dict[int, CodeUses] = {}  # by id, since hashing a code object is slow


def uses_of(code: CodeType) -> CodeUses:
    uses = known_uses.get(id(code))
    if uses is None:
        if len(known_uses) > _CACHED_CODES:
            known_uses.clear()
        uses = known_uses[id(code)] = CodeUses(code)
    return uses
