"""Each program gives SciPy's own result, in its class, and the derivative that differences give."""

import copy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from derivatives import differences
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

sparse = pytest.importorskip("scipy.sparse")
csgraph = pytest.importorskip("scipy.sparse.csgraph")
linalg = pytest.importorskip("scipy.sparse.linalg")

pytestmark = pytest.mark.filterwarnings(
    "ignore::scipy.sparse.SparseEfficiencyWarning", "ignore:the matrix subclass"
)

ROWS, COLUMNS = np.array([3, 0, 0, 1, 2, 2, 3, 0]), np.array([3, 0, 2, 1, 0, 2, 1, 2])
X = np.array([1.3, 0.7, -0.4, 2.1, 0.9, -1.6, 0.5, 0.25])
DENSE = np.array([[2.0, 0, 0, 1], [0, 3, 1, 0], [0, 0, 4, 0], [1, 0, 0.5, 5]])
V = np.array([1.0, -2.0, 0.5, 3.0])
KINDS = ("array", "matrix")
FORMATS = ("csr", "csc", "coo", "lil", "dok", "dia", "bsr")


def assembled(x, format="csr", kind="array"):
    return getattr(sparse, f"coo_{kind}")((x, (ROWS, COLUMNS)), (4, 4)).asformat(format)


def densely(y):
    return y.toarray() if sparse.issparse(y) else np.asarray(y)


def form(y):
    if sparse.issparse(y):
        return y.format, isinstance(y, sparse.sparray), y.shape, y.dtype
    return np.shape(y), hasattr(y, "A1")


def agrees(f, x=X, compiled=False):
    forms = []

    def dense(x):
        forms.append(form(y := f(x)))
        return densely(y)

    want = dense(x)
    direction, weights = np.cos(np.arange(x.size)), np.sin(np.arange(1, want.size + 1))
    slope = differences(lambda step: dense(x + step * direction), np.zeros(1))[..., 0]
    value, tangent = ad.jvp(dense, (x,), (direction,))
    assert forms[-1] == forms[0]
    assert_allclose(value, want, 1e-13, 1e-14)
    assert_allclose(tangent, slope, 1e-6, 1e-8)
    gradient = ad.grad(lambda x: weights @ densely(f(x)).ravel())
    gradient = ad.jit(gradient, strict=True) if compiled else gradient
    if compiled:
        gradient(x + 0.01)
    assert_allclose(gradient(x) @ direction, weights @ slope.ravel(), 1e-6, 1e-8)


ANY_FORMAT = {
    "itself": lambda A, B, x: A,
    "sums": lambda A, B, x: B + A - 2 * A.T - (B - A),
    "scaled": lambda A, B, x: -(x[0] * B) * 2 / x[1],
    "by_dense": lambda A, B, x: (A + DENSE) - (np.outer(x[:4], V) - B),
    "vectors": lambda A, B, x: A @ x[:4] + V @ A + x[4:] @ B + A.dot(V),
    "columns": lambda A, B, x: (x.reshape(2, 4) @ A).T + A @ DENSE[:, :2],
    "product": lambda A, B, x: B @ A @ A.T,
    "star": lambda A, B, x: A * B + B * A,
    "multiply": lambda A, B, x: A.multiply(x[:4]) + B.multiply(x[4:, None]) + B.multiply(A),
    "sum": lambda A, B, x: A.sum(axis=0) + A.mean(axis=1) + A.sum() + A.trace(),
    "diagonal": lambda A, B, x: A.diagonal(-2),
    "reshape": lambda A, B, x: A.reshape(2, 8),
    "blocks": lambda A, B, x: sparse.bmat([[A, None], [B, x[0] * B]]),
    "kron": lambda A, B, x: sparse.kron(A, B) + sparse.kron(DENSE, A, "csr"),
    "absolute": lambda A, B, x: abs(A).power(1.5),
}


@pytest.mark.parametrize(("format", "kind"), [*zip(FORMATS, KINDS * 4), ("csr", "matrix")])
@pytest.mark.parametrize("name", ANY_FORMAT)
def test_in_every_format(name, format, kind):
    B = getattr(sparse, f"{format}_{kind}")(DENSE)
    agrees(lambda x: ANY_FORMAT[name](assembled(x, format, kind), B, x))


