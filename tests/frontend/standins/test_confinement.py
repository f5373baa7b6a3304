"""Which calls go without the stand-ins of other libraries, and that it changes no result."""

import contextlib
import math
import threading

import numpy as np
import pytest
import scipy.linalg
from numpy import zeros

import autodiff as ad
from autodiff.core.tape import ReverseTrace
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
    tape, found = ReverseTrace(), []
    tape.is_confined = True
    with tape:
        other = threading.Thread(target=lambda: found.append(ad.grad(buffered)(X)))
        other.start()
        other.join()
    np.testing.assert_allclose(found[0], [2, 2])
    assert type(scipy.linalg) is type(np) is type(threading)


def taped(x):
    with ad.Tape() as tape:
        x = tape.watch(x)
        y = np.sum(np.array([x[0], 2 * x[1]]))
    return tape, tape.gradient(y, x)


def test_a_tape_in_a_numerical_function_is_confined():
    tape, gradient = taped(X)
    assert tape.is_confined
    np.testing.assert_array_equal(gradient, [1, 2])


@contextlib.contextmanager
def recording():
    with ad.Tape() as tape:
        yield tape


def entered():
    return ad.Tape().__enter__()


def test_a_tape_that_outlasts_its_frame_is_not():
    with recording() as tape:
        x = tape.watch(X)
        y = scipy.linalg.toeplitz(x).sum()
    np.testing.assert_allclose(tape.gradient(y, x), [2, 2])
    tape = entered()
    tape.close()
    assert not tape.is_confined
