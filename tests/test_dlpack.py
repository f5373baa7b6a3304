"""Arrays of other libraries come in, and results go out without a copy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

X = np.array([1.0, 2.0, 3.0], np.float32)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def cube(x):
    return np.sum(x**3)


@pytest.fixture(params=["protocol", "torch", "jax.numpy"])
def foreign(request):
    if request.param == "protocol":
        return OnlyDLPack(X.copy())
    return pytest.importorskip(request.param).asarray(X.copy())


def test_watch_and_the_transforms_take_any_dlpack_array(foreign):
    with ad.Tape() as tape:
        x = tape.watch({"x": foreign})
        y = cube(x["x"])
    compiled = ad.jit(ad.grad(cube))
    for gradient in (
        tape.gradient(y, x)["x"],
        ad.grad(cube)(foreign),
        compiled(foreign),
        compiled(foreign),
        ad.jacobian(cube)(foreign),
    ):
        assert (type(gradient), gradient.dtype) == (np.ndarray, np.float32)
        assert_allclose(gradient, 3 * X**2)


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("prepare", [lambda f: f, ad.jit], ids=["eager", "compiled"])
def test_a_result_leaves_without_a_copy(library, prepare):
    f = prepare(ad.grad(cube))
    for gradient in (f(X), f(X)):
        theirs = pytest.importorskip(library).from_dlpack(gradient)
        gradient[0] = 7
        assert theirs.tolist() == [7, 12, 27]


def test_jax_takes_a_result():
    theirs = pytest.importorskip("jax.numpy").from_dlpack(ad.grad(cube)(X))
    assert theirs.tolist() == [3, 12, 27]


def test_a_traced_value_leaves_only_after_its_tape_has_ended():
    with ad.Tape() as tape:
        y = 2 * tape.watch(X)
        with pytest.raises(ad.AutodiffError, match="lose its derivative"):
            np.from_dlpack(y)
    assert_allclose(np.from_dlpack(y), 2 * X)
