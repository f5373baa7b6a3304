"""Kernels for NumPy arrays: vector code through LLVM, run in sequence from native code."""
