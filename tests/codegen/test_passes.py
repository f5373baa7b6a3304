"""Ops that become kernels, against NumPy, at sizes and values that reach each of their cases."""

import numpy as np
import optree
import pytest
import scipy.linalg
import scipy.signal

import autodiff as ad
from autodiff.codegen.cpu import lapack
from autodiff.codegen.program import Program
from autodiff.compiler.recorder import graph_of

rng = np.random.default_rng(0)
both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])
ODD = np.array([0, -0.0, 1, -1, 2.5, -1e-200, 1e200, np.inf, -np.inf, np.nan])


def generated(f, *args):
    with np.errstate(all="ignore"):
        program = Program(graph_of(f, *args))
    assert not [step for step in program.describe() if step.startswith("call")]
    return program


def assert_as_numpy(f, *args, ulps=0):
    with np.errstate(all="ignore"):
        wanted = optree.tree_leaves(f(*args))
    for got, want in zip(generated(f, *args)(args), wanted, strict=True):
        assert (type(got), got.dtype, got.shape) == (type(want), want.dtype, want.shape)
        size = ulps and np.finfo(want.dtype).eps * np.max(np.abs(want), initial=0)
        np.testing.assert_allclose(got, want, rtol=0, atol=ulps * size)


def normal(*shape, dtype=np.float64):
    x = rng.normal(size=(2, *shape))
    return (x[0] + 1j * x[1] if np.dtype(dtype).kind == "c" else x[0]).astype(dtype)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(
    "f",
    [
        lambda z, x: [z * z.conj() / (1j + x) - 2 / z, z**3, z**-2, abs(z), z[2, 3] * x[1]],
        lambda z, x: [np.exp(z), np.log(z), np.sqrt(z), np.linalg.norm(z, axis=0), z.imag],
        lambda z, x: [np.sin(z), np.cos(z), np.sinh(z), np.cosh(z), z**1.5, z**x, np.arcsin(z)],
        lambda z, x: [z @ z.T, z @ x, x @ z.T, np.cumsum(z, 1), np.convolve(z[0], z[1, :5])],
        lambda z, x: [np.where(x > 0, z, x)[::-1, [3, 1]], np.roll(z.T, 2).sum(0), z.mean()],
        lambda z, x: [np.fft.fft2(z), np.fft.ifft(z[:, ::2], norm="ortho"), np.fft.fft(x)],
        lambda z, x: [np.fft.rfft(z.real, axis=0), np.fft.irfft(z, 73), np.fft.rfft(x[1:])],
    ],
)
def test_complex_arithmetic(f, dtype):
    z, x = normal(40, 37, dtype=dtype), normal(37, dtype=np.finfo(dtype).dtype)
    assert_as_numpy(f, z, x, ulps=40)
    loss = lambda z, x: sum(np.sum(np.abs(y) ** 2) for y in f(z, x))
    eager = ad.grad(loss, (0, 1))
    for got, want in zip(ad.jit(eager, strict=True)(z, x), eager(z, x)):
        np.testing.assert_allclose(got, want, atol=np.finfo(dtype).eps ** 0.7 * abs(want).max())


@pytest.mark.parametrize("f", [np.exp, np.log, np.sqrt, np.abs, lambda z: 3 / z, lambda z: z / 0])
def test_complex_edges_and_cuts(f):
    z = np.empty((len(ODD),) * 2, complex)
    z.real, z.imag = ODD[:, None], ODD
    (got,) = generated(f, z)([z])
    with np.errstate(all="ignore"):
        want = f(z)
    is_finite = np.isfinite(want)
    np.testing.assert_array_equal(np.isfinite(got), is_finite)
    np.testing.assert_allclose(got[is_finite], want[is_finite], rtol=1e-15)
    is_signed = is_finite & np.isfinite(z.imag)
    for part in (np.real, np.imag):
        np.testing.assert_array_equal(*(np.signbit(part(x[is_signed])) for x in (got, want)))


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(
    "shape", [(2,), (3,), (96,), (2100,), (1155,), (34,), (3, 128), (19, 26, 3), (2, 1024, 9)]
)
def test_fourier_transforms(shape, dtype):
    def f(z):
        axis = int(z.ndim > 1)
        halves = np.fft.rfft(z.real, axis=axis), np.fft.irfft(z, z.shape[axis], axis, "ortho")
        return np.fft.ifft(z[::-1], axis=axis), np.fft.fft(z, axis=0), *halves

    z = normal(*shape, dtype=dtype)
    assert_as_numpy(f, z, ulps=6)
    assert not np.take(generated(f, z)([z])[2], 0, int(z.ndim > 1)).imag.any()


def test_a_real_factor_leaves_a_root_on_numpys_side_of_the_cut():
    assert_as_numpy(lambda z: np.sqrt(-4.0 * z), np.array([1 + 0j, 4 + 0j]))


