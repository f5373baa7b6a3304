"""An initial value problem as a pure function of one real vector `x`, and its linearisation."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gradients.arrays import Array

from ...codegen.program import Program
from ...transforms.batching import vmap
from ...transforms.callbacks.callback import Callback
from ...transforms.callbacks.paths import Path
from ...transforms.forward import jvp
from ...transforms.reverse import vjp
from .batches import Batched

Fixed = Sequence[Array]
Inputs = Callable[[Array, Fixed], Sequence[Array]]
_CHANGE, _CLOSER = 1e-3, 1e-2
_FEW = 8  # with more paths, compiling each would take too long
_BLOCK = 1 << 22  # points times the sizes of the state and of the inputs, in one pass


class Equation:
    """`inputs(x, fixed)` lists the start, and then the values that `rate(t, y)` takes.

    `places` says where in `x`, which has `size` entries, each of the start's is, or else -1.
    """

    def __init__(
        self, rate: Callback, inputs: Inputs, places: Array, size: int, is_replayed: bool = False
    ) -> None:
        self.rate, self.inputs, self.places, self.size = rate, inputs, places, size
        self.is_replayed = is_replayed
        self._batched: dict[tuple[str, Path], Batched] = {}
        self.sweeps: dict[Any, Program] = {}  # compiled steps of the adjoint, by their shapes

    def start(self, x: Array, fixed: Fixed) -> Array:
        return self.inputs(x, fixed)[0]

    def values(self, x: Array, fixed: Fixed) -> Sequence[Array]:
        return self.rate.completed(self.inputs(x, fixed)[1:])

    def at(self, t: Array, y: Array, x: Array, fixed: Fixed) -> Array:
        return self.rate.traced([t, y], self.inputs(x, fixed)[1:])

    def _slopes(
        self, path: Path, points: Sequence[Array], shared: Sequence[Array], by_state: bool = False
    ) -> list[Array]:
        (times, states), (x, directions, *fixed) = points, shared
        rates = lambda y, x: path.over([times, y], self.values(x, fixed))[0]
        along = lambda v: jvp(lambda x: rates(states, x), (x,), (v,))[1]
        unit = lambda e: jvp(lambda y: rates(y, x), (states,), (e + np.zeros(states.shape),))[1]
        pairs = [(along, directions), (unit, np.eye(states.shape[1]))][: 1 + by_state]
        return [vmap(column, out_axes=-1)(rows) for column, rows in pairs]

    def _rates(self, path: Path, points: Sequence[Array], shared: Sequence[Array]) -> list[Array]:
        (times, states), values = points, self.values(shared[0], shared[1:])
        irregular = np.cos(np.arange(states.shape[1]) ** 2)
        change = _CHANGE * (np.sign(irregular) + irregular) / 2
        low, under, rates, over, high = (
            path.over([times, states * (1 + k * change)], values)[0]
            for k in (-1, -_CLOSER, 0, _CLOSER, 1)
        )
        # A kink does no harm, and seldom lies between the closer pair too.
        bends = np.abs(high - 2 * rates + low), np.abs(over - 2 * rates + under) / _CLOSER**2
        return [rates, (high - low) / (2 * _CHANGE), np.minimum(*bends) / _CHANGE**2]

    def _gradient(self, path: Path, points: Sequence[Array], shared: Sequence[Array]) -> Any:
        (times, states, weights), (x, *fixed) = points, shared
        return vjp(lambda x: path.over([times, states], self.values(x, fixed))[0], x)[1](weights)

    def _by_path(
        self, kind: str, points: Sequence[Array], x: Array, extra: Sequence[Array], fixed: Fixed
    ) -> Iterator[tuple[Array, list[Array]]]:
        for path, some in self.rate.groups(points[:2], self.values(x, fixed)):
            if (kind, path) not in self._batched:
                function = functools.partial(_KINDS[kind], self, path)
                compiles = self.is_replayed and path.can_batch and len(self.rate.paths) <= _FEW
                most = max(_BLOCK // (points[1].shape[1] ** 2 + x.size), 16)
                self._batched[kind, path] = Batched(function, compiles, kind == "gradient", most)
            yield some, self._batched[kind, path]([v[some] for v in points], [x, *extra, *fixed])

    def rates(self, times: Array, states: Array, x: Array, fixed: Fixed) -> Array:
        """With their first and second differences, for a relative change of the states."""
        found = np.empty((3, *states.shape))
        for some, parts in self._by_path("rates", [times, states], x, [], fixed):
            found[:, some] = parts
        return found

    def slopes(
        self, times: Array, states: Array, x: Array, fixed: Fixed, directions: Array, by_state: bool
    ) -> list[Array]:
        """At each point: the rate's derivatives along `directions`, and if asked `by_state`."""
        found = [np.empty((*states.shape, len(rows))) for rows in (directions, states.T)]
        kind = "both" if by_state else "forcing"
        for some, parts in self._by_path(kind, [times, states], x, [directions], fixed):
            for whole, part in zip(found, parts):
                whole[some] = part
        return found[: 1 + by_state]

    def gradient(
        self, times: Array, states: Array, x: Array, fixed: Fixed, weights: Array
    ) -> Array:
        """By `x`, of the rates at these points times `weights`."""
        parts = self._by_path("gradient", [times, states, weights], x, [], fixed)
        return sum(part for _, (part,) in parts)

    def pushed_start(self, directions: Array) -> Array:
        """One column for each row of `directions`."""
        return np.where(self.places[:, None] < 0, 0.0, directions.T[self.places])

    def pulled_start(self, g: Array) -> Array:
        moves = self.places >= 0
        return np.bincount(self.places[moves], g[moves], self.size).astype(float)

    @functools.cached_property
    def tangent(self) -> "Equation":
        """Of the state followed by its derivative, as a function of `x` followed by a direction."""

        def rate(t: Array, both: Array, values: Sequence[Array]) -> Array:
            x, direction, *fixed = values
            y, s = np.split(both, 2)
            return np.concatenate(jvp(lambda y, x: self.at(t, y, x, fixed), (y, x), (s, direction)))

        def inputs(both: Array, fixed: Fixed) -> list[Array]:
            x, direction = np.split(both, 2)
            start = np.concatenate(jvp(lambda x: self.start(x, fixed), (x,), (direction,)))
            return [start, x, direction, *fixed]

        callback = Callback(rate, [True, True], [False, True], orders=1)
        places = np.append(self.places, np.where(self.places < 0, -1, self.places + self.size))
        return Equation(callback, inputs, places, 2 * self.size, self.is_replayed)

    @functools.cached_property
    def adjoint_rate(self) -> Callback:
        """Of `(t, y, weights)` and `[x, *fixed]`: the gradient of the rate by the state."""
        pulled = lambda t, y, g, v: vjp(lambda y: self.at(t, y, v[0], v[1:]), y)[1](g)[0]
        return Callback(pulled, [])

    @functools.cached_property
    def gradient_rate(self) -> Callback:
        """Likewise by `x`."""
        pulled = lambda t, y, g, v: vjp(lambda x: self.at(t, y, x, v[1:]), v[0])[1](g)[0]
        return Callback(pulled, [])


_KINDS: dict[str, Callable[..., Sequence[Array]]] = {
    "rates": Equation._rates,
    "forcing": Equation._slopes,
    "both": functools.partial(Equation._slopes, by_state=True),
    "gradient": Equation._gradient,
}
