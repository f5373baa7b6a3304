"""What a program asks of a CUDA device. Work goes on the caller's current stream."""

import functools
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import cupy
import numpy as np

from gradients.arrays import Shape

from ..kernels import Kernel, Launch, Product, Store
from ..memory import Memory
from ..passes.checks import OffPath
from ..passes.target import Target
from . import library, products
from .emission import FILLED, FILLER, OPTIONS, emit
from .functions import NAME, THREADS

_WORTH_CAPTURING = 4  # launches
_WORDS = np.dtype([("words", np.uint64, FILLED)])
xp = cupy


def _upload(number: Any) -> cupy.ndarray:
    return cupy.full((), number, np.asarray(number).dtype)


TARGET = Target((cupy.ndarray,), products.SIZES, products.TILE, upload=_upload, library=library)


class Compiled(NamedTuple):
    functions: list[tuple[Any, tuple[int, int]]]
    partials: dict[Store, tuple[int, int]]


@functools.lru_cache(4096)
def compiled(kernel: Kernel | Product) -> Compiled:
    functions, partials = emit(kernel)
    raw = [(cupy.RawKernel(f.source, NAME, options=OPTIONS), f.grid) for f in functions]
    return Compiled(raw, partials)


class _Replay(NamedTuple):
    table: cupy.ndarray
    graph: Any  # a CUDA graph, if there are enough launches
    addresses: list[int]  # what the table holds


@functools.cache
def _filler() -> Any:
    return cupy.RawKernel(FILLER, NAME)


def _fill(table: cupy.ndarray, addresses: Sequence[int]) -> None:
    """The addresses travel as a kernel's argument, so that nothing waits for a copy."""
    for start in range(0, len(addresses), FILLED):
        part, words = addresses[start : start + FILLED], np.zeros(1, _WORDS)
        words["words"][0, : len(part)] = part
        _filler()((1,), (len(part),), (np.uint64(table.data.ptr + 8 * start), words))


class KernelSequence:
    """Calling it with a run's slots launches its kernels."""

    def __init__(self, launches: Sequence[Launch], memory: Memory) -> None:
        self.slots: dict[int, int] = {}  # the place in the table of each slot that is used
        self.launches = []
        for kernel, operands, numbers in launches:
            args = []
            for slot, offset in (memory.address(*operand) for operand in operands):
                args += [np.int64(self.slots.setdefault(slot, len(self.slots))), np.int64(offset)]
            args += [x.uniform() for x in numbers]
            self.launches += [(function, grid, args) for function, grid in kernel.functions]
        self._captured_tables: list[cupy.ndarray] = []
        self._replays = threading.local()  # threads may share a stream's pointer, but not its order

    def __call__(self, slots: list[Any]) -> None:
        device, stream = cupy.cuda.runtime.getDevice(), cupy.cuda.get_current_stream()
        pointers = [slots[slot].data for slot in self.slots]
        if any(pointer.device_id != device for pointer in pointers):
            raise OffPath  # CuPy knows what to do about another device's arrays
        addresses = [pointer.ptr for pointer in pointers]
        if stream.is_capturing():  # the caller's graph gets these launches, and a table of its own
            self._captured_tables.append(table := cupy.empty(len(addresses), np.uint64))
            _fill(table, addresses)
            self._launch(table)
            return
        replays, key = vars(self._replays), f"{device} {stream.ptr}"
        if key not in replays:
            table = cupy.empty(len(addresses), np.uint64)
            replays[key] = _Replay(table, self._captured(table), [])
        table, graph, held = replays[key]
        if held != addresses:
            held.clear()
            _fill(table, addresses)
            held += addresses
        if graph is None:
            self._launch(table)
        else:
            graph.launch(stream)

    def _launch(self, table: cupy.ndarray) -> None:
        for function, grid, args in self.launches:
            function(grid, (THREADS,), (table, *args))

    def _captured(self, table: cupy.ndarray) -> Any:
        if len(self.launches) < _WORTH_CAPTURING:
            return None
        for function in {function for function, _, _ in self.launches}:
            function.compile()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                self._launch(table)
            finally:
                graph = stream.end_capture()
        return graph


class Arenas:
    """CuPy's pool keeps the memory, and knows which stream may still be using it."""

    def __init__(self, size: int) -> None:
        self.size = size

    def take(self) -> cupy.ndarray:
        return cupy.empty(self.size, np.uint8)

    def give_back(self, arena: cupy.ndarray) -> None:
        """Dropping it is enough."""


def view(
    array: cupy.ndarray, shape: Shape, dtype: np.dtype, offset: int, strides: Shape
) -> cupy.ndarray:
    return cupy.ndarray(shape, dtype, array.data + offset, strides)
