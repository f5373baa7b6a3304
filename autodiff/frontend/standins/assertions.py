"""`numpy.testing`, with which programs check themselves. An assertion has no derivative to lose."""

from collections.abc import Callable
from typing import Any

import optree

from gradients.steps import stop_gradient

from ...core.tracer import Tracer
from ..dispatch.operands import exposed
from .table import intercept

_KINDS = "allclose almost_equal approx_equal array_almost_equal array_equal array_less equal"


def _numbers(x: Any) -> Any:
    return exposed(stop_gradient(x)) if isinstance(x, Tracer) else x


def _check(assertion: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
    args, kwargs = optree.tree_map(_numbers, (args, kwargs))
    assertion(*args, **kwargs)


for _kind in _KINDS.split():
    intercept("numpy.testing", f"assert_{_kind}", _check)
