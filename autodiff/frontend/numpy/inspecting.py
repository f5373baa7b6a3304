"""NumPy's functions that ask about arrays, and so have no derivative; and those refused."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import optree

from gradients.arrays import Array, filled
from gradients.steps import stop_gradient

from ...core.tracer import Tracer, is_differentiated
from ..dispatch.conversions import shown
from ..dispatch.functions import constant, implements, refuse
from ..dispatch.operands import array, operand
from .building_blocks import layout

constant(np.nonzero, np.flatnonzero, np.argwhere, np.unravel_index, np.ravel_multi_index, np.ix_)
constant(np.lexsort, np.argpartition, np.nanargmax, np.nanargmin)
if "in1d" in vars(np):  # until NumPy 2.4
    constant(vars(np)["in1d"])
refuse("it writes numbers to a file", np.save, np.savez, np.savez_compressed, np.savetxt)
refuse("it works on bits", np.packbits, np.unpackbits)
refuse(
    "it works on dates",
    *(np.busday_count, np.busday_offset, np.is_busday, np.datetime_as_string, np.isnat),
)


def _on_stand_ins(stand_in: Callable[[Tracer], Any], *functions: Callable[..., Any]) -> None:
    """Register NumPy's own functions, called with a plain stand-in for each tracer."""

    def replaced(x: Any) -> Any:
        if isinstance(x, (list, tuple)):
            return optree.tree_map(lambda y: stand_in(y) if isinstance(y, Tracer) else y, x)
        return stand_in(x) if isinstance(x, Tracer) else x

    def composite(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return function(*map(replaced, args), **{k: replaced(x) for k, x in kwargs.items()})

    for function in functions:
        register = implements(function, aliases=True, differentiable=False)
        register(functools.partial(composite, function))


def _blank(x: Tracer) -> Any:
    """Zeros of the shape and dtype of `x`. A Python number, traced by jit, keeps its weak type."""
    if not x.shape and type(number := x.concrete()) in (bool, int, float, complex):
        return cast(type, type(number))()
    return filled(0, x.shape, x.dtype, x)


_on_stand_ins(_blank, np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj)
_on_stand_ins(_blank, np.result_type, np.can_cast, np.common_type)
_on_stand_ins(_blank, np.diag_indices_from, np.tril_indices_from, np.triu_indices_from)
_on_stand_ins(shown, np.array2string, np.array_repr, np.array_str, np.min_scalar_type)


def _base(x: Any) -> Any:
    return x.origin.base if isinstance(x, Tracer) and x.origin is not None else x


def _overlap(test: Callable[..., bool], a: Any, b: Any) -> bool:
    """Arrays with different bases never share entries, though they may share a value for now."""
    is_traced = isinstance(a, Tracer) or isinstance(b, Tracer)
    return (not is_traced or _base(a) is _base(b)) and test(layout(a), layout(b))


@implements(np.shares_memory, aliases=True, differentiable=False)
def shares_memory(a: Any, b: Any, max_work: Any = -1) -> bool:
    return _overlap(functools.partial(np.shares_memory, max_work=max_work), a, b)


@implements(np.may_share_memory, aliases=True, differentiable=False)
def may_share_memory(a: Any, b: Any, max_work: Any = 0) -> bool:
    return _overlap(functools.partial(np.may_share_memory, max_work=max_work), a, b)


def _truth(x: Array) -> Any:
    """A Python bool, unless vmap or jit follows it."""
    return x if isinstance(x, Tracer) else bool(x)


@implements(np.isclose, differentiable=False)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    a, b = stop_gradient(operand(a)), stop_gradient(operand(b))
    with np.errstate(invalid="ignore"):
        close = ((abs(a - b * 1.0) <= atol + rtol * abs(b)) & np.isfinite(b)) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@implements(np.allclose, differentiable=False)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = operand(a), operand(b)
    close = np.all(isclose(a, b, rtol, atol, equal_nan))
    if is_differentiated(a) != is_differentiated(b) and min(np.size(a), np.size(b)) > 1:
        # Equal to a stored array to the last bit, as in a cache of the last point: that is a tie.
        is_same = np.all(stop_gradient(a) == stop_gradient(b))
        close = np.all(a == b) | (close & ~is_same)
    return _truth(close)


@implements(np.array_equal, differentiable=False)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a, b = array(a1), array(a2)
    if a.shape != b.shape:
        return False
    return _truth(np.all((a == b) | ((a != a) & (b != b)) if equal_nan else a == b))


@implements(np.array_equiv, differentiable=False)
def array_equiv(a1: Any, a2: Any) -> Any:
    a, b = array(a1), array(a2)
    fits = all(m == n or 1 in (m, n) for m, n in zip(a.shape[::-1], b.shape[::-1]))
    return fits and _truth(np.all(a == b))


@implements(np.iscomplex, differentiable=False)
def iscomplex(x: Any) -> Array:
    return array(x).imag != 0


@implements(np.isreal, differentiable=False)
def isreal(x: Any) -> Array:
    return array(x).imag == 0


@implements(np.isposinf, differentiable=False)
def isposinf(x: Any, out: None = None) -> Array:
    return array(x) == np.inf


@implements(np.isneginf, differentiable=False)
def isneginf(x: Any, out: None = None) -> Array:
    return array(x) == -np.inf
