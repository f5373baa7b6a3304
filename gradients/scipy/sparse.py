"""Products and solves with a constant sparse matrix.

The matrix enters as its three CSR arrays, so that it is copied and guarded as any constant is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from ..arrays import Array, Shape
from ..op import Formula, Op, linear


def _matrix(parts: Sequence[Array], shape: Shape, transposed: bool) -> Any:
    matrix = scipy.sparse.csr_array(tuple(parts), shape)
    return matrix.T if transposed else matrix


def _solve(x: Array, *parts: Array, shape: Shape, transposed: bool) -> Array:
    from scipy.sparse.linalg import spsolve

    # A copy, since spsolve sorts the indices in place.
    matrix = _matrix(parts, shape, transposed).astype(np.result_type(x, parts[0]), copy=True)
    return spsolve(matrix, x.astype(matrix.dtype)).reshape(x.shape)


def _batch(op: Op, inputs: Sequence[Array], batched: Sequence[bool], **attrs: Any) -> Array:
    """The examples become further columns."""
    x = np.moveaxis(inputs[0], 0, -1)
    y = op(x.reshape(len(x), x.size // max(len(x), 1)), *inputs[1:], **attrs)
    return np.moveaxis(y.reshape(len(y), *x.shape[1:]), -1, 0)


def _sparse(name: str, impl: Formula) -> Op:
    op: Op = linear(
        name,
        impl,
        lambda g, indices, shape, transposed: op(
            g, *indices, shape=shape, transposed=not transposed
        ),
        batch=_batch,
        arity=1,
    )
    return op


product = _sparse("SparseMatMul", lambda x, *parts, **attrs: _matrix(parts, **attrs) @ x)
solve = _sparse("SparseSolve", _solve)


def _substitute(x: Array, factors: Any, transposed: bool) -> Array:
    return factors.solve(x, "T" if transposed else "N")


# `factors` is a SuperLU object, which never changes.
substitute: Op = linear(
    "SparseLuSolve",
    _substitute,
    lambda g, factors, transposed: substitute(g, factors=factors, transposed=not transposed),
    batch=_batch,
)
