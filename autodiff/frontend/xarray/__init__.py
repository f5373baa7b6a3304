"""xarray's DataArrays and Datasets with traced values. This is a `FrontEnd` of `core.labelled`.

xarray wraps any array that follows NumPy's protocols, so its own code does the work.
"""

import contextlib
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from gradients.arrays import Array

from ...core.errors import ArgumentError, NoGradientError
from ...core.tracer import Tracer, detached, is_live
from ..dispatch.operands import exposed

_LABELLED = (xr.DataArray, xr.Dataset, xr.Variable)
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
# NumPy's Python hands a DataArray to its own methods here.
_BY_METHODS = {
    *(np.sum, np.prod, np.mean, np.var, np.std, np.max, np.min, np.amax, np.amin, np.any, np.all),
    *(np.cumsum, np.cumprod, np.argmax, np.argmin, np.round, np.around, np.clip, np.real, np.imag),
    *(np.squeeze, np.transpose, np.flip, np.shape, np.ndim, np.size, np.split, np.array_split),
}
# These put the labels back on their results, which then align and skip NaN.
_RELABELLING = {
    *(np.reshape, np.swapaxes, np.rollaxis, np.insert, np.delete, np.hsplit, np.vsplit, np.repeat),
    *(np.diagflat, np.take, np.compress, np.ediff1d, np.argsort, np.argpartition, np.nonzero),
    *(np.isreal, np.isposinf, np.isneginf, np.fix, np.trim_zeros, np.linalg.cholesky),
    *(np.linalg.eigh, np.linalg.eig, np.linalg.svd, np.linalg.qr, np.linalg.inv, np.linalg.pinv),
}


def _variables(x: Any) -> dict[Any, Any]:
    """Those that hold data, by name. There are none while `x` is being made."""
    if isinstance(x, xr.Variable):
        return {None: x}
    own = lambda name: getattr(type(x), name).__get__(x)  # past xarray's own `__getattr__`
    with contextlib.suppress(AttributeError):
        if isinstance(x, xr.DataArray):
            return {None: own("_variable")}
        return {name: v for name, v in own("_variables").items() if name not in own("_coord_names")}
    return {}


def _data(variable: Any) -> Any:
    """Without loading what is still in a file."""
    return getattr(variable, "_data", None)


def _numeric(x: Any) -> dict[Any, Array]:
    found = {name: _data(variable) for name, variable in _variables(x).items()}
    is_numeric = lambda data: isinstance(data, Tracer | np.ndarray) and data.dtype.kind in "biufc"
    return {name: data for name, data in found.items() if is_numeric(data)}


def tracers_in(x: Any) -> Sequence[Array]:
    return [data for data in _numeric(x).values() if isinstance(data, Tracer)]


def unlabelled(x: Any) -> Array:
    if isinstance(x, xr.Dataset):
        raise ArgumentError("A Dataset is not one array.", "take one of its variables at a time.")
    return _kept(x.data)


def split(x: Any) -> tuple[list[Array], Any]:
    arrays = list(_numeric(x).values())
    return arrays, joined(x, [np.broadcast_to(np.zeros((), a.dtype), a.shape) for a in arrays])


def joined(template: Any, arrays: Sequence[Array]) -> Any:
    data = dict(zip(_numeric(template), map(_kept, arrays)))
    if not isinstance(template, xr.Dataset):
        return template.copy(deep=False, data=data[None]) if data else template
    others = {name: x.data for name, x in template.data_vars.items() if name not in data}
    return template.copy(deep=False, data=data | others)


def have_same_labels(a: Any, b: Any) -> bool:
    dims = [[(name, v.dims) for name, v in _variables(x).items()] for x in (a, b)]
    return dims[0] == dims[1] and (isinstance(a, xr.Variable) or a.coords.equals(b.coords))


def _kept(x: Any) -> Any:
    return x if not isinstance(x, Tracer) else detached(x) if is_live(x) else exposed(x)


def call_operator(function: Callable[..., Any], *operands: Any) -> Any:
    left, right = map(_kept, operands)
    if not isinstance(left, Tracer) and not isinstance(right, Tracer):
        return function(left, right)
    name = function.__name__.strip("_")
    if function is operator.matmul:
        raise NoGradientError(
            "`@` between a traced array and a DataArray is not supported.",
            "use xr.dot on two DataArrays, or `@` on their .data.",
        )
    if isinstance(left, _LABELLED):
        return getattr(left, f"__{name}__")(right)
    return getattr(right, f"__{_MIRRORED.get(name, f'r{name}')}__")(left)


def call_ufunc(ufunc: Any, method: str, inputs: Any, kwargs: dict[str, Any]) -> Any:
    first = next(x for x in inputs if isinstance(x, _LABELLED))
    return first.__array_ufunc__(ufunc, method, *map(_kept, inputs), **kwargs)


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    is_first = isinstance(args[0] if args else kwargs.get("a"), _LABELLED)
    if function in _BY_METHODS and (is_first or function is np.clip):
        return function.__wrapped__(*args, **kwargs)
    solves = function is np.linalg.solve and isinstance(args[-1], _LABELLED)
    if solves or (function in _RELABELLING and is_first):
        raise NoGradientError(
            f"np.{function.__name__} is not supported on a DataArray beside traced values.",
            "pass its .data, and label the result yourself.",
        )
    return NotImplemented
