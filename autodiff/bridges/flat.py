"""Functions from a list of arrays to a list of arrays, which is all that a bridge carries.

The derivatives of such a function are such functions too, so a bridge reaches every order.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradients.arrays import Array, is_inexact

from ..core import trees
from ..core.errors import ArgumentError
from ..core.snapshots import is_frozen
from ..core.tracer import Tracer, detached
from ..core.values import as_array
from ..frontend.dispatch.operands import recordable
from ..transforms.forward import jvp
from ..transforms.reverse import vjp

Flat = Callable[[Sequence[Array]], list[Array]]
Pullback = Callable[[Sequence[Array]], list[Array]]


class FlatCall:
    """A call of a user's function, as a function of the `foreign` arrays among its arguments."""

    def __init__(self, fun: Callable[..., Any], args: Any, kwargs: Any, foreign: type) -> None:
        self._selects = lambda x, owner: isinstance(x, foreign) or type(x) is np.ndarray
        leaves, self._arguments = trees.opened((args, kwargs), self._selects)
        self._fun = fun
        self._places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, foreign)]
        # The function may run again, or first, when the caller has reused its NumPy arrays.
        self._others = _copies([None if isinstance(leaf, foreign) else leaf for leaf in leaves])
        self.results: trees.Structure = None  # known after a run

    def inputs(self, args: Any, kwargs: Any) -> list[Any]:
        leaves, _ = trees.opened((args, kwargs), self._selects)
        return [leaves[i] for i in self._places]

    def __call__(self, xs: Sequence[Array]) -> list[Array]:
        # Copies both ways: the function may write to its arguments and reuse its results.
        given = [recordable(detached(x)) for x in xs]
        leaves = _merged(_copies(self._others), self._places, given)
        args, kwargs = self._arguments.unflatten(leaves)
        ys, self.results = trees.flatten(self._fun(*args, **kwargs))
        return [_result(y) for y in ys]


def _copies(leaves: Sequence[Any]) -> list[Any]:
    return [x.copy("K") if type(x) is np.ndarray and not is_frozen(x) else x for x in leaves]


def _result(y: Any) -> Array:
    # The 0 of max(x, 0) stands where other arguments give a float, which has a derivative.
    array = as_array(float(y) if type(y) is int else y)
    if array.dtype.kind not in "biufc":
        raise ArgumentError(
            f"A bridged function returned a {type(y).__name__} of dtype {array.dtype}.",
            "return only numbers and arrays of numbers, in any nesting.",
        )
    return detached(array)


@dataclass(frozen=True, eq=False)
class Mapped:
    """`f` on each example along the first axis. It loops, so `f` may branch on values."""

    f: Flat

    def __call__(self, xs: Sequence[Array]) -> list[Array]:
        if not len(xs[0]):
            raise ArgumentError("A bridged function cannot map no examples.", "pass at least one.")
        return [np.stack(column) for column in zip(*map(self.f, zip(*xs)))]


@dataclass(frozen=True, eq=False)
class Derivative:
    """A derivative of `f` with respect to its inputs at `wanted`, along given directions.

    It takes the inputs of `f`, then its outputs, then one direction per wanted input (forward)
    or per floating-point output (backward). It runs `f` again, and checks the outputs.
    """

    f: Flat
    wanted: tuple[int, ...]
    inputs: int
    outputs: int
    forward: bool

    def split(self, arrays: Sequence[Any]) -> tuple[Sequence[Any], ...]:
        end = self.inputs + self.outputs
        return arrays[: self.inputs], arrays[self.inputs : end], arrays[end:]

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        xs, before, directions = self.split(arrays)
        if self.forward:
            f, chosen = _restricted(self.f, xs, self.wanted)
            _, found, ys = jvp(f, chosen, directions, has_aux=True)
        else:
            ys, pullback = recorded(self.f, xs, self.wanted)
            found = pullback(directions)
        if not all(map(_agree, before, ys)):
            raise ArgumentError(
                "A bridged function ran again for its derivative, and gave another result.",
                "make it depend only on its arguments: pass random numbers or a seed in.",
            )
        return found


def mapped(f: Flat) -> Flat:
    """A derivative stays outermost, where a framework can transpose it."""
    return replace(f, f=mapped(f.f)) if isinstance(f, Derivative) else Mapped(f)


def recorded(f: Flat, xs: Sequence[Array], wanted: Sequence[int]) -> tuple[list[Array], Pullback]:
    """`f(xs)`, and a map from its floating-point outputs' gradients to the wanted inputs'."""
    restricted, chosen = _restricted(f, xs, wanted)
    _, pullback, ys = vjp(restricted, *chosen, has_aux=True)
    return ys, lambda gradients: list(pullback(list(gradients)))


def _restricted(f: Flat, xs: Sequence[Array], wanted: Sequence[int]) -> tuple[Any, list[Array]]:
    def restricted(*chosen: Array) -> tuple[list[Array], list[Array]]:
        ys = f(_merged(xs, wanted, chosen))
        return [y for y in ys if is_inexact(y)], ys

    return restricted, [xs[i] for i in wanted]


def _merged(items: Sequence[Any], places: Sequence[int], new: Sequence[Any]) -> list[Any]:
    replacements = dict(zip(places, new))
    return [replacements.get(i, item) for i, item in enumerate(items)]


def _agree(before: Array, now: Array) -> bool:
    """Equal but for rounding, which may differ between a compiled run and a recorded one."""
    before, now = (x.concrete() if isinstance(x, Tracer) else x for x in (before, now))
    if before.shape != now.shape or not is_inexact(before) or not before.size:
        return bool(np.array_equal(before, now))
    size = 1 + np.max(np.where(np.isfinite(before), np.abs(before), 0))
    slack = float(np.finfo(before.dtype).eps ** 0.5 * size)
    return bool(np.allclose(before, now.astype(before.dtype), 0, slack, equal_nan=True))