@pytest.mark.parametrize("shape", [(2,), (50,), (7, 9), (3, 70, 37), (400, 300)])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_scans_keep_numpys_order(shape, dtype):
    x = (1 + normal(*shape) / 4).astype(dtype)
    axes = range(x.ndim)
    f = lambda x: [scan(x[::-1], a) for scan in (np.cumsum, np.cumprod) for a in axes]
    assert_as_numpy(f, x)
    assert_as_numpy(
        ad.grad(lambda x: np.sum(np.cumprod(x, -1)) + x.prod(0).sum()), x * 1.0, ulps=200
    )


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("n", [1, 2, 7, 64, 1000])
def test_searching(n, side):
    table = np.sort(np.append(rng.integers(-9, 9, n) / 2, [np.nan] * (n > 7)))
    values = np.concatenate([table, ODD, normal(30)])
    assert_as_numpy(lambda t, x: np.searchsorted(t, x, side), table, values)
    assert_as_numpy(lambda t, x: np.searchsorted(t[::2], x[3], side), table, values)


@pytest.mark.parametrize("axis", [0, 1, None])
def test_the_first_extreme_or_nan_wins(axis):
    x = rng.integers(3, size=(70, 5)) * 1.0
    x[[4, 9, 9], [1, 1, 3]] = np.nan
    assert_as_numpy(lambda x: [np.argmax(x, axis), np.argmin(x, axis), np.argmax(x > 1, axis)], x)


