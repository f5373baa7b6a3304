"""Constructors, bands, blocks and Kronecker products."""

from collections.abc import Callable
from typing import Any

import numpy as np
import optree
import scipy.sparse
from scipy.sparse import issparse

from gradients.arrays import Array

from .... import storage
from ....core.trace import opaque
from ....core.tracer import is_live
from ...dispatch.operands import array, exposed
from .dense import as_array
from .entries import (
    COMPRESSED,
    Sparse,
    SparseEntries,
    as_2d,
    counting,
    joined,
    ones,
    placed,
    with_data,
)
from .holding import built, entries_of, hold, is_traced, require_matrix
from .hooks import SPARSE, hook, wraps

Function = Callable[..., Any]


def plainly(tree: Any) -> Any:
    """Indices and shapes as plain numbers. Under jit they become checks."""
    return optree.tree_map(exposed, tree)


def converted(entries: SparseEntries, format: str | None, **options: Any) -> SparseEntries:
    if format in (None, entries.numbers.format) and not options:
        return entries
    if format == "coo":
        return entries.moved(lambda numbers: numbers.tocoo())
    if format in COMPRESSED:
        return entries.compressed(format)
    return entries.summed().moved(lambda numbers: getattr(numbers, f"to{format}")(**options))


def cast(entries: SparseEntries, dtype: Any) -> SparseEntries:
    if dtype is None or np.dtype(dtype) == entries.dtype:
        return entries
    values = storage.converted(entries.values, np.dtype(dtype))
    return SparseEntries(entries.numbers, values, entries.keeps_zeros)


def dense_numbers(x: Array, after: int = 0) -> np.ndarray:
    """A traced entry is stored even where it is 0, since it has a derivative there."""
    numbers = counting(x.shape, after)
    return numbers if is_live(x) else numbers * (exposed(x) != 0)


def entries_of_any(x: Any) -> SparseEntries:
    if issparse(x):
        return entries_of(x)
    x = array(as_array(x))
    with opaque():
        numbers = scipy.sparse.coo_matrix(dense_numbers(x))
    return SparseEntries(numbers, x.reshape(-1), is_live(x))


def _initialise(
    original: Function,
    self: Sparse,
    arg1: Any,
    shape: Any = None,
    dtype: Any = None,
    *args: Any,
    **kwargs: Any,
) -> None:
    has_parts = isinstance(arg1, tuple)
    source, shape = arg1[0] if has_parts else arg1, plainly(shape)
    if not is_traced(source) or (has_parts and getattr(source, "ndim", 1) == 0):
        with opaque():
            original(self, plainly(arg1), shape, dtype, *args, **kwargs)
        return
    kind = "array" if isinstance(self, scipy.sparse.sparray) else "matrix"
    format, is_copy = self.format, args[0] if args else kwargs.get("copy", False)
    if issparse(source):
        is_blocked = format == "bsr" and kwargs.get("blocksize")
        options = {"blocksize": kwargs["blocksize"]} if is_blocked else {}
        entries = converted(entries_of(source), format, **options)
        make = lambda cls: cls(entries.numbers, shape, None, *args, **kwargs)
    else:
        data = array(as_array(source))
        entries = SparseEntries(None, data if data.ndim == 1 else data.reshape(-1), not has_parts)
        given = (counting(data.shape), *plainly(arg1[1:])) if has_parts else counting(data.shape)
        if has_parts and len(arg1) == 2 and format in (*COMPRESSED, "bsr"):
            triplets = getattr(scipy.sparse, f"coo_{kind}")((data, given[1]), shape, dtype)
            _initialise(original, self, triplets, None, dtype, *args, **kwargs)
            return
        make = lambda cls: cls(given, shape, None, *args, **kwargs)
    with opaque():
        numbers = make(getattr(scipy.sparse, f"{format}_{kind}"))
    shares = not is_copy and (has_parts or (issparse(source) and source.format == format))
    found = cast(SparseEntries(numbers, entries.values, entries.keeps_zeros), dtype)
    hold(self, found, shares)


hook("__init__", _initialise, ("_spbase", "_data_matrix"))


class _Pool:
    """Numbers the entries of several arrays and matrices in one count."""

    def __init__(self) -> None:
        self.parts: list[Array] = []
        self.keeps_zeros = False
        self._count = 0

    def _add(self, values: Array) -> int:
        self.parts.append(values)
        self._count += values.size
        return self._count - values.size

    def dense(self, x: Any) -> np.ndarray:
        x = array(as_array(x))
        self.keeps_zeros |= is_live(x)
        return dense_numbers(x, self._add(x))

    def block(self, x: Any) -> Any:
        if not issparse(x):
            return x if x is None else self.dense(x)
        entries = converted(entries_of(x).summed(), None if x.format in COMPRESSED else "coo")
        self.keeps_zeros |= entries.keeps_zeros
        numbers, before = entries.numbers.data, self._add(entries.values)
        return with_data(entries.numbers, np.where(numbers, numbers + before, 0))

    def matrix(self, numbers: Sparse, dtype: Any) -> Sparse:
        return built(cast(SparseEntries(numbers, joined(self.parts), self.keeps_zeros), dtype))


