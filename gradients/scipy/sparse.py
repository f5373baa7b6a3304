"""Products and solves with a sparse matrix.

The matrix enters as its three CSR arrays, so that it is copied and guarded as any constant is.
A CSC matrix is a `transposed` one. The dense side is a vector, or a matrix of columns.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from ..arrays import Array, Shape, filled
from ..batching import batch_size, with_batch
from ..indexing import ALL, ARRAY, index, scatter_add
from ..op import Formula, Op, general, linear

_BLOCK = 1 << 18  # how many entries of the dense sides are gathered at once


def rows_of(indptr: Array) -> Array:
    """The row of each stored entry."""
    return np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))


def _product(
    x: Array, values: Array, indices: Array, indptr: Array, shape: Shape, transposed: bool
) -> Array:
    if transposed:
        return scipy.sparse.csc_array((values, indices, indptr), shape[::-1]) @ x
    return scipy.sparse.csr_array((values, indices, indptr), shape) @ x


def _sampled(a: Array, b: Array, indices: Array, indptr: Array) -> Array:
    """The stored entries of `a @ b.T`."""
    if a.ndim == 1:
        return np.repeat(a, np.diff(indptr)) * b.take(indices)
    rows, found = rows_of(indptr), np.empty(len(indices), np.result_type(a, b))
    step = _BLOCK // max(a.shape[1], 1) + 1
    for part in (slice(start, start + step) for start in range(0, len(rows), step)):
        found[part] = np.einsum("ij,ij->i", a[rows[part]], b[indices[part]])
    return found


def _by_values(g: Array, x: Array, structure: Sequence[Array], transposed: bool) -> Array:
    return sampled(x, g, *structure) if transposed else sampled(g, x, *structure)


def _as_columns(op: Op, inputs: Sequence[Array], **attrs: Any) -> Array:
    """The examples of the first input become further columns."""
    x = np.moveaxis(inputs[0], 0, -1)
    y = op(x.reshape(len(x), x.size // max(len(x), 1)), *inputs[1:], **attrs)
    return np.moveaxis(y.reshape(len(y), *x.shape[1:]), -1, 0)


def one_by_one(op: Op, inputs: Sequence[Array], batched: Sequence[bool], **attrs: Any) -> Array:
    each = lambda i: [x[i] if is_batched else x for x, is_batched in zip(inputs, batched)]
    return np.stack([op(*each(i), **attrs) for i in range(batch_size(inputs, batched))])


def _batch_product(
    op: Op, inputs: Sequence[Array], batched: Sequence[bool], shape: Shape, transposed: bool
) -> Array:
    if not batched[1]:
        return _as_columns(op, inputs, shape=shape, transposed=transposed)
    x, values, indices, indptr = inputs
    x = with_batch(x, batched[0], len(values))
    sources, targets = (rows_of(indptr), indices) if transposed else (indices, rows_of(indptr))
    terms = index(x, sources, key=(ALL, ARRAY)) * (values[..., None] if x.ndim == 3 else values)
    zeros = filled(0, (len(x), shape[transposed], *x.shape[2:]), terms.dtype, terms)
    return scatter_add(zeros, terms, targets, key=(ALL, ARRAY))


def _batch_sampled(op: Op, inputs: Sequence[Array], batched: Sequence[bool]) -> Array:
    a, b, indices, indptr = inputs
    left = index(a, rows_of(indptr), key=(*(ALL,) * batched[0], ARRAY))
    terms = left * index(b, indices, key=(*(ALL,) * batched[1], ARRAY))
    return terms if terms.ndim == 2 else terms.sum(axis=-1)


def _bilinear(name: str, impl: Formula, *transposes: Formula, batch: Formula) -> Op:
    """Linear in each of its first two inputs alone. The others are indices."""
    op = linear(name, impl, *transposes, batch=batch, arity=2)
    op.kind = "multilinear"
    return op


product: Op = _bilinear(
    "SparseMatMul",
    _product,
    lambda g, b, indices, shape, transposed: product(
        g, b, *indices, shape=shape, transposed=not transposed
    ),
    lambda g, x, indices, transposed: _by_values(g, x, indices, transposed),
    batch=_batch_product,
)
sampled: Op = _bilinear(
    "SampledMatMul",
    _sampled,
    lambda g, b, indices, like: product(
        b, g, *indices, shape=(like.shape[0], len(b)), transposed=False
    ),
    lambda g, a, indices, like: product(
        a, g, *indices, shape=(len(a), like.shape[0]), transposed=True
    ),
    batch=_batch_sampled,
)


def _solve_vjp(
    g: Array, inputs: Sequence[Array], y: Array, wanted: Sequence[bool], transposed: bool
) -> list[Array]:
    by_b = solve(g, *inputs[1:], transposed=not transposed)
    by_values = _by_values(-by_b, y, inputs[2:4], transposed) if wanted[1] else None
    return [by_b, by_values, None, None, None]


def _solve_jvp(
    tangents: Sequence[Array], inputs: Sequence[Array], y: Array, transposed: bool
) -> Array:
    db, dvalues = tangents[:2]
    if dvalues is not None:
        moved = product(y, dvalues, *inputs[2:4], shape=(len(y), len(y)), transposed=transposed)
        db = -moved if db is None else db - moved
    return solve(db, *inputs[1:], transposed=transposed)


def _batch_solve(op: Op, inputs: Sequence[Array], batched: Sequence[bool], **attrs: Any) -> Array:
    if any(batched[1:]):
        return one_by_one(op, inputs, batched, **attrs)
    return _as_columns(op, inputs, **attrs)


# The last input is an array of one object, which has factorised the matrix. So all the solves of
# both modes and of every order share the factors, also in compiled code.
solve: Op = general(
    "SparseSolve",
    lambda b, values, indices, indptr, factors, transposed: factors[0].solve(b, transposed),
    joint=_solve_vjp,
    jvp=_solve_jvp,
    batch=_batch_solve,
)
