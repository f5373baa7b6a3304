"""`jit`: replay a recorded run when that gives what the Python would."""

from collections.abc import Callable
from typing import Any

from gradients.arrays import dtype_of, shape_of

from ..core import trees
from ..core.trace import state
from .program import Program
from .recorder import graph_of, is_dynamic


def jit(fun: Callable[..., Any], strict: bool = False) -> Any:
    """`fun`, compiled once for each signature of its arguments."""
    cache: dict[Any, Any] = {}

    def compiled(*args: Any) -> Any:
        if state.traces:
            return fun(*args)
        leaves, structure = trees.flatten(args)
        key = (structure, *((shape_of(x), dtype_of(x)) if is_dynamic(x) else x for x in leaves))
        if key not in cache:
            cache[key] = Program(graph_of(fun, *args)), trees.flatten(fun(*args))[1]
        program, nesting = cache[key]
        outputs = program([x for x in leaves if is_dynamic(x)])
        return fun(*args) if outputs is None else nesting.unflatten(outputs)

    return compiled
