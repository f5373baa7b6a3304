"""`math` on traced values. Its other functions take integers, or use the operators of a number."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from gradients import Op, arithmetic, scalars, transcendental
from gradients.arrays import Array

from ...core.tracer import for_any_example, is_batched
from ..dispatch.operands import array
from .scalars import Formula, as_float, checked, is_close, truth
from .serving import NumberStandIn, SequenceStandIn, follows

_TOTAL: dict[str, Formula] = {
    "atan": transcendental.arctan,
    "atan2": transcendental.arctan2,
    "asinh": transcendental.arcsinh,
    "tanh": transcendental.tanh,
    "cbrt": arithmetic.cbrt,
    "erf": scalars.erf,
    "erfc": scalars.erfc,
    "fabs": np.absolute,
    "copysign": np.copysign,
    "degrees": np.degrees,
    "radians": np.radians,
    "modf": np.modf,
    "ulp": lambda x: np.where(np.isinf(x), np.inf, np.spacing(abs(x)))[()],
    "isnan": lambda x: truth(np.isnan(x)),
    "isinf": lambda x: truth(np.isinf(x)),
    "isfinite": lambda x: truth(np.isfinite(x)),
}
_PARTIAL: dict[str, Formula] = {
    "sqrt": arithmetic.sqrt,
    "log2": transcendental.log2,
    "log10": transcendental.log10,
    "log1p": transcendental.log1p,
    "sin": transcendental.sin,
    "cos": transcendental.cos,
    "tan": transcendental.tan,
    "asin": transcendental.arcsin,
    "acos": transcendental.arccos,
    "acosh": transcendental.arccosh,
    "atanh": transcendental.arctanh,
    "fmod": arithmetic.fmod,
    "remainder": scalars.remainder,
}
_OVERFLOWING: dict[str, Formula] = {
    "exp": transcendental.exp,
    "exp2": transcendental.exp2,
    "expm1": transcendental.expm1,
    "sinh": transcendental.sinh,
    "cosh": transcendental.cosh,
    "pow": arithmetic.power,
    "gamma": scalars.gamma,
    "lgamma": scalars.lgamma,
    **({"fma": scalars.fma} if hasattr(math, "fma") else {}),
}


def _total(formula: Formula, function: Formula, /, *args: Any) -> Array:
    function(*[1.0] * len(args))  # raises for a wrong number of arguments
    return formula(*map(as_float, args))


def _partial(formula: Formula, overflows: bool, function: Formula, /, *args: Any) -> Array:
    return checked(function, formula, *map(as_float, args), overflows=overflows)


def _stand_in(formula: Formula) -> Callable[..., NumberStandIn]:
    op = formula if isinstance(formula, Op) and len(formula.vjps) == 1 else None
    return functools.partial(NumberStandIn, op=op)


for _name, _formula in _TOTAL.items():
    follows(math, _name, _stand_in(_formula))(functools.partial(_total, _formula))
for _name, _formula in (_PARTIAL | _OVERFLOWING).items():
    _replacement = functools.partial(_partial, _formula, _name in _OVERFLOWING)
    follows(math, _name, _stand_in(_formula))(_replacement)


@follows(math, "log", _stand_in(transcendental.log))
def _log(log: Formula, x: Any, base: Any = None, /) -> Array:
    y = log(x) if type(x) is int else checked(log, transcendental.log, as_float(x))
    if base is None:
        return y
    if for_any_example((divisor := _log(log, base)) == 0):
        raise ZeroDivisionError("float division by zero")
    return y / divisor


@follows(math, "hypot", SequenceStandIn)
def _hypot(hypot: Formula, /, *coordinates: Any) -> Array:
    first, *rest = map(as_float, coordinates)
    return functools.reduce(np.hypot, rest, first) if rest else abs(first)


@follows(math, "dist", SequenceStandIn)
def _dist(dist: Formula, p: Iterable[Any], q: Iterable[Any], /) -> Array:
    p, q = list(p), list(q)
    zero = dist([0] * len(p), [0] * len(q))  # raises if the lengths differ
    return _hypot(dist, *(as_float(a) - as_float(b) for a, b in zip(p, q))) if p else zero


@follows(math, "fsum", SequenceStandIn)
def _fsum(fsum: Formula, terms: Iterable[Any], /) -> Array:
    @functools.wraps(fsum)
    def of_terms(*numbers: float) -> float:
        return fsum(numbers)

    formula = lambda *numbers: scalars.fsum(array(numbers)) if numbers else 0.0
    return checked(of_terms, formula, *map(as_float, terms), overflows=True)


@follows(math, "frexp")
def _frexp(frexp: Formula, x: Any, /) -> tuple[Array, Any]:
    fraction, exponent = np.frexp(as_float(x))
    return fraction, exponent if is_batched(exponent) else int(exponent)


@follows(math, "ldexp")
def _ldexp(ldexp: Formula, x: Any, i: Any, /) -> Array:
    exponent = i if is_batched(i) else max(-5000, min(operator.index(i), 5000))
    return checked(ldexp, np.ldexp, as_float(x), exponent, overflows=True)


@follows(math, "nextafter")
def _nextafter(nextafter: Formula, x: Any, y: Any, /, **options: Any) -> Array:
    nextafter(0, 0, **options)  # raises for options that this version lacks
    x, y, steps = as_float(x), as_float(y), options.get("steps")
    for _ in range(1 if steps is None else steps):
        x = np.nextafter(x, y)
    return x


@follows(math, "isclose")
def _isclose(isclose: Formula, a: Any, b: Any, *, rel_tol: Any = 1e-9, abs_tol: Any = 0.0) -> Any:
    return is_close(as_float(a), as_float(b), rel_tol, abs_tol)
