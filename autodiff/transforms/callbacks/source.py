"""A path as straight-line Python, which a solver calls at the speed of the user's own code.

It runs the same NumPy operations, so the solver sees the same bits and takes the same steps.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

import numpy as np

from gradients.arithmetic import negative, power
from gradients.arrays import Array
from gradients.indexing import index
from gradients.shapes import concatenate, reshape

from ...graph.nodes import CONSTANT, INPUT, Node
from .paths import CHECKS, SAME_FORM, LeftPath, Path

_OPERATORS = {operator.add: "+", operator.sub: "-", operator.mul: "*", operator.truediv: "/"}


class _SourceWriter:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.names = {node: f"v{i}" for i, node in enumerate(path.nodes)}
        self.namespace: dict[str, Any] = {"LeftPath": LeftPath, "array": np.array}

    def held(self, value: Any) -> str:
        name = f"c{len(self.namespace)}"
        self.namespace[name] = value
        return name

    def statement(self, node: Node) -> str:
        if node.op not in CHECKS:
            return f"{self.names[node]} = {self._expression(node)}"
        x, seen = self.names[node.args[0]], self.held(node.attrs["seen"])
        found = f"{self.held(node.op.impl)}({x})"
        test = f"{found} != {seen}"
        if node.op is SAME_FORM and node.args[0].op is INPUT:
            shape, dtype = map(self.held, node.attrs["seen"])
            form = self.held(node.args[0].form)
            return (
                f"if type({x}) is not {form}: {x} = array({x})[()]\n        "
                f"if {x}.shape != {shape} or {x}.dtype != {dtype}: "
                f"raise LeftPath(({self.held(node)}, {found}))"
            )
        if node.op is not SAME_FORM and node.args[0].dtype == bool and not node.args[0].shape:
            test = f"not {x}" if any(node.attrs["seen"]) else x
        return f"if {test}: raise LeftPath(({self.held(node)}, {found}))"

    def _expression(self, node: Node) -> str:
        op, args = node.op, [self.names[x] for x in node.args]
        if op is INPUT:
            return f"values[{node.attrs['position']}]"
        if op is CONSTANT:
            return self.held(node.attrs["value"])
        if op.impl in _OPERATORS:
            return f" {_OPERATORS[op.impl]} ".join(args)
        if op is negative:
            return f"-{args[0]}"
        if op is power and node.form is np.float64 and node.args[0].form is np.float64:
            return " ** ".join(args)  # the ufunc takes ten times as long
        if op is index and len(args) == 1:
            key = node.attrs["key"]
            return f"{args[0]}[{self.held(key[0] if len(key) == 1 else key)}]"
        if entries := _entries(node):
            return f"array([{', '.join(self.names[x] for x in entries)}], {self.held(node.dtype)})"
        function = functools.partial(op.impl, **node.attrs) if node.attrs else op.impl
        return f"{self.held(function)}({', '.join(args)})"

    def result(self, node: Node) -> str:
        is_shared = node.form is np.ndarray and node not in self.path.varying
        return self.names[node] + ".copy()" * is_shared  # the solver may write to it


def _entries(node: Node) -> list[Node]:
    """The scalars of a vector that is made of nothing else."""
    if node.op is not concatenate or len(node.shape) != 1:
        return []
    is_entry = lambda x: x.shape == (1,) and x.op is reshape and not x.args[0].shape
    return [x.args[0] for x in node.args] if all(map(is_entry, node.args)) else []


@functools.lru_cache(256)
def _compiled(source: str) -> CodeType:
    return compile(source, __file__, "exec")


def written(path: Path, with_switches: bool) -> Callable[[Sequence[Array]], Callable[..., Any]]:
    """From the captured values, a function of the arguments that raises `LeftPath` off the path.

    `with_switches` adds to its result the value and the operands of each switch.
    """
    writer, switches = _SourceWriter(path), path.switches if with_switches else []
    needed = {*path.outputs, *path.checks, *switches}
    for node in reversed(path.nodes):
        if node in needed:
            needed.update(_entries(node) or node.args)
    nodes = [node for node in path.nodes if node in needed and node not in path.arguments]
    once = [x for x in nodes if x not in path.varying and x.op not in CHECKS]
    result = ", ".join(map(writer.result, path.outputs))
    if path.structure.type is list and path.structure.is_one_level():
        result = f"[{result}]"
    elif not path.structure.is_leaf():
        result = f"{writer.held(path.structure.unflatten)}([{result}])"
    if with_switches:
        each = ("".join(f"{writer.names[x]}, " for x in (s, *s.args)) for s in switches)
        result += f", [{', '.join(f'({names})' for names in each)}]"
    lines = [
        "def given(values):",
        *(f"    {writer.statement(x)}" for x in once),
        f"    def path({', '.join(writer.names[x] for x in path.arguments)}):",
        *(f"        {writer.statement(x)}" for x in nodes if x in path.varying or x.op in CHECKS),
        f"        return {result}",
        "    return path",
    ]
    exec(_compiled("\n".join(lines)), writer.namespace)
    return writer.namespace.pop("given")
