"""Sums, diagonals, counts and dense copies."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from gradients.arrays import Array

from ....core.trace import opaque
from ...dispatch.assignment import store
from ...dispatch.functions import independent
from .constructing import entries_of_any
from .dense import as_array, contained
from .entries import Sparse, scattered
from .holding import entries_of, has_derivative, has_zeros, method, without_derivative, zeros_error
from .hooks import SPARSE, wraps


def _result(x: Array, out: Any) -> Any:
    return independent(x) if out is None else store(as_array(out), x)


@method()
def toarray(self: Sparse, order: Any = None, out: Any = None) -> Array:
    rows, columns, values = entries_of(self).triplets()
    places = rows.astype(int) * self.shape[-1] + columns
    return _result(scattered(math.prod(self.shape), places, values).reshape(self.shape), out)


@method()
def todense(self: Sparse, order: Any = None, out: Any = None) -> Any:
    return contained(toarray(self, order, out), self)


def _single_axis(matrix: Sparse, axis: Any) -> int | None:
    axes = np.lib.array_utils.normalize_axis_tuple(() if axis is None else axis, matrix.ndim)
    return axes[0] if len(axes) == 1 < matrix.ndim else None


@method("sum")
def total(self: Sparse, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    *places, values = entries_of(self).triplets()
    values, axis = values if dtype is None else values.astype(dtype), _single_axis(self, axis)
    if axis is None:
        return _result(np.sum(values), out)
    sums = scattered(self.shape[1 - axis], places[1 - axis], values)
    if isinstance(self, scipy.sparse.spmatrix):
        sums = sums[:, None] if axis else sums[None]
    return contained(_result(sums, out), self)


@method()
def mean(self: Sparse, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    single = _single_axis(self, axis)
    count = math.prod(self.shape) if single is None else self.shape[single]
    return total(self * (1.0 / count), axis, dtype, out)


@method()
def diagonal(self: Sparse, k: int = 0) -> Array:
    entries = entries_of(self).summed()
    with opaque():
        numbers = entries.numbers.diagonal(k)
    return independent(entries.take(numbers))


def _extreme(name: str) -> Callable[..., Any]:
    def extreme(self: Sparse, axis: Any = None, out: Any = None, *, explicit: bool = False) -> Any:
        rows, columns, values = entries_of(self).summed().triplets()
        reduce, axis = getattr(np, name), _single_axis(self, axis)
        if axis is None:
            is_full = values.size == math.prod(self.shape) or (explicit and values.size)
            return reduce(values if is_full else np.append(values, np.zeros(1, values.dtype)))
        return _along_axis(self, reduce, axis, explicit)

    return extreme


def _along_axis(matrix: Sparse, reduce: Any, axis: int, explicit: bool) -> Sparse:
    """Lines of one length are reduced together, with a 0 if they do not store every entry."""
    entries = entries_of(matrix).compressed("csr" if axis else "csc")
    indptr, numbers = entries.numbers.indptr, entries.numbers.data
    lengths, lines, found = np.diff(indptr), [], []
    for length in np.unique(lengths[lengths > 0]):
        lines.append(np.flatnonzero(lengths == length))
        table = numbers[indptr[lines[-1], None] + np.arange(length)]
        has_zero = length < matrix.shape[axis] and not explicit
        found.append(reduce(entries.take(np.pad(table, [(0, 0), (0, int(has_zero))])), axis=1))
    size = matrix.shape[1 - axis]
    dense = (
        scattered(size, np.concatenate(lines), np.concatenate(found)) if lines else np.zeros(size)
    )
    if isinstance(matrix, scipy.sparse.sparray):
        return scipy.sparse.coo_array(dense)
    return scipy.sparse.coo_matrix(dense[:, None] if axis else dense[None])


method("max")(_extreme("max"))
method("min")(_extreme("min"))


@method("_getnnz", "getnnz")
def _stored_count(self: Sparse, axis: Any = None) -> Any:
    entries = entries_of(self)
    is_same = not entries.keeps_zeros or self.format == "dia" or not has_zeros(entries)
    return (entries.numbers if is_same else without_derivative(self))._getnnz(axis)


@method()
def count_nonzero(self: Sparse, axis: Any = None) -> Any:
    return without_derivative(self).count_nonzero(axis)


def _nonzero(A: Any, what: str) -> Any:
    """The entries of `A`, if none of them is 0."""
    entries = entries_of_any(A).summed()
    if not has_zeros(entries):
        return entries
    if has_derivative(A):
        raise zeros_error(what)
    return None


@method()
def nonzero(self: Sparse) -> tuple[np.ndarray, ...]:
    entries = _nonzero(self, "nonzero()")
    return (without_derivative(self) if entries is None else entries.numbers).nonzero()


@wraps(SPARSE, "find")
def _find(original: Callable[..., Any], /, A: Any) -> tuple[Array, ...]:
    entries = _nonzero(A, "find()")
    if entries is None:
        return original(without_derivative(A))
    with opaque():
        rows, columns, numbers = original(entries.numbers)
    return rows, columns, independent(entries.take(numbers))
