"""Loops over slices and stencils, beside hand ports to JAX. Run: python -m benchmarks.kernels.

The algorithms are the usual ones of polyhedral test suites. The job is the value and the gradient
of the sum of squares of each result. JAX's ports scan over masked arrays, as it needs fixed shapes.
"""

import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

import autodiff as ad

from .compare import print_head, print_mean, print_row
from .measuring import PAUSE, median_time, timed
from .workloads import normal

jax.config.update("jax_enable_x64", True)


def looped(step, state, indices):
    return jax.lax.scan(lambda state, i: (step(state, i), None), state, indices)[0]


def covariance(data):
    data = data - data.mean(0)
    m = data.shape[1]
    found = np.zeros((m, m))
    for i in range(m):
        found[i:, i] = found[i, i:] = data[:, i] @ data[:, i:] / (len(data) - 1)
    return found


def covariance_in_jax(data):
    data, places = data - data.mean(0), jnp.arange(data.shape[1])

    def step(found, i):
        row = jnp.where(places >= i, data[:, i] @ data / (len(data) - 1), found[i])
        return found.at[i].set(row).at[:, i].set(row)

    return looped(step, jnp.zeros((len(places),) * 2), places)


def rank_k_update(a):
    c = np.ones((len(a), len(a)))
    for i in range(len(a)):
        c[i, : i + 1] *= 1.2
        for k in range(a.shape[1]):
            c[i, : i + 1] += 1.5 * a[i, k] * a[: i + 1, k]
    return c


def rank_k_update_in_jax(a):
    places = jnp.arange(len(a))

    def row(i):
        step = lambda c, k: c + 1.5 * a[i, k] * a[:, k]
        return jnp.where(
            places <= i, looped(step, jnp.full(len(a), 1.2), jnp.arange(a.shape[1])), 1
        )

    return jax.lax.map(row, places)


def durbin(r):
    y = np.zeros(len(r))
    y[0] = alpha = -r[0]
    beta = 1.0
    for k in range(1, len(r)):
        beta *= 1 - alpha * alpha
        alpha = -(r[k] + np.dot(np.flip(r[:k]), y[:k])) / beta
        y[:k] += alpha * np.flip(y[:k])
        y[k] = alpha
    return y


def durbin_in_jax(r):
    places = jnp.arange(len(r))

    def step(state, k):
        y, alpha, beta = state
        flipped = lambda x: jnp.where(places < k, jnp.roll(x[::-1], k), 0)
        beta *= 1 - alpha * alpha
        alpha = -(r[k] + flipped(r) @ y) / beta
        return (y + alpha * flipped(y)).at[k].set(alpha), alpha, beta

    return looped(step, (jnp.zeros(len(r)).at[0].set(-r[0]), -r[0], 1.0), places[1:])[0]


def substitution(a):
    x = np.zeros(len(a))
    for i in range(len(a)):
        x[i] = (1 - a[i, :i] @ x[:i]) / a[i, i]
    return x


def substitution_in_jax(a):
    step = lambda x, i: x.at[i].set((1 - a[i] @ x) / a[i, i])
    return looped(step, jnp.zeros(len(a)), jnp.arange(len(a)))


def cholesky(a):
    a = a.copy()
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])
    return np.tril(a)


def cholesky_in_jax(a):
    places = jnp.arange(len(a))

    def step(root, j):
        column = a[:, j] - root @ root[j]
        return root.at[:, j].set(jnp.where(places >= j, column / jnp.sqrt(column[j]), 0))

    return looped(step, jnp.zeros_like(a), places)


def gram_schmidt(a):
    a, r = a.copy(), np.zeros((a.shape[1],) * 2)
    for k in range(len(r)):
        r[k, k] = np.sqrt(a[:, k] @ a[:, k])
        q = a[:, k] / r[k, k]
        for j in range(k + 1, len(r)):
            r[k, j] = q @ a[:, j]
            a[:, j] -= q * r[k, j]
    return r**2


def gram_schmidt_in_jax(a):
    places = jnp.arange(a.shape[1])

    def step(a, k):
        q = a[:, k] / jnp.sqrt(a[:, k] @ a[:, k])
        row = jnp.where(places >= k, q @ a, 0)
        return a - jnp.outer(q, row), row

    return jax.lax.scan(step, a, places)[1] ** 2


