"""One recorded path through a callback, evaluated at one point or at many."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Array, dtype_of, shape_of
from gradients.batching import with_batch

from ...core import trees
from ...core.tracer import bind, is_live, released
from ...graph.nodes import CONSTANT, INPUT, PICK, Node

# The path holds only where a value, or its shape and dtype, are as in the attr `seen`.
SAME_VALUE = Op("SameValue", lambda x: np.asarray(x).tobytes(), "constant")
SAME_FORM = Op("SameForm", lambda x: (shape_of(x), dtype_of(x)), "constant")
CHECKS = (SAME_VALUE, SAME_FORM)


class LeftPath(Exception):
    """A point leaves the path. Its one argument says at which check, and with what value."""


@dataclass(eq=False)
class Path:
    """`nodes` are in order. A node with the op `INPUT` is an argument, or else a captured value."""

    arguments: list[Node]
    nodes: list[Node]
    outputs: list[Node]
    structure: trees.Structure
    switches: list[Node]  # steps, such as comparisons, of values that have a derivative
    tie: str | None  # the line of a branch taken because such a value equals something exactly
    forks: dict[Hashable, "Path"] = field(default_factory=dict)

    @functools.cached_property
    def varying(self) -> set[Node]:
        """The nodes that depend on the arguments."""
        found = set(self.arguments)
        for node in self.nodes:
            if not found.isdisjoint(node.args):
                found.add(node)
        return found

    @functools.cached_property
    def checks(self) -> list[Node]:
        return [node for node in self.nodes if node.op in CHECKS]

    @functools.cached_property
    def can_batch(self) -> bool:
        """Not if some op must run point by point, or may give another shape at each."""
        return all(
            node.op.batch is not None
            or node.op in (INPUT, PICK, SAME_VALUE)
            or (node.op is SAME_FORM and node.args[0].op is INPUT)
            for node in self.varying.intersection(self.needed(self.outputs + self.checks))
        )

    def needed(self, targets: Sequence[Node]) -> list[Node]:
        found = set(targets)
        for node in reversed(self.nodes):
            if node in found:
                found.update(node.args)
        return [node for node in self.nodes if node in found]

    def at(self, args: Sequence[Array], values: Sequence[Array]) -> Any:
        """The result at a point of this path. Whoever records the ops gets the checks too."""
        known = dict(zip(self.arguments, args))
        for node in self.needed(self.outputs + self.checks):
            if node.op not in CHECKS:
                self._evaluate(node, known, values, False)
            elif node.op is SAME_VALUE and is_live(known[node.args[0]]):
                released(known[node.args[0]], node.attrs["purpose"])
        return self.structure.unflatten([known[node] for node in self.outputs])

    def over(self, args: Sequence[Array], values: Sequence[Array]) -> list[Array]:
        """The outputs at many points of this path, along axis 0."""
        targets, size = self.outputs, len(args[0])
        nodes, batches = self.needed(targets), self.can_batch
        found = []
        for point in [args] if batches else zip(*args):
            known = dict(zip(self.arguments, point))
            for node in nodes:
                self._evaluate(node, known, values, batches)
            found.append([known[node] for node in targets])
        if not batches:
            return [np.stack(column) for column in zip(*found)]
        return [with_batch(x, node in self.varying, size) for x, node in zip(found[0], targets)]

    def divide(
        self, args: Sequence[Array], values: Sequence[Array]
    ) -> dict[Hashable, list[int]] | None:
        """The points by where they go at the first check that some fail; None for those that pass.

        Only for a path that can batch.
        """
        checks = [node for node in self.checks if node.op is SAME_VALUE]
        known = dict(zip(self.arguments, args))
        for node in self.needed(checks):
            if node.op is not SAME_VALUE:
                self._evaluate(node, known, values, True)
                continue
            (checked,), seen = node.args, node.attrs["seen"]
            x = with_batch(known[checked], checked in self.varying, len(args[0]))
            bits = np.asarray(x).tobytes()
            if bits != seen * len(x):
                groups: dict[Hashable, list[int]] = {}
                for i in range(len(x)):
                    own = bits[i * len(seen) : (i + 1) * len(seen)]
                    groups.setdefault(None if own == seen else (node, own), []).append(i)
                return groups
        return None

    def _evaluate(
        self, node: Node, known: dict[Node, Any], values: Sequence[Array], batches: bool
    ) -> None:
        op, args = node.op, [known[x] for x in node.args]
        if op is INPUT:
            if node not in known:
                known[node] = values[node.attrs["position"]]
        elif op is CONSTANT or op is PICK:
            known[node] = op.impl(*args, **node.attrs)
        elif batches and node in self.varying and op.batch is not None:
            known[node] = op.batch(op, args, [x in self.varying for x in node.args], **node.attrs)
        else:
            known[node] = bind(op, args, node.attrs)
