import gc
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

X = np.array([0.3, -0.7, 1.1])


def peak_bytes(f, *args):
    tracemalloc.start()
    try:
        f(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def layer(x):
    for _ in range(10):
        x = np.sin(x)
    return x


@pytest.mark.parametrize("wrap", [lambda f: f, ad.vmap])
def test_stores_inputs_and_not_intermediates(wrap):
    def loss(x, layer):
        for _ in range(10):
            x = wrap(layer)(x)
        return np.sum(x)

    x = np.ones((100, 200))
    assert peak_bytes(ad.grad(loss), x, layer) > 100 * x.nbytes
    assert peak_bytes(ad.grad(loss), x, ad.checkpoint(layer)) < 30 * x.nbytes
    assert_array_equal(ad.grad(loss)(x, ad.checkpoint(layer)), ad.grad(loss)(x, layer))


def test_nested_checkpoints_hold_fewer_still():
    def deep(x):
        for _ in range(100):
            x = ad.checkpoint(np.sin)(x)
        return np.sum(x)

    x = np.ones(20_000)
    assert peak_bytes(ad.grad(ad.checkpoint(deep)), x) < 25 * x.nbytes
    assert_array_equal(ad.grad(ad.checkpoint(deep))(x), ad.grad(deep)(x))


def test_random_draws_happen_once():
    rng = np.random.default_rng(0)
    noisy = ad.checkpoint(lambda x: np.sum(np.sin(x * rng.normal(size=3))))
    found = [ad.grad(noisy)(X), ad.grad(noisy)(X)]
    noise = np.random.default_rng(0).normal(size=(2, 3))
    assert_allclose(found, noise * np.cos(X * noise))


def test_state_that_changes_before_the_backward_pass():
    def f(x):
        scale, c = 2.0, np.array([1.0, 2.0, 3.0])
        y = ad.checkpoint(lambda x: scale * c * x)(x)
        scale, c[:] = 5.0, 0
        return np.sum(y)

    assert_array_equal(ad.grad(f)(np.zeros(3)), [2, 4, 6])


def test_closures_writes_and_values_that_escape():
    def f(x, wrap):
        y, seen = x * 2, []

        def inner():
            y[1:] *= np.exp(x[:-1])
            seen.append(np.tanh(y))

        wrap(inner)()
        y[0] = 0
        return np.sum(y * seen[0])

    for transform in (ad.grad, ad.hessian):
        assert_allclose(transform(f)(X, ad.checkpoint), transform(f)(X, lambda f: f))


@pytest.mark.filterwarnings("ignore:invalid value")
def test_discarded_entries_stay_zero_across_the_boundary():
    f = lambda x: np.sum(np.where(x > 0, ad.checkpoint(np.sqrt)(x), 0))
    assert_array_equal(ad.grad(f)(np.array([-1.0, 4.0])), [0, 0.25])


def test_custom_gradient_inside():
    halved = ad.custom_gradient(lambda x: (x, lambda g: g / 2))
    f = ad.checkpoint(lambda x: np.sum(np.sin(halved(x * x))))
    assert_allclose(ad.grad(f)(X), X * np.cos(X * X))


def test_random_primitive_is_refused():
    rng, registry = np.random.default_rng(0), ad.default_registry.copy()
    noisy = ad.primitive("Noisy")(lambda x: x * rng.normal())
    registry.register("Noisy")(lambda op, g: g * op.outputs[0] / op.inputs[0])
    with pytest.raises(ad.AutodiffError, match="Noisy gave another result"):
        ad.grad(ad.checkpoint(lambda x: np.sum(noisy(x))), registry=registry)(X)


def test_persistent_tape_and_an_intermediate_source():
    with ad.Tape(persistent=True) as tape:
        x = tape.watch(X)
        y = ad.checkpoint(np.sin)(x)
        z = ad.checkpoint(lambda y: y * y)(y)
    assert [op.name for op in tape.operations] == ["Checkpoint", "Checkpoint"]
    assert_allclose(tape.gradient(z, y), 2 * np.sin(X))
    assert_allclose(tape.gradient(z, x), np.sin(2 * X))


def test_tape_is_usable_after_an_exception_inside():
    def failing(y):
        y *= 3
        raise KeyError

    def f(x):
        with pytest.raises(KeyError):
            ad.checkpoint(failing)(x)
        return np.sum(x * x)

    assert_allclose(ad.grad(f)(X), 18 * X)


def test_leaves_no_cycles():
    f = lambda x: np.sum(ad.while_loop(lambda s: s[0] < 9, ad.checkpoint(np.exp), x, 2))
    gc.collect()
    gc.disable()
    try:
        ad.grad(f)(X)
        assert gc.collect() == 0
    finally:
        gc.enable()
