"""`checkpoint`: trading time for memory, by computing values again in the backward pass."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, ParamSpec, TypeVar

from ..core.tape import ReverseTrace
from ..core.trace import state
from ..frontend.standins import stand_in_for
from .control.segments import Segments
from .wrapping import Transformed

P = ParamSpec("P")
R = TypeVar("R")


@contextmanager
def _segmented(tape: ReverseTrace) -> Iterator[Segments]:
    outer = tape.segments
    segments = tape.segments = outer or Segments(tape)
    segments.cut()
    try:
        yield segments
    finally:
        segments.cut()
        tape.segments = outer


@contextmanager
def recomputed() -> Iterator[list[Segments]]:
    """Inside this block, every recording tape keeps ops and not their results."""
    tapes = [trace for trace in state.open if isinstance(trace, ReverseTrace) and trace.active]
    with ExitStack() as stack:
        yield [stack.enter_context(_segmented(tape)) for tape in tapes]


def _checkpoint(f: Callable[..., Any], _: None, args: Any, kwargs: Any) -> Any:
    with recomputed():
        return stand_in_for(f)(*args, **kwargs)


def checkpoint(fun: Callable[P, R]) -> Callable[P, R]:
    """`fun`, with its intermediate values computed again for the backward pass, not stored.

    `fun` itself runs once. The ops that it ran are repeated, on the same inputs and constants.
    """
    return Transformed(_checkpoint, fun, None)
