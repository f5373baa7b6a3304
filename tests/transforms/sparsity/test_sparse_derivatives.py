"""Sparse Jacobians and Hessians against differences, and inside SciPy's solvers."""

import pickle
import tracemalloc

import numpy as np
import pytest
import samples
from derivatives import differences
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad
from autodiff.transforms.sparsity import colouring
from autodiff.transforms.sparsity.dependence import Pattern

sparse = pytest.importorskip("scipy.sparse")
optimize = pytest.importorskip("scipy.optimize")
integrate = pytest.importorskip("scipy.integrate")
ndimage = pytest.importorskip("scipy.ndimage")

X = 1.5 + np.cos(np.arange(1.0, 13) ** 2)
BAND = np.eye(12) - 2 * np.eye(12, k=2)
LINKS = np.array([[0, 1], [1, 2], [5, 9], [2, 0], [11, 4]])


def stencil(u):
    out = np.zeros_like(u)
    out[1:-1] = np.diff(u, 2) + np.exp(u[1:-1])
    out[0] = u[0] ** 2
    return out


def element_loop(u):
    out, total = np.zeros(len(u)), 0.0
    for i in range(1, len(u)):
        out[i] += u[i] * u[i - 1]
        total = total + u[i] ** 2
    out[0] = total
    return out


def springs(u):
    forces = np.zeros(12)
    np.add.at(forces, LINKS[:, 0], np.sin(u[LINKS[:, 0]] - u[LINKS[:, 1]]))
    return forces


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


EXACT = [
    *(stencil, element_loop, springs, ad.grad(rosenbrock), ad.checkpoint(stencil)),
    lambda x: np.append(x[1:] * x[0], np.sum(x**2)),
    lambda x: np.roll(x, 1) * x,
    lambda x: BAND @ np.sin(x) + x @ BAND,
    lambda x: (BAND * np.sin(x[:, None] - x)).sum(axis=1)[:-2],
    lambda x: x.reshape(3, 4) @ x.reshape(4, 3)[:, 0] + x[:3],
    lambda x: x.reshape(2, 2, 3) @ BAND[:3, :3],
    lambda x: np.where(np.arange(12) % 2, x, x[::-1] ** 2),
    lambda x: np.cumsum(x.reshape(2, 6) ** 2, axis=1),
    lambda x: np.linalg.norm(x.reshape(4, 3), axis=1),
    lambda x: np.linalg.solve(x[:8].reshape(2, 2, 2), x[8:].reshape(2, 2, 1)),
    lambda x: np.convolve(x, [1.0, -3, 2], "same"),
    lambda x: np.abs(np.fft.rfft(x.reshape(2, 6))),
    lambda x: ndimage.laplace(x.reshape(3, 4) ** 2, mode="wrap"),
    lambda x: ndimage.convolve(x.reshape(3, 4), np.array([[0, 1, 0], [2, 5, 3], [0, 4, 0.0]])),
    lambda x: sparse.csc_array(BAND) @ x**2 + sparse.diags(x[1:], 1) @ x,
    lambda x: np.sort(x)[:3],
    lambda x: np.array([x[0] * x[3], 1.0, x[5]]),
    lambda x: np.ones(3),
]


@pytest.mark.parametrize("f", EXACT)
def test_values_and_an_exact_pattern(f):
    got, want = ad.sparse_jacobian(f)(X), differences(f, X).reshape(-1, X.size)
    assert type(got) is sparse.csr_array and got.has_canonical_format
    assert_allclose(got.toarray(), want, 1e-6, 1e-6)
    assert got.nnz == np.count_nonzero(np.abs(want) > 1e-8)


@pytest.mark.parametrize("f", EXACT[2:6])
def test_inside_compiled_code_and_another_derivative(f):
    weights = lambda x: np.sum(ad.sparse_jacobian(f)(x) @ np.cos(x))
    compiled = ad.jit(ad.grad(weights), strict=True)
    compiled(X + 0.1)
    assert_allclose(compiled(X), differences(weights, X), 1e-6, 1e-6)


@pytest.mark.filterwarnings("ignore")
def test_no_op_loses_an_entry():
    checked = 0
    for key, family in samples.table().items():
        for sample in family[:1]:
            f, first, rest = sample.function, sample.args[0], sample.args[1:]
            value = f(*pickle.loads(pickle.dumps(sample.args)))
            if all(type(x) is np.ndarray and x.dtype == float and x.size for x in (first, value)):
                want = ad.jacobian(f)(first, *rest).reshape(value.size, first.size)
                got = ad.sparse_jacobian(f)(first, *rest).toarray()
                assert_allclose(got, want, 1e-8, 1e-10, err_msg=key)
                checked += 1
    assert checked > 100


def test_the_pattern_holds_for_other_arguments():
    def f(x, weights):
        return np.where(x > 0, x, np.roll(x, 1)) * weights + (x > 1) * x[0]

    jacobian = ad.sparse_jacobian(f)
    at_zero, elsewhere = jacobian(0 * X, 0 * X), jacobian(X, X)
    assert_array_equal(at_zero.indices, elsewhere.indices)
    assert at_zero.nnz == 12 + 12 + 10


