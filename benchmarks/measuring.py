"""Timing engines on one model, each in a process of its own. Memory figures need Linux."""

import contextlib
import ctypes
import functools
import multiprocessing
import pathlib
import re
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor, wait
from typing import NamedTuple

import numpy as np

from .engines import ENGINES

ROUNDS = 8  # the engines take turns, so that a slow spell of the machine falls on them all
SECONDS = 0.3  # per turn
PAUSE = 0.15  # in which the last engine's threads stop spinning


class Measurement(NamedTuple):
    seconds: float  # the median call of the fastest turn
    first_call: float
    peak_bytes: int  # resident memory that one warm call needs
    results: list


def measure(engines, workload, gpu, rounds=ROUNDS):
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        processes = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in engines}

        def each(job):
            return {
                name: process.submit(_run_job, job, name, workload, gpu).result()
                for name, process in processes.items()
            }

        # All start together, but only the first call under jit is reported, and it runs alone.
        jobs = ((name, id if name == "jit" else timed) for name in engines)
        wait([processes[name].submit(_run_job, job, name, workload, gpu) for name, job in jobs])
        first_calls = each(timed)
        turns = [each(median_time) for _ in range(rounds)]
        return {
            name: Measurement(min(turn[name] for turn in turns), first_calls[name], *rest)
            for name, rest in each(_peak_and_results).items()
        }


@functools.cache
def _runner(engine, workload, gpu):
    return ENGINES[engine](workload, gpu)


def _run_job(job, *case):
    time.sleep(PAUSE)
    return job(_runner(*case))


def timed(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def median_time(run):
    end, times = time.perf_counter() + SECONDS, []
    while time.perf_counter() < end or len(times) < 5:
        times.append(timed(run))
    return statistics.median(times)


def resident(field):
    status = pathlib.Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])


def reset_peak():
    """Returns the memory that is resident now."""
    ctypes.CDLL(None).malloc_trim(0)
    pathlib.Path("/proc/self/clear_refs").write_text("5")
    return resident("VmRSS")


def _peak_and_results(run):
    # Compiled programs keep their temporaries between calls, and those count.
    if backend := sys.modules.get("autodiff.codegen.cpu.backend"):
        backend.Arenas.idle.clear()
    before = reset_peak()
    value, gradients = run()
    peak = resident("VmHWM") - before
    return peak, [_on_host(x) for x in (value, *gradients)]


def _on_host(x):
    return x.cpu().numpy() if hasattr(x, "cpu") else x.get() if hasattr(x, "get") else np.asarray(x)
