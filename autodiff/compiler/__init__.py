"""`jit`: deciding when the Python may be skipped, and recording what it does."""
