"""The first derivative of one solution, by collocation if the system is small and else by SciPy."""

import functools
import itertools
import math
from typing import Protocol

import numpy as np
from scipy import integrate, sparse

from gradients.arrays import Array

from .collocation import Collocation, Unresolved
from .equation import Equation, Fixed
from .stepper import MOST_NODES
from .sweeps import swept
from .trajectories import Settings, Trajectory, stretches

_MOST_STATES = 48  # the cost of collocation grows as their cube
_MOST_PROBES = 12
_LEAST_SWEPT = 10  # states
_STRIDES = {"RK23": 8, "DOP853": 0.5, "BDF": 4, "LSODA": 3}  # their steps in an interval
_LEAST_INTERVALS = 16  # a solution at rest takes a few huge steps


class Sensitivity(Protocol):
    def push(self, times: Array, direction: Array) -> Array: ...

    def pull(self, times: Array, g: Array) -> Array: ...


def _probes(x: Array) -> Array:
    """Directions in which the error is controlled: all of them, or else a few that mix them."""
    if x.size <= _MOST_PROBES:
        return np.diag(np.maximum(np.abs(x), 1))
    sizes = [np.ones(x.size), np.abs(x), x == 0]  # the solve has seen nothing of the last
    signs = np.cos(np.arange(1, x.size + 1) ** 2)
    return np.array([size * (signs + np.sign(signs) / 2) for size in sizes if size.any()])


def _first_mesh(steps: Array, method: object) -> Array:
    """The solver's steps show where the solution changes fast. Those here can be longer."""
    stride = _STRIDES.get(getattr(method, "__name__", str(method)), 1.5)
    count = math.ceil((len(steps) - 1) / stride)
    points = np.interp(np.linspace(0, len(steps) - 1, count + 1), np.arange(len(steps)), steps)
    points = np.union1d(points, stretches(steps)[0])[:: 1 if steps[0] < steps[-1] else -1]
    even = np.linspace(steps[0], steps[-1], _LEAST_INTERVALS + 1)
    sign, most = np.sign(steps[-1] - steps[0]), abs(even[1] - even[0])
    places = np.clip(np.searchsorted(sign * points, sign * even), 1, len(points) - 1)
    gaps = np.minimum(np.abs(points[places] - even), np.abs(points[places - 1] - even))
    return sign * np.unique(sign * np.concatenate([points, even[gaps > most / 2]]))


class _Collocated:
    def __init__(
        self, equation: Equation, x: Array, fixed: Fixed, path: Trajectory, settings: Settings
    ) -> None:
        self.equation, self.x, self.fixed = equation, x, fixed
        probes = _probes(x)

        def linearised(times: Array) -> tuple[Array, Array, Array]:
            states = path(times)
            forcing, jacobians = equation.slopes(times, states, x, fixed, probes, by_state=True)
            return states, jacobians, forcing

        points, starts = (
            _first_mesh(path.steps, settings.method),
            equation.pushed_start(probes),
        )
        self.mesh = Collocation(linearised, points, starts, settings.rtol, settings.atol)
        self.whole = self.mesh.probes / np.diag(probes) if x.size <= _MOST_PROBES else None

    def push(self, times: Array, direction: Array) -> Array:
        if self.whole is not None:
            return np.where(direction == 0, 0, self.mesh.at(times, self.whole)) @ direction
        mesh, point = self.mesh, (self.x, self.fixed, direction[None])
        (forcing,) = self.equation.slopes(mesh.times, mesh.states, *point, by_state=False)
        return mesh.push(times, self.equation.pushed_start(direction[None])[:, 0], forcing)

    def pull(self, times: Array, g: Array) -> Array:
        if self.whole is not None:
            return g[g != 0] @ self.mesh.at(times, self.whole)[g != 0]
        mesh, (start, weights) = self.mesh, self.mesh.pull(times, g)
        along = self.equation.gradient(mesh.times, mesh.states, self.x, self.fixed, weights)
        return along + self.equation.pulled_start(start)


def tangent_settings(settings: Settings, share: float) -> Settings:
    """For a state followed by a derivative that is `share` times as large."""
    coupling = settings.coupling
    return settings._replace(
        rtol=np.tile(settings.rtol, 2),
        atol=np.concatenate([settings.atol, share * settings.atol]),
        coupling=None if coupling is None else sparse.kron([[1, 0], [1, 1]], coupling, "csc"),
    )


