"""Finding the user's line among the frames of the engine and of NumPy."""

import linecache
import os
import sys
from types import CodeType, FrameType, TracebackType

import numpy as np

import gradients

_ENGINE = os.path.dirname(os.path.dirname(__file__))
_FOLDERS = (_ENGINE, os.path.dirname(gradients.__file__), os.path.dirname(np.__file__))
_PREFIXES = (*(folder + os.sep for folder in _FOLDERS), sys.modules["contextlib"].__file__ or "")
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen")


class _InternalFiles(dict[str, bool]):
    def __missing__(self, filename: str) -> bool:
        self[filename] = filename.startswith(_PREFIXES)
        return self[filename]


is_internal = _InternalFiles()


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


def _is_users(filename: str) -> bool:
    is_installed = filename.startswith(_STANDARD_LIBRARY) or "site-packages" in filename
    return not is_installed and not is_internal[filename]


def user_line() -> str:
    """The innermost line of the user's own code, or else that of the library which called."""
    frame: FrameType | None = user_frame()
    while frame is not None and not _is_users(frame.f_code.co_filename):
        frame = frame.f_back
    frame = frame or user_frame()
    return describe(frame.f_code, frame.f_lasti)


def raising_line(traceback: TracebackType | None) -> str | None:
    """The innermost line of the user's own code in a traceback."""
    line = None
    while traceback is not None:
        code = traceback.tb_frame.f_code
        if _is_users(code.co_filename) and os.path.exists(code.co_filename):
            line = describe(code, traceback.tb_lasti)
        traceback = traceback.tb_next
    return line
