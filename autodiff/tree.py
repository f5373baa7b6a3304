"""Working on all the arrays of a nesting or a model at once."""

import builtins
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from gradients.arrays import Array, is_complex, is_inexact, namespace
from gradients.transfers import is_host_scalar, moved

from .core import trees
from .core.blueprints import Blueprint
from .core.errors import ArgumentError
from .core.values import as_array
from .transforms.packing import packed, unpacked

__all__ = ["map", "ravel"]

T = TypeVar("T")


def map(function: Callable[..., Any], tree: T, /, *others: Any) -> T:
    """A copy of `tree`, with `function(x, *ys)` for each array `x` and its fellows in `others`.

    In an object, only floating-point values are mapped, and the rest is kept. So is a value for
    which one of the others has None.
    """
    leaves, structure = trees.opened(tree, copies_all=True)
    if others and not isinstance(structure, Blueprint) and not structure.is_leaf():
        leaves, structure = trees.blueprint(tree)  # which allows None in the others
    roles = (f"argument {number} of tree.map" for number in range(3, 3 + len(others)))
    columns = [
        structure.leaves_of(other, role, may_lack=True)
        if isinstance(structure, Blueprint)
        else trees.flatten_like(structure, other, role)
        for other, role in zip(others, roles)
    ]
    return structure.unflatten(
        [
            x if any(y is None for y in ys) else function(x, *ys)
            for x, *ys in zip(leaves, *columns, strict=True)
        ]
    )


def ravel(tree: T) -> tuple[Array, Callable[[Array], T]]:
    """The floating-point values of `tree` as one real vector, and the function that undoes this.

    A complex array gives its real parts and then its imaginary parts.
    """
    leaves, structure = trees.opened(tree, copies_all=True)
    places = [i for i, x in enumerate(leaves) if trees.is_parameter(x, tree)]
    likes = [as_array(leaves[i]) for i in places]
    if not any(builtins.map(is_inexact, likes)):
        raise ArgumentError(
            f"This {tree.__class__.__name__} holds no floating-point numbers to ravel.",
            "write 2.0 for 2, or convert with .astype(float).",
        )
    if (xp := namespace(*likes)) is not np:  # a Python float beside arrays on a device
        likes = [moved(x, xp.__name__) if is_host_scalar(x) else x for x in likes]
    shape = (sum(x.size * (1 + is_complex(x)) for x in likes),)

    def unravel(vector: Array) -> T:
        vector = as_array(vector)
        if vector.shape != shape or is_complex(vector):
            raise ArgumentError(
                f"A real vector of shape {shape} is needed, but this is {vector.dtype} of shape "
                f"{vector.shape}.",
                "pass a vector like the one that ravel returned.",
            )
        given = dict(zip(places, unpacked(vector, likes)))
        for i, x in given.items():
            if type(leaves[i]) in (float, complex) and isinstance(x, np.generic):
                given[i] = x.item()
        return structure.unflatten([given.get(i, x) for i, x in enumerate(leaves)])

    return packed(likes), unravel
