"""Formats, transposes, subscripts and assignments."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

from gradients.arrays import Array

from ....core.trace import opaque
from ....core.tracer import is_live
from ...dispatch.functions import independent
from ...dispatch.operands import array
from .constructing import cast, converted, dense_numbers, plainly
from .dense import as_array, as_matrix, is_matrix
from .entries import BY_ITEM, Sparse, SparseEntries, with_data
from .holding import METHODS, built, entries_of, hold, is_holder, method, stored
from .hooks import FORMATS, mixed_method


@method()
def copy(self: Sparse) -> Sparse:
    return built(entries_of(self))


def _in_format(format: str, self: Sparse, *args: Any, **options: Any) -> Sparse:
    options |= dict(zip(("blocksize", "copy") if format == "bsr" else ("copy",), args))
    blocksize = {"blocksize": options["blocksize"]} if options.get("blocksize") else {}
    if format == self.format and not options.get("copy") and not blocksize:
        return self
    return built(converted(entries_of(self), format, **blocksize))


def _converter(format: str) -> Callable[..., Sparse]:
    return lambda self, *args, **options: _in_format(format, self, *args, **options)


METHODS.update({f"to{format}": _converter(format) for format in FORMATS})


@method()
def asformat(self: Sparse, format: str | None, copy: bool = False) -> Sparse:
    if format not in (None, *FORMATS):
        return getattr(self, f"to{format}")()
    return _in_format(format or self.format, self, copy=copy)


@method()
def astype(self: Sparse, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> Sparse:
    if not np.can_cast(self.dtype, dtype, casting):
        raise TypeError(f"Cannot cast from {self.dtype} to {np.dtype(dtype)} ({casting!r})")
    if np.dtype(dtype) == self.dtype:
        return self.copy() if copy else self
    return built(cast(entries_of(self).summed(), dtype))


@method()
def transpose(self: Sparse, axes: Any = None, copy: bool = False) -> Sparse:
    entries = entries_of(self) if self.format in BY_ITEM else stored(self)
    shares = not copy and self.format in ("csr", "csc", "coo")
    return built(entries.moved(lambda numbers: numbers.transpose(axes)), shares)


@method()
def reshape(self: Sparse, *shape: Any, **options: Any) -> Sparse:
    return built(entries_of(self).moved(lambda numbers: numbers.reshape(*shape, **options)))


@method("getrow", "_getrow")
def _row(self: Sparse, i: int) -> Sparse:
    return self.tocsr()[[i], :]


@method("getcol", "_getcol")
def _column(self: Sparse, j: int) -> Sparse:
    return (self if self.format == "csr" else self.tocsc())[:, [j]]


@method("sum_duplicates")
def _tidy(self: Sparse) -> None:
    if not getattr(self, "has_canonical_format", True):
        with entries_of(self).resumed():
            hold(self, entries_of(self).summed())


@method()
def sorted_indices(self: Sparse) -> Sparse:
    return built(entries_of(self).moved(lambda numbers: numbers.sorted_indices()))


@method()
def sort_indices(self: Sparse) -> None:
    if not self.has_sorted_indices:
        with entries_of(self).resumed():
            hold(self, entries_of(self).moved(lambda numbers: numbers.sorted_indices()))


@method()
def eliminate_zeros(self: Sparse) -> None:
    """The entries stay, since one that is 0 here has a derivative."""
    entries_of(self).keeps_zeros = True


@method("prune", "check_format")
def _nothing_to_do(self: Sparse, full_check: bool = True) -> None:
    pass


@method("__getitem__")
def getitem(self: Sparse, key: Any) -> Any:
    entries, key = entries_of(self).summed(), plainly(key)
    with opaque():
        found = entries.numbers[key]
    if issparse(found):
        return built(entries.at(found))
    if np.ndim(found) == 0:
        return entries.value(int(found))
    values = independent(entries.take(np.asarray(found)))
    return as_matrix(values) if is_matrix(found) else values


def _appended(matrix: Sparse, value: Any) -> Any:
    """The numbers of `value`, once it is among the values of a matrix that is to be written."""
    if not is_holder(matrix):
        hold(matrix, entries_of(matrix).summed())
    if matrix.format not in BY_ITEM:
        _tidy(matrix)
        matrix.__dict__["_is_stored"] = False
    entries: SparseEntries = matrix._entries
    if issparse(value):
        given = converted(entries_of(value).summed(), "coo")
        entries.keeps_zeros |= given.keeps_zeros or matrix.format in BY_ITEM
        numbers, before = given.numbers.data, entries.append(given.values)
        return with_data(given.numbers, np.where(numbers, numbers + before, 0))
    x: Array = array(as_array(value))
    entries.keeps_zeros |= matrix.format in BY_ITEM and is_live(x)
    return dense_numbers(x, entries.append(x.reshape(-1) if x.ndim > 1 else x))[()]


@mixed_method("__setitem__", unless=("_bsr_base", "_coo_base", "coo_matrix"))
def _setitem(self: Sparse, key: Any, value: Any) -> None:
    key, numbers = plainly(key), _appended(self, value)
    with opaque():
        self._entries.numbers[key] = numbers


@mixed_method()
def setdiag(self: Sparse, values: Any, k: int = 0) -> None:
    numbers = _appended(self, values)
    with opaque():
        self._entries.numbers.setdiag(numbers, k)


# A DOK matrix is also a dict.
METHODS.update(
    keys=lambda self: self._entries.numbers.keys(),
    values=lambda self: map(self._entries.value, self._entries.numbers.values()),
    items=lambda self: zip(self.keys(), self.values()),
)
