"""Running a table of kernels from native code, with a team of threads for the large ones."""

import ctypes
import functools
import importlib.resources
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...cpython.offsets import LIST_ITEMS
from ..kernels import Launch
from ..memory import Memory
from .arguments import MOST_CHUNKS, row
from .machine import compile_module

_BUSY = 4  # see driver.ll
_PATIENCE = 100_000  # turns, about 0.2 ms: enough to bridge the Python between two runs


@functools.cache
def _function(name: str, arguments: int) -> Callable[..., None]:
    engine = _engine()
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)
    return signature(engine.get_function_address(name))


@functools.cache
def _engine() -> Any:
    source = importlib.resources.files(__package__).joinpath("driver.ll").read_text()
    engine = compile_module(source).owner
    # Never freed: a helper may still be in this code when Python exits.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
    return engine


def _thread_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(limit) if limit.isdigit() else MOST_CHUNKS))


class _Team:
    """Helpers that sleep on a lock. A run never waits for one to wake: it takes their chunks."""

    def __init__(self) -> None:
        self.size = _thread_count()
        self.board = np.zeros(32 + 16 * MOST_CHUNKS, np.int64)
        self.address = self.board.ctypes.data
        self.in_use = threading.Lock()
        self.asleep: list[threading.Lock] = []
        for number in range(1, self.size):
            threading.Thread(target=self._help, args=(number,), daemon=True).start()

    def _help(self, number: int) -> None:
        alarm, help_ = threading.Lock(), _function("help", 4)
        alarm.acquire()
        while True:
            help_(self.address, number, self.size, _PATIENCE)
            self.asleep.append(alarm)
            alarm.acquire()


_team = functools.cache(_Team)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_team.cache_clear)


class KernelSequence:
    """Calling it with a run's slots launches its kernels."""

    def __init__(self, launches: Sequence[Launch], memory: Memory) -> None:
        rows = [
            row(kernel.code.address, kernel.chunks, [memory.address(*x) for x in operands], numbers)
            for kernel, operands, numbers in launches
        ]
        self.words = np.array([word for words in rows for word in words], np.int64)
        self.first = self.words.ctypes.data
        self.last = self.first + self.words.nbytes
        self.is_shared = any(launch.kernel.chunks > 1 for launch in launches)
        self.code = {launch.kernel.code for launch in launches}  # keeps it loaded
        self.run = _function("run", 5)

    def __call__(self, slots: list[Any]) -> None:
        items = id(slots) + LIST_ITEMS
        if not self.is_shared or (team := _team()).size == 1 or team.in_use.locked():
            self.run(self.first, self.last, items, None, 1)
            return
        with team.in_use:
            try:
                team.board[_BUSY] = 1
                while team.asleep:
                    team.asleep.pop().release()
                self.run(self.first, self.last, items, team.address, team.size)
            finally:
                team.board[_BUSY] = 0
