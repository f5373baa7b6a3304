"""The methods that only move entries, some of them by the order of their values."""

import functools
from typing import Any

import numpy as np
import pandas as pd

from gradients.arrays import Array

from .columns import ColumnBlock, Plain, filled, quietly
from .numbering import moved
from .signatures import by_name
from .tables import (
    METHODS,
    PROPERTIES,
    blank,
    blocks_of,
    is_table,
    method,
    numbers,
    plain,
    traced_positions,
)

_BY_LABELS = """
    copy head tail take drop filter truncate xs squeeze transpose to_frame repeat select_dtypes
    reindex reindex_like align shift sort_index reset_index set_axis rename rename_axis add_prefix
    add_suffix droplevel swaplevel reorder_levels unstack asfreq at_time between_time to_period
    to_timestamp tz_convert tz_localize infer_objects
"""
_BY_WHAT_IS_MISSING = """
    dropna ffill bfill stack combine_first first_valid_index last_valid_index
"""
# The parameters that name columns whose values decide where entries go.
_KEYS = {
    "set_index": ("keys",),
    "pivot": ("index", "columns"),
    "melt": (),
    "join": ("on",),
    "merge": ("on", "left_on", "right_on"),
}
_DATA = ("other", "right", "fill_value")


def with_plain_keys(table: Any, keys: Any, what: str) -> Any:
    """`table` with the real values in the columns that `keys` names."""
    if not is_table(table) or not blocks_of(table):
        return table
    listed = keys if isinstance(keys, list) else [keys]
    names = [key.key if isinstance(key, pd.Grouper) else key for key in listed]
    labels = [table.name] if table.ndim == 1 else table.columns[traced_positions(table)]
    for name in names:
        if pd.api.types.is_hashable(name) and name is not None and name in labels:
            if table.ndim == 1:
                return plain(table, what)
            table = table.copy()
            table[name] = plain(table[name], what)
    return table


def _rearranged(name: str, table: Any, /, *args: Any, **kwargs: Any) -> Any:
    what = f"A traced float as a key of `{name}`"
    given = by_name(blank(table), name, args, kwargs)
    data = {key: given.pop(key) for key in _DATA if key in given}
    given = plain(given, what)
    keys = [given.get(parameter) for parameter in _KEYS.get(name, ())]
    keys = [key for each in keys for key in (each if isinstance(each, list | tuple) else [each])]
    if name == "merge" and all(key is None for key in keys):
        is_by_index = given.get("left_index") or given.get("how") == "cross"
        keys = [] if is_by_index else list(table.columns.intersection(_names(data["right"])))
    table = with_plain_keys(table, keys, what)
    if name == "merge":
        data["right"] = with_plain_keys(data["right"], keys, what)
    move = lambda x, data: getattr(x, name)(**data, **given)
    return moved(f"`{name}`", move, table, data, shows_missing=name in _BY_WHAT_IS_MISSING.split())


def _names(table: Any) -> Any:
    return [table.name] if table.ndim == 1 else table.columns


for _name in (*_BY_LABELS.split(), *_BY_WHAT_IS_MISSING.split(), *_KEYS):
    METHODS[_name] = functools.partial(_rearranged, _name)
METHODS["transpose"] = lambda table, *_, **__: moved("`T`", lambda x: x.T, table)
PROPERTIES["T"] = METHODS["transpose"]


def _ranks(x: Array) -> np.ndarray:
    """Plain numbers in the same order, with the same ties and the same NaNs."""
    flat = x.reshape(-1)
    order = plain(np.argsort(flat, kind="stable"), "")
    ascending = flat[order]
    ranks = np.zeros(x.size)
    ranks[order[1:]] = np.cumsum(plain(ascending[1:] > ascending[:-1], ""))
    return np.where(plain(np.isnan(x), ""), np.nan, ranks.reshape(x.shape))


def _ordinal(table: Any, across: bool) -> Plain:
    """A plain table whose columns, or else rows, are ordered as those of `table` are."""
    blocks = (
        [ColumnBlock(np.arange(table.shape[1]), numbers(table))] if across else blocks_of(table)
    )
    return quietly(filled, blank(table), [ColumnBlock(at, _ranks(x)) for at, x in blocks], False)


def _by_order(name: str, table: Any, /, *args: Any, **kwargs: Any) -> Any:
    given = plain(by_name(blank(table), name, args, kwargs), f"A traced option of `{name}`")
    across = table.ndim == 2 and given.get("axis") in (1, "columns")
    return quietly(getattr(_ordinal(table, across), name), **given)


for _name in ("idxmax", "idxmin", "argmax", "argmin", "argsort", "rank", "nunique", "duplicated"):
    METHODS[_name] = functools.partial(_by_order, _name)
for _name in ("is_monotonic_increasing", "is_monotonic_decreasing", "is_unique"):
    PROPERTIES[_name] = functools.partial(lambda name, x: getattr(_ordinal(x, False), name), _name)


def _rows_by_order(name: str, table: Any, /, *args: Any, **kwargs: Any) -> Any:
    given = by_name(blank(table), name, args, kwargs)
    if given.get("key") is not None or given.get("axis") in (1, "columns"):
        return getattr(plain(table, f"`{name}` with `key` or across columns"), name)(**given)
    renumbers = given.pop("ignore_index", False)
    ordinal, rows = _ordinal(table, False), pd.RangeIndex(len(table))
    levels = map(ordinal.index.get_level_values, range(ordinal.index.nlevels))
    ordinal.index = pd.MultiIndex.from_arrays([*levels, rows])
    chosen = quietly(getattr(ordinal, name), **given).index.get_level_values(-1)
    result = table.take(chosen)
    return result.reset_index(drop=True) if renumbers else result


for _name in ("sort_values", "nlargest", "nsmallest", "drop_duplicates"):
    METHODS[_name] = functools.partial(_rows_by_order, _name)


@method()
def sample(table: Any, *args: Any, **kwargs: Any) -> Any:
    """Draws once, where two runs on placeholders and numbers would draw twice."""
    given = plain(by_name(blank(table), "sample", args, kwargs), "Sampling by traced weights")
    if given.get("axis") in (1, "columns") or isinstance(given.get("weights"), str):
        return plain(table, "`sample` of columns or by a column").sample(**given)
    renumbers = given.pop("ignore_index", False)
    result = table.take(pd.Series(np.arange(len(table)), table.index).sample(**given).to_numpy())
    return result.reset_index(drop=True) if renumbers else result
