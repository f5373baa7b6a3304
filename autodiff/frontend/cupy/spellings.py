"""Stand-ins for CuPy's functions, which consult no dispatch hook."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import optree

from gradients.arrays import Array
from gradients.transfers import moved

from ...core.ownership import Box, sole_arrays
from ...core.tracer import Tracer, is_live
from ..dispatch import functions
from ..dispatch.operands import array, exposed, recordable
from ..standins import intercept, stand_in_for, when_imported
from ..standins.dispatching import MAKERS
from .hooks import COUNTERPARTS, host_function, to_host

Function = Callable[..., Any]

_ALLOCATORS = ("zeros", "ones", "empty", "eye", "identity", "tri")
_CONVERTERS = ("array", "asarray", "asanyarray", "ascontiguousarray", "asfortranarray")
# CuPy's later parameters stand in another order than NumPy's.
_REORDERED = (
    *("argmax", "argmin", "nanargmax", "nanargmin", "sort", "argsort", "histogram2d"),
    *("histogramdd", "corrcoef"),
)
_SCIPY_FUNCTIONS = {
    "special": ("logsumexp", "softmax", "log_softmax", "polygamma", "multigammaln"),
    "linalg": ("solve_triangular",),
}


def _is_traced(*values: Any) -> bool:
    return any(map(is_live, optree.tree_leaves(values)))


def _on_constants(original: Function, /, *args: Any, **kwargs: Any) -> Any:
    """CuPy's own result, as a buffer if it is new."""
    plain_args, plain_kwargs = optree.tree_map(exposed, (args, kwargs))
    box = Box(original(*plain_args, **plain_kwargs))
    if args and isinstance(args[0], Tracer) and box.held is plain_args[0]:
        return args[0]
    return recordable(box.held) if sole_arrays(box) else box.held


def _as_numpy(function: Function, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    if not _is_traced(args, kwargs):
        return _on_constants(original, *args, **kwargs)
    if function.__name__ in _REORDERED:
        names = list(inspect.signature(original).parameters)
        named = dict(zip(names[1:], args[1:])) | kwargs
        args, kwargs = args[:1], {name: x for name, x in named.items() if x is not None}
    if isinstance(function, np.ufunc):
        return function(*args, **kwargs)
    return functions.call(function, args, kwargs)


def _converting(library: str, name: str, original: Function, /, *args: Any, **kwargs: Any) -> Array:
    if not args or not _is_traced(args[0]):
        return _on_constants(original, *args, **kwargs)
    options = inspect.signature(original).bind(*args, **kwargs).arguments
    x = moved(array(options.pop(next(iter(options)))), library)
    options.pop("blocking", None)  # a copy from the host always waits here
    if options.get("copy") is False:
        options["copy"] = None  # to CuPy it means "if needed"
    return stand_in_for(getattr(np, name))(x, **options)


def _full(library: str, original: Function, /, *args: Any, **kwargs: Any) -> Array:
    if not _is_traced(args, kwargs):
        return _on_constants(original, *args, **kwargs)
    options = inspect.signature(original).bind(*args, **kwargs).arguments
    options["fill_value"] = moved(array(options["fill_value"]), library)
    return stand_in_for(np.full)(**options)


def _array_module(original: Function, /, *args: Any) -> Any:
    return original(*(x.concrete() if isinstance(x, Tracer) else x for x in args))


def _serve_functions(module: str, host: Any) -> None:
    for name, member in list(vars(sys.modules[module]).items()):
        function = vars(host).get(name)
        has_hook = member is function or hasattr(member, "nin")  # as CuPy's ufuncs have
        if isinstance(function, np.ufunc | type(np.sum)) and not has_hook:
            replacement = functools.partial(_as_numpy, function)
            intercept(module, name, replacement, constructor=function in MAKERS)


def serve(library: str) -> None:
    """Trace the functions of `library`, a package of CuPy's shape."""
    COUNTERPARTS[library] = "numpy"
    for part, host in (("", np), (".linalg", np.linalg), (".fft", np.fft)):
        when_imported(library + part, functools.partial(_serve_functions, library + part, host))
    for name in _ALLOCATORS:
        intercept(library, name, _on_constants, constructor=True)
    for name in _CONVERTERS:
        intercept(library, name, functools.partial(_converting, library, name), constructor=True)
    intercept(library, "full", functools.partial(_full, library), constructor=True)
    intercept(library, "asnumpy", lambda original, *args, **kwargs: to_host(*args, **kwargs))
    intercept(library, "get_array_module", _array_module)


def _as_scipy(module: str, name: str, original: Function, /, *args: Any, **kwargs: Any) -> Any:
    return stand_in_for(host_function(module, name))(*args, **kwargs)


def serve_scipy(package: str) -> None:
    """Trace the parts of `package`, CuPy's SciPy, whose rules run on a device."""
    COUNTERPARTS[f"{package}.special"] = "scipy.special"
    intercept(package, "get_array_module", _array_module)
    for part, names in _SCIPY_FUNCTIONS.items():
        for name in names:
            replacement = functools.partial(_as_scipy, f"scipy.{part}", name)
            intercept(f"{package}.{part}", name, replacement)
