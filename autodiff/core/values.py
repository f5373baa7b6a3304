"""Values as they enter and leave a transform."""

import functools
import importlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import generic, ndarray

from gradients.arrays import Array, dtype_of, namespace, shape_of
from gradients.indexing import index
from gradients.shapes import cast

from .blueprints import Blueprint
from .errors import ArgumentError
from .labelled import front_ends
from .ownership import Box, sole_arrays
from .trace import state
from .tracer import Tracer, detached, is_batched, live
from .trees import Structure, place

_SMALL = 1024  # copying so few entries is faster than finding out who else holds them
_COMMON = (np.dtype(float), np.dtype("float32"))
_CUDA_MEMORY = (2, 13)  # DLPack's codes for device memory and managed memory
_HOOKS = ("__array_ufunc__", "__array_function__", "__array_wrap__", "__array_priority__")
# What a subclass of ndarray may define and still compute as one.
_HARMLESS = {"__new__", "__init__", "__array_finalize__", "__doc__", "__module__", "__repr__"}
_HARMLESS |= {"__str__", "__reduce__", "__reduce_ex__", "__setstate__"}
_PLAIN_FORMS = {
    "MaskedArray": "m.filled(0), and np.where for its mask",
    "matrix": "np.asarray(m), and @ for its product",
    "recarray": "one field at a time",
    "astropy": "q.to_value(unit), or np.asarray(column)",
    "pint": "q.m_as(unit)",
    "dask": "a.compute()",
    "polars": "a.to_numpy()",
    "pandas": "a.to_numpy(float), or put it in a Series",
    "torch": "t.detach().numpy()",
}


def has_own_rules(x: Any) -> bool:
    """Whether NumPy may treat `x` otherwise than the array that it converts to."""
    kind: type = type(x)
    skips_nan = kind.__name__ == "Index" and getattr(x, "hasnans", False)
    return skips_nan or _has_own_rules(kind)


@functools.lru_cache(maxsize=256)
def _has_own_rules(kind: type) -> bool:
    package = str(kind.__module__).partition(".")[0]
    if issubclass(kind, ndarray):
        added = (vars(base) for base in kind.__mro__ if base not in (np.memmap, ndarray, object))
        return any((names.keys() - _HARMLESS) & set(dir(ndarray)) for names in added)
    is_device_array = kind.__name__ == "ndarray" and hasattr(kind, "__cuda_array_interface__")
    is_index = package == "pandas" and kind.__name__ in ("Index", "RangeIndex")
    if is_device_array or is_index or issubclass(kind, generic | Tracer):
        return False
    return any(hasattr(kind, name) for name in _HOOKS)


def own_rules_error(x: Any) -> ArgumentError:
    package, name = str(type(x).__module__).partition(".")[0], type(x).__name__
    fix = _PLAIN_FORMS.get(name) or _PLAIN_FORMS.get(package, "np.asarray(a)")
    return ArgumentError(
        f"A {name} of {package} follows other rules than an array, and they are not traced.",
        f"compute with its plain numbers: {fix}.",
    )


def subclass_error(kind: type) -> ArgumentError:
    package, name = str(kind.__module__).partition(".")[0], kind.__name__
    fix = "compute with plain arrays, and convert the result outside the differentiated function."
    if package == "astropy":
        fix = "keep traced numbers plain, and convert them by a factor: x * u.km.to(u.m)."
    return ArgumentError(
        f"A {name} of {package} is a kind of array that cannot hold traced values.", fix
    )


