"""A graph as text, with a line for each node."""

import reprlib
import textwrap

from .nodes import INPUT, Graph, subgraphs


def show(graph: Graph) -> str:
    names = {node: f"%{i}" for i, node in enumerate(graph.nodes)}
    typed = lambda node: f"{names[node]}: {node.dtype}{list(node.shape)}"
    lines = []
    for node in graph.nodes:
        inner = subgraphs(node)
        attrs = [f"{name}={reprlib.repr(x)}" for name, x in node.attrs.items() if name not in inner]
        if node.op is not INPUT:
            args = ", ".join([*map(names.__getitem__, node.args), *attrs])
            lines.append(f"{typed(node)} = {node.op.name}({args})")
        lines += [textwrap.indent(f"{name} = {show(x)}", "  ") for name, x in inner.items()]
    lines += [f"check {names[node]} == {seen}" for node, seen in graph.checks]
    lines.append(f"return {', '.join(map(names.__getitem__, graph.outputs))}")
    head = f"graph({', '.join(map(typed, graph.inputs))})"
    return head + "\n" + textwrap.indent("\n".join(lines), "  ")
