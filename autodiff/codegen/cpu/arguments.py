"""How a kernel gets its arguments: from a row of the table that drives a run.

A row holds the kernel's address, a number of chunks, the row's length, the first of those chunks, a
(slot, offset) pair for each operand, and the numbers. A kernel is called once per chunk, on any
thread.
"""

from collections.abc import Sequence

import numpy as np

from ...cpython.offsets import ARRAY_DATA
from ..memory import Address
from ..values import Value
from .ir import Function, Integer, Vector

PARAMETERS = "ptr %row, ptr %slots, i64 %chunk"
MOST_CHUNKS = 64
_WORD, _BYTE = np.dtype(np.int64), np.dtype(np.uint8)
_HEADER = 4


def chunk_count(*limits: int) -> int:
    """It does not depend on the number of threads, so neither does the order of a sum."""
    return 1 << max(1, min(MOST_CHUNKS, *limits)).bit_length() - 1


def row(
    code: int, chunks: range, operands: Sequence[Address], numbers: Sequence[Value]
) -> list[int]:
    words = [word for address in operands for word in address]
    words += [int.from_bytes(x.attr.ljust(8, b"\0"), "little", signed=True) for x in numbers]
    return [code, len(chunks), _HEADER + len(words), chunks.start, *words]


def operand(code: Function, position: int) -> str:
    slot, offset = (
        code.assign(f"load i64, ptr {code.advance('%row', _WORD, _HEADER + 2 * position + i)}")
        for i in range(2)
    )
    array = code.assign(f"load ptr, ptr {code.advance('%slots', _WORD, slot)}")
    # Reading the pointer here saves a microsecond per array in Python.
    data = code.assign(f"load ptr, ptr {code.advance(array, _BYTE, ARRAY_DATA)}")
    return code.advance(data, _BYTE, offset)


def number(code: Function, operands: int, position: int, dtype: np.dtype) -> Vector:
    return code.load(code.advance("%row", _WORD, _HEADER + 2 * operands + position), dtype, 1)


def share(code: Function, turns: int, chunks: int) -> tuple[Integer, Integer]:
    """The start and stop of this chunk's part of a loop."""
    if chunks == 1:
        return 0, turns
    start = code.integer("mul", "%chunk", turns)
    stop = code.integer("add", start, turns)
    return code.integer("udiv", start, chunks), code.integer("udiv", stop, chunks)
