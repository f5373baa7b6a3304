import tracemalloc

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

X = np.array([0.5, -1.5, 2.0])


def test_nested_values_constants_and_aux():
    f = lambda p, s: ({"y": p["w"] * s, "c": 7.0}, s + 1)
    y, t, aux = ad.jvp(f, ({"w": X}, 2.0), ({"w": np.ones(3)}, 1.0), has_aux=True)
    assert_array_equal([y["y"], t["y"]], [2 * X, 2 + X])
    assert (y["c"], t["c"], aux) == (7, 0, 3)


def test_levels_are_not_confused():
    slope = lambda f, x: ad.jvp(f, (x,), (1.0,))[1]
    assert slope(lambda x: x * slope(lambda y: x + y, 1.0), 1.0) == 1


def test_is_adjoint_to_reverse_mode_on_complex_values():
    f = lambda z: np.conj(z) * np.exp(z) + np.abs(z)
    z, v, w = X + 1j, X[::-1] - 2j, 1 + X * 1j
    pushed, (pulled,) = ad.jvp(f, (z,), (v,))[1], ad.vjp(f, z)[1](w)
    assert_allclose(np.vdot(w, pushed).real, np.vdot(pulled, v).real)


def test_stores_nothing_per_step():
    def f(x):
        for _ in range(200):
            x = np.sin(x)
        return x

    x = np.ones(10_000)
    ad.jvp(np.sin, (x,), (x,))
    tracemalloc.start()
    try:
        ad.jvp(f, (x,), (x,))
        assert tracemalloc.get_traced_memory()[1] < 12 * x.nbytes
    finally:
        tracemalloc.stop()
