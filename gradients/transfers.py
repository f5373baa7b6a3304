"""Copying between the host and a device."""

import sys
from typing import Any, cast

import numpy as np

from .arrays import Array, namespace, shape_of
from .batching import broadcasting
from .op import Op, linear


def _move(x: Array, source: str, target: str) -> Array:
    return sys.modules[target].array(x) if namespace(x) is np else cast(Any, x).get()


# `source` and `target` name the array libraries. One of them is "numpy".
move: Op = linear(
    "Move",
    _move,
    lambda g, source, target: move(g, source=target, target=source),
    batch=broadcasting(),
    moves=True,
)


def is_host_scalar(x: Array) -> bool:
    """CuPy takes one beside a device array, but its derivative must then change sides."""
    return not shape_of(x) and namespace(x) is np


def moved(x: Array, library: str) -> Array:
    """`x` in the memory of `library`: itself, if it is there already."""
    source = namespace(x).__name__
    return x if source == library else move(x, source=source, target=library)
