import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

X = np.array([0.3, -0.7, 1.1])


def python_loop(cond, body, state, checkpoints=None):
    while cond(state):
        state = body(state)
    return state


def wave(speed, loop, checkpoints, steps=23):
    """Two past states, a closure, a buffer, a write, a mask and a forcing that depends on time."""
    grid = np.linspace(0, 1, speed.size)

    def step(state):
        t, old, u = state
        force = np.zeros(u.shape)
        force[1:] = np.where(u[:-1] > 0, u[:-1], np.sin(grid[1:] - t))
        new = 2 * u - old + 0.01 * speed * force
        new[0] = 0
        return t + 1, u, new

    start = np.ones(speed.shape)
    state = loop(lambda s: s[0] < steps, step, (np.float64(0), start, start), checkpoints)
    return np.sum(state[2] ** 2)


@pytest.mark.parametrize("checkpoints", [None, 1, 2, 5, 100])
@pytest.mark.parametrize("steps", [0, 1, 2, 23])
def test_matches_a_python_loop(checkpoints, steps):
    found = ad.value_and_grad(wave)(X, ad.while_loop, checkpoints, steps)
    want = ad.value_and_grad(wave)(X, python_loop, None, steps)
    assert found[0] == want[0]
    assert_allclose(found[1], want[1], rtol=1e-13)


@pytest.mark.parametrize(
    "transform",
    [
        ad.hessian,
        lambda f: ad.jacobian(f, mode="forward"),
        lambda f: lambda x: ad.hvp(f, (x,), (X,)),
        lambda f: lambda x: ad.vmap(ad.grad(f))(np.stack([x, 2 * x])),
        lambda f: lambda x: ad.grad(lambda b: np.sum(ad.vmap(f)(b)))(np.stack([x, 2 * x])),
        lambda f: ad.grad(lambda x: ad.jvp(f, (x,), (X,))[1]),
        lambda f: ad.jit(ad.grad(f)),
    ],
)
def test_composes(transform):
    found = transform(lambda x: wave(x, ad.while_loop, 2, 7))
    want = transform(lambda x: wave(x, python_loop, None, 7))
    assert_allclose([found(X), found(-X)], [want(X), want(-X)])


def test_memory_follows_the_checkpoints_and_not_the_steps():
    speed = np.ones(10_000)
    tracemalloc.start()
    try:
        ad.grad(wave)(speed, ad.while_loop, 10, 200)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 50 * speed.nbytes


def test_steps_are_repeated_as_seldom_as_the_binomial_bound_allows():
    calls, registry = [], ad.default_registry.copy()
    step = ad.primitive("Step")(lambda x: calls.append(1) or x + 1)
    registry.register("Step")(lambda op, g: g)
    f = lambda x: ad.while_loop(lambda x: x < 286, step, x, checkpoints=10)
    assert ad.grad(f, registry=registry)(0.0) == 1
    assert len(calls) <= 286 * (1 + 3 + 1)  # comb(10 + 3, 3) is 286


@pytest.mark.parametrize("checkpoints", [None, 2])
def test_each_example_stops_at_its_own_step(checkpoints):
    f = lambda x: ad.while_loop(
        lambda s: s[0] < 10, lambda s: (s[0] * x, s[1] + 1), (x, 1), checkpoints
    )
    x = np.array([2.0, 3.0, 11.0])
    assert_array_equal(ad.vmap(f)(x), [[16, 27, 11], [4, 3, 1]])
    assert_array_equal(ad.vmap(ad.grad(lambda x: f(x)[0]))(x), [32, 27, 1])
    assert_array_equal(ad.grad(lambda x: np.sum(ad.vmap(f)(x)[0]))(x), [32, 27, 1])


def test_random_steps_and_a_history_kept_outside():
    def f(x, loop):
        rng, history = np.random.default_rng(0), []

        def step(u):
            history.append(u)
            return np.sin(u) * rng.normal(size=3) + history[len(history) // 2]

        return np.sum(loop(lambda u: len(history) < 12, step, x, 2) + sum(history))

    assert_allclose(ad.grad(f)(X, ad.while_loop), ad.grad(f)(X, python_loop))


def test_nested_loops():
    def f(x, loop):
        inner = lambda y: loop(
            lambda s: s[0] < 4, lambda s: (s[0] + 1, np.sin(s[1]) + x), (0, y), 2
        )
        return np.sum(loop(lambda s: s[0] < 5, lambda s: (s[0] + 1, inner(s[1])[1]), (0, x), 3)[1])

    assert_allclose(ad.grad(f)(X, ad.while_loop), ad.grad(f)(X, python_loop))


def test_the_first_state_is_not_written():
    def step(u):
        u += 1
        return u

    start = np.zeros(2)
    assert_array_equal(ad.while_loop(lambda u: u[0] < 3, step, start), [3, 3])
    assert_array_equal(start, [0, 0])


def test_warns_when_constants_pile_up(monkeypatch):
    monkeypatch.setattr("autodiff.transforms.control.recomputation._MANY_BYTES", 100)
    rng = np.random.default_rng(0)
    step = lambda s: (s[0] + 1, s[1] * rng.normal(size=3))
    with pytest.warns(RuntimeWarning, match="new at every step"):
        ad.grad(lambda x: np.sum(ad.while_loop(lambda s: s[0] < 9, step, (0, x), 2)[1]))(X)


def test_bad_arguments():
    with pytest.raises(ad.AutodiffError, match="positive integer"):
        ad.while_loop(bool, abs, 0.0, checkpoints=0)
    with pytest.raises(ad.AutodiffError, match="np.any"):
        ad.while_loop(lambda x: x < 1, abs, X)


def test_custom_gradient_in_the_body():
    @ad.custom_gradient
    def grow(x):
        y = np.exp(x)
        return y, lambda g: g * y

    def f(x, loop):
        step = lambda s: (s[0] + 1, ad.vmap(grow)(s[1] * x) / 9 + grow(s[2]) / 9, s[2] / 2)
        return np.sum(loop(lambda s: s[0] < 4, step, (0, x, np.ones(3)), 2)[1])

    assert_allclose(ad.hessian(f)(X, ad.while_loop), ad.hessian(f)(X, python_loop))
