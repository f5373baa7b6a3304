"""Users' rules that call foreign code. `jit` does not look into them: a replay calls them anew."""

import weakref
import zlib
from collections.abc import Callable
from types import CodeType
from typing import Any

import numpy as np

from gradients import Op

from . import trees
from .errors import TracingError
from .trace import opaque, state
from .tracer import Tracer, bind, detached, for_any_example, is_differentiated, is_live, numbers
from .values import as_array

SEALED: weakref.WeakSet[CodeType] = weakref.WeakSet()  # filled by the survey


def has_sealed_code(function: Any) -> bool:
    return type(code := getattr(function, "__code__", None)) is CodeType and code in SEALED


def is_sealed(function: Any, given: Any) -> bool:
    """Whether this call on what is `given` is to be one op."""
    return state.intercept is not None and has_sealed_code(function) and can_seal(given)


def can_seal(given: Any) -> bool:
    if not any(map(is_differentiated, trees.opened(given)[0])):
        return True
    state.open[0].refuse("it differentiates a gradient rule that calls compiled code")
    return False


def call_sealed(
    name: str, function: Callable[[Any], tuple[Any, Any]], given: Any
) -> tuple[Any, Tracer | np.integer]:
    """`function(given)` gives a nesting of numbers, and anything else to keep for this call.

    It returns the nesting, and a ticket for which `kept` gives the rest.
    """
    leaves, structure = trees.flatten(given)

    def run(*inputs: Any) -> tuple[Any, ...]:
        with opaque():
            result, rest = function(structure.unflatten(map(detached, inputs)))
        outputs, nesting = trees.flatten(result)
        if any(map(is_live, outputs)):
            raise TracingError(
                f"{name} uses a traced value that is not among its positional arguments.",
                "pass the value as a positional argument.",
            )
        state.kept.append((nesting, rest))
        ticket, form = len(state.kept) - 1, zlib.crc32(str(nesting).encode())
        return np.int64(ticket), np.int64(form), *(detached(as_array(y)) for y in outputs)

    def impl(*inputs: Any) -> Any:
        if state.intercept is None:
            return run(*inputs)
        return state.intercept(Op(name, run, "opaque"), inputs, {})

    ticket, form, *outputs = bind(Op(name, impl, "opaque"), leaves)
    if for_any_example(form != _first(form)):  # which a replay checks too
        raise TracingError(f"{name} returns another nesting for each example.")
    return state.kept[_first(ticket)][0].unflatten(outputs), ticket


def kept(ticket: Any) -> Any:
    return state.kept[_first(ticket)][1]


def _first(x: Any) -> int:
    return int(np.ravel(numbers(x))[0])
