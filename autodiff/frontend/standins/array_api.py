"""The package array-api-compat, of which SciPy and scikit-learn each have a copy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import storage
from ...core.tracer import Tracer, is_batched
from .table import intercept

_HOMES = ("", "scipy._lib.", "scipy._external.", "sklearn.externals.")


def _is_writeable(test: Callable[[Any], bool], x: Any) -> bool:
    """It goes by the real type, which does not tell a traced scalar from an array."""
    return not storage.is_scalar(x) and x.flags.writeable if isinstance(x, Tracer) else test(x)


def _is_lazy(test: Callable[[Any], bool], x: Any) -> bool:
    """Whether code must do without branching on `x`. Its own test is to try a branch."""
    return is_batched(x) if isinstance(x, Tracer) else test(x)


for _home in _HOMES:
    intercept(f"{_home}array_api_compat.common._helpers", "is_lazy_array", _is_lazy)
    intercept(f"{_home}array_api_compat.common._helpers", "is_writeable_array", _is_writeable)
    intercept(
        f"{_home}array_api_compat.numpy.linalg", "solve", lambda _, a, b: np.linalg.solve(a, b)
    )
