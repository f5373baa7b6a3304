"""Operators, ufuncs and products, on operands that are aligned by their labels."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gradients.arrays import Array, is_inexact

from ... import storage
from ...core.tracer import is_live
from ..dispatch.assignment import store
from ..dispatch.operands import array, holds_tracer, operand
from .columns import PLAIN, Plain, dtypes_of, not_traced, quietly
from .numbering import taken
from .signatures import by_name
from .statistics import replaced, without_nan
from .tables import (
    METHODS,
    blank,
    has_floats,
    is_table,
    like,
    method,
    numbers,
    plain,
    tracers_among,
)

ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_SYNONYMS = {"div": "truediv", "divide": "truediv", "multiply": "mul", "subtract": "sub"}
# On integers and booleans pandas has rules of its own for all others.
_AS_IN_NUMPY = {getattr(operator, name) for name in ("mul", "truediv", "and_", "or_", "invert")}
_AS_IN_NUMPY |= {operator.add, operator.sub, *(getattr(operator, name) for name in COMPARISONS)}


def _counted(x: Plain) -> Plain:
    counts = np.arange(x.size, dtype=float).reshape(x.shape)
    return pd.Series(counts, x.index) if x.ndim == 1 else pd.DataFrame(counts, *x.axes)


def _places(tables: list[Plain], template: Plain, axis: int, level: Any) -> list[np.ndarray]:
    """For each table, which of its entries each of the result's uses, or NaN."""
    counted = list(map(_counted, tables))
    if len(tables) == 2:  # only `align` knows what repeated labels and levels give
        order = -1 if tables[0].ndim < tables[1].ndim else 1
        first, second = counted[::order]
        along = axis if first.ndim > second.ndim else None
        counted = list(first.align(second, axis=along, level=level))[::order]
    for i, x in enumerate(counted):
        if not _is_aligned(x, template, axis):
            is_row = x.ndim < template.ndim
            counted[i] = x.reindex(template.axes[axis]) if is_row else x.reindex_like(template)
    return [x.to_numpy() for x in counted]


def _is_aligned(x: Plain, template: Plain, axis: int) -> bool:
    axes = template.axes if x.ndim == template.ndim else [template.axes[axis]]
    return all(map(pd.Index.equals, x.axes, axes))


def _placed(values: Array, places: np.ndarray) -> Array:
    is_missing = np.isnan(places)
    if is_missing.all():
        return places
    found = taken(values.reshape(-1), np.where(is_missing, 0, places).astype(np.intp))
    return np.where(is_missing, np.nan, found) if is_missing.any() else found


def aligned(
    operands: Sequence[Any], template: Plain, axis: int = 1, level: Any = None
) -> list[Array]:
    """The operands as arrays that broadcast to `template`. One of one axis lies along `axis`."""
    values = [numbers(x) if is_table(x) else operand(x) for x in operands]
    tables = {i: blank(x) for i, x in enumerate(operands) if is_table(x)}
    if not all(_is_aligned(x, template, axis) for x in tables.values()):
        for i, places in zip(tables, quietly(_places, [*tables.values()], template, axis, level)):
            values[i] = _placed(values[i], places)
    stands = template.ndim == 2 and axis == 0
    return [x[:, None] if stands and getattr(x, "ndim", 0) == 1 else x for x in values]


def _with_weak_scalars(values: list[Array]) -> list[Array]:
    """For pandas a NumPy scalar is a Python number, which takes the table's precision."""
    arrays = [x for x in values if getattr(x, "shape", ())]
    if len(arrays) != 1 or arrays[0].dtype.kind != "f":
        return values
    is_real = lambda x: hasattr(x, "dtype") and x.dtype.kind != "c"
    return [storage.converted(x, arrays[0].dtype) if is_real(x) else x for x in values]


def _has_nullable_integers(template: Plain) -> bool:
    return any(not isinstance(d, np.dtype) and d.kind in "biu" for d in set(dtypes_of(template)))


def elementwise(template: Plain, function: Callable[..., Array], values: Sequence[Array]) -> Any:
    with np.errstate(all="ignore"):  # as in pandas
        result = function(*values)
    if not _has_nullable_integers(template):
        return like(template, result)
    is_missing = functools.reduce(operator.or_, map(np.isnan, values))
    is_missing = plain(np.broadcast_to(is_missing, template.shape), "NA")
    known = like(quietly(template.fillna, _zeros_by_column(template)), result)
    return known.mask(is_missing)


def _zeros_by_column(x: Plain) -> Any:
    zeros = [False if dtype.kind == "b" else 0 for dtype in dtypes_of(x)]
    return zeros[0] if x.ndim == 1 else dict(zip(x.columns, zeros))


def _needs_pandas(function: Any, operands: Sequence[Any], template: Plain) -> bool:
    """Whether traced integers or booleans meet rules that only pandas knows."""
    if has_floats(operands):
        return False
    tables = [blank(x) for x in operands if is_table(x)]
    return not (
        function in _AS_IN_NUMPY
        and all(isinstance(d, np.dtype) and d.kind in "biuf" for x in tables for d in dtypes_of(x))
        and all(_is_aligned(x, template, 1) for x in tables)
    )


