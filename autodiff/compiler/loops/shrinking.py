"""A variable whose array changes its length from turn to turn, as in `v = v[1:] + v[:-1]`."""

from collections.abc import Callable, Sequence
from types import CellType
from typing import Any

import numpy as np

from ...core.tracer import Tracer
from ...graph.control import ENDLESS
from . import regions
from .assumptions import assumed
from .body import BodyTrace
from .lists import locked
from .snapshots import contents
from .stretches import Axis, Stretch, axes_of, entry, frozen, padded

_USUAL_TURNS = 2**12


class _Reshaped(BaseException):
    def __init__(self, cell: CellType, bounds: Sequence[int]) -> None:
        self.cell, self.bounds = cell, bounds


def _is_array(x: Any) -> bool:
    return isinstance(x, Stretch | Tracer | np.ndarray) and x.ndim > 0


def _carried(trace: BodyTrace, x: Any, bounds: Sequence[int]) -> Stretch:
    """In the one form that a loop can carry. It is a copy, so nothing may write to either."""
    source = x
    while type(source) is Stretch:
        source = source.source
    locked(source)
    axes = [Axis(axis.length, bound) for axis, bound in zip(axes_of(x), bounds)]
    x = frozen(trace, x)
    array = padded(Stretch(trace, axes, None, lambda place: entry(x, place)))
    return Stretch(trace, axes, locked(array), tuple)


def loop(
    trace: BodyTrace,
    count: Any,
    turn: Callable[[Any], Any],
    dead: Sequence[CellType],
    assigned: Sequence[CellType],
) -> None:
    """Like `regions.loop`, where some of the `assigned` variables may be of that kind."""
    firsts = [(x, axes_of(y)) for x in assigned if _is_array(y := contents(x).get(0))]
    firsts = [(x, axes) for x, axes in firsts if not any(x is y for y in dead)]
    bounds: dict[int, Sequence[int]] = {}
    turns = count if type(count) is int and count < ENDLESS else _USUAL_TURNS

    def whole_turn(i: Any) -> Any:
        goes_on = regions.region(trace, lambda: turn(i), dead)
        for cell, axes in firsts:
            x: Any = contents(cell).get(0)
            if not _is_array(x) or x.ndim != len(axes):
                continue
            if id(cell) in bounds:
                cell.cell_contents = _carried(trace, x, bounds[id(cell)])
            elif type(x) is Stretch or x.shape != tuple(axis.bound for axis in axes):
                gains = [b.bound - a.bound for a, b in zip(axes, axes_of(x))]
                room = [assumed().size(n * turns, factor=4) if n > 0 else 0 for n in gains]
                raise _Reshaped(cell, [a.bound + n for a, n in zip(axes, room)])
        return goes_on

    while True:
        try:
            return regions.loop(trace, count, whole_turn if firsts else turn, dead)
        except _Reshaped as need:
            bounds[id(need.cell)] = need.bounds
            need.cell.cell_contents = _carried(trace, need.cell.cell_contents, need.bounds)


def as_arrays(cells: Sequence[CellType]) -> None:
    """After the outermost loop, where lengths must be plain numbers."""
    for cell in cells:
        if type(x := contents(cell).get(0)) is Stretch and x.locate is tuple:
            cell.cell_contents = locked(np.copy(x.source[tuple(slice(int(n)) for n in x.shape)]))
