"""Finding the user's line among the frames of the engine and of NumPy."""

import csv
import functools
import linecache
import os
import re
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import CodeType, FrameType, TracebackType

import numpy as np

import gradients

_ENGINE = os.path.dirname(os.path.dirname(__file__))
_FOLDERS = (_ENGINE, os.path.dirname(gradients.__file__), os.path.dirname(np.__file__))
_PREFIXES = (*(folder + os.sep for folder in _FOLDERS), sys.modules["contextlib"].__file__ or "")
_POLYNOMIALS = os.path.join(os.path.dirname(np.__file__), "polynomial")  # traces as it is
_COMPILERS = tuple(f"{os.sep}{name}{os.sep}" for name in ("numba", "_dynamo"))
_STANDARD = (os.path.dirname(os.__file__) + os.sep, "<frozen")
_CYTHON = re.compile(r"^<stringsource|\.(pyx|pxd|pxi)$")

EXEMPT, LIBRARY, USER = range(3)  # whose code it is


class _InternalFiles(dict[str, bool]):
    def __missing__(self, filename: str) -> bool:
        self[filename] = filename.startswith(_PREFIXES)
        return self[filename]


is_internal = _InternalFiles()


def is_standard(filename: str) -> bool:
    return filename.startswith(_STANDARD) and "-packages" not in filename


@functools.cache
def _installed_in(folder: Path) -> frozenset[str]:
    """The packages and modules that installers have put there, whatever their distributions."""
    records = (path.read_text("utf-8").splitlines() for path in folder.glob("*.dist-info/RECORD"))
    return frozenset(row[0].partition("/")[0] for lines in records for row in csv.reader(lines))


def _is_installed(filename: str) -> bool:
    if filename.startswith(_STANDARD) or "-packages" + os.sep in filename:
        return True
    path = Path(filename)
    return any(part.name in _installed_in(part.parent) for part in (path, *path.parents))


class _Roles(dict[str, int]):
    def __missing__(self, filename: str) -> int:
        if filename.startswith((_POLYNOMIALS, "<class '")):  # or a wrapper that a class has written
            role = LIBRARY
        elif is_internal[filename] or filename.endswith(tuple(EXTENSION_SUFFIXES)):
            role = EXEMPT
        elif _is_installed(filename):
            role = EXEMPT if any(folder in filename for folder in _COMPILERS) else LIBRARY
        else:
            role = USER
        self[filename] = role
        return role


roles = _Roles()  # by file name


def engine_frames() -> Iterator[FrameType]:
    """From the caller's up to the code that called the engine."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and is_internal[frame.f_code.co_filename]:
        yield frame
        frame = frame.f_back


def user_frame(depth: int = 1) -> FrameType:
    """The innermost frame outside the engine, at least `depth` calls up."""
    frame = sys._getframe(depth)
    while is_internal[frame.f_code.co_filename] and (caller := frame.f_back) is not None:
        frame = caller
    return frame


def describe(code: CodeType, offset: int) -> str:
    """`file:line: source` for a bytecode offset, which is cheaper to record than a line."""
    line = next((n for start, end, n in code.co_lines() if start <= offset < end and n), 0)
    source = linecache.getline(code.co_filename, line).strip()
    return f"{code.co_filename}:{line}" + (f": {source}" if source else "")


def user_line() -> str:
    """The innermost line of the user's own code, or else that of the library which called."""
    frame: FrameType | None = user_frame()
    while frame is not None and roles[frame.f_code.co_filename] != USER:
        frame = frame.f_back
    frame = frame or user_frame()
    return describe(frame.f_code, frame.f_lasti)


def library_call(frames: Iterable[FrameType]) -> str | None:
    """The library's function that the user has called, given the frames from the innermost out."""
    found = None
    for frame in frames:
        code, role = frame.f_code, roles[frame.f_code.co_filename]
        if role == USER and not _CYTHON.search(code.co_filename):
            break
        if role == LIBRARY and not is_standard(code.co_filename) and "<" not in code.co_qualname:
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            owner, _, name = code.co_qualname.rpartition(".")
            if name.startswith("__") and owner and code.co_argcount:
                first = frame.f_locals.get(code.co_varnames[0])
                name = (first if isinstance(first, type) else type(first)).__name__
            is_hidden = name.startswith("_") or code.co_filename.startswith("<")
            found = found if found and is_hidden else f"`{name}` of {package}"
    return found


def raising_line(traceback: TracebackType | None) -> str | None:
    """The innermost line of the user's own code in a traceback."""
    line = None
    while traceback is not None:
        code = traceback.tb_frame.f_code
        if roles[code.co_filename] == USER and os.path.exists(code.co_filename):
            line = describe(code, traceback.tb_lasti)
        traceback = traceback.tb_next
    return line
