"""Buffers of constants that a trace left in caches and attributes become real arrays again."""

import itertools
import operator
import weakref
from collections.abc import Callable
from typing import Any

from ... import storage
from ...core.threads import state
from ...core.trace import Trace
from ...core.tracer import Tracer
from ...cpython.caches import CACHE_TYPE, keys_and_results, result_table
from .reach import MOST_ITEMS, Reach, contents


def make_plain(trace: Trace, search: Callable[[], Reach]) -> None:
    if not state.made_buffers:
        return
    reach = search()
    for namespace, names in reach.globals:
        _replace(trace, namespace, [(name, namespace.get(name)) for name in names])
    for cell in reach.cells:
        if (plain := _plain(trace, x := contents(cell))) is not x:
            cell.cell_contents = plain
    for holder in (*reach.attributes, *reach.containers):
        if type(holder) is not CACHE_TYPE:
            items = holder.items() if isinstance(holder, dict) else enumerate(holder)
            _replace(trace, holder, list(itertools.islice(items, MOST_ITEMS)))
        elif (table := result_table(holder)) is not None:
            _replace(trace, table, list(itertools.islice(reversed(table.items()), MOST_ITEMS)))
        elif any(_plain(trace, x) is not x for x in keys_and_results(holder)[1]):
            holder.cache_clear()
    state.made_buffers = False


def _replace(trace: Trace, holder: Any, items: list[tuple[Any, Any]]) -> None:
    for key, x in items:
        if (plain := _plain(trace, x)) is not x:
            holder[key] = plain


def _plain(trace: Trace, x: Any) -> Any:
    if type(x) is Tracer and x.shape and (x if x.origin is None else x.origin.base).owner is None:
        x = storage.layout(x)
        trace.leftovers += (weakref.ref(x),)
    elif issubclass(type(x), tuple) and len(x) <= MOST_ITEMS:
        items = [_plain(trace, item) for item in x]
        if any(map(operator.is_not, items, x)):
            return tuple.__new__(type(x), items)
    return x
