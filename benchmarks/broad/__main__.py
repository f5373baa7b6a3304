"""Each program at two sizes, eager and compiled, beside JAX. The worst come first."""

import argparse
import contextlib
import functools
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import optree

from ..compare import print_head, print_mean, print_row
from .engines import ENGINES, programs, runner

ROUNDS, SECONDS = 3, 0.06  # the engines take turns
PAUSE = 0.1  # in which the last engine's threads stop spinning


@functools.lru_cache(1)
def _runner(engine, module, name, n):
    return runner(engine, programs(module)[name], n)


def _results(*case):
    return [np.asarray(x) for x in optree.tree_leaves(_runner(*case)())]


def _median_time(*case):
    run, times = _runner(*case), []
    time.sleep(PAUSE)
    while sum(times) < SECONDS or len(times) < 3:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(processes, *case):
    each = lambda job: {e: p.submit(job, e, *case).result() for e, p in processes.items()}
    results = each(_results)
    for engine, found in results.items():
        for got, want in zip(found, results["eager"], strict=True):
            error, size = np.linalg.norm(got - want), np.linalg.norm(want)
            assert error <= np.finfo(want.dtype).eps ** 0.3 * size, (engine, case)
    turns = [each(_median_time) for _ in range(ROUNDS)]
    return {engine: min(turn[engine] for turn in turns) for engine in processes}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="of programs, or `tuned` or `aside`")
    names, spawn = parser.parse_args().names, multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        processes = {e: stack.enter_context(ProcessPoolExecutor(1, spawn)) for e in ENGINES}
        for module in ("tuned", "aside"):
            table = {
                (name, program.transform, str(n)): measure(processes, module, name, n)
                for name, program in programs(module).items()
                for n in program.sizes
                if not names or module in names or name in names
            }
            ratios = {case: row["JAX"] / row["jit"] for case, row in table.items()}
            if table:
                print_head(module, "transform", "size", *(f"{e}, ms" for e in ENGINES), "JAX / jit")
            for case in sorted(table, key=ratios.get):
                times = (f"{seconds * 1e3:.3g}" for seconds in table[case].values())
                print_row(*case, *times, f"{ratios[case]:.2f}")
            print()
            print_mean(f"{module}, jit over JAX", list(ratios.values()))


if __name__ == "__main__":
    main()
