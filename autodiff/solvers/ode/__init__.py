"""Initial value problems. A derivative solves the variational equation along SciPy's solution."""
