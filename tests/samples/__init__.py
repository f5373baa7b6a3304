"""The table of samples that the harness runs: one module per family, each with `SAMPLES`.

A key of `SAMPLES` names an op ("Exp"), which its samples must run, or a composite ("np.pad").
A sample's function is plain NumPy code. Its arguments are differentiated, and stay clear of kinks.
"""

import functools
import importlib
import itertools
import pkgutil

import numpy as np


class Sample:
    """`function(*args)`. With `host_only` it needs host arrays, as SciPy's functions do.

    With `branches`, its path or its shapes depend on the numbers, so `vmap` may refuse it.
    """

    def __init__(self, function, *args, host_only=False, branches=False):
        self.function, self.args = function, args
        self.host_only, self.branches = host_only, branches


_seeds = itertools.count()


def real(*shape, low=-2.0, high=2.0):
    """Entries in random order, spaced apart from each other, so that there are no ties."""
    size = int(np.prod(shape))
    rng = np.random.default_rng(next(_seeds))
    places = (rng.permutation(size) + rng.uniform(0.2, 0.8, size)) / max(size, 1)
    return (low + (high - low) * places).reshape(shape)


def positive(*shape):
    return real(*shape, low=0.5, high=2.0)


def complex_(*shape):
    return real(*shape) + 1j * real(*shape)


def invertible(*shape):
    """Well-conditioned square matrices."""
    return real(*shape, low=-0.5, high=0.5) + np.diag(2.0 + np.arange(shape[-1]))


def positive_definite(*shape):
    a = invertible(*shape)
    return a @ a.mT


@functools.cache
def table():
    """Every family's samples, by key."""
    global _seeds
    found = {}
    for family in pkgutil.iter_modules(__path__):
        _seeds = itertools.count()  # a family's numbers do not depend on the other families
        for key, samples in importlib.import_module(f"{__name__}.{family.name}").SAMPLES.items():
            found.setdefault(key, []).extend(samples)
    return found
