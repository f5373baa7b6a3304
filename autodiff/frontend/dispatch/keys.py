"""Turning the subscripts that users write into an op's key and index arrays."""

import operator
from typing import Any, NoReturn

import numpy as np

from gradients.arrays import Array, Shape
from gradients.indexing import ARRAY, Key

from ...core.tracer import Tracer, detached, is_live, live
from .operands import numbers_of

_BOUNDS = {int, type(None)}


def entry_key(subscript: Any, ndim: int) -> Key:
    """The key, if the subscript is one Python integer per axis. Otherwise it is empty."""
    if type(subscript) is int:
        return (subscript,) if ndim == 1 else ()
    if type(subscript) is not tuple or len(subscript) != ndim:
        return ()
    for entry in subscript:
        if type(entry) is not int:
            return ()
    return subscript


def view_key(subscript: Any) -> Key:
    """The key, if the subscript has a slice and otherwise only Python integers and None."""
    key = subscript if type(subscript) is tuple else (subscript,)
    has_slice = False
    for entry in key:
        if type(entry) is slice:
            has_slice = True
            if not _BOUNDS.issuperset((type(entry.start), type(entry.stop), type(entry.step))):
                return ()
        elif type(entry) not in _BOUNDS:
            return ()
    return key if has_slice else ()


def split_key(subscript: Any, shape: Shape) -> tuple[Key, tuple[Array, ...]]:
    entries = subscript if isinstance(subscript, tuple) else (subscript,)
    key: list[Any] = []
    indices: list[Array] = []
    for place, entry in enumerate(entries):
        if type(entry) is int or entry is None or entry is Ellipsis:
            key.append(entry)
        elif type(entry) is slice:
            key.append(_plain_slice(entry))
        elif isinstance(entry, np.integer):
            key.append(int(entry))
        else:
            x = _index_array(entry)
            if x.dtype != np.bool_:
                key.append(ARRAY)
                indices.append(detached(x) if isinstance(x, Tracer) else x)
            elif x.ndim == 0:
                key.append(None if x else _refuse_false(entries))
            else:
                _check_mask(x, entries, place, shape)
                key += [ARRAY] * x.ndim
                indices += np.nonzero(x)
    return tuple(key), tuple(indices)


def _refuse_false(entries: tuple[Any, ...]) -> NoReturn:
    raise IndexError(f"a scalar False among other subscripts is not supported: {entries}")


def _plain_slice(entry: slice) -> slice:
    bounds = (entry.start, entry.stop, entry.step)
    if all(bound is None or type(bound) is int for bound in bounds):
        return entry
    return slice(*(None if bound is None else _integer(bound) for bound in bounds))


def _integer(bound: Any) -> int:
    is_on_device = hasattr(bound, "__cuda_array_interface__")  # CuPy's arrays have no __index__
    return operator.index(bound.item() if is_on_device else bound)


def _index_array(entry: Any) -> Array:
    x = live(numbers_of(entry))
    if x.size == 0 and not is_live(x) and not hasattr(entry, "dtype"):
        return x.astype(np.intp)
    if x.dtype.kind not in "biu":
        raise IndexError("arrays used as indices must be of integer (or boolean) type")
    return x


def _axes_taken(entry: Any) -> int:
    if entry is None or entry is Ellipsis:
        return 0
    if isinstance(entry, slice):
        return 1
    x = _index_array(entry)
    return x.ndim if x.dtype == np.bool_ else 1


def _check_mask(mask: Array, entries: tuple[Any, ...], place: int, shape: Shape) -> None:
    if any(entry is Ellipsis for entry in entries[:place]):
        axis = len(shape) - sum(map(_axes_taken, entries[place:]))
    else:
        axis = sum(map(_axes_taken, entries[:place]))
    if mask.shape != shape[axis : axis + mask.ndim]:
        raise IndexError(
            f"boolean index of shape {mask.shape} did not match the indexed array of shape {shape}"
        )


def is_mask(subscript: Any) -> bool:
    return isinstance(subscript, bool) or getattr(subscript, "dtype", None) == np.bool_