def as_array(x: Any) -> Array:
    """A tracer, a device array, or a host array or scalar in native byte order. Not a copy."""
    x = live(x)
    if type(x) is ndarray and x.dtype.isnative:
        return x
    if isinstance(x, Tracer):
        # Under jit a Python number is traced as it is.
        return x if hasattr(x.concrete(), "dtype") else cast(x, dtype=x.dtype)
    if isinstance(x, generic) or (namespace(x) is not np and hasattr(x, "flags")):
        return x
    if isinstance(x, float | int | complex):
        return np.asarray(x)[()]
    if (front_end := front_ends[type(x)]) is not None:
        return as_array(front_end.unlabelled(x))
    if has_own_rules(x) and (isinstance(x, ndarray) or not hasattr(type(x), "__dlpack__")):
        raise own_rules_error(x)
    if getattr(x, "requires_grad", False):
        raise ArgumentError(
            "This tensor has a PyTorch gradient, which a tape cannot continue.",
            "pass t.detach(), or wrap the function with ad.bridges.to_torch.",
        )
    if hasattr(x, "resolve_conj"):  # PyTorch conjugates lazily
        x = x.resolve_conj().resolve_neg()
    if hasattr(x, "__dlpack_device__") and x.__dlpack_device__()[0] in _CUDA_MEMORY:
        return importlib.import_module("cupy").from_dlpack(x)
    array = np.asarray(x) if isinstance(x, ndarray) or hasattr(x, "__array__") else _foreign(x)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def _foreign(x: Any) -> Array:
    return np.from_dlpack(x) if hasattr(x, "__dlpack__") else np.asarray(x)


def differentiable(leaves: Sequence[Any], structure: Structure, root: str) -> list[Array]:
    """Private copies of the leaves, which must hold floating-point numbers."""
    copies = []
    if not leaves and isinstance(structure, Blueprint):
        raise ArgumentError(
            f"Cannot differentiate with respect to {root}: no attribute in it holds "
            "floating-point numbers.",
            "keep its parameters in attributes as floats or float arrays, or choose another "
            "argument with argnums.",
        )
    for i, leaf in enumerate(leaves):
        if type(leaf) is ndarray and leaf.dtype in _COMMON:
            copies.append(leaf.copy("K"))
            continue
        x = as_array(leaf)
        if x.dtype.kind not in "fc":
            held = x.dtype if x.dtype.kind in "biu" else type(leaf).__name__
            raise ArgumentError(
                f"Cannot differentiate with respect to {place(structure, i, root)}: "
                f"it holds {held}, not floating-point numbers.",
                "write 2.0 for 2, convert with .astype(float), or pass it as another argument."
                if x.dtype.kind in "biu"
                else "pass its numbers as arrays, or in an object of a plain Python class. Pass "
                "what has no derivative as another argument.",
            )
        copies.append(detached(x))
    return copies if state.debugger is None else [state.debugger.follow(x) for x in copies]


def direction(given: Any, value: Array, role: str) -> Array:
    """A user's tangent or output gradient for `value`, checked and converted."""
    given = detached(as_array(given))
    if shape_of(given) != value.shape:
        raise ArgumentError(
            f"{role} has shape {shape_of(given)}, but its value has shape {value.shape}.",
            "give it the value's shape.",
        )
    if given.dtype.kind not in ("biufc" if value.dtype.kind == "c" else "biuf"):
        raise ArgumentError(
            f"{role} holds {given.dtype}, but its value holds {value.dtype}.",
            "give it the value's dtype.",
        )
    if not isinstance(given, Tracer):
        given = namespace(value).asarray(given)
    return given if given.dtype == value.dtype else cast(given, dtype=value.dtype)


def fresh(box: Box, like: Any) -> Array:
    """A result that shares no memory, with the dtype of `like` and a scalar if that is one."""
    if type(like) is ndarray is type(box.held) and like.dtype == box.held.dtype:
        return box.held if like.size > _SMALL and sole_arrays(box) else box.held.copy()
    box.held = live(box.held)
    if isinstance(like, Tracer):
        like = 0.0 if is_batched(like) and not like.shape else like.concrete()
    is_scalar = isinstance(like, (generic, float, complex))
    if isinstance(box.held, Tracer):
        x = detached(box.held)
        if x.shape or is_batched(x) or is_scalar == isinstance(x.concrete(), generic):
            return x
        return index(x, key=() if is_scalar else (Ellipsis,))
    dtype = like.dtype if isinstance(like, ndarray) else dtype_of(box.held)
    if sole_arrays(box) and dtype == box.held.dtype and not is_scalar:
        return box.held
    copy = namespace(box.held).array(box.held, dtype, order="C")
    return copy[()] if is_scalar else copy
