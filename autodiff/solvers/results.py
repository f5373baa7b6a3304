"""Giving the parts of SciPy's result their derivatives."""

from typing import Any

import numpy as np

from gradients.arrays import Array

from ..core.tracer import is_differentiated
from ..core.values import as_array
from ..transforms.reverse import stop_gradient
from ..transforms.underivable import underivable


def with_derivative_of(traced: Array, value: Any) -> Array:
    """SciPy's own `value` of something that `traced` computes again, up to rounding."""
    if not is_differentiated(traced):
        return value
    value = as_array(value)
    change = np.reshape(traced - stop_gradient(traced), value.shape)
    return value + (change if value.shape else change[()])


def by_product(value: Any, solution: Array, routine: str, name: str) -> Any:
    """What a solver has estimated on its way, such as a Jacobian or a covariance."""
    return underivable(
        value,
        solution,
        f"The `{name}` that {routine} returns is an estimate made on the way, with no derivative.",
        "compute it from the solution, with ad.jacobian or ad.hessian, or use ad.stop_gradient.",
    )