@pytest.mark.parametrize("name", ["sums", "vectors", "product", "sum"])
def test_compiled(name):
    B = sparse.csc_matrix(DENSE)
    agrees(lambda x: ANY_FORMAT[name](assembled(x, "csr", "matrix"), B, x), compiled=True)


@pytest.mark.parametrize(("format", "kind"), [*zip(["csr", "csc", "lil"], KINDS * 2)])
@pytest.mark.parametrize(
    "key",
    [
        *(np.s_[0, 2], np.s_[0, 1], np.s_[1:, :-1], np.s_[2], np.s_[:, 1], np.s_[::-2]),
        *(np.s_[[0, 3], [2, 1]], np.s_[[3, 0, 3], :], np.ix_([0, 2], [2, 0]), V > 0),
    ],
    ids=str,
)
def test_subscripts(key, format, kind):
    agrees(lambda x: assembled(x, format, kind)[key])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("format", ["csr", "csc", "lil", "dok"])
def test_assignments(format, kind):
    def f(x):
        A = getattr(sparse, f"{format}_{kind}")(DENSE)
        for i in range(3):
            A[i, i + 1] -= x[i] * A[i, i]
        A[0, :] = 0
        A[0, 0] = 1.0
        A[np.ix_([1, 2], [0, 3])] += x[4:].reshape(2, 2)
        A[3, 1:3] = x[:2] ** 2
        A[2:, 2:] = assembled(x, "csr", kind)[:2, :2]
        A.setdiag(x[3], -3)
        A *= x[5]
        A += assembled(x, format, kind)
        return A

    agrees(f, compiled=kind == "array" and format == "lil")


def new_data(x):
    A = sparse.csr_array(DENSE)
    A.data = A.data * x
    transposed = A.T
    A.data[1:] *= x[0]
    A /= x[1]
    return transposed


def written_data(x):
    A = sparse.csr_array(DENSE).copy()
    A.data[:] = x
    return A.tocsc()


def reused_buffer(x):
    data = x * 1
    A = sparse.csr_array((data, COLUMNS, [0, 2, 4, 6, 8]))
    data[2] = x[0] ** 2
    return A


def boundary_rows(x):
    A = assembled(x, "lil", "matrix")
    A[[0, 3], :] = 0
    A.setdiag([1.0, 2.0])
    return A.tocsc()


def matrix_rules(x):
    A = assembled(x, "csr", "matrix")
    square, rows = A.todense(), A.sum(axis=1)
    flat = np.asarray(rows).ravel() * np.array(A.sum(0)).flatten() * rows.A1
    return (square * square + A * rows * flat + np.exp(square[0]) / rows.T * 2).sum(axis=1) + (
        np.multiply(rows, rows) + A.sum(0) * rows
    )


