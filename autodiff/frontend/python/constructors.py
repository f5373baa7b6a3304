"""`float(x)` and `complex(x, y)`. They are classes, for which nothing can stand in."""

from typing import Any

from gradients.arrays import Array

from ...core.tracer import Tracer, detached
from ..dispatch.redoing import redone
from .scalars import as_complex, as_float


def _float(cls: type, x: Any, /) -> Array:
    is_float = isinstance(x, Tracer) and type(x.held) is float  # as jit's arguments may be
    return detached(x) if is_float else as_float(x)


def _complex(cls: type, real: Any = 0.0, imag: Any = None) -> Array:
    if imag is None:
        return as_complex(real)
    return as_complex(real) + 1j * as_complex(imag)


redone(float, _float)
redone(complex, _complex)
