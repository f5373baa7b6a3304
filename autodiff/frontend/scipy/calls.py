"""Registering a composite in place of one of SciPy's functions, and refusing what it cannot do."""

import inspect
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from gradients.arrays import Array

from ...core.errors import NoGradientError
from ...core.labelled import unlabelled
from ...core.tracer import is_differentiated, is_live
from ..dispatch.functions import independent
from ..dispatch.operands import array
from ..standins import intercept
from ..standins.callers import contains

F = TypeVar("F", bound=Callable[..., Any])


def replaces(
    module: str, *names: str, reads: tuple[str, ...] = (), or_scipy: bool = False
) -> Callable[[F], F]:
    """Run a composite with SciPy's signature on traced values. A keyword that it lacks is refused.

    Keywords that only permit or hint, such as `overwrite_a` and `workers`, are accepted unused.
    A method is also replaced when an attribute of its object that it `reads` is traced.
    With `or_scipy`, a call with another keyword is left to SciPy's own Python.
    """

    def holds_traced(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        return contains([getattr(args[0], name) for name in reads], is_live)

    def register(composite: F) -> F:
        signature = inspect.signature(composite)
        takes_any = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())

        def replacement(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            for keyword in kwargs:
                if keyword not in signature.parameters and not takes_any:
                    if or_scipy:
                        return original(*args, **kwargs)
                    unsupported(f"{module}.{original.__name__}", f"`{keyword}=`")
            kwargs = {keyword: unlabelled(x) for keyword, x in kwargs.items()}
            return independent(composite(*map(unlabelled, args), **kwargs))

        for name in names or (composite.__name__,):
            intercept(module, name, replacement, when=holds_traced if reads else None)
        return composite

    return register


def unsupported(function: str, what: str, fix: str = "leave it out.") -> NoReturn:
    raise NoGradientError(f"{function} does not support {what} on traced arrays.", fix)


def require_constant(function: str, parameter: str, *values: Any) -> None:
    if any(map(is_differentiated, values)):
        raise NoGradientError(
            f"{function} has no derivative in {parameter}.",
            "pass a constant, or ad.stop_gradient(value).",
        )


def inexact(x: Any) -> Array:
    """`x` as an array of at least single precision, as SciPy's compiled code takes it."""
    x = array(x)
    if x.dtype.kind not in "fc":
        return x.astype(np.float64)
    return x.astype(np.float32) if x.dtype == np.float16 else x


def double(x: Any) -> Array:
    x = array(x)
    dtype = np.promote_types(x.dtype, np.float64)
    return x if x.dtype == dtype else x.astype(dtype)
