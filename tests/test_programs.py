import numpy as np
import pytest
from programs import PROGRAMS

import autodiff as ad

X = np.random.default_rng(3).uniform(0.5, 1.5, 12)


def as_loss(program):
    def loss(x):
        y = np.ravel(program(np.copy(x)))
        return np.sum(y * np.cos(np.arange(y.size)))

    return loss


def differences(f, x):
    return np.array([(f(x + 1e-6 * e) - f(x - 1e-6 * e)) / 2e-6 for e in np.eye(x.size)])


@pytest.mark.parametrize("program", PROGRAMS)
def test_both_modes_match_differences(program):
    f = as_loss(program)
    want = differences(f, X)
    value, gradient = ad.value_and_grad(f)(X)
    np.testing.assert_allclose(value, f(X), rtol=1e-12)
    np.testing.assert_allclose(gradient, want, rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose(ad.jvp(f, (X,), (X,))[1], want @ X, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize(
    "transform",
    [
        lambda f: ad.jit(ad.value_and_grad(f), strict=True),
        lambda f: ad.value_and_grad(ad.checkpoint(f)),
    ],
    ids=["jit", "checkpoint"],
)
def test_the_plain_value_and_the_eager_gradient_on_new_arguments(program, transform):
    f = as_loss(program)
    transformed = transform(f)
    for x in (X, X * 1.001, X * 1.002):
        value, gradient = transformed(x)
        np.testing.assert_allclose(value, f(x), rtol=1e-9)
        np.testing.assert_allclose(gradient, ad.grad(f)(x), rtol=1e-8, atol=1e-10)
