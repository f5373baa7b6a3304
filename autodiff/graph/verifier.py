"""What must hold of every graph. The tests check each one that they make."""

from .nodes import CONSTANT, INPUT, PICK, Graph, Node, subgraphs


def verify(graph: Graph) -> None:
    """Raise a ValueError that names the first fault."""
    defined: set[Node] = set()
    for i, node in enumerate(graph.nodes):
        if fault := _fault(node, defined):
            raise ValueError(f"%{i}, {node!r}, {fault}")
        for inner in subgraphs(node).values():
            verify(inner)
        defined.add(node)
    if graph.inputs != [node for node in graph.nodes if node.op is INPUT]:
        raise ValueError("the inputs are not the Input nodes, in order")
    if not defined.issuperset([*graph.outputs, *(node for node, _ in graph.checks)]):
        raise ValueError("an output or a check is no node of this graph")


def _fault(node: Node, defined: set[Node]) -> str | None:
    if node in defined:
        return "occurs twice"
    if not defined.issuperset(node.args):
        return "reads a value that no earlier node of its graph gives"
    if node.op in (INPUT, CONSTANT) and node.args:
        return "has arguments"
    if node.op is CONSTANT and getattr(node.attrs["value"], "shape", ()) != node.shape:
        return "holds a value of another shape"
    if node.op is PICK and not (len(node.args) == 1 and issubclass(node.args[0].form, tuple)):
        return "picks from a single value"
    return None
