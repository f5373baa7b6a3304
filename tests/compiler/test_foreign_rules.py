"""Gradient rules that call ctypes or Numba are one step of a compiled call."""

import ctypes
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

X = np.array([0.5, -1.0, 2.0])
REGISTRY = ad.default_registry.copy()


def copied(x):
    x, out = np.ascontiguousarray(x, float), np.empty(np.shape(x))
    ctypes.memmove(out.ctypes.data, x.ctypes.data, x.nbytes)
    return out


@ad.primitive("ForeignProduct")
def product(x, y, *, scale):
    return scale * copied(x) * y, np.argmax(x)


@REGISTRY.register("ForeignProduct")
def _(op, grad):
    x, y = op.inputs
    return copied(grad[0]) * y * op.attrs["scale"], (x @ grad[0] if x[0] > 0 else None)


@ad.custom_gradient
def sine(x):
    slope = np.cos(copied(x))
    return np.sin(copied(x)), lambda grad: slope * copied(grad)


def assert_compiles(f, *inputs, recordings=1):
    compiled = ad.jit(f, strict=True)
    for x in inputs:
        assert_allclose(compiled(x), f(x), rtol=1e-12)
    assert compiled.explain().count("recording ") == recordings


def test_the_rule_of_a_primitive():
    loss = lambda x: np.sum(np.tanh(product(x, x[1], scale=2.0)[0]))
    assert_compiles(ad.grad(loss, registry=REGISTRY), X, X + 1, -X, X / 3, -X / 2, recordings=2)


def test_a_custom_gradient_that_is_called_twice():
    f = lambda x: sine(2 * sine(x)) * x
    assert_compiles(f, X, X + 1)
    assert_compiles(ad.grad(lambda x: f(x).sum()), X, X + 1, X + 2)
    assert_compiles(ad.jacobian(f), X, X + 1)
    expected = ad.jacobian(lambda x: np.sin(2 * np.sin(x)) * x)(X)
    assert_allclose(ad.jit(ad.jacobian(f))(X), expected)


def test_a_branch_after_the_body_and_state_beside_it():
    state = types.SimpleNamespace(calls=0)

    def loss(x):
        state.calls += 1
        y = sine(x)
        return y.sum() if y[0] > 0 else y @ y

    assert_compiles(ad.grad(loss), X, -X, X / 2, -X / 2, recordings=2)
    assert state.calls == 8


def test_a_rule_that_is_differentiated_runs_as_python():
    @ad.custom_gradient
    def square(x):
        return x * x, lambda grad: grad * x * copied(2.0)

    with pytest.warns(ad.JitWarning, match="compiled code"):
        assert_allclose(ad.jit(ad.hessian(lambda x: square(x).sum()))(X), 2 * np.eye(3))


def test_numba_in_a_rule():
    numba, registry = pytest.importorskip("numba"), ad.default_registry.copy()

    @numba.njit
    def accumulate(x, out):
        for i in numba.prange(len(x)):
            out[i] = x[i] + (0.5 * out[i - 1] if i else 0.0)

    def smoothed(x):
        accumulate(x, out := np.empty(len(x)))
        return out

    smooth = ad.primitive("SmoothedByNumba")(smoothed)
    registry.register("SmoothedByNumba")(lambda op, grad: smoothed(grad[::-1].copy())[::-1])
    closed = ad.custom_gradient(lambda x: (smoothed(x), lambda g: smoothed(g[::-1].copy())[::-1]))
    for f in (smooth, closed):
        assert_compiles(ad.grad(lambda x, f=f: np.sin(f(x)).sum(), registry=registry), X, X + 1)
