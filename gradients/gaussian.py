"""The standard normal distribution function, which NumPy lacks."""

import importlib
import math

import numpy as np

from .arrays import Array, dtype_of, namespace
from .op import elementwise

_erfc = np.frompyfunc(math.erfc, 1, 1)


def _cdf(x: Array) -> Array:
    if namespace(x) is not np:
        return importlib.import_module("cupyx.scipy.special").ndtr(x)
    return np.asarray(0.5 * _erfc(np.multiply(x, -math.sqrt(0.5), dtype=float)), dtype_of(x))[()]


gaussian_cdf = elementwise(
    "GaussianCdf", _cdf, lambda x: np.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))
)
