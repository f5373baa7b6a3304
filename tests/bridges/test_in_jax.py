"""`to_jax` against JAX's own gradient checker, and against the same function in `jax.numpy`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad
from autodiff.bridges import to_jax

jax = pytest.importorskip("jax")
jnp = jax.numpy
check_grads = pytest.importorskip("jax.test_util").check_grads

X = np.array([0.3, -1.2, 0.8])


@pytest.fixture(autouse=True)
def double_precision():
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", before)


def simulate(state, params):
    for _ in range(3):
        state[1:] += params["rate"] * np.sin(state[:-1])
    return {"state": state, "score": np.sum(state**2) if state[0] > 0 else np.prod(state)}


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    "f, args",
    [(simulate, (X, {"rate": 0.5})), (lambda z, x: (np.exp(z) * x, np.abs(z)), (X + 0.5j, X))],
    ids=["simulator", "complex"],
)
def test_passes_check_grads_in_both_modes_and_at_second_order(f, args, wrap):
    bridged = wrap(to_jax(f))
    check_grads(lambda *args: bridged(*jax.tree.map(jnp.asarray, args)), args, order=2)


@pytest.mark.parametrize(
    "transform",
    [
        jax.hessian,
        lambda f: jax.jit(jax.vmap(jax.grad(f), in_axes=1)),
        lambda f: jax.grad(lambda x: jax.jit(jax.vmap(f))(x).sum()),
        lambda f: jax.grad(lambda x: jax.lax.scan(lambda c, row: (f(row * c), 0), 1.0, x)[0]),
    ],
    ids=["hessian", "vmap of grad", "grad of vmap", "scan"],
)
def test_composes_with_jax_transforms(transform):
    written_in = lambda xp: lambda x: xp.sum(xp.sin(x) * x[0])
    x = jnp.outer(X, X + 1)
    assert_allclose(transform(to_jax(written_in(np)))(x), transform(written_in(jnp))(x))


def test_integers_pass_through_in_single_precision():
    jax.config.update("jax_enable_x64", False)
    f = to_jax(lambda x, i: (np.sum(x[i] * X), np.argmax(x)))
    gradient, top = jax.jit(jax.grad(f, has_aux=True))(jnp.asarray(X), jnp.array([2, 0, 2]))
    assert (top, gradient.dtype) == (2, np.float32)
    assert_allclose(gradient, [X[1], 0, X[0] + X[2]], rtol=1e-6)


def test_a_function_that_rejects_the_trial_call_states_its_result():
    def f(p):
        assert np.sum(p) == 1
        return np.sum(p * p)

    p = jnp.array([0.25, 0.75])
    with pytest.raises(ad.AutodiffError, match="returns="):
        jax.jit(to_jax(f))(p)
    stated = to_jax(f, returns=jax.ShapeDtypeStruct((), float))
    assert_allclose(jax.jit(jax.grad(stated))(p), 2 * p)


def test_a_random_function_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ad.AutodiffError, match="another result"):
        jax.grad(to_jax(lambda x: x * rng.normal()))(1.0)


def test_numpy_arguments_count_as_they_were_at_the_call():
    def weighted(x, weights):
        weights += 1
        return np.sum(x * weights)

    def f(x):
        reused, total = np.zeros(3), 0.0
        for i in range(3):
            reused[:] = i
            total += to_jax(weighted)(x, reused)
        return total

    assert jax.jit(f)(jnp.ones(3)) == 18
    assert_allclose(jax.grad(f)(jnp.zeros(3)), [6, 6, 6])


@pytest.mark.parametrize("x, wanted", [(2.5, (1.5, 1)), (0.5, (0, 0))])
def test_a_python_integer_on_one_branch_counts_as_a_float(x, wanted):
    assert jax.jit(jax.value_and_grad(to_jax(lambda x: max(x - 1, 0))))(x) == wanted


@pytest.mark.parametrize(
    "f",
    [
        to_jax(np.emath.sqrt),
        to_jax(lambda x: x[x > 0]),
        to_jax(lambda x: x[x < 0]),
        to_jax(np.sin, returns=jax.ShapeDtypeStruct((3,), int)),
        to_jax(np.sin, returns=(3,)),
    ],
    ids=["complex", "shorter", "empty in the trial", "stated wrongly", "only a shape"],
)
def test_a_result_that_is_not_as_compiled_for_is_refused(f):
    with pytest.raises(Exception, match="returns="):  # JAX wraps the errors of a callback
        jax.jit(f)(X).block_until_ready()
