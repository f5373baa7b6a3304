"""Code written for CuPy: on the strict array, and on CuPy itself given a GPU."""

import importlib

import numpy as np
import pytest
import strictarray

import autodiff as ad
from autodiff.frontend.cupy import spellings

spellings.serve("strictarray")

X = np.array([0.3, -0.7, 1.1])


@pytest.fixture(params=["strictarray", pytest.param("cupy", marks=pytest.mark.gpu)])
def xp(request):
    return importlib.import_module(request.param)


def assert_on_device(xp, got, want):
    assert isinstance(got, xp.ndarray)
    np.testing.assert_allclose(got.get(), want)


def model(xp, x):
    weights = xp.asarray([[1.0, 2.0, 0.5], [0.0, -1.0, 3.0]])
    out = xp.zeros(4)
    out[:2] = xp.tanh(weights @ x)
    out[2:] += weights[0, :2] * xp.exp(x[1:])
    xp.add.at(out, xp.asarray([0, 0, 3]), x)
    xp.multiply(out, xp.full(4, x[0]), out=out)
    joined = xp.concatenate([out, xp.array([x[0], x[2]]), xp.ones_like(x)])
    return xp.sum(joined**2) + xp.linalg.norm(x) + xp.sum(xp.abs(xp.fft.fft(x)))


def test_a_model_has_the_derivatives_of_its_numpy_spelling(xp):
    on_host, on_device = (lambda x, m=m: model(m, x) for m in (np, xp))
    for transform in (ad.grad, ad.hessian, lambda f: ad.jacobian(f, mode="forward")):
        assert_on_device(xp, transform(on_device)(xp.asarray(X)), transform(on_host)(X))
    batch = np.stack([X, 2 * X])
    want = ad.vmap(ad.grad(on_host))(batch)
    assert_on_device(xp, ad.vmap(ad.grad(on_device))(xp.asarray(batch)), want)


def test_a_gradient_waits_for_nothing():
    x = strictarray.asarray(X)
    strictarray.cuda.waits.clear()
    ad.grad(lambda x: model(strictarray, x))(x)
    assert strictarray.cuda.waits == []


def test_jit(xp):
    compiled = ad.jit(ad.grad(lambda x: np.sum(np.tanh(x) * x[::-1])))
    for x in (X, 2 * X):
        assert_on_device(xp, compiled(xp.asarray(x)), compiled(x))


def test_the_checker(xp):
    ad.check_gradients(lambda x: model(xp, x), xp.asarray(X), order=2)
    wrong = ad.custom_gradient(lambda x: (x * x, lambda g: g * x))
    with pytest.raises(ad.GradientCheckError):
        ad.check_gradients(wrong, xp.asarray(X))


def test_checkpoints_and_loops(xp):
    def f(x):
        step = lambda state: (state[0] + 1, ad.checkpoint(np.sin)(state[1]))
        return np.sum(ad.while_loop(lambda state: state[0] < 5, step, (0, x), checkpoints=2)[1])

    assert_on_device(xp, ad.grad(f)(xp.asarray(X)), ad.grad(f)(X))


def test_get_array_module(xp):
    found = []
    f = lambda x: found.append(xp.get_array_module(1.0, x)) or found[-1].sum(x * x)
    ad.grad(f)(X), ad.grad(f)(xp.asarray(X))
    assert found == [np, xp]


def test_moves_are_differentiable(xp):
    def there_and_back(x):
        return np.sum(X * xp.asnumpy(xp.asarray(x) ** 2)) + np.sum((2 * xp.array(x)).get())

    np.testing.assert_allclose(ad.grad(there_and_back)(X), 2 * X * X + 2)
    np.testing.assert_allclose(ad.hessian(there_and_back)(X), np.diag(2 * X))
    assert_on_device(xp, ad.grad(there_and_back)(xp.asarray(X)), 2 * X * X + 2)


def test_only_device_values_have_get(xp):
    with ad.Tape() as tape:
        assert not hasattr(tape.watch(X), "get")
        assert hasattr(tape.watch(xp.asarray(X)), "get")


def test_mixing_host_and_device_is_refused(xp):
    with pytest.raises(ad.AutodiffError, match="cupy.asarray"):
        ad.grad(lambda x: np.sum(x * X))(xp.asarray(X))


def test_a_write_into_an_older_array_is_refused(xp):
    older = xp.zeros(3)

    def f(x):
        total = older
        total += x
        return total.sum()

    with pytest.raises(ad.AutodiffError):
        ad.grad(f)(xp.asarray(X))


def test_an_index_out_of_range_wraps_in_the_gradient_too(xp):
    f = lambda x: xp.sum(x[xp.asarray([4, 1, 0])] ** 2)
    assert_on_device(xp, ad.grad(f)(xp.asarray(X)), [2 * X[0], 4 * X[1], 0])


def test_the_last_of_repeated_writes_wins(xp):
    def f(x):
        y = xp.zeros(2)
        y[xp.asarray([1, 1, 0])] = x
        return y[1] ** 2

    value, gradient = ad.value_and_grad(f)(xp.asarray(X))
    assert_on_device(xp, value, X[1] ** 2)
    assert_on_device(xp, gradient, [0, 2 * X[1], 0])


def test_complex_values_read_twice(xp):
    f = lambda z: xp.sum(xp.abs(z[xp.asarray([0, 0, 2])]) ** 2)
    assert_on_device(xp, ad.grad(f)(xp.asarray(X * (1 + 2j))), [4, 0, 2] * X * (1 + 2j))


def test_scipys_special_functions(xp):
    import scipy.special as sc

    f = lambda x: sc.logsumexp(sc.gammaln(2 + x) * sc.log_ndtr(x) + sc.gammainc(2 + x, 1.5))
    assert_on_device(xp, ad.grad(f)(xp.asarray(X)), ad.grad(f)(X))


def test_a_tape_answers_on_the_device_of_its_values():
    with strictarray.cuda.Device(1), ad.Tape() as tape:
        x = tape.watch(strictarray.asarray(X))
        loss = np.sum(x[1:] ** 2)
    gradient = tape.gradient(loss, x)
    assert gradient.device.id == 1
    assert_on_device(strictarray, gradient, [0, 2 * X[1], 2 * X[2]])


def test_a_transform_runs_on_the_device_of_its_arguments():
    with strictarray.cuda.Device(1):
        x = strictarray.asarray(X)
    f = lambda x: np.sum(x[1:] ** 2)
    results = ad.grad(f)(x), ad.hessian(f)(x), ad.jvp(f, (x,), (x,))[1], ad.vmap(np.sin)(x)
    assert [y.device.id for y in results] == [1] * 4
    assert ad.vjp(f, x)[1](1.0)[0].device.id == 1
