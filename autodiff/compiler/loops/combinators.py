"""`while_loop`, `scan` and `cond` as the plain Python that they stand for, to be rewritten."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradients.arrays import dtype_of, shape_of

from ...core import trees
from ...core.tracer import Tracer
from ...transforms import loops


def _while_loop(cond: Any, body: Any, state: Any, checkpoints: int | None = None) -> Any:
    state = loops.private(state)
    while cond(state):
        state = body(state)
    return state


def _scan(
    f: Any, init: Any, xs: Any = None, length: Any = None, reverse: bool = False, unroll: Any = 1
) -> Any:
    carry, count = loops.private(init), loops.scan_length(xs, length)
    stacks = None
    for i in range(count - 1, -1, -1) if reverse else range(count):
        carry, y = f(carry, trees.tree_map(lambda x: loops.private(x[i]), xs, loops.is_stack))  # noqa: B023
        if stacks is None:
            stacks = [trees.tree_map(lambda x: _stack_for(x, count), y, loops.is_carried)]
        leaves = (trees.opened(tree, loops.is_carried)[0] for tree in (stacks[0], y))
        for stack, x in zip(*leaves, strict=True):
            stack[i] = x
    return carry, stacks and stacks[0]


def _stack_for(x: Any, count: int) -> Tracer[None]:
    return Tracer(None, np.zeros((count, *shape_of(x)), dtype_of(x)))


def _cond(pred: Any, true_fun: Any, false_fun: Any, *operands: Any) -> Any:
    return true_fun(*loops.private(operands)) if pred else false_fun(*loops.private(operands))


TWINS: dict[Callable[..., Any], Any] = {
    loops.while_loop: _while_loop,
    loops.scan: _scan,
    loops.cond: _cond,
}
