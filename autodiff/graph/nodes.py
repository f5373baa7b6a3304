"""A recorded run as pure ops. `jit` compiles one, and a checkpoint runs one again."""

from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Array, Shape

INPUT = Op("Input", lambda: None, "constant")
CONSTANT = Op("Constant", lambda value: value, "constant")
PICK = Op("Pick", lambda results, position: results[position], "constant")


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """One value. An op with several outputs has a node of dtype object, read by `PICK` nodes."""

    op: Op
    args: tuple["Node", ...]
    attrs: dict[str, Any]
    shape: Shape
    dtype: np.dtype
    form: type  # the value's type: an array type, a NumPy scalar type or a Python number type
    site: tuple[CodeType, int] | None = None  # the user's code and offset, where errors need them

    @classmethod
    def describing(
        cls, value: Array, op: Op, args: tuple["Node", ...], attrs: dict[str, Any]
    ) -> "Node":
        """The node for `value`, which `op` has just computed. It does not keep the value."""
        if hasattr(value, "dtype"):
            return cls(op, args, attrs, value.shape, value.dtype, type(value))
        is_number = type(value) in (bool, int, float, complex)
        return cls(op, args, attrs, (), np.dtype(type(value) if is_number else object), type(value))

    def __repr__(self) -> str:
        return f"<{self.op.name} {self.dtype}{list(self.shape)}>"


@dataclass(eq=False)
class Graph:
    """`nodes` are in the order in which they ran, inputs and constants included.

    A node holds a sub-graph as one of its attrs, and passes it every value as an input.
    A run is valid only if each checked node has its recorded value, and each node its shape.
    """

    inputs: list[Node] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)
    checks: list[tuple[Node, Array]] = field(default_factory=list)

    def add(self, value: Array, op: Op, args: tuple[Node, ...], attrs: dict[str, Any]) -> Node:
        """Append the node for `value`."""
        self.nodes.append(node := Node.describing(value, op, args, attrs))
        if op is INPUT:
            self.inputs.append(node)
        return node

    def matches(self, other: "Graph") -> bool:
        """Whether both run the same ops, from the same places, on values of the same forms."""
        twins = dict(zip(self.nodes, other.nodes))
        return (
            len(self.nodes) == len(other.nodes)
            and [twins[x] for x in self.outputs] == other.outputs
            and all(
                (a.op, a.site, a.shape, a.dtype) == (b.op, b.site, b.shape, b.dtype)
                and tuple([twins[x] for x in a.args]) == b.args
                and a.attrs == b.attrs
                for a, b in twins.items()
            )
        )

    def schedule(self) -> list[tuple[Node, set[Node]]]:
        """The ops that the outputs need, each with the values that nothing reads after it."""
        found, needed = [], set(self.outputs)
        for node in reversed(self.nodes):
            if node in needed and node.op is not INPUT:
                found.append((node, set(node.args) - needed))
                needed.update(node.args)
        return found[::-1]


def subgraphs(node: Node) -> dict[str, Graph]:
    return {name: x for name, x in node.attrs.items() if isinstance(x, Graph)}
