"""The methods that are written in terms of others."""

from typing import Any

import numpy as np

from .columns import not_traced, quietly
from .statistics import inexact
from .tables import blank, like, method, numbers, plain

_BETWEEN_TWO = ("linear", "time", "index", "values", "slinear", "nearest")


@method()
def autocorr(table: Any, lag: int = 1) -> Any:
    return table.corr(table.shift(lag))


@method()
def corrwith(table: Any, other: Any) -> Any:
    template = quietly(blank(table).corrwith, blank(other))
    columns = (
        table[name].corr(other if other.ndim == 1 else other[name])
        if name in table and (other.ndim == 1 or name in other)
        else np.nan
        for name in template.index
    )
    return like(template, numbers(list(columns)))


@method()
def describe(table: Any, percentiles: Any = None) -> Any:
    template = quietly(blank(table).describe, percentiles)
    table = table if table.ndim == 1 else table[template.columns]
    rows = [
        table.quantile(float(name[:-1]) / 100) if name.endswith("%") else getattr(table, name)()
        for name in template.index
    ]
    return like(template, np.stack([inexact(numbers(row)) for row in rows]))


@method()
def pivot_table(
    table: Any,
    values: Any,
    index: Any,
    columns: Any = None,
    aggfunc: Any = "mean",
    fill_value: Any = None,
) -> Any:
    if not (isinstance(aggfunc, str) or callable(aggfunc)):
        raise not_traced("`pivot_table` with several functions", "call it once for each.")
    rows, heads = ([] if x is None else x if isinstance(x, list) else [x] for x in (index, columns))
    is_single = bool(heads) and not isinstance(values, list)
    chosen = values if is_single or isinstance(values, list) else [values]
    found = table.groupby(rows + heads)[chosen].agg(aggfunc).dropna(how="all")
    found = found.unstack(heads) if heads else found
    found = found.sort_index(axis=1).dropna(axis=1, how="all")
    return found if fill_value is None else found.fillna(fill_value)


@method()
def interpolate(table: Any, method: str = "linear", **options: Any) -> Any:
    """pandas interpolates the numbers of the rows, which says how far each lies between two."""
    if (
        method not in _BETWEEN_TWO
        or options.get("axis", 0) not in (0, "index")
        or "fill_value" in options
    ):
        raise not_traced("`interpolate` with these arguments", "use scipy.interpolate.")
    x, present = inexact(numbers(table)), plain(table.notna(), "`interpolate`")
    rows = quietly(lambda: present.mul(np.arange(len(x), dtype=float), axis=0).where(present))
    at, before, after = (
        quietly(lambda f=f: f().to_numpy(float))
        for f in (lambda: rows.interpolate(method, **options), rows.ffill, rows.bfill)
    )
    before, after = (
        np.where(np.isnan(before), after, before),
        np.where(np.isnan(after), before, after),
    )
    share = np.nan_to_num((at - before) / np.maximum(after - before, 1))
    a, b = (np.take_along_axis(x, np.nan_to_num(end).astype(np.intp), 0) for end in (before, after))
    template = quietly(blank(table).interpolate, method, **options)
    return like(
        template, np.where(np.isnan(at), np.nan, np.where(share > 0, a + share * (b - a), a))
    )
