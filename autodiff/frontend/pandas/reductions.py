"""A table's reductions and scans."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from gradients.arrays import Array

from . import statistics
from .arithmetic import aligned
from .columns import IS_PANDAS_2, PLAIN, dtypes_of, not_traced, quietly
from .numbering import moved
from .signatures import accepted, by_name, computed
from .statistics import replaced, without_nan
from .tables import METHODS, blank, like, method, numbers, plain

_FILL = "pad" if IS_PANDAS_2 else None


def axis_number(axis: Any) -> int:
    return 1 if axis in (1, "columns") else 0


def _numeric_part(table: Any, numeric_only: Any) -> Array:
    if not numeric_only or table.ndim == 1:
        return numbers(table)
    is_numeric = map(pd.api.types.is_numeric_dtype, dtypes_of(blank(table)))
    return numbers(table, [i for i, keeps in enumerate(is_numeric) if keeps])


def _reduce(name: str, statistic: Any, table: Any, /, *args: Any, **kwargs: Any) -> Any:
    given = plain(by_name(blank(table), name, args, kwargs), f"A traced option of `{name}`")
    template = quietly(getattr(blank(table), name), **given)
    x = _numeric_part(table, given.pop("numeric_only", given.pop("bool_only", False)))
    if not x.size:
        return template
    axis = axis_number(given.pop("axis", 0))
    along = None if x.ndim == 1 or type(template) not in PLAIN else axis
    skips = given.pop("skipna", True)
    found = statistic(x, along, **accepted(statistic, name, given))
    if not skips:
        found = replaced(found, np.any(np.isnan(x), along), np.nan)
    return like(template, found)


def _truth(reduce: Callable[..., Array], skipped: int) -> Callable[..., Any]:
    def truth(
        table: Any, template: Any, axis: Any = 0, bool_only: Any = False, skipna: bool = True
    ) -> Any:
        if bool_only or not all(isinstance(d, np.dtype) for d in dtypes_of(blank(table))):
            options = {"axis": axis, "bool_only": bool_only, "skipna": skipna}
            return getattr(plain(table, f"`{reduce.__name__}`"), reduce.__name__)(**options)
        x = without_nan(numbers(table), skipped) if skipna else numbers(table)
        return like(template, reduce(x, axis_number(axis) if type(template) in PLAIN else None))

    return truth


computed("any")(_truth(np.any, 0))
computed("all")(_truth(np.all, 1))

for _name, _statistic in {
    "sum": statistics.total,
    "prod": statistics.product,
    "product": statistics.product,
    "mean": statistics.mean,
    "var": statistics.variance,
    "std": statistics.deviation,
    "sem": statistics.error_of_mean,
    "skew": statistics.skewness,
    "kurt": statistics.kurtosis,
    "kurtosis": statistics.kurtosis,
    "max": statistics.largest,
    "min": statistics.smallest,
    "median": lambda x, axis: statistics.quantile(x, axis),
}.items():
    METHODS[_name] = functools.partial(_reduce, _name, _statistic)


@computed()
def quantile(
    table: Any,
    template: Any,
    q: Any = 0.5,
    axis: Any = 0,
    numeric_only: bool = False,
    interpolation: str = "linear",
) -> Any:
    x = _numeric_part(table, numeric_only)
    return like(template, statistics.quantile(x, axis_number(axis), q, interpolation))


@method()
def count(table: Any, axis: Any = 0, numeric_only: bool = False) -> Any:
    if numeric_only:
        table = table.select_dtypes(["number", "bool"])
    return table.notna().sum(axis=axis)


def _scan(accumulate: Callable[..., Array], skipped: float) -> Callable[..., Any]:
    def scan(
        table: Any, template: Any, axis: Any = 0, skipna: bool = True, numeric_only: bool = False
    ) -> Any:
        x = _numeric_part(table, numeric_only)
        found = accumulate(without_nan(x, skipped) if skipna else x, axis=axis_number(axis))
        return like(
            template, replaced(found, np.isnan(x), np.nan) if x.dtype.kind in "fc" else found
        )

    return scan


computed("cumsum")(_scan(np.cumsum, 0))
computed("cumprod")(_scan(np.cumprod, 1))
computed("cummax")(_scan(np.maximum.accumulate, -np.inf))
computed("cummin")(_scan(np.minimum.accumulate, np.inf))


@method()
def diff(table: Any, periods: int = 1, axis: Any = 0) -> Any:
    if any(dtype.kind not in "fc" for dtype in dtypes_of(blank(table))) and table.ndim == 1:
        return plain(table, "`diff`").diff(periods)
    return table - table.shift(periods, axis=axis)


@method()
def pct_change(table: Any, periods: int = 1, fill_method: Any = _FILL, axis: Any = 0) -> Any:
    if fill_method is not None:
        table = (
            table.ffill(axis=axis) if fill_method in ("pad", "ffill") else table.bfill(axis=axis)
        )
    return table / table.shift(periods, axis=axis) - 1


def _pairwise(correlates: bool) -> Callable[..., Any]:
    def pairwise(
        table: Any,
        template: Any,
        other: Any = None,
        method: str = "pearson",
        min_periods: int | None = None,
        ddof: int | None = 1,
        numeric_only: bool = False,
    ) -> Any:
        if method != "pearson" or (table.ndim == 2 and ddof != 1):
            raise not_traced("A correlation by ranks, or a DataFrame's `cov` with another `ddof`,")
        if table.ndim == 2:
            x = _numeric_part(table, numeric_only)
        else:
            x = np.stack(aligned([table, other], quietly(blank(table).add, blank(other))), 1)
        x = statistics.inexact(x)
        found = statistics.covariances(x, 1 if ddof is None else ddof, min_periods or 1, correlates)
        return like(template, found) if table.ndim == 2 else found[0, 1]

    return pairwise


computed("cov", data=("other",))(_pairwise(False))
computed("corr", data=("other",))(_pairwise(True))


@method()
def autocorr(table: Any, lag: int = 1) -> Any:
    return table.corr(table.shift(lag))


@method("agg", "aggregate")
def _aggregate(table: Any, func: Any, axis: Any = 0) -> Any:
    if isinstance(func, str):
        return getattr(table, func)(**({"axis": axis} if table.ndim == 2 else {}))
    if isinstance(func, list) and not axis_number(axis) and all(isinstance(f, str) for f in func):
        results = {name: getattr(table, name)() for name in func}
        if table.ndim == 1:
            return moved("`agg`", functools.partial(pd.Series, name=table.name), results)
        return moved("`agg`", lambda rows: pd.DataFrame(rows).T, results)
    if isinstance(func, dict) and table.ndim == 2 and all(type(f) is str for f in func.values()):
        return moved("`agg`", pd.Series, {key: table[key].agg(f) for key, f in func.items()})
    raise not_traced("`agg` with a function", 'give names, such as "mean", or call the function.')
