"""Sparse solves and eigenvalues against their dense twins, to second order."""

import numpy as np
import pytest
from derivatives import assert_right, differences, gradients, hessians
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

sparse = pytest.importorskip("scipy.sparse")
linalg = pytest.importorskip("scipy.sparse.linalg")

N = 6
K = np.array([1.0, 1.7, 0.6])
LOAD = np.cos(np.arange(N)) + 0.5
METHODS = ["cg", "cgs", "bicg", "bicgstab", "gmres", "lgmres", "minres", "qmr", "gcrotmk", "tfqmr"]


def stiffness(k, skew=0.0):
    off = -k[0] * np.linspace(0.5, 1, N - 1)
    middle = 3 + k[1] * np.arange(N) + k[2] ** 2
    return sparse.diags_array([off, middle, off * (1 + skew)], offsets=[-1, 0, 1], format="csr")


def neumann(k, n=N):
    weights = k[0] * np.linspace(0.3, 1.1, n - 1)
    step = sparse.diags_array([-1.0, 1.0], offsets=[0, 1], shape=(n - 1, n))
    return (step.T @ sparse.diags_array(weights) @ step).tocsc()


def same_derivatives(f, reference, every_route=False):
    value, gradient = ad.value_and_grad(f)(K)
    assert_allclose(value, f(K), 1e-12)
    assert_allclose(gradient, differences(reference, K), 1e-6, 1e-9)
    hessian = ad.hessian(reference)(K)
    assert_allclose(ad.hvp(f, K, LOAD[:3]), hessian @ LOAD[:3], 1e-7, 1e-9)
    if every_route:
        assert_right(gradients(f, K), gradient, 1e-7, 1e-9)
        assert_right(hessians(f, K), hessian, 1e-7, 1e-9)


def misfit(solve, skew=0.0):
    return lambda k: np.sum(np.abs(solve(stiffness(k, skew), LOAD * k[2] + k[0]) - 0.1j) ** 3)


def dense_solve(A, b):
    return np.linalg.solve(A.toarray(), b)


@pytest.mark.parametrize("skew", [0.4, 0.3j])
@pytest.mark.parametrize(
    "solve",
    [
        lambda A, b: linalg.spsolve(A, b),
        lambda A, b: linalg.spsolve(sparse.csc_matrix(A), np.stack([b, b], 1))[:, 1],
        lambda A, b: linalg.splu(A.T).solve(b, "T"),
        lambda A, b: linalg.splu(A.conj().T, "NATURAL").solve(b, trans="H"),
        lambda A, b: linalg.factorized(A.tocsc())(b),
    ],
)
def test_direct_solves(solve, skew):
    same_derivatives(misfit(solve, skew), misfit(dense_solve, skew))


@pytest.mark.parametrize("unit", [False, True])
def test_triangular_solve(unit):
    solve = lambda A, b: linalg.spsolve_triangular(
        sparse.tril(A, format="csr"), b, unit_diagonal=unit
    )
    dense = lambda A, b: np.linalg.solve(np.tril(A.toarray(), -unit) + unit * np.eye(N), b)
    same_derivatives(misfit(solve), misfit(dense))


def test_one_factorisation_serves_every_order(monkeypatch):
    superlu, calls = linalg._dsolve.linsolve._superlu, []
    factorise = superlu.gstrf
    monkeypatch.setattr(superlu, "gstrf", lambda *a, **k: calls.append(1) or factorise(*a, **k))
    hessian = ad.hessian(misfit(lambda A, b: linalg.spsolve(A, b)))
    compiled = ad.jit(hessian, strict=True)
    compiled(K + 1)
    calls.clear()
    assert_allclose(compiled(K), hessian(K))
    assert len(calls) == 2


def test_nothing_is_made_dense():
    n = 100_000  # a dense matrix would take 80 GB

    def tip(k):
        matrix = sparse.diags_array([-k[1:-1], k[:-1] + k[1:], -k[1:-1]], offsets=[-1, 0, 1])
        return linalg.spsolve((matrix + sparse.eye_array(n)).tocsc(), np.eye(1, n)[0])[0]

    k = np.ones(n + 1)
    ratio = (3 - np.sqrt(5)) / 2  # by which the displacement falls from node to node
    assert_allclose(ad.grad(tip)(k)[:2], [-(ratio**2), -((ratio - ratio**2) ** 2)])


@pytest.mark.parametrize("method", METHODS)
def test_krylov_solvers(method):
    skew = 0 if method in ("cg", "minres") else 0.4
    solve = lambda A, b: getattr(linalg, method)(A, b, rtol=1e-12)[0]
    same_derivatives(misfit(solve, skew), misfit(dense_solve, skew))


def by_operator(A, b):
    operator = linalg.LinearOperator(A.shape, lambda v: A @ v)
    jacobi = linalg.LinearOperator(A.shape, lambda v: v / A.diagonal())
    return linalg.gmres(operator, b, rtol=1e-12, M=jacobi)[0]


