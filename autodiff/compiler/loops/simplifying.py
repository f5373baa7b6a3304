"""A function with fewer kinds of statement, and with variables that compiled code can hold.

A path that would raise, catch or act outside the call just departs: the Python will then run.
"""

import ast
import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from .liveness import Exits, Names, assigned, escaping, live_before, own_nodes, read

RUNTIME = "_autodiff_"
DEPART = f"raise {RUNTIME}.Departure"
_RESULT, _RETURNED = f"{RUNTIME}result", f"{RUNTIME}returned"
_BLOCKS = ("body", "orelse", "handlers", "finalbody", "cases")


def at(place: ast.AST, text: str, **parts: Any) -> list[Any]:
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


def jumps(block: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """Those that leave the block, without the ones in its loops."""
    for node in block:
        if isinstance(node, ast.Break | ast.Continue | ast.Return):
            yield node
        elif isinstance(node, ast.If | ast.With):
            yield from jumps([*node.body, *getattr(node, "orelse", ())])


class Departing(ast.NodeTransformer):
    """Replaces each statement that has code on one of the `lines`."""

    def __init__(self, lines: Collection[int]) -> None:
        self._lines = lines

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.stmt):
            inner = [x for name in _BLOCKS for x in getattr(node, name, ())]
            heads = [x for x in ast.iter_child_nodes(node) if x not in inner] if inner else [node]
            spans = (x for head in heads for x in ast.walk(head) if hasattr(x, "lineno"))
            if any(n in self._lines for x in spans for n in _lines_of(x)):
                return at(node, DEPART)
        return self.generic_visit(node)


def _lines_of(node: Any) -> range:
    return range(node.lineno, node.end_lineno + 1)


