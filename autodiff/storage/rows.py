"""Chained subscripts, as in `a[i][j]`."""

import math

from gradients.arrays import Array, Spec
from gradients.indexing import Key, index

from ..core.tracer import Tracer
from .views import LARGE, View, ViewStep, read_part, route, view_of


class Row(View):
    """`parent[i]`, which is not read until it is needed, so that `parent[i][j]` costs O(1)."""

    __slots__ = ("is_bypassed", "parent", "parent_shape")

    def __init__(self, parent: Tracer, step: ViewStep) -> None:
        super().__init__(*route(parent, step))
        self.parent, self.parent_shape = parent, parent.shape
        self.seen = self.is_bypassed = False

    @property
    def has_one_value(self) -> bool:
        return self.base.history is None and not self.is_bypassed

    def whole(self) -> Array:
        if self.parent.shape != self.parent_shape:
            return super().whole()
        return read_part(self.parent, self.steps[-1])


def row_of(x: Tracer, i: int) -> Tracer:
    """`x[i]` for an array with several axes."""
    shape, step = x.shape, ViewStep(index, {"key": (i,)})
    base = x if x.origin is None else x.origin.base
    is_cheap = base.history is None and math.prod(shape) < LARGE
    if is_cheap or base.owner is None or not base.owner.active or not -shape[0] <= i < shape[0]:
        return view_of(x, step)
    row: Tracer[None] = Tracer(None, Spec(shape[1:], x.dtype))
    row.origin = Row(x, step)
    return row


def around_row(x: Tracer, key: Key) -> tuple[Tracer, Key]:
    """The array and the key for the entries `x[key]`, without reading a row that `x` stands for."""
    while type(view := x.origin) is Row and view.seen is not view.base.history:
        if view.parent.shape != view.parent_shape:
            break
        view.is_bypassed = True
        x, key = view.parent, view.steps[-1].attrs["key"] + key
    return x, key
