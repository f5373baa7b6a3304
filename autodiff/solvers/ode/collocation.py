"""The variational equation `s' = J(t) s + b(t)` of a small system, on a mesh of its own.

It is linear, so the steps of an implicit method (Radau IIA, of order 9) are worked out for all the
intervals at once. The mesh is refined until a few solutions meet the tolerance. Any direction is
then solved on that mesh, and a gradient is the exact transpose.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from gradients.arrays import Array

from .radau import NODES, POWERS, SLOPES, STAGES, TO_POLYNOMIAL, WEIGHTS, solved, summed

# The error in an interval, per its length and the jump of slope at its start. Where the solution is
# smooth, the error at the ends is far below that inside, and only that at the ends adds up.
_SMOOTH, _ROUGH = 0.004, 0.1
_MOST_ROUNDS, _MOST_PARTS, _MOST_ENTRIES = 40, 16, 1 << 24
_JUMPY, _SECTIONS = 30, 8  # the error from which a jump is looked for, and in how many sections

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
    is_rough: Array

    @property
    def lengths(self) -> Array:
        return self.ends - self.starts


def _times(starts: Array, ends: Array) -> Array:
    times = starts[:, None] + (ends - starts)[:, None] * NODES
    times[:, -1] = ends
    return times


def _chained(matrices: Array, terms: Array, transposed: bool = False) -> Array:
    """`x[k + 1] = matrices[k] @ x[k] + terms[k + 1]` from `terms[0]`, as one banded system."""
    count, n = terms.shape[:2]
    band = np.zeros((count, 2 * n * n))
    # In a column's 2 n entries, the matrix's own start one place earlier than in the last column.
    band[:-1, n:].reshape(count - 1, n, 2 * n - 1)[..., :n] = -matrices.mT
    right, mode = terms.reshape(count * n, -1), "T" if transposed else "N"
    return lapack.dtbtrs(band.reshape(-1, 2 * n).T, right, "L", mode, "U")[0].reshape(terms.shape)


def _propagated(transitions: Array, responses: Array, start: Array) -> Array:
    """For each interval, the solutions at its start and at its stages."""
    found = np.empty((len(transitions), STAGES + 1, *start.shape))
    found[:, 0] = _chained(transitions[:-1, -1], np.concatenate([start[None], responses[:-1, -1]]))
    stacked = transitions.reshape(len(found), -1, len(start))
    found[:, 1:] = (stacked @ found[:, 0]).reshape(responses.shape) + responses
    return found


class Collocation:
    """`starts` holds the probes' solutions at the first of `points`, as columns."""

    def __init__(
        self, linearised: Linearised, points: Array, starts: Array, rtol: Array, atol: Array
    ) -> None:
        most = _MOST_ENTRIES // (STAGES * len(starts) * (2 * len(starts) + 3 * starts.shape[1]))
        if len(points) > most:
            raise Unresolved
        self._tolerance = max(np.min(rtol) / 10, 1e-15)
        found = linearised(np.append(points[0], _times(points[:-1], points[1:])))
        mesh = self._intervals([x[1:] for x in found], points[:-1], points[1:], False)
        first_slopes = found[1][0] @ starts + found[2][0]
        shortest = 4e-16 * _MOST_PARTS / NODES[0]
        for turn in itertools.count():
            self._mesh, self.probes = mesh, _propagated(mesh.transitions, mesh.responses, starts)
            excess = self._errors(first_slopes, rtol, atol)
            is_coarse = (excess > 1) & (np.abs(mesh.lengths) > shortest * np.abs(mesh.ends))
            if not is_coarse.any() or turn == _MOST_ROUNDS:
                break
            is_rough = turn >= 2  # such an error comes from a kink or a jump, and shrinks slowly
            parts = np.ceil(1.3 * excess[is_coarse] ** (1 / 2 if is_rough else 1 / 6))
            parts = np.minimum(parts, _MOST_PARTS).astype(int)
            if len(excess) + parts.sum() > most:
                raise Unresolved
            jumps = self._jumps(linearised, np.where(is_coarse, excess, 0))[is_coarse]
            mesh = self._refined(linearised, is_coarse, parts, jumps, is_rough)
        if excess.max() > 1e3:  # as at a pole
            raise Unresolved
        self.times = _times(mesh.starts, mesh.ends).ravel()
        self.states = mesh.states.reshape(len(self.times), -1)

    def _intervals(
        self, found: Sequence[Array], starts: Array, ends: Array, is_rough: bool
    ) -> _Intervals:
        states, jacobians, forcing = (x.reshape(len(starts), STAGES, *x.shape[1:]) for x in found)
        n, lengths = states.shape[-1], ends - starts
        units = np.broadcast_to(np.eye(n), jacobians.shape)
        right = np.concatenate([units, summed(WEIGHTS, lengths, forcing)], axis=-1)
        both = solved(lengths, jacobians, right, self._tolerance)
        flags = np.full(len(starts), is_rough)
        return _Intervals(starts, ends, states, jacobians, both[..., :n], both[..., n:], flags)

    def _jumps(self, linearised: Linearised, excess: Array) -> Array:
        """For each interval, two close times between which the slope jumps, or else NaN.

        Cutting there takes far fewer intervals than cutting evenly.
        """
        mesh, found = self._mesh, np.full((len(excess), 2), np.nan)
        some = np.flatnonzero((excess > _JUMPY) & (np.abs(mesh.lengths) > 1e-5 * np.abs(mesh.ends)))
        if not some.size:
            return found
        ends, before = np.stack([mesh.starts, mesh.ends], axis=1)[some], 0.0
        sizes = np.abs(self.probes).max(axis=(0, 1)) + 1e-300
        for _ in range(min(math.ceil(math.log(10 * excess.max(), _SECTIONS)), 8)):
            times = np.linspace(ends[:, 0], ends[:, 1], _SECTIONS + 1, axis=1)
            _, jacobians, forcing = (
                x.reshape(*times.shape, *x.shape[1:]) for x in linearised(times.ravel())
            )
            slopes = (jacobians @ self.probes[some, 3:4] + forcing) / sizes
            changes = np.abs(np.diff(slopes, axis=1)).reshape(len(some), _SECTIONS, -1).max(axis=2)
            ends = np.take_along_axis(times, changes.argmax(axis=1)[:, None] + [0, 1], axis=1)
            lasts = changes.max(axis=1) > before / 2  # a smooth change shrinks with the section
            some, ends, before = some[lasts], ends[lasts], changes.max(axis=1)[lasts]
            if not some.size:
                break
        is_outer = ends == np.stack([mesh.starts, mesh.ends], axis=1)[some]
        found[some] = np.where(is_outer, ends.mean(axis=1, keepdims=True), ends)
        return found

    def _refined(
        self, linearised: Linearised, is_coarse: Array, parts: Array, jumps: Array, is_rough: bool
    ) -> _Intervals:
        has_jump = ~np.isnan(jumps[:, 0])
        parts = np.where(has_jump, 3, parts)
        mesh, parents = self._mesh, np.repeat(np.flatnonzero(is_coarse), parts)
        counts = np.repeat(parts, parts)
        numbers = np.arange(len(parents)) - np.repeat(np.cumsum(parts) - parts, parts)
        edge = lambda k: mesh.starts[parents] + mesh.lengths[parents] * (k / counts)
        starts = edge(numbers)
        ends = np.where(numbers + 1 == counts, mesh.ends[parents], edge(numbers + 1))
        middles = np.cumsum(parts)[has_jump] - 2
        ends[middles - 1], ends[middles] = starts[middles], starts[middles + 1] = jumps[has_jump].T
        new = self._intervals(linearised(_times(starts, ends).ravel()), starts, ends, is_rough)
        copies = np.ones(len(is_coarse), int)
        copies[is_coarse] = parts
        refined = _Intervals(*(np.repeat(x, copies, axis=0) for x in mesh))
        places = np.flatnonzero(np.repeat(is_coarse, copies))
        for whole, part in zip(refined, new):
            whole[places] = part
        return refined

    def _errors(self, first_slopes: Array, rtol: Array, atol: Array) -> Array:
        """In units of the tolerance. The slope at a stage is exact, so a kink shows an error."""
        lengths, probes = self._mesh.lengths[:, None, None], self.probes
        slopes = (SLOPES @ probes.reshape(len(probes), STAGES + 1, -1)).reshape(probes.shape)
        before = np.concatenate([first_slopes[None], slopes[:-1, -1] / lengths[:-1]])
        kinks = np.abs(slopes[:, 0] - lengths * before)
        # A stiff entry follows the noise in the solver's own solution, which does it no harm.
        damping = np.abs(lengths * np.diagonal(self._mesh.jacobians[:, -1], 0, 1, 2)[..., None])
        is_rough = (kinks > 0.05 * np.ptp(slopes, axis=1)) & (damping < 3)
        error = kinks * np.where(is_rough | self._mesh.is_rough[:, None, None], _ROUGH, _SMOOTH)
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
        weights = (2 * shares[:, None] - 1) ** POWERS @ TO_POLYNOMIAL
        return places, np.where(shares[:, None] == 0, POWERS == 0, weights)

    def at(self, times: Array, solutions: Array) -> Array:
        places, weights = self._located(times)
        return np.einsum("ts,ts...->t...", weights, solutions[places])

    def push(self, times: Array, start: Array, forcing: Array) -> Array:
        """The solution for a `b` that is given at `self.times`."""
        mesh = self._mesh
        right = summed(WEIGHTS, mesh.lengths, forcing.reshape(*mesh.states.shape, 1))
        responses = solved(mesh.lengths, mesh.jacobians, right, self._tolerance)
        return self.at(times, _propagated(mesh.transitions, responses, start[:, None])[..., 0])

    def pull(self, times: Array, g: Array) -> tuple[Array, Array]:
        """The gradients of `push`'s start and of its forcing."""
        mesh, (places, weights) = self._mesh, self._located(times)
        direct = np.zeros((len(mesh.starts), STAGES + 1, g.shape[1]))
        np.add.at(direct, places, weights[:, :, None] * g[:, None])
        stages = direct[:, 1:]
        own = direct[:, 0] + np.einsum("ksa,ksab->kb", stages, mesh.transitions)
        later = _chained(mesh.transitions[:-1, -1], own, transposed=True)
        stages[:-1, -1] += later[1:]
        found = solved(mesh.lengths, mesh.jacobians, stages[..., None], self._tolerance, True)
        return later[0], summed(WEIGHTS.T, mesh.lengths, found).reshape(self.states.shape)
