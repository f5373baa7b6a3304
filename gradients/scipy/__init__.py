"""Ops for SciPy's functions. Each module imports the part of SciPy that it differentiates."""
