import numpy as np
from scipy import fft, fftpack, integrate, interpolate, linalg, ndimage, signal, sparse, stats
from scipy.sparse import linalg as solvers
from scipy.spatial import distance

from . import Sample, complex_, invertible, positive, positive_definite, real


def host(function, *args, **options):
    return Sample(function, *args, host_only=True, **options)


def pivoting(*shape):
    return invertible(max(shape), max(shape))[::-1][: shape[0], : shape[1]].copy()


def regulators(a, b, q, r):
    q = q @ q.T
    return linalg.solve_discrete_are(a, b, q, r), linalg.solve_continuous_are(a, b, q, r)


BANDS = np.array([[0.0], [5.0], [0.0], [0.0]])
GRID = np.array([0.0, 0.7, 1.5, 2.0, 3.1, 4.0])
POINTS = np.array([0.3, 1.9, 3.6])
SPARSE = sparse.csr_array(np.triu(invertible(4, 4), -1))
SPLINE = interpolate.CubicSpline(GRID, np.sin(GRID))

SAMPLES = {
    "linalg.solve": [
        host(lambda a, b: linalg.solve(a, b, assume_a="pos"), positive_definite(3, 3), real(3)),
        host(lambda a, b: linalg.solve_triangular(a, b, "T"), invertible(3, 3), real(3, 2)),
        host(
            lambda a, b: linalg.cho_solve(linalg.cho_factor(a), b), positive_definite(3, 3), real(3)
        ),
    ],
    "Lu": [
        host(lambda a, b: linalg.lu_solve(linalg.lu_factor(a), b), pivoting(3, 3), real(3)),
        host(lambda a: linalg.lu(a), pivoting(4, 3) + np.eye(4, 3)),
        host(lambda a: linalg.lu(a, permute_l=True), invertible(3, 3)[:2] + 0.2j * real(2, 3)),
    ],
    "SolveBanded": [
        host(lambda a, b: linalg.solve_banded((2, 1), a, b), real(4, 5) / 2 + BANDS, real(5)),
        host(lambda a, b: linalg.solveh_banded(a, b), complex_(2, 4) / 2 + BANDS[:2], real(4, 2)),
    ],
    "Sylvester": [
        host(lambda *m: linalg.solve_sylvester(*m), invertible(3, 3), invertible(2, 2), real(3, 2))
    ],
    "Expm": [host(lambda a: linalg.expm(a), x / 2) for x in (real(2, 3, 3), complex_(2, 2))],
    "Riccati": [host(regulators, real(2, 2) / 2, positive(2, 1), invertible(2, 2), positive(1, 1))],
    "SquaredDistances": [host(lambda a, b: distance.cdist(a, b), real(3, 9), real(2, 9))],
    "Sqrtm": [host(lambda a: linalg.sqrtm(a), invertible(3, 3))],
    "Logm": [host(lambda a: linalg.logm(a), invertible(2, 2))],
    "linalg.eigh": [host(lambda a, b: linalg.eigh(a, b), real(3, 3), positive_definite(3, 3))],
    "linalg.toeplitz": [
        host(lambda c, r: linalg.block_diag(linalg.toeplitz(c, r), r), real(3), real(2))
    ],
    "stats.norm": [host(lambda *p: stats.norm.logpdf(*p), real(3), real(3), positive())],
    "stats.gamma": [
        host(lambda a, s: stats.gamma(a, scale=s).logsf(POINTS), positive(), positive(3))
    ],
    "stats.poisson": [host(lambda mean: stats.poisson.logpmf([0, 2, 5], mean), positive(3))],
    "stats.multivariate_normal": [
        host(
            lambda *p: stats.multivariate_normal.logpdf(*p),
            real(4, 2),
            real(2),
            positive_definite(2, 2),
        )
    ],
    "Dct": [host(lambda x: (fft.dct(x), fft.idctn(x, 1), fftpack.idct(x, n=5)), real(3, 4))],
    "Dst": [host(lambda x: (fft.dst(x, 3, axis=0), fft.idst(x, norm="ortho")), complex_(3, 4))],
    "scipy.fft": [host(lambda x: fft.irfft2(fft.rfft2(x) ** 2), real(3, 4))],
    "Slide": [
        host(lambda a, b: signal.convolve(a, b, "same"), real(5), real(2)),
        host(lambda a, b: signal.correlate2d(a, b, "same", "symm"), real(3, 4), complex_(2, 3)),
        host(lambda a, b: ndimage.convolve(a, b, mode="wrap"), real(3, 4), real(2, 3)),
    ],
    "signal.fftconvolve": [host(lambda a, b: signal.fftconvolve(a, b), real(3, 4), real(2, 2))],
    "Recurse": [
        host(
            lambda b, a, x, z: signal.lfilter(b, a, x, zi=z),
            real(2),
            real(3) / 4 + [2, 0, 0],
            real(2, 5),
            real(2, 2),
        )
    ],
    "ndimage.gaussian_filter": [
        host(
            lambda x, s: ndimage.gaussian_filter(x, s, (0, 1), radius=2),
            real(3, 4),
            positive(),
            branches=True,
        )
    ],
    "ndimage.map_coordinates": [
        host(
            lambda x, at: ndimage.map_coordinates(x, at, order=1),
            real(3, 4),
            real(2, 3, low=0, high=2),
        )
    ],
    "distance.cdist": [host(lambda a, b: distance.cdist(a, b), real(3, 2), real(4, 2))],
    "distance.pdist": [
        host(lambda a: distance.squareform(distance.pdist(a, "cosine")), real(4, 3))
    ],
    "integrate.simpson": [
        host(lambda y, x: integrate.simpson(y, x=GRID + x / 20), real(2, 6), real(6))
    ],
    "interpolate.CubicSpline": [
        host(
            lambda x, y, at: interpolate.CubicSpline(GRID + x / 30, y)(POINTS + at / 99),
            real(6),
            real(6),
            real(3),
        ),
        host(lambda at: SPLINE(POINTS + at / 99), real(3)),
    ],
    "SparseMatMul": [host(lambda x: (SPARSE @ x, x.T @ SPARSE), real(4, 2))],
    "SparseSolve": [host(lambda b: solvers.spsolve(SPARSE, b), real(4))],
    "SparseLuSolve": [host(lambda b: solvers.splu(SPARSE.tocsc()).solve(b), real(4))],
}
