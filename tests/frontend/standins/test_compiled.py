"""Numba's functions, and methods that were bound before a trace."""

import functools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

numba = pytest.importorskip("numba")
X = np.linspace(0.1, 1, 40)


@numba.njit
def damped(v):
    return math.exp(-v) * v


@numba.njit
def smoothed(x, decay):
    y = np.empty(len(x))
    y[0] = x[0]
    for i in numba.prange(1, len(x)):
        y[i] = damped(x[i]) + decay * y[i - 1]
    return y


@numba.njit
def capped(x, limit):
    for i in range(len(x)):
        x[i] = min(x[i], limit)


def test_a_numba_function_is_differentiated_from_its_source():
    f = lambda x, decay: np.sum(smoothed(x, decay) ** 2)
    expected = ad.numeric_gradient(f, (0, 1))(X, 0.9)
    compiled = ad.jit(ad.grad(f, (0, 1)), strict=True)
    for gradient in (ad.grad(f, (0, 1)), compiled, compiled):
        assert_allclose(np.hstack(gradient(X, 0.9)), np.hstack(expected), atol=1e-7)
    assert_allclose(ad.grad(ad.grad(damped))(0.5), -1.5 * math.exp(-0.5))


def test_numbas_own_dtypes_and_ufuncs():
    @numba.njit
    def squares(x):
        out = np.zeros(len(x), dtype=numba.float64)
        out[:] = x * x
        return out.sum()

    leaky = numba.vectorize(lambda v: v if v > 0.5 else v * v)
    assert_allclose(ad.jit(ad.grad(squares), strict=True)(X), 2 * X)
    assert_allclose(
        ad.jit(ad.grad(lambda x: leaky(x).sum()), strict=True)(X), np.where(X > 0.5, 1, 2 * X)
    )
    assert_allclose(ad.jit(leaky, strict=True)(X), leaky(X))


def test_without_a_derivative_its_compiled_code_is_one_op():
    def f(x, limit):
        y = 2 * x
        capped(y[1:], limit)
        return y

    compiled = ad.jit(f, strict=True)
    for limit in (9.0, 8.0, 1.0, 0.5):
        assert_allclose(compiled(X, limit), f(X, limit))
    assert_allclose(ad.vmap(f, (0, None))(np.stack([X / 9, X]), 1.0), [f(X / 9, 1.0), f(X, 1.0)])


def test_a_variable_that_numba_has_frozen_is_not_read_anew():
    rate = 2.0
    scaled = numba.njit(lambda v: rate * v)
    assert scaled(1.0) == ad.grad(scaled)(1.0) == 2
    rate = 3.0
    with pytest.raises(ad.AutodiffError, match="recompile"):
        ad.grad(scaled)(1.0)


def test_a_method_that_was_bound_beforehand():
    pdf = pytest.importorskip("scipy.stats").beta.pdf
    for f in (pdf, lambda *args: pdf(*args), functools.partial(pdf)):
        assert_allclose(ad.grad(f)(0.25, 2.0, 2.0), 3)
        assert_allclose(ad.jit(ad.grad(f), strict=True)(0.25, 2.0, 2.0), 3)
    assert_allclose(ad.grad(X.dot)(X + 1), X)
