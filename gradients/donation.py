"""Arrays whose only holder has given them up, so that a pure write may happen in place."""

import threading
from collections.abc import Callable, Collection
from typing import TypeVar

from .arrays import Array

R = TypeVar("R")


class _Donated(threading.local):
    donated: Collection[int] = ()  # ids, during one call of an op


_thread = _Donated()


def giving_up(ids: Collection[int], write: Callable[..., R], *args: object) -> R:
    """Call `write`, in which the first write to each of the arrays with these ids may change it."""
    try:
        _thread.donated = ids
        return write(*args)
    finally:
        _thread.donated = ()


def withdraw() -> None:
    """For a trace that keeps the inputs of the present op, or reads them again."""
    _thread.donated = ()


def take(x: Array) -> bool:
    """Whether the caller may overwrite `x`. It is told so only once."""
    donated = _thread.donated
    if id(x) not in donated:
        return False
    _thread.donated = [other for other in donated if other != id(x)] if len(donated) > 1 else ()
    return True
