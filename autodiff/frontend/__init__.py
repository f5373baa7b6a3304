"""Calls of NumPy, SciPy and CuPy on traced arrays, in terms of the ops."""

from . import dispatch, numpy, standins  # noqa: F401  (importing them registers their functions)
