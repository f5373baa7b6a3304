"""Running a table of kernels from native code, with a team of threads for the large ones."""

import ctypes
import functools
import importlib.resources
import itertools
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...cpython.offsets import LIST_ITEMS
from ..kernels import Launch
from ..memory import Memory
from .arguments import MOST_CHUNKS, row
from .cores import core_count, thread_count
from .machine import Code

_BUSY = 4  # see driver.ll
_PATIENCE = 100_000  # turns, about 0.2 ms: enough to bridge the Python between two runs
_STRETCH = 30_000_000  # instructions, about 10 ms
_LAUNCH = 50


@functools.cache
def _function(name: str, arguments: int) -> Callable[..., None]:
    signature = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)
    return signature(_driver().addresses[name])


@functools.cache
def _driver() -> Code:
    source = importlib.resources.files(__package__).joinpath("driver.ll").read_text()
    code = Code(source, ("run", "help"))
    # Never freed: a helper may still be in this code when Python exits.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(code))
    return code


class _Team:
    """Helpers that sleep on a lock. A run never waits for one to wake: it takes their chunks."""

    def __init__(self) -> None:
        self.board = np.zeros(32 + 16 * MOST_CHUNKS, np.int64)
        self.address = self.board.ctypes.data
        self.in_use = threading.Lock()
        self.alarms: list[threading.Lock] = []  # of helpers 1, 2 and so on; locked unless rung
        self.size = 1

    def wake(self, size: int) -> None:
        self.size, self.board[_BUSY] = size, 1
        while len(self.alarms) < size - 1:
            alarm, number = threading.Lock(), len(self.alarms) + 1
            threading.Thread(target=self._help, args=(number, alarm), daemon=True).start()
            self.alarms.append(alarm)
        for alarm in self.alarms[: size - 1]:
            if alarm.locked():
                alarm.release()

    def _help(self, number: int, alarm: threading.Lock) -> None:
        help_ = _function("help", 4)
        while alarm.acquire():
            help_(self.address, number, self.size, _PATIENCE)


_team = functools.cache(_Team)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_team.cache_clear)


class KernelSequence:
    """Calling it with a run's slots launches its kernels.

    Python handles Ctrl-C between native calls, so the table is run in stretches of bounded work.
    """

    def __init__(self, launches: Sequence[Launch], memory: Memory) -> None:
        words: list[int] = []
        ends, work = [0], 0
        for kernel, operands, numbers in launches:
            addresses = [memory.address(*x) for x in operands]
            pieces = -(-kernel.work // (_STRETCH * core_count()))
            step = max(kernel.chunks // max(pieces, 1), core_count())
            for first in range(0, kernel.chunks, step):
                chunks = range(first, min(first + step, kernel.chunks))
                words += row(kernel.code.addresses["main"], chunks, addresses, numbers)
                work += kernel.work * len(chunks) // kernel.chunks + _LAUNCH
                if work >= _STRETCH:
                    ends, work = [*ends, len(words)], 0
        self.words = np.array(words, np.int64)
        places = [self.words.ctypes.data + 8 * end for end in dict.fromkeys([*ends, len(words)])]
        self.stretches = list(itertools.pairwise(places))
        self.is_shared = any(launch.kernel.chunks > 1 for launch in launches)
        self.code = {launch.kernel.code for launch in launches}  # keeps it loaded
        self.run = _function("run", 5)

    def __call__(self, slots: list[Any]) -> None:
        items = id(slots) + LIST_ITEMS
        if (
            not self.is_shared
            or (threads := thread_count()) == 1
            or (team := _team()).in_use.locked()
        ):
            for first, last in self.stretches:
                self.run(first, last, items, None, 1)
            return
        with team.in_use:
            try:
                team.wake(threads)
                for first, last in self.stretches:
                    self.run(first, last, items, team.address, threads)
            finally:
                team.board[_BUSY] = 0
