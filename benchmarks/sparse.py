"""A finite-element gradient and a collocation Jacobian, each against a plain run of its function.

Run: python -m benchmarks.sparse [--cpu-time]. Each row has a process of its own, whose peak
resident memory is shown. Memory is linear if its growth for each further nonzero does not rise.
"""

import multiprocessing
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import autodiff as ad
from examples.topology_optimisation import Cantilever

from .targets import against

SECONDS = 3
CLOCK = time.process_time if "--cpu-time" in sys.argv else time.perf_counter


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
    start = CLOCK()
    result = f(x)
    return CLOCK() - start, result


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
    return run, warm / run, first, peak, x.size, getattr(result, "nnz", 0)


# The last three are targets: plain runs, seconds of the first call, and megabytes.
ROWS = [
    (compliance, (300, 100), False, 1.5, None, 1000),
    (compliance, (300, 100), True, 1.5, None, 1000),
    (collocation, 15_000, False, None, None, None),
    (collocation, 15_000, True, 5, 3, None),
    (collocation, 60_000, True, None, None, None),
    (collocation, 240_000, True, None, None, None),
]


def main():
    print("| problem | inputs | nonzeros | how | plain ms | plain runs | first call s | peak MB |")
    print("|---" * 8 + "|")
    sizes = []
    for problem, size, compiled, *targets in ROWS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            run, *figures, inputs, nonzeros = pool.submit(measure, problem, size, compiled).result()
        cells = [problem.__name__, f"{inputs:,}", f"{nonzeros:,}" if nonzeros else ""]
        cells += ["jit" if compiled else "eager", f"{1e3 * run:.2f}"]
        cells += map(against, figures, targets, [".2f", ".2f", ".0f"])
        print(f"| {' | '.join(cells)} |", flush=True)
        sizes += [(nonzeros, 1e6 * figures[-1])] if compiled and nonzeros else []
    low, high = (memory / nonzeros for nonzeros, memory in np.diff(sizes, axis=0))
    print(f"\nBytes for each further nonzero: {low:.0f}, then {high:.0f}.")
    print(f"Their ratio, which would be 4 for quadratic memory: {against(high / low, 1.5)}")


if __name__ == "__main__":
    main()
