import numpy as np

from . import Sample, complex_, real


def einsum(subscripts, *operands):
    return Sample(lambda *args: np.einsum(subscripts, *args), *operands)


SAMPLES = {
    "MatMul": [Sample(np.matmul, real(3, 3), real(2, 3, 1))],
    "np.dot": [Sample(np.dot, real(2, 3), real(2, 3, 2))],
    "np.vdot": [Sample(np.vdot, complex_(2, 2), complex_(4))],
    "np.inner": [Sample(np.inner, real(2, 3), real(2, 3))],
    "np.outer": [Sample(np.outer, real(2, 2), complex_(3))],
    "np.tensordot": [
        Sample(lambda a, b: np.tensordot(a, b, ([2, 0], [0, 1])), real(2, 2, 3), real(3, 2))
    ],
    "np.kron": [Sample(np.kron, real(2, 3), real(2))],
    "np.cross": [Sample(lambda a, b: np.cross(a, b, axisa=0), real(3, 2), real(3))],
    "np.vecdot": [Sample(np.vecdot, complex_(2, 3), complex_(2, 1, 3))],
    "np.linalg.multi_dot": [
        Sample(lambda *each: np.linalg.multi_dot(each), real(2), real(2, 3), real(3, 2))
    ],
    "np.einsum": [
        einsum("bij,bjk->bki", real(2, 2, 3), complex_(2, 3, 2)),
        einsum("iji,j->i", real(2, 3, 2), real(3)),
        einsum("...i,ij,...j", real(2, 3), real(3, 2), real(2, 1, 2)),
    ],
    "Convolve": [
        Sample(np.convolve, real(4), complex_(2)),
        Sample(lambda a, v: np.convolve(a, v, "same"), real(6), real(4)),
        Sample(lambda a, v: np.correlate(a, v), complex_(3), complex_(5)),
    ],
    "Sinc": [
        Sample(np.sinc, np.array([0.0, 1e-3, 0.4, -0.7, 2.5])),
        Sample(np.sinc, complex_(3) / 2),
    ],
}
if hasattr(np, "matvec"):
    SAMPLES["np.matvec"] = [Sample(np.matvec, real(2, 2, 3), real(3))]
    SAMPLES["np.vecmat"] = [Sample(np.vecmat, complex_(2, 3), complex_(3, 2))]