PROGRAMS = [
    lambda x: sparse.csr_matrix((x, (ROWS, COLUMNS))),
    lambda x: sparse.csc_array((list(x), (list(ROWS), list(COLUMNS))), shape=(5, 4), dtype=float),
    lambda x: sparse.csc_array((x, COLUMNS, [0, 1, 4, 8, 8])) @ sparse.eye_array(4),
    lambda x: sparse.csr_array(np.diag(x)),
    lambda x: sparse.lil_matrix(sparse.coo_array(x.reshape(2, 4))),
    lambda x: sparse.dia_array((x.reshape(2, 4), [-1, 2]), shape=(4, 4)).tocsr(),
    lambda x: sparse.bsr_array((x.reshape(2, 2, 2), [1, 0], [0, 1, 2])),
    lambda x: sparse.coo_array(x) @ x,
    lambda x: assembled(x)[0] @ assembled(x),
    lambda x: assembled(x) @ assembled(x)[0],
    lambda x: sparse.diags(x),
    lambda x: sparse.diags([x[1:], -2.0, x[0]], [-1, 0, 1], shape=(8, 8), format="csc"),
    lambda x: sparse.diags_array([x[:3], np.arange(4)], offsets=[1, 0], dtype=float),
    lambda x: sparse.spdiags([x, -x], [0, 2], 8, 8),
    lambda x: sparse.block_array([[assembled(x), x.reshape(4, 2)]], format="csc"),
    lambda x: sparse.vstack([assembled(x), sparse.csr_array(DENSE)]),
    lambda x: sparse.hstack((sparse.eye(4), assembled(x, "coo", "matrix")), "csr"),
    lambda x: sparse.block_diag([assembled(x), sparse.eye_array(2)]),
    lambda x: sparse.kron(sparse.eye(3), x.reshape(2, 4)),
    lambda x: sparse.kronsum(assembled(x), sparse.csr_array(DENSE)),
    lambda x: sparse.tril(assembled(x, "coo"), -1) + sparse.triu(assembled(x), format="csc"),
    lambda x: sparse.find(assembled(x))[2] * assembled(x).nonzero()[1],
    lambda x: assembled(x).maximum(assembled(x).T).minimum(0.8),
    lambda x: assembled(x).max(axis=0).toarray() + assembled(x).min(),
    lambda x: assembled(x, "csc", "matrix").min(axis=1),
    lambda x: assembled(x).tanh(),
    lambda x: assembled(x, "csr", "matrix").getrow(2) @ assembled(x, "csc", "matrix").getcol(0),
    lambda x: assembled(x, "csr", "matrix") ** 3,
    lambda x: (assembled(x) / x[:4]).tocsr(),
    lambda x: copy.deepcopy((1j * assembled(x) + assembled(x * x)).conj().T).imag,
    lambda x: assembled(x).data * assembled(x).indices * assembled(x).nnz,
    lambda x: sparse.lil_array(DENSE) / x[0] + (sparse.dok_array(DENSE) + assembled(x, "dok")),
    lambda x: linalg.matrix_power(assembled(x), 2),
    lambda x: linalg.norm(assembled(x)) * linalg.norm(assembled(x), 1),
    lambda x: linalg.norm(assembled(x), axis=0) + linalg.norm(assembled(x), np.inf, 1),
    lambda x: linalg.expm_multiply(4 * assembled(x), V) / 1e3,
    lambda x: linalg.expm_multiply(sparse.csr_array(DENSE), x[:4], 0, x[7], 3),
    lambda x: csgraph.laplacian(assembled(x * x), symmetrized=True),
    lambda x: csgraph.laplacian(assembled(x * x), normed=True, use_out_degree=True),
    lambda x: csgraph.laplacian(assembled(x * x).toarray(), normed=True),
    lambda x: x[:4] * csgraph.connected_components(assembled(x))[0],
    *(new_data, written_data, reused_buffer, boundary_rows, matrix_rules),
]


@pytest.mark.parametrize("f", PROGRAMS)
def test_programs(f):
    agrees(f)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: assembled(x) + assembled(x).T,
        lambda x: assembled(x, "lil") @ assembled(x, "dia"),
        lambda x: sparse.diags(x).tocsr() * x[1],
        lambda x: sparse.csr_array(np.outer(x, x)),
        lambda x: x[0] * sparse.lil_array(DENSE),
        lambda x: assembled(x).multiply(assembled(x + 1)),
        lambda x: linalg.expm_multiply(assembled(0.0 * x + x[0]), x[:4] * x[0] + x[0]),
    ],
)
def test_an_entry_that_is_zero_keeps_its_derivative(f):
    agrees(f, X * (np.arange(8) % 3 > 0))


def test_under_vmap():
    f = lambda x: (assembled(x) @ assembled(x).T)[1:] @ x[:4]
    batch = np.stack([X, X[::-1]])
    assert_allclose(ad.vmap(ad.jacobian(f))(batch), [differences(f, x) for x in batch], 1e-6, 1e-8)


def test_indices_that_are_arguments_of_a_compiled_function():
    f = lambda x, rows: np.sum((sparse.csr_array((x, (rows, COLUMNS)), (4, 4)) @ V) ** 2)
    compiled = ad.jit(ad.grad(f), strict=True)
    for rows in (ROWS, ROWS[::-1].copy(), ROWS):
        assert_allclose(compiled(X, rows), differences(lambda x, r=rows: f(x, r), X), 1e-6)


def test_a_compiled_float_leaves_a_matrix_a_matrix():
    f = lambda c, x: np.asarray((c * assembled(x, "csr", "matrix").todense()) * DENSE)
    compiled = ad.jit(f, strict=True)
    for c in (2.0, 3.0):
        assert_allclose(compiled(c, X), c * assembled(X) @ DENSE)


