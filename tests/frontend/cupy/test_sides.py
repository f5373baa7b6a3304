"""Where CuPy is stricter than NumPy, and programs with values on both the host and the device."""

import importlib
import threading

import numpy as np
import pytest
import strictarray
from numpy.testing import assert_allclose

import autodiff as ad
from autodiff.frontend.cupy import spellings

spellings.serve("strictarray")
DATA, P = np.array([0.3, 0.6, 1.1]), np.array([0.5, -1.5])
A = np.array([[4.0, 1, 0], [1, 3, 1], [0, 1, 2]])


@pytest.fixture(params=["strictarray", pytest.param("cupy", marks=pytest.mark.gpu)])
def xp(request):
    return importlib.import_module(request.param)


def fit(p, data):
    return np.sum((p[0] * np.exp(p[1] * data) + p[1] - np.maximum(data, p[0])) ** 2)


@pytest.mark.parametrize(
    "transform",
    [ad.grad, ad.hessian, lambda f: ad.grad(ad.checkpoint(f)), lambda f: ad.jit(ad.grad(f))],
)
@pytest.mark.filterwarnings("ignore::autodiff.JitWarning")
def test_host_parameters_get_a_host_gradient(transform, xp):
    f = transform(fit)
    for p in (P, 2 * P):
        got = f(p, xp.asarray(DATA))
        assert type(got) is np.ndarray
        assert_allclose(got, transform(fit)(p, DATA))


def test_a_python_float_beside_device_data(xp):
    f, data = lambda r, data: np.sum(r + np.sin(r * data)), xp.asarray(DATA)
    want = np.sum(1 + DATA * np.cos(0.5 * DATA))
    assert type(ad.grad(f)(0.5, data)) is np.float64
    assert_allclose(ad.grad(f)(0.5, data), want)
    assert_allclose(ad.jvp(lambda r: f(r, data), (0.5,), (1.0,))[1].get(), want)
    assert_allclose(ad.vmap(f, (0, None))(P, data).get(), [f(r, DATA) for r in P])


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.linalg.solve(a, a[0] ** 2),
        lambda a: np.linalg.cholesky(a @ a.T),
        lambda a: np.linalg.solve(np.stack([a, 2 * a]), a * a),
    ],
)
@pytest.mark.parametrize(
    "transform",
    [ad.jacobian, ad.hessian, lambda f: lambda a: ad.vmap(f)(np.stack([a, a * a]))],
)
def test_stacks_of_systems_broadcast(f, transform, xp):
    assert_allclose(transform(f)(xp.asarray(A)).get(), transform(f)(A), atol=1e-12)


def test_a_nan_spoils_only_its_neighbours_in_a_convolution(xp):
    x, weights = np.where(np.arange(3000) == 7, np.nan, 1.0), np.linspace(0, 1, 500)
    strictarray.cuda.waits.clear()
    got = ad.vjp(np.convolve, xp.asarray(x), xp.asarray(weights))[0]
    assert not strictarray.cuda.waits
    assert_allclose(got.get(), np.convolve(x, weights))


def chain(x):
    for _ in range(4):
        x = np.sin(x) / np.sum(x)
    return np.sum(x * x)


@pytest.mark.gpu
def test_a_compiled_function_inside_the_callers_capture():
    import cupy

    gradient = ad.jit(ad.grad(chain), strict=True)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        x = cupy.asarray(DATA)
        gradient(x)
        stream.begin_capture()
        result = gradient(x)
        graph = stream.end_capture()
        x *= 2
        graph.launch(stream)
        assert_allclose(result.get(), ad.grad(chain)(2 * DATA))


@pytest.mark.gpu
def test_threads_on_their_own_default_streams():
    import cupy

    gradient, found = ad.jit(ad.grad(chain), strict=True), {}
    gradient(cupy.asarray(DATA))

    def work(k):
        with cupy.cuda.Stream.ptds:
            results = [gradient(cupy.asarray(k * DATA)) for _ in range(20)]
            found[k] = [x.get() for x in results]

    threads = [threading.Thread(target=work, args=(k,)) for k in (1, 2, 3)]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    for k in (1, 2, 3):
        assert_allclose(found[k], [ad.grad(chain)(k * DATA)] * 20)
