"""Choosing the arguments to differentiate, and separating a function's results."""

import itertools
import reprlib
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

from numpy import ndarray

from gradients.arrays import Array, zeros_for

from ..core import trees
from ..core.blueprints import Blueprint, Copy
from ..core.errors import ArgumentError
from ..core.threads import state
from ..core.tracer import Tracer, detached, holds_numbers
from ..core.values import differentiable
from ..frontend.standins import stand_in_for
from .stores import settle_afterwards

Argnums = int | Sequence[int]

_ARRAYS = {ndarray}
_LARGE = 1 << 16  # bytes


def checked_argnums(argnums: Any) -> Argnums:
    """Catches `ad.grad(f, x)` on its own line, where it would quietly return a function."""
    numbers = argnums if hasattr(argnums, "__len__") else [argnums]
    if type(argnums) is not int and not all(isinstance(n, Integral) for n in numbers):
        raise ArgumentError(
            f"argnums takes the positions of arguments, but got {reprlib.repr(argnums)}.",
            "give integers. To call the result, write ad.grad(f)(x), and not ad.grad(f, x).",
        )
    return argnums


def places_of(argnums: Any, count: int) -> list[int]:
    if type(argnums) is int and 0 <= argnums < count:
        return [argnums]
    numbers = list(argnums) if hasattr(argnums, "__len__") else [argnums]
    places = [int(n) % count for n in numbers if n in range(-count, count)]
    if len(set(places)) != len(numbers):
        raise ArgumentError(
            f"argnums={argnums!r} does not fit a call with {count} positional argument(s).",
            "pass each argument to differentiate by position, and name it once in argnums.",
        )
    return places


class Chosen:
    """The arguments that `argnums` picks, as a flat list of private arrays."""

    def __init__(self, args: Sequence[Any], argnums: Argnums) -> None:
        self.args = args
        self.is_single = not hasattr(argnums, "__len__")
        self.places = places_of(argnums, len(args))
        self.leaves: list[Any] = []
        self.arrays: list[Array] = []
        self.structures: list[trees.Structure] = []
        self.copies: list[
            tuple[Copy, slice]
        ] = []  # of the objects, with the places of their leaves
        for place in self.places:
            leaves, structure = trees.opened(args[place], copies_all=True)
            self.arrays += differentiable(leaves, structure, f"args[{place}]")
            self.leaves += leaves
            self.structures.append(structure)

    def let_go(self) -> None:
        """Keep only the shapes of large arrays, so that their gradients can take their memory."""
        for i, x in enumerate(self.arrays):
            if not isinstance(x, Tracer) and x.nbytes > _LARGE:
                self.arrays[i] = zeros_for(x)

    def _each(self) -> list[tuple[trees.Structure, slice]]:
        """Each argument's nesting, and where its arrays are."""
        if len(self.structures) == 1:
            return [(self.structures[0], slice(None))]
        edges = itertools.accumulate((s.num_leaves for s in self.structures), initial=0)
        return list(zip(self.structures, itertools.starmap(slice, itertools.pairwise(edges))))

    def nested(self, flat: Sequence[Any]) -> Any:
        """One entry per array, nested as a gradient is."""
        if self.is_single:
            return trees.derivative(self.structures[0], flat)
        return tuple([trees.derivative(structure, flat[part]) for structure, part in self._each()])

    def among(self, others: Sequence[Any], flat: Sequence[Any]) -> list[Any]:
        """The arguments, with `flat` in place of the chosen arrays."""
        args, self.copies = list(others), []
        for place, (structure, part) in zip(self.places, self._each()):
            if type(structure) is Blueprint:
                self.copies.append((copy := Copy(structure, list(flat[part])), part))
                args[place] = copy.root
            else:
                args[place] = structure.unflatten(flat[part])
        return args

    def call(self, f: Callable[..., Any], flat: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        args = self.among(self.args, flat)
        if len(state.open) == 1:
            settle_afterwards(f, self.args, kwargs)
        kinds = set(map(type, self.leaves))
        if kinds != _ARRAYS:
            kinds = {type(x.concrete() if isinstance(x, Tracer) else x) for x in self.leaves}
        state.open[-1].follows_python_floats = float in kinds
        return stand_in_for(f, args if self.copies else self.args, kwargs)(*args, **kwargs)


def snapshot(value: Any, copy: Callable[[Any], Any]) -> Any:
    """`value` with `copy` of each array, to be read later. With none, it is itself."""
    leaves, structure = trees.flatten(value)
    if not any(map(holds_numbers, leaves)):
        return value
    return structure.unflatten([copy(x) if holds_numbers(x) else x for x in leaves])


def split_aux(result: Any, has_aux: bool) -> tuple[Any, Any]:
    if not has_aux:
        return result, None
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise ArgumentError(
            "With has_aux=True the function must return a pair.", "return (output, aux)."
        )
    return result[0], result[1]


def untraced(tree: Any) -> Any:
    """Results of a trace that has ended, as the values that they wrap."""
    leaves, structure = trees.opened(tree, trees.is_traced)
    if not any(isinstance(leaf, Tracer) for leaf in leaves):
        return tree
    return structure.unflatten([detached(x) if isinstance(x, Tracer) else x for x in leaves])