def by_incomplete_factors(A, b):
    M = linalg.LinearOperator(A.shape, linalg.spilu(A.tocsc()).solve)
    return linalg.bicgstab(A, b, rtol=1e-12, M=M)[0]


def by_combined_operators(A, b):
    half = b[0] * linalg.aslinearoperator(A / b[0] / 2)
    return linalg.gmres(half + linalg.aslinearoperator(A.toarray() / 2), b, rtol=1e-12)[0]


def from_its_solution(A, b):
    return linalg.bicgstab(A, b, x0=dense_solve(A, b), rtol=1e-12)[0]


@pytest.mark.parametrize("skew", [0.4, 0.3j])
@pytest.mark.parametrize(
    "solve", [by_operator, by_incomplete_factors, by_combined_operators, from_its_solution]
)
def test_operators_preconditioners_and_warm_starts(solve, skew):
    same_derivatives(misfit(solve, skew), misfit(dense_solve, skew))


def test_a_stencil_that_closes_over_a_loop_variable():
    def f(k, solve):
        u = LOAD
        for dt in (0.5, 2.0):

            def matvec(v):
                out = v.astype(float)
                out[1:] += dt * k[0] * np.diff(v)  # noqa: B023
                return out

            u = solve(matvec, u * k[1])
        return u @ u * k[2]

    krylov = lambda matvec, b: linalg.gmres(linalg.LinearOperator((N, N), matvec), b, rtol=1e-13)[0]
    dense = lambda matvec, b: np.linalg.solve(
        np.stack([matvec(e) for e in np.eye(N) * b[0]], 1) / b[0], b
    )
    same_derivatives(lambda k: f(k, krylov), lambda k: f(k, dense), every_route=True)


def test_a_solve_inside_an_operator():
    def solve(A, b):
        inner = lambda v: v + linalg.cg(A, v, rtol=1e-13)[0]
        return linalg.cg(linalg.LinearOperator(A.shape, inner, dtype=float), b, rtol=1e-11)[0]

    dense = lambda A, b: np.linalg.solve(np.eye(N) + np.linalg.inv(A.toarray()), b)
    assert_allclose(ad.grad(misfit(solve))(K), differences(misfit(dense), K), 1e-6)


def test_a_preconditioner_made_before_the_trace_and_a_shift():
    M = linalg.LinearOperator((N, N), linalg.splu(stiffness(K + 0.2).tocsc()).solve)
    solve = lambda A, b: linalg.minres(A, b, shift=b[0], M=M, rtol=1e-14)[0]
    dense = lambda A, b: np.linalg.solve(A.toarray() - b[0] * np.eye(N), b)
    same_derivatives(misfit(solve), misfit(dense))


def test_a_right_side_of_zero_and_a_tiny_gradient():
    A = stiffness(K)
    f = lambda b: 1e-40 * linalg.bicgstab(A, b, atol=1e-8, rtol=0)[0] @ LOAD
    assert_allclose(ad.grad(f)(np.zeros(N)), 1e-40 * dense_solve(A, LOAD))


def test_a_callback_sees_the_solve_of_the_value():
    def count(k):
        seen = []
        x, info = linalg.cg(stiffness(k), LOAD * k[0], callback=seen.append)
        return x @ x + info, len(seen)

    assert ad.grad(count, has_aux=True)(K)[1] == count(K)[1] > 1


def test_compiled_code_gives_the_status_of_each_call():
    solve = lambda b: linalg.cg(stiffness(K), b, rtol=0.02, maxiter=3)
    compiled = ad.jit(solve, strict=True)
    for b in (np.linalg.eigh(stiffness(K).toarray())[1][:, 0], LOAD, LOAD + 1):
        assert compiled(b)[1] == solve(b)[1]
        assert_allclose(compiled(b)[0], solve(b)[0])


def test_a_traced_matrix_as_the_jacobian_of_an_ode():
    integrate = pytest.importorskip("scipy.integrate")

    def f(k):
        A = -stiffness(k)
        solution = integrate.solve_ivp(lambda t, y: A @ y, (0, 0.1), LOAD, "BDF", jac=A, rtol=1e-6)
        return solution.y[0, -1]

    exact = lambda k: linalg.expm_multiply(-0.1 * stiffness(k), LOAD)[0]
    assert_allclose(ad.grad(f)(K), differences(exact, K), 1e-2, 1e-5)


def mass(k):
    return sparse.diags_array(1 + k[0] * np.linspace(0, 1, N))


def modes(w, v):
    return w @ [1.0, 2.0] + np.sum(np.abs(LOAD @ v) ** 2 * [3.0, 1.0])


def dense_modes(A, M, chosen):
    root = np.sqrt(M.diagonal())
    w, v = np.linalg.eigh(A.toarray() / root / root[:, None])
    return w[chosen], v[:, chosen] / root[:, None]


