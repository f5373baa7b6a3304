"""Input that SciPy rejects is rejected in the same way, eagerly and on each compiled call."""

import warnings

import numpy as np
import pytest

import autodiff as ad

linalg = pytest.importorskip("scipy.linalg")
interpolate, signal, spatial, stats = (
    pytest.importorskip(f"scipy.{name}") for name in ("interpolate", "signal", "spatial", "stats")
)

A = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 2]])
B = np.array([1.0, 2, 3])
INFINITE = np.where(np.eye(3, k=-1), np.inf, A)
TINY = np.diag([1, 1e-20, 1])
BANDS = np.array([[0.0, 1, 1], [4, 3, 2]])


def assert_rejected_alike(f, good, bad):
    total = lambda x: np.sum(f(x))
    with pytest.raises(Exception) as expected:  # noqa: B017
        f(bad)
    compiled = [ad.jit(total, strict=True), ad.jit(ad.grad(total), strict=True)]
    for g in compiled if good is not None else ():
        g(good)
    for g in (ad.grad(total), *compiled, lambda x: ad.vmap(total)(x[None])):
        with pytest.raises(Exception) as caught:  # noqa: B017
            g(bad)
        assert caught.type is expected.type


@pytest.mark.parametrize(
    "f, good, bad",
    [
        (lambda a: linalg.cholesky(a), A, INFINITE),
        (lambda a: linalg.cho_solve((a, False), B), A, INFINITE),
        (lambda a: linalg.svdvals(a), A, INFINITE),
        (lambda a: linalg.eigvalsh(a, lower=False), A, INFINITE),
        (lambda a: linalg.lu_factor(a)[0], A, A * np.nan),
        (lambda a: linalg.solve(a, B, assume_a="pos", transposed=True), A, -A),
        (lambda a: linalg.solveh_banded(a, B), BANDS, -BANDS),
        (lambda c: linalg.solve_toeplitz(c, B), A[0], np.array([1.0, 1, 0])),
        (lambda x: interpolate.CubicSpline(x, B)(1.5), B, B[::-1].copy()),
        (lambda y: interpolate.PchipInterpolator(B, y)(1.5), B, B * np.nan),
        (lambda x: interpolate.interpn((x,), B, [1.5]), B, np.array([1.0, 1, 3])),
        (lambda x: signal.detrend(x), B, B * np.nan),
        (lambda w: spatial.distance.euclidean(B, 2 * B, w), B, -B),
        (lambda a: stats.multivariate_normal.logpdf(B, B, a), A, A * np.nan),
        (lambda x: stats.dirichlet.logpdf(x, B), B / 6, B),
        (lambda a: linalg.inv(a), None, A[:2]),
        (lambda a: linalg.eigvalsh(a, subset_by_index=[1, 5]), None, A),
        (lambda a: linalg.khatri_rao(a, A[:, :1]), None, A),
    ],
)
def test_errors_are_scipys(f, good, bad):
    assert_rejected_alike(f, good, bad)


@pytest.mark.parametrize(
    "f, bad", [(lambda a: linalg.solve(a, B), TINY), (lambda a: linalg.lu_factor(a)[0], 0 * A)]
)
def test_warnings_that_are_made_errors(f, bad):
    with warnings.catch_warnings(action="error", category=linalg.LinAlgWarning):
        assert_rejected_alike(f, A, bad)


def test_check_finite_may_be_turned_off():
    f = ad.jit(lambda a: linalg.solve_triangular(a, B, check_finite=False), strict=True)
    np.testing.assert_allclose(f(INFINITE), f(A))
