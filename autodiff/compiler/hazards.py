"""Conditions under which NumPy neither raises nor warns where a kernel would go on in silence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Array, dtype_of, shape_of
from gradients.op import named
from gradients.products import matmul
from gradients.steps import cast_to_exact

_SILENT = named(  # they move, choose or compare numbers
    *("Index", "Update", "Reshape", "Transpose", "BroadcastTo", "Concatenate", "Roll", "Copy"),
    *("Move", "Assemble", "Reinterpret", "SlidingWindows", "StopGradient", "Where", "Max", "Min"),
)
_DIVISIONS = (np.floor_divide, np.remainder, np.fmod, np.divmod)
_SUMS_AND_PRODUCTS = (np.add, np.subtract, np.multiply)


def fits(op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Array | None:
    """Whether an integer can hold what is converted to it. Storing a number that it cannot raises.

    It gives None for another op, and for an array of integers, which wraps around by design.
    """
    if op is not cast_to_exact or (dtype := np.dtype(attrs["dtype"])).kind not in "iu":
        return None
    (x,), bounds = args, np.iinfo(dtype)
    if x.dtype.kind == "f":
        whole = np.trunc(np.multiply(x, np.float64(1)))
        return np.all((whole >= float(bounds.min)) & (whole < float(bounds.max + 1)))
    if x.dtype.kind not in "iu" or x.shape or np.can_cast(x.dtype, dtype):
        return None
    own = np.iinfo(x.dtype)
    return (x >= max(bounds.min, own.min)) & (x <= min(bounds.max, own.max))


def is_silent(op: Op, args: Sequence[Any], y: Any) -> Array | None:
    """Whether `op` gave `y` with no division by zero, overflow or invalid value. None: always."""
    if op in _SILENT or op.name.startswith("Python") or not hasattr(y, "dtype"):
        return None
    if y.dtype.kind in "iu":
        return _is_silent_on_integers(op, args, y)
    if y.dtype.kind not in "fc":
        return None
    if np.isfinite(y.concrete()).all():
        return np.all(np.isfinite(y))
    # A NaN or an infinity that was there before passes without a warning.
    had_nan, was_finite = np.False_, np.True_
    for x in args:
        is_nan, is_finite = np.isnan(x), np.isfinite(x)
        if op.kind != "elementwise" and op.ufunc is None or op is matmul:
            is_nan, is_finite = np.any(is_nan), np.all(is_finite)
        had_nan, was_finite = had_nan | is_nan, was_finite & is_finite
    return ~np.any((np.isnan(y) & ~had_nan) | (np.isinf(y) & was_finite))


def _is_silent_on_integers(op: Op, args: Sequence[Any], y: Any) -> Array | None:
    if op.ufunc in _DIVISIONS:
        return np.all(np.not_equal(args[1], 0))
    if op.ufunc in _SUMS_AND_PRODUCTS and not shape_of(y):  # only scalars warn when they wrap
        exact = op.ufunc(*(np.multiply(x, 1.0) for x in args))
        bounds = np.iinfo(dtype_of(y))
        return (exact >= float(bounds.min)) & (exact < float(bounds.max + 1))
    return None
