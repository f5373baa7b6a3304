"""A graph with complex numbers as one that has only their real and imaginary parts."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradients import OPS, Op

from ...codegen.loops.operations import elementwise_op
from ...codegen.loops.steps import BOOL, FLOAT, Unsupported
from ...graph.control import BRANCH, EMPTY, LOOP, arms
from ...graph.nodes import CONSTANT, INPUT, PICK, Graph, Node, subgraphs

COMPLEX = np.dtype(np.complex128)
Parts = tuple[Node, ...]  # one for a real value, and two for a complex one
_ON_EACH_PART = {"Add", "Sub", "Neg", "Pos", "Cast", "Copy", "StopGradient", "Fragile", "Kinked"}
_ON_EACH_PART |= {"Index", "Update", "ScatterAdd", "Reshape", "Transpose", "BroadcastTo", "Roll"}
_ON_EACH_PART |= {"Concatenate", "Sum", "Mean", "CumSum", "SlidingWindows"}
_HIGHEST_POWER = 8
_TESTS = {"Equal": "And", "Isfinite": "And", "NotEqual": "Or", "Isnan": "Or", "Isinf": "Or"}


class _Splitter:
    def __init__(self, old: Graph, sources: dict[Node, Node]) -> None:
        """`sources` has the outermost node behind each input that stays the same."""
        self.graph, self._sources = Graph(), sources
        self._parts: dict[Node, Parts] = {}
        for node in old.nodes:
            self._parts[node] = self._split(node)
        self.graph.inputs, self.graph.outputs = self._all(old.inputs), self._all(old.outputs)

    def _all(self, nodes: Sequence[Node]) -> list[Node]:
        return [part for x in nodes for part in self._parts[x]]

    def _add(self, like: Node, op: Op, args: Sequence[Node], attrs: dict[str, Any]) -> Node:
        dtype, form = (FLOAT, np.ndarray) if like.dtype == COMPLEX else (like.dtype, like.form)
        self.graph.nodes.append(node := Node(op, tuple(args), attrs, like.shape, dtype, form))
        return node

    def _map(self, name: str, *args: Node, dtype: np.dtype = FLOAT) -> Node:
        shape = np.broadcast_shapes(*(x.shape for x in args))
        self.graph.nodes.append(node := Node(OPS[name], args, {}, shape, dtype, np.ndarray))
        return node

    def _constant(self, value: np.ndarray) -> Node:
        return self.graph.add(value, CONSTANT, (), {"value": value})

    def _pair(self, x: Node) -> Parts:
        if x.dtype == COMPLEX:
            return self._parts[x]
        return self._map("Cast", *self._parts[x]), self._constant(np.zeros(x.shape))

    def _split(self, node: Node) -> Parts:
        op, count = node.op, 1 + (node.dtype == COMPLEX)
        if op is LOOP or op is BRANCH:
            for graph, args in arms(node) if op is BRANCH else [(node.attrs["body"], node.args)]:
                fixed = list(zip(graph.inputs, args))[len(graph.outputs) if op is LOOP else 0 :]
                self._sources |= {x: self._sources.get(y, y) for x, y in fixed}
            inner = {key: _Splitter(x, self._sources).graph for key, x in subgraphs(node).items()}
            return (self._add(node, op, self._all(node.args), inner),)
        if op is PICK and (source := node.args[0]).op in (LOOP, BRANCH):
            results = next(iter(source.attrs.values())).outputs[source.op is LOOP :]
            first = sum(1 + (x.dtype == COMPLEX) for x in results[: node.attrs["position"]])
            places = ({"position": first + i} for i in range(count))
            return tuple(self._add(node, op, self._parts[source], attrs) for attrs in places)
        if op is INPUT or op is EMPTY:
            return tuple(self._add(node, op, (), node.attrs) for _ in range(count))
        if op is CONSTANT and count == 2:
            return tuple(
                self._constant(np.array(f(node.attrs["value"]))) for f in (np.real, np.imag)
            )
        if all(x.dtype != COMPLEX for x in (node, *node.args)):
            return (self._add(node, op, self._all(node.args), node.attrs),)
        return self._formula(node, elementwise_op(op) or op)

    def _formula(self, node: Node, op: Op) -> Parts:
        name, f, arity = op.name, self._map, op.arity or len(node.args)
        if name == "Where":
            (test,), choices = self._parts[node.args[0]], map(self._pair, node.args[1:])
            if node.args[0].dtype == BOOL:
                return tuple(f("Where", test, *pair) for pair in zip(*choices))
        elif name == "ComplexFrom":
            return tuple(f("Cast", x) for x in self._all(node.args))
        z, w = self._pair(node.args[0]), self._pair(node.args[arity - 1])
        if name in _ON_EACH_PART and node.dtype == COMPLEX:
            indices, columns = (
                self._all(node.args[arity:]),
                zip(*map(self._pair, node.args[:arity])),
            )
            return tuple(self._add(node, op, [*parts, *indices], node.attrs) for parts in columns)
        if name in _TESTS:
            tests = (f(name, *parts[:arity], dtype=BOOL) for parts in zip(z, w))
            return (f(f"Logical{_TESTS[name]}", *tests, dtype=BOOL),)
        times = functools.partial(self._product, functools.partial(f, "Mul"))
        match name:
            case "Pow":
                n: Any = self._sources.get(node.args[1], node.args[1]).attrs.get("value")
                if np.shape(n) == () and n in range(2, _HIGHEST_POWER + 1):
                    return functools.reduce(times, [z] * int(np.real(n)))
            case "Real" | "Imag":
                return (z[name == "Imag"],)
            case "Conj":
                return z[0], f("Neg", z[1])
            case "Abs":
                return (f("Hypot", *z),)
            case "Norm":
                return (self._add(node, op, [f("Hypot", *z)], node.attrs),)
            case "Exp":
                return tuple(f("Mul", f("Exp", z[0]), f(wave, z[1])) for wave in ("Cos", "Sin"))
            case "Mul" | "Square":
                return times(z, w)
            case "MatMul":
                return self._product(lambda a, b: self._add(node, op, [a, b], {}), z, w)
            case "Div":
                return self._quotient(z, w)
        raise Unsupported(f"it uses {name} on complex numbers")

    def _product(self, times: Callable[[Node, Node], Node], z: Parts, w: Parts) -> Parts:
        real = self._map("Sub", times(z[0], w[0]), times(z[1], w[1]))
        return real, self._map("Add", times(z[0], w[1]), times(z[1], w[0]))

    def _quotient(self, z: Parts, w: Parts) -> Parts:
        """Scaled, so that no square overflows."""
        f = self._map
        scale = f("StopGradient", f("Maximum", f("Abs", w[0]), f("Abs", w[1])))
        c, d = (f("Div", x, scale) for x in w)
        size = f("Mul", f("Add", f("Square", c), f("Square", d)), scale)
        above = self._product(lambda a, b: f("Mul", a, b), z, (c, f("Neg", d)))
        return tuple(f("Div", x, size) for x in above)


def in_parts(graph: Graph) -> Graph:
    """Each complex input and output becomes two."""
    return _Splitter(graph, {}).graph
