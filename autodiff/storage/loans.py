"""The memory of buffers of constants, while plain code holds it."""

import gc
import weakref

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
    base.loans = [*_outstanding(base), weakref.ref(loan)]
    return loan


def _outstanding(base: Tracer) -> list[weakref.ref[np.ndarray]]:
    return [loan for loan in getattr(base, "loans", ()) if loan() is not None]


def require_returned(base: Tracer) -> None:
    if _outstanding(base):
        gc.collect()
    if _outstanding(base):
        raise TracingError(
            "A traced value was written into an array whose memory other code still holds, as a "
            "plain array. That code would not see the new values.",
            "give the other code a.copy().",
        )
