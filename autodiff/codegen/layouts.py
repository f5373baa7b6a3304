"""Arithmetic on strides, which are counted in entries and are 0 along an axis of length 1."""

import functools
from typing import Any, NamedTuple

from gradients.arrays import Shape


class Layout(NamedTuple):
    """Where the entries of a view lie in a C-ordered base."""

    offset: int
    strides: Shape


# Per axis of a base: the view's axis that moves along it (or None), the step, and the start.
AxisMap = tuple[tuple[int | None, int, int], ...]


@functools.lru_cache(4096)
def dense(shape: Shape) -> Layout:
    strides, step = [], 1
    for n in reversed(shape):
        strides.append(step if n != 1 else 0)
        step *= n
    return Layout(0, tuple(reversed(strides)))


def squeezed(shape: Shape) -> Shape:
    return shape if 1 not in shape else tuple(n for n in shape if n != 1)


def subscripted(shape: Shape, layout: Layout, key: tuple[Any, ...]) -> tuple[Shape, Layout]:
    """The view that a key of slices, integers, None and Ellipsis selects."""
    spanned = len(shape) - sum(entry is not None and entry is not Ellipsis for entry in key)
    place = key.index(Ellipsis) if Ellipsis in key else len(key)
    axes, offset, found = zip(shape, layout.strides), layout.offset, []
    for entry in (*key[:place], *(slice(None),) * spanned, *key[place + 1 :]):
        if entry is None:
            found.append((1, 0))
            continue
        n, stride = next(axes)
        chosen = range(n)[entry]
        if isinstance(chosen, range):
            offset += chosen.start * stride
            found.append((len(chosen), chosen.step * stride if len(chosen) != 1 else 0))
        else:
            offset += chosen * stride
    return tuple(n for n, _ in found), Layout(offset, tuple(stride for _, stride in found))


def reshaped(shape: Shape, strides: Shape, new_shape: Shape) -> Shape | None:
    """Strides that give the same entries `new_shape`, if there are any."""
    old = [(n, stride) for n, stride in zip(shape, strides) if n != 1]
    found, left, step = [], 1, 0  # a run of `left` entries, `step` apart, is yet to be dealt out
    for n in reversed(new_shape):
        while left % n:
            length, stride = old.pop()
            if left > 1 and stride != step * left:
                return None
            step, left = (stride if left == 1 else step), left * length
        found.append(step if n != 1 else 0)
        step, left = step * n, left // n
    return tuple(reversed(found))


def axis_map(shape: Shape, layout: Layout, base_shape: Shape) -> AxisMap | None:
    """The view as a map of indices, unless it merges or splits the axes of its base."""
    found: list[tuple[int | None, int, int]] = []
    offset = layout.offset
    moving = {axis: stride for axis, stride in enumerate(layout.strides) if stride}
    for n, unit in zip(base_shape, dense(base_shape).strides):
        start, offset = divmod(offset, unit) if unit else (0, offset)
        axes = [axis for axis, stride in moving.items() if unit and abs(stride) >= unit]
        if not axes:
            found.append((None, 0, start))
            continue
        step, rest = divmod(moving.pop(axes[0]), unit)
        if len(axes) > 1 or rest or not 0 <= start + step * (shape[axes[0]] - 1) < n:
            return None
        found.append((axes[0], step, start))
    return tuple(found)