def test_the_transforms_see_the_entries():
    def f(x):
        A = assembled(x)
        return (ad.stop_gradient(A) @ x[:4]).sum() + ad.checkpoint(lambda A: A.sum())(A), A

    gradient, A = ad.grad(f, has_aux=True)(X)
    assert_allclose(gradient, 1 + np.pad(assembled(X).sum(axis=0), (0, 4)))
    assert type(A) is sparse.csr_array
    assert_array_equal(A.toarray(), assembled(X).toarray())


def test_a_matrix_that_outlives_its_trace_acts_as_a_plain_one():
    A = sparse.csc_array(DENSE)

    def f(x):
        A.data = x
        return A.sum()

    ad.grad(f)(X)
    want = sparse.csc_array((X, A.indices, A.indptr))
    assert_allclose(linalg.spsolve(A, V), linalg.spsolve(want, V))
    assert type(A @ A) is sparse.csc_array and (want != A).nnz == 0


def test_a_pause_of_the_tape_cuts_no_derivative():
    with ad.Tape() as tape:
        x, A = tape.watch(X), sparse.lil_array((2, 2))
        A[0, 0], A[1, 0] = x[0], 3 * x[1]
        with tape.stop_recording():
            A.toarray(), A.nnz, str(A)
        y = A.sum()
    assert_array_equal(tape.gradient(y, x)[:3], [1, 3, 0])


def test_a_paused_tape_follows_a_sort():
    with ad.Tape() as tape:
        x = tape.watch(V)
        A = sparse.csr_array((x, [1, 0, 1, 1], [0, 2, 4]))
        with tape.stop_recording():
            A.sum_duplicates()
        y = np.sum(A @ [1, 2])
    assert_array_equal(tape.gradient(y, x), [2, 1, 2, 2])


def test_sorting_a_constant_later_changes_no_result():
    def f(x):
        A = sparse.csr_array((V.copy(), [1, 0, 1, 0], [0, 2, 4]))
        scaled = x[0] * A
        A.sort_indices()
        return scaled

    agrees(f)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: sparse.csr_array(np.diag(x)).data, "leaves them out of `.data`"),
        (lambda x: assembled(x - X).nonzero(), "leaves them out of nonzero"),
        (lambda x: assembled(x) / assembled(x), "divide_sparse does not support"),
        (lambda x: assembled(x).reshape(2, 2, 4), "3 dimensions"),
        (lambda x: assembled(x).resize(5, 5), "csr_array.resize does not support"),
        (lambda x: assembled(x, "lil").data, "lil_array.data does not support"),
        (lambda x: csgraph.dijkstra(assembled(x * x)), "add up graph"),
        (lambda x: csgraph.minimum_spanning_tree(x.reshape(2, 4)), "add up graph"),
        (lambda x: linalg.inv(assembled(x)), "spsolve"),
        (lambda x: linalg.expm(assembled(x)), "expm_multiply"),
        (lambda x: linalg.svds(assembled(x), 1), "eigsh"),
        (lambda x: linalg.eigs(linalg.LinearOperator((8, 8), lambda v: x * v), 1), "eigsh"),
        (lambda x: linalg.lsqr(sparse.eye_array(8), x), "spsolve or cg"),
        (lambda x: V * assembled(x, "csr", "matrix").todense(), "a @ m"),
    ],
)
def test_refusals_name_the_line(f, message):
    with pytest.raises(ad.AutodiffError, match=message) as refusal:
        ad.grad(f)(X)
    assert __file__ in refusal.value.line


@pytest.mark.parametrize(
    "program",
    [
        "A = sparse.lil_array((1, 1)); f = lambda x: (A.__setitem__((0, 0), 2 * x), A.sum())[1]",
        "ad.grad(abs)(1.0); A = sparse.eye_array(2); f = lambda x: (x * A).sum()",
        "ad.grad(abs)(1.0); f = lambda x: (x * sparse.eye_array(2)).sum()",
    ],
)
def test_the_first_matrix_of_a_program(program):
    code = f"import autodiff as ad; from scipy import sparse; {program}; print(ad.grad(f)(1.0))"
    root = Path(ad.__file__).parent.parent
    assert subprocess.check_output([sys.executable, "-c", code], cwd=root, text=True) == "2.0\n"
