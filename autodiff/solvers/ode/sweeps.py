"""The gradient of a large system that is not stiff, by compiled steps of its adjoint equation."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from scipy.integrate import RK45

from gradients.arrays import Array

from ...codegen.program import Program
from ...compiler.recorder import graph_of
from ...transforms.reverse import vjp
from .equation import Equation, Fixed
from .stepper import Stepper, mixed
from .trajectories import Settings, Trajectory

_SHARES = np.append(RK45.C, 1)
_LOOSEST = 1e-5  # since a kink's error is underestimated
_LEAST_STEPS = 16


def _attempt(equation: Equation, step: Array, states: Array, *inputs: Array) -> list[Array]:
    """The squared error, the new adjoint and gradient. `states` has a row for each stage."""
    (t, h, rtol, atol), (adjoint, total, x, *fixed) = step, inputs
    rates, parts = list[Array](), list[Array]()
    for weights, share, y in zip([*RK45.A, RK45.B], _SHARES, states):
        new = adjoint - h * mixed(weights, rates)
        rate, part = vjp(functools.partial(equation.at, t + share * h, fixed=fixed), y, x)[1](new)
        rates.append(rate)
        parts.append(part)
    more = total - h * mixed(RK45.B, parts)
    own = h * mixed(RK45.E, rates) / (atol + rtol * np.maximum(np.abs(adjoint), np.abs(new)))
    size = np.maximum(np.max(np.abs(total)), np.max(np.abs(more)))
    summed = np.max(np.abs(h * mixed(RK45.E, parts))) / (rtol * size + 1e-300)
    return [np.maximum(np.mean(own * own), summed * summed), new, more]


def swept(
    equation: Equation,
    x: Array,
    fixed: Fixed,
    path: Trajectory,
    settings: Settings,
    times: Array,
    g: Array,
) -> Array | None:
    """Of `sum(g * path(times))`. None if a step fails, or the rate takes a new branch."""
    (first, last), scale = path.steps[[0, -1]], np.max(np.abs(g))
    step = np.array([first, 0, min(np.min(settings.rtol), _LOOSEST), np.min(settings.atol)])
    state, shared = [np.zeros(g.shape[1]), np.zeros(x.shape)], [x, *fixed]
    if (key := tuple(map(np.shape, shared))) not in equation.sweeps:
        at_rest = path(np.full(len(_SHARES), first))
        graph = graph_of(functools.partial(_attempt, equation), step, at_rest, *state, *shared)
        equation.sweeps[key] = Program(graph)
    program = equation.sweeps[key]

    def attempt(t: float, h: float, state: Sequence[Array]) -> list[Array] | None:
        step[:2] = t, h
        return program([step, path(t + h * _SHARES), *state, *shared])

    sign = np.sign(last - first)
    stops, places = np.unique(sign * np.append(times, path.steps), return_inverse=True)
    kicks = np.zeros((len(stops), g.shape[1]))
    np.add.at(kicks, places[: len(times)], g / scale)
    count = np.flatnonzero(kicks.any(axis=1)).max(initial=0) + 1
    stepper = Stepper(attempt, RK45.error_estimator_order, np.inf, abs(last - first) / _LEAST_STEPS)
    backward = itertools.pairwise((sign * stops[:count])[::-1].tolist())
    for (t, end), kick in zip(backward, kicks[:count][::-1]):
        state[0] = state[0] + kick
        while t != end:
            if (found := stepper.step(t, end, state)) is None:
                return None
            t, state = found
    return scale * (state[1] + equation.pulled_start(state[0] + kicks[0]))