class _InOneScope(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        return node

    def visit_Lambda(self, node: ast.Lambda) -> Any:
        return node

    def block(self, body: list[ast.stmt]) -> list[ast.stmt]:
        module: Any = self.generic_visit(ast.Module(body, []))
        return module.body


class _Straightener(_InOneScope):
    """Turns a `return` in a loop, and a loop's `else`, into `break` and a flag."""

    def __init__(self, first_parameter: str) -> None:
        self._first_parameter = first_parameter
        self._flags: list[str | None] = []  # one for each loop around the node
        self._numbers = itertools.count()
        self._returns = 0

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        plain = ast.Pass() if node.value is None else ast.Assign([node.target], node.value)
        return self.generic_visit(ast.copy_location(plain, node))

    def visit_Raise(self, node: ast.Raise) -> Any:
        return at(node, DEPART)

    def visit_Assert(self, node: ast.Assert) -> Any:
        return self.generic_visit(ast.copy_location(ast.Assert(node.test), node))

    def visit_Try(self, node: ast.Try) -> Any:
        return self.block(node.body + node.orelse)

    def visit_Call(self, node: ast.Call) -> Any:
        if getattr(node.func, "id", None) == "super" and not node.args:
            return at(node, f"super(__class__, {self._first_parameter})")[0].value
        return self.generic_visit(node)

    def visit_Break(self, node: ast.Break) -> Any:
        return at(node, f"{self._flags[-1]} = False\nbreak") if self._flags[-1] else node

    def visit_Return(self, node: ast.Return) -> Any:
        self.generic_visit(node)
        if not self._flags:
            return node
        self._returns += 1
        value = node.value or ast.copy_location(ast.Constant(None), node)
        return at(node, f"{_RESULT} = X\n{_RETURNED} = True\nbreak", X=value)

    def visit_For(self, node: ast.For | ast.While) -> Any:
        otherwise, node.orelse, returns = node.orelse, [], self._returns
        is_endless = getattr(getattr(node, "test", None), "value", None) in (True, 1) and not any(
            type(x) is ast.Break for x in own_nodes(node.body)
        )
        flag = f"{RUNTIME}ended{next(self._numbers)}" if otherwise else None
        self._flags.append(flag)
        found = [self.generic_visit(node)]
        self._flags.pop()
        if self._returns > returns:
            leave = "break" if self._flags else f"return {_RESULT}"
            found += at(node, leave if is_endless else f"if {_RETURNED}: {leave}")
            if not self._flags:
                found[:0] = at(node, f"{_RESULT}, {_RETURNED} = {RUNTIME}.NOTHING, False")
        if flag:
            found[:0] = at(node, f"{flag} = True")
            found.append(self.visit(at(node, f"if {flag}: BODY", BODY=otherwise)[0]))
        return found

    visit_While = visit_For


class _Tagger(_InOneScope):
    """Gives a variable that may be unbound, None or a word an integer beside it that says which."""

    def __init__(self, words: dict[str, tuple[str | None, ...]]) -> None:
        self._words = words

    def visit_Name(self, node: ast.Name) -> Any:
        if node.id not in self._words or type(node.ctx) is not ast.Load:
            return node
        text = f"{RUNTIME}.untagged({_tag(node.id)}, {node.id}, {self._words[node.id]})"
        return at(node, text)[0].value

    def _retagged(self, place: ast.AST, names: Names) -> list[ast.stmt]:
        text = "{0}, {1} = {2}.tagged({1}, {3})"
        lines = (text.format(_tag(x), x, RUNTIME, self._words.get(x)) for x in sorted(names))
        return at(
            place, "\n".join(x for x, name in zip(lines, sorted(names)) if name in self._words)
        )

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        if len(node.targets) == 1 and (name := getattr(node.targets[0], "id", "")) in self._words:
            text = f"{_tag(name)}, {name} = {RUNTIME}.tagged(X, {self._words[name]})"
            return at(node, text, X=node.value)
        return [node, *self._retagged(node, assigned(node.targets))]

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        if (name := getattr(node.target, "id", "")) not in self._words:
            return node
        first = self.generic_visit(at(node, f"{name} = {name}")[0])
        return [first, node, *self._retagged(node, frozenset([name]))]

    def visit_For(self, node: ast.For) -> Any:
        self.generic_visit(node)
        node.body[:0] = self._retagged(node, assigned([node.target]))
        return node


def _tag(name: str) -> str:
    return f"{RUNTIME}tag_{name}"


def _words_in(x: ast.expr) -> Iterator[tuple[int, str | None]]:
    """What `x` may be, if that is None or text: each with its place, if `x` is a tuple."""
    if isinstance(x, ast.Constant) and (x.value is None or type(x.value) is str):
        yield 0, x.value
    elif isinstance(x, ast.IfExp):
        yield from (*_words_in(x.body), *_words_in(x.orelse))
    elif isinstance(x, ast.Tuple):
        yield from ((i, word) for i, part in enumerate(x.elts) for _, word in _words_in(part))


def _taggable(body: list[ast.stmt], parameters: Names) -> dict[str, tuple[str | None, ...]]:
    nodes = list(own_nodes(body))
    words: dict[str, list[str | None]] = {name: [] for name in live_before(body, Exits())}
    for line in (x for x in nodes if isinstance(x, ast.Assign)):
        for target, (i, word) in itertools.product(line.targets, _words_in(line.value)):
            for name in (getattr(x, "id", "") for x in getattr(target, "elts", [target])[i:][:1]):
                words.setdefault(name, []).append(word)
    names = assigned(body) - escaping(body) - parameters
    for node in nodes:
        if isinstance(node, ast.comprehension):
            names -= assigned([node.target])
        elif isinstance(node, ast.Lambda | ast.FunctionDef):
            names -= read(node.args) | assigned([node])
        elif isinstance(node, ast.Delete | ast.withitem | ast.NamedExpr | ast.alias):
            names -= assigned([node])
    own = (name for name in sorted(names & words.keys()) if not name.startswith(RUNTIME))
    return {name: tuple(dict.fromkeys(words[name])) for name in own}


def simplified(definition: ast.FunctionDef) -> list[ast.stmt]:
    """Its body."""
    positional = [x.arg for x in (*definition.args.posonlyargs, *definition.args.args)]
    parameters = frozenset(x.arg for x in ast.walk(definition.args) if isinstance(x, ast.arg))
    body = _Straightener(positional[0] if positional else "None").block(definition.body)
    words = _taggable(body, parameters)
    starts = "\n".join(f"{_tag(name)}, {name} = {RUNTIME}.UNTAGGED" for name in words)
    return at(definition, starts) + _Tagger(words).block(body)
