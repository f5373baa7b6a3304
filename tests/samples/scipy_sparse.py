import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from . import Sample, complex_, positive, real

ROWS, COLUMNS = np.array([0, 0, 1, 2, 2, 0]), np.array([0, 2, 1, 0, 2, 2])


def matrix(values):
    return sparse.coo_array((values, (ROWS, COLUMNS))).tocsc() + 5 * sparse.eye_array(
        3, dtype=values.dtype
    )


def symmetric(values):
    half = matrix(values) + sparse.diags_array(np.arange(3, dtype=values.dtype) * 4)
    return half + half.T


def by_gmres(values, b):
    A, rtol = matrix(values), 100 * np.finfo(b.dtype).eps
    M = linalg.LinearOperator(A.shape, linalg.spilu(A).solve, dtype=b.dtype)
    return linalg.gmres(linalg.aslinearoperator(A), b, rtol=rtol, M=M)[0]


def squared_modes(values):
    w, v = linalg.eigsh(symmetric(values), 1)
    return w, v * v


def host(function, *args):
    return Sample(function, *args, host_only=True)


SAMPLES = {
    "SparseMatMul": [host(lambda values, x: matrix(values) @ x, complex_(6), real(3))],
    "SampledMatMul": [host(lambda values, x: x @ matrix(values), real(6), real(2, 3))],
    "SparseLu": [host(lambda values, b: linalg.spsolve(matrix(values), b), real(6), real(3, 2))],
    "KrylovSolve": [host(by_gmres, real(6), real(3))],
    "Eigsh": [host(squared_modes, positive(6))],
}
