"""Which calls go without the stand-ins of other libraries, and that it changes no result."""

import math
import threading

import numpy as np
import pytest
import scipy.linalg
from numpy import zeros

import autodiff as ad
from autodiff.frontend.standins.confinement import is_confined

X = np.array([1.0, 2.0])
KEPT = []


def helper(x, scale=2.0):
    return scale * math.exp(x[0]) + np.linalg.norm(x)


def numerical(p, data):
    buffer = np.ones(len(data))
    buffer[0] = helper(p["w"])
    return np.sum([buffer[0], *(p["w"] * data)])


def importing(x):
    from scipy.linalg import toeplitz

    return toeplitz(x).sum()


def buffered(x):
    a = zeros(2)
    a[0] = x[0]
    return np.sum(a + x * [0, 1]) * 2


def test_numerical_code_is_confined():
    assert is_confined([numerical, ({"w": X}, X), {}])
    gradient = ad.grad(numerical)({"w": X}, X)["w"]
    np.testing.assert_allclose(gradient, [2 * math.e, 0] + X / math.sqrt(5) + X)


@pytest.mark.parametrize(
    "f",
    [
        importing,
        buffered,
        lambda x: scipy.linalg.toeplitz(x).sum(),
        lambda x, library=scipy.linalg: library.toeplitz(x).sum(),
        lambda x, *, table={"f": [importing]}: table["f"][0](x),  # noqa: B006
        lambda x, held=np.array([importing]): held[0](x),  # noqa: B008
        lambda x: globals()["importing"](x),
        lambda x: np.poly1d([2, 0])(x).sum(),
        lambda x: np.vectorize(lambda t: 2 * t)(x).sum(),
        lambda x: sum(map(math.fabs, x)) * 2,
    ],
)
def test_what_may_lead_elsewhere_is_not(f):
    assert not is_confined([f, (X,), {}])
    np.testing.assert_allclose(ad.grad(f)(X), [2, 2])


def test_a_cycle_ends_the_search():
    cycle = []
    cycle.append(cycle)
    assert not is_confined([cycle])


def test_a_rule_that_calls_a_library_gets_its_stand_ins():
    registry = ad.GradientRegistry()
    registry.register("Sin", override=True)(lambda op, g: (scipy.linalg.toeplitz(g)[0] * 3,))
    _, tangent = ad.jvp(lambda x: np.sin(x), (X,), (X,), registry=registry)
    np.testing.assert_allclose(tangent, 3 * X)


def test_a_buffer_that_is_left_behind_becomes_an_array():
    def f(x):
        KEPT[:] = [np.ones(2)]
        return np.sum(x)

    ad.grad(f)(X)
    assert type(KEPT[0]) is np.ndarray


def test_another_thread_gets_every_stand_in_beside_a_confined_trace():
    tape, found = ad.Tape(), []
    tape.is_confined = True
    with tape:
        other = threading.Thread(target=lambda: found.append(ad.grad(buffered)(X)))
        other.start()
        other.join()
    np.testing.assert_allclose(found[0], [2, 2])
    assert type(scipy.linalg) is type(np) is type(threading)
