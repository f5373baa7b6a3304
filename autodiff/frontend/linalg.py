"""`numpy.linalg`."""

from typing import Any, NamedTuple

import numpy as np

from gradients import linalg
from gradients.arrays import Array

from .functions import implements
from .operands import array


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Array:
    a, b = array(a), array(b)
    return linalg.solve(a, b[:, None])[..., 0] if b.ndim == 1 else linalg.solve(a, b)


@implements(np.linalg.inv)
def inv(a: Any) -> Array:
    return linalg.inv(array(a))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> SlogdetResult:
    return SlogdetResult(*linalg.slogdet(array(a)))
