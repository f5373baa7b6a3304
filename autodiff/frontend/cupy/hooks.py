"""The members through which CuPy's kernels hand a call over to a tracer."""

import functools
import importlib
import sys
from typing import Any

import numpy as np
import optree

from gradients.arrays import Array, namespace
from gradients.transfers import moved

from ...core.errors import NoGradientError
from ...core.tracer import Tracer, is_differentiated, supply
from ..dispatch.functions import independent
from ..dispatch.operands import array, exposed, recordable
from ..standins import stand_in_for
from ..standins.table import run_due_callbacks

# Modules that hold kernels, and the host module whose function of the same name each stands for.
COUNTERPARTS: dict[str, str] = {}
_SCATTERS = {
    "add": np.add,
    "sub": np.subtract,
    "max": np.maximum,
    "min": np.minimum,
}


def host_function(module: str, name: str) -> Any:
    """SciPy, and the rules for it, are imported only once a traced value needs them."""
    found = getattr(importlib.import_module(module), name, None)
    run_due_callbacks()
    return found


@functools.cache
def _counterpart(kernel: Any) -> Any:
    for device_module, host_module in COUNTERPARTS.items():
        members = vars(sys.modules[device_module]) if device_module in sys.modules else {}
        for name in [name for name, member in members.items() if member is kernel]:
            if function := host_function(host_module, name):
                return function
    return None


def _run_untraced(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    leaves, structure = optree.tree_flatten((args, kwargs))
    if any(map(is_differentiated, leaves)):
        raise NoGradientError(
            f"The CuPy kernel {kernel.name} has no gradient rule.",
            "wrap the call in @ad.primitive and register its gradient.",
        )
    numbers = [exposed(leaf) for leaf in leaves]
    args, kwargs = structure.unflatten(numbers)
    result = kernel(*args, **kwargs)
    written = [leaf for leaf, x in zip(leaves, numbers) if x is result]
    return written[0] if written else optree.tree_map(recordable, result)


def _elementwise(self: Tracer, kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    function = _counterpart(kernel)
    if function is None:
        return _run_untraced(kernel, *args, **kwargs)
    return stand_in_for(function)(*args, **kwargs)


def _reduction(self: Tracer, kernel: Any, axis: Any, dtype: Any, out: Any, keepdims: bool) -> Any:
    """Reached only from inside CuPy, since its public reductions have stand-ins."""
    function = getattr(np, kernel.name.removeprefix("cupy_"), None)
    if function is None or not kernel.name.startswith("cupy_"):
        return _run_untraced(kernel, self, axis, dtype, out, keepdims)
    options = {} if dtype is None else {"dtype": dtype}
    return function(self, axis=axis, out=out, keepdims=keepdims, **options)


def to_host(
    x: Any, stream: Any = None, order: Any = "C", out: Any = None, blocking: bool = True
) -> Array:
    if stream is not None or out is not None:
        raise NoGradientError(
            "A copy of a traced array to the host supports neither `stream=` nor `out=`.",
            "enter the stream with a `with` block, and use the result.",
        )
    return independent(np.copy(moved(array(x), "numpy"), order))


def _get(self: Tracer) -> Any:
    if namespace(self) is np:
        raise AttributeError("'numpy.ndarray' object has no attribute 'get'")
    return functools.partial(to_host, self)


supply("__cupy_override_elementwise_kernel__", _elementwise)
supply("__cupy_override_reduction_kernel__", _reduction)
supply("_scatter_op", lambda self, key, values, op: _SCATTERS[op].at(self, key, values))
supply("get", property(_get))
