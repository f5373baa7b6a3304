"""What a branch changes. If its arms only report, or agree in value and slope, it hides nothing."""

import functools
import inspect
import math
import operator
import sys
from collections.abc import Callable, Iterator
from types import FrameType, ModuleType
from typing import Any

import numpy as np

from gradients.arrays import Array, is_inexact
from gradients.steps import stop_gradient

from ..cpython.arms import EARLIER, ArmExpression, BranchArm
from .tracer import Tracer, is_batched

_REPORTERS = {"logging", "warnings", "_warnings", "_py_warnings", "pprint", "loguru._logger"}
_BUILTINS = (abs, all, any, float, format, int, len, list, max, min, repr, round, sorted, str, sum)
_NUMPY = """abs absolute all any argwhere array2string cos count_nonzero dot exp flatnonzero log
log1p max mean min nonzero round sin sqrt square sum tanh where""".split()  # noqa: SIM905
_METHODS = {"all", "any", "dot", "format", "item", "join", "max", "mean", "min", "nonzero", "round"}
_METHODS |= {"sum", "tolist"}
_PURE = {*map(id, _BUILTINS), *(id(getattr(np, name)) for name in _NUMPY), id(np.linalg.norm)}
_PURE |= {id(x) for x in vars(math).values()}
_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "@": operator.matmul,
    "**": operator.pow,
    "UNARY_NEGATIVE": operator.neg,
    "BINARY_SUBSCR": operator.getitem,
}


class _Unevaluable(Exception):
    """An expression whose value cannot be had without running the user's code."""


def _held(x: ArmExpression, frame: FrameType) -> Any:
    """The object behind a dotted name."""
    if x.kind == "name":
        code = frame.f_code
        is_local = x.detail in (*code.co_varnames, *code.co_cellvars, *code.co_freevars)
        for names in (frame.f_locals, *(() if is_local else (frame.f_globals, frame.f_builtins))):
            if x.detail in names:
                return names[x.detail]
    elif x.kind == "attribute":
        owner = _held(x.parts[0], frame)
        if issubclass(type(owner), ModuleType) and x.detail in vars(owner):
            return vars(owner)[x.detail]
        if not issubclass(type(owner), Tracer):
            return inspect.getattr_static(owner, x.detail, _Unevaluable)
    raise _Unevaluable


def _function(x: ArmExpression, frame: FrameType) -> Any:
    try:
        return _held(x, frame)
    except _Unevaluable:
        return None


def _is_pure(callee: ArmExpression, frame: FrameType) -> bool:
    found = _function(callee, frame)
    if id(found) in _PURE or id(inspect.getattr_static(found, "__wrapped__", None)) in _PURE:
        return True
    is_written_in_python = inspect.isfunction(found)
    return callee.kind == "attribute" and callee.detail in _METHODS and not is_written_in_python


def _reports(callee: ArmExpression, frame: FrameType) -> bool:
    found = _function(callee, frame)
    if found is print or (
        inspect.isroutine(found) and getattr(found, "__module__", "") in _REPORTERS
    ):
        return True
    if callee.kind != "attribute":
        return False
    (owner,) = callee.parts
    if owner.kind == "call":  # as in `logging.getLogger().info`
        return _reports(owner.parts[0], frame)
    return any(_function(owner, frame) is stream for stream in (sys.stdout, sys.stderr))


def _has_no_effect(x: ArmExpression, frame: FrameType) -> bool:
    if x.kind == "call" and not (_is_pure(x.parts[0], frame) or _reports(x.parts[0], frame)):
        return False
    return all(_has_no_effect(part, frame) for part in x.parts)


def _is_numeric(x: Any) -> bool:
    is_plain = type(x) is np.ndarray and x.dtype != object
    return is_plain or type(x) in (Tracer, bool, int, float, complex) or isinstance(x, np.number)


def _value(x: ArmExpression, frame: FrameType) -> Any:
    """Arithmetic on numbers and arrays, in which a write in place makes a new array."""
    value = functools.partial(_value, frame=frame)
    if x.kind == "constant":
        return x.detail
    if x.kind == "operator" and (apply := _OPERATORS.get(x.detail[0].removesuffix("="))):
        return apply(*map(value, x.parts))
    if x.kind == "call" and not x.detail and _is_pure(callee := x.parts[0], frame):
        if id(found := _function(callee, frame)) not in _PURE:
            found = getattr(value(callee.parts[0]), callee.detail) if callee.parts else found
        # A further argument may be `out`, and a test of truth would ask about this branch again.
        if (len(x.parts) <= 2 or found in (max, min)) and found not in (any, all):
            return found(*map(value, x.parts[1:]))
    elif _is_numeric(found := _held(x, frame)):
        return found
    raise _Unevaluable


def _differing(a: ArmExpression, b: ArmExpression) -> Iterator[tuple[ArmExpression, ArmExpression]]:
    if a[:2] == b[:2] and a.parts[:1] == b.parts[:1] == (EARLIER,):
        for pair in zip(a.parts, b.parts):
            yield from _differing(*pair)
    elif repr(a) != repr(b):  # which tells 0 from False
        yield a, b


def differences(
    arms: list[BranchArm], frame: FrameType
) -> list[tuple[ArmExpression, ArmExpression]] | None:
    """The results in which the arms differ, if nothing else comes of them but reports."""
    first, *others = arms
    for arm in arms:
        computed = (*arm.dropped, *arm.stack, *arm.stored.values())
        if not all(_has_no_effect(x, frame) for x in computed):
            return None
    pairs = [pair for arm in others for pair in zip(first.stack, arm.stack)]
    for arm in others:
        names = first.stored | arm.stored
        pairs += [(first.value_of(name), arm.value_of(name)) for name in names]
    return [found for pair in pairs for found in _differing(*pair)]


def equal_values(
    pairs: list[tuple[ArmExpression, ArmExpression]], frame: FrameType
) -> list[tuple[Array, Array]] | None:
    """The values of the pairs, if each is of equal, finite floats."""
    try:
        with np.errstate(all="ignore"):
            values = [(_value(a, frame), _value(b, frame)) for a, b in pairs]
    except (_Unevaluable, ArithmeticError, LookupError, TypeError, ValueError, AttributeError):
        return None
    for a, b in values:
        if not (_is_numeric(a) and _is_numeric(b) and np.shape(a) == np.shape(b)):
            return None
        if not (is_inexact(a) or is_inexact(b)) or is_batched(a) or is_batched(b):
            return None
        if not np.all(stop_gradient(a) - stop_gradient(b) == 0):  # under jit, a check
            return None
    return values
