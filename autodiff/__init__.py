"""Automatic differentiation of plain NumPy and CuPy code."""

from . import frontend as _frontend  # noqa: F401  (gives tracers their NumPy behaviour)
from .core.errors import AutodiffError
from .core.record import ForwardOperation
from .core.registry import GradientRegistry, default_registry, register_gradient, register_jvp
from .core.snapshots import constant
from .core.tape import Tape
from .transforms.batching import vmap
from .transforms.custom import custom_gradient
from .transforms.forward import jvp
from .transforms.primitives import primitive
from .transforms.reverse import grad, stop_gradient, value_and_grad, vjp

__all__ = [
    "AutodiffError",
    "ForwardOperation",
    "GradientRegistry",
    "Tape",
    "constant",
    "custom_gradient",
    "default_registry",
    "grad",
    "jvp",
    "primitive",
    "register_gradient",
    "register_jvp",
    "stop_gradient",
    "value_and_grad",
    "vjp",
    "vmap",
]
