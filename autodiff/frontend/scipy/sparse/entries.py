"""A sparse matrix as its structure and a vector of values."""

import bisect
import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TypeAlias

import numpy as np

from gradients.arrays import Array, Shape, filled
from gradients.indexing import ARRAY, index, scatter_add

from .... import storage
from ....core.trace import opaque
from ....core.tracer import detached, is_live, layers, live
from ...dispatch.operands import array

Sparse: TypeAlias = Any  # any of SciPy's sparse classes, which have no public base
COMPRESSED = ("csr", "csc")
BY_ITEM = ("lil", "dok")  # these keep their values in Python containers


class SparseEntries:
    """`numbers` is a plain matrix, in which k stands for `values[k - 1]`, and 0 for a constant 0.

    With `keeps_zeros`, it may store values that SciPy would have dropped for being 0.
    """

    def __init__(self, numbers: Sparse, values: Array, keeps_zeros: bool = False) -> None:
        self.numbers, self.keeps_zeros, self.dtype = numbers, keeps_zeros, values.dtype
        self._parts, self._ends = [values], [values.size]

    @property
    def values(self) -> Array:
        if len(self._parts) == 1:
            return self._parts[0]
        with self.resumed():
            runs = itertools.groupby(self._parts, lambda part: part.ndim)
            whole = joined([x for ndim, run in runs for x in (run if ndim else [array([*run])])])
        self._parts, self._ends = [whole], self._ends[-1:]
        return whole

    @property
    def is_live(self) -> bool:
        return any(map(is_live, reversed(self._parts)))

    @contextmanager
    def resumed(self) -> Iterator[None]:
        """For rearranging the values in place, which a paused trace must not miss."""
        with ExitStack() as stack:
            for trace in {layer.owner for part in self._parts for layer in layers(part)}:
                stack.enter_context(trace.switched(True))
            yield

    def append(self, values: Array) -> int:
        """Add a scalar or a vector in constant time, and give the number before its first."""
        self._parts.append(detached(storage.converted(values, self.dtype)))
        self._ends.append(self._ends[-1] + values.size)
        return self._ends[-2]

    def value(self, number: int) -> Array:
        if number == 0:
            return self.dtype.type(0)
        place = bisect.bisect_left(self._ends, number)
        part = self._parts[place]
        return part[number - 1 - self._ends[place] + part.size] if part.ndim else detached(part)

    def take(self, numbers: np.ndarray) -> Array:
        """A new array of the values with these numbers."""
        values = live(self.values)
        if numbers.shape == values.shape and is_counting(numbers):
            return detached(values)
        if numbers.all():
            return index(values, numbers - 1, key=(ARRAY,))
        return index(np.concatenate([np.zeros(1, self.dtype), values]), numbers, key=(ARRAY,))

    def at(self, numbers: Sparse) -> "SparseEntries":
        """The same values in other places."""
        drops = numbers.format in BY_ITEM or self.numbers.format == "dia" != numbers.format
        return SparseEntries(numbers, self.values, self.keeps_zeros or drops)

    def moved(self, move: Callable[[Sparse], Sparse]) -> "SparseEntries":
        """After one of SciPy's functions, which must not add entries up."""
        with opaque():
            numbers = move(self.numbers)
        return self.at(numbers)

    def triplets(self) -> tuple[np.ndarray, np.ndarray, Array]:
        rows, columns, numbers = coordinates(self.numbers)
        return rows, columns, self.take(numbers)

    def summed(self) -> "SparseEntries":
        """With one entry for each place, in order."""
        numbers = self.numbers
        if getattr(numbers, "has_canonical_format", True):
            return self
        with opaque():
            tidy = numbers.sorted_indices() if numbers.format in COMPRESSED else numbers
            if tidy.has_canonical_format:
                return self.at(tidy)
            pattern = ones(numbers).copy()
            pattern.sum_duplicates()
        return placed(pattern, *self.triplets(), self.keeps_zeros)

    def compressed(self, format: str = "csr") -> "SparseEntries":
        """As CSR or CSC, with duplicates summed."""
        if self.numbers.format != "coo" or self.numbers.has_canonical_format:
            return self.summed().moved(lambda numbers: numbers.asformat(format))
        with opaque():
            pattern = ones(self.numbers).asformat(format)
        return placed(pattern, *self.triplets(), self.keeps_zeros)

    def sample(self, rows: np.ndarray, columns: np.ndarray) -> Array:
        """The values in these places, stored or not."""
        summed = self.summed()
        return summed.take(look_up(summed.numbers, rows, columns))


