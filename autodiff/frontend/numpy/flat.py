"""The entries of an array by their flat numbers, and `.flat`."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import optree

from gradients.arrays import Array, namespace

from ..dispatch.operands import array
from ..standins import intercept
from .building_blocks import beside, flattened
from .joining import cycled


def subscript_of(places: Array, a: Array) -> tuple[Array, ...]:
    """The subscript of the entries of `a` that have the flat numbers `places`."""
    if a.ndim == 1:
        return (places,)
    subscript = []
    for length in a.shape[:0:-1]:
        places, place = places // length, places % length
        subscript.append(place)
    return (places, *reversed(subscript))  # out of range on the first axis, if it was at all


def write_flat(a: Array, places: Array, values: Any) -> None:
    values = beside(values, a)
    if values.size and places.size:
        a = a if a.shape else a[None]
        filling = values.reshape(()) if values.size == 1 else cycled(values, places.size)
        a[subscript_of(flattened(places), a)] = filling


class FlatIterator:
    """`x.flat`: the entries in C order, to read, write or iterate over."""

    def __init__(self, base: Array) -> None:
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
        return base[subscript_of(key if type(key) is int else self._places(key), base)]

    def __setitem__(self, key: Any, values: Any) -> None:
        if type(key) is int and self.base.shape and not array(values).shape:
            self.base[subscript_of(key, self.base)] = values  # as cheap as any single entry
        else:
            write_flat(self.base, self._places(key), values)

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
    def coords(self) -> tuple[Array, ...]:
        return subscript_of(self.index, self.base)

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


def _new_enumerator(init: Callable[..., None], self: Any, arr: Any) -> None:
    self.iter = array(arr).flat


intercept("numpy", "ndenumerate.__init__", _new_enumerator)
