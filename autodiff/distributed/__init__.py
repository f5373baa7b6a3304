"""A loss summed over data that stays on the workers of a Dask cluster. Dask loads on first use."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gradients.arrays import is_complex

from ..core import trees
from ..core.tracer import is_differentiated
from ..transforms.custom import call_with_rule
from ..transforms.reverse import stop_gradient
from .cluster import Cluster

__all__ = ["sum_over"]


def sum_over(
    loss: Callable[[Any, Any], Any], shards: Iterable[Any], client: Any
) -> Callable[[Any], Any]:
    """A differentiable function of `params`: the sum of `loss(params, shard)` over the shards.

    A shard is plain data, a Dask future, a delayed value, or a nesting of them. Each is put on
    a worker once. After that, a call moves only parameters and gradients.
    """
    return _Sum(Cluster(loss, shards, client))


class _Sum:
    """Each derivative of the sum is the sum of the shards' derivatives, one order up."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def __call__(self, params: Any) -> Any:
        if not any(map(is_differentiated, trees.opened(params)[0])):
            return self._cluster.total(0, params)

        def body(params: Any) -> Any:
            value, gradient = self._at(1, params)  # both in one round trip
            return value, lambda g: (
                trees.tree_map(lambda d: g * d, _conjugate(gradient), trees.is_parameter),
            )

        return call_with_rule(body, "SumOver", (params,), {})

    def _at(self, order: int, arguments: Any) -> Any:
        def body(arguments: Any) -> Any:
            found = self._cluster.total(order, stop_gradient(arguments))
            return found, lambda g: (_conjugate(self._at(order + 1, (arguments, _conjugate(g)))),)

        return call_with_rule(body, "SumOver", (arguments,), {})


def _conjugate(gradient: Any) -> Any:
    """Rules work with the complex conjugates of the gradients that transforms return."""
    return trees.tree_map(
        lambda g: np.conj(g) if is_complex(g) else g, gradient, trees.is_parameter
    )
