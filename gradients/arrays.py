"""What rules need to know of an array, whether it is NumPy's, CuPy's or traced."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, TypeAlias, cast

import numpy as np

Array: TypeAlias = np.ndarray | Any  # checked as NumPy's, whose methods the others have
Shape = tuple[int, ...]

HOST_TYPES = (np.ndarray, np.generic, float, int, complex)


class Traced:
    """Base of the engine's traced arrays. The engine supplies its members."""

    __slots__ = ()
    bind: ClassVar[Callable[..., Any]]
    is_differentiated: ClassVar[Callable[[Any], bool]]  # whether a derivative follows a value

    def concrete(self) -> Array:
        """The plain array beneath every trace."""
        raise NotImplementedError

    def traces(self) -> list[Any]:
        """The open traces that follow it."""
        raise NotImplementedError


class Spec:
    """The shape and dtype of a value that is not kept."""

    __slots__ = ("dtype", "shape")

    def __init__(self, shape: Shape, dtype: np.dtype) -> None:
        self.shape = shape
        self.dtype = dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)


def shape_of(x: Array) -> Shape:
    return getattr(x, "shape", ())


def dtype_of(x: Array) -> np.dtype:
    return x.dtype if hasattr(x, "dtype") else np.dtype(type(x))


def has_memory(x: Any) -> bool:
    """Whether `x` is an array or a NumPy scalar. A pandas table or a regex has flags too."""
    return hasattr(x, "flags") and hasattr(x, "strides")


def is_complex(x: Array) -> bool:
    return dtype_of(x).kind == "c"


def is_inexact(x: Array) -> bool:
    return dtype_of(x).kind in "fc"


def namespace(*arrays: Array) -> Any:
    """The module that allocates beside these arrays: `cupy` if one is on a device, or `numpy`."""
    for x in arrays:
        if isinstance(x, Traced):
            x = x.concrete()
        if not isinstance(x, HOST_TYPES) and hasattr(x, "__cuda_array_interface__"):
            return sys.modules[type(x).__module__.partition(".")[0]]
    return np


def device_of(*arrays: Array) -> AbstractContextManager[Any]:
    """A block in which work goes to the device that holds these arrays, if one does."""
    for x in arrays:
        if namespace(x) is not np:
            return cast(Any, x.concrete() if isinstance(x, Traced) else x).device
    return nullcontext()


def filled(value: complex, shape: Shape, dtype: Any, beside: Array) -> Array:
    """A read-only array of one repeated value, which takes no memory."""
    xp = namespace(beside)
    if xp is not np:
        return xp.broadcast_to(xp.full((), value, dtype), shape)
    one = np.dtype(dtype).type(value)
    return np.ndarray(shape, one.dtype, one, 0, (0,) * len(shape)) if shape else one


def zeros_for(x: Array) -> Array:
    return filled(0, shape_of(x), dtype_of(x), x)
