"""SciPy's solvers, whose results get their derivatives from the problem's equations."""

from . import sparse  # noqa: F401
