"""Sparse Jacobians and Hessians: the pattern from a tape, its colouring, and a pass per colour."""

from .derivatives import sparse_hessian, sparse_jacobian

__all__ = ["sparse_hessian", "sparse_jacobian"]
