"""Comparisons, rounding and other ops that are constant between their jumps."""

from typing import Any

import numpy as np

from .arrays import Array, namespace
from .batching import broadcasting
from .op import constant

for _name in (
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
    *("logical_and", "logical_or", "logical_xor", "logical_not"),
    *("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"),
    *("isnan", "isinf", "isfinite", "signbit", "sign", "spacing"),
    *("floor", "ceil", "trunc", "rint", "floor_divide", "gcd", "lcm", "bitwise_count"),
):
    constant(_name.title().replace("_", ""), getattr(np, _name))


def cast_values(x: Array, dtype: Any) -> Array:
    """A converted copy of an array or of a Python number."""
    return x.astype(dtype) if hasattr(x, "astype") else np.dtype(dtype).type(x)


def _copy_values(x: Array) -> Array:
    return namespace(x).copy(x) if hasattr(x, "flags") and not isinstance(x, np.generic) else x


cast_to_exact = constant("CastToExact", cast_values, batch=broadcasting())
stop_gradient = constant("StopGradient", _copy_values, batch=broadcasting())
