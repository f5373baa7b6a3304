"""An initial value problem as a pure function of one real vector `x`, and its linearisation."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from gradients.arrays import Array

from ...transforms.batching import vmap
from ...transforms.callbacks.callback import Callback
from ...transforms.callbacks.paths import Path
from ...transforms.forward import jvp
from ...transforms.reverse import vjp

Fixed = Sequence[Array]
_BLOCK = 1 << 22  # points times the sizes of the state and of the inputs, in one pass


class Equation:
    """`inputs(x, fixed)` lists the start, and then the values that `rate(t, y)` takes."""

    def __init__(self, rate: Callback, inputs: Callable[[Array, Fixed], Sequence[Array]]) -> None:
        self.rate, self.inputs = rate, inputs

    def start(self, x: Array, fixed: Fixed) -> Array:
        return self.inputs(x, fixed)[0]

    def values(self, x: Array, fixed: Fixed) -> Sequence[Array]:
        return self.rate.completed(self.inputs(x, fixed)[1:])

    def at(self, t: Array, y: Array, x: Array, fixed: Fixed) -> Array:
        return self.rate.traced([t, y], self.inputs(x, fixed)[1:])

    def _parts(
        self, times: Array, states: Array, x: Array, fixed: Fixed
    ) -> list[tuple[Path, Array]]:
        most = max(_BLOCK // (states.shape[1] ** 2 + x.size), 16)
        groups = self.rate.groups([times, states], self.values(x, fixed))
        return [(path, p[i : i + most]) for path, p in groups for i in range(0, len(p), most)]

    def _over(self, path: Path, times: Array, fixed: Fixed, states: Array, x: Array) -> Array:
        return path.over([times, states], self.values(x, fixed))[0]

    def slopes(
        self, times: Array, states: Array, x: Array, fixed: Fixed, directions: Array, by_state: bool
    ) -> tuple[Array, Array]:
        """At each point: the rate's Jacobian by the state if asked for, and its derivatives along
        the rows of `directions`."""
        count, n = states.shape
        jacobians = np.empty((count, n, n * by_state))
        forcing = np.empty((count, n, len(directions)))
        for path, points in self._parts(times, states, x, fixed):
            rates, y = functools.partial(self._over, path, times[points], fixed), states[points]
            along = lambda v: jvp(functools.partial(rates, y), (x,), (v,))[1]  # noqa: B023
            forcing[points] = np.moveaxis(vmap(along)(directions), 0, -1)
            if by_state:
                unit = lambda e: jvp(lambda y: rates(y, x), (y,), (np.broadcast_to(e, y.shape),))[1]  # noqa: B023
                jacobians[points] = np.moveaxis(vmap(unit)(np.eye(n)), 0, -1)
        return jacobians, forcing

    def gradient(
        self, times: Array, states: Array, x: Array, fixed: Fixed, weights: Array
    ) -> Array:
        """By `x`, of the rates at these points times `weights`."""
        total = np.zeros(x.shape)
        for path, points in self._parts(times, states, x, fixed):
            rates = functools.partial(self._over, path, times[points], fixed, states[points])
            total += vjp(rates, x)[1](weights[points])[0]
        return total

    def pushed_start(self, x: Array, fixed: Fixed, directions: Array) -> Array:
        """One column for each row of `directions`."""
        return vmap(lambda v: jvp(lambda x: self.start(x, fixed), (x,), (v,))[1])(directions).T

    def pulled_start(self, x: Array, fixed: Fixed, g: Array) -> Array:
        return vjp(lambda x: self.start(x, fixed), x)[1](g)[0]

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

        return Equation(Callback(rate, [True, True], [False, True], orders=1), inputs)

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
