"""Plain tables that are handed traced values: in their constructors, methods and assignments.

Each stand-in costs time whenever a trace opens, so they sit where pandas' public methods meet.
A table that takes a traced value becomes a traced table, in place, until the last trace closes.
"""

import collections.abc
import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core import trace
from ...core.tracer import is_batched, is_live
from ..dispatch.operands import array
from ..standins import intercept
from .columns import PLAIN, not_traced
from .indexing import getitem, setitem
from .members import update_in_place
from .numbering import moved
from .signatures import parameters
from .tables import Table, become, blocks_of, call_method, plain, substituted

Original = Callable[..., Any]
_LAZY = (collections.abc.Iterator, collections.abc.ValuesView, collections.deque)


def _is_needed(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Buffers of constants are not enough: pandas is given their plain arrays."""
    found: list[Any] = []
    substituted((args, kwargs), found.append, found.append)
    return any(isinstance(x, Table) or is_live(x) for x in found)


def _may_be_needed(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return any(isinstance(x, _LAZY) for x in (*args, *kwargs.values())) or _is_needed(args, kwargs)


def _listed(x: Any) -> Any:
    return list(x) if isinstance(x, _LAZY) else x


class _Adopted(threading.local):
    def __init__(self) -> None:
        self.tables: list[weakref.ref[Any]] = []


_adopted = _Adopted()


def _make_plain_again() -> None:
    while _adopted.tables and not trace.state.open:
        table = _adopted.tables.pop()()
        if isinstance(table, Table) and not any(is_batched(b.values) for b in blocks_of(table)):
            become(table, table.copy())


trace.listeners.append(_make_plain_again)


def _on_table(table: Any, action: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`action(table, ...)`, which may make it traced."""
    if type(table) not in PLAIN:
        raise not_traced(f"A {type(table).__name__}", "convert it to a Series or a DataFrame.")
    result = action(table, *args, **kwargs)
    if isinstance(table, Table):
        _adopted.tables.append(weakref.ref(table))
    return result


def _construct(original: Original, table: Any, /, *args: Any, **kwargs: Any) -> None:
    named = {**dict(zip(parameters(original)[1:], args)), **kwargs}
    given = {key: _listed(x) for key, x in named.items()}
    data = given.pop("data", None)
    given = plain(given, "A traced float as a label")
    if not _is_needed((data,), {}):
        return original(table, plain(data, ""), **given)
    if type(table) not in PLAIN:
        raise not_traced(f"A {type(table).__name__}", "use a Series or a DataFrame.")
    dtype = given.pop("dtype", None)
    made = moved("Making a table", lambda x: type(table)(x, **given), data)
    become(table, made if dtype is None else made.astype(dtype))


def _moving(original: Original, /, *args: Any, **kwargs: Any) -> Any:
    """A function whose first argument is data, and whose others are labels and options."""
    data, *rest = args or [kwargs.pop("objs" if "objs" in kwargs else "data")]
    rest, kwargs = plain((rest, kwargs), "A traced float as a label")
    return moved(f"`{original.__name__}`", lambda x: original(x, *rest, **kwargs), _listed(data))


def _method(name: str, _: Original, table: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _on_table(table, functools.partial(call_method, name), *args, **kwargs)


def _flexible(_: Original, table: Any, other: Any, op: Any, **options: Any) -> Any:
    return _method(op.__name__.strip("_"), _, table, other, **options)


def _by_indexer(action: Original, _: Original, indexer: Any, *args: Any) -> Any:
    if getattr(indexer, "axis", None) is not None:
        raise not_traced("An indexer with an axis", "give a key for each axis.")
    return _on_table(indexer.obj, action, *args, by=indexer.name)


def _merge(_: Original, left: Any, right: Any, *args: Any, **kwargs: Any) -> Any:
    return call_method("merge", left.to_frame() if left.ndim == 1 else left, right, *args, **kwargs)


def _missing(name: str, _: Original, obj: Any) -> Any:
    if isinstance(obj, Table):
        return getattr(obj, name)()
    return np.isnan(array(obj)) if name.startswith("is") else ~np.isnan(array(obj))


def _stand_in(name: str, replacement: Original) -> None:
    is_lazy = replacement in (_construct, _moving)
    intercept("pandas", name, replacement, when=_may_be_needed if is_lazy else _is_needed)


_GENERIC = "core.generic.NDFrame"
for _kind in ("Series", "DataFrame"):
    _stand_in(f"{_kind}.__init__", _construct)
    _stand_in(f"{_kind}._arith_method", _flexible)
    _stand_in(f"{_kind}.__getitem__", lambda _, table, key: _on_table(table, getitem, key))
    _stand_in(f"{_kind}.__setitem__", lambda _, table, *args: _on_table(table, setitem, *args))
for _name in ("Series._flex_method", "DataFrame._flex_arith_method", "DataFrame._flex_cmp_method"):
    _stand_in(_name, _flexible)
for _name in (
    *(f"{_GENERIC}.{name}" for name in ("where", "mask", "clip", "fillna", "ewm", "align")),
    *(f"{_GENERIC}.{name}" for name in ("shift", "reindex", "replace")),
    *(f"Series.{name}" for name in ("dot", "cov", "corr", "map")),
    *(f"DataFrame.{name}" for name in ("dot", "insert", "join", "merge")),
):
    _stand_in(_name, functools.partial(_method, _name.rpartition(".")[2]))
_stand_in(f"{_GENERIC}._inplace_method", lambda _, x, *args: _on_table(x, update_in_place, *args))
_stand_in("core.indexing._LocationIndexer.__getitem__", functools.partial(_by_indexer, getitem))
for _name in ("_LocationIndexer", "_ScalarAccessIndexer"):
    _stand_in(f"core.indexing.{_name}.__setitem__", functools.partial(_by_indexer, setitem))
_stand_in("DataFrame.from_records", _moving)
_stand_in("concat", _moving)
_stand_in("merge", _merge)
for _name in ("isna", "isnull", "notna", "notnull"):
    _stand_in(_name, functools.partial(_missing, _name))
