"""What rewritten code calls in the place of a function: a rewritten one, or a substitute."""

import ast
import collections
import functools
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ...core.tracer import Tracer
from ...cpython import source
from ...frontend.standins import original
from ...frontend.standins.compiled import from_source, has_derivative, is_numba_function, source_of
from ...frontend.standins.type_tests import TypeStandIn
from ...transforms import checkpointing, forward, reverse
from ...transforms.wrapping import Transformed
from . import combinators, substitutes
from .doubts import EDITED, TYPE_TESTS
from .rewriting import Rewriter, can_rewrite, last_name
from .session import UNREADABLE, current
from .simplifying import RUNTIME, Departing
from .snapshots import contents, is_library, is_record_class
from .subscripts import Subscripted
from .substitutes import Named

_MOST_EDITED = 1024
_edited: dict[tuple[Any, ...], CodeType | None] = {}
_REDONE = ("float", "complex", "dot", "item")  # the front end looks at the code around these calls
_STRAIGHT = ("float", "complex", "len", "abs", "int", "range")
_WITH_FUNCTIONS = {f.__name__ for f in (*combinators.TWINS, forward.jvp, reverse.vjp)}


@substitutes.substitutes(forward.jvp, reverse.vjp)
def _of_function(f: Named, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return f.direct(callee(function), *args, **kwargs)


def substitute(holder: Any, name: str | None, direct: Callable[..., Any]) -> Any:
    """For `holder`, or for its attribute `name`. `direct` calls that from the user's code."""
    f = holder if name is None else getattr(holder, "__dict__", {}).get(name)
    if id(plain := _plain(f)) in substitutes.SUBSTITUTES:
        return Named(plain, direct)
    if name is not None and isinstance(holder, ModuleType) and is_library(holder.__name__):
        return Named(plain, direct) if plain not in combinators.TWINS else callee(plain)
    return callee(holder if name is None else getattr(holder, name))


def _plain(f: Any) -> Any:
    return type if f is TypeStandIn else original(f)


def subscripted(x: Any) -> Any:
    trace = current.session.trace
    is_known = type(x) in (np.ndarray, list, tuple, collections.deque) or isinstance(x, Tracer)
    return Subscripted(trace, x) if trace is not None and is_known else x


def callee(f: Any) -> Any:
    kind = type(f)
    if id(plain := _plain(f)) in substitutes.SUBSTITUTES:
        return Named(plain, f)
    if kind is FunctionType:
        return rewritten(combinators.TWINS.get(f, f))
    if kind is MethodType:
        if f.__func__ is Tracer.tolist:
            return functools.partial(substitutes.as_python_list, f)
        return MethodType(callee(f.__func__), f.__self__)
    if kind is functools.partial:
        return functools.partial(callee(f.func), *f.args, **f.keywords)
    if is_numba_function(f):
        return functools.partial(_numba, f)
    if issubclass(kind, Transformed):
        is_needless = f.run is checkpointing._checkpoint and current.session.trace is not None
        if kind is not Transformed or is_needless:  # compiled, or to be recomputed
            return callee(f.function)
        return Transformed(f.run, callee(f.function), f.options)
    if issubclass(kind, type):
        is_usual = kind.__call__ is type.__call__ and f.__new__ is object.__new__
        return functools.partial(_instance, f) if is_usual and _has_method(f, "__init__") else f
    return MethodType(callee(kind.__call__), f) if _has_method(kind, "__call__") else f


def _has_method(cls: type, name: str) -> bool:
    found = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
    return type(found) is FunctionType and is_record_class(cls)


def _instance(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    callee(cls.__init__)(x := object.__new__(cls), *args, **kwargs)
    return x


def _numba(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    if current.session.trace is not None or has_derivative(args, kwargs):
        return from_source(kernel, callee(source_of(kernel)), args, kwargs)
    return kernel(*args, **kwargs)


def rewritten(f: FunctionType) -> FunctionType:
    """`f` itself, if its source cannot be had or used."""
    code = f.__code__
    doubts = current.session.doubts
    is_surveyed = id(code) in doubts.codes and not is_library(f.__globals__.get("__name__"))
    if not is_surveyed and f not in combinators.TWINS.values():
        return f
    if (key := (code, code.co_filename, lines := doubts.within(code))) not in _edited:
        if len(_edited) > _MOST_EDITED:
            _edited.clear()
            EDITED.clear()
        _edited[key] = edited = _edit(f, *lines)
        EDITED.update({id(inner): inner for inner in source.codes_in(edited)} if edited else {})
    if (edited := _edited.get(key)) is None:
        if source.has_loop(code):
            current.session.note(f, f"unrolled, because its function {UNREADABLE}")
        elif code.co_filename != "<string>" or code.co_name == "<lambda>":  # not a dataclass's
            current.session.unread = f.__qualname__
        return f
    return source.with_code(f, edited, {RUNTIME: sys.modules[f"{__package__}.runtime"]})


def _edit(f: FunctionType, barred: frozenset[int], watched: frozenset[int]) -> CodeType | None:
    """The `barred` lines must not run, and the `watched` ones only as rewritten code."""
    found = source.source_of(f)
    if found is None or not can_rewrite(found.definition) or _evades(found.definition, watched):
        return None
    definition = found.definition
    definition.body = Departing(barred).generic_visit(ast.Module(definition.body, [])).body  # type: ignore[attr-defined]
    cells = zip(f.__code__.co_freevars, f.__closure__ or ())
    variables = f.__globals__ | {name: contents(cell).get(0) for name, cell in cells}
    Rewriter(_Substitutes(variables)).visit(definition)
    return source.recompiled(found, f.__code__, RUNTIME)


def _evades(definition: ast.FunctionDef, lines: frozenset[int]) -> bool:
    """Whether something on these lines would run with no substitute, and no watch either."""
    nodes: list[Any] = list(ast.walk(definition))
    called = {x.func for x in nodes if isinstance(x, ast.Call)}
    return any(
        (
            isinstance(x, ast.expr)
            and last_name(x) in TYPE_TESTS
            and x not in called
            and x.lineno in lines
        )
        or (
            isinstance(x, ast.FunctionDef)
            and not can_rewrite(x)
            and not lines.isdisjoint(range(x.lineno, (x.end_lineno or 0) + 1))
        )
        for x in nodes
    )


class _Substitutes:
    def __init__(self, variables: dict[str, Any]) -> None:
        self._variables = variables

    def _is_in_library(self, function: ast.expr) -> bool:
        if not isinstance(function, ast.Attribute):
            return False
        while isinstance(function, ast.Attribute):
            function = function.value
        found = self._variables.get(getattr(function, "id", ""))
        return isinstance(found, ModuleType) and is_library(found.__name__)

    def stays(self, function: ast.expr) -> bool:
        if self._is_in_library(function):
            return last_name(function) not in {*substitutes.NAMES, *_WITH_FUNCTIONS}
        return last_name(function) in _REDONE

    def has_substitute(self, function: ast.expr) -> bool:
        is_named = isinstance(function, ast.Name) and function.id in substitutes.NAMES
        return is_named or self._is_in_library(function)

    def may_branch(self, function: ast.expr) -> bool:
        name = last_name(function)
        if self._is_in_library(function):
            return name in _WITH_FUNCTIONS
        return name not in (_STRAIGHT if isinstance(function, ast.Name) else vars(np.ndarray))
