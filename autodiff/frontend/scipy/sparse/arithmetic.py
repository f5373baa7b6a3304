"""Sums, scalings, products, and functions of each entry."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse import issparse

from gradients.arrays import Array, Shape
from gradients.scipy import sparse as ops

from ....core.trace import opaque
from ....core.tracer import live
from ...dispatch.functions import independent
from ...dispatch.operands import array, operand
from ...standins import intercept
from .dense import as_array, contained, is_matrix
from .entries import (
    BY_ITEM,
    COMPRESSED,
    Sparse,
    SparseEntries,
    as_2d,
    coordinates,
    joined,
    ones,
    placed,
)
from .holding import (
    METHODS,
    built,
    entries_of,
    hold,
    is_holder,
    is_traced,
    method,
    require_matrix,
    stored,
)
from .hooks import SPARSE, gets_holder, mixed_method

_KEEP_ZERO = (
    "sin tan arcsin arctan sinh tanh arcsinh arctanh rint sign expm1 log1p deg2rad rad2deg floor "
    "ceil trunc sqrt"
)


def mapped(entries: SparseEntries, function: Callable[[Array], Array]) -> SparseEntries:
    """For a function that keeps 0."""
    return SparseEntries(entries.numbers, function(live(entries.values)), entries.keeps_zeros)


def _entrywise(function: Callable[[Array], Array]) -> Callable[[Sparse], Sparse]:
    def apply(self: Sparse) -> Sparse:
        entries = entries_of(self)
        entries = entries.compressed() if self.format in BY_ITEM else entries.summed()
        return built(mapped(entries, function))

    return apply


for _name in _KEEP_ZERO.split():
    METHODS[_name] = _entrywise(getattr(np, _name))
METHODS.update(
    __abs__=_entrywise(np.abs),
    _real=lambda self: built(mapped(entries_of(self), np.real)),
    _imag=lambda self: built(mapped(entries_of(self), np.imag)),
    conjugate=lambda self, copy=True: built(mapped(entries_of(self), np.conj)),
)


@mixed_method()
def power(self: Sparse, n: Any, dtype: Any = None) -> Sparse:
    if np.ndim(n) or (not is_traced(n) and n == 0):
        raise NotImplementedError("the power must be a scalar other than zero")
    return _entrywise(lambda x: (x if dtype is None else x.astype(dtype)) ** n)(self)


@mixed_method("_mul_scalar")
def _scaled(self: Sparse, other: Any) -> Sparse:
    return built(mapped(entries_of(self), lambda values: values * operand(other)))


@method("__neg__")
def _negative(self: Sparse) -> Sparse:
    return _scaled(self.tocsr() if self.format == "lil" else self, -1)


def _in_place(scale: Callable[[Any], Any]) -> Callable[[Sparse, Any], Any]:
    def update(self: Sparse, other: Any) -> Any:
        if issparse(other) or np.ndim(other):
            return NotImplemented
        factor = scale(operand(other))
        if not np.can_cast(
            np.result_type(self.dtype, getattr(factor, "dtype", factor)), self.dtype, "same_kind"
        ):
            raise TypeError(f"Cannot scale a matrix of {self.dtype} in place by this factor")
        if is_holder(self) and self.format not in BY_ITEM and is_traced(self):
            stored(self).values[...] *= factor  # which its transposes see
            return self
        return hold(self, mapped(entries_of(self), lambda x: (x * factor).astype(x.dtype)))

    return update


mixed_method("__imul__", unless=("_spbase",))(_in_place(lambda factor: factor))
mixed_method("__itruediv__", unless=("_spbase",))(_in_place(lambda divisor: 1.0 / divisor))
# Some formats have operators of their own. Those of the base class lead to the methods here.
for _name in ("__add__", "__radd__", "__truediv__"):
    mixed_method(_name, unless=("_spbase",))(vars(scipy.sparse._base._spbase)[_name])


def _sum(a: Sparse, b: Sparse, subtracts: bool) -> Sparse:
    first, second = entries_of(a), entries_of(b)
    with opaque():
        left, right = ones(first.numbers), ones(second.numbers)
        pattern = left - -right if subtracts else left + right
    (i, j, x), (k, m, y) = first.triplets(), second.triplets()
    values = joined([x, -y if subtracts else y])
    return built(placed(pattern, joined([i, k]), joined([j, m]), values, True))


mixed_method("_add_sparse")(lambda self, other: _sum(self, other, subtracts=False))
mixed_method("_sub_sparse")(lambda self, other: _sum(self, other, subtracts=True))


def _with_dense(combine: Callable[[Array, Array], Array]) -> Callable[[Sparse, Any], Any]:
    return lambda self, other: contained(combine(self.toarray(), array(as_array(other))), self)


mixed_method("_add_dense")(_with_dense(operator.add))
mixed_method("_sub_dense")(_with_dense(operator.sub))
mixed_method("_rsub_dense")(_with_dense(lambda a, b: b - a))


def _sample(x: Any, rows: np.ndarray, columns: np.ndarray) -> Array:
    """The entries of a sparse or dense `x` in these places, once it has been broadcast."""
    height, width = as_2d(x.shape)
    rows, columns = rows * (height > 1), columns * (width > 1)
    if issparse(x):
        return entries_of(x).sample(rows, columns)
    return np.take(x, rows.astype(int) * width + columns)


def _combined(function: Callable[..., Array], pattern: Sparse, a: Sparse, b: Any) -> Sparse:
    with opaque():
        pattern = pattern.copy()
        getattr(pattern, "sum_duplicates", int)()
    rows, columns, _ = coordinates(pattern)
    values = function(_sample(a, rows, columns), _sample(b, rows, columns))
    return built(placed(pattern, rows, columns, values, issparse(b) or entries_of(a).keeps_zeros))


@mixed_method()
def multiply(self: Sparse, other: Any) -> Any:
    other = other if issparse(other) else operand(as_array(other))
    if not getattr(other, "shape", ()):
        return _scaled(self, other)
    require_matrix(other)
    shadow = ones(entries_of(other).numbers) if issparse(other) else np.broadcast_to(1, other.shape)
    with opaque():
        pattern = ones(entries_of(self).numbers).multiply(shadow)
    if not issparse(pattern):
        return self.toarray() * other
    return _combined(np.multiply, pattern, self, other)


def _extreme(function: np.ufunc) -> Callable[[Sparse, Any], Any]:
    def extreme(self: Sparse, other: Any) -> Any:
        if issparse(other):
            with opaque():
                pattern = ones(entries_of(self).numbers).maximum(ones(entries_of(other).numbers))
            return _combined(function, pattern, self, other)
        if np.ndim(other):
            return _with_dense(function)(self, other)
        if is_traced(other) or function(0, other) != 0:
            return type(self)(function(self.toarray(), other))
        entries = entries_of(self).compressed("csc" if self.format == "csc" else "csr")
        return built(SparseEntries(entries.numbers, function(entries.values, other), True))

    return extreme


mixed_method("maximum")(_extreme(np.maximum))
mixed_method("minimum")(_extreme(np.minimum))


def compressed(matrix: Sparse) -> tuple[tuple[Array, np.ndarray, np.ndarray], Shape, bool]:
    """The arrays and the shape of a CSR matrix, and whether `matrix` is its transpose."""
    require_matrix(matrix)
    matrix = matrix if matrix.format in COMPRESSED else matrix.tocsr()
    if is_holder(matrix):
        structure, values = stored(matrix).numbers, live(stored(matrix).values)
    else:
        structure, values = matrix, matrix.data
    is_csc, shape = matrix.format == "csc", as_2d(matrix.shape)
    return (values, structure.indices, structure.indptr), shape[::-1] if is_csc else shape, is_csc


def _sparse_product(a: Sparse, b: Sparse) -> Any:
    left, right = entries_of(a), entries_of(b)
    with opaque():
        pattern = ones(left.numbers) @ ones(right.numbers)
    if b.ndim == 1:
        right = right.moved(lambda numbers: numbers.reshape(-1, 1))
    (rows, middle, numbers), right = coordinates(left.numbers), right.compressed()
    table = right.numbers
    # Each entry on the left meets a row on the right.
    starts, counts = table.indptr[middle], np.diff(table.indptr)[middle]
    places = np.arange(counts.sum()) + np.repeat(starts - np.cumsum(counts) + counts, counts)
    terms = left.take(np.repeat(numbers, counts)) * right.take(table.data[places])
    if not issparse(pattern):
        return np.sum(terms)
    rows, columns = np.repeat(rows, counts), table.indices[places]
    if b.ndim == 1:
        rows, columns = columns, rows
    return built(placed(pattern, rows, columns, terms, True))


def _dense_operand(x: Any) -> Array | None:
    is_array = hasattr(x, "__array__") or isinstance(x, list | tuple | int | float | complex)
    return operand(as_array(x)) if is_array else None


@method("_matmul_dispatch", "dot")
def product(self: Sparse, other: Any) -> Any:
    if issparse(other):
        return _sparse_product(self, other)
    x = _dense_operand(other)
    if x is None or not getattr(x, "shape", ()):
        return NotImplemented if x is None else _scaled(self, x)
    if x.ndim > 2 or len(x) != self.shape[-1]:
        raise ValueError(f"dimension mismatch between shapes {self.shape} and {x.shape}")
    parts, shape, transposed = compressed(self)
    y = independent(ops.product(live(x), *parts, shape=shape, transposed=transposed))
    y = y[0] if self.ndim == 1 else y
    return contained(y, self) if is_matrix(other) else y


@method("_rmatmul_dispatch")
def _reflected_product(self: Sparse, other: Any) -> Any:
    x = other if issparse(other) else _dense_operand(other)
    if x is None or not getattr(x, "shape", ()):
        return NotImplemented if x is None else _scaled(self, x)
    y = product(self.T, x.T).T
    return contained(y, self) if is_matrix(other) else y


def _intercept(name: str, function: Callable[[Sparse, Any], Any]) -> None:
    """Unlike a hook, this takes buffers of constants too, whose product must be a buffer."""
    intercept(SPARSE, name, lambda _, self, other: function(self, other), when=gets_holder)


for _owner in ("_base._spbase", "_coo._coo_base"):
    _intercept(f"{_owner}._matmul_dispatch", product)
    _intercept(f"{_owner}._rmatmul_dispatch", _reflected_product)
_intercept("_coo._coo_base.dot", product)
