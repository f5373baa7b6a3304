"""Every stack of up to three transforms, against differences and loops."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

X = np.array([0.3, -0.7, 1.1])
V = np.array([1.0, -2.0, 0.5])
STEP = 1e-3


def program(x):
    out = np.zeros((2, 3))
    out[0] = np.sin(x)
    row = out[1]
    row[1:] += x[:-1] * out[0, 1:]
    out.T[0] *= x[2]
    return np.where(x > 0, out.sum(axis=0), np.exp(row)) * x[[2, 2, 0]]


def slope(f, x, v):
    near, far = (f(x + h * v) - f(x - h * v) for h in (STEP, 2 * STEP))
    return (8 * near - far) / (12 * STEP)


def columns(f, x):
    return np.stack([slope(f, x, unit) for unit in np.eye(3)], axis=-1)


def pair(x):
    return np.stack([x, 0.5 * x])


# Each maps functions from 3 numbers to 3 numbers to such functions, and has a plain reference.
TRANSFORMS = {
    "grad": (lambda f: ad.grad(lambda x: f(x) @ V), lambda f: lambda x: V @ columns(f, x)),
    "jvp": (lambda f: lambda x: ad.jvp(f, (x,), (x,))[1], lambda f: lambda x: slope(f, x, x)),
    "vmap": (
        lambda f: lambda x: ad.vmap(f)(pair(x)).sum(axis=0),
        lambda f: lambda x: sum(map(f, pair(x))),
    ),
    "jacobian": (
        lambda f: lambda x: ad.jacobian(f)(x) @ V,
        lambda f: lambda x: slope(f, x, V),
    ),
    "checkpoint": (ad.checkpoint, lambda f: f),
    "jit": (ad.jit, lambda f: f),
}


def stacks(*depths):
    found = (names for n in depths for names in itertools.product(TRANSFORMS, repeat=n))
    return pytest.mark.parametrize("names", list(found), ids="-".join)


def check(names, f, reference):
    for name in reversed(names):
        transform, plain = TRANSFORMS[name]
        f, reference = transform(f), plain(reference)
    for x in (X, -X) if "jit" in names else (X,):
        assert_allclose(f(x), reference(x), rtol=1e-4, atol=1e-4)


@stacks(1, 2, 3)
def test_through_writes_and_buffers(names):
    check(names, program, program)


@ad.primitive("SineAndCosine")
def sine_and_cosine(x, *, rate):
    assert type(x) is np.ndarray
    return np.sin(rate * x), np.cos(rate * x)


@ad.register_gradient("SineAndCosine")
def _(op, grads):
    sine, cosine = op.outputs
    return op.attrs["rate"] * (grads[0] * cosine - grads[1] * sine)


@ad.custom_gradient
def scaled_exp(x, scale):
    grown = np.exp(x)
    return scale * grown, lambda g: (g * scale * grown, np.sum(g * grown))


@stacks(1, 2)
def test_through_rules_of_users(names):
    f = lambda x: scaled_exp(sine_and_cosine(x, rate=2.0)[0], x[0])
    check(names, f, lambda x: x[0] * np.exp(np.sin(2 * x)))
