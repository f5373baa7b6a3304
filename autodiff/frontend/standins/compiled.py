"""Numba's compiled functions, which accept nothing but real arrays."""

from collections.abc import Callable
from typing import Any

import optree

from ...core.errors import TracingError
from ...core.tracer import is_differentiated
from ..dispatch.operands import exposed
from .table import intercept


def _call(call: Callable[..., Any], self: Any, /, *args: Any, **kwargs: Any) -> Any:
    if any(map(is_differentiated, optree.tree_leaves((args, kwargs)))):
        raise TracingError(
            f"{self.__name__} is compiled by Numba, so its derivative cannot be followed.",
            f"call {self.__name__}.py_func, or wrap it in @ad.primitive and register its gradient.",
        )
    args, kwargs = optree.tree_map(exposed, (args, kwargs))
    return call(self, *args, **kwargs)


intercept("numba.core.registry", "CPUDispatcher.__call__", _call)
