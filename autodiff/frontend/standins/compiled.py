"""Numba's functions: their Python source for a derivative, and else their compiled code."""

import sys
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
import optree

from gradients import Op

from ...core.errors import TracingError
from ...core.trace import opaque
from ...core.tracer import Tracer, bind, detached, for_any_example, is_batched, is_differentiated
from ...cpython.source import codes_in
from ..dispatch.operands import recordable
from .table import intercept
from .variables import stand_in_for

_NUMBER_TYPES = {*np.sctypeDict, "boolean", "f4", "f8", "i4", "i8"}


def is_numba_function(f: Any) -> bool:
    return type(f).__name__ == "CPUDispatcher" and hasattr(f, "py_func")


def has_derivative(args: Any, kwargs: Any) -> bool:
    return any(map(is_differentiated, optree.tree_leaves((args, kwargs))))


class _WithDtypes:
    """One of Numba's modules, whose number types are NumPy's."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return _for_numpy(getattr(self._module, name))


def _for_numpy(x: Any) -> Any:
    if isinstance(x, ModuleType) and x.__name__ in ("numba", "numba.core.types", "numba.types"):
        return _WithDtypes(x)
    kinds = sys.modules["numba.core.types"]
    return np.dtype(x.name).type if isinstance(x, kinds.Number | kinds.Boolean) else x


def source_of(kernel: Any) -> Callable[..., Any]:
    """NumPy does not take `numba.float64` for a dtype, as it does in compiled code."""
    f = kernel.py_func
    names = {name for code in codes_in(f.__code__) for name in code.co_names}
    if not names.isdisjoint(_NUMBER_TYPES):
        space = f.__globals__ | {
            n: _for_numpy(f.__globals__[n]) for n in names & f.__globals__.keys()
        }
        f = FunctionType(f.__code__, space, f.__name__, f.__defaults__, f.__closure__)
        f.__kwdefaults__ = kernel.py_func.__kwdefaults__
    return stand_in_for(f)


def from_source(kernel: Any, source: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Numba freezes the variables that a function names, so the two may have come to differ."""
    leaves, structure = optree.tree_flatten((args, kwargs))
    if not kernel.signatures or not _names_numbers(kernel.py_func) or any(map(is_batched, leaves)):
        return source(*args, **kwargs)
    plain_args, plain_kwargs = structure.unflatten(map(_numbers, leaves))
    with opaque():
        expected = optree.tree_leaves((kernel(*plain_args, **plain_kwargs), plain_args))
    result = source(*args, **kwargs)
    found = list(map(_numbers, optree.tree_leaves((result, args))))
    pairs = [(x, y) for x, y in zip(found, expected) if np.asarray(x).dtype.kind in "fc"]
    size = max((np.max(np.abs(y), initial=0, where=np.isfinite(y)) for _, y in pairs), default=0)
    for x, y in pairs:
        slack = np.finfo(np.asarray(y).dtype.type(0) * 1.0).eps ** 0.5 * size
        if np.shape(x) != np.shape(y) or not np.allclose(x, y, 0, slack, equal_nan=True):
            raise TracingError(
                f"The source of {kernel.__name__} gives another result than its compiled code, "
                "which keeps the values that its global variables had when it was compiled.",
                f"pass such values as arguments, or call {kernel.__name__}.recompile().",
            )
    return result


def _numbers(x: Any) -> Any:
    return detached(x.concrete() if isinstance(x, Tracer) else x)


def _names_numbers(f: Any) -> bool:
    named = [f.__globals__.get(name) for name in f.__code__.co_names]
    named += [cell.cell_contents for cell in f.__closure__ or ()]
    return any(isinstance(x, int | float | complex | tuple | np.ndarray | np.number) for x in named)


def _as_op(call: Callable[..., Any], kernel: Any, args: Any, kwargs: Any) -> Any:
    """One op, which vmap and jit can follow. It writes to copies, and tells which have changed."""
    leaves, structure = optree.tree_flatten((args, kwargs))
    given = {id(x): x for x in leaves if isinstance(x, Tracer | np.ndarray)}
    template = [(id(x), None if id(x) in given else x) for x in leaves]
    buffers = {n for n, x in given.items() if _is_buffer(x)}
    names, nestings = list(given), list[Any]()

    def impl(*arrays: Any) -> tuple[Any, ...]:
        copies = dict(zip(names, map(detached, arrays)))
        plain_args, plain_kwargs = structure.unflatten([copies.get(n, x) for n, x in template])
        with opaque():
            results, nesting = optree.tree_flatten(call(kernel, *plain_args, **plain_kwargs))
        nestings[:] = nestings or [nesting]
        if nesting != nestings[0]:
            raise TracingError(f"{kernel.__name__} returns a nesting that depends on its numbers.")
        # What np.empty gives may hold the result by chance, so a likely output counts as written.
        changes = [
            np.bool_(_bits(x) != _bits(y) or (n in buffers and all(r is y for r in results)))
            for x, (n, y) in zip(arrays, copies.items())
        ]
        return *changes, *copies.values(), *map(detached, results)

    found = bind(Op(kernel.__name__, impl, "constant"), list(given.values()))
    bases = [id(getattr(getattr(x, "origin", None), "base", x)) for x in given.values()]
    for x, base, has_changed, value in zip(given.values(), bases, found, found[len(given) :]):
        if for_any_example(has_changed):
            if bases.count(base) > 1:
                raise TracingError(
                    f"{kernel.__name__} writes to an array that shares memory with another one.",
                    "pass a .copy() of the one that it reads.",
                )
            x[...] = value
    return nestings[0].unflatten([recordable(y) for y in found[2 * len(given) :]])


def _is_buffer(x: Any) -> bool:
    return isinstance(x, Tracer) and x.owner is None and x.origin is None and x.flags.writeable


def _bits(x: Any) -> bytes:
    return x.tobytes() if isinstance(x, np.ndarray) else b""


def _call(call: Callable[..., Any], kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    if has_derivative(args, kwargs):
        return from_source(kernel, source_of(kernel), args, kwargs)
    return _as_op(call, kernel, args, kwargs)


def _call_on_entries(call: Callable[..., Any], ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs:
        return call(ufunc, *args, **kwargs)
    if not has_derivative(args, kwargs):
        return _as_op(call, ufunc, args, kwargs)
    result = stand_in_for(np.vectorize(source_of(ufunc._dispatcher)))(*args)
    return result if result.shape else result[()]


intercept("numba.core.registry", "CPUDispatcher.__call__", _call)
intercept("numba.np.ufunc.dufunc", "DUFunc.__call__", _call_on_entries)
