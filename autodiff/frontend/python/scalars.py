"""Arguments as `math` and `cmath` read them, and the errors that they raise."""

import cmath
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradients.arithmetic import real
from gradients.arrays import Array
from gradients.shapes import cast, reshape

from ...core.errors import AutodiffError
from ...core.tracer import Tracer, detached, for_any_example, is_batched, live
from ...storage import is_scalar

Formula = Callable[..., Any]

_FLOAT, _COMPLEX = np.dtype(float), np.dtype(complex)


class ExampleValueError(AutodiffError, ValueError):
    """Under vmap an `except` would take every example along, so this one is a refusal."""


class ExampleOverflowError(AutodiffError, OverflowError):
    """Likewise."""


def as_float(x: Any) -> Array:
    """A traced float64 scalar, or else a Python float."""
    x = live(x)
    if isinstance(x, Tracer):
        is_ready = type(x.held) is np.float64 and x.history is None and x.origin is None
        return x if is_ready else _scalar(x, float, _FLOAT)
    return x if type(x) is float else math.ldexp(x, 0)  # unlike `float`, it reads no text


def as_complex(x: Any) -> Array:
    x = live(x)
    if isinstance(x, Tracer):
        return _scalar(x, complex, _COMPLEX)
    cmath.isnan(x)  # raises for text
    return complex(x)


def _scalar(x: Tracer, kind: type, dtype: np.dtype) -> Array:
    if x.shape or (kind is float and x.dtype.kind == "c"):
        is_pythons = type(x.concrete()) is complex
        kind(0j if is_pythons else np.zeros(x.shape, x.dtype)[()])  # raises or warns
        x = reshape(x, shape=())
        x = real(x) if kind is float else x
    if x.dtype != dtype or not hasattr(x.concrete(), "dtype"):
        x = cast(x, dtype=dtype)
    return x if is_scalar(x) else detached(x[()])


def truth(test: Array) -> Any:
    """A Python bool, unless it differs between examples."""
    return test if is_batched(test) else bool(test)


def _numbers(args: Sequence[Array]) -> list[Any] | None:
    """The plain numbers, unless vmap or jit must see whatever depends on them."""
    numbers = []
    for x in args:
        while isinstance(x, Tracer):
            if x.owner is None or not x.owner.differentiates:
                return None
            x = x.held
        numbers.append(x)
    return numbers


def checked(function: Formula, formula: Formula, *args: Array, overflows: bool = False) -> Array:
    """`formula(*args)`, or the error of `function(*args)`.

    Python raises only where the result is not finite, so a recording needs one check of that.
    """
    if (numbers := _numbers(args)) is not None and cmath.isfinite(function(*numbers)):
        return formula(*args)
    with np.errstate(all="ignore"):
        y = formula(*args)
    if numbers is None and for_any_example(~np.isfinite(y)):
        _raise_as(function, args, y, overflows)
    return y


def _raise_as(function: Formula, args: Sequence[Array], y: Array, overflows: bool) -> None:
    for_all = lambda tests: functools.reduce(operator.and_, tests)
    is_invalid = np.isnan(y) & for_all(~np.isnan(x) for x in args)
    is_infinite = np.isinf(y) & for_all(np.isfinite(x) for x in args)
    is_pole = is_infinite & (args[0] == 0) if overflows else is_infinite
    # Under jit, these branches become the checks that tell one error from another.
    is_undefined, is_huge = for_any_example(is_invalid | is_pole), for_any_example(is_infinite)
    if not is_batched(y):
        function(*(x.concrete() if isinstance(x, Tracer) else x for x in args))
    elif is_undefined or is_huge:
        problem = "is outside its domain" if is_undefined else "overflows"
        raise (ExampleValueError if is_undefined else ExampleOverflowError)(
            f"{function.__module__}.{function.__name__} {problem} for an example under vmap.",
            "keep its argument in range, or use NumPy's function, which gives NaN or infinity.",
        )


def is_close(a: Array, b: Array, rel_tol: Any, abs_tol: Any) -> Any:
    rel_tol, abs_tol = as_float(rel_tol), as_float(abs_tol)
    if for_any_example((rel_tol < 0) | (abs_tol < 0)):
        raise ValueError("tolerances must be non-negative")
    with np.errstate(all="ignore"):
        gap = abs(a - b)
        is_near = (gap <= rel_tol * abs(a)) | (gap <= rel_tol * abs(b)) | (gap <= abs_tol)
    return truth((a == b) | (is_near & ~np.isinf(a) & ~np.isinf(b)))
