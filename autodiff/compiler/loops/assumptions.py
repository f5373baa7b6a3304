"""What one traced run takes for granted, and must check later."""

import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np

from ..purity.guards import equal_bits

MOST_CAUTION = 2


class Assumptions:
    """A wrong guess makes a loop fail. The call is then recorded again, with more `caution`."""

    def __init__(self, caution: int, vouched: Collection[int]) -> None:
        self.vouched = vouched  # ids of objects of unknown kinds, which the whole call leaves alone
        self._caution, self.has_guessed = caution, False
        self.has_lists = False  # whether any has been packed, which a type test could notice
        self._constants: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def dares(self) -> bool:
        self.has_guessed |= not self._caution
        return not self._caution

    def size(self, usual: int, factor: int = 16) -> int:
        self.has_guessed = True
        return usual * factor**self._caution

    def stays(self, x: np.ndarray) -> None:
        """For a plain array whose copy stands in for a view of it."""
        if x.flags.writeable and id(x) not in self._constants:
            self._constants[id(x)] = x, x.copy()

    def hold(self) -> bool:
        return all(equal_bits(*pair) for pair in self._constants.values())


class _CurrentAssumptions(threading.local):
    assumptions: Assumptions


_current = _CurrentAssumptions()


def assumed() -> Assumptions:
    return _current.assumptions


@contextmanager
def assuming(assumptions: Assumptions) -> Iterator[None]:
    _current.assumptions = assumptions
    try:
        yield
    finally:
        del _current.assumptions