def test_another_path_has_another_pattern():
    def f(x):
        return x[np.argmax(x)] * x if x[0] > 0 else np.diff(x, prepend=0) ** 2

    jacobian = ad.sparse_jacobian(f)
    compiled = ad.jit(lambda x: jacobian(x).toarray(), strict=True)
    for x in (X, -X, X[::-1].copy(), X + 1):
        assert_allclose(jacobian(x).toarray(), differences(f, x), 1e-6, 1e-8)
        assert_allclose(compiled(x), differences(f, x), 1e-6, 1e-8)


def test_a_compiled_result_is_a_new_sparse_array():
    compiled = ad.jit(ad.sparse_jacobian(stencil), strict=True)
    for x in (X, X + 1, X - 1):
        got = compiled(x)
        assert type(got) is sparse.csr_array
        assert_allclose(got.toarray(), differences(stencil, x), 1e-6, 1e-8)
        got.indices[:] = 0


@pytest.mark.parametrize("f", [lambda x: np.sqrt(x[1:]) * x[:-1], lambda x: np.sqrt(x[:6]) + x[6:]])
def test_a_pole_spoils_no_other_entry(f):
    x = X * (np.arange(12) != 4)
    assert_allclose(ad.sparse_jacobian(f)(x).toarray(), ad.jacobian(f)(x))


def test_a_rule_that_clips_is_not_transposed():
    @ad.custom_gradient
    def clipped(x):
        return x, lambda g: np.clip(g, -1, 1)

    f = lambda x: np.concatenate([x, 5 * clipped(x[:2])])
    assert_array_equal(ad.sparse_jacobian(f)(X).toarray(), np.r_[np.eye(12), np.eye(2, 12)])


def test_nestings_aux_and_pickles():
    f = lambda t, p, y: ({"a": p["u"] * y[:2], "b": t * y[2]}, "note")
    jacobian = ad.sparse_jacobian(f, argnums=(1, 2), has_aux=True)
    got, aux = jacobian(7.0, {"u": X[:2]}, np.array([3.0, 4, 5]))
    assert_allclose(got.toarray(), [[3, 0, X[0], 0, 0], [0, 4, 0, X[1], 0], [0, 0, 0, 0, 7]])
    assert aux == "note"
    hessian = pickle.loads(pickle.dumps(ad.sparse_hessian(np.prod)))
    assert_allclose(
        hessian(np.float32([2, 3])).toarray(), np.float32([[0, 1], [1, 0]]), strict=True
    )


def test_complex_values_are_refused():
    with pytest.raises(ad.AutodiffError, match="real and imaginary"):
        ad.sparse_jacobian(lambda x: 1j * x)(X)


def test_a_written_out_length_stays_sparse():
    length = lambda y: np.sum(np.sqrt(1 + np.diff(y) ** 2))
    got = ad.sparse_hessian(length)(X)
    assert_allclose(got.toarray(), ad.hessian(length)(X))
    assert got.nnz == 3 * 12 - 2


def test_a_full_jacobian_is_refused_before_it_takes_the_memory():
    with pytest.raises(ad.AutodiffError, match="not sparse"):
        ad.sparse_jacobian(lambda x: x / np.sum(x))(np.ones(100_000))


def test_an_arrow_takes_few_passes():
    arrow = sparse.lil_array(sparse.diags_array([1.0, 1, 1], offsets=[-1, 0, 1], shape=(500, 500)))
    arrow[0], arrow[:, 0] = 1, 1
    rows = arrow.tocsr()
    plan = colouring.plan(Pattern(rows.indices, rows.indptr, rows.shape))
    assert plan.forward.size + plan.backward.size <= 6


def test_memory_is_linear_in_the_nonzeros():
    def f(x):
        total = 0.0
        for part in x.reshape(500, -1):
            total = total + part @ part
        return np.append(x[1:] * x[0], total)

    x = np.linspace(1, 2, 20_000)
    tracemalloc.start()
    got = ad.sparse_jacobian(f)(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(got[[-1]].data, 2 * x)
    assert peak < 400 * got.nnz


def test_in_least_squares_trust_constr_and_solve_ivp():
    residual = lambda x: np.append(10 * (x[1:] - x[:-1] ** 2), 1 - x[:-1])
    fit = optimize.least_squares(residual, np.zeros(6), ad.sparse_jacobian(residual))
    assert_allclose(fit.x, 1, 1e-5)

    circles = lambda x: x[::2] ** 2 + x[1::2] ** 2
    multiplied = ad.sparse_hessian(lambda x, v: v @ circles(x))
    constraint = optimize.NonlinearConstraint(
        circles, 2, 2, ad.sparse_jacobian(circles), multiplied
    )
    options = {"jac": ad.grad(rosenbrock), "hess": ad.sparse_hessian(rosenbrock)}
    found = optimize.minimize(
        rosenbrock, np.full(4, 0.8), (), "trust-constr", **options, constraints=constraint
    )
    assert_allclose(found.x, 1, 1e-5)

    decay = lambda t, y: -1e3 * t * y**2
    solution = integrate.solve_ivp(
        decay, (0, 1), X, "BDF", jac=ad.sparse_jacobian(decay, 1), rtol=1e-6
    )
    assert_allclose(solution.y[:, -1], 1 / (1 / X + 500), 1e-2)
