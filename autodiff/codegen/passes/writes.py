"""Writes to a slice: fused where they cover most of an array, and otherwise done in place."""

import collections
from collections.abc import Sequence
from typing import Any

from .. import layouts
from ..layouts import Layout, dense
from ..values import KERNEL_DTYPES, Builder, Value, copy_call

_MOST_PARTS = 16
Box = tuple[range, ...]


class SliceWriter:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        # Arrays of zeros to which disjoint boxes have been added.
        self._parts: dict[Value, list[tuple[Box, Value, Layout]]] = {}

    def write(self, x: Value, part: Value, key: tuple[Any, ...], adds: bool) -> Value:
        """`x` after `x[key] = part`, or after `x[key] += part`."""
        b = self.builder
        shape, layout = layouts.subscripted(x.shape, dense(x.shape), key)
        if 0 in shape:
            return x
        part = b.fit(part, shape, x.dtype)
        plus = "bitwise_or" if x.dtype.kind == "b" else "add"
        box = _box(x, part, layout) if part.size * _MOST_PARTS >= x.size else None
        if box is not None and part.size == x.size:
            part = b.reshape(part, x.shape)
            return b.map(plus, x, part) if adds else part
        earlier = [] if x.uniform() == 0 else self._parts.get(x)
        parts = None
        if adds and box and earlier is not None and all(_apart(box, p[0]) for p in earlier):
            parts = [*earlier, (box, b.map(plus, b.number(0, x.dtype), part), layout)]
            if sum(p[1].size for p in parts) == x.size:
                return b.join(x.shape, [p[1:] for p in parts])
        if box is not None and 2 * part.size > x.size:
            inner, starts = b.reshape(part, tuple(map(len, box))), tuple(r.start for r in box)
            outer = b.broadcast(b.number(-0.0, x.dtype), x.shape) if adds else x
            result = b.add("pad", (outer, inner), starts, x.shape, x.dtype)
            result = b.map(plus, x, result) if adds else result
        else:
            part = b.map(plus, b.subscript(x, key), part) if adds else part
            result = b.add("write", (x, part), layout, x.shape, x.dtype)
        if parts is not None:
            self._parts[result] = parts
        return result


def _box(x: Value, part: Value, layout: Layout) -> Box | None:
    """The part's range on each axis of `x`, if it has no gaps and runs forwards."""
    axes = layouts.axis_map(part.shape, layout, x.shape)
    if axes is None or any(step not in (0, 1) for _, step, _ in axes):
        return None
    return tuple(range(at, at + (1 if axis is None else part.shape[axis])) for axis, _, at in axes)


def _apart(a: Box, b: Box) -> bool:
    return any(r.stop <= s.start or s.stop <= r.start for r, s in zip(a, b))


def give_writes_their_memory(
    values: Sequence[Value], outputs: Sequence[Value], generates: bool
) -> list[Value]:
    """Add the copies after which each write may destroy its first argument."""
    position = {value: i for i, value in enumerate(values)}
    last_use: dict[Value, float] = {}
    views = collections.defaultdict(list)
    for i, value in enumerate(values):
        if value.kind == "view":
            views[value.base].append(value)
            continue
        for place, arg in enumerate(value.args):
            last_use[arg] = i - 0.5 if place == 0 and value.overwrites else i
    last_use.update(dict.fromkeys(outputs, len(values)))

    def copy(x: Value, by_kernel: bool) -> Value:
        return Value("map", (x,), "copy", x.shape, x.dtype) if by_kernel else copy_call(x)

    before: dict[int, list[Value]] = collections.defaultdict(list)
    moved = set()
    for i, write in enumerate(values):
        if not write.overwrites:
            continue
        x = write.args[0]
        late = [view for view in views[x] if view.kind == "view" and last_use[view] >= i]
        is_shared = x.kind in ("view", "input", "constant", "number") or last_use[x] >= i
        if is_shared or sum(view.size for view in late) > x.size:
            before[i].append(copy(x, write.kind != "call"))
            write.args = (before[i][-1], *write.args[1:])
            continue
        for view in late:  # it becomes a copy of itself, taken before the write
            source = Value("view", view.args, view.attr, view.shape, view.dtype)
            taken = copy(source, generates and x.dtype in KERNEL_DTYPES)
            view.kind, view.args, view.attr = taken.kind, taken.args, taken.attr
            before[min(position[view], i)] += (source, view)
            moved.add(view)
    ordered: list[Value] = []
    for i, value in enumerate(values):
        ordered += before.get(i, ())
        if value not in moved:
            ordered.append(value)
    return ordered
