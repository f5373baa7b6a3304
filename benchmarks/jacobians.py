"""A Jacobian and per-sample gradients, beside a Python loop over `grad`, torch.func and JAX.

Run: python -m benchmarks.jacobians. A peer that is not installed is left out.
"""

import importlib.util
import timeit

import numpy as np

import autodiff as ad

rng = np.random.default_rng(0)
WIDE = [rng.normal(size=(200, 200)) / 200**0.5 for _ in range(2)]
POINT = rng.normal(size=200)
SMALL = [rng.normal(size=shape) / 4 for shape in [(16, 32), (32,), (32, 4), (4,)]]
INPUTS, LABELS = rng.normal(size=(256, 16)), rng.normal(size=(256, 4))


def model(xp, x, weights):
    return xp.tanh(xp.tanh(x @ weights[0]) @ weights[1])


def loss(xp, params, x, y):
    w1, b1, w2, b2 = params
    return xp.sum((xp.tanh(x @ w1 + b1) @ w2 + b2 - y) ** 2)


def python_loop():
    row = ad.grad(lambda x, i: model(np, x, WIDE)[i])
    one = ad.grad(lambda params, x, y: loss(np, params, x, y))
    return (
        lambda: np.stack([row(POINT, i) for i in range(len(POINT))]),
        lambda: list(map(np.stack, zip(*(one(SMALL, x, y) for x, y in zip(INPUTS, LABELS))))),
    )


def transformed(xp, jacobian, vmap, grad, convert, finish=lambda f: f):
    point, inputs, labels = map(convert, (POINT, INPUTS, LABELS))
    wide, small = list(map(convert, WIDE)), list(map(convert, SMALL))
    whole = finish(jacobian(lambda x, weights: model(xp, x, weights)))
    each = finish(vmap(grad(lambda params, x, y: loss(xp, params, x, y)), (None, 0, 0)))
    return lambda: whole(point, wide), lambda: each(small, inputs, labels)


def eager():
    return transformed(np, ad.jacobian, ad.vmap, ad.grad, np.asarray)


def compiled():
    return transformed(np, ad.jacobian, ad.vmap, ad.grad, np.asarray, ad.jit)


def torch_func():
    import torch

    return transformed(torch, torch.func.jacrev, torch.func.vmap, torch.func.grad, torch.tensor)


def jax_jit():
    import jax

    def finish(f):
        f = jax.jit(f)
        return lambda *args: jax.block_until_ready(f(*args))

    jax.config.update("jax_enable_x64", True)
    return transformed(jax.numpy, jax.jacobian, jax.vmap, jax.grad, jax.numpy.asarray, finish)


def milliseconds(job):
    calls = max(1, int(0.1 / timeit.timeit(job, number=1)))
    return 1e3 * min(timeit.repeat(job, number=calls, repeat=7)) / calls


def flat(result):
    return np.concatenate([np.ravel(np.asarray(part)) for part in result])


def main():
    engines = {"loop over grad": python_loop, "eager": eager, "jit": compiled}
    for module, name, engine in [("torch", "torch.func", torch_func), ("jax", "JAX, jit", jax_jit)]:
        if importlib.util.find_spec(module):
            engines[name] = engine
    print("| engine | 200 x 200 Jacobian | 256 per-sample gradients |\n|---|---|---|")
    wanted, baseline = [flat(job()) for job in python_loop()], None
    for name, engine in engines.items():
        jobs = engine()
        for job, want in zip(jobs, wanted):
            np.testing.assert_allclose(flat(job()), want, atol=1e-10)
        times = [milliseconds(job) for job in jobs]
        baseline = baseline or times
        cells = (f"{time:.2f} ms ({loop / time:.0f}x)" for time, loop in zip(times, baseline))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
