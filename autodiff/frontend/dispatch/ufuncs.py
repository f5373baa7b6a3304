"""`__array_ufunc__`: ufuncs with their keywords and methods."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import sign

from gradients import Op
from gradients.arrays import Array, dtype_of, is_complex
from gradients.op import UFUNC_OPS
from gradients.selection import where as select

from ...core import direct
from ...core.labelled import front_ends
from ...core.tracer import Tracer, bind, is_live
from ...storage import converted
from . import functions
from .adoption import with_buffer
from .assignment import store
from .operands import READY, holds_tracer, operand, recordable

# By method name ("reduce", "at"): a function of the ufunc and the method's own arguments.
METHODS: dict[str, Callable[..., Any]] = {}


def apply(op: Op, *inputs: Any) -> Array:
    result = bind(op, [x if type(x) in READY else operand(x) for x in inputs])
    return result if type(result) is Tracer else recordable(result)


def loop_type(x: Array) -> Any:
    """What `ufunc.resolve_dtypes` takes for an operand. A Python number's type is weak."""
    return type(x) if type(x) in (int, float, complex) else dtype_of(x)


def call(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    for x in inputs:
        if (front_end := front_ends[type(x)]) is not None:
            return front_end.call_ufunc(ufunc, method, inputs, kwargs)
    if type(target := inputs[0] if method == "at" else kwargs.get("out", (None,))[0]) is np.ndarray:
        name = ufunc.__name__ if method == "__call__" else method
        inputs, kwargs = with_buffer(name, target, inputs, kwargs)
    if method == "__call__":
        return _call_with_keywords(ufunc, inputs, **kwargs) if kwargs else _call(ufunc, inputs)
    (out,) = kwargs.pop("out", (None,))
    arguments = [*inputs, *kwargs.values()]
    if method == "at" or any(is_live(operand(x)) for x in arguments if holds_tracer(x)):
        result = functions.independent(METHODS[method](ufunc, *inputs, **kwargs))
    else:
        result = functions.call_as_constant(getattr(ufunc, method), inputs, kwargs)
    return result if out is None else store(out, result, "unsafe")


def _call(ufunc: np.ufunc, inputs: Any) -> Any:
    op = UFUNC_OPS.get(ufunc)
    if op is None or (ufunc is sign and is_complex(operand(inputs[0]))):
        return functions.call(ufunc, tuple(inputs), {})
    return apply(op, *inputs)


class _SimpleCalls(dict[np.ufunc, Callable[..., Any]]):
    """By ufunc: its call without keywords, for a function that the user's code has called."""

    def __missing__(self, ufunc: np.ufunc) -> Callable[..., Any]:
        op = None if ufunc is sign or ufunc.nin > 2 else UFUNC_OPS.get(ufunc)
        if op is None:
            return lambda *inputs: call(ufunc, "__call__", inputs, {})

        def general(*inputs: Any) -> Any:
            if type(inputs[0]) not in READY or type(inputs[-1]) not in READY:
                return call(ufunc, "__call__", inputs, {})
            result = bind(op, inputs)
            return result if type(result) is Tracer else recordable(result)

        self[ufunc] = direct.recorder(op, general, depth=2)
        return self[ufunc]


simple_calls = _SimpleCalls()


def _call_with_keywords(
    ufunc: np.ufunc,
    inputs: Any,
    out: tuple[Any, ...] | None = None,
    where: Any = True,
    dtype: Any = None,
    casting: str = "same_kind",
    order: str = "K",
    subok: bool = True,  # results are never of a subclass
    **others: Any,
) -> Any:
    inputs = [operand(x) for x in inputs]
    if dtype is not None:
        loop = ufunc.resolve_dtypes(
            (*map(loop_type, inputs), *(None,) * ufunc.nout),
            signature=(*(None,) * ufunc.nin, *(np.dtype(dtype),) * ufunc.nout),
            casting=casting,  # type: ignore[arg-type]
        )
        inputs = [converted(x, loop_dtype) for x, loop_dtype in zip(inputs, loop)]
    if others and ufunc not in functions.COMPOSITES:
        raise functions.unsupported(ufunc, f"`{next(iter(others))}=`")
    with np.errstate(all=None if where is True else "ignore"):
        result = functions.call(ufunc, tuple(inputs), others) if others else _call(ufunc, inputs)
    results = list(result) if ufunc.nout > 1 else [result]
    for i, target in enumerate(out or (None,) * ufunc.nout):
        if where is not True:
            results[i] = apply(select, where, results[i], 0 if target is None else target)
        if target is not None:
            results[i] = store(target, results[i], casting)
        elif order != "K" and results[i].ndim > 1:
            results[i] = results[i].copy(order)
    return tuple(results) if ufunc.nout > 1 else results[0]
