"""Ops on the representation of floating-point numbers."""

import numpy as np

from .arrays import Array, namespace
from .batching import broadcasting
from .op import Op, constant, elementwise, linear


def _reinterpret(x: Array, dtype: np.dtype) -> Array:
    return (x if x.strides[-1] == x.itemsize else namespace(x).ascontiguousarray(x)).view(dtype)


ldexp = elementwise("Ldexp", np.ldexp, lambda g, b: np.ldexp(g, b), None)
next_after = elementwise("NextAfter", np.nextafter, 1, None)
exponent = constant("Exponent", lambda x: np.frexp(x)[1], broadcasting())
round_ = constant("Round", lambda x, decimals: np.round(x, decimals), broadcasting())

# Complex numbers as pairs of real ones along the last axis, or the reverse.
reinterpret: Op = linear(
    "Reinterpret",
    _reinterpret,
    lambda g, like: np.conj(reinterpret(np.conj(g), dtype=like.dtype)),
    batch=broadcasting(),
)
