"""`float(x)` and `complex(x, y)`. They are classes, for which nothing can stand in."""

from typing import Any

import numpy as np

from gradients.arrays import Array
from gradients.scalars import complex_from

from ...core.tracer import as_python_number
from ..dispatch.redoing import redone
from .scalars import as_complex, as_float


def _float(cls: type, x: Any, /) -> Array:
    return as_python_number(as_float(x))


def _complex(cls: type, real: Any = 0.0, imag: Any = None) -> Array:
    if imag is None:
        z = as_complex(real)
    elif np.iscomplexobj(real) or np.iscomplexobj(imag):
        z = as_complex(real) + 1j * as_complex(imag)
    else:
        z = complex_from(as_float(real), as_float(imag))
    return as_python_number(z)


redone(float, _float)
redone(complex, _complex)
