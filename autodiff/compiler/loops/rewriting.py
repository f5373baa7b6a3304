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

A statement that may jump takes the rest of its function or turn into its region. A comprehension
becomes a function with a loop, which hands on each item.
"""

import ast
import copy
import itertools
from typing import Any, Protocol

from .liveness import Exits, Names, assigned, escaping, live_at_turn, live_before, own_nodes, read
from .simplifying import DEPART, RUNTIME, at, jumps, simplified

_ITEM, _EMIT, _RAISED = (f"{RUNTIME}{name}" for name in ("item", "emit", "raised"))
_LOOPS = (ast.For, ast.While)
_UNFOLLOWED = (ast.TryStar, ast.Match, ast.ClassDef, ast.Global, ast.Yield, ast.YieldFrom)
_ASYNCHRONOUS = (ast.AsyncFunctionDef, ast.Await, ast.AsyncFor, ast.AsyncWith)
_MAY_FORK = (ast.If, ast.Assert, ast.IfExp, ast.BoolOp, ast.Not, ast.comprehension)
_COMPREHENSIONS = (ast.ListComp, ast.GeneratorExp)
_ITERATORS = {"range", "enumerate", "zip", "reversed", "count", "pairwise"}
_ITERATORS |= {"product", "combinations", "permutations", "ndindex"}
_CONSUMERS = ("sum", "fsum", "prod", "min", "max", "list", "tuple")


def can_rewrite(definition: ast.AST) -> bool:
    """Not where moving code into a nested function would change what it means."""
    for node in own_nodes(ast.iter_child_nodes(definition)):
        if isinstance(node, (*_UNFOLLOWED, *_ASYNCHRONOUS)) or getattr(node, "finalbody", None):
            return False
    names = (
        getattr(x, field, None) for x in ast.walk(definition) for field in ("id", "attr", "arg")
    )
    is_private = lambda name: name.startswith("__") and not name.endswith("__")
    return not any(name and (name in ("locals", "vars") or is_private(name)) for name in names)


def last_name(function: ast.expr) -> str:
    return getattr(function, "id", None) or getattr(function, "attr", "")


def _through(name: str, *args: ast.expr) -> ast.expr:
    call = at(args[0], f"{RUNTIME}.{name}()")[0].value
    call.args = list(args)
    return call


def _is_new_list(x: ast.expr) -> bool:
    """Whether, if `x` gives a list, nothing else holds that."""
    if isinstance(x, ast.Call):
        return last_name(x.func) in ("list", "copy", "tolist")
    is_slice = isinstance(x, ast.Subscript) and isinstance(x.slice, ast.Slice)
    return is_slice or isinstance(x, ast.List | ast.ListComp | ast.BinOp)


def _is_simple(x: Any) -> bool:
    """Whether a comprehension means the same as loops in a function of their own."""
    targets = assigned([part.target for part in x.generators])
    has_walrus = any(isinstance(node, ast.NamedExpr) for node in ast.walk(x))
    return not has_walrus and not targets & read(x.generators[0].iter)


class Callees(Protocol):
    """Guesses at what a call's function is. A wrong one can only leave a loop unrolled."""

    def stays(self, function: ast.expr) -> bool: ...

    def has_substitute(self, function: ast.expr) -> bool: ...

    def may_branch(self, function: ast.expr) -> bool: ...


