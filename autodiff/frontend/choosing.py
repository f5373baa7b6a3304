"""NumPy's functions that choose entries."""

from typing import Any

import numpy as np

from gradients import selection
from gradients.arrays import Array, dtype_of

from .functions import constant, implements
from .operands import operand
from .ufuncs import apply

constant(np.nonzero, np.argmax, np.argmin, np.argsort)


@implements(np.where)
def where(condition: Any, *choices: Any) -> Array:
    condition = operand(condition)
    if not choices:
        return np.nonzero(condition)
    return apply(
        selection.where, condition if dtype_of(condition) == np.bool_ else condition != 0, *choices
    )
