"""How many threads a run may use."""

import functools
import math
import os
from collections.abc import Callable
from pathlib import Path

import threadpoolctl

from .arguments import MOST_CHUNKS

_GROUPS = Path("/sys/fs/cgroup")
_BLAS_ALONE = int(n) if (n := os.environ.get("OPENBLAS_NUM_THREADS", "")).isdigit() else None


def quota(groups: Path = _GROUPS, membership: Path = Path("/proc/self/cgroup")) -> float:
    """The cores' worth of time that a Linux container, or a group above it, may take."""
    lines = membership.read_text().splitlines() if membership.exists() else []
    own = groups / next((line[4:] for line in lines if line.startswith("0::")), "")
    limits = [math.inf]
    for folder in (own, *own.parents, groups / "cpu"):
        files = (folder / name for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"))
        words = [word for file in files if file.exists() for word in file.read_text().split()]
        if len(words) == 2 and words[0].isdigit():
            limits.append(int(words[0]) / int(words[1]))
    return min(limits)


@functools.cache
def core_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    asked = int(limit) if limit.isdigit() else MOST_CHUNKS
    return max(1, math.ceil(min(cores or 1, asked, MOST_CHUNKS, quota())))


@functools.cache
def _blas_threads() -> Callable[[], int]:
    libraries = threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers
    return libraries[0].get_num_threads if libraries else core_count


def thread_count() -> int:
    """No more than BLAS has now, so that `threadpoolctl.threadpool_limits` holds here too."""
    allowed = _blas_threads()() or MOST_CHUNKS
    return core_count() if allowed == _BLAS_ALONE else min(core_count(), allowed)
