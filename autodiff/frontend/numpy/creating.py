"""NumPy's functions that make arrays after the pattern of others: buffers, ranges and grids."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from gradients import shapes
from gradients.arrays import Array, namespace

from ..dispatch.functions import implements, independent
from ..dispatch.operands import array, operand, recordable
from .building_blocks import along, as_shape, beside, layout, reject, stretched
from .joining import concatenate
from .rearranging import broadcast_arrays, moveaxis, reshape
from .reducing import typed


def _require_host(device: Any) -> None:
    if device not in (None, "cpu"):
        raise ValueError(f'Device not understood. Only "cpu" is allowed, but received: {device}')


def _like(maker: str) -> Callable[..., Array]:
    def make(
        a: Any,
        dtype: Any = None,
        order: str = "K",
        subok: bool = True,
        shape: Any = None,
        *,
        device: Any = None,
    ) -> Array:
        _require_host(device)
        pattern, shape = layout(array(a)), None if shape is None else as_shape(shape)
        return recordable(getattr(namespace(pattern), maker)(pattern, dtype, order, shape=shape))

    return make


# An empty array holds zeros too, so that what is never written is the same on every run.
zeros_like = implements(np.zeros_like, np.empty_like, aliases=True, differentiable=False)(
    _like("zeros_like")
)
ones_like = implements(np.ones_like, aliases=True, differentiable=False)(_like("ones_like"))


@implements(np.full_like, aliases=True)
def full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
    *,
    device: Any = None,
) -> Array:
    result = zeros_like(a, dtype, order, subok, shape, device=device)
    result[...] = fill_value
    return result


def _float_type(*bounds: Any) -> np.dtype:
    return np.result_type(*map(operand, bounds), 1.0)


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    *,
    device: Any = None,
) -> Any:
    _require_host(device)
    num, kind = operator.index(num), _float_type(start, stop)
    if num < 0:
        raise ValueError(f"Number of samples, {num}, must be non-negative.")
    start, stop = beside(start, stop, kind), beside(stop, start, kind)
    intervals = num - 1 if endpoint else num
    step = (stop - start) / max(intervals, 1)
    has_end = endpoint and num > 1
    counts = namespace(step).arange(num - has_end, dtype=kind)
    points = along(counts, 0, step.ndim + 1) * step + start
    if has_end:
        points = concatenate([points, stretched(stop, (1, *step.shape))])
    points = moveaxis(points, 0, axis) if axis else points
    if dtype is not None:
        points = typed(np.floor(points) if np.dtype(dtype).kind in "iu" else points, dtype)
    return (points, step if intervals > 0 else np.nan) if retstep else points


@implements(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    base = operand(base)
    if np.ndim(base):
        start, stop, base = broadcast_arrays(start, stop, base)
        base = np.expand_dims(base, axis)
    return typed(np.power(base, linspace(start, stop, num, endpoint, axis=axis)), dtype)


@implements(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0
) -> Array:
    start, stop = beside(start, stop), beside(stop, start)
    kind = np.result_type(start.dtype, stop.dtype, dtype or float)
    start, stop = typed(start, kind), typed(stop, kind)
    reject((start == 0) | (stop == 0), "Geometric sequence cannot include zero")
    ratio = stop / start
    fractions = namespace(ratio).linspace(0, 1, num, endpoint, dtype=np.finfo(kind).dtype)
    points = start * ratio ** along(fractions, 0, ratio.ndim + 1)
    if endpoint and num > 1:
        points = concatenate([points[:-1], stretched(stop, (1, *ratio.shape))])
    return typed(moveaxis(points, 0, axis) if axis else points, dtype)


@implements(np.meshgrid, aliases=True)
def meshgrid(
    *xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError("Valid values for `indexing` are 'xy' and 'ij'.")
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    grids = tuple(
        reshape(x, [-1 if i == axis else 1 for i in range(len(xi))]) for x, axis in zip(xi, axes)
    )
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(independent(shapes.copy(x, order="C")) for x in grids) if copy else grids
