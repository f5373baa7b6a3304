"""What only CuPy itself can show. Its dispatch needs no GPU, when the values are on the host."""

import numpy as np
import pytest

import autodiff as ad

cupy = pytest.importorskip("cupy")

X = np.array([0.3, 0.6, 1.1])


def test_cupys_functions_and_ufuncs_hand_traced_values_over():
    def model(xp, x):
        joined = xp.concatenate([xp.exp(x), xp.sinc(x)])
        return xp.sum(joined) + xp.matmul(x, x) * xp.linalg.norm(x) + x[xp.argmax(x, 0, None)]

    np.testing.assert_allclose(
        ad.grad(lambda x: model(cupy, x))(X), ad.grad(lambda x: model(np, x))(X)
    )


def test_cupys_special_functions_hand_traced_values_over():
    import cupyx.scipy.special
    import scipy.special

    def model(sc, x):
        return np.sum(sc.erf(x) * sc.digamma(x) + sc.zeta(2.0, x)) + sc.logsumexp(x)

    got = ad.grad(lambda x: model(cupyx.scipy.special, x))(X)
    np.testing.assert_allclose(got, ad.grad(lambda x: model(scipy.special, x))(X))


def test_a_kernel_without_a_rule_is_refused():
    kernel = cupy.ElementwiseKernel("T x", "T y", "y = 2 * x", "twice")
    with pytest.raises(ad.AutodiffError, match="twice has no gradient rule"):
        ad.grad(lambda x: kernel(x).sum())(X)


@pytest.mark.gpu
def test_special_functions_on_the_device():
    import cupyx.scipy.special as sc

    f = lambda x: cupy.sum(sc.gammaln(x) + sc.log_ndtr(x) + sc.j1(x)) + sc.logsumexp(x)
    ad.check_gradients(f, cupy.asarray(X), order=2)


@pytest.mark.gpu
def test_a_raw_kernel_as_a_primitive():
    source = """extern "C" __global__ void cube(const double* x, double* y) {
        y[threadIdx.x] = x[threadIdx.x] * x[threadIdx.x] * x[threadIdx.x];
    }"""
    kernel, registry = cupy.RawKernel(source, "cube"), ad.default_registry.copy()

    @ad.primitive("Cube")
    def cube(x):
        y = cupy.empty(x.shape)
        kernel((1,), (x.size,), (cupy.ascontiguousarray(x), y))
        return y

    registry.register("Cube")(lambda op, grad: (3 * op.inputs[0] ** 2 * grad,))
    gradient = ad.grad(lambda x: cupy.sum(cube(x)), registry=registry)(cupy.asarray(X))
    np.testing.assert_allclose(gradient.get(), 3 * X**2)


@pytest.mark.gpu
def test_all_work_goes_on_the_current_stream_and_nothing_waits():
    """Capture fails on a wait, and the graph holds only what went on the captured stream."""
    gradient, stream = (
        ad.grad(lambda x: cupy.sum(cupy.sin(x) * x)),
        cupy.cuda.Stream(non_blocking=True),
    )
    with stream:
        x = cupy.asarray(X)
        gradient(x)  # compiles the kernels and fills the memory pool
        stream.synchronize()
        stream.begin_capture()
        result = gradient(x)
        graph = stream.end_capture()
        x *= 2
        graph.launch(stream)
        np.testing.assert_allclose(result.get(), np.sin(2 * X) + 2 * X * np.cos(2 * X))


@pytest.mark.gpu
def test_running_out_of_memory_raises_and_leaves_the_engine_usable():
    x = cupy.asarray(X)
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        ad.grad(lambda x: cupy.sum(cupy.exp(cupy.broadcast_to(x, (2**37, 3)))))(x)
    np.testing.assert_allclose(ad.grad(lambda x: cupy.sum(x * x))(x).get(), 2 * X)


@pytest.mark.gpu
def test_a_second_device():
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    with cupy.cuda.Device(1):
        x = cupy.asarray(X)
    gradient = ad.grad(lambda x: cupy.sum(x[1:] ** 2))(x)
    assert gradient.device.id == 1
    np.testing.assert_allclose(gradient.get(), [0, 2 * X[1], 2 * X[2]])
