"""Checking a derivative that the user has written, against a function that cannot be traced."""

import struct
import types

import numpy as np
import pytest

import autodiff as ad

X = np.array([0.5, -1.0, 2.0])


def untraceable(f):
    return lambda x, *rest: f(np.array(struct.unpack(f"{x.size}d", x.tobytes())), *rest)


energy = untraceable(lambda x, power: np.sum(np.sin(x) ** power))
slope = lambda x, power: power * np.sin(x) ** (power - 1) * np.cos(x)
field = untraceable(lambda x: [x[0] * x[1], np.exp(x[2])])
matrix = lambda x: [[x[1], x[0], 0], [0, 0, np.exp(x[2])]]


def test_right_derivatives_pass():
    ad.check_gradients(energy, X, 3, jac=slope)
    ad.check_gradients(lambda x: (energy(x, 3), slope(x, 3)), X, jac=True)
    ad.check_gradients(field, X, jac=matrix)
    ad.check_gradients(untraceable(np.abs), np.array([0.0, 1]), jac=lambda x: np.diag(np.sign(x)))


@pytest.mark.parametrize("size", [3, 2000])
def test_the_wrong_entry_is_named(size):
    x, faulty = np.linspace(0.3, 1.2, size), np.where(np.arange(size) == 1, 1.01, 1)
    with pytest.raises(ad.GradientCheckError, match=r"(?s)from jac.*args\[0\]\[1\].*ratio 1.01"):
        ad.check_gradients(energy, x, 3, jac=lambda *args: slope(*args) * faulty)


def test_a_wrong_entry_of_a_jacobian_and_a_wrong_shape():
    with pytest.raises(ad.GradientCheckError, match=r"result\[0\] +args\[0\]\[2\]"):
        ad.check_gradients(field, X, jac=lambda x: np.add(matrix(x), np.eye(2, 3, 2)))
    with pytest.raises(ad.AutodiffError, match=r"\(3, 2\).*\(2, 3\)"):
        ad.check_gradients(field, X, jac=lambda x: np.transpose(matrix(x)))
    with pytest.raises(ad.GradientCheckError):
        ad.check_gradients(energy, X, 3, jac=lambda x, _: x * np.nan)


def test_a_sparse_jacobian():
    sparse = pytest.importorskip("scipy.sparse")
    x = np.linspace(1, 2, 50_000)
    ad.check_gradients(np.square, x, jac=lambda x: sparse.diags(2 * x))
    with pytest.raises(ad.GradientCheckError):
        ad.check_gradients(
            np.square, x, jac=lambda x: sparse.diags(2 * x + (np.arange(len(x)) == 7))
        )


def test_it_takes_what_jacobian_gives():
    def f(z, scale, model):
        return {"real": np.abs(z) ** 2 * model.w[:2], "complex": 1j * scale * model.w}

    args = np.array([1 + 2j, -1j]), 1.5, types.SimpleNamespace(w=X, name="a")
    jac = ad.jacobian(f, (2, 0, 1), holomorphic=True)
    ad.check_gradients(f, *args, argnums=(2, 0, 1), jac=jac)
    with pytest.raises(ad.GradientCheckError, match=r"args\[2\]\.w"):
        ad.check_gradients(f, *args, argnums=2, jac=lambda z, _, m: ad.jacobian(f, 2)(z, 1.0, m))
