"""Compiled gradients of larger systems, against the matrix exponential."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

integrate = pytest.importorskip("scipy.integrate")
linalg = pytest.importorskip("scipy.linalg")


@pytest.mark.parametrize(
    ("n", "end", "times", "size"),
    [(12, 2.0, [0, 0.3, 1.1], 1.0), (60, -1.0, [-0.5, -1], 1.0), (12, 6.0, [6.0], 0.0)],
    ids=["early times", "backward", "at rest"],
)
def test_by_rates_and_start(n, end, times, size):
    turn = np.roll(np.eye(n), 1, axis=0) - np.eye(n)

    def solved(p):
        rate = lambda t, y: p[:n] * (np.roll(y, 1) - y)
        return integrate.solve_ivp(rate, (0, end), p[n:], t_eval=times, rtol=1e-8, atol=1e-10).y

    def exact(p):
        return np.stack([linalg.expm(t * p[:n, None] * turn) @ p[n:] for t in times], axis=1)

    two = lambda f: lambda p: np.stack([np.sum(np.sin(f(p))), 1e-9 * f(p)[0, -1]])
    compiled = ad.jit(ad.jacobian(two(solved), mode="reverse"), strict=True)
    for seed in range(2):
        p = np.random.default_rng(seed).uniform(0.5, 1, 2 * n) * np.repeat([1, size], n)
        found, want = compiled(p), ad.jacobian(two(exact))(p)
    assert_allclose(found * [[1], [1e9]], want * [[1], [1e9]], 1e-6, 1e-7)


def test_across_kinks():
    speeds = np.arange(1, 15) % 3 + 1

    def f(a):
        rate = lambda t, y: np.minimum(a * np.sin(speeds * t), 1)
        options = {"rtol": 1e-7, "atol": 1e-9, "max_step": 0.2}
        return np.sum(integrate.solve_ivp(rate, (0, 2 * np.pi), 0 * speeds, **options).y[:, -1])

    compiled = ad.jit(ad.grad(f), strict=True)
    for a in (np.full(14, 2.0), np.linspace(1.5, 3, 14)):
        assert_allclose(compiled(a), -2 * np.sqrt(1 - 1 / a**2), 1e-4)
