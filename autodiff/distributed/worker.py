"""What runs on a worker.

It evaluates the loss at an `order`: 0 is its value, 1 its value and gradient, and each further
one maps `(arguments, output gradient)` of the order below to the gradient of those arguments.
"""

import functools
import operator
import pickle
from collections.abc import Callable, Sequence
from typing import Any

from gradients import OPS

from ..compiler.jit import jit
from ..core import trees
from ..core.errors import RuleError
from ..core.registry import default_registry
from ..transforms.reverse import value_and_grad, vjp


def overridden_ops() -> list[str]:
    return sorted(name for name in default_registry.user_rules if name in OPS)


def hold(data: Any) -> Any:
    """The task that holds a shard. Dask can run it again, as it cannot a `scatter`."""
    return data


def add(parts: Sequence[Any]) -> Any:
    structure = trees.opened(parts[0])[1]
    columns = zip(*(trees.flatten_like(structure, part, "a shard's result") for part in parts))
    return structure.unflatten([functools.reduce(operator.add, column) for column in columns])


def partial_sum(loss: bytes, order: int, arguments: bytes, *shards: Any) -> Any:
    f = _compiled(loss, order)
    terms = (f(pickle.loads(arguments), shard) for shard in shards)
    return functools.reduce(lambda a, b: add([a, b]), terms)


@functools.lru_cache(maxsize=32)
def _compiled(pickled: bytes, order: int) -> Callable[[Any, Any], Any]:
    """Kept by the worker's process, where Dask's memory manager cannot drop it."""
    loss, overridden = pickle.loads(pickled)
    if missing := set(overridden) - set(overridden_ops()):
        raise RuleError(
            f"The client overrides the gradient of {sorted(missing)}, and this worker does not.",
            "register the rule in a function, and also call client.run(that_function).",
        )
    f = value_and_grad(loss) if order else loss
    for _ in range(1, order):
        f = _pulled_back(f)
    return jit(f)


def _pulled_back(f: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def pulled_back(pair: tuple[Any, Any], shard: Any) -> Any:
        arguments, g = pair
        return vjp(lambda arguments: f(arguments, shard), arguments)[1](g)[0]

    return pulled_back
