"""Which variables a piece of code assigns, and which may be read after it."""

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

Names = frozenset[str]
SCOPES = (ast.FunctionDef, ast.Lambda)


class Exits(NamedTuple):
    """What is live after a block, after the loop around it, and at that loop's next turn."""

    after: Names = frozenset()
    broken: Names = frozenset()
    continued: Names = frozenset()


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Without the insides of functions, and without the targets of comprehensions."""
    pending = list(nodes)[::-1]
    while pending:
        yield (node := pending.pop())
        if isinstance(node, ast.comprehension):
            pending += [*node.ifs, node.iter]
        elif not isinstance(node, (*SCOPES, ast.Name, ast.Constant)):
            pending += list(ast.iter_child_nodes(node))[::-1]


def assigned(nodes: Iterable[ast.AST]) -> Names:
    found = set()
    for node in own_nodes(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            found.add(node.id)
        elif isinstance(node, ast.FunctionDef):
            found.add(node.name)
        elif isinstance(node, ast.alias):
            found.add(node.asname or node.name.partition(".")[0])
    return frozenset(found)


def _free(root: ast.AST) -> Iterator[ast.Name]:
    """Without the variables of its comprehensions."""
    pending = [root]
    while pending:
        if type(node := pending.pop()) is ast.Name:
            yield node
        elif parts := getattr(node, "generators", None):
            own = assigned(part.target for part in parts)
            inner = (x for child in ast.iter_child_nodes(node) for x in _free(child))
            yield from (x for x in inner if x.id not in own)
            pending.append(parts[0].iter)
        else:
            pending += ast.iter_child_nodes(node)


def _mentioned(node: ast.AST) -> Names:
    return frozenset(x.id for x in _free(node))


def escaping(body: Sequence[ast.AST]) -> Names:
    """The variables that other functions may read at any time."""
    nodes = list(own_nodes(body))
    consumed = {x for call in nodes if _consumes(call) for x in ast.iter_child_nodes(call)}
    found: set[str] = set()
    for node in nodes:
        if isinstance(node, ast.Nonlocal):
            found.update(node.names)
        elif isinstance(node, ast.GeneratorExp) and node not in consumed:
            found |= _mentioned(node)
        elif isinstance(node, SCOPES):
            inner = node.body if isinstance(node.body, list) else [node.body]
            own = assigned(inner) | {x.arg for x in ast.walk(node.args) if isinstance(x, ast.arg)}
            shared = {
                name for x in ast.walk(node) if isinstance(x, ast.Nonlocal) for name in x.names
            }
            found |= (_mentioned(node) - own) | shared
    return frozenset(found)


def _consumes(node: ast.AST) -> bool:
    names = ("sum", "min", "max", "any", "all", "tuple", "list", "fsum", "prod")
    function = getattr(node, "func", None)
    return getattr(function, "id", getattr(function, "attr", None)) in names


def read(node: ast.AST) -> Names:
    return frozenset(x.id for x in _free(node) if not isinstance(x.ctx, ast.Store))


def _replaced(target: ast.AST) -> Names:
    if isinstance(target, ast.Tuple | ast.List):
        return frozenset[str]().union(*map(_replaced, target.elts))
    return frozenset([target.id] if isinstance(target, ast.Name) else ())


def live_before(block: Sequence[ast.stmt], exits: Exits) -> Names:
    live = exits.after
    for node in reversed(block):
        here = exits._replace(after=live)
        match node:
            case ast.Break() | ast.Continue():
                live = exits.broken if isinstance(node, ast.Break) else exits.continued
            case ast.Return() | ast.Raise():
                live = read(node)
            case ast.If():
                live = (
                    read(node.test) | live_before(node.body, here) | live_before(node.orelse, here)
                )
            case ast.For():
                live = read(node.iter) | live_at_turn(node, live)
            case ast.While():
                live = live_at_turn(node, live)
            case ast.With():
                live = live_before(node.body, here).union(*map(read, node.items))
            case ast.Assign():
                live = live.difference(*map(_replaced, node.targets)) | read(node)
            case ast.FunctionDef():
                live = live - {node.name} | read(node.args).union(*map(read, node.decorator_list))
            case _:
                live = live | _mentioned(node)
    return live


def live_at_turn(loop: ast.For | ast.While, after: Names) -> Names:
    """What is live between two turns."""
    if isinstance(loop, ast.While):
        live = after | read(loop.test)
        return live | live_before(loop.body, Exits(live, after, live))
    inside = live_before(loop.body, Exits(after, after, after))
    return after | (inside - _replaced(loop.target)) | read(loop.target)
