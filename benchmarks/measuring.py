"""One engine on one model, in a process of its own. Memory figures need Linux."""

import ctypes
import multiprocessing
import pathlib
import re
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

from .engines import ENGINES

SECONDS = 1.5  # of warming up, and again of timing


class Measurement(NamedTuple):
    seconds: float  # the median call
    first_call: float
    peak_bytes: int  # resident memory that one warm call adds
    results: list


def measure(engine, workload, gpu):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure, engine, workload, gpu).result()


def _timed(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _times(run):
    end, times = time.perf_counter() + SECONDS, []
    while time.perf_counter() < end or len(times) < 5:
        times.append(_timed(run))
    return times


def _resident(field):
    status = pathlib.Path("/proc/self/status").read_text()
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", status)[1])


def _measure(engine, workload, gpu):
    run = ENGINES[engine](workload, gpu)
    first_call = _timed(run)
    _times(run)
    seconds = statistics.median(_times(run))
    ctypes.CDLL(None).malloc_trim(0)
    pathlib.Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _resident("VmRSS")
    value, gradients = run()
    peak = _resident("VmHWM") - before
    results = [_on_host(x) for x in (value, *gradients)]
    return Measurement(seconds, first_call, peak, results)


def _on_host(x):
    return x.cpu().numpy() if hasattr(x, "cpu") else x.get() if hasattr(x, "get") else np.asarray(x)
