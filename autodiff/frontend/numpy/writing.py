"""NumPy's functions that write. All go through subscripts, which see every write."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from gradients import selection
from gradients.arrays import Array, dtype_of, namespace

from ..dispatch.functions import implements
from ..dispatch.operands import array, operand
from .building_blocks import beside, flattened, gather, reject
from .flat import subscript_of, write_flat
from .gathering import grid_along, places_in
from .joining import cycled
from .reducing import mask_for


@implements(np.copyto, aliases=True)
def copyto(dst: Array, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    src = operand(src)
    given = dtype_of(src) if hasattr(src, "dtype") else np.result_type(dst.dtype, src)
    if not np.can_cast(given, dst.dtype, casting):
        raise TypeError(f"Cannot cast from {given} to {dst.dtype} according to {casting!r}")
    if where is not True:
        src = selection.where(mask_for(dst, where), beside(src, dst, dst.dtype), dst)
    dst[...] = src


@implements(np.put, aliases=True)
def put(a: Array, ind: Any, v: Any, mode: str = "raise") -> None:
    write_flat(a, places_in(ind, a.size, mode, a), v)


def _mask_of_size(mask: Any, a: Array) -> Array:
    mask = beside(mask, a, bool)
    if mask.size != a.size:
        raise ValueError("mask and data must be the same size")
    return mask.reshape(a.shape)


@implements(np.putmask, aliases=True)
def putmask(a: Array, mask: Any, values: Any) -> None:
    values = beside(values, a)
    if values.size:
        copyto(a, cycled(values, a.size).reshape(a.shape), "unsafe", _mask_of_size(mask, a))


@implements(np.place, aliases=True)
def place(arr: Array, mask: Any, vals: Any) -> None:
    mask, values = _mask_of_size(mask, arr), flattened(beside(vals, arr))
    if not values.size:
        reject(mask, "Cannot insert from an empty array!")
        return
    turns = (np.cumsum(mask) - 1) % values.size  # so that no shape depends on the mask
    copyto(arr, gather(values, turns).reshape(arr.shape), "unsafe", mask)


@implements(np.put_along_axis, aliases=True)
def put_along_axis(arr: Array, indices: Any, values: Any, axis: int | None) -> None:
    if axis is None:
        arr[subscript_of(array(indices), arr)] = values
    else:
        arr[grid_along(arr, array(indices), normalize_axis_index(axis, arr.ndim))] = values


@implements(np.fill_diagonal, aliases=True)
def fill_diagonal(a: Array, val: Any, wrap: bool = False) -> None:
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError("array must be 2-d, or have more dimensions that are all equal")
    step = sum(a.shape[-1] ** i for i in range(a.ndim))
    end = a.size if wrap or a.ndim > 2 else min(a.size, a.shape[1] ** 2)
    write_flat(a, namespace(a).arange(0, end, step), val)
