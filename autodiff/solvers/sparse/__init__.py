"""Linear solvers and eigenvalues of sparse matrices and operators."""
