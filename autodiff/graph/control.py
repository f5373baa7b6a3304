"""Control flow in a graph. These nodes are not run one by one: a whole nest is compiled.

op      args                                  sub-graphs
LOOP    count, *carried, *captured            body(index, *carried, *captured) -> go on, *carried
BRANCH  test, *for `then`, *for `otherwise`   then(...) and otherwise(...) -> the results
CHECK   test                                  none; the run is void unless it is `expected`
EMPTY                                         none; an array whose entries are not set
"""

from gradients import Op

from .nodes import Graph, Node


def _compiled_only(*args: object, **attrs: object) -> None:
    raise NotImplementedError("control flow runs as native code")


LOOP, BRANCH, CHECK = (Op(name, _compiled_only, "constant") for name in ("Loop", "Branch", "Check"))
EMPTY = Op("Empty", _compiled_only, "constant")
ENDLESS = 2**62  # the count of a `while`


def arms(branch: Node) -> list[tuple[Graph, tuple[Node, ...]]]:
    """Both sub-graphs, each with its arguments."""
    then, otherwise = branch.attrs["then"], branch.attrs["otherwise"]
    cut = 1 + len(then.inputs)
    return [(then, branch.args[1:cut]), (otherwise, branch.args[cut:])]