@pytest.mark.parametrize(
    ("find", "has_mass", "chosen"),
    [
        (lambda A, M: linalg.eigsh(A, 2), False, [-2, -1]),
        (lambda A, M: linalg.eigsh(A, 2, M, sigma=0), True, [0, 1]),
        (lambda A, M: linalg.eigsh(linalg.aslinearoperator(A), k=2, which="SA"), False, [0, 1]),
    ],
)
def test_eigenpairs(find, has_mass, chosen):
    weigh = mass if has_mass else lambda k: sparse.eye_array(N)
    same_derivatives(
        lambda k: modes(*find(stiffness(k), mass(k))),
        lambda k: modes(*dense_modes(stiffness(k), weigh(k), chosen)),
        every_route=has_mass,
    )


def test_a_hermitian_matrix():
    hermitian = lambda k: stiffness(k) + 1j * k[1] * (sparse.eye(N, k=2) - sparse.eye(N, k=-2))

    def f(k):
        w, v = linalg.eigsh(hermitian(k), 2)
        return modes(np.sort(w), v[:, np.argsort(w)])

    same_derivatives(f, lambda k: modes(*dense_modes(hermitian(k), sparse.eye(N), [-2, -1])))


@pytest.mark.parametrize("which", ["LM", "SM", "SA"])
def test_eigenvalues_alone_come_in_scipys_order(which):
    f = lambda k: linalg.eigsh(-stiffness(k), 3, which=which, return_eigenvectors=False)
    value, tangent = ad.jvp(f, (K,), (K,))
    assert_allclose(value, f(K))
    assert_allclose(tangent, differences(f, K) @ K, 1e-6)


def test_repeated_eigenvalues_matter_only_if_they_are_used():
    spectrum = lambda k: sparse.diags_array(np.r_[k, k[0], np.linspace(3, 4, 20)])
    lowest = lambda k, count: linalg.eigsh(spectrum(k), count, sigma=0)[0]
    assert_right(gradients(lambda k: lowest(k, 3)[0] ** 2, K), [0, 0, 1.2], atol=1e-12)
    assert np.isnan(ad.jvp(lambda k: lowest(k, 2), (K,), (K,))[1][1])
    with pytest.raises(ad.AutodiffError, match="repeated"):
        ad.grad(lambda k: lowest(k, 2)[1])(K)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda k: linalg.spsolve(stiffness(k) * (k[0] - 1), LOAD), "singular"),
        *[
            (lambda k, n=n: linalg.spsolve(neumann(k, n), np.ones(n)), "singular")
            for n in (3, 7, 900)
        ],
        (lambda k: linalg.cg(stiffness(k), LOAD, maxiter=1)[0], "cg did not converge"),
        (lambda k: np.diff(linalg.minres(neumann(k), LOAD)[0]), "minres did not converge"),
        (lambda k: linalg.minres(neumann(k), LOAD - LOAD.mean())[0], "singular"),
        (lambda k: linalg.eigsh(neumann(k, 200), 1, which="SM", maxiter=1)[0], "did not converge"),
        (lambda k: linalg.splu(stiffness(k).tocsc()).U.diagonal(), "factor U"),
        (lambda k: linalg.spilu(stiffness(k).tocsc()).solve(LOAD), "preconditioner"),
        (
            lambda k: linalg.cg(linalg.LinearOperator((3, 3), lambda v: v if v[0] else k * v), k)[
                0
            ],
            "plain bool",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_refusals(f, message):
    with pytest.raises(ad.AutodiffError, match=message) as refusal:
        ad.grad(lambda k: f(k)[0])(K)
    assert __file__ in refusal.value.line


def test_a_penalty_is_not_taken_for_a_singularity():
    def f(k):
        penalty = sparse.diags_array(1e30 * np.eye(N)[0])
        return linalg.spsolve((neumann(k) + penalty).tocsc(), LOAD) @ LOAD

    assert_allclose(ad.grad(f)(K), [-f(K) / K[0], 0, 0])


def test_nor_are_unknowns_of_very_different_sizes():
    A = (stiffness(K) @ sparse.diags_array([1, 1e-20, 1, 1e15, 1, 1e-9])).tocsc()
    value, slope = ad.value_and_grad(lambda k: linalg.spsolve(k * A, LOAD)[0])(1.0)
    assert_allclose(slope, -value)


def test_compiled_code_raises_for_a_matrix_that_has_become_singular():
    compiled = ad.jit(ad.grad(lambda k: linalg.spsolve(sparse.diags_array(k).tocsc(), K)[0]))
    assert_array_equal(compiled(K), [-1, 0, 0])
    with pytest.raises(ad.AutodiffError, match="singular"):
        compiled(K - 1)


def test_a_recomputed_eigenvector_keeps_its_sign():
    def weight(mode, k):
        return mode(k)[0] ** 2

    chain = lambda k: sparse.diags_array([k, np.ones(29), np.ones(29)], offsets=[0, 1, -1])
    mode, k = lambda k: linalg.eigsh(chain(k), 1)[1][::-1, 0], np.linspace(1, 2, 30)
    want = ad.grad(lambda k: np.linalg.eigh(chain(k).toarray())[1][-1, -1] ** 2)(k)
    for _ in range(6):
        np.testing.assert_allclose(ad.grad(weight, 1)(ad.checkpoint(mode), k), want, atol=1e-9)
