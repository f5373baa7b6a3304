"""The methods that choose or convert entries."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gradients.arrays import Array

from ... import storage
from ..dispatch.operands import operand, recordable
from .arithmetic import call_operator
from .columns import ColumnBlock, dtypes_of, not_traced, numeric_dtype, quietly
from .numbering import moved
from .reductions import axis_number
from .signatures import by_name, computed
from .statistics import replaced
from .tables import (
    PROPERTIES,
    assembled,
    blank,
    blocks_of,
    has_floats,
    is_table,
    like,
    method,
    numbers,
    plain,
)


def _each_block(table: Any, template: Any, function: Callable[[Array], Array]) -> Any:
    return assembled(template, [ColumnBlock(at, function(x)) for at, x in blocks_of(table)])


@computed("isna", "isnull")
def _is_missing(table: Any, template: Any) -> Any:
    return _each_block(table, template, np.isnan)


method("notna", "notnull")(lambda table: ~table.isna())
method("abs")(functools.partial(call_operator, operator.abs))
PROPERTIES["hasnans"] = lambda table: bool(table.isna().any())


@computed()
def round_(table: Any, template: Any, decimals: Any = 0) -> Any:
    if not isinstance(decimals, int | np.integer):
        raise not_traced("`round` by column", "round one column at a time.")
    return _each_block(table, template, lambda x: np.round(x, decimals))


@method()
def astype(table: Any, dtype: Any, **options: Any) -> Any:
    template = quietly(blank(table).astype, dtype, **options)
    dtypes = dtypes_of(template)
    wanted = [dtypes[i] for at, _ in blocks_of(table) for i in at]
    if not all(d.kind == "f" or (isinstance(d, np.dtype) and d.kind in "biuc") for d in wanted):
        return plain(table, f"`astype({dtype})`").astype(dtype, **options)
    if any(d.kind in "iu" for d in wanted) and not np.all(np.isfinite(numbers(table))):
        raise pd.errors.IntCastingNaNError("Cannot convert non-finite values to integer")
    return _each_block(table, template, lambda x: x)


@method()
def to_numpy(table: Any, dtype: Any = None, copy: bool = False, **options: Any) -> Array:
    if dtype is not None and numeric_dtype(np.dtype(dtype)) is None:
        return plain(table, f"`to_numpy({dtype})`").to_numpy(dtype, **options)
    x = numbers(table)
    if "na_value" in options:
        x = np.where(np.isnan(x), options["na_value"], x)
    return recordable(x if dtype is None else storage.converted(x, np.dtype(dtype)))


PROPERTIES["values"] = to_numpy


def _spread(table: Any, x: Any, missing: float, axis: Any) -> Array:
    """An argument of `where`, `clip` or `fillna`, with an entry for each of the table's."""
    if isinstance(x, dict):
        x = moved("A dict", pd.Series, x)
    if not is_table(x):
        x = operand(x)
        return x[:, None] if table.ndim == 2 and np.ndim(x) == 1 and not axis_number(axis) else x
    along = axis_number(axis) if x.ndim < table.ndim else 0
    axes = table.axes if x.ndim == table.ndim else [table.axes[along]]
    if not all(map(pd.Index.equals, x.axes, axes)):
        x = x.astype(float).reindex(**dict(zip(("index", "columns"), axes)), fill_value=missing)
    return numbers(x)[:, None] if x.ndim < table.ndim and not along else numbers(x)


def _is_all_floats(table: Any) -> bool:
    return all(dtype.kind == "f" for dtype in dtypes_of(blank(table)))


def _chosen(name: str, table: Any, /, *args: Any, **kwargs: Any) -> Any:
    given = by_name(blank(table), name, args, kwargs)
    given = {key: x(table) if callable(x) else x for key, x in given.items()}
    condition, other = given.pop("cond"), given.pop("other", np.nan)
    choose = lambda x, condition, other: getattr(x, name)(condition, other, **given)
    # With one dtype whatever the condition says, the condition can stay traced.
    is_whole = getattr(condition, "shape", None) == table.shape and not given
    if is_whole and is_table(condition):
        is_whole = all(map(pd.Index.equals, condition.axes, table.axes))
    is_bool = is_whole and set(dtypes_of(blank(condition))) == {np.dtype(bool)}
    is_real = _is_real(other) and np.shape(blank(other)) in ((), table.shape)
    if not (is_bool and is_real and set(dtypes_of(blank(table))) == {np.dtype(float)}):
        known = plain(condition, "A traced float as a condition")
        return moved(f"`{name}`", lambda x, y: choose(x, known, y), table, other)
    template = quietly(choose, *blank((table, condition, other)))
    branches = [numbers(table), _spread(table, other, np.nan, 0)][:: 1 if name == "where" else -1]
    return like(template, np.where(numbers(condition), *branches))


def _is_real(x: Any) -> bool:
    x = blank(x)
    if is_table(x):
        return all(isinstance(d, np.dtype) and d.kind in "iuf" for d in dtypes_of(x))
    return isinstance(x, float | int | np.number | np.ndarray) and np.asarray(x).dtype.kind in "iuf"


for _name in ("where", "mask"):
    method(_name)(functools.partial(_chosen, _name))


@method()
def fillna(table: Any, value: Any, **options: Any) -> Any:
    if not options and _is_real(value) and np.ndim(blank(value)) == 0 and _is_all_floats(table):
        x = numbers(table)
        return like(blank(table), np.where(np.isnan(x), value, x))
    fill = lambda x, value: x.fillna(value, **options)
    return moved("`fillna`", fill, table, value, shows_missing=True)


@method()
def clip(
    table: Any, lower: Any = None, upper: Any = None, axis: Any = None, out: None = None
) -> Any:
    if not has_floats([table, lower, upper]):
        return plain(table, "").clip(plain(lower, ""), plain(upper, ""), axis=axis)
    if not _is_all_floats(table):
        raise not_traced("`clip` of integers", "convert the table with .astype(float).")
    template = quietly(blank(table).clip, blank(lower), blank(upper), axis=axis)
    bounds = []
    for bound, no_bound in ((lower, -np.inf), (upper, np.inf)):
        along = 1 if axis is None else axis
        x = no_bound if bound is None else _spread(table, bound, np.nan, along)
        bounds.append(np.where(np.isnan(x), no_bound, x))
    low, high = bounds
    if not low.shape and not high.shape:  # pandas puts two numbers in order
        low, high = np.minimum(low, high), np.maximum(low, high)
    lacks_bound = template.isna().to_numpy()  # where a bound has no such label
    return like(template, replaced(np.clip(numbers(table), low, high), lacks_bound, np.nan))


@method()
def between(table: Any, left: Any, right: Any, inclusive: str = "both") -> Any:
    quietly(blank(table).between, blank(left), blank(right), inclusive)  # for its errors
    above = table >= left if inclusive in ("both", "left") else table > left
    return above & (table <= right if inclusive in ("both", "right") else table < right)


@method()
def pipe(table: Any, func: Any, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(func, tuple):
        return func[0](*args, **{func[1]: table}, **kwargs)
    return func(table, *args, **kwargs)
