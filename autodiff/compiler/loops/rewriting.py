"""A function's loops and branches as calls of the runtime, which may run their code many times.

Each becomes a nested function that shares the variables, so the runtime can see and set them:

    for x in xs:                  def turn(item):
        if x > 0:                     nonlocal x, total
            total += x                x = item
                                      def part():
                                          nonlocal total
                                          if x > 0: total += x
                                      runtime.region(part, dead=())
                                      return True
                                  runtime.for_loop(xs, turn, ...)

A statement that may jump takes the rest of its function or turn into its region.
"""

import ast
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .liveness import Exits, Names, assigned, escaping, live_at_turn, live_before, own_nodes

RUNTIME = "_autodiff_"
_RESULT, _RETURNED, _ITEM = (f"{RUNTIME}{name}" for name in ("result", "returned", "item"))
_LOOPS = (ast.For, ast.While)
_UNFOLLOWED = (ast.Try, ast.TryStar, ast.Match, ast.ClassDef, ast.Global, ast.Yield, ast.YieldFrom)
_ASYNCHRONOUS = (ast.AsyncFunctionDef, ast.Await, ast.AsyncFor, ast.AsyncWith)
_MAY_FORK = (ast.If, ast.Assert, ast.IfExp, ast.BoolOp, ast.Not, ast.comprehension)
_ITERATORS = ("range", "enumerate", "zip", "reversed")


def can_rewrite(definition: ast.AST) -> bool:
    """Not where moving code into a nested function would change what it means."""
    for node in own_nodes(ast.iter_child_nodes(definition)):
        if isinstance(node, (*_UNFOLLOWED, *_ASYNCHRONOUS)):
            return False
    names = (
        getattr(x, field, None) for x in ast.walk(definition) for field in ("id", "attr", "arg")
    )
    is_private = lambda name: name.startswith("__") and not name.endswith("__")
    return not any(name and (name in ("super", "locals") or is_private(name)) for name in names)


def _at(place: ast.AST, text: str, **parts: Any) -> list[Any]:
    """Statements from a template, on the line of `place`. Capitals name the `parts`."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return parts.get(node.id, node)

        def visit_Expr(self, node: ast.Expr) -> Any:
            part = parts.get(getattr(node.value, "id", ""))
            return part if isinstance(part, list) else self.generic_visit(node)

    tree = ast.parse(text)
    for node in ast.walk(tree):
        ast.copy_location(node, place)
    return Filler().visit(tree).body


def _through(name: str, node: ast.expr) -> ast.expr:
    return _at(node, f"{RUNTIME}.{name}(X)", X=node)[0].value


def _jumps(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Those that leave the block, once loops hold no `return`."""
    for node in block:
        if isinstance(node, ast.Break | ast.Continue | ast.Return):
            yield node
        elif isinstance(node, ast.If | ast.With):
            yield from _jumps([*node.body, *getattr(node, "orelse", ())])


class _Simplifier(ast.NodeTransformer):
    """Turns a `return` in a loop, and a loop's `else`, into `break` and a flag."""

    def __init__(self) -> None:
        self._flags: list[str | None] = []  # one for each loop around the node
        self._numbers = itertools.count()
        self.returns = 0

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        plain = ast.Pass() if node.value is None else ast.Assign([node.target], node.value)
        return ast.copy_location(plain, node)

    def visit_Break(self, node: ast.Break) -> Any:
        return _at(node, f"{self._flags[-1]} = False\nbreak") if self._flags[-1] else node

    def visit_Return(self, node: ast.Return) -> Any:
        if not self._flags:
            return node
        self.returns += 1
        value = node.value or ast.copy_location(ast.Constant(None), node)
        return _at(node, f"{_RESULT} = X\n{_RETURNED} = True\nbreak", X=value)

    def visit_For(self, node: ast.For | ast.While) -> Any:
        otherwise, node.orelse, returns = node.orelse, [], self.returns
        flag = f"{RUNTIME}ended{next(self._numbers)}" if otherwise else None
        self._flags.append(flag)
        found = [self.generic_visit(node)]
        self._flags.pop()
        if self.returns > returns:
            found += _at(node, f"if {_RETURNED}: {'break' if self._flags else f'return {_RESULT}'}")
            if not self._flags:
                found[:0] = _at(node, f"{_RESULT}, {_RETURNED} = {RUNTIME}.NOTHING, False")
        if flag:
            found[:0] = _at(node, f"{flag} = True")
            found.append(self.visit(_at(node, f"if {flag}: BODY", BODY=otherwise)[0]))
        return found

    visit_While = visit_For