def _object_grid(blocks: Any, depth: int, number: Function) -> np.ndarray:
    rows = [list(row) for row in blocks] if depth == 2 else [list(blocks)]
    if len(set(map(len, rows))) > 1:
        raise ValueError("blocks must be 2-D")
    grid = np.empty((len(rows), len(rows[0])), object)
    for i, j in np.ndindex(grid.shape):
        grid[i, j] = number(rows[i][j])
    return grid if depth == 2 else grid[0]


def _stacking(depth: int) -> Function:
    def stack(original: Function, /, blocks: Any, format: Any = None, dtype: Any = None) -> Sparse:
        pool = _Pool()
        grid = _object_grid(blocks, depth, pool.block)
        with opaque():
            numbers = original(grid, format=format)
        return pool.matrix(numbers, dtype)

    return stack


wraps(SPARSE, "bmat", "block_array")(_stacking(2))
wraps(SPARSE, "hstack", "vstack")(_stacking(1))


@wraps(SPARSE, "block_diag")
def _block_diag(original: Function, /, mats: Any, format: Any = None, dtype: Any = None) -> Sparse:
    return _stacking(1)(original, mats, format, dtype)


@wraps(SPARSE, "diags", "diags_array")
def _diags(
    original: Function,
    /,
    diagonals: Any,
    offsets: Any = 0,
    shape: Any = None,
    format: Any = None,
    dtype: Any = None,
) -> Sparse:
    pool, offsets, shape = _Pool(), plainly(offsets), plainly(shape)
    is_whole = np.ndim(offsets) == 0 or not isinstance(diagonals, list | tuple)
    given = pool.dense(diagonals) if is_whole else [pool.dense(x) for x in diagonals]
    with opaque():
        numbers = original(given, offsets=offsets, shape=shape, format=format, dtype=int)
    dtype = None if type(dtype) is object else dtype  # SciPy's mark for no argument
    if dtype is None and any(x.dtype.kind in "biu" for x in pool.parts):
        dtype = np.result_type(float, *(x.dtype for x in pool.parts))
    return pool.matrix(numbers, dtype)


@wraps(SPARSE, "spdiags")
def _spdiags(original: Function, /, data: Any, *args: Any, **kwargs: Any) -> Sparse:
    pool = _Pool()
    given, (args, kwargs) = pool.dense(data), plainly((args, kwargs))
    with opaque():
        numbers = original(given, *args, **kwargs)
    return pool.matrix(numbers, None)


@wraps(SPARSE, "tril", "triu")
def _triangle(original: Function, /, A: Any, k: int = 0, format: Any = None) -> Sparse:
    entries = entries_of_any(A).moved(lambda numbers: original(numbers, k, "coo"))
    return built(converted(entries, format))


@wraps(SPARSE, "kron")
def _kron(original: Function, /, A: Any, B: Any, format: Any = None) -> Sparse:
    a, b = entries_of_any(A).summed(), entries_of_any(B).summed()
    with opaque():
        pattern = original(ones(a.numbers), ones(b.numbers), format)
    require_matrix(pattern)
    (i, j, x), (k, m, y), (height, width) = a.triplets(), b.triplets(), as_2d(b.numbers.shape)
    rows, columns = i[:, None].astype(int) * height + k, j[:, None].astype(int) * width + m
    values, keeps_zeros = (x[:, None] * y).reshape(-1), a.keeps_zeros or b.keeps_zeros
    return built(placed(pattern, rows.ravel(), columns.ravel(), values, keeps_zeros))


@wraps(SPARSE, "kronsum")
def _kronsum(original: Function, /, A: Any, B: Any, format: Any = None) -> Sparse:
    A, B = built(entries_of_any(A)), built(entries_of_any(B))
    if A.shape[0] != A.shape[-1] or B.shape[0] != B.shape[-1]:
        raise ValueError("A and B must be square")
    kron, dtype = scipy.sparse.kron, np.result_type(A.dtype, B.dtype)
    eye = lambda x: scipy.sparse.identity(x.shape[0], dtype)
    total = _kron(kron, eye(B), A, "coo") + _kron(kron, B, eye(A), "coo")
    is_array = any(isinstance(x, scipy.sparse.sparray) for x in (A, B))
    return (scipy.sparse.csr_array(total) if is_array else total).asformat(format)
