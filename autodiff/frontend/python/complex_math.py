"""`cmath` on traced values."""

import cmath
import functools
from typing import Any

import numpy as np

from gradients.arrays import Array

from .scalars import Formula, as_complex, as_float, checked, is_close, truth
from .serving import follows

_OVERFLOWING = ("exp", "sin", "cos", "sinh", "cosh")
_OTHERS = ("sqrt", "log10", "tan", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh")


def _function(function: Formula, z: Any, /) -> Array:
    name = function.__name__
    return checked(function, getattr(np, name), as_complex(z), overflows=name in _OVERFLOWING)


def _test(test: np.ufunc, function: Formula, z: Any, /) -> Any:
    return truth(test(as_complex(z)))


for _name in (*_OVERFLOWING, *_OTHERS):
    follows(cmath, _name)(_function)
for _name in ("isnan", "isinf", "isfinite"):
    follows(cmath, _name)(functools.partial(_test, getattr(np, _name)))


@follows(cmath, "log")
def _log(log: Formula, z: Any, base: Any = None, /) -> Array:
    if base is None:
        return _function(log, z)
    quotient = lambda a, b: np.log(a) / np.log(b)
    return checked(log, quotient, as_complex(z), as_complex(base))


@follows(cmath, "phase")
def _phase(phase: Formula, z: Any, /) -> Array:
    return np.angle(as_complex(z))


@follows(cmath, "polar")
def _polar(polar: Formula, z: Any, /) -> tuple[Array, Array]:
    return abs(z := as_complex(z)), np.angle(z)


@follows(cmath, "rect")
def _rect(rect: Formula, r: Any, phi: Any, /) -> Array:
    return checked(rect, lambda r, phi: r * np.exp(1j * phi), as_float(r), as_float(phi))


@follows(cmath, "isclose")
def _isclose(isclose: Formula, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    return is_close(as_complex(a), as_complex(b), rel_tol, abs_tol)
