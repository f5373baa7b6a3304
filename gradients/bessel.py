"""Modified Bessel functions of whole order: `numpy.i0` and its derivatives."""

import math

import numpy as np

from .arrays import Array, namespace
from .op import Op, elementwise

_OVERFLOWS_AT = 720


def _bessel_i(x: Array, order: int) -> Array:
    """By the power series, whose terms have one sign and peak near the term x / 2."""
    if order == 0:
        return np.i0(x)[()]
    half = x.astype(float) / 2
    total = term = half**order / math.factorial(order)
    largest = _OVERFLOWS_AT
    if namespace(x) is np:  # reading it would wait for a device
        largest = np.fmin(abs(x), largest).max(initial=0)
    for k in range(1, int(largest) + 20):
        term = term * (half * half / (k * (k + order)))
        total = total + term
    return total.astype(x.dtype)


bessel_i: Op = elementwise(
    "BesselI",
    _bessel_i,
    lambda x, order: (bessel_i(x, order=abs(order - 1)) + bessel_i(x, order=order + 1)) / 2,
)
