"""Automatic differentiation of plain NumPy and CuPy code."""

from . import bridges, distributed, nn, tree
from . import frontend as _frontend  # noqa: F401  (gives tracers their NumPy behaviour)
from . import solvers as _solvers  # noqa: F401  (stands in for SciPy's)
from .checker import GradientCheckError, check_gradients, numeric_gradient
from .compiler.errors import JitError, JitWarning
from .compiler.jit import jit
from .core.errors import AutodiffError
from .core.record import ForwardOperation
from .core.registry import GradientRegistry, default_registry, register_gradient, register_jvp
from .core.snapshots import constant
from .debugging import debug_nans
from .frontend.standins import standing_in
from .tape import Tape
from .transforms.batching import vmap
from .transforms.checkpointing import checkpoint
from .transforms.custom import custom_gradient
from .transforms.forward import jvp
from .transforms.implicit import implicit_root
from .transforms.jacobians import hessian, hvp, jacobian
from .transforms.loops import cond, scan, while_loop
from .transforms.primitives import primitive
from .transforms.reverse import grad, stop_gradient, value_and_grad, vjp
from .transforms.sparsity import sparse_hessian, sparse_jacobian

__all__ = [
    "AutodiffError",
    "ForwardOperation",
    "GradientCheckError",
    "GradientRegistry",
    "JitError",
    "JitWarning",
    "Tape",
    "bridges",
    "check_gradients",
    "checkpoint",
    "cond",
    "constant",
    "custom_gradient",
    "debug_nans",
    "default_registry",
    "distributed",
    "grad",
    "hessian",
    "hvp",
    "implicit_root",
    "jacobian",
    "jit",
    "jvp",
    "nn",
    "numeric_gradient",
    "primitive",
    "register_gradient",
    "register_jvp",
    "scan",
    "sparse_hessian",
    "sparse_jacobian",
    "standing_in",
    "stop_gradient",
    "tree",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]
