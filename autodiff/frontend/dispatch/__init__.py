"""How a call reaches its op or its composite: Python's operators and NumPy's two protocols."""

from . import conversions, operators  # noqa: F401  (they supply the tracer's members)
