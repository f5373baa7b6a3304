"""Whether this machine's BLAS multiplies large matrices faster than generated code does."""

import functools
import timeit
from collections.abc import Callable

import numpy as np

from ..kernels import Launch, Product, prepare, schedule
from ..memory import Memory
from ..values import Builder
from .driver import KernelSequence

_SIDE = 512
_MARGIN = 1.3  # BLAS's threads go on spinning after a call, which slows the kernels that follow


@functools.cache
def is_blas_faster(compiled: Callable[[Product], object], dtype: np.dtype) -> bool:
    b, x = Builder(), np.ones((_SIDE, _SIDE), dtype)
    factor = b.add("input", (), 0, x.shape, dtype)
    result = b.add("matmul", (factor, factor), None, x.shape, dtype)
    (launch,) = schedule(b.values, [result])
    assert isinstance(launch, Launch)
    launches = prepare(launch, compiled)
    sequence, slots = KernelSequence(launches, Memory(launches, [result], 1, {})), [x, x, x.copy()]
    # The generated code goes first, before BLAS has woken its threads.
    ours, library = (
        min(timeit.repeat(run, number=1, repeat=5))
        for run in (lambda: sequence(slots), lambda: np.matmul(x, x, slots[2]))
    )
    return library * _MARGIN < ours
