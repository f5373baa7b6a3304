"""Reading and writing by label and by position."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from .columns import IS_PANDAS_2, PLAIN, quietly
from .numbering import moved
from .tables import (
    PROPERTIES,
    Table,
    become,
    blank,
    blocks_of,
    like,
    method,
    numbers,
    plain,
)


def _plain_key(table: Any, key: Any) -> Any:
    if type(key) is tuple:
        return tuple(_plain_key(table, entry) for entry in key)
    return plain(key(table) if callable(key) else key, "A traced float as a label")


def _accessor(x: Any, name: str | None) -> Any:
    return x if name is None else getattr(x, name)


def getitem(table: Any, key: Any, by: str | None = None) -> Any:
    """`table[key]`, or the same `by` one of `loc`, `iloc`, `at` and `iat`."""
    if by is None and table.ndim == 2 and type(key) in (str, int):
        return _column(table, key)
    if by in ("iloc", "iat") and table.ndim == 1 and type(key) is int:
        return numbers(table)[key]
    key = key(table) if callable(key) else key
    if by is None and getattr(key, "ndim", 1) == 2 and isinstance(key, PLAIN):
        return table.where(key)
    key = _plain_key(table, key)
    return moved("Indexing", lambda x: _accessor(x, by)[key], table)


def _column(table: Any, key: Hashable) -> Any:
    found = quietly(blank(table).__getitem__, key)
    position = table.columns.get_loc(key)
    if type(position) is not int or found.ndim != 1:
        return moved("Indexing", lambda x: x[key], table)
    for at, values in blocks_of(table):
        if position in at:
            return like(found, values[:, int(np.flatnonzero(at == position)[0])])
    return found


def edited(table: Any, what: str, edit: Callable[..., Any], *values: Any) -> None:
    """Let `edit(table, *values)` change the table in place."""

    def on_copy(x: Any, *others: Any) -> Any:
        x = x.copy(deep=IS_PANDAS_2)  # `groupby` knows a column as its key by shared memory
        edit(x, *others)
        return x

    become(table, moved(what, on_copy, table, *values))


def setitem(table: Any, key: Any, value: Any, by: str | None = None) -> None:
    key = _plain_key(table, key)
    edited(table, "Assignment", lambda x, new: _accessor(x, by).__setitem__(key, new), value)


def delitem(table: Any, key: Hashable) -> None:
    edited(table, "`del`", lambda x: x.__delitem__(key))


class Indexer:
    def __init__(self, by: str, table: Table) -> None:
        self._by, self._table = by, table

    def __getitem__(self, key: Any) -> Any:
        return getitem(self._table, key, self._by)

    def __setitem__(self, key: Any, value: Any) -> None:
        setitem(self._table, key, value, self._by)


for _name in ("loc", "iloc", "at", "iat"):
    PROPERTIES[_name] = functools.partial(Indexer, _name)


@method()
def get(table: Any, key: Any, default: Any = None) -> Any:
    try:
        return table[key]
    except (KeyError, IndexError):
        return default


@method()
def pop(table: Any, item: Hashable) -> Any:
    found = table[item]
    delitem(table, item)
    return found


@method()
def insert(table: Any, loc: int, column: Hashable, value: Any, **options: Any) -> None:
    edited(table, "`insert`", lambda x, new: x.insert(loc, column, new, **options), value)


@method()
def assign(table: Any, /, **columns: Any) -> Any:
    result = table.copy(deep=IS_PANDAS_2)
    for name, value in columns.items():
        setitem(result, name, value(result) if callable(value) else value)
    return result
