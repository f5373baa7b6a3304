"""Checking derivatives against finite differences."""

from .checking import check_gradients
from .numeric import numeric_gradient
from .report import GradientCheckError

__all__ = ["GradientCheckError", "check_gradients", "numeric_gradient"]