def triangular_product(b):
    a, b = b[:, : len(b)].copy(), b.copy()
    for i in range(len(b)):
        for j in range(b.shape[1]):
            b[i, j] += np.dot(a[i + 1 :, i], b[i + 1 :, j])
    return b


def triangular_product_in_jax(b):
    places = jnp.arange(len(b))
    return jax.lax.map(lambda i: b[i] + jnp.where(places > i, b[:, i], 0) @ b, places)


def smoothed(a):
    return 0.2 * (a[1:-1, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])


def jacobi(a):
    a, b = a.copy(), a.copy()
    for _ in range(80):
        b[1:-1, 1:-1] = smoothed(a)
        a[1:-1, 1:-1] = smoothed(b)
    return a


def jacobi_in_jax(a):
    return looped(lambda a, _: a.at[1:-1, 1:-1].set(smoothed(a)), a, jnp.arange(160))


def gauss_seidel(a):
    a = a.copy()
    for _ in range(10):
        for i in range(1, len(a) - 1):
            a[i, 1:-1] += a[i - 1, 1:-1] + a[i, 2:] + a[i + 1, 1:-1]
            for j in range(1, len(a) - 1):
                a[i, j] = (a[i, j] + a[i, j - 1]) / 5
    return a


def gauss_seidel_in_jax(a):
    def sweep(a, i):
        sums = a[i, 1:-1] + a[i - 1, 1:-1] + a[i, 2:] + a[i + 1, 1:-1]
        row = jax.lax.scan(lambda left, x: ((x + left) / 5,) * 2, a[i, 0], sums)[1]
        return a.at[i, 1:-1].set(row)

    return looped(sweep, a, jnp.tile(jnp.arange(1, len(a) - 1), 10))


def maxwell(fields):
    ex, ey, hz = fields[0].copy(), fields[1].copy(), fields[2].copy()
    for t in range(60):
        ey[0] = t / 60
        ey[1:] -= 0.5 * (hz[1:] - hz[:-1])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return hz


def maxwell_in_jax(fields):
    def step(fields, t):
        ex, ey, hz = fields
        ey = ey.at[0].set(t / 60).at[1:].add(-0.5 * (hz[1:] - hz[:-1]))
        ex = ex.at[:, 1:].add(-0.5 * (hz[:, 1:] - hz[:, :-1]))
        curl = ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1]
        return ex, ey, hz.at[:-1, :-1].add(-0.7 * curl)

    return looped(step, tuple(fields), jnp.arange(60))[2]


def dominant(n):
    return np.eye(n) + normal(0, n, n, scale=0.2 / n**0.5)


KERNELS = {
    covariance: normal(0, 600, 500),
    rank_k_update: normal(0, 150, 120),
    durbin: normal(0, 1000, scale=0.002),
    substitution: dominant(2000),
    cholesky: dominant(200),
    gram_schmidt: normal(0, 200, 150),
    triangular_product: normal(0, 150, 200),
    jacobi: normal(0, 350, 350),
    gauss_seidel: normal(0, 100, 100),
    maxwell: normal(0, 3, 400, 450),
}


def runners(kernel):
    x, port = KERNELS[kernel], globals()[f"{kernel.__name__}_in_jax"]
    ours = ad.jit(ad.value_and_grad(lambda x: np.sum(kernel(x) ** 2)), strict=True)
    theirs, placed = jax.jit(jax.value_and_grad(lambda x: jnp.sum(port(x) ** 2))), jnp.asarray(x)
    return lambda: ours(x), lambda: jax.block_until_ready(theirs(placed))


def measure(kernel):
    runs = runners(kernel)
    first = timed(runs[0])
    for got, want in zip(*(run() for run in runs), strict=True):
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-9 * np.max(np.abs(want)))
    turns = [[time.sleep(PAUSE) or median_time(run) for run in runs] for _ in range(2)]
    return first, *np.min(turns, axis=0)


def main():
    print_head("kernel", "first call, s", "jit, ms", "JAX, ms", "JAX / jit")
    ratios = []
    for kernel in KERNELS:
        if kernel.__name__ in (sys.argv[1:] or [kernel.__name__]):
            first, ours, theirs = measure(kernel)
            ratios.append(theirs / ours)
            figures = (first, ours * 1e3, theirs * 1e3, ratios[-1])
            print_row(kernel.__name__, *(f"{x:.3g}" for x in figures))
    print()
    print_mean("jit over JAX's ports", ratios)


if __name__ == "__main__":
    main()
