"""SciPy's checks of its inputs. They hold for each example of vmap, and each call of jit."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Array
from gradients.steps import stop_gradient

from ...core.tracer import for_any_example, peek
from ...cpython.alerts import loudness
from ..numpy.building_blocks import reject


def require_finite(x: Array, message: str = "array must not contain infs or NaNs") -> None:
    numbers = peek(x)
    reject(~np.isfinite(x if numbers is None else numbers).all(), message)


def require_square(a: Array) -> Array:
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise ValueError(f"expected a square matrix, not one of shape {a.shape}")
    return a


def require_option(name: str, value: Any, *known: Any) -> None:
    if value not in known:
        raise ValueError(f"`{name}` must be one of {known}, not {value!r}")


def checked_by(check: Callable[..., Any], *arrays: Array) -> None:
    """Call `check`, which may raise, on the plain numbers of `arrays`."""

    def impl(*numbers: Array) -> np.bool_:
        check(*numbers)
        return np.True_

    Op("Validate", impl, "constant")(*map(stop_gradient, arrays))


def warn_if(condition: Callable[[], Array], message: str, category: type[Warning]) -> None:
    """For a condition that is too costly to test unless the filters ask for the warning."""
    if loudness().covers(category):
        with np.errstate(all="ignore"):
            holds = for_any_example(np.any(condition()))
        if holds:
            warnings.warn(message, category, stacklevel=2)
