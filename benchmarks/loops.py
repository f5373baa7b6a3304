"""Plain Python loops under `jit`, beside Numba's value and the gradient of a port to JAX.

Run: python -m benchmarks.loops [names]. The numbers change from call to call, and so do the
branches. Times are in milliseconds. "First" is four calls with four seeds, compilation included.
"""

import functools
import statistics
import sys
import tracemalloc

import jax
import numba
import numpy as np

import autodiff as ad
from autodiff.codegen.loops import native

from .compare import print_head, print_row
from .loops_programs import PROGRAMS
from .measuring import timed

SEEDS, ROUNDS = range(4), 5


def cases(name, scale):
    made = [PROGRAMS[name](np.random.default_rng(seed), scale) for seed in SEEDS]
    f, port, _, turns = made[0]
    return f, port, [args for _, _, args, _ in made], turns


def each(run, inputs):
    return 1e3 * sum(timed(functools.partial(run, *args)) for args in inputs)


def peak_bytes(compiled, args):
    native.drop_spare_stack()
    tracemalloc.start()
    compiled(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(name):
    f, port, inputs, turns = cases(name, 1)
    ours = ad.jit(ad.value_and_grad(f), strict=True)
    first = each(ours, inputs)
    ported = jax.jit(jax.value_and_grad(functools.partial(port, jax.numpy, jax.lax)))
    on_device = jax.device_put(inputs)
    for found, expected in zip(ours(*inputs[3]), ported(*on_device[3])):
        np.testing.assert_allclose(found, expected, 1e-6, 1e-9 * np.abs(expected).max())
    peers = [(numba.njit(f), inputs), (lambda *x: jax.block_until_ready(ported(*x)), on_device)]
    rounds = [
        [each(*pair) / len(SEEDS) for pair in (*peers, (ours, inputs))] for _ in range(ROUNDS)
    ]
    long, _, long_inputs, _ = cases(name, 10)
    first_long = each(ad.jit(ad.value_and_grad(long), strict=True), long_inputs)
    memory = peak_bytes(ours, inputs[0]) / turns
    return each(f, inputs[:1]), *np.min(rounds, 0), first, first_long, memory


def main():
    jax.config.update("jax_enable_x64", True)
    print_head(
        "program",
        "Python value",
        "Numba value",
        "JAX",
        "ours",
        "first",
        "first at 10x",
        "bytes a turn",
    )
    rows = []
    for name in sys.argv[1:] or PROGRAMS:
        rows.append(row := measure(name))
        cells = (f"{x:.2f}" if x < 10 else f"{x:,.0f}" for x in row)
        print_row(name, *cells)
    mean = lambda column: statistics.geometric_mean(row[3] / row[column] for row in rows)
    print(f"\nValue and gradient take {mean(1):.2f} times Numba's value (target: at most 3),")
    print(f"and are {1 / mean(2):.1f} times as fast as JAX's (target: at least 2).")


if __name__ == "__main__":
    main()
