"""Solving by LU factors. One factorisation serves the value and all of its derivatives."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

from gradients.arrays import Array, is_complex
from gradients.matrices import conj
from gradients.op import constant, general
from gradients.scipy import sparse as ops
from gradients.steps import stop_gradient

from ...core import snapshots
from ...core.errors import ArgumentError, NoGradientError
from ...core.trace import opaque
from ...core.tracer import detached, is_differentiated, is_live, live
from ...frontend.dispatch.functions import independent
from ...frontend.dispatch.operands import array, exposed
from ...frontend.scipy.calls import inexact
from ...frontend.scipy.sparse.arithmetic import compressed
from ...frontend.scipy.sparse.dense import as_array
from ...frontend.scipy.sparse.entries import COMPRESSED, Sparse, with_data
from ...frontend.scipy.sparse.graphs import on_numbers
from ...frontend.scipy.sparse.holding import is_traced
from ...frontend.scipy.sparse.hooks import gets_holder, wraps
from ...frontend.standins import intercept, original

LINALG = "scipy.sparse.linalg"
Function = Callable[..., Any]


def singular_error() -> ArgumentError:
    return ArgumentError(
        "The sparse matrix is singular, up to rounding, so its solve has no derivative.",
        "fix the free directions, with a boundary condition or a small term on the diagonal.",
    )


class LU:
    """SuperLU's factors of a plain CSC matrix, which solve in any dtype."""

    def __init__(self, matrix: Sparse, is_complete: bool = True, **options: Any) -> None:
        if 2 * np.count_nonzero(matrix.data) < matrix.nnz:  # as in a traced dense matrix
            matrix.eliminate_zeros()
        factorise = scipy.sparse.linalg.splu if is_complete else scipy.sparse.linalg.spilu
        self.factors, self.dtype = original(factorise)(matrix, **options), matrix.dtype
        self._unchecked = matrix if is_complete else None

    def solve(self, b: np.ndarray, transposed: bool) -> np.ndarray:
        """With the CSR matrix of the same arrays, which is the transpose."""
        if self._unchecked is not None:
            self._require_regular(self._unchecked)
            self._unchecked = None
        dtype, trans = np.result_type(b, self.dtype), "N" if transposed else "T"
        if not b.any():
            return np.zeros(b.shape, dtype)
        solve = lambda b: self.factors.solve(b.astype(self.dtype, copy=False), trans)
        is_split = is_complex(b) and self.dtype.kind != "c"
        x = solve(b.real) + 1j * solve(b.imag) if is_split else solve(b)
        return x.astype(dtype, copy=False)

    def _require_regular(self, matrix: Sparse) -> None:
        """Rounding hides most zero pivots, so look at what the matrix does to typical loads."""
        sizes = with_data(matrix, np.abs(matrix.data))
        if self._loses_loads(sizes, np.ones(matrix.shape[0])):
            # The unknowns may only have very different units.
            units = 1 / np.maximum.reduceat(sizes.data, sizes.indptr[:-1]).astype(float)
            if self._loses_loads(sizes, units):
                raise singular_error()

    def _loses_loads(self, sizes: Sparse, units: np.ndarray) -> bool:
        """Whether a load drowns in the rounding of its own solution, however rows are scaled."""
        scale = (sizes @ units)[:, None]
        loads = scale * (np.sin(np.arange(1, len(scale) + 1)[:, None] ** [1.5, 1.7]) + [1, 0])
        solutions = self.factors.solve(loads.astype(self.dtype))
        return bool(np.any(np.finfo(self.dtype).eps * (sizes @ np.abs(solutions)) > scale / 4))


def _boxed(x: object) -> np.ndarray:
    box = np.empty(1, object)
    box[0] = x
    return box


def _factorise(values: Array, indices: Array, indptr: Array, options: tuple[Any, ...]) -> Array:
    shape = (len(indptr) - 1,) * 2
    with opaque():
        matrix = scipy.sparse.csc_array((values, indices, indptr), shape, copy=True)
        try:
            return _boxed(LU(matrix, **dict(options)))
        except RuntimeError as error:
            if "singular" not in str(error):
                raise
    raise singular_error()


factorise = constant("SparseLu", _factorise)


def _refuse_incomplete(g: Array) -> Array:
    raise NoGradientError(
        "The incomplete factors of spilu have no derivative in the matrix.",
        "use them as the preconditioner M of a Krylov solver, or use splu.",
    )


# An approximate solve, marked with the entries that it depends on.
_approximate = general(
    "IncompleteSolve",
    lambda x, values: detached(x),
    lambda g: g,
    _refuse_incomplete,
    jvp=lambda tangents, y: tangents[0] if tangents[1] is None else y * np.nan,
)


