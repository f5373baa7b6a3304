"""`scipy.sparse`: a constant sparse matrix times, or solved against, a traced array."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from gradients import Op
from gradients.arrays import Array
from gradients.matrices import conj
from gradients.scipy import sparse as ops

from ...core.errors import NoGradientError
from ...core.tracer import is_differentiated, live
from ..dispatch.functions import independent
from ..dispatch.operands import array, exposed
from ..standins import intercept
from .calls import inexact, refuses, replaces

SOLVERS = "scipy.sparse.linalg"
_NO_ENTRIES = "a sparse matrix cannot hold traced entries"
_REWRITE = "write k * (A @ x) for (k * A) @ x, or assemble a dense matrix or its bands."


def _applied(op: Op, matrix: Any, x: Array) -> Array:
    if matrix.ndim != 2 or x.ndim not in (1, 2) or len(x) != matrix.shape[1]:
        raise ValueError(f"dimension mismatch between shapes {matrix.shape} and {x.shape}")
    rows = matrix.tocsr()
    return op(x, rows.data, rows.indices, rows.indptr, shape=rows.shape, transposed=False)


@replaces("scipy.sparse", "_data._data_matrix._mul_scalar")
def _scaled(self: Any, other: Any) -> Any:
    if is_differentiated(other):
        raise NoGradientError(f"This product cannot be differentiated: {_NO_ENTRIES}.", _REWRITE)
    return self * exposed(other)


@replaces("scipy.sparse", "_base._spbase._matmul_dispatch", "_coo._coo_base._matmul_dispatch")
def _product(self: Any, other: Any) -> Array:
    other = array(other)
    return _applied(ops.product, self, other) if other.shape else _scaled(self, other)


@replaces("scipy.sparse", "_coo._coo_base.dot")
def _dot(self: Any, other: Any) -> Array:
    return _product(self, other)


@replaces("scipy.sparse", "_base._spbase._rmatmul_dispatch", "_coo._coo_base._rmatmul_dispatch")
def _reflected_product(self: Any, other: Any) -> Array:
    other = array(other)
    return _product(self.T, other.T).T if other.shape else _scaled(self, other)


@replaces(SOLVERS)
def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Array:
    b = inexact(b)
    x = _applied(ops.solve, A, b) if scipy.sparse.issparse(A) else np.linalg.solve(array(A), b)
    return x[:, 0] if x.shape[1:] == (1,) else x


@replaces(SOLVERS)
def spsolve_triangular(A: Any, b: Any, lower: bool = True) -> Array:
    return _applied(ops.solve, (scipy.sparse.tril if lower else scipy.sparse.triu)(A), inexact(b))


class Factors:
    """What `splu` gives inside a trace: SciPy's factors, with a `solve` that can be traced."""

    def __init__(self, factors: Any) -> None:
        self._factors = factors

    def solve(self, rhs: Any, trans: str = "N") -> Array:
        rhs = live(array(rhs))
        turn = conj if trans == "H" else array
        x = ops.substitute(turn(rhs), factors=self._factors, transposed=trans != "N")
        return independent(turn(x))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__.get("_factors"), name)


def _splu(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Factors:
    return Factors(original(*args, **kwargs))


def _factorized(original: Callable[..., Any], A: Any) -> Callable[..., Array]:
    return Factors(scipy.sparse.linalg.splu(A.tocsc().astype(inexact(A.data).dtype))).solve


intercept(SOLVERS, "splu", _splu, constructor=True)
intercept(SOLVERS, "factorized", _factorized, constructor=True)
refuses("scipy.sparse", "diags diags_array spdiags", _NO_ENTRIES, _REWRITE)
