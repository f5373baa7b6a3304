"""A graph made runnable."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradients.arrays import Array, shape_of

from .graph import INPUT, Graph


class Program:
    """Calling it gives the graph's outputs, or None if this run differs from the recorded one.

    The outputs share no memory with the inputs, with each other or with later results.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def __call__(self, inputs: Sequence[Array]) -> list[Array] | None:
        values: dict[Any, Any] = dict(zip(self.graph.inputs, inputs))
        for node in self.graph.nodes:
            if node.op is not INPUT:
                values[node] = node.op.impl(*(values[arg] for arg in node.args), **node.attrs)
                if shape_of(values[node]) != node.shape:
                    return None
        if not all(np.array_equal(values[node], seen) for node, seen in self.graph.checks):
            return None
        outputs = [values[node] for node in self.graph.outputs]
        return [y.copy() if isinstance(y, np.ndarray) else y for y in outputs]

    def describe(self) -> list[str]:
        """One line per kernel or library call."""
        return [f"call {node!r}" for node in self.graph.nodes if node.args]
