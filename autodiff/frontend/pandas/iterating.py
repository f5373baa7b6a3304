"""The methods that go through a table's entries, rows or columns in Python."""

import collections
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .columns import dtypes_of, not_traced, numeric_dtype
from .numbering import moved
from .reductions import axis_number
from .tables import blank, is_table, method, numbers, plain


def iterate(table: Any) -> Iterator[Any]:
    return iter(numbers(table) if table.ndim == 1 else table.columns)


method("tolist", "to_list")(list)


@method()
def item(table: Any) -> Any:
    blank(table).item()  # for its error
    return numbers(table)[0]


@method()
def items(table: Any) -> Iterator[tuple[Any, Any]]:
    if table.ndim == 1:
        return zip(table.index, table)
    return ((label, table.iloc[:, i]) for i, label in enumerate(table.columns))


class _MixedRow:
    """A row in which traced numbers stand beside other things. Its entries can be read."""

    def __init__(self, table: Any, position: int) -> None:
        self._table, self._position, self.name = table, position, table.index[position]

    def __getitem__(self, key: Any) -> Any:
        return self._table[key].iloc[self._position]

    def __iter__(self) -> Iterator[Any]:
        return (column.iloc[self._position] for _, column in self._table.items())

    def __getattr__(self, name: str) -> Any:
        if hasattr(pd.Series, name) and not name.startswith("__"):
            raise not_traced(f"`{name}` of a row of mixed types", "select numeric columns first.")
        if name.startswith("_") or name not in self._table:
            raise AttributeError(f"'Series' object has no attribute {name!r}")
        return self[name]


@method()
def iterrows(table: Any) -> Iterator[tuple[Any, Any]]:
    if all(numeric_dtype(d) is not None for d in dtypes_of(blank(table))):
        return ((label, table.iloc[i]) for i, label in enumerate(table.index))
    return ((label, _MixedRow(table, i)) for i, label in enumerate(table.index))


@method()
def itertuples(table: Any, index: bool = True, name: str | None = "Pandas") -> Iterator[Any]:
    pairs = [*([("Index", table.index)] if index else []), *table.items()]
    rows = zip(*(column for _, column in pairs))
    if name is None:
        return rows
    return map(collections.namedtuple(name, [k for k, _ in pairs], rename=True)._make, rows)  # type: ignore[attr-defined]


@method()
def to_dict(table: Any) -> dict[Any, Any]:
    return {key: x if table.ndim == 1 else x.to_dict() for key, x in table.items()}


@method("map")
def _map(table: Any, func: Any, na_action: str | None = None) -> Any:
    if not callable(func):
        keys = plain(table, "`map` from traced floats to other values")
        return moved("`map`", lambda values: keys.map(values, na_action), func)
    if table.ndim == 2:
        return table.apply(lambda column: column.map(func, na_action))
    make = functools.partial(pd.Series, index=table.index, name=table.name)
    return moved("`map`", make, [x if na_action and np.isnan(x) else func(x) for x in table])


@method()
def apply(table: Any, func: Any, axis: Any = 0, args: Any = (), **kwargs: Any) -> Any:
    if kwargs.keys() & {"raw", "result_type", "by_row", "engine"}:
        raise not_traced("`apply` with options", "leave them out, or loop over .items().")
    if not callable(func):
        return table.agg(func, axis)
    call = lambda x: func(x, *args, **kwargs)
    if isinstance(func, np.ufunc):
        return call(table)
    if table.ndim == 1:
        return table.map(call)
    across = axis_number(axis)
    results = {i: call(x) for i, (_, x) in enumerate(table.iterrows() if across else table.items())}
    labels = table.axes[1 - across]
    if all(map(is_table, results.values())):
        found = moved("`apply`", pd.DataFrame, results).set_axis(labels, axis=1)
        return found.T if across else found
    if any(np.ndim(blank(x)) for x in results.values()):
        raise not_traced("`apply` of a function that returns arrays", "return a Series from it.")
    return moved("`apply`", pd.Series, results).set_axis(labels)
