"""`checkpoint`: trading time for memory, by computing values again in the backward pass."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, ParamSpec, TypeVar

from ..core.tape import ReverseTrace
from ..core.trace import state
from ..frontend.standins import stand_in_for
from .control.recomputation import Recomputation
from .wrapping import Transformed

P = ParamSpec("P")
R = TypeVar("R")


@contextmanager
def _recomputing(tape: ReverseTrace) -> Iterator[Recomputation]:
    outer = tape.diversion
    recomputation = outer if isinstance(outer, Recomputation) else Recomputation(tape)
    with nullcontext() if outer else tape.diverted(recomputation):
        recomputation.cut()
        try:
            yield recomputation
        finally:
            recomputation.cut()


@contextmanager
def recomputed() -> Iterator[list[Recomputation]]:
    """Inside this block, every recording tape keeps ops and not their results."""
    tapes = [t for t in state.open if isinstance(t, ReverseTrace) and t.active and t.recomputes]
    with ExitStack() as stack:
        yield [stack.enter_context(_recomputing(tape)) for tape in tapes]


def _checkpoint(f: Callable[..., Any], _: None, args: Any, kwargs: Any) -> Any:
    with recomputed():
        return stand_in_for(f)(*args, **kwargs)


def checkpoint(fun: Callable[P, R]) -> Callable[P, R]:
    """`fun`, with its intermediate values computed again for the backward pass, not stored.

    `fun` itself runs once. The ops that it ran are repeated, on the same inputs and constants.
    """
    return Transformed(_checkpoint, fun, None)
