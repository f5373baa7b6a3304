"""NumPy's functions that call a user's function, which may hold traced values of its own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gradients.arrays import Array

from ..dispatch.functions import implements, independent
from ..dispatch.operands import array
from .building_blocks import as_shape, beside, shaped
from .joining import stack
from .rearranging import expand_dims, moveaxis


@implements(np.apply_along_axis, aliases=True)
def apply_along_axis(
    func1d: Callable[..., Any], axis: int, arr: Any, *args: Any, **kwargs: Any
) -> Array:
    lines = moveaxis(arr, axis, -1)
    axis, outer = normalize_axis_index(axis, lines.ndim), lines.shape[:-1]
    if 0 in outer:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    results = [
        independent(beside(func1d(lines[(*place, ...)], *args, **kwargs), lines).copy())
        for place in np.ndindex(outer)
    ]
    first = results[0]
    table = shaped(stack(results, dtype=first.dtype, casting="unsafe"), outer + first.shape)
    added = range(first.ndim)
    return independent(moveaxis(table, [len(outer) + i for i in added], [axis + i for i in added]))


@implements(np.apply_over_axes, aliases=True)
def apply_over_axes(func: Callable[..., Any], a: Any, axes: Any) -> Array:
    a = array(a)
    for axis in (normalize_axis_index(axis, a.ndim) for axis in as_shape(axes)):
        result = func(a, axis)
        if result.ndim not in (a.ndim, a.ndim - 1):
            raise ValueError("function is not returning an array of the correct shape")
        a = result if result.ndim == a.ndim else expand_dims(result, axis)
    return a