def test_an_integer_that_does_not_fit_is_left_to_numpy():
    f = ad.jit(lambda x: x.astype(np.int32))
    with np.errstate(all="ignore"):
        for x in ([1.5, -2.5], [3.9, -0.1], [np.nan, 1], [2.0**31, 1]):
            np.testing.assert_array_equal(f(np.array(x)), np.array(x).astype(np.int32))


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize(("n", "m"), [(9, 1), (40, 6), (6, 40), (300, 70), (130, 128)])
def test_convolutions(n, m, mode):
    x, w = normal(n), normal(m)
    assert_as_numpy(
        ad.grad(lambda x, w: np.sum(np.convolve(x, w, mode) ** 2), (0, 1)), x, w, ulps=40
    )
    loss = lambda x, w: np.sum(scipy.signal.convolve2d(x, w, mode) ** 2)
    assert_as_numpy(ad.grad(loss, (0, 1)), normal(n // 3 + 1, n), normal(m // 3 + 1, m), ulps=100)


def test_a_nan_in_a_convolution_spoils_what_it_does_in_numpy():
    f, x, w = ad.jit(lambda x, w: np.convolve(x, w)), normal(20), normal(4)
    for spoilt in (np.zeros(1), x, w):
        spoilt[-1] = np.nan
        np.testing.assert_allclose(f(x, w), np.convolve(x, w))


@pytest.mark.parametrize(("n", "dtype"), [(1, "d"), (2, "f"), (3, "d"), (4, "f")])
def test_stacks_of_tiny_matrices(n, dtype):
    def f(a, b):
        root = np.linalg.cholesky(a @ a.mT)
        return np.linalg.det(a), np.linalg.slogdet(a), np.linalg.inv(a), np.linalg.solve(a, b), root

    a = rng.permuted(np.broadcast_to(np.arange(n), (3, 7, n)), axis=-1)[..., None] == np.arange(n)
    a, b = (4 * a + normal(3, 7, n, n) / 4).astype(dtype), normal(7, n, 2, dtype=dtype)
    assert_as_numpy(f, a, b, ulps=20)
    assert_as_numpy(ad.grad(lambda a, b: np.sum(f(a, b)[-1])), a, b, ulps=40)
    program, determinant = generated(f, a, b), generated(np.linalg.det, a)
    a[1, 2, :, 0] = 0
    assert program([a, b]) is None
    assert determinant([a])[0][1, 2] == 0


@pytest.mark.skipif(not lapack.AVAILABLE, reason="needs the LAPACK of NumPy's wheels")
@both_precisions
@pytest.mark.parametrize("shape", [(5, 5), (2, 3, 6, 4), (3, 7)])
def test_spectra_of_small_matrices(shape, dtype):
    def f(a):
        square = a[..., :3, :3]
        return (
            np.linalg.svd(a),
            np.linalg.svd(a, False),
            np.linalg.eigh(square, "U"),
            np.linalg.qr(a),
            np.linalg.pinv(a),
        )

    a = normal(*shape, dtype=dtype)
    assert_as_numpy(f, a, ulps=20)
    assert generated(f, a)([a * np.nan]) is None


@pytest.mark.skipif(not lapack.AVAILABLE, reason="needs the LAPACK of NumPy's wheels")
def test_a_singular_matrix_has_a_determinant():
    assert_as_numpy(np.linalg.det, normal(6, 6), ulps=20)
    assert_as_numpy(np.linalg.det, np.ones((6, 6)))


@pytest.mark.skipif(not lapack.AVAILABLE, reason="needs the LAPACK of NumPy's wheels")
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("stack", [(), (3,)])
def test_complex_matrices(stack, dtype):
    def f(a, b):
        a = a + np.float32(9) * np.eye(5, dtype=b.dtype)
        solved = np.linalg.solve(a, b), np.linalg.solve(a.mT, b), np.linalg.inv(a)
        return *solved, np.linalg.eigh(a), scipy.linalg.solve_triangular(a[(0,) * len(stack)], b)

    a, b = normal(*stack, 5, 5, dtype=dtype), normal(5, 2, dtype=np.finfo(dtype).dtype)
    assert_as_numpy(f, a, b, ulps=20)
    assert generated(f, a, b)([0 * a - 9 * np.eye(5, dtype=dtype), b]) is None


@both_precisions
def test_rounding_and_the_derivatives_of_sinc(dtype):
    x = np.append(normal(200) * 3, 0).astype(dtype)
    assert_as_numpy(lambda x: [np.round(40 * x, n) for n in (-1, 0, 2)], x)
    slope = ad.grad(lambda x: np.sum(np.sinc(x)))
    assert_as_numpy(lambda x: ad.jvp(slope, (x,), (np.sinc(x),)), x, ulps=20)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_eigenvalues_of_any_matrix(dtype):
    eager = ad.value_and_grad(lambda a: np.sum(np.abs(np.linalg.eigvals(a)) ** 3))
    compiled, a = ad.jit(eager, strict=True), normal(2, 5, 5, dtype=dtype)
    for x in (a, a * 2, np.triu(np.ones_like(a))):  # the last has one eigenvector
        for got, want in zip(compiled(x), eager(x)):
            np.testing.assert_allclose(got, want, rtol=np.finfo(dtype).eps ** 0.5)
    with pytest.raises(np.linalg.LinAlgError):
        compiled(a * np.nan)


@both_precisions
@pytest.mark.parametrize(
    ("shape", "window", "step", "outputs"),
    [
        ((5, 12, 13, 31), (3, 3), 1, 40),
        ((2, 21, 20, 7), (5, 2), 2, 70),
        ((3, 9, 11, 99), (2, 3), 1, 5),
    ],
)
def test_a_product_reads_windows_where_they_lie(shape, window, step, outputs, dtype):
    def f(x, w):
        patches = np.lib.stride_tricks.sliding_window_view(x, window, axis=(1, 2))
        rows = patches[:, ::step, ::step].transpose(0, 1, 2, 4, 5, 3).reshape(-1, len(w))
        return (y := rows @ w), rows.T @ y

    args = normal(*shape, dtype=dtype), normal(np.prod(window) * shape[-1], outputs, dtype=dtype)
    assert_as_numpy(f, *args, ulps=50)
    assert not any(step.endswith(f"{shape[-1]}]: copy") for step in generated(f, *args).describe())


@both_precisions
@pytest.mark.parametrize(
    ("left", "right"),
    [((2, 2), (2, 90)), ((5, 4, 4), (4, 9)), ((3, 3), (30, 3, 1)), ((1, 1), (2, 1, 17))],
)
def test_a_tiny_matrix_with_many_right_sides(left, right, dtype):
    a, b = (
        normal(*left, dtype=dtype) + 4 * np.eye(left[-1], dtype=dtype),
        normal(*right, dtype=dtype),
    )
    triangular = lambda a, b: scipy.linalg.solve_triangular(a, b, check_finite=False)
    for f in (np.linalg.solve, triangular)[: 2 if a.ndim == b.ndim == 2 else 1]:
        assert_as_numpy(f, a, b, ulps=20)
        assert not any("LAPACK" in step for step in generated(f, a, b).describe())
    assert generated(np.linalg.solve, a, b)((0 * a, b)) is None


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize("f", [np.exp, np.sin, np.cos, np.sinh, np.cosh])
def test_complex_functions_overflow_only_where_numpys_do(f, dtype):
    sizes = np.log(np.finfo(dtype).max) + np.array([-3, -0.1, 0.2, 0.8, 2, 9, 2000])
    z = np.add.outer([*sizes, *-sizes], 1j * np.array([0, 1e-6, 0.8, 1.5, -2.5])).ravel()
    z = np.concatenate([z, 1j * z]).astype(dtype)
    with np.errstate(all="ignore"):
        want = f(z)
    (got,) = generated(f, z)([z])
    for part in np.real, np.imag:
        np.testing.assert_allclose(part(got), part(want), rtol=20 * np.finfo(dtype).eps)