class Factors:
    """What `splu` gives inside a trace: SciPy's factors, with a `solve` that can be traced."""

    def __init__(self, A: Any, dtype: Any = None, **options: Any) -> None:
        is_ready = scipy.sparse.issparse(A) and A.format in COMPRESSED
        A = A if is_ready else scipy.sparse.csc_array(as_array(A))
        if A.ndim != 2 or A.shape[0] != A.shape[1]:
            raise ValueError(f"matrix must be square (has shape {A.shape})")
        (values, *structure), self.shape, self._transposed = compressed(A)
        values = inexact(values if dtype is None else values.astype(np.result_type(values, dtype)))
        frozen = lambda x: detached(x) if is_live(x) else snapshots.constant(exposed(x))
        self._parts = [frozen(x) for x in (values, *structure)]
        self._is_complete = options.get("is_complete", True)
        self._factors = factorise(*self._parts, options=tuple(options.items()))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """What `isinstance` falls back on."""
        return scipy.sparse.linalg.SuperLU

    def solve(self, rhs: Any, trans: str = "N") -> Array:
        rhs, (values, *structure) = live(array(as_array(rhs))), self._parts
        if trans not in ("N", "T", "H"):
            raise ValueError("trans must be N, T, or H")
        if rhs.ndim not in (1, 2) or len(rhs) != self.shape[0]:
            raise ValueError(f"matrix - rhs dimension mismatch ({self.shape} - {rhs.shape})")
        if not (is_live(rhs) or is_live(values)) and self._transposed:
            return independent(live(self._factors)[0].factors.solve(rhs, trans))
        turn = conj if trans == "H" else array
        known = values if self._is_complete else stop_gradient(values)
        transposed = self._transposed != (trans != "N")
        x = turn(
            ops.solve(turn(inexact(rhs)), known, *structure, self._factors, transposed=transposed)
        )
        return independent(x if self._is_complete else _approximate(x, values))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("L", "U") and is_differentiated(self._parts[0]):
            raise NoGradientError(
                f"The factor {name} of a sparse matrix has no derivative.",
                "use the factors' solve, or factorise ad.stop_gradient(matrix).",
            )
        return getattr(exposed(self._factors, "factorisation")[0].factors, name)


@wraps(LINALG, "spsolve")
def _spsolve(
    plain: Function, /, A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True
) -> Array:
    if not is_traced([A, b]):
        return on_numbers(plain, A, b, permc_spec, use_umfpack)
    if scipy.sparse.issparse(b) and b.shape[1:] not in ((), (1,)):
        raise NoGradientError(
            f"{LINALG}.spsolve does not support a sparse matrix as its traced right side.",
            "pass b.toarray(), since the solution is dense.",
        )
    b = array(b.toarray() if scipy.sparse.issparse(b) else as_array(b))
    x = Factors(A, b.dtype, permc_spec=permc_spec).solve(b)
    return x[:, 0] if x.shape[1:] == (1,) else x


@wraps(LINALG, "spsolve_triangular")
def _spsolve_triangular(
    plain: Function,
    /,
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    b, k = array(as_array(b)), int(unit_diagonal)
    A = scipy.sparse.tril(A, -k, "csc") if lower else scipy.sparse.triu(A, k, "csc")
    A = A + scipy.sparse.identity(A.shape[0], A.dtype, "csc") if unit_diagonal else A
    dtype = np.promote_types(b.dtype, np.float32)
    return Factors(A, dtype, permc_spec="NATURAL", diag_pivot_thresh=0).solve(b)


def _factors(
    names: str, is_complete: bool, plain: Function, /, A: Any, *args: Any, **options: Any
) -> Factors:
    options |= dict(zip(names.split(), args))
    A = scipy.sparse.csc_array(as_array(A))
    if not is_traced(A) and A.shape[0] == A.shape[1]:
        try:
            return Factors(A, is_complete=is_complete, **options)
        except ArgumentError:  # SciPy's own error, which a program may expect
            return on_numbers(plain, A, **options)
    return Factors(A, is_complete=is_complete, **options)


_PIVOTING = "permc_spec diag_pivot_thresh relax panel_size options"
_splu = functools.partial(_factors, _PIVOTING, True)
_spilu = functools.partial(_factors, f"drop_tol fill_factor drop_rule {_PIVOTING}", False)
_factorized = lambda plain, /, A: _splu(original(scipy.sparse.linalg.splu), A).solve
intercept(LINALG, "splu", _splu, constructor=True, when=gets_holder)
intercept(LINALG, "spilu", _spilu, constructor=True, when=gets_holder)
intercept(LINALG, "factorized", _factorized, constructor=True, when=gets_holder)
