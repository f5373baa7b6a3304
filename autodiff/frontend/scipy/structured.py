"""`scipy.linalg`: matrices with a pattern."""

from typing import Any

import numpy as np
import scipy.linalg

from gradients.arrays import Array
from gradients.matrices import conj

from ..dispatch.operands import array
from .calls import replaces, unsupported
from .linalg import LINALG, solve
from .validation import checked_by


def _vector(x: Any, function: str) -> Array:
    x = np.atleast_1d(array(x))
    if x.ndim > 1:  # flattened or taken as a batch, depending on the version of SciPy
        unsupported(f"{LINALG}.{function}", "more than one axis", "flatten it, or use ad.vmap.")
    return x


@replaces(LINALG)
def block_diag(*arrs: Any) -> Array:
    blocks = [np.atleast_2d(array(block)) for block in arrs]
    if any(block.ndim > 2 for block in blocks):
        unsupported(f"{LINALG}.block_diag", "a stack of matrices", "map it with ad.vmap.")
    rows, left, width = [], 0, sum(block.shape[1] for block in blocks)
    for block in blocks:
        rows.append(np.pad(block, ((0, 0), (left, width - left - block.shape[1]))))
        left += block.shape[1]
    return np.concatenate(rows)


@replaces(LINALG)
def toeplitz(c: Any, r: Any = None) -> Array:
    c = _vector(c, "toeplitz")
    r = conj(c) if r is None else _vector(r, "toeplitz")
    offsets = np.subtract.outer(np.arange(len(c)), np.arange(len(r)))
    return np.concatenate([c, r[:0:-1]])[offsets]


@replaces(LINALG)
def circulant(c: Any) -> Array:
    c = _vector(c, "circulant")
    return c[np.subtract.outer(np.arange(len(c)), np.arange(len(c)))]


@replaces(LINALG)
def hankel(c: Any, r: Any = None) -> Array:
    c = _vector(c, "hankel")
    r = np.zeros(len(c), c.dtype) if r is None else _vector(r, "hankel")
    return np.concatenate([c, r[1:]])[np.add.outer(np.arange(len(c)), np.arange(len(r)))]


@replaces(LINALG)
def khatri_rao(a: Any, b: Any) -> Array:
    a, b = array(a), array(b)
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-1]:
        raise ValueError("The number of columns for both matrices should be equal.")
    products = a[..., :, None, :] * b[..., None, :, :]
    return products.reshape(*products.shape[:-3], -1, products.shape[-1])


@replaces(LINALG)
def solve_toeplitz(c_or_cr: Any, b: Any, check_finite: bool = True) -> Array:
    matrix = toeplitz(*c_or_cr) if isinstance(c_or_cr, tuple) else toeplitz(c_or_cr)
    # SciPy's recursion fails on a singular leading block, even if the matrix has an inverse.
    recursion = lambda c, r: scipy.linalg.solve_toeplitz((c, r), c, check_finite=False)
    checked_by(recursion, matrix[:, 0], matrix[0])
    return solve(matrix, b, check_finite=check_finite)
