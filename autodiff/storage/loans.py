"""The memory of buffers of constants, while plain code holds it."""

import gc
import weakref
from typing import Any

import numpy as np

from gradients.arrays import Array

from ..core.errors import TracingError
from ..core.tracer import Tracer


def lent(x: Tracer, numbers: Array) -> Array:
    """The memory of a buffer of constants, for foreign code. The buffer notes who keeps it."""
    base = x if x.origin is None else x.origin.base
    if base.owner is not None or type(numbers) is not np.ndarray:
        return numbers
    loan = np.asarray(numbers.data)  # views of this array keep it alive
    base.link = [*(other for other in base.link or () if other() is not None), weakref.ref(loan)]
    return loan


def require_returned(loans: list[Any]) -> None:
    if any(loan() is not None for loan in loans):
        gc.collect()
    if any(loan() is not None for loan in loans):
        raise TracingError(
            "A traced value was written into an array whose memory other code still holds, as a "
            "plain array. That code would not see the new values.",
            "give the other code a.copy().",
        )
