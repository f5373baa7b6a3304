"""Singular and rank-deficient matrices, and repeated eigenvalues and singular values."""

import itertools

import numpy as np
import pytest
from derivatives import (
    assert_right,
    assert_right_or_nan,
    differences,
    gradients,
    hessians,
    second_differences,
)
from numpy import linalg

import autodiff as ad
from gradients.triangular import solve_triangular


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def with_singular_values(values, rows=None):
    n = len(values)
    return linalg.qr(normal(rows or n, n))[0] * values @ linalg.qr(normal(2, n, n)[1])[0]


def with_eigenvalues(values):
    q = linalg.qr(normal(len(values), len(values)))[0]
    return q * values @ q.T


def leibniz(a):
    """The determinant as the polynomial that it is."""
    orders = np.array(list(itertools.permutations(range(len(a)))))
    signs = np.rint(linalg.det(np.eye(len(a))[orders]))
    entries = a[np.arange(len(a)), orders]
    for i in range(len(a)):
        signs = signs * entries[:, i]
    return np.sum(signs)


@pytest.mark.parametrize(
    "a",
    [
        np.zeros((1, 1)),
        np.zeros((2, 2)),
        np.arange(9.0).reshape(3, 3),
        np.arange(16.0).reshape(4, 4),
        np.diag([1.0, -2, 3, 0]),
        np.zeros((4, 4)),
        with_singular_values([3, 2, 1, 0]),
        with_singular_values([3, 2, 1, 1e-9]),
        with_singular_values([3, 3, 0, 0]),
    ],
)
def test_determinant_of_singular_matrices(a):
    assert_right(gradients(linalg.det, a), ad.grad(leibniz)(a), atol=1e-11)
    assert_right(hessians(linalg.det, a), ad.hessian(leibniz)(a), atol=1e-11)
    along = lambda f: ad.grad(ad.grad(ad.grad(lambda t: f(a + t * normal(*a.shape)))))(0.0)
    assert_right_or_nan({"third order": along(linalg.det)}, along(leibniz))


def test_cofactors_where_the_determinant_underflows():
    assert_right(gradients(linalg.det, 1e-90 * np.eye(4)), 1e-270 * np.eye(4))


def test_singular_matrix_in_a_stack_leaves_the_others_alone():
    a = np.stack([np.ones((4, 4)), 2 * np.eye(4)])
    want = np.stack([np.zeros((4, 4)), np.eye(4)])
    np.testing.assert_allclose(ad.grad(lambda a: linalg.det(a)[1])(a), 8 * want, atol=1e-12)
    got = ad.grad(lambda a: np.sum(linalg.slogdet(a)[1]))(a)
    assert np.isnan(got[0]).all()
    np.testing.assert_allclose(got[1], want[1] / 2)


REPEATED = [2 * np.eye(3), np.zeros((3, 3)), with_eigenvalues([2.0, 2.0, 5.0])]
SQUARED_SPECTRA = {
    "eigvalsh": lambda a: np.sum((linalg.eigvalsh((a + a.T) / 2) - 2) ** 2),
    "eigh": lambda a: np.sum((linalg.eigh((a + a.T) / 2)[0] - 2) ** 2),
    "eigvals": lambda a: np.real(np.sum((linalg.eigvals((a + a.T) / 2) - 2) ** 2)),
}


@pytest.mark.parametrize("name", SQUARED_SPECTRA)
@pytest.mark.parametrize("a", REPEATED)
def test_repeated_eigenvalues_alone(name, a):
    smooth = lambda a: np.sum(((a + a.T) / 2 - 2 * np.eye(3)) ** 2)
    assert_right(gradients(SQUARED_SPECTRA[name], a), ad.grad(smooth)(a), atol=1e-12)
    assert_right_or_nan(hessians(SQUARED_SPECTRA[name], a), ad.hessian(smooth)(a))


@pytest.mark.parametrize("a", [*REPEATED, with_singular_values([3, 1, 0], 4), np.ones((2, 2))])
def test_repeated_and_zero_singular_values_alone(a):
    f = lambda a: np.sum(linalg.svd(a)[1] ** 2)
    assert_right(gradients(f, a), 2 * a, atol=1e-12)
    assert_right_or_nan(hessians(f, a), 2 * np.eye(a.size).reshape(a.shape * 2))


@pytest.mark.parametrize("a", [*REPEATED, with_eigenvalues([2.0, 2.0 + 1e-14, 5.0])])
@pytest.mark.parametrize("factorise", ["eigh", "eig", "svd"])
def test_rebuilding_a_matrix_with_repeated_values(a, factorise):
    weights = np.array([[0.0, 1, 2], [1, 0, 3], [2, 3, 0]])

    def f(a):
        if factorise == "svd":
            u, s, vh = linalg.svd(a)
            return np.sum(weights * (u * s @ vh))
        w, v = getattr(linalg, factorise)((a + a.T) / 2)
        return np.real(np.sum(weights * (v * (w - 2) @ linalg.inv(v))))

    assert_right_or_nan(gradients(f, a), weights)
    assert_right_or_nan(hessians(f, a), 0)


