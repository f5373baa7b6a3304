"""A function's syntax tree, where its source can be trusted, and a function from an edited tree."""

import __future__

import ast
import copy
import functools
import linecache
import sys
import warnings
from collections.abc import Iterator, Sequence
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from .bytecode import instructions


class FunctionSource(NamedTuple):
    definition: ast.FunctionDef  # also for a lambda
    imports: Sequence[ast.stmt]  # of its module. A call on an imported name compiles differently


def has_loop(code: CodeType) -> bool:
    return any("JUMP_BACKWARD" in x.opname for x in instructions(code))


def lines_of(code: CodeType) -> set[int]:
    return {line for _, _, line in code.co_lines() if line is not None}


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from codes_in(constant)


def _compiled(statements: Sequence[ast.stmt], filename: str, flags: int) -> CodeType:
    module = ast.fix_missing_locations(ast.Module(list(statements), []))
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        return compile(module, filename, "exec", flags, dont_inherit=True)


@functools.lru_cache(maxsize=16)
def _parsed(text: str) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text)


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(x.lineno for x in (node, *getattr(node, "decorator_list", ())))


def _flags(code: CodeType) -> int:
    return code.co_flags & __future__.annotations.compiler_flag


def _text_of(function: FunctionType) -> str:
    filename = function.__code__.co_filename
    if filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        return sys.orig_argv[sys.orig_argv.index("-c") + 1]
    return "".join(linecache.getlines(filename, function.__globals__))


def source_of(function: FunctionType) -> FunctionSource | None:
    """A private copy of the definition, if compiling the file gives the very code that runs."""
    code = function.__code__
    try:
        tree = _parsed(_text_of(function))
    except (SyntaxError, ValueError):
        return None
    line, name = code.co_firstlineno, code.co_name
    holders = [x for x in tree.body if _first_line(x) <= line <= (x.end_lineno or 0)]
    found = [
        x
        for holder in holders
        for x in ast.walk(holder)
        if isinstance(x, ast.FunctionDef | ast.Lambda)
        and (_first_line(x), getattr(x, "name", "<lambda>")) == (line, name)
    ]
    if len(found) > 1:  # lambdas on one line, of which the innermost that holds the code is meant
        found = [x for x in found if isinstance(x, ast.Lambda) and _lies_in(code, x.body)]
        found = sorted(found, key=lambda x: x.col_offset)[-1:]
    if len(found) != 1:
        return None
    imported = {x.asname or x.name.partition(".")[0] for x in _imports_in(tree)} - {"*"}
    # A notebook compiles each statement alone.
    for imports in [ast.Import([ast.alias(x)]) for x in sorted(imported)], []:
        try:
            if code in codes_in(_compiled([*imports, *holders], code.co_filename, _flags(code))):
                return FunctionSource(_as_definition(copy.deepcopy(found[0])), imports)
        except SyntaxError:
            return None
    return None


def _lies_in(code: CodeType, node: Any) -> bool:
    spans = [x for x in code.co_positions() if None not in x and x[2:] != (0, 0)]
    first, last = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    inside = [first <= (x[0], x[2]) and (x[1], x[3]) <= last for x in spans]
    return bool(inside) and all(inside[:-1]) and any(inside)  # the last may return from the lambda


def _as_definition(node: ast.FunctionDef | ast.Lambda) -> ast.FunctionDef:
    if isinstance(node, ast.FunctionDef):
        return node
    found: Any = ast.copy_location(ast.parse("def f(): pass").body[0], node)
    found.args, found.body = node.args, [ast.copy_location(ast.Return(node.body), node.body)]
    return found


def _imports_in(node: ast.AST) -> Iterator[ast.alias]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.alias):
            yield child
        elif not isinstance(child, ast.FunctionDef | ast.ClassDef | ast.expr):
            yield from _imports_in(child)


def recompiled(source: FunctionSource, like: CodeType, extra: str) -> CodeType:
    """The code of an edited definition, which may name `extra` as a free variable."""
    definition = source.definition
    factory: Any = ast.parse(f"def factory({', '.join([*like.co_freevars, extra])}): pass").body[0]
    definition.args.defaults = []
    definition.args.kw_defaults = [None] * len(definition.args.kwonlyargs)
    definition.decorator_list, definition.name = [], "<edited>"  # its name may be a global's
    factory.body = [definition]
    module = _compiled([*source.imports, factory], like.co_filename, _flags(like))
    code = next(x for x in codes_in(module) if x.co_name == "<edited>")
    return code.replace(co_name=like.co_name, co_qualname=like.co_qualname)


def with_code(function: FunctionType, code: CodeType, extra: dict[str, Any]) -> FunctionType:
    """A function that shares the variables and the defaults of `function`."""
    cells = {name: CellType(value) for name, value in extra.items()}
    cells.update(zip(function.__code__.co_freevars, function.__closure__ or ()))
    closure = tuple(cells[name] for name in code.co_freevars)
    other = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    other.__kwdefaults__ = function.__kwdefaults__
    return other


def cells_of(function: Any, names: Sequence[str]) -> list[CellType]:
    cells = zip(function.__code__.co_freevars, function.__closure__ or ())
    return [cell for name, cell in cells if name in names]
