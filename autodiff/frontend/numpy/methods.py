"""ndarray's methods and attributes on a tracer."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.lib.stride_tricks import as_strided

from gradients import floats, shapes
from gradients.arrays import Array, is_inexact, namespace

from ... import storage
from ...core.errors import NoGradientError, TracingError
from ...core.tracer import (
    Tracer,
    as_python_number,
    is_batched,
    is_differentiated,
    is_live,
    released,
    supply,
)
from ...core.values import subclass_error
from ..dispatch import functions
from ..dispatch.conversions import traced_integer
from ..dispatch.functions import independent
from ..dispatch.operands import MET_PANDAS_ARRAY, array, exposed
from ..dispatch.redoing import redone
from .building_blocks import as_shape, flattened, view
from .flat import FlatIterator
from .rearranging import astype, imag, ravel, real, reshape, resolve_shape, swapaxes, transpose
from .writing import put

# These take the same arguments as the function of the same name.
SAME_AS_FUNCTION = (
    *("all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "cumprod", "cumsum"),
    *("diagonal", "dot", "max", "mean", "min", "nonzero", "prod", "ravel", "repeat", "round"),
    *("searchsorted", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var"),
)
# These describe the array, and have no derivative.
DESCRIPTIVE = (
    *("device", "dtype", "flags", "itemsize", "nbytes", "ndim", "setflags", "shape", "size"),
    "strides",
)
# These hand out the numbers or their bytes, so they work only while no derivative is at stake.
REFUSED = {
    **dict.fromkeys(("ctypes", "data"), "it hands out the memory"),
    **dict.fromkeys(("byteswap", "getfield", "setfield", "tobytes"), "it works on bytes"),
    **dict.fromkeys(("dump", "dumps", "tofile"), "it writes numbers to a file"),
}


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: functions.call(function, args, kwargs)


def _spread(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Tracer, /, *args: Any, **kwargs: Any) -> Any:
        is_unsaid = MET_PANDAS_ARRAY and "ddof" not in kwargs and len(args) < 4
        if is_unsaid and not MET_PANDAS_ARRAY.isdisjoint(self.traces()):
            raise TracingError(
                f"This may be a pandas array, whose {function.__name__} has ddof=1, or NumPy's.",
                "pass ddof, or compute with series.to_numpy() in the place of series.array.",
            )
        return functions.call(function, (self, *args), kwargs)

    return method


def _as_function(method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return functions.call(getattr(np, method.__name__), args, kwargs)


def _refusal(what: str, reason: str, fix: str) -> NoGradientError:
    return NoGradientError(f"ndarray.{what} cannot be differentiated: {reason}.", fix)


def _memory(x: Tracer) -> Array:
    return storage.lent(x, exposed(x))


def _on_numbers(name: str, reason: str) -> property:
    def get(self: Tracer) -> Any:
        if is_differentiated(self):
            raise _refusal(name, reason, "use ad.stop_gradient(x) if no derivative is wanted.")
        return getattr(_memory(self), name)

    return property(get)


def _reshape(self: Tracer, *shape: Any, order: str = "C", copy: bool | None = None) -> Array:
    return reshape(self, shape[0] if len(shape) == 1 else shape, order, copy=copy)


def _transpose(self: Tracer, *axes: Any) -> Array:
    return transpose(self, axes[0] if len(axes) == 1 else axes or None)


def _set_shape(self: Tracer, shape: Any) -> None:
    storage.assign_shape(self, resolve_shape(shape, self.size))


def _resize(self: Tracer, *shape: Any, refcheck: bool = True) -> None:
    shape = as_shape(shape[0] if len(shape) == 1 else shape)
    if math.prod(shape) != self.size or not storage.layout(self).flags.c_contiguous:
        raise _refusal("resize", "it moves the memory", "use np.resize, np.pad or a slice.")
    storage.assign_shape(self, shape)


def _copy(self: Tracer, order: str = "C") -> Array:
    return independent(shapes.copy(array(self), order=order))


def _flatten(self: Tracer, order: str = "C") -> Array:
    return independent(
        flattened(_copy(self)) if order == "C" else _copy(cast(Tracer, ravel(self, order)))
    )


def _clip(self: Tracer, min: Any = None, max: Any = None, out: Any = None, **kwargs: Any) -> Array:
    return (
        np.clip(self, min, max, out, **kwargs)
        if out is not None or kwargs
        else np.clip(self, min, max)
    )


def _in_place(function: Callable[..., Array]) -> Callable[..., None]:
    def method(self: Tracer, *args: Any, **kwargs: Any) -> None:
        self[...] = function(self, *args, **kwargs)

    return method


def _fill(self: Tracer, value: Any) -> None:
    if np.ndim(value):
        raise ValueError("setting an array element with a sequence.")
    self[...] = value


def _set_real(self: Tracer, value: Any) -> None:
    self.real[...] = value


def _set_imag(self: Tracer, value: Any) -> None:
    if self.dtype.kind != "c":
        raise TypeError("array does not have imaginary part to set")
    self.imag[...] = value


def _stays_traced(x: Tracer) -> bool:
    return is_live(x) and (is_inexact(x) or is_batched(x))


def _of_floats(member: Callable[[Tracer], Any]) -> property:
    """A method that floats have and arrays lack."""

    def get(self: Tracer) -> Any:
        if not storage.is_scalar(self) or self.dtype.kind != "f":
            raise AttributeError(f"only a float has {member.__name__}")
        return functools.partial(member, self)

    return property(get)


def is_integer(x: Tracer) -> Any:
    is_whole = np.isfinite(x) & (np.floor(x) >= x)
    return is_whole if is_batched(x) else bool(is_whole)


def as_integer_ratio(x: Tracer) -> tuple[int, int]:
    return cast(float, released(x, "fraction")).as_integer_ratio()


def _item(self: Any, *place: Any) -> Any:
    """A traced scalar, since a Python number cannot hold a derivative."""
    if not place and self.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    place = place[0] if len(place) == 1 and isinstance(place[0], tuple) else place
    entry = self[place] if len(place) == self.ndim else self.flat[place or 0]
    if (count := traced_integer(entry)) is not None:
        return count
    if _stays_traced(entry) and not is_differentiated(entry) and entry.dtype.char in "efF":
        entry = entry.astype(np.result_type(entry.dtype, np.float64))  # as Python's numbers are
    return as_python_number(entry) if _stays_traced(entry) else released(entry, "int").item()


def _tolist(self: Any) -> Any:
    if not _stays_traced(self):
        return (
            np.asarray(released(self, "int")).tolist() if not self.shape else exposed(self).tolist()
        )
    return [_tolist(row) for row in self] if self.shape else as_python_number(self[()])


def _view(self: Any, dtype: Any = None, type: Any = None) -> Array:
    if dtype is np.ndarray:
        dtype, type = None, dtype
    if type not in (None, np.ndarray) or (inspect.isclass(dtype) and issubclass(dtype, np.ndarray)):
        if is_differentiated(self):
            raise subclass_error(type or dtype)
        return _memory(self).view(*(x for x in (dtype, type) if x is not None))
    dtype = self.dtype if dtype is None else np.dtype(dtype)
    if dtype == self.dtype:
        return self[...]
    if is_inexact(self) and dtype.kind in "fc" and np.finfo(dtype) == np.finfo(self.dtype):
        return view(self, floats.reinterpret, writeable=False, dtype=dtype)
    if is_differentiated(self):
        raise _refusal(f"view({dtype})", "it works on bits", "convert with astype.")
    bits = _memory(self).view(dtype)
    if namespace(bits) is np:
        bits.flags.writeable = False  # a trace would not see a write through it
    return bits


def _flags(self: Tracer) -> Any:
    """Those of a stand-in that is never read, so that setting one cannot harm the traced value."""
    writeable = self.origin is None or self.origin.writeable
    return as_strided(np.empty(1, self.dtype), self.shape, self.strides, writeable=writeable).flags


def _setflags(self: Tracer, write: Any = None, align: Any = None, uic: Any = None) -> None:
    """Only a view can be locked. On other arrays the flag guards against writes, and no more."""
    if write is not None and not write and self.origin is not None:
        self.origin.writeable = False


def _to_device(self: Tracer, device: Any, *, stream: Any = None) -> Array:
    if device != self.device:
        raise ValueError(f"Unsupported device: {device!r}.")
    return self


for _name in SAME_AS_FUNCTION:
    supply(_name, (_spread if _name in ("std", "var") else _forward)(getattr(np, _name)))
for _name in ("dot", "searchsorted"):  # of a plain array, with a traced argument
    redone(getattr(np.ndarray, _name), _as_function)
for _name, _reason in REFUSED.items():
    supply(_name, _on_numbers(_name, _reason))
for _name, _member in {
    "astype": astype,
    "clip": _clip,
    "compress": lambda self, condition, *args, **kwargs: np.compress(
        condition, self, *args, **kwargs
    ),
    "conj": lambda self: np.conj(self) if self.dtype.kind == "c" else self,
    "conjugate": lambda self: self.conj(),
    "copy": _copy,
    "fill": _fill,
    "flatten": _flatten,
    "item": _item,
    "is_integer": _of_floats(is_integer),
    "as_integer_ratio": _of_floats(as_integer_ratio),
    "partition": _in_place(np.partition),
    "put": lambda self, indices, values, mode="raise": put(self, indices, values, mode),
    "reshape": _reshape,
    "resize": _resize,
    "setflags": _setflags,
    "sort": _in_place(np.sort),
    "to_device": _to_device,
    "tolist": _tolist,
    "transpose": _transpose,
    "view": _view,
    "_assign_shape": _set_shape,
    "T": property(transpose),
    "mT": property(lambda self: swapaxes(self, -1, -2)),
    "real": property(real, _set_real),
    "imag": property(imag, _set_imag),
    "flat": property(FlatIterator, lambda self, values: self.flat.__setitem__(..., values)),
    "base": property(lambda self: None if self.origin is None else self.origin.base),
    "device": property(lambda self: getattr(self.concrete(), "device", "cpu")),
    "flags": property(_flags),
    "itemsize": property(lambda self: self.dtype.itemsize),
    "nbytes": property(lambda self: self.size * self.itemsize),
    "strides": property(lambda self: storage.layout(cast(Tracer, array(self))).strides),
    "__array_namespace__": lambda self, *, api_version=None: namespace(self),
}.items():
    supply(_name, _member)
