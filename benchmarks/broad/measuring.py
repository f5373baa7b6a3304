"""Timing one program in each engine's process."""

import functools
import statistics
import time

import numpy as np
import optree

from ..measuring import timed
from .engines import programs, runner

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
        times.append(timed(run))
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
