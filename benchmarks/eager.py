"""What `jit` does not compile: eager gradients of Python loops, and the cost of a small call.

Run: python -m benchmarks.eager [names]. It needs no peer.
"""

import functools
import statistics
import sys

import numpy as np

import autodiff as ad

from .compare import print_head, print_row
from .loops_programs import PROGRAMS
from .measuring import timed

X, A = np.linspace(0.1, 1, 10), np.eye(10)


def small(x):
    return np.sum(np.tanh(A @ x) ** 2)


def taped():
    with ad.Tape() as tape:
        x = tape.watch(X)
        y = small(x)
    return tape.gradient(y, x)


SMALL_CALLS = {
    "plain": functools.partial(small, X),
    "grad": functools.partial(ad.grad(small), X),
    "Tape": taped,
    "jvp": functools.partial(ad.jvp, small, (X,), (X,)),
    "hessian": functools.partial(ad.hessian(small), X),
}


def fastest(runs, rounds):
    """They take turns, so that a slow spell of the machine falls on them all."""
    return np.min([[timed(run) for run in runs] for _ in range(rounds)], axis=0)


def main():
    print_head("small call", "microseconds")
    for name, run in SMALL_CALLS.items():
        print_row(name, f"{fastest([run], 1000)[0] * 1e6:.0f}")
    print_head("program", "plain, ms", "value and gradient, ms", "plain runs")
    ratios = []
    for name in sys.argv[1:] or PROGRAMS:
        f, _, args, _ = PROGRAMS[name](np.random.default_rng(0), 1)
        plain, eager = fastest([functools.partial(g, *args) for g in (f, ad.value_and_grad(f))], 2)
        ratios.append(eager / plain)
        print_row(name, f"{plain * 1e3:.0f}", f"{eager * 1e3:,.0f}", f"{ratios[-1]:.0f}")
    mean = statistics.geometric_mean(ratios)
    print(f"\nAn eager gradient costs {mean:.1f} plain runs (target: at most 30).")


if __name__ == "__main__":
    main()
