"""Loops and branches as functions: `while_loop`, `scan` and `cond`."""

import numbers
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import numpy as np

from ..core import trees
from ..core.errors import ArgumentError
from ..core.tracer import Tracer, detached, for_any_example, holds_numbers, is_batched
from ..frontend.dispatch.operands import recordable
from .checkpointing import recomputed
from .control.recomputation import Follower, Recomputation

State = TypeVar("State")


def is_carried(x: Any, owner: Any) -> bool:
    return isinstance(x, numbers.Number) or holds_numbers(x)


def is_stack(x: Any, owner: Any) -> bool:
    return holds_numbers(x) and bool(x.shape)


def private(state: Any) -> Any:
    return trees.tree_map(lambda x: recordable(detached(x)), state, is_carried)


def _step(body: Callable[[Any], Any], state: Any, going: Any) -> Any:
    if not is_batched(going):
        return body(state)
    # Under vmap, the examples that have finished keep their state.
    old, structure = trees.opened(state, is_carried)
    new = trees.flatten_like(structure, body(private(state)), "the body's result")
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
        return _loop(cond, body, private(state), ())
    if not isinstance(checkpoints, numbers.Integral) or checkpoints < 1:
        raise ArgumentError(
            f"while_loop got checkpoints={checkpoints!r}.", "pass a positive integer, or None."
        )
    state = private(state)
    with recomputed() as tapes, ExitStack() as stack:
        for recomputation in tapes:
            recomputation.chain.limit = min(checkpoints, recomputation.chain.limit or checkpoints)
            follower = stack.enter_context(_following(recomputation))
            state = trees.tree_map(follower.follow, state, is_carried)
        state = _loop(cond, body, state, tapes)
    return private(state) if tapes else state


def scan_length(xs: Any, length: int | None) -> int:
    lengths = {np.shape(x)[:1] for x in trees.opened(xs, is_stack)[0]}
    lengths |= set() if length is None else {(operator.index(length),)}
    if len(lengths) != 1 or not (found := min(lengths)) or found[0] < 1:
        raise ArgumentError(
            f"scan needs one positive length, but got {sorted(lengths)}.",
            "give the arrays in xs the same first axis, or pass length=n and no xs.",
        )
    return found[0]


def scan(
    f: Callable[[State, Any], tuple[State, Any]],
    init: State,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[State, Any]:
    """`carry, y = f(carry, x)` for each `x` along axis 0: the last carry, and the stacked `y`.

    `init`, `xs` and `y` may be nested, or None. `unroll` is accepted, and has no effect.
    """
    order = slice(None, None, -1 if reverse else 1)
    carry, ys = private(init), []
    for i in range(scan_length(xs, length))[order]:
        carry, y = f(carry, private(trees.tree_map(operator.itemgetter(i), xs, is_stack)))
        ys.append(private(y))
    structure = trees.opened(ys[0], is_carried)[1]
    rows = [trees.flatten_like(structure, y, "the second result of f") for y in ys[order]]
    return carry, structure.unflatten([np.stack(column) for column in zip(*rows)])


def cond(
    pred: Any, true_fun: Callable[..., State], false_fun: Callable[..., State], *operands: Any
) -> State:
    """`true_fun(*operands) if pred else false_fun(*operands)`. Under vmap, both may run."""
    if not is_batched(pred):
        return (true_fun if pred else false_fun)(*private(operands))
    first, structure = trees.opened(true_fun(*private(operands)), is_carried)
    second = trees.flatten_like(structure, false_fun(*private(operands)), "the result of false_fun")
    return structure.unflatten([np.where(pred, a, b) for a, b in zip(first, second)])
