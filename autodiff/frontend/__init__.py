"""Calls of NumPy, SciPy and CuPy on traced arrays, in terms of the ops."""

from . import dispatch, numpy, python, standins  # noqa: F401  (importing registers their functions)
