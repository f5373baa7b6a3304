"""cuBLAS and cuSOLVER, for what CuPy's own functions would copy, repeat or wait for."""

import cupy
import cupyx
import numpy as np

from ..passes.checks import OffPath

Factors = tuple[cupy.ndarray, cupy.ndarray]  # in Fortran order, with the pivots
_PREFIXES = {np.dtype(np.float32): "s", np.dtype(np.float64): "d"}


def _described(x: cupy.ndarray) -> tuple[int, tuple[int, ...]]:
    """A stack as cuBLAS takes its transposes: whether to transpose again, and where it is."""
    step, down, across = (stride // x.itemsize for stride in x.strides)
    return int(across != 1), (x.data.ptr, max(down, across), step)


def multiply(a: cupy.ndarray, b: cupy.ndarray) -> cupy.ndarray:
    (count, m, k), n = a.shape, b.shape[-1]
    result, scales = cupy.empty((count, m, n), a.dtype), np.array([1, 0], a.dtype)
    (flips_a, left), (flips_b, right) = _described(a), _described(b)
    ending: tuple[int, ...] = (result.data.ptr, n)
    if count == 1:
        name, left, right = "gemm", left[:2], right[:2]
    else:
        name, ending = "gemmStridedBatched", (*ending, m * n, count)
    getattr(cupy.cuda.cublas, _PREFIXES[a.dtype] + name)(
        *(cupy.cuda.device.get_cublas_handle(), flips_b, flips_a, n, m, k),
        *(scales.ctypes.data, *right, *left, scales[1:].ctypes.data, *ending),
    )
    return result


def _solver(name: str, a: cupy.ndarray, *arguments: int) -> int:
    routine = getattr(cupy.cuda.cusolver, _PREFIXES[a.dtype] + name)
    return routine(cupy.cuda.device.get_cusolver_handle(), *arguments)


def factorise(a: cupy.ndarray) -> Factors:
    lu, n = a.T.copy(), len(a)
    pivots, status = cupy.empty(n, np.int32), cupy.empty(1, np.int32)
    work = cupy.empty(_solver("getrf_bufferSize", a, n, n, lu.data.ptr, n), a.dtype)
    _solver("getrf", a, n, n, lu.data.ptr, n, work.data.ptr, pivots.data.ptr, status.data.ptr)
    if cupyx.geterr()["linalg"] == "raise" and status[0]:
        raise OffPath
    return lu, pivots


def substitute(factors: Factors, right: cupy.ndarray, is_transposed: bool) -> cupy.ndarray:
    """Takes and gives the transposes of the right side and of the solution."""
    (lu, pivots), (k, n) = factors, right.shape
    x, status = right.copy(), cupy.empty(1, np.int32)
    places = (lu.data.ptr, n, pivots.data.ptr, x.data.ptr, n, status.data.ptr)
    _solver("getrs", lu, int(is_transposed), n, k, *places)
    return x


def invert(factors: Factors) -> cupy.ndarray:
    """Gives the transpose of the inverse."""
    lu = factors[0]
    return substitute(factors, cupy.eye(len(lu), dtype=lu.dtype), False)


def sign_and_logarithm(factors: Factors) -> cupy.ndarray:
    lu, pivots = factors
    diagonal, is_kept = lu.diagonal(), pivots == cupy.arange(1, len(lu) + 1)
    sign = cupy.where(is_kept, cupy.sign(diagonal), -cupy.sign(diagonal)).prod()
    is_singular = (diagonal == 0).any()
    logarithm = cupy.log(abs(diagonal)).sum()
    return cupy.stack(
        [cupy.where(is_singular, 0, sign), cupy.where(is_singular, -np.inf, logarithm)]
    )