SIMPLE_AMONG_REPEATED = {
    "eigh": (lambda a: linalg.eigh(a)[1][:, -1], with_eigenvalues([0.0, 0.0, 5.0])),
    "svd left": (lambda a: linalg.svd(a)[0][:, 0], with_singular_values([4, 0, 0], 5)),
    "svd right": (lambda a: linalg.svd(a)[2][0], with_singular_values([4, 1, 1])),
    "null vector": (lambda a: linalg.svd(a)[2][-1], with_singular_values([4, 1, 0], 4)),
    "null vector, wide": (lambda a: linalg.svd(a)[2][-1], with_singular_values([2, 2], 3).T),
}


@pytest.mark.parametrize("name", SIMPLE_AMONG_REPEATED)
def test_a_simple_vector_does_not_mind_the_others(name):
    vector, a = SIMPLE_AMONG_REPEATED[name]
    f = lambda a: np.sum(vector(a) * np.cos(np.arange(len(vector(a))))) ** 2
    assert_right(gradients(f, a), differences(f, a), atol=1e-8)
    assert_right_or_nan(hessians(f, a), second_differences(f, a), atol=1e-5)


def test_curvature_of_a_simple_eigenvalue_among_repeated_ones():
    f, a = lambda a: linalg.eigvalsh(a)[-1], with_eigenvalues([1.0, 1.0, 5.0])
    assert_right(hessians(f, a), second_differences(f, a), atol=1e-6)


@pytest.mark.parametrize("a", [np.array([[2.0, 1], [0, 2]]), np.eye(3, k=1)])
def test_defective_matrices(a):
    f = lambda a: np.real(np.sum(linalg.eigvals(a) ** 2))
    assert_right_or_nan(gradients(f, a), 2 * a.T)


def test_null_space_of_several_dimensions():
    a = normal(2, 5)
    span = lambda a: np.sum((linalg.svd(a)[2][2:] @ np.arange(5.0)) ** 2)
    np.testing.assert_allclose(ad.grad(span)(a), differences(span, a), atol=1e-7)
    assert_right_or_nan(gradients(span, a), differences(span, a), atol=1e-7)
    basis = lambda a: linalg.svd(a)[2][2] @ np.arange(5.0)
    assert_right_or_nan(gradients(basis, a), differences(basis, a), atol=1e-7)


@pytest.mark.parametrize("rcond", [None, 1e-6])
def test_pseudo_inverse_with_repeated_singular_values(rcond):
    f, a = lambda a: np.sum(linalg.pinv(a, rcond) * normal(2, 3)), np.eye(3, 2)
    assert_right(gradients(f, a), differences(f, a), atol=1e-8)
    assert_right(hessians(f, a), second_differences(f, a), atol=1e-6)


@pytest.mark.parametrize("values", [[3, 3, 0], [3, 2, 0.2], [3, 0.1, 0.1]])
def test_pseudo_inverse_that_drops_singular_values(values):
    f, a = lambda a: np.sum(linalg.pinv(a, 0.2) * normal(3, 4)), with_singular_values(values, 4)
    assert_right(gradients(f, a), differences(f, a), atol=1e-8)
    assert_right_or_nan(hessians(f, a), second_differences(f, a), atol=1e-5)


def test_least_squares_at_constant_rank():
    basis, b = normal(2, 3), normal(4)
    f = lambda x: np.sum(linalg.lstsq(x @ basis, b, 1e-15)[0] ** 2)
    closed = lambda x: np.sum((linalg.pinv(basis) @ linalg.solve(x.T @ x, x.T @ b)) ** 2)
    assert_right(gradients(f, normal(4, 2)), ad.grad(closed)(normal(4, 2)))
    assert_right(hessians(f, normal(4, 2)), ad.hessian(closed)(normal(4, 2)))


@pytest.mark.parametrize("a", [np.ones((3, 2)), np.zeros((2, 2)), with_singular_values([2, 0], 3)])
def test_qr_of_dependent_columns(a):
    f = lambda a: np.sum(linalg.qr(a, "r") ** 2)
    assert_right_or_nan(gradients(f, a), 2 * a)


@pytest.mark.parametrize("columns", [3, 70])
@pytest.mark.parametrize("lower", [True, False])
def test_triangular_solve_in_blocks(lower, columns):
    a, b = normal(2, 75, 75) / 8 + 2 * np.eye(75), normal(75, columns)
    want = linalg.solve(np.tril(a) if lower else np.triu(a), b)
    np.testing.assert_allclose(solve_triangular(a, b, lower=lower), want, atol=1e-12)
