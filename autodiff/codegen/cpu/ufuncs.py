"""Calling the C loop of a ufunc from a kernel, through the interface that NumPy keeps for that."""

import ctypes
import functools
import math
from collections.abc import Sequence

import numpy as np

from ..kernels import NativeKernel
from ..values import CoreLoop
from . import arguments
from .ir import Function, Integer, Vector

_WORD, _BYTE = np.dtype(np.int64), np.dtype(np.uint8)
_CHUNK = 40_000  # instructions
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@functools.cache  # which keeps the capsule, and so the loop's data, alive
def _call_info(ufunc: np.ufunc, dtypes: tuple[np.dtype, ...]) -> object:
    _, capsule = ufunc._resolve_dtypes_and_context(dtypes, signature=dtypes)  # type: ignore[attr-defined]
    ufunc._get_strided_loop(capsule)  # type: ignore[attr-defined]
    return capsule


def _words(code: Function, kind: str, words: Sequence[Integer]) -> str:
    array = code.room(8 * len(words))
    code.lines += [
        f"store {kind} {x}, ptr {code.advance(array, _WORD, i)}" for i, x in enumerate(words)
    ]
    return f"ptr {array}"


def _call(
    code: Function,
    ufunc: np.ufunc,
    dtypes: tuple[np.dtype, ...],
    pointers: Sequence[str],
    lengths: Sequence[Integer],
    steps: Sequence[int],
) -> None:
    info = capsule_pointer(_call_info(ufunc, dtypes), b"numpy_1.24_ufunc_call_info")
    loop, context, data = (
        f"inttoptr (i64 {x} to ptr)" for x in (ctypes.c_int64 * 3).from_address(info)
    )
    arrays = _words(code, "ptr", pointers), _words(code, "i64", lengths), _words(code, "i64", steps)
    code.assign(f"call i32 {loop}(ptr {context}, {', '.join(arrays)}, ptr {data})")


def on_lanes(ufunc: np.ufunc, *args: Vector) -> Vector:
    code, dtype, width = args[0].code, args[0].dtype, args[0].width
    rooms = [code.room(width * dtype.itemsize + 64) for _ in range(len(args) + 1)]
    for room, x in zip(rooms, args):
        code.store(room, x)
    _call(code, ufunc, (dtype,) * len(rooms), rooms, [width], [dtype.itemsize] * len(rooms))
    return code.load(rooms[-1], dtype, width)


def core_loop(kernel: NativeKernel, job: CoreLoop) -> tuple[str, int, int]:
    """The source, the number of chunks and the work. One call covers a part of the longest axis."""
    code, rank, inputs = Function(), len(job.stack), len(kernel.operands) - 1
    arrays = (*kernel.operands[:-1], *job.results)
    work, stack = math.prod(job.stack) * job.work, job.stack or (1,)
    inner = max(reversed(range(len(stack))), key=stack.__getitem__)
    chunks = arguments.chunk_count(work // _CHUNK, stack[inner] // 8) if job.is_parallel else 1
    first, last = arguments.share(code, stack[inner], chunks)
    steps = [[s * x.dtype.itemsize for s in x.layout.strides[:rank]] or [0] for x in arrays]
    core_steps = [s * x.dtype.itemsize for x in arrays for s in x.layout.strides[rank:]]
    with code.loop(0, math.prod(stack) // stack[inner]) as rest:
        pointers = [
            code.advance(arguments.operand(code, min(i, inputs)), x.dtype, x.layout.offset)
            for i, x in enumerate(arrays)
        ]
        for axis, n in enumerate(stack):
            position = first if axis == inner else code.integer("urem", rest, n)
            rest = rest if axis == inner else code.integer("udiv", rest, n)
            pointers = [code.advance(p, _BYTE, position, s[axis]) for p, s in zip(pointers, steps)]
        lengths: list[Integer] = [code.integer("sub", last, first), *job.core]
        dtypes = tuple(x.dtype for x in arrays)
        _call(code, job.ufunc, dtypes, pointers, lengths, [s[inner] for s in steps] + core_steps)
    return code.module(arguments.PARAMETERS), chunks, work
