"""`scipy.ndimage` between its samples: the compiled steps of `shift`, `zoom`, `rotate` and kin."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradients.arrays import Array
from gradients.indexing import ARRAY, index

from ..dispatch.assignment import store
from ..dispatch.operands import array, operand
from .calls import double, replaces, unsupported
from .ndimage import NDIMAGE, correlate1d

COMPILED = f"{NDIMAGE}._nd_image"
_MODES = (
    "nearest",
    "wrap",
    "reflect",
    "mirror",
    "constant",
    "grid-wrap",
    "grid-constant",
)  # by code
_REACH = 48  # entries, beyond which no prefilter has a weight above rounding


def _weights(t: Array, order: int) -> list[Array]:
    """Of the `order + 1` B-splines that are not zero at `t`, from 0 to 1, within a cell."""
    weights: list[Array] = [1.0]
    for n in range(1, order + 1):
        pairs = enumerate(itertools.pairwise([0.0, *weights, 0.0]))
        weights = [((t + (n - j)) * left + (j + 1 - t) * right) / n for j, (left, right) in pairs]
    return weights


@functools.cache
def _prefilter(order: int) -> np.ndarray:
    """The filter that undoes the sampling of a B-spline."""
    samples = np.trim_zeros(np.array(_weights(0.0 if order % 2 else 0.5, order)))
    centred = np.roll(np.pad(samples, (0, 8 * _REACH - len(samples))), -(len(samples) // 2))
    response = np.fft.irfft(1 / np.fft.rfft(centred))
    return np.concatenate([response[-_REACH:], response[: _REACH + 1]])


@replaces(COMPILED)
def spline_filter1d(input: Any, order: int, axis: int, output: Array, mode: int) -> None:
    ends = {"nearest": "reflect", "reflect": "reflect", "grid-wrap": "wrap"}.get(_MODES[mode])
    store(output, correlate1d(double(input), _prefilter(order), axis, None, ends or "mirror"))


def _folded(places: Array, n: int, mode: str) -> Array:
    """The entries of an axis of length `n` that stand at `places` once it is extended."""
    if mode == "reflect":
        return np.minimum(places % (2 * n), (-1 - places) % (2 * n))
    if mode in ("mirror", "constant", "wrap") and n > 1:
        return np.minimum(places % (2 * n - 2), -places % (2 * n - 2))
    return places % n if mode == "grid-wrap" else np.clip(places, 0, n - 1)


def _taps(position: Array, n: int, order: int, mode: str) -> list[tuple[Array, Array]]:
    """The places along one axis that count at `position`, with their weights."""
    if mode == "wrap" and n > 1:
        periods = np.where(position > n - 1, np.floor(position / (n - 1)), 0)
        periods = np.where(position < 0, -1 - np.floor(-position / (n - 1)), periods)
        position = position - (n - 1) * periods
    position = position if order % 2 else position + 0.5
    cell = np.floor(position)
    if order == 1:  # on the last entry the slope is that of the last interval, as on the first
        cell = cell - ((position == n - 1) & (mode == "constant"))
    first = cell.astype(np.intp) - order // 2
    return [(first + j, weight) for j, weight in enumerate(_weights(position - cell, order))]


def _sampled(x: Array, positions: Sequence[Array], order: int, mode: str, cval: Any) -> Array:
    x, cval = array(x), operand(cval)
    total: Array = 0
    sides = [_taps(at, n, order, mode) for at, n in zip(positions, x.shape, strict=True)]
    for corner in itertools.product(*sides):
        pairs = [(places, n) for (places, _), n in zip(corner, x.shape)]
        values = index(x, *(_folded(places, n, mode) for places, n in pairs), key=(ARRAY,) * x.ndim)
        for places, n in pairs if mode == "grid-constant" else ():
            values = np.where((places < 0) | (places >= n), cval, values)
        total = total + functools.reduce(operator.mul, (weight for _, weight in corner), values)
    for at, n in zip(positions, x.shape) if mode == "constant" else ():
        total = np.where((at < 0) | (at > n - 1), cval, total)
    return total


@replaces(COMPILED)
def geometric_transform(
    input: Array,
    mapping: Any,
    coordinates: Any,
    matrix: Any,
    offset: Any,
    output: Array,
    order: int,
    mode: int,
    cval: Any,
    padding: int,
    *extras: Any,
) -> None:
    if mapping is not None:
        fix = "compute the coordinates, and call map_coordinates."
        unsupported(f"{NDIMAGE}.geometric_transform", "a mapping function", fix)
    if coordinates is None:
        grid = np.indices(output.shape, float, sparse=True)
        rows = zip(double(matrix), double(offset))
        coordinates = [sum((a * at for a, at in zip(row, grid)), start) for row, start in rows]
    positions = [double(at) + padding for at in coordinates]
    store(output, _sampled(input, positions, order, _MODES[mode], cval))


@replaces(COMPILED)
def zoom_shift(
    input: Array,
    zoom: Any,
    shift: Any,
    output: Array,
    order: int,
    mode: int,
    cval: Any,
    padding: int,
    between_edges: bool,
) -> None:
    half, positions = 0.5 * bool(between_edges), []
    for axis, at in enumerate(np.indices(output.shape, float, sparse=True)):
        at = at if shift is None else at + shift[axis]
        positions.append((at if zoom is None else (at + half) * zoom[axis] - half) + padding)
    if math.prod(output.shape):
        store(output, _sampled(input, positions, order, _MODES[mode], cval))
