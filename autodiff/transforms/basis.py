"""The matrix of a linear map between lists of arrays, found by applying it to unit vectors."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradients.arrays import Array, is_complex, namespace
from gradients.batching import with_batch

from ..core.tracer import Tracer, live
from ..core.values import as_array
from .batching import BatchTrace

LinearMap = Callable[[list[Array]], list[Array]]


def real_size(arrays: Sequence[Array]) -> int:
    """How many real numbers these arrays hold."""
    return sum(math.prod(x.shape) * (1 + is_complex(x)) for x in arrays)


def _edges(arrays: Sequence[Array]) -> list[int]:
    return list(itertools.accumulate((real_size([x]) for x in arrays), initial=0))


def _units(arrays: Sequence[Array], start: int, stop: int) -> list[Array]:
    """Unit vectors `start` to `stop`, along axis 0. A complex array takes 1s, and then 1js."""
    found = []
    for x, edge in zip(arrays, _edges(arrays)):
        size, eye = math.prod(x.shape), namespace(x).eye
        units = eye(stop - start, size, start - edge, x.dtype)
        if is_complex(x):
            units += 1j * eye(stop - start, size, start - edge - size, x.dtype)
        found.append(units.reshape(stop - start, *x.shape))
    return found


def _images(apply: LinearMap, arrays: Sequence[Array], start: int, stop: int) -> list[Array]:
    units = _units(arrays, start, stop)
    if stop - start == 1:
        return [with_batch(as_array(y), False, 1) for y in apply([u[0] for u in units])]
    with BatchTrace(stop - start) as trace:
        return [trace.unwrap(y) for y in apply([Tracer(trace, u) for u in units])]


def images(apply: LinearMap, arrays: Sequence[Array], at_once: int) -> list[Array]:
    """The results of `apply` on every unit vector of `arrays`, stacked on axis 0."""
    count = real_size(arrays)
    starts = range(0, max(count, 1), at_once)
    parts = [_images(apply, arrays, start, min(start + at_once, count)) for start in starts]
    return parts[0] if len(parts) == 1 else [np.concatenate(column) for column in zip(*parts)]


def blocks(stacked: Array, arrays: Sequence[Array]) -> list[Any]:
    """One result's `images`, cut into a block of shape `x.shape + result.shape` for each `x`.

    A complex entry's two images make `by_real + 1j * by_imag`. If the result is complex too, the
    map is taken to be holomorphic, so that the first image says it all.
    """
    found = []
    for x, edge in zip(arrays, _edges(arrays)):
        size = math.prod(x.shape)
        block = stacked[edge : edge + size]
        if is_complex(x) and not is_complex(stacked):
            block = block + 1j * stacked[edge + size : edge + 2 * size]
        found.append(live(block.reshape((*x.shape, *stacked.shape[1:]))))
    return found
