import numpy as np
from numpy import linalg

import autodiff as ad
from gradients.determinants import curvature
from gradients.triangular import solve_triangular

from . import Sample, complex_, invertible, positive_definite, real


def spread(*shape):
    """Matrices whose eigenvalues and singular values are far apart."""
    return real(*shape, low=-0.4, high=0.4) + np.eye(*shape[-2:]) * (2.0 + 2 * np.arange(shape[-1]))


def spread_complex(*shape):
    return spread(*shape) + 0.2j * real(*shape)


def as_tuple(function, *args, **kwargs):
    return lambda a: tuple(function(a, *args, **kwargs))


def truncated(a):
    u, s, vh = linalg.svd(a)
    return u[:, :2] * s[:2] @ vh[:2]


def sum_of_distances(points):
    return np.sum(linalg.norm(points[:, None] - points, axis=-1))


ROTATING = np.array([[0.3, -2.0, 0.1], [1.0, 0.2, 0.4], [0.2, 0.1, 3.0]])

SAMPLES = {
    "SolveTriangular": [
        Sample(lambda a, b: solve_triangular(a, b, lower=True), spread(2, 3, 3), real(3, 2)),
        Sample(
            lambda a, b: solve_triangular(a, b, lower=False), spread_complex(3, 3), complex_(3, 1)
        ),
    ],
    "Cholesky": [
        Sample(linalg.cholesky, positive_definite(2, 3, 3)),
        Sample(linalg.cholesky, spread_complex(3, 3)),
        Sample(lambda a: linalg.cholesky(a, upper=True), spread_complex(3, 3)),
    ],
    "Qr": [
        Sample(as_tuple(linalg.qr), spread(2, 4, 2)),
        Sample(as_tuple(linalg.qr), spread_complex(2, 3)),
        Sample(lambda a: linalg.qr(a, "r"), spread(3, 3)),
        Sample(as_tuple(linalg.qr, "complete"), spread(2, 4, 2)),
        Sample(as_tuple(linalg.qr, "complete"), spread_complex(3, 2)),
        Sample(as_tuple(linalg.qr, "raw"), spread(2, 3)),
        Sample(as_tuple(linalg.qr, "raw"), spread_complex(3, 2)),
    ],
    "Eigh": [
        Sample(as_tuple(linalg.eigh), spread(2, 3, 3)),
        Sample(as_tuple(linalg.eigh), spread_complex(3, 3)),
        Sample(as_tuple(linalg.eigh, "U"), spread_complex(3, 3)),
        Sample(linalg.eigvalsh, spread(3, 3)),
    ],
    "Eig": [
        Sample(as_tuple(linalg.eig), spread(2, 3, 3)),
        Sample(as_tuple(linalg.eig), ROTATING),
        Sample(as_tuple(linalg.eig), spread_complex(3, 3)),
        Sample(linalg.eigvals, ROTATING),
    ],
    "Svd": [
        Sample(as_tuple(linalg.svd), spread(2, 3, 2)),
        Sample(as_tuple(linalg.svd), spread(2, 3)),
        Sample(as_tuple(linalg.svd), spread_complex(3, 3)),
        Sample(as_tuple(linalg.svd, False), spread_complex(2, 3)),
        Sample(as_tuple(linalg.svd, False), spread_complex(5, 2)),
        Sample(linalg.svdvals, spread(2, 4)),
    ],
    "AnyBasis": [Sample(truncated, spread(5, 3))],
    "np.linalg.svd": [Sample(as_tuple(linalg.svd, hermitian=True), spread(3, 3) - 3.5 * np.eye(3))],
    "Pinv": [
        Sample(linalg.pinv, spread(2, 3, 2)),
        Sample(linalg.pinv, spread_complex(2, 3)),
        Sample(lambda a: linalg.pinv(a, hermitian=True), spread(3, 3)),
        Sample(lambda a: linalg.pinv(a, 0.5), spread_complex(4, 3)),
    ],
    "np.linalg.lstsq": [
        Sample(lambda a, b: linalg.lstsq(a, b), spread(4, 2), real(4)),
        Sample(lambda a, b: linalg.lstsq(a, b), spread_complex(2, 3), real(2, 2)),
    ],
    "Det": [
        Sample(linalg.det, real(2, 1, 1)),
        Sample(linalg.det, real(2, 2, 2)),
        Sample(linalg.det, complex_(3, 3)),
    ],
    "Cofactors": [Sample(linalg.det, invertible(2, 4, 4)), Sample(linalg.det, complex_(4, 4))],
    "DetCurvature": [Sample(lambda a, t: curvature(a, t), invertible(4, 4), real(4, 4))],
    "Fragile": [Sample(lambda a: linalg.eigvalsh(a)[-1], np.eye(3) + 1)],
    "Kinked": [Sample(ad.grad(sum_of_distances), real(3, 2))],
    "np.linalg.matrix_power": [
        Sample(lambda a: linalg.matrix_power(a, 5), real(2, 2, 2)),
        Sample(lambda a: linalg.matrix_power(a, -2) + linalg.matrix_power(a, 0), invertible(2, 2)),
    ],
    "np.linalg.tensorsolve": [
        Sample(
            lambda a, b: linalg.tensorsolve(a, b, (0,)), spread(4, 4).reshape(4, 2, 2), real(2, 2)
        )
    ],
    "np.linalg.tensorinv": [Sample(linalg.tensorinv, spread(4, 4).reshape(2, 2, 4))],
    "np.linalg.trace": [
        Sample(lambda a: linalg.trace(linalg.matrix_transpose(a), offset=1), real(2, 3, 3))
    ],
    "np.linalg.diagonal": [Sample(linalg.diagonal, real(2, 2, 3))],
    "Norm": [Sample(linalg.norm, real(2, 3)), Sample(linalg.norm, complex_(3))],
    "np.linalg.norm": [
        Sample(lambda x: [linalg.norm(x, p, 0) for p in (1, 1.5, 3, -2, np.inf)], real(3, 2)),
        Sample(lambda x: [linalg.norm(x, p) for p in (2, "nuc", -1, np.inf)], spread(3, 2)),
    ],
    "np.linalg.vector_norm": [Sample(lambda x: linalg.vector_norm(x, ord=3), complex_(2, 2))],
    "np.linalg.cond": [Sample(lambda a: (linalg.cond(a), linalg.cond(a, 1)), spread(2, 3, 3))],
}