class Rewriter(ast.NodeTransformer):
    """Its `visit` is for expressions. `is_library` tells the calls that must stay as they are."""

    def __init__(self, is_library: Callable[[ast.expr], bool]) -> None:
        self._is_library, self._numbers = is_library, itertools.count()
        self._escaping: Names = frozenset()

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_library = self._is_library(node.func)
        self.generic_visit(node)
        node.func = node.func if is_library else _through("callee", node.func)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        is_fixed = not any(isinstance(x, ast.Name) for x in ast.walk(node.slice))
        self.generic_visit(node)
        node.value = node.value if is_fixed else _through("subscripted", node.value)
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if not can_rewrite(node):
            return node
        body = _Simplifier().generic_visit(ast.Module(node.body, []))
        assert isinstance(body, ast.Module)
        shared = {
            name for x in own_nodes(body.body) if isinstance(x, ast.Nonlocal) for name in x.names
        }
        own = assigned(body.body) - shared
        outer, self._escaping = self._escaping, escaping(body.body)
        head = _at(node, f"nonlocal {', '.join(sorted(shared))}") if shared else []
        head += _at(node, f"if False: {' = '.join(sorted(own))} = None") if own else []
        node.body = head + self._block(body.body, Exits(), is_tail=True)
        self._escaping = outer
        return node

    def _function(self, place: ast.AST, names: Names, body: list[ast.stmt], of: str = "") -> Any:
        head = _at(place, f"nonlocal {', '.join(sorted(names))}") if names else []
        text = f"def {RUNTIME}{next(self._numbers)}({of}): BODY"
        return _at(place, text, BODY=head + body)[0]

    def _dead(self, names: Names, live: Names) -> tuple[str, ...]:
        return tuple(sorted(names - live - self._escaping))

    def _may_fork(self, node: ast.stmt) -> bool:
        return not isinstance(node, _LOOPS) and any(
            isinstance(x, _MAY_FORK)
            or (isinstance(x, ast.Compare) and len(x.ops) > 1)
            or (isinstance(x, ast.Call) and not self._is_library(x.func))
            for x in own_nodes([node])
        )

    def _block(self, block: list[ast.stmt], exits: Exits, is_tail: bool = False) -> list[ast.stmt]:
        found: list[ast.stmt] = []
        for i, node in enumerate(block):
            rest, jumps = block[i + 1 :], any(_jumps([node]))
            here = exits._replace(after=live_before(rest, exits))
            if not self._may_fork(node) or (jumps and not is_tail):
                found += self._statement(node, here)
                continue
            names = assigned(block[i:] if jumps else [node])
            body = self._statement(node, here) + (self._block(rest, exits, True) if jumps else [])
            part = self._function(node, names, body)
            dead = self._dead(names, exits.continued if jumps else here.after)
            found += [
                part,
                *_at(node, f"{'return' * jumps} {RUNTIME}.region({part.name}, {dead})".strip()),
            ]
            if jumps:
                break
        return found

    def _statement(self, node: ast.stmt, exits: Exits) -> list[ast.stmt]:
        match node:
            case ast.Break() | ast.Continue():
                return _at(node, f"return {isinstance(node, ast.Continue)}")
            case ast.Nonlocal():
                return _at(node, "pass")
            case ast.For() | ast.While():
                return self._loop(node, exits.after)
            case ast.If():
                node.test = self.visit(node.test)
                node.body, node.orelse = (self._block(x, exits) for x in (node.body, node.orelse))
                return [node]
            case ast.With():
                node.items, node.body = (
                    list(map(self.visit, node.items)),
                    self._block(node.body, exits),
                )
                return [node]
        return [self.visit(node)]

    def _loop(self, node: ast.For | ast.While, after: Names) -> list[ast.stmt]:
        live, names = live_at_turn(node, after), assigned([node])
        inside = list(own_nodes(node.body))
        targets = (x for x in inside if isinstance(x, ast.Subscript) and type(x.ctx) is ast.Store)
        changed = names | {name for x in targets if (name := _root(x))}
        methods = (x for x in inside if isinstance(x, ast.Attribute) and x.attr == "append")
        appended = tuple(x.value.id for x in methods if isinstance(x.value, ast.Name))
        has_control = any(isinstance(x, (*_LOOPS, ast.If, ast.IfExp)) for x in inside)
        known = self._dead(names, live), tuple(sorted(changed)), appended, has_control
        facts = f"{RUNTIME}.Facts{known}"
        block = [*node.body, *_at(node, "continue")]
        body = self._block(block, Exits(live, after, live), is_tail=True)
        if isinstance(node, ast.While):
            test = self._function(node, names, _at(node, "return X", X=self.visit(node.test)))
            turn = self._function(node, names, body)
            return [
                test,
                turn,
                *_at(node, f"{RUNTIME}.while_loop({test.name}, {turn.name}, {facts})"),
            ]
        first = _at(node, f"X = {_ITEM}", X=self.visit(node.target))
        turn = self._function(node, names, first + body, of=_ITEM)
        call = _at(node, f"{RUNTIME}.for_loop(X, {turn.name}, {facts})", X=self._items(node.iter))
        return [turn, *call]

    def _items(self, node: ast.expr) -> ast.expr:
        if not (isinstance(node, ast.Call) and getattr(node.func, "id", None) in _ITERATORS):
            return self.visit(node)
        node.args, node.keywords = (
            list(map(self._items, node.args)),
            list(map(self.visit, node.keywords)),
        )
        node.func = _through("iterator", node.func)
        return node


def _root(node: ast.expr) -> str | None:
    while isinstance(node, ast.Subscript):
        node = node.value
    return getattr(node, "id", None)
