"""A recorded run as pure ops: what the recorder hands to the compiler."""

from dataclasses import dataclass, field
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


@dataclass
class Graph:
    """`nodes` are in the order in which they ran, inputs and constants included.

    A run is valid only if each checked node has its recorded value, and each node its shape.
    """

    inputs: list[Node] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)
    checks: list[tuple[Node, Array]] = field(default_factory=list)