def is_counting(numbers: np.ndarray) -> bool:
    is_likely = not numbers.size or numbers.flat[-1] == numbers.size
    return bool(is_likely and (numbers == counting(numbers.shape)).all())


def counting(shape: Shape, after: int = 0) -> np.ndarray:
    return np.arange(after + 1, after + 1 + np.prod(shape, dtype=int)).reshape(shape)


def with_data(matrix: Sparse, data: np.ndarray) -> Sparse:
    """A plain matrix that shares the structure of another. It skips SciPy's checks."""
    other = copy.copy(matrix)
    other.__dict__["data"] = data
    return other


def _copied(matrix: Sparse, data: np.ndarray) -> Sparse:
    """The same with a structure of its own, since SciPy sorts indices in place."""
    other = copy.deepcopy(with_data(matrix, data[:0]))
    other.__dict__["data"] = data
    return other


def numbered(matrix: Sparse) -> Sparse:
    """A plain matrix with each value replaced by its number. The zeros of a band are no entries."""
    numbers = counting(matrix.data.shape)
    return _copied(matrix, numbers * (matrix.data != 0) if matrix.format == "dia" else numbers)


def ones(numbers: Sparse) -> Sparse:
    """The structure with values that never cancel, so that SciPy drops none."""
    if numbers.format in BY_ITEM:
        return ones(numbers.tocsr()).asformat(numbers.format)
    stored = numbers.data != 0 if numbers.format == "dia" else np.ones(numbers.data.shape, bool)
    return with_data(numbers, stored.astype(np.float32))


def as_2d(shape: Shape) -> Shape:
    return shape if len(shape) == 2 else (1, *shape)


@opaque()
def coordinates(numbers: Sparse) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, columns and numbers. A vector is a row."""
    coo = numbers.tocoo(copy=False)
    return coo.row, coo.col, coo.data


@opaque()
def look_up(numbers: Sparse, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The numbers in these places of a matrix without duplicates."""
    if not len(rows):
        return np.zeros(0, int)
    table = numbers.reshape(as_2d(numbers.shape))
    table = table if table.format in COMPRESSED else table.tocsr()
    table = table if table.has_sorted_indices else table.sorted_indices()
    return np.asarray(table[rows, columns]).ravel()


def scattered(size: int, places: np.ndarray, values: Array) -> Array:
    """A vector in which values with the same place add up."""
    return scatter_add(filled(0, (size,), values.dtype, values), live(values), places, key=(ARRAY,))


def placed(
    pattern: Sparse, rows: np.ndarray, columns: np.ndarray, values: Array, keeps_zeros: bool
) -> SparseEntries:
    """The sums of the values in the places of `pattern`, which holds each of them once."""
    if pattern.format in BY_ITEM:
        found = placed(pattern.tocsr(), rows, columns, values, keeps_zeros)
        return found.moved(lambda numbers: numbers.asformat(pattern.format))
    numbers = numbered(pattern)
    total = scattered(numbers.data.size, look_up(numbers, rows, columns) - 1, values)
    return SparseEntries(numbers, total, keeps_zeros)


def of_plain(matrix: Sparse) -> SparseEntries:
    if matrix.format in BY_ITEM:
        with opaque():
            rows = matrix.tocsr()
        found = of_plain(rows)
        return SparseEntries(found.moved(lambda x: x.asformat(matrix.format)).numbers, found.values)
    return SparseEntries(numbered(matrix), matrix.data.reshape(-1))


def joined(values: Sequence[Array]) -> Array:
    return np.concatenate([x.reshape(-1) for x in values])


@opaque()
def plain(entries: SparseEntries, values: np.ndarray) -> Sparse:
    """The matrix that SciPy would have made of these values."""
    numbers = entries.numbers
    if numbers.format in BY_ITEM:
        return plain(entries.at(numbers.tocsr()), values).asformat(numbers.format)
    is_whole = numbers.data.size == values.size and is_counting(numbers.data)
    data = values if is_whole else np.insert(values, 0, 0)[numbers.data]
    matrix = _copied(numbers, data.reshape(numbers.data.shape))
    if entries.keeps_zeros and numbers.format != "dia" and not data.all():
        matrix.data = matrix.data.copy()
        matrix.eliminate_zeros()
    return matrix