def _are_constants(operands: Sequence[Any]) -> bool:
    return not any(map(is_live, tracers_among(operands)))


def _listed(x: Any) -> Any:
    """Refuses an operand with rules of its own before pandas sees it."""
    is_array = hasattr(x, "__array__") or (isinstance(x, list | tuple) and holds_tracer(x))
    is_known = is_table(x) or isinstance(x, np.generic | pd.Index)
    return operand(x) if is_array and not is_known else x


def call_operator(function: Callable[..., Any], *operands: Any) -> Any:
    what = f"`{function.__name__}`"
    if _are_constants(operands):
        return function(*plain(operands, what))
    operands = tuple(map(_listed, operands))
    if function is operator.matmul:
        return _product(*operands)
    template = quietly(function, *blank(operands))
    if type(template) not in PLAIN or _needs_pandas(function, operands, template):
        return function(*plain(operands, what))
    values = _with_weak_scalars(aligned(operands, template))
    if function in (operator.and_, operator.or_, operator.xor) and any(map(is_inexact, values)):
        return function(*plain(operands, what))
    return elementwise(template, function, values)


def _flexible(
    name: str, function: Callable[..., Any], order: int, table: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """A method such as `add`, which takes an axis, a level and a value for what is missing."""
    given = by_name(blank(table), name, args, kwargs)
    other = given["other"] = _listed(given.get("other"))
    template = quietly(getattr(blank(table), name), **blank(given))
    fill = given.get("fill_value")
    if not has_floats([table, other, fill]):
        return getattr(plain(table, name), name)(**plain(given, name))
    if fill is not None and table.ndim == 2 and np.ndim(blank(other)) == 1:
        raise not_traced(f"`{name}` of a DataFrame and a Series with `fill_value`", "use fillna.")
    axis = 0 if given.get("axis") in (0, "index", "rows") else 1
    left, right = _with_weak_scalars(aligned([table, other], template, axis, given.get("level")))
    if fill is not None:
        one_is_missing = np.isnan(left) ^ np.isnan(right)
        left, right = (np.where(one_is_missing & np.isnan(x), fill, x) for x in (left, right))
    return elementwise(template, function, [left, right][::order])


for _name in (*ARITHMETIC, *COMPARISONS, *_SYNONYMS):
    _function = getattr(operator, _SYNONYMS.get(_name, _name))
    METHODS[_name] = functools.partial(_flexible, _name, _function, 1)
    if _name in (*ARITHMETIC, "div"):
        METHODS[f"r{_name}"] = functools.partial(_flexible, f"r{_name}", _function, -1)


@method("dot")
def _product(left: Any, other: Any) -> Any:
    template = quietly(operator.matmul, blank(left), blank(other))
    a, b = numbers(left), numbers(other)
    if is_table(left) and is_table(other) and not left.axes[-1].equals(other.index):
        b = b[other.index.get_indexer(left.axes[-1])]
    # A missing entry spoils its row or column, but must not spoil the gradient of the others.
    is_missing = np.any(np.isnan(a), -1).reshape(a.shape[:-1] + (1,) * (b.ndim - 1))
    is_missing = is_missing | np.any(np.isnan(b), 0)
    product = without_nan(a, 0) @ without_nan(b, 0)
    return like(template, replaced(product, is_missing, np.nan) if is_inexact(product) else product)


_OPERATORS = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.power: operator.pow,
    np.matmul: operator.matmul,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
}


def call_ufunc(ufunc: Any, name: str, inputs: Any, kwargs: dict[str, Any]) -> Any:
    what, function = f"`{ufunc.__name__}.{name}`".replace(".__call__", ""), getattr(ufunc, name)
    (out, *more) = kwargs.pop("out", (None,))
    if more or is_table(out) or name == "at" or (out is not None and "where" in kwargs):
        raise not_traced(f"Writing in place with {what}", "assign its result instead.")
    if name == "__call__" and ufunc in _OPERATORS and not kwargs:
        result = call_operator(_OPERATORS[ufunc], *inputs)
    elif has_floats(inputs):
        result = _ufunc_on_floats(function, name, tuple(map(_listed, inputs)), plain(kwargs, what))
    else:
        result = function(*plain(inputs, what), **plain(kwargs, what))
    if out is not None:
        store(out, array(result))
    return result


def _ufunc_on_floats(function: Any, name: str, inputs: Any, kwargs: dict[str, Any]) -> Any:
    template = quietly(function, *blank(inputs), **kwargs)
    templates = template if type(template) is tuple else (template,)
    if name != "__call__":
        return like(template, function(*map(numbers, inputs), **kwargs))
    if type(templates[0]) not in PLAIN:
        return function(*map(numbers, inputs), **kwargs)
    values = aligned(inputs, templates[0])
    if type(template) is tuple:
        return tuple(map(like, templates, function(*values, **kwargs)))
    return elementwise(template, functools.partial(function, **kwargs), values)
