"""What becomes of a comprehension's items. Its loops are in a function that hands each one on."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...codegen.loops.steps import Unsupported
from .calls import callee
from .integers import choose
from .lists import Packed
from .session import body_trace, region, truth
from .snapshots import NOTHING

Producer = Callable[[Callable[[Any, bool], None]], None]


def append_new(append: Any, x: Any) -> Any:
    """`append(x)`, where nothing else holds `x` if it is a list."""
    is_packed = type(getattr(append, "__self__", None)) is Packed
    return append(x, is_new=True) if is_packed else callee(append)(x)


def listed(produce: Producer) -> Any:
    items: Any = []
    produce(lambda x, is_new: items.append(x, is_new) if type(items) is Packed else items.append(x))
    return items


def _folded(produce: Producer, combine: Callable[[Any, Any], Any], total: Any) -> Any:
    def take(x: Any, is_new: bool) -> None:
        nonlocal total
        total = combine(total, x)

    produce(take)
    return total


def _extreme(function: Any, produce: Producer) -> Any:
    def better(state: tuple[Any, Any], x: Any) -> tuple[bool, Any]:
        return True, function(state[1], x) if state[0] else x

    is_found, best = _folded(produce, better, (False, NOTHING))
    return region(lambda: best if is_found else function(()))


def _either(a: Any, b: Any, is_any: bool) -> Any:
    return choose(b, True, a) if is_any else choose(b, a, False)


def consume(function: Any, produce: Producer, is_list: bool) -> Any:
    """`function` of a comprehension, without a list where it needs none."""
    plain = getattr(function, "plain", function)
    if plain is sum or plain is math.prod:
        combine = (lambda a, b: a + b) if plain is sum else (lambda a, b: a * b)
        return _folded(produce, combine, plain(()))
    if plain is min or plain is max:
        return _extreme(function, produce)
    if plain is any or plain is all:
        found = _folded(produce, lambda total, x: _either(total, truth(x), plain is any), plain(()))
        return found if body_trace() else bool(found)
    if plain is np.sum and is_list:
        return np.sum(_folded(produce, lambda total, x: total + np.sum(x), 0))
    if is_list or plain is list or plain is tuple or plain is math.fsum:
        return function(listed(produce))
    raise Unsupported(f"it passes a generator to {getattr(plain, '__name__', 'a function')}")
