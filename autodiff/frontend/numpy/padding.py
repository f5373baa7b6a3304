"""`numpy.pad`, in all its modes: one axis after another, each by joining slabs to the array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradients import shapes
from gradients.arrays import Array
from gradients.scans import part

from ..dispatch import operands
from ..dispatch.functions import implements, independent
from .building_blocks import beside, on_host, ordered_as, resized, stretched
from .creating import linspace
from .rearranging import flip, moveaxis
from .reducing import typed

STATISTICS: dict[str, Callable[..., Array]] = {
    "maximum": np.max,
    "minimum": np.min,
    "mean": np.mean,
    "median": np.median,
}
# The keyword that each mode takes, and its default.
OPTIONS: dict[str, tuple[str | None, Any]] = {
    "constant": ("constant_values", 0),
    "linear_ramp": ("end_values", 0),
    **dict.fromkeys(("empty", "edge", "wrap"), (None, 0)),
    **dict.fromkeys(("reflect", "symmetric"), ("reflect_type", "even")),
    **dict.fromkeys(STATISTICS, ("stat_length", None)),
}


def _pairs(given: Any, ndim: int) -> list[Any]:
    """One (before, after) per axis."""
    if given is None or isinstance(given, str | int | float):
        return [(given, given)] * ndim
    return [tuple(pair) for pair in stretched(operands.array(given), (ndim, 2))]


def _widths(pad_width: Any, ndim: int) -> list[tuple[int, int]]:
    if type(pad_width) is int and pad_width >= 0:
        return [(pad_width, pad_width)] * ndim
    if isinstance(pad_width, dict):
        rows = [[0, 0]] * ndim
        for axis, width in pad_width.items():
            rows[axis] = list(np.broadcast_to(width, 2))
        pad_width = rows
    widths = on_host(pad_width)
    if widths.dtype.kind not in "iu":
        raise TypeError("`pad_width` must be of integral type.")
    if (widths < 0).any():
        raise ValueError("index can't contain negative values")
    return [tuple(pair) for pair in np.broadcast_to(widths, (ndim, 2)).tolist()]


def _end(a: Array, axis: int, length: int, after: bool) -> Array:
    return part(a, axis, -length, None) if after else part(a, axis, length)


def _mirrored(a: Array, axis: int, width: int, after: bool, skip: int, odd: bool) -> list[Array]:
    """Slabs that lead outwards. Each mirrors the last, less `skip` entries at the mirror."""
    slabs, block = [], _end(a, axis, width + skip, after)
    while width > 0:
        edge, block = _end(block, axis, 1, after) if odd else None, flip(block, axis)
        block = block if edge is None else 2 * edge - block
        new = block if not skip else _end(block, axis, block.shape[axis] - 1, after)
        slabs.append(new if new.shape[axis] <= width else _end(new, axis, width, not after))
        width -= new.shape[axis]
    return slabs


def _slabs(a: Array, axis: int, width: int, after: bool, mode: str, option: Any) -> list[Array]:
    """What goes before or after `a`, from the inside outwards."""
    length = a.shape[axis]
    if mode == "wrap":
        whole, rest = divmod(width, length)
        return [a] * whole + ([_end(a, axis, rest, not after)] if rest else [])
    if mode in ("reflect", "symmetric") and length > 1:
        return _mirrored(a, axis, width, after, int(mode == "reflect"), option == "odd")
    if mode == "linear_ramp":
        edge = _end(a, axis, 1, after).squeeze(axis)
        ramp = typed(linspace(option, edge, width, False, dtype=a.dtype, axis=axis), a.dtype)
        return [flip(ramp, axis) if after else ramp]
    if mode in ("constant", "empty"):
        fill = beside(option, a, a.dtype)
    elif mode in STATISTICS:
        if option is not None and option <= 0:
            raise ValueError("stat_length must be positive")
        near = a if option is None else _end(a, axis, int(option), after)
        fill = STATISTICS[mode](near, axis, keepdims=True)
        fill = typed(fill if a.dtype.kind in "fc" else np.rint(fill), a.dtype)
    else:
        fill = _end(a, axis, 1, after)
    return [stretched(fill, resized(a.shape, axis, width))]


@implements(np.pad, aliases=True)  # a function as the mode may hold traced values
def pad(array: Any, pad_width: Any, mode: Any = "constant", **kwargs: Any) -> Array:
    a = given = operands.array(array)
    widths = _widths(pad_width, a.ndim)
    if callable(mode):
        return _pad_by_function(pad(a, widths), widths, mode, kwargs)
    if mode not in OPTIONS:
        raise ValueError(f"mode {mode!r} is not supported")
    keyword, default = OPTIONS[mode]
    if unknown := set(kwargs) - {keyword}:
        raise ValueError(f"unsupported keyword arguments for mode {mode!r}: {unknown}")
    options = _pairs(kwargs.get(keyword or "", default), a.ndim)
    for axis, (pair, option) in enumerate(zip(widths, options)):
        if not any(pair):
            continue
        if not a.shape[axis] and mode not in ("constant", "empty"):
            raise ValueError(f"can't extend empty axis {axis} in mode {mode!r}")
        before, after = (
            _slabs(a, axis, width, side, mode, value) if width else []
            for side, width, value in zip((False, True), pair, option)
        )
        a = shapes.concatenate(*reversed(before), a, *after, axis=axis)
    return independent(ordered_as(a, given))


def _pad_by_function(
    padded: Array, widths: list[tuple[int, int]], fill: Callable[..., None], kwargs: dict[str, Any]
) -> Array:
    for axis, pair in enumerate(widths):
        lines = moveaxis(padded, axis, -1)
        for place in np.ndindex(lines.shape[:-1]):
            fill(lines[(*place, ...)], pair, axis, kwargs)
    return padded
