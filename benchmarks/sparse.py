"""A finite-element gradient and a collocation Jacobian, each against a plain run of its function.

Run: python -m benchmarks.sparse. Each row has a process of its own, whose peak resident memory is
shown. The targets: 1.5 plain runs and 1 GB for the first; for the second, compiled and with 15,000
unknowns, 5 plain runs, a first call of 3 s, and memory that grows as the nonzeros do.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import autodiff as ad
from examples.topology_optimisation import Cantilever

SECONDS = 3


def cart_pole(states, force):
    _, angle, speed, spin = states.T
    sin, cos = np.sin(angle), np.cos(angle)
    mass = 1 + 0.3 * sin**2
    push = (0.15 * sin * spin**2 + force + 2.943 * cos * sin) / mass
    turn = -(0.15 * cos * sin * spin**2 + force * cos + 12.753 * sin) / (0.5 * mass)
    return np.stack([speed, spin, push, turn], axis=1)


def defects(unknowns):
    """Hermite-Simpson collocation of a cart and pole: four states and a force at each time."""
    table = unknowns.reshape(-1, 5)
    states, force, step = table[:, :4], table[:, 4], 2 / (len(table) - 1)
    rates = cart_pole(states, force)
    middle = (states[:-1] + states[1:]) / 2 + step / 8 * (rates[:-1] - rates[1:])
    mean = (rates[:-1] + 4 * cart_pole(middle, (force[:-1] + force[1:]) / 2) + rates[1:]) / 6
    gaps = states[1:] - states[:-1] - step * mean
    return np.concatenate([states[0], gaps.ravel(), states[-1] - [1, np.pi, 0, 0]])


def compliance(size):
    f = Cantilever(*size).compliance
    return f, ad.value_and_grad(f), np.random.default_rng(0).uniform(0.2, 1, size)


def collocation(size):
    return defects, ad.sparse_jacobian(defects), np.random.default_rng(0).normal(size=size)


def _timed(f, x):
    start = time.perf_counter()
    result = f(x)
    return time.perf_counter() - start, result


def measure(problem, size, compiled):
    """One row. The two functions take turns, so that a slow spell falls on both."""
    plain, derivative, x = problem(size)
    derivative = ad.jit(derivative, strict=True) if compiled else derivative
    first, result = _timed(derivative, x)
    end, turns = time.perf_counter() + SECONDS, []
    while time.perf_counter() < end or len(turns) < 5:
        turns.append([_timed(f, x)[0] for f in (plain, derivative)])
    run, warm = np.median(turns, axis=0)
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    nonzeros = f"{result.nnz:,}" if hasattr(result, "nnz") else ""
    cells = f"{1e3 * run:.2f} | {warm / run:.2f} | {first:.2f} | {peak:.0f}"
    how = "jit" if compiled else "eager"
    return f"| {problem.__name__} | {x.size:,} | {nonzeros} | {how} | {cells} |"


ROWS = [
    (compliance, (300, 100), False),
    (compliance, (300, 100), True),
    (collocation, 15_000, False),
    (collocation, 15_000, True),
    (collocation, 60_000, True),
    (collocation, 240_000, True),
]


def main():
    print("| problem | inputs | nonzeros | how | plain ms | plain runs | first call s | peak MB |")
    print("|---" * 8 + "|")
    for row in ROWS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            print(pool.submit(measure, *row).result(), flush=True)


if __name__ == "__main__":
    main()
