"""Python's and NumPy's protocols on a traced table."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..dispatch import functions
from .arithmetic import ARITHMETIC, COMPARISONS, call_operator, call_ufunc
from .indexing import delitem, getitem, setitem
from .iterating import iterate
from .tables import Table, become, is_table, plain

# NumPy's Python hands a table to its own methods here, and elsewhere converts it to an array.
_BY_METHODS = {
    *(np.sum, np.prod, np.mean, np.var, np.std, np.max, np.min, np.amax, np.amin, np.any, np.all),
    *(np.cumsum, np.cumprod, np.argmax, np.argmin, np.argsort, np.round, np.around, np.clip),
    *(np.squeeze, np.transpose, np.repeat, np.take, np.shape, np.ndim, np.size, np.ptp),
}
_BY_OPERATORS: dict[Any, Callable[..., Any]] = {
    np.linalg.matmul: operator.matmul,
    np.fix: np.trunc,
    np.isposinf: lambda x: x == np.inf,
    np.isneginf: lambda x: x == -np.inf,
}
_BY_INDEXING = {np.flip, np.trim_zeros, np.rollaxis}


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if function in _BY_OPERATORS and not kwargs:
        return _BY_OPERATORS[function](*args)
    if not is_table(args[0] if args else kwargs.get("a")):
        is_bound = function is np.clip and any(map(is_table, [*args, *kwargs.values()]))
        return _clipped_by_tables(*args, **kwargs) if is_bound else NotImplemented
    if function is np.flip and args[0].ndim == 1:
        return args[0].iloc[::-1]
    if function in _BY_INDEXING:
        return function(*plain(args, f"np.{function.__name__}"), **kwargs)
    if function is np.clip:
        return args[0].clip(*_bounds(*args[1:], **kwargs))
    if function in _BY_METHODS:
        return function.__wrapped__(*args, **kwargs)
    return NotImplemented


def _bounds(a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    return min if a_min is None else a_min, max if a_max is None else a_max


def _clipped_by_tables(a: Any, *args: Any, **kwargs: Any) -> Any:
    for ufunc, bound in zip((np.maximum, np.minimum), _bounds(*args, **kwargs)):
        a = a if bound is None else ufunc(a, bound)
    return a


def update_in_place(table: Any, other: Any, op: Callable[..., Any]) -> Any:
    result = call_operator(getattr(operator, f"__{op.__name__.strip('_')}__"), table, other)
    is_aligned = all(a.equals(b) for a, b in zip(result.axes, table.axes))
    result = result if is_aligned else result.reindex_like(table)
    become(table, result.rename(table.name) if table.ndim == 1 else result)
    return table


def _binary(function: Callable[..., Any], order: int) -> Callable[[Table, Any], Any]:
    return lambda table, other: call_operator(function, *(table, other)[::order])


def _unary(function: Callable[..., Any]) -> Callable[[Table], Any]:
    return lambda table: call_operator(function, table)


_MEMBERS: dict[str, Any] = {
    "getitem": getitem,
    "setitem": setitem,
    "delitem": delitem,
    "iter": iterate,
    "round": lambda table, decimals=0: table.round(decimals),
    "divmod": lambda table, other: (table // other, table % other),
    "rdivmod": lambda table, other: (other // table, other % table),
    "array_ufunc": lambda _, ufunc, name, *inputs, **kw: call_ufunc(ufunc, name, inputs, kw),
    "array_function": lambda _, function, types, *given: functions.call(function, *given),
}
for _name in (*ARITHMETIC, *COMPARISONS, "and", "or", "xor", "matmul"):
    _function = getattr(operator, f"__{_name}__")
    _MEMBERS[_name] = _binary(_function, 1)
    if _name not in COMPARISONS:
        _MEMBERS[f"r{_name}"] = _binary(_function, -1)
    if _name not in (*COMPARISONS, "matmul"):
        _MEMBERS[f"i{_name}"] = functools.partialmethod(update_in_place, op=_function)
for _name in ("neg", "pos", "abs", "invert"):
    _MEMBERS[_name] = _unary(getattr(operator, _name))
for _name, _member in _MEMBERS.items():
    setattr(Table, f"__{_name}__", _member)