def tangent_solution(
    equation: Equation, both: Array, fixed: Fixed, span: Array, settings: Settings
) -> tuple[Trajectory, Settings]:
    """Of `equation.tangent`. A derivative too small for its tolerance is solved again."""
    x, direction = np.split(both, 2)
    rate = equation.tangent.rate.given(equation.tangent.values(both, fixed))
    share = np.max(np.abs(direction) / np.maximum(np.abs(x), 1)) or 1.0
    for _ in range(3):
        own = tangent_settings(settings, share)
        path = own.solve(rate, span, equation.tangent.start(both, fixed))
        states, slopes = (np.max(np.abs(part)) for part in np.split(path(path.steps), 2, axis=1))
        fitting = slopes / max(states, np.max(settings.atol / settings.rtol), 1e-300)
        if not share > 30 * fitting > 1e-13 * share:
            break
        share = fitting
    return path, own


def _for_adjoint(settings: Settings, path: Trajectory) -> Settings:
    size, rtol, coupling = (
        np.max(np.abs(path(path.steps))),
        np.min(settings.rtol),
        settings.coupling,
    )
    atol = max(min(np.min(settings.atol) / size if size else np.inf, rtol / 100), 1e-30)
    return settings._replace(
        rtol=rtol, atol=atol, coupling=None if coupling is None else coupling.T
    )


class _Stepped:
    """The tangent equation forward in time, and the adjoint equation backward."""

    def __init__(
        self, equation: Equation, x: Array, fixed: Fixed, path: Trajectory, settings: Settings
    ) -> None:
        self.equation, self.x, self.fixed = equation, x, fixed
        self.path, self.settings = path, settings

    def push(self, times: Array, direction: Array) -> Array:
        both, span = np.concatenate([self.x, direction]), self.path.steps[[0, -1]]
        found, _ = tangent_solution(self.equation, both, self.fixed, span, self.settings)
        return np.split(found(times), 2, axis=1)[1]

    def pull(self, times: Array, g: Array) -> Array:
        first, values = self.path.steps[0], [self.x, *self.fixed]
        used, scale = np.any(g != 0, axis=1), np.max(np.abs(g))
        stops = sorted({first, *times[used]}, key=lambda t: -abs(t - first))
        rate = self.equation.adjoint_rate.given(values)
        adjoint, total = np.zeros(g.shape[1]), np.zeros(self.x.shape)
        settings = _for_adjoint(self.settings, self.path)
        for late, early in itertools.pairwise(stops):
            adjoint = adjoint + g[times == late].sum(axis=0) / scale
            back = settings.solve(lambda t, a: -rate(t, self.path(t), a), (late, early), adjoint)
            total -= self._integrated(back)
            adjoint = back(early)
        adjoint = adjoint + g[times == first].sum(axis=0) / scale
        return scale * (total + self.equation.pulled_start(adjoint))

    def _integrated(self, adjoint: Trajectory) -> Array:
        rate, steps = self.equation.gradient_rate.given([self.x, *self.fixed]), adjoint.steps
        at = lambda t: rate(t, self.path(t), adjoint(t))
        points = [*steps[4:-1:4], *stretches(steps)[0]]
        options = {
            "epsrel": np.min(self.settings.rtol),
            "points": points,
            "norm": "max",
        }
        low, high = sorted(steps[[0, -1]])
        found = integrate.quad_vec(at, low, high, limit=50 + 4 * len(steps), **options)[0]
        return np.sign(steps[-1] - steps[0]) * found


class _Swept:
    """Gradients by compiled steps. If a small system is asked for a second, collocation pays."""

    def __init__(
        self, equation: Equation, x: Array, fixed: Fixed, path: Trajectory, settings: Settings
    ) -> None:
        self._general = functools.cache(lambda: _general(equation, x, fixed, path, settings))
        self._sweep = functools.partial(
            swept, equation, x, fixed, path, _for_adjoint(settings, path)
        )
        self._is_small, self._sweeps = settings.atol.size <= _MOST_STATES, True

    def push(self, times: Array, direction: Array) -> Array:
        return self._general().push(times, direction)

    def pull(self, times: Array, g: Array) -> Array:
        found = self._sweep(times, g) if self._sweeps else None
        self._sweeps = not self._is_small
        return self._general().pull(times, g) if found is None else found


def sensitivity(
    equation: Equation, x: Array, fixed: Fixed, path: Trajectory, settings: Settings
) -> Sensitivity:
    (own, *others), n = equation.rate.paths, settings.atol.size
    is_large = n > _MOST_STATES or (n >= _LEAST_SWEPT and x.size > _MOST_PROBES)
    is_simple = not others and own.can_batch and len(own.nodes) <= MOST_NODES
    sweeps = equation.is_replayed and settings.method in ("RK45", "RK23") and is_large and is_simple
    return (_Swept if sweeps else _general)(equation, x, fixed, path, settings)


def _general(
    equation: Equation, x: Array, fixed: Fixed, path: Trajectory, settings: Settings
) -> Sensitivity:
    if settings.atol.size <= _MOST_STATES:
        try:
            return _Collocated(equation, x, fixed, path, settings)
        except (Unresolved, np.linalg.LinAlgError):
            pass
    return _Stepped(equation, x, fixed, path, settings)
