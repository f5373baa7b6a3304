"""Products, `numpy.linalg` and `numpy.fft` give what NumPy gives when traced, or fail alike."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import fft, linalg

import autodiff as ad

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

DTYPES = [np.float64, np.float32, np.complex128]


def arrays(shapes, dtype=float):
    rng = np.random.default_rng(0)
    parts = [rng.normal(size=(2, *shape)) for shape in shapes]
    return [np.array(a + 1j * b if np.dtype(dtype).kind == "c" else a, dtype) for a, b in parts]


def assert_as_numpy(f, *args):
    try:
        want = f(*args)
    except (ValueError, TypeError, IndexError):
        with pytest.raises((ValueError, TypeError, IndexError)) as caught:
            ad.vjp(f, *args)
        assert "subscriptable" not in str(caught.value)
        return
    got, pullback = ad.vjp(f, *args)
    for a, b in zip(*(x if isinstance(x, tuple) else (x,) for x in (got, want)), strict=True):
        tolerance = 1e-4 if b.dtype.char in "fF" else 1e-10
        np.testing.assert_allclose(a, b, tolerance, tolerance, strict=True)
    assert [g.shape for g in pullback(got)] == [x.shape for x in args]


@pytest.mark.parametrize(
    "name",
    ["dot", "vdot", "inner", "outer", "kron", "cross", "vecdot", "matvec", "vecmat", "tensordot"],
)
def test_products_of_all_shapes(name):
    if not hasattr(np, name):
        pytest.skip("not in this version of NumPy")
    shapes = [(), (2,), (3,), (2, 3), (3, 2), (0, 3), (2, 3, 3)]
    for pair in itertools.product(shapes, repeat=2):
        assert_as_numpy(getattr(np, name), *arrays(pair, complex))


@pytest.mark.parametrize(
    ("f", "shapes"),
    [
        (lambda a, b: np.matmul(a, b, axes=[(0, 1), (2, 0), (1, 0)]), [(2, 3, 4), (5, 4, 3)]),
        (lambda a, b: np.matmul(a, b, dtype=np.complex64, casting="unsafe"), [(2, 3), (3,)]),
        (lambda a, b: np.matmul(a, b, order="F"), [(2, 3), (3, 2)]),
        (lambda a, b: np.vecdot(a, b, axis=0), [(3, 2), (3, 2)]),
        (lambda a, b: np.vecdot(a, b, axis=0, keepdims=True), [(3, 2), (3, 1)]),
        (lambda a, b: np.vecdot(a, b, axes=[0, 1]), [(3, 2), (2, 3)]),
        (lambda a, b: np.tensordot(a, b, 0), [(3, 2), (2,)]),
        (lambda a, b: np.tensordot(a, b, (0, -1)), [(3, 2), (2, 3)]),
        (lambda a, b: np.cross(a, b, axis=0), [(3, 2), (2, 2)]),
        (lambda a: np.dot(a, 2), [(3,)]),
        (lambda a: np.dot(a[None], a, out=np.empty_like(a[:1])), [(2,)]),
        (lambda a, b: linalg.cross(a, b, axis=0), [(3, 2), (3, 1)]),
        (lambda a, b: linalg.tensordot(a, b, axes=1), [(3, 2), (2, 1)]),
        (linalg.outer, [(3,), (2,)]),
        (linalg.matmul, [(3,), (3, 2)]),
        (lambda *each: linalg.multi_dot(each), [(9, 2), (2, 7), (7, 3), (3,)]),
        (lambda a, b: np.einsum(a, [0, ..., 27], b, [27, 1]), [(2, 4, 3), (3, 2)]),
        (lambda a, b: np.einsum(a, [0, 1], b, [1], [], optimize=True), [(2, 3), (3,)]),
        (lambda a: np.einsum("i,,i", a, 2.0, [1, 2]), [(2,)]),
        (lambda a: np.einsum("ij -> j", a, dtype=complex), [(2, 3)]),
        (lambda a: np.einsum("ij,j->i", a, a[0], out=np.empty_like(a[0])), [(2, 2)]),
        (lambda *each: np.einsum("ab,bc,cd,de,ef,fg,ga", *each), [(2, 2)] * 7),
        (linalg.lstsq, [(5, 3), (5,)]),
        (linalg.lstsq, [(3, 3), (3, 2)]),
        (lambda a, b: linalg.lstsq(a, b, 0.6), [(5, 3), (5, 2)]),
        (lambda a, b: linalg.lstsq(a, b, -1), [(2, 3), (2,)]),
        (lambda a: linalg.pinv(a, [0.1, 0.7]), [(2, 4, 3)]),
        (lambda a: linalg.pinv(a, rtol=None), [(4, 3)]),
        (lambda a: linalg.cholesky(a + 9 * np.eye(3, dtype=a.dtype), upper=True), [(2, 3, 3)]),
    ],
)
def test_keywords(f, shapes):
    for dtype in DTYPES:
        assert_as_numpy(f, *arrays(shapes, dtype))


@settings(max_examples=150)
@given(st.data())
def test_einsum(data):
    lengths = {c: data.draw(st.sampled_from([2, 3, 2, 3, 1, 0])) for c in "abC"}
    term = st.lists(st.sampled_from([*"abCabC", "..."]), max_size=3)
    terms = data.draw(st.lists(term, min_size=1, max_size=4))
    output = data.draw(st.none() | term.map(lambda labels: "".join(dict.fromkeys(labels))))
    unnamed = st.sampled_from([(), (2,), (3, 1)])
    named = lambda c: st.sampled_from([(lengths[c],)] * 4 + [(1,)])
    shapes = [sum((data.draw(unnamed if c == "..." else named(c)) for c in t), ()) for t in terms]
    subscripts = ",".join(map("".join, terms)) + ("" if output is None else f"->{output}")
    assert_as_numpy(lambda *each: np.einsum(subscripts, *each), *arrays(shapes))


def test_einsum_chooses_a_cheap_order():
    a = np.ones((30, 30))
    with ad.Tape() as tape:
        np.einsum("ij,jk,kl,l->i", a, a, tape.watch(a), a[0])
    assert [op.shape for op in tape.operations] == [(30,)] * 3


def test_writing_through_an_einsum_diagonal():
    def f(a):
        np.einsum("ii->i", a)[:] *= 3
        return np.sum(a)

    assert ad.grad(f)(np.ones((2, 2))).tolist() == [[3, 1], [1, 3]]


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("f", [np.convolve, np.correlate])
def test_convolution(f, mode):
    for m, n in itertools.product(range(6), repeat=2):
        assert_as_numpy(lambda a, v: f(a, v, mode), *arrays([(m,), (n,)], complex))


OF_MATRICES = {
    name: getattr(linalg, name)
    for name in ("det", "slogdet", "inv", "pinv", "qr", "svd", "svdvals", "cond")
    + ("eig", "eigvals", "eigh", "eigvalsh", "matrix_norm", "vector_norm", "trace")
} | {
    "qr complete": lambda a: linalg.qr(a, "complete"),
    "qr raw": lambda a: linalg.qr(a, "raw"),
    "svd reduced": lambda a: linalg.svd(a, full_matrices=False),
    "svd hermitian": lambda a: linalg.svd(a, compute_uv=False, hermitian=True),
    "pinv hermitian": lambda a: linalg.pinv(a, hermitian=True) if a.size else a,
    "cond fro": lambda a: linalg.cond(a, "fro").real,  # NumPy 2.1 leaves it complex
    "matrix_power": lambda a: linalg.matrix_power(a, -3),
}


@pytest.mark.parametrize("name", OF_MATRICES)
def test_matrices_of_all_shapes(name):
    shapes = [(3,), (1, 1), (2, 2), (2, 4, 4), (5, 2), (2, 2, 5), (3, 1), (0, 0), (0, 2, 2), (2, 0)]
    for shape, dtype in itertools.product(shapes, DTYPES):
        assert_as_numpy(OF_MATRICES[name], *arrays([shape], dtype))


@pytest.mark.parametrize("mode", ["complete", "raw"])
def test_qr_where_lapack_skips_a_reflection(mode):
    assert_as_numpy(lambda a: linalg.qr(a, mode), np.array([[2.0, 1], [0, 3], [0, 4]]))


@pytest.mark.parametrize("p", [None, -2, 1])
def test_condition_of_singular_matrices(p):
    assert_as_numpy(lambda a: linalg.cond(a, p), np.array([np.zeros((2, 2)), np.diag([1.0, 0])]))


@pytest.mark.parametrize("order", [None, "fro", "nuc", 0, 1, -1, 2, -2, 0.5, 3, np.inf, -np.inf])
def test_norms(order):
    cases = [((3,), None), ((2, 3), None), ((2, 3), 0), ((2, 3, 4), (2, 0)), ((2, 3, 4), None)]
    for (shape, axis), keepdims, dtype in itertools.product(cases, [False, True], DTYPES):
        options = {"ord": order, "axis": axis, "keepdims": keepdims}
        assert_as_numpy(lambda x, o=options: linalg.norm(x, **o), *arrays([shape], dtype))
        assert_as_numpy(lambda x, o=options: linalg.vector_norm(x, **o), *arrays([shape], dtype))


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_transforms_along_one_axis(name):
    for *options, dtype in itertools.product([None, 0, 1, 3, 6], [0, -1], [None, "ortho"], DTYPES):
        assert_as_numpy(lambda x, o=options: getattr(fft, name)(x, *o), *arrays([(4, 5)], dtype))


@pytest.mark.parametrize("suffix", ["2", "n"])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft"])
def test_transforms_along_several_axes(name, suffix):
    f = getattr(fft, name + suffix)
    choices = [(), ((2, 5),), ((-1, -1), (2, 0), "forward"), (None, (1,)), ((2,), (0, 1))]
    for options, dtype in itertools.product(choices, DTYPES):
        assert_as_numpy(lambda x, o=options: f(x, *o), *arrays([(2, 3, 4)], dtype))


def test_compiled_eigenvalues_turn_complex():
    compiled = ad.jit(lambda a: linalg.eigvals(a))
    for a in ([[1.0, 2], [3, 4]], [[1.0, 2], [3, 5]], [[1.0, -2], [3, 1]]):
        np.testing.assert_allclose(compiled(np.array(a)), linalg.eigvals(a), strict=True)
