"""The variational equation `s' = J(t) s + b(t)` of a small system, on a mesh of its own.

It is linear, so the steps of an implicit method (Radau IIA, of order 9) are worked out for all the
intervals at once. The mesh is refined until a few solutions meet the tolerance. Any direction is
then solved on that mesh, and a gradient is the exact transpose.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from gradients.arrays import Array

STAGES = 5
NODES = (1 + np.sort(legendre.legroots([0] * (STAGES - 1) + [-1, 1]))) / 2
NODES[-1] = 1
_POWERS = np.arange(STAGES + 1)
# From the values at 0 and at the nodes, to a polynomial in `2 * share - 1`, and to its slopes.
_TO_POLYNOMIAL = np.linalg.inv((2 * np.append(0, NODES)[:, None] - 1) ** _POWERS)
_SLOPES = (
    2 * _POWERS * (2 * np.append(0, NODES)[:, None] - 1) ** np.maximum(_POWERS - 1, 0)
) @ _TO_POLYNOMIAL
_WEIGHTS = np.linalg.inv(_SLOPES[1:, 1:])  # the method's matrix

_ERROR_PER_KINK = 0.1  # of the solution in an interval, per length and jump of slope at its start
_MOST_ROUNDS, _MOST_PARTS, _MOST_ENTRIES = 40, 16, 1 << 25
_BLOCK = 1 << 19  # entries of the stages' matrices that are in memory at once

# From times to the solution, the rate's Jacobian by it, and one column of `b` for each probe.
Linearised = Callable[[Array], tuple[Array, Array, Array]]


class Unresolved(Exception):
    """No mesh of a bearable size meets the tolerance."""


class _Intervals(NamedTuple):
    """Axis 0 is the interval, and axis 1 the stage."""

    starts: Array
    ends: Array
    states: Array
    jacobians: Array
    transitions: Array  # to a stage's value from that at the interval's start
    responses: Array  # what each probe's `b` adds

    @property
    def lengths(self) -> Array:
        return self.ends - self.starts


def _times(starts: Array, ends: Array) -> Array:
    times = starts[:, None] + (ends - starts)[:, None] * NODES
    times[:, -1] = ends
    return times


def _stage_solve(lengths: Array, jacobians: Array, right: Array, transposed: bool = False) -> Array:
    """With the matrix `1 - length * weights * jacobians` of each interval."""
    count, _, n, columns = right.shape
    size, found = STAGES * n, np.empty(right.shape)
    block = max(_BLOCK // size**2, 1)
    for part in (slice(i, i + block) for i in range(0, count, block)):
        scaled = np.swapaxes(jacobians[part] * -lengths[part, None, None, None], 1, 2)
        matrices = (_WEIGHTS[:, None, :, None] * scaled[:, None]).reshape(-1, size, size)
        matrices.reshape(-1, size * size)[:, :: size + 1] += 1
        matrices = np.swapaxes(matrices, 1, 2) if transposed else matrices
        solution = np.linalg.solve(matrices, right[part].reshape(-1, size, columns))
        found[part] = solution.reshape(-1, STAGES, n, columns)
    return found


def _summed(weights: Array, lengths: Array, stages: Array) -> Array:
    flat = stages.reshape(len(stages), STAGES, -1)
    return (lengths[:, None, None] * (weights @ flat)).reshape(stages.shape)


def _intervals(linearised: Linearised, starts: Array, ends: Array) -> _Intervals:
    found = linearised(_times(starts, ends).ravel())
    states, jacobians, forcing = (x.reshape(len(starts), STAGES, *x.shape[1:]) for x in found)
    n = states.shape[-1]
    units = np.broadcast_to(np.eye(n), jacobians.shape)
    right = np.concatenate([units, _summed(_WEIGHTS, ends - starts, forcing)], axis=-1)
    solved = _stage_solve(ends - starts, jacobians, right)
    return _Intervals(starts, ends, states, jacobians, solved[..., :n], solved[..., n:])


def _propagated(transitions: Array, responses: Array, start: Array) -> Array:
    """For each interval, the solutions at its start and at its stages."""
    found = np.empty((len(transitions), STAGES + 1, *start.shape))
    for first, transition, response in zip(found[:, 0], transitions[:, -1], responses[:, -1]):
        first[...] = start
        start = transition @ start + response
    found[:, 1:] = transitions @ found[:, :1] + responses
    return found


class Collocation:
    """`starts` holds the probes' solutions at the first of `points`, as columns."""

    def __init__(
        self, linearised: Linearised, points: Array, starts: Array, rtol: Array, atol: Array
    ) -> None:
        mesh = _intervals(linearised, points[:-1], points[1:])
        _, (jacobian,), (forcing,) = linearised(points[:1])
        first_slopes = jacobian @ starts + forcing
        shortest = 4e-16 * _MOST_PARTS / NODES[0]
        for turn in itertools.count():
            self._mesh, self.probes = mesh, _propagated(mesh.transitions, mesh.responses, starts)
            excess = self._errors(first_slopes, rtol, atol)
            is_coarse = (excess > 1) & (np.abs(mesh.lengths) > shortest * np.abs(mesh.ends))
            if not is_coarse.any() or turn == _MOST_ROUNDS:
                break
            # An error that outlasts two rounds comes from a kink or a jump, and shrinks slowly.
            parts = np.ceil(1.2 * excess[is_coarse] ** (1 / 6 if turn < 2 else 1 / 2))
            parts = np.minimum(parts, _MOST_PARTS).astype(int)
            if (len(excess) + parts.sum()) * self.probes[0].size * len(starts) > _MOST_ENTRIES:
                raise Unresolved
            mesh = _refined(linearised, mesh, is_coarse, parts)
        if excess.max() > 1e3:  # as at a pole
            raise Unresolved
        self.times = _times(mesh.starts, mesh.ends).ravel()
        self.states = mesh.states.reshape(len(self.times), -1)

    def _errors(self, first_slopes: Array, rtol: Array, atol: Array) -> Array:
        """In units of the tolerance. The slope at a stage is exact, so a kink shows an error."""
        lengths, probes = self._mesh.lengths[:, None, None], self.probes
        slopes = (_SLOPES[[0, -1]] @ probes.reshape(len(probes), STAGES + 1, -1)).reshape(
            len(probes), 2, *probes.shape[2:]
        )
        before = np.concatenate([first_slopes[None], slopes[:-1, 1] / lengths[:-1]])
        error = _ERROR_PER_KINK * np.abs(slopes[:, 0] - lengths * before)
        local = np.abs(probes).max(axis=1)
        peak, states = np.fmax.reduce(local), np.abs(self._mesh.states).max(axis=(0, 1))
        # The absolute tolerance is the same share of a derivative as it is of the solution.
        share = np.fmin(atol / states, rtol)[:, None]
        noise = 1e-14 * (peak.max(axis=0) + states[:, None]) + 1e-300
        excess = error / (np.maximum(rtol, 1e-12)[:, None] * local + share * peak + noise)
        return np.where(np.isfinite(excess), excess, 0).max(axis=(1, 2))

    def _located(self, times: Array) -> tuple[Array, Array]:
        """Each time's interval, and the weights of the values in that."""
        mesh, sign = self._mesh, np.sign(self._mesh.lengths[0])
        places = np.minimum(np.searchsorted(sign * mesh.ends, sign * times), len(mesh.ends) - 1)
        shares = (times - mesh.starts[places]) / mesh.lengths[places]
        weights = (2 * shares[:, None] - 1) ** _POWERS @ _TO_POLYNOMIAL
        return places, np.where(shares[:, None] == 0, _POWERS == 0, weights)

    def at(self, times: Array, solutions: Array) -> Array:
        places, weights = self._located(times)
        return np.einsum("ts,ts...->t...", weights, solutions[places])

    def push(self, times: Array, start: Array, forcing: Array) -> Array:
        """The solution for a `b` that is given at `self.times`."""
        mesh = self._mesh
        right = _summed(_WEIGHTS, mesh.lengths, forcing.reshape(*mesh.states.shape, 1))
        responses = _stage_solve(mesh.lengths, mesh.jacobians, right)
        return self.at(times, _propagated(mesh.transitions, responses, start[:, None])[..., 0])

    def pull(self, times: Array, g: Array) -> tuple[Array, Array]:
        """The gradients of `push`'s start and of its forcing."""
        mesh, (places, weights) = self._mesh, self._located(times)
        direct = np.zeros((len(mesh.starts), STAGES + 1, g.shape[1]))
        np.add.at(direct, places, weights[:, :, None] * g[:, None])
        stages, later = direct[:, 1:], np.zeros(g.shape[1])
        own = direct[:, 0] + np.einsum("ksa,ksab->kb", stages, mesh.transitions)
        for last, transition, term in zip(stages[::-1, -1], mesh.transitions[::-1, -1], own[::-1]):
            last += later
            later = later @ transition + term
        solved = _stage_solve(mesh.lengths, mesh.jacobians, stages[..., None], transposed=True)
        return later, _summed(_WEIGHTS.T, mesh.lengths, solved).reshape(self.states.shape)


def _refined(
    linearised: Linearised, mesh: _Intervals, is_coarse: Array, parts: Array
) -> _Intervals:
    parents = np.repeat(np.flatnonzero(is_coarse), parts)
    counts = np.repeat(parts, parts)
    numbers = np.arange(len(parents)) - np.repeat(np.cumsum(parts) - parts, parts)
    edge = lambda k: mesh.starts[parents] + mesh.lengths[parents] * (k / counts)
    ends = np.where(numbers + 1 == counts, mesh.ends[parents], edge(numbers + 1))
    new = _intervals(linearised, edge(numbers), ends)
    order = np.argsort(np.concatenate([np.flatnonzero(~is_coarse), parents]), kind="stable")
    return _Intervals(*(np.concatenate([a[~is_coarse], b])[order] for a, b in zip(mesh, new)))
