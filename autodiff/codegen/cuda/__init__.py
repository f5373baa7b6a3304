"""Kernels for CuPy arrays: CUDA source, compiled by NVRTC and replayed as CUDA graphs."""
