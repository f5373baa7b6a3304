"""The references to the user's arrays that `jit` itself holds while it rehearses a call.

An array that only one attribute holds takes `+=` of a traced value, so these must not count.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numpy import ndarray

from ...core.trace import state
from ...cpython.references import reference_counts
from ...frontend.standins.reach import Reach


class References:
    """Made before the survey."""

    def __init__(self, roots: list[Any]) -> None:
        reach = Reach().search(roots)
        self._holders = [
            x for x in (*reach.attributes, *reach.containers) if type(x) in (dict, list)
        ]
        del reach  # which refers to the arrays
        self._before = self._counts()

    def _counts(self) -> dict[int, int]:
        values = (x for h in self._holders for x in (h.values() if type(h) is dict else h))
        return reference_counts({id(x): x for x in values if type(x) is ndarray})

    @contextmanager
    def discounted(self) -> Iterator[None]:
        before, now = state.discounts, self._counts()
        try:
            state.discounts = {n: now[n] - count for n, count in self._before.items() if n in now}
            yield
        finally:
            state.discounts = before
