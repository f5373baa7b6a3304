"""Memory and time of the gradient of 10,000 steps on an 800 kB state, by number of checkpoints.

Run: python -m benchmarks.while_loop. Storing every step would take over 20 GB, so that row is
measured on 500 steps. Each row has a process of its own, whose peak resident memory is shown.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import autodiff as ad

SIZE = 100_000
ROWS = [(500, None), (10_000, 20), (10_000, 100)]


def energy(rate, steps, checkpoints):
    def step(state):
        i, u = state
        return i + 1, u + 1e-4 * rate * np.sin(np.roll(u, 1) - u)

    start = (0, np.linspace(0, 1, SIZE) ** 2)
    _, u = ad.while_loop(lambda state: state[0] < steps, step, start, checkpoints)
    return np.sum(u * u)


def measure(steps, checkpoints):
    """Milliseconds of processor time per step, and peak megabytes."""
    began = time.process_time()
    ad.grad(energy)(np.ones(SIZE), steps, checkpoints)
    per_step = 1e3 * (time.process_time() - began) / steps
    unit = 1 if sys.platform == "darwin" else 1024
    return per_step, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def main():
    print("| steps | checkpoints | ms per step | against stored | peak MB |\n|---|---|---|---|---|")
    stored = None
    for steps, checkpoints in ROWS:
        with ProcessPoolExecutor(1) as pool:
            per_step, peak = pool.submit(measure, steps, checkpoints).result()
        stored = stored or per_step
        cells = f"{per_step:.2f} | {per_step / stored:.1f} | {peak:.0f}"
        print(f"| {steps:,} | {checkpoints or 'stored'} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