class Rewriter(ast.NodeTransformer):
    """Its `visit` is for expressions."""

    def __init__(self, callees: Callees) -> None:
        self._callees, self._numbers = callees, itertools.count()
        self._escaping: Names = frozenset()
        self._hoisted: list[ast.stmt] | None = None  # what goes before the present statement

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name, first = last_name(node.func), node.args[0] if node.args else None
        is_only = len(node.args) == 1 and not node.keywords
        is_consumed = name in _CONSUMERS and is_only and isinstance(first, _COMPREHENSIONS)
        if name in ("any", "all") and is_only and isinstance(first, _COMPREHENSIONS):
            calls = (x.func for x in ast.walk(first) if isinstance(x, ast.Call))
            is_consumed = not any(map(self._callees.may_branch, calls))  # every item will be made
        if is_consumed and (producer := self._producer(first)):
            is_list = ast.copy_location(ast.Constant(type(first) is ast.ListComp), node)
            return _through("consume", self._callee(node.func), producer, is_list)
        is_new = is_only and _is_new_list(node.args[0])
        node.args, node.keywords = ([*map(self.visit, x)] for x in (node.args, node.keywords))
        if name == "append" and is_new and not self._callees.has_substitute(node.func):
            return _through("append_new", self.visit(node.func), *node.args)
        node.func = (
            self.visit(node.func) if self._callees.stays(node.func) else self._callee(node.func)
        )
        return node

    def _callee(self, function: ast.expr) -> ast.expr:
        if not self._callees.has_substitute(function):
            return _through("callee", self.visit(function))
        # A stand-in looks at the code that calls it, so the call must still be the user's own.
        direct = at(function, f"lambda *{_ITEM}, **{_EMIT}: F(*{_ITEM}, **{_EMIT})", F=function)
        holder = function.value if isinstance(function, ast.Attribute) else function
        name = at(function, repr(getattr(function, "attr", None)))[0].value
        return _through("substitute", copy.deepcopy(holder), name, direct[0].value)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        is_fixed = not any(isinstance(x, ast.Name) for x in ast.walk(node.slice))
        self.generic_visit(node)
        node.value = node.value if is_fixed else _through("subscripted", node.value)
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return node

    def visit_ListComp(self, node: ast.ListComp) -> ast.AST:
        producer = self._producer(node)
        return _through("listed", producer) if producer else self._in_own_scope(node)

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        has_loop = any(isinstance(x, _COMPREHENSIONS) for x in ast.walk(node))
        if self._hoisted is None or not has_loop or node.args.defaults or node.args.kw_defaults:
            return self._in_own_scope(node)
        function = at(node, f"def {self._name()}(): return X", X=node.body)[0]
        function.args = node.args
        return self._hoist(function)

    def _in_own_scope(self, node: ast.AST) -> ast.AST:
        hoisted, self._hoisted = self._hoisted, None
        self.generic_visit(node)
        self._hoisted = hoisted
        return node

    visit_GeneratorExp = visit_SetComp = visit_DictComp = _in_own_scope

    def _producer(self, node: Any) -> ast.expr | None:
        if self._hoisted is None or not _is_simple(node):
            return None
        body = at(node, f"{_EMIT}(X, {_is_new_list(node.elt)})", X=node.elt)
        for part in reversed(node.generators):
            for test in reversed(part.ifs):
                body = at(node, "if X: BODY", X=test, BODY=body)
            body = at(node, "for X in Y: BODY", X=part.target, Y=part.iter, BODY=body)
        return self._hoist(at(node, f"def {self._name()}({_EMIT}): BODY", BODY=body)[0])

    def _hoist(self, function: ast.FunctionDef) -> ast.expr:
        assert self._hoisted is not None
        self._hoisted.append(self.visit(function))
        return at(function, function.name)[0].value

    def _name(self) -> str:
        return f"{RUNTIME}{next(self._numbers)}"

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if not can_rewrite(node):
            return node
        body = simplified(node)
        shared = {name for x in own_nodes(body) if isinstance(x, ast.Nonlocal) for name in x.names}
        own = assigned(body) - shared
        outer, self._escaping = self._escaping, escaping(body)
        head = at(node, f"nonlocal {', '.join(sorted(shared))}") if shared else []
        head += at(node, f"if False: {' = '.join(sorted(own))} = None") if own else []
        node.body = head + self._block(body, Exits(), is_tail=True)
        self._escaping = outer
        return node

    def _function(self, place: ast.AST, names: Names, body: list[ast.stmt], of: str = "") -> Any:
        head = at(place, f"nonlocal {', '.join(sorted(names))}") if names else []
        return at(place, f"def {self._name()}({of}): BODY", BODY=head + body)[0]

    def _dead(self, names: Names, live: Names) -> tuple[str, ...]:
        return tuple(sorted(names - live - self._escaping))

    def _may_fork(self, node: ast.stmt) -> bool:
        return not isinstance(node, _LOOPS) and any(
            isinstance(x, _MAY_FORK)
            or (isinstance(x, ast.Compare) and len(x.ops) > 1)
            or (isinstance(x, ast.Call) and self._callees.may_branch(x.func))
            for x in own_nodes([node])
        )

    def _block(self, block: list[ast.stmt], exits: Exits, is_tail: bool = False) -> list[ast.stmt]:
        found: list[ast.stmt] = []
        each = [exits]
        for node in block[:0:-1]:
            each.append(exits._replace(after=live_before([node], each[-1])))
        for i, (node, here) in enumerate(zip(block, reversed(each))):
            rest, may_jump = block[i + 1 :], any(jumps([node]))
            if not self._may_fork(node) or (may_jump and not is_tail):
                found += self._statement(node, here)
                continue
            names = assigned(block[i:] if may_jump else [node])
            body = self._statement(node, here)
            body += self._block(rest, exits, True) if may_jump else []
            part = self._function(node, names, body)
            call = f"{RUNTIME}.region({part.name}, "
            call += f"{self._dead(names, exits.continued if may_jump else here.after)})"
            found += [part, *at(node, f"return {call}" if may_jump else call)]
            if may_jump:
                break
        return found

    def _statement(self, node: ast.stmt, exits: Exits) -> list[ast.stmt]:
        outer, self._hoisted = self._hoisted, []
        statements = self._rewritten(node, exits)
        hoisted, self._hoisted = self._hoisted, outer
        return hoisted + statements

    def _rewritten(self, node: ast.stmt, exits: Exits) -> list[ast.stmt]:
        match node:
            case ast.Break() | ast.Continue():
                return at(node, f"return {isinstance(node, ast.Continue)}")
            case ast.Nonlocal():
                return at(node, "pass")
            case ast.For() | ast.While():
                return self._loop(node, exits.after)
            case ast.If():
                node.test = self.visit(node.test)
                node.body, node.orelse = (self._block(x, exits) for x in (node.body, node.orelse))
                return [node]
            case ast.With():  # which must not swallow an error that only tracing raises
                node.items = list(map(self.visit, node.items))
                text = f"try: BODY\nexcept BaseException:\n {_RAISED} = True\n raise"
                node.body = at(node, text, BODY=self._block(node.body, exits))
                return at(node, f"{_RAISED} = False\nBODY\nif {_RAISED}: {DEPART}", BODY=[node])
        return [self.visit(node)]

    def _loop(self, node: ast.For | ast.While, after: Names) -> list[ast.stmt]:
        live, names = live_at_turn(node, after), assigned([node])
        inside = list(own_nodes(node.body))
        targets = (x for x in inside if isinstance(x, ast.Subscript) and type(x.ctx) is ast.Store)
        changed = names | {name for x in targets if (name := _root(x))}
        has_control = any(isinstance(x, (*_LOOPS, ast.If, ast.IfExp)) for x in inside)
        facts = f"{RUNTIME}.Facts{self._dead(names, live), tuple(sorted(changed)), has_control}"
        block = [*node.body, *at(node, "continue")]
        body = self._block(block, Exits(live, after, live), is_tail=True)
        if isinstance(node, ast.While):
            test = self._function(node, names, at(node, "return X", X=self.visit(node.test)))
            turn = self._function(node, names, body)
            call = at(node, f"{RUNTIME}.while_loop({test.name}, {turn.name}, {facts})")
            return [test, turn, *call]
        first = at(node, f"X = {_ITEM}", X=self.visit(node.target))
        turn = self._function(node, names, first + body, of=_ITEM)
        call = at(node, f"{RUNTIME}.for_loop(X, {turn.name}, {facts})", X=self._items(node.iter))
        return [turn, *call]

    def _items(self, node: ast.expr) -> ast.expr:
        if not (isinstance(node, ast.Call) and last_name(node.func) in _ITERATORS):
            return self.visit(node)
        node.args = list(map(self._items, node.args))
        node.keywords = list(map(self.visit, node.keywords))
        node.func = _through("iterator", self.visit(node.func))
        return node


def _root(node: ast.expr) -> str | None:
    while isinstance(node, ast.Subscript):
        node = node.value
    return getattr(node, "id", None)
