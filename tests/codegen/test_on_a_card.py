"""Compiled programs whose sizes reach each way of running on a device, against eager NumPy."""

import numpy as np
import optree
import pytest

import autodiff as ad

pytestmark = pytest.mark.gpu
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def assert_as_on_the_host(loss, arrays, dtype):
    import cupy

    f, arrays = ad.value_and_grad(lambda args: loss(*args)), [x.astype(dtype) for x in arrays]
    want = optree.tree_leaves(f([x.astype(float) for x in arrays]))
    compiled = ad.jit(f, strict=True)
    for _ in range(3):
        got = optree.tree_leaves(compiled([cupy.asarray(x) for x in arrays]))
        for a, b in zip(got, want, strict=True):
            assert a.dtype == dtype
            tolerance = 300 * np.finfo(dtype).eps * np.max(np.abs(b))
            np.testing.assert_allclose(a.get(), b, rtol=0, atol=tolerance)


def normal(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(size=shape) for shape in shapes]


@DTYPES
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((70, 130), (45, 130)),
        ((40, 5001), (33, 5001)),
        ((5000, 3, 3), (5000, 3, 3)),
        ((3, 1, 65, 70), (4, 33, 70)),
        ((2, 700, 510), (490, 510)),
        ((3, 4, 300, 290), (3, 4, 310, 290)),
    ],
)
def test_products(left, right, dtype):
    assert_as_on_the_host(lambda a, b: np.mean((a @ b.mT) ** 2), normal(left, right), dtype)


@DTYPES
def test_a_large_stacked_product_of_views(dtype):
    loss = lambda a, b: np.mean((a.swapaxes(1, 2) @ b[::-1, :, :, :310]) ** 2)
    assert_as_on_the_host(loss, normal((3, 300, 4, 290), (3, 4, 290, 320)), dtype)


@DTYPES
@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("shape", [(20011, 131), (7, 400003)])
def test_large_maps_and_sums(shape, axis, dtype):
    loss = lambda x: np.mean(np.sum(np.exp(x) + np.roll(x, 1, 0), axis) ** 2)
    assert_as_on_the_host(loss, normal(shape), dtype)


@DTYPES
@pytest.mark.parametrize("n", [1, 5, 150])
def test_one_factorisation_serves_a_matrix_and_its_transpose(n, dtype):
    def loss(a, b):
        sign, size = np.linalg.slogdet(a.T)
        return (
            np.sum(np.linalg.solve(a, b) ** 2) + sign * size + np.sum(np.linalg.inv(a)[0] * b[:, 1])
        )

    a, b = normal((n, n), (n, 3))
    assert_as_on_the_host(loss, [(a + 4 * n**0.5 * np.eye(n))[::-1].copy(), b], dtype)


def test_a_singular_matrix_is_treated_as_cupy_treats_it():
    import cupy
    import cupyx

    slogdet, inv = (ad.jit(lambda a, f=f: f(a), True) for f in (np.linalg.slogdet, np.linalg.inv))
    for _ in range(2):
        slogdet(cupy.eye(3)), inv(cupy.eye(3))
    assert [float(x) for x in slogdet(cupy.ones((3, 3)))] == [0, -np.inf]
    with cupyx.errstate(linalg="raise"), pytest.raises(np.linalg.LinAlgError):
        inv(cupy.ones((3, 3)))


@DTYPES
def test_convolutions_searches_and_complex_numbers(dtype):
    def loss(x, short, long):
        smooth = np.convolve(x, short, "same") + np.convolve(x, long, "same") / 9
        wave = np.fft.fft(np.exp(0.1j * smooth) / (2 + 1j * x))
        return np.mean(np.abs(wave)) + x[np.argmax(smooth)]

    assert_as_on_the_host(loss, normal(500, 5, 90), dtype)


def test_a_loop_with_branches_is_right():
    def loss(p, data):
        x = p
        for y in data:
            x = np.tanh(x * p + y)
            if x[0] > 0.2:
                x = x * p[1]
        return x.sum()

    assert_as_on_the_host(loss, normal(3, 40), np.float64)


class Regression:
    def __init__(self, w):
        self.w, self.steps = w, 0

    def loss(self, x):
        return np.mean(np.tanh(x @ self.w - 1) ** 2)


def test_an_object_trains_in_place():
    import cupy

    def step(model, momentum, x):
        momentum *= 0.9
        momentum += ad.grad(Regression.loss)(model, x).w
        model.w -= 0.1 * momentum
        model.steps += 1

    w, x = normal((20, 30), (50, 20))
    plain = Regression(w.copy()), np.zeros_like(w), x
    moved, compiled = (
        (Regression(cupy.asarray(w)), *map(cupy.asarray, plain[1:])),
        ad.jit(step, True),
    )
    for _ in range(5):
        step(*plain)
        compiled(*moved)
    assert moved[0].steps == 5
    np.testing.assert_allclose(moved[0].w.get(), plain[0].w, rtol=1e-10)
