"""ndarray's methods and attributes on a tracer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gradients.arrays import Array

from .. import storage
from ..core.tracer import Tracer
from . import functions
from .operators import define
from .rearranging import astype, resolve_shape

# These take the same arguments as the function of the same name.
SAME_AS_FUNCTION = (
    *("all", "any", "argmax", "argmin", "argsort", "clip", "cumprod", "cumsum", "diagonal", "dot"),
    *("max", "mean", "min", "nonzero", "prod", "ravel", "repeat", "round", "squeeze", "std", "sum"),
    *("swapaxes", "take", "var"),
)


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: functions.call(function, args, kwargs)


def _reshape(self: Tracer, *shape: Any, **kwargs: Any) -> Array:
    return np.reshape(self, shape[0] if len(shape) == 1 else shape, **kwargs)


def _transpose(self: Tracer, *axes: Any) -> Array:
    return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)


def _set_shape(self: Tracer, shape: Any) -> None:
    storage.assign_shape(self, resolve_shape(shape, self.size))


for _name in SAME_AS_FUNCTION:
    define(_name, _forward(getattr(np, _name)))
for _name, _member in {
    "reshape": _reshape,
    "transpose": _transpose,
    "astype": astype,
    "copy": lambda self, order="C": np.copy(self, order),
    "conj": lambda self: np.conj(self),
    "conjugate": lambda self: np.conj(self),
    "shape": Tracer.shape.setter(_set_shape),  # type: ignore[attr-defined]
    "T": property(np.transpose),
    "mT": property(lambda self: np.swapaxes(self, -1, -2)),
    "real": property(np.real),
    "imag": property(np.imag),
}.items():
    define(_name, _member)
