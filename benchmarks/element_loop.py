"""Time and memory per turn of a loop that fills an array, which must not grow with its length.

Run: python -m benchmarks.element_loop
"""

import timeit
import tracemalloc

import numpy as np

import autodiff as ad


def recurrence(x):
    y = np.zeros(len(x))
    for i in range(1, len(x)):
        y[i] = 0.5 * y[i - 1] + x[i] ** 2
    return np.sum(y)


def main():
    print("| elements | µs per turn | bytes per turn |\n|---|---|---|")
    for n in (10_000, 100_000):
        run = lambda n=n: ad.grad(recurrence)(np.ones(n))
        seconds = min(timeit.repeat(run, number=1, repeat=3))
        tracemalloc.start()
        run()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print(f"| {n:,} | {seconds / n * 1e6:.0f} | {peak / n:.0f} |")


if __name__ == "__main__":
    main()
