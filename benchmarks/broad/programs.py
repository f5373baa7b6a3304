"""How a program is written once for NumPy and for JAX.

`build(lib, n)` returns a function and its arguments. The first argument is differentiated.
`lib.xp` is NumPy or `jax.numpy`. `lib.special`, `lib.linalg`, `lib.signal`, `lib.stats`,
`lib.ndimage` and `lib.fft` are SciPy's or JAX's, and `lib.add_at(size, indices, values)` sums
into bins.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

TRANSFORMS = {
    "grad": lambda engine, f: engine.value_and_grad(f),
    "jacobian": lambda engine, f: engine.jacobian(f),
    "hessian": lambda engine, f: engine.hessian(f),
    # The gradient for each row of the last argument.
    "vmap": lambda engine, f: (
        lambda *args: engine.vmap(lambda row: engine.grad(f)(*args[:-1], row))(args[-1])
    ),
}


class Program(NamedTuple):
    build: Callable
    transform: str
    sizes: tuple[int, int]


def program(transform, small, large):
    return lambda build: Program(build, transform, (small, large))


def normal(seed, *shape, dtype=np.float64):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def uniform(seed, *shape, dtype=np.float64):
    return np.random.default_rng(seed).uniform(size=shape).astype(dtype)


def integers(seed, high, *shape):
    return np.random.default_rng(seed).integers(high, size=shape)
