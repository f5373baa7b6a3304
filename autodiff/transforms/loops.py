"""`while_loop`: a loop of unknown length that can be differentiated in bounded memory."""

import numbers
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import numpy as np

from ..core import trees
from ..core.errors import ArgumentError
from ..core.tracer import Tracer, detached, for_any_example, is_batched
from ..frontend.dispatch.operands import recordable
from .checkpointing import recomputed
from .control.recomputation import Follower, Recomputation

State = TypeVar("State")


def _private(state: Any) -> Any:
    return trees.tree_map(lambda x: recordable(detached(x)), state)


def _step(body: Callable[[Any], Any], state: Any, going: Any) -> Any:
    if not is_batched(going):
        return body(state)
    # Under vmap, the examples that have finished keep their state.
    old, structure = trees.flatten(state)
    new = trees.flatten_like(structure, body(_private(state)), "the body's result")
    return structure.unflatten([b if a is b else np.where(going, a, b) for a, b in zip(new, old)])


def _loop(
    cond: Callable[[Any], Any],
    body: Callable[[Any], Any],
    state: Any,
    tapes: Sequence[Recomputation],
) -> Any:
    while True:
        going = cond(state)
        if np.size(going) != 1:
            raise ArgumentError(
                f"The condition of while_loop has shape {np.shape(going)}.",
                "reduce it to one value, with np.any or np.all.",
            )
        going = going.reshape(()) if isinstance(going, Tracer) and going.shape else going
        if not for_any_example(going):
            return state
        state = _step(body, state, going)
        del going
        for recomputation in tapes:
            recomputation.cut()


@contextmanager
def _following(recomputation: Recomputation) -> Iterator[Follower]:
    outer = recomputation.follower
    follower = recomputation.follower = outer or Follower(recomputation)
    try:
        yield follower
    finally:
        recomputation.follower, follower.active = outer, outer is not None


def while_loop(
    cond: Callable[[State], Any],
    body: Callable[[State], State],
    state: State,
    checkpoints: int | None = None,
) -> State:
    """`while cond(state): state = body(state)`, on a copy of `state`.

    With `checkpoints=k`, reverse mode holds k states and computes the others again. Under vmap,
    each example stops at its own step.
    """
    if checkpoints is None:
        return _loop(cond, body, _private(state), ())
    if not isinstance(checkpoints, numbers.Integral) or checkpoints < 1:
        raise ArgumentError(
            f"while_loop got checkpoints={checkpoints!r}.", "pass a positive integer, or None."
        )
    state = _private(state)
    with recomputed() as tapes, ExitStack() as stack:
        for recomputation in tapes:
            recomputation.chain.limit = min(checkpoints, recomputation.chain.limit or checkpoints)
            state = trees.tree_map(stack.enter_context(_following(recomputation)).follow, state)
        state = _loop(cond, body, state, tapes)
    return _private(state) if tapes else state
