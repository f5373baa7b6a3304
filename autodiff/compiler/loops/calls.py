"""What rewritten code calls in the place of a function: one that is rewritten too, or its twin."""

import ast
import builtins
import functools
import importlib
import math
from collections.abc import Callable
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from gradients.steps import cast_to_exact

from ...codegen.loops.steps import INT
from ...core.tracer import Tracer, is_live
from ...cpython import source
from ...frontend.standins import original, stand_in_for
from ...frontend.standins.compiled import from_source, has_derivative, is_numba_function
from ...transforms import checkpointing, forward, reverse
from ...transforms.wrapping import Transformed
from . import combinators, stretches
from .body import BodyTrace
from .lists import Collected
from .merging import slot_for
from .rewriting import RUNTIME, Rewriter, can_rewrite
from .session import body_trace, current
from .snapshots import contents, is_library, is_record
from .stretches import Stretch, Subscripted, as_form, choose

_MOST_EDITED = 1024
_edited: dict[tuple[CodeType, str], CodeType | None] = {}
_OF_LISTS: tuple[Any, ...] = (
    np.array,
    np.asarray,
    np.stack,
    np.sum,
    np.mean,
    np.std,
    np.var,
    np.max,
    np.min,
)
_OF_STRETCHES: tuple[Any, ...] = (
    np.dot,
    np.outer,
    np.where,
    np.add,
    np.subtract,
    np.multiply,
    np.maximum,
    np.minimum,
)
_SEEN = {f.__name__ for f in (*_OF_LISTS, *_OF_STRETCHES, *combinators.TWINS)} | {
    "floor",
    "ceil",
    "trunc",
}
_SEEN |= {"vjp", "jvp"}
_CONVERSIONS = ("float", "complex")  # the front end looks at the code around these calls


def subscripted(x: Any) -> Any:
    trace = current.session.trace
    is_known = type(x) in (np.ndarray, list, tuple) or isinstance(x, Tracer)
    return Subscripted(trace, x) if trace is not None and is_known else x


def callee(f: Any) -> Any:
    kind, plain = type(f), original(f)
    if id(plain) in _TWINS:
        return functools.partial(_TWINS[id(plain)], f)
    if kind is FunctionType:
        return rewritten(combinators.TWINS.get(f, f))
    if kind is MethodType:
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
    if (
        not issubclass(kind, type)
        and is_record(f)
        and callable(f)
        and type(kind.__call__) is FunctionType
    ):
        is_method = all(
            type(vars(base).get("__call__", callee)) is FunctionType for base in kind.__mro__
        )
        return MethodType(callee(kind.__call__), f) if is_method else f
    return f


def _numba(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    if current.session.trace is not None or has_derivative(args, kwargs):
        return from_source(kernel, callee(stand_in_for(kernel.py_func)), args, kwargs)
    return kernel(*args, **kwargs)


def rewritten(f: FunctionType) -> FunctionType:
    """`f` itself, if its source cannot be had or used."""
    code = f.__code__
    if RUNTIME in code.co_freevars or is_library(f.__globals__.get("__name__")):
        return f
    if (key := (code, code.co_filename)) not in _edited:
        if len(_edited) > _MOST_EDITED:
            _edited.clear()
        _edited[key] = _edit(f)
    if (edited := _edited.get(key)) is None:
        if source.has_loop(code):
            why = "its function has no source, or uses try, match, yield, global or super"
            current.session.note(f, f"unrolled, because {why}")
        return f
    runtime = importlib.import_module(f"{__package__}.runtime")
    return source.with_code(f, edited, {RUNTIME: runtime})


def _edit(f: FunctionType) -> CodeType | None:
    found = source.source_of(f)
    if found is None or not can_rewrite(found.definition):
        return None
    cells = zip(f.__code__.co_freevars, f.__closure__ or ())
    variables = f.__globals__ | {name: contents(cell).get(0) for name, cell in cells}
    Rewriter(functools.partial(_is_left_alone, variables)).visit(found.definition)
    return source.recompiled(found, f.__code__, RUNTIME)


def _is_left_alone(variables: dict[str, Any], function: ast.expr) -> bool:
    """Whether it seems to be a library's. A wrong guess can only leave a loop unrolled."""
    if isinstance(function, ast.Name):
        return function.id in (*_CONVERSIONS, "len", "abs")
    if not isinstance(function, ast.Attribute) or function.attr in _SEEN - {
        "dot",
        "sum",
        "max",
        "min",
    }:
        return False
    root = function.value
    while isinstance(root, ast.Attribute):
        root = root.value
    if isinstance(module := variables.get(getattr(root, "id", "")), ModuleType):
        return is_library(module.__name__) and function.attr not in _SEEN
    return hasattr(np.ndarray, function.attr)


def _traced_scalars(args: tuple[Any, ...]) -> BodyTrace | None:
    are_scalars = all((slot := slot_for(x)) and slot.form is not np.ndarray for x in args)
    return body_trace() if are_scalars and any(map(is_live, args)) else None


def _whole_number(rounding: np.ufunc, f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    is_number = len(args) == 1 and not kwargs and is_live(args[0]) and not args[0].shape
    if not is_number or (trace := body_trace()) is None:
        return f(*args, **kwargs)
    x = args[0]
    return as_form(trace, cast_to_exact(rounding(x) if x.dtype.kind == "f" else x, dtype=INT), 0)


def _extreme(is_most: bool, f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    kinds = {slot.dtype.kind for x in args if (slot := slot_for(x))}
    if kwargs or len(args) < 2 or "b" in kinds or (trace := _traced_scalars(args)) is None:
        return f(*args, **kwargs)
    better = lambda a, b: choose(trace, b > a if is_most else b < a, b, a)
    return functools.reduce(better, args)


def _sum(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if len(args) == 1 and not kwargs and type(args[0]) is Collected:
        return np.sum(args[0].whole(), axis=0)
    is_stretch = len(args) == 1 and not kwargs and type(args[0]) is Stretch and args[0].ndim == 1
    return args[0].sum() if is_stretch else f(*args, **kwargs)


def _of_arrays(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    plain = original(f)
    if args and type(args[0]) is Collected and plain in _OF_LISTS:
        if plain is np.stack and len(args) == 1 and not kwargs:
            return args[0].whole()
        return f(args[0].whole(), *args[1:], **kwargs)
    if kwargs or not any(type(x) is Stretch for x in args) or plain not in _OF_STRETCHES:
        return f(*args, **kwargs)
    return (
        stretches.mapped(plain, *args)
        if type(plain) is np.ufunc
        else stretches.FUNCTIONS[plain](*args)
    )


def _of_function(f: Callable[..., Any], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return f(callee(function), *args, **kwargs)


_ROUNDINGS = {
    int: np.trunc,
    round: np.rint,
    math.floor: np.floor,
    math.ceil: np.ceil,
    math.trunc: np.trunc,
}
_TWINS: dict[int, Callable[..., Any]] = {
    **{id(original(f)): functools.partial(_whole_number, how) for f, how in _ROUNDINGS.items()},
    **{id(f): functools.partial(_extreme, f is max) for f in (min, max)},
    **{id(original(f)): _of_arrays for f in (*_OF_LISTS, *_OF_STRETCHES)},
    **{id(f): _of_function for f in (forward.jvp, reverse.vjp)},
    id(builtins.sum): _sum,
}
