"""NumPy's functions that write, and `.flat`. All go through subscripts, which see every write."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import optree
from numpy.lib.array_utils import normalize_axis_index

from gradients import selection
from gradients.arrays import Array, dtype_of, namespace

from ..core.tracer import Tracer
from .composing import beside, flattened, gather, reject
from .functions import implements
from .gathering import grid_along, places_in
from .joining import cycled
from .operands import array, operand
from .reducing import mask_for


def _subscript(places: Array, a: Array) -> tuple[Array, ...]:
    """The subscript of the entries of `a` that have the flat numbers `places`."""
    if a.ndim == 1:
        return (places,)
    subscript = []
    for length in a.shape[:0:-1]:
        places, place = places // length, places % length
        subscript.append(place)
    return (places, *reversed(subscript))  # out of range on the first axis, if it was at all


def _write_flat(a: Array, places: Array, values: Any) -> None:
    values = beside(values, a)
    if values.size and places.size:
        a = a if a.shape else a[None]
        filling = values.reshape(()) if values.size == 1 else cycled(values, places.size)
        a[_subscript(flattened(places), a)] = filling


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
    _write_flat(a, places_in(ind, a.size, mode, a), v)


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
        arr[_subscript(array(indices), arr)] = values
    else:
        arr[grid_along(arr, array(indices), normalize_axis_index(axis, arr.ndim))] = values


@implements(np.fill_diagonal, aliases=True)
def fill_diagonal(a: Array, val: Any, wrap: bool = False) -> None:
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError("array must be 2-d, or have more dimensions that are all equal")
    step = sum(a.shape[-1] ** i for i in range(a.ndim))
    end = a.size if wrap or a.ndim > 2 else min(a.size, a.shape[1] ** 2)
    _write_flat(a, namespace(a).arange(0, end, step), val)


class FlatIterator:
    """`x.flat`: the entries in C order, to read, write or iterate over."""

    def __init__(self, base: Tracer) -> None:
        self.base, self.index = base, 0

    def _places(self, key: Any) -> Array:
        key = key[0] if isinstance(key, tuple) and len(key) == 1 else key
        key = slice(None) if key is Ellipsis else key
        if isinstance(key, slice):
            return namespace(self.base).arange(*key.indices(len(self)))
        places = beside(key, self.base)
        return np.flatnonzero(places) if places.dtype == np.bool_ else places

    def __getitem__(self, key: Any) -> Array:
        base = self.base if self.base.shape else self.base.reshape(1)
        return base[_subscript(key if type(key) is int else self._places(key), base)]

    def __setitem__(self, key: Any, values: Any) -> None:
        _write_flat(self.base, self._places(key), values)

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Array]:
        return self

    def __next__(self) -> Array:
        if self.index == len(self):
            raise StopIteration
        self.index += 1
        return self[self.index - 1]

    @property
    def coords(self) -> tuple[int, ...]:
        return _subscript(self.index, self.base)

    def copy(self) -> Array:
        return self.base.flatten()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.copy().__array__(dtype)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        args, kwargs = _unwrapped((args, kwargs))
        return function(*args, **kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return getattr(ufunc, method)(*_unwrapped(inputs), **kwargs)


def _unwrapped(tree: Any) -> Any:
    return optree.tree_map(lambda x: x.copy() if isinstance(x, FlatIterator) else x, tree)
