"""Finding places in arrays, without branches. A NaN counts as the largest, as in NumPy."""

import numpy as np

from gradients.ordering import argmax, argmin, search_sorted
from gradients.steps import cast_to_exact

from ...graph.nodes import Node
from ..layouts import Layout
from ..values import Value
from .terms import Term
from .tools import Lowerings, Tools


def _search_sorted(tools: Tools, node: Node, table: Value, values: Value) -> Value | None:
    b, dtype = tools.builder, np.result_type(table.dtype, values.dtype)
    if node.attrs["loops"] or table.base.kind == "number" or len(table.shape) != 1:
        return None
    table, x = b.cast(table, dtype), Term(b, b.cast(values, dtype))
    table = table if table.layout.strides == (1,) else b.copy(table)

    def is_past(place: Term, ahead: int) -> Term:
        where = Layout(table.layout.offset + ahead, (0,) * len(place.value.shape))
        entry = Term(b, b.add("gather", (table.base, place.value), where, place.value.shape, dtype))
        if node.attrs["side"] == "left":
            return ~(entry >= x) & entry.equals(entry)
        return (entry <= x) | ~x.equals(x)

    place, left = Term(b, b.number(0, node.dtype)), table.size
    while left > 1:
        half = left // 2
        place, left = is_past(place, half).select(place + half, place), left - half
    return b.broadcast((place + is_past(place, 0).cast(node.dtype)).value, node.shape)


def _first_extreme(tools: Tools, node: Node, values: Value) -> Value:
    b, reduce, axis = tools.builder, tools.reducer.reduce, node.attrs["axis"]
    x, n = Term(b, values), values.shape[axis]
    extreme = Term(b, reduce("maximum" if node.op is argmax else "minimum", values, [axis]))
    places = b.add("constant", (), np.arange(n, dtype=node.dtype), (n,), node.dtype, "places")
    places = b.reshape(places, (n, *(1,) * (len(values.shape) - axis - 1)))
    found = (x.equals(extreme) | ~x.equals(x)).select(Term(b, places), n)
    return b.reshape(reduce("minimum", found.value, [axis]), node.shape)


def _truncated(tools: Tools, node: Node, values: Value) -> Value:
    """What an integer makes of a NaN or of a number out of its range is up to the library."""
    x, limits = Term(tools.builder, values), np.iinfo(node.dtype)
    fits = (x > limits.min - 1.0) & (x < limits.max + 1.0)
    tools.checks.require(fits.value)
    return fits.select(x, 0).cast(node.dtype).value


ON_HOST: Lowerings = {search_sorted: _search_sorted, cast_to_exact: _truncated}
ANYWHERE: Lowerings = {argmax: _first_extreme, argmin: _first_extreme}
