"""Recording: tracers, the tape, the registry and the backward pass."""
