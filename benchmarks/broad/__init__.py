"""Short programs from many fields, beside JAX. Run: python -m benchmarks.broad."""
