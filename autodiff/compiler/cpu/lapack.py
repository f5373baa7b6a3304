"""LU factors from the LAPACK inside NumPy, whose own functions factorise anew at every call.

Results are transposed, since LAPACK's columns are the rows of a C-ordered array.
"""

import ctypes
from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg

from ..passes.translation import Mismatch

_LIBRARY = ctypes.CDLL(_umath_linalg.__file__)
_NAME = "scipy_d{}_64_"  # as in NumPy's wheels
AVAILABLE = hasattr(_LIBRARY, _NAME.format("getrf"))
Factors = tuple[np.ndarray, np.ndarray]


def _run(routine: str, *args: Any) -> None:
    status = np.zeros(1, np.int64)
    arrays = [np.array(x, np.int64) if type(x) is int else np.asarray(x) for x in (*args, status)]
    lengths = [ctypes.c_size_t(1) for x in args if type(x) is bytes]
    getattr(_LIBRARY, _NAME.format(routine))(*(x.ctypes for x in arrays), *lengths)
    if status[0]:
        raise Mismatch  # singular: NumPy decides what happens


def factorise(transposed: np.ndarray) -> Factors:
    n = len(transposed)
    factors, pivots = np.array(transposed, np.float64, order="C"), np.empty(n, np.int64)
    _run("getrf", n, n, factors, n, pivots)
    return factors, pivots


def solve(factors: Factors, transposed: np.ndarray, with_transpose: bool) -> np.ndarray:
    (lu, pivots), x = factors, np.array(transposed, np.float64, order="C")
    _run(
        "getrs", b"T" if with_transpose else b"N", len(lu), len(x), lu, len(lu), pivots, x, len(lu)
    )
    return x.astype(transposed.dtype, copy=False)


def invert(factors: Factors, dtype: np.dtype) -> np.ndarray:
    x, n = factors[0].copy(), len(factors[0])
    _run("getri", n, x, n, factors[1], np.empty(64 * n), 64 * n)
    return x.astype(dtype, copy=False)


def slogdet(factors: Factors, dtype: np.dtype) -> tuple[np.floating, np.floating]:
    diagonal, pivots = factors[0].diagonal(), factors[1]
    swaps = np.count_nonzero(pivots != np.arange(1, len(pivots) + 1))
    sign = (-1) ** (swaps + np.count_nonzero(diagonal < 0))
    return dtype.type(sign), dtype.type(np.log(np.abs(diagonal)).sum())
