"""Makes a traced array leave an operation to a `Stretch` or a `Packed`, as it does to a table."""

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradients.arrays import Array

from ...codegen.loops.steps import Unsupported
from ...core.labelled import LOADERS
from ...frontend.dispatch.operators import ARITHMETIC, COMPARISONS
from ..recorder import NumberTracer
from . import stretches
from .lists import Packed, as_whole
from .stretches import Stretch

_UFUNCS = {getattr(operator, f"__{name}__"): f for name, f in (ARITHMETIC | COMPARISONS).items()}


def tracers_in(x: Any) -> Sequence[Array]:
    return x.arrays if type(x) is Packed else ()


def unlabelled(x: Any) -> Array:
    return np.asarray(x) if type(x := as_whole(x)) is Stretch else x


def split(x: Any) -> tuple[list[Array], Any]:
    return [], None


def call_operator(function: Callable[..., Any], *operands: Any) -> Any:
    if {Packed, NumberTracer} <= set(map(type, operands)):
        raise Unsupported("it repeats or compares a list that it builds")
    return call_ufunc(_UFUNCS[function], "__call__", operands, {})


def call_ufunc(ufunc: Any, method: str, inputs: Any, kwargs: dict[str, Any]) -> Any:
    first = next(x for x in inputs if type(x) in (Packed, Stretch))
    return first.__array_ufunc__(ufunc, method, *inputs, **kwargs)


def call_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if any(type(x) is Packed for x in (*args, *kwargs.values())):
        return NotImplemented
    return stretches.call_function(function, *args, **kwargs)


for _kind in Packed, Stretch:
    LOADERS["autodiff", _kind.__name__] = lambda: sys.modules[__name__]
