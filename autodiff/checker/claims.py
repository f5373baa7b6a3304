"""What the engine says that the derivatives are, in a form that differences can test.

A mode has rows. Each is one output entry, or a weighted sum where there are too many.
"""

import functools
from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from gradients.arrays import Array, is_inexact, namespace

from ..core.registry import GradientRegistry
from ..transforms.arguments import Chosen
from ..transforms.forward import jvp
from ..transforms.reverse import TapedRun
from .differences import Slopes
from .probing import FlatFunction
from .vectors import Packing

_MOST_ROWS = 64


class Claims(Protocol):
    name: str

    def along(self, direction: np.ndarray) -> np.ndarray:
        """Each row's derivative along `direction`."""

    def terms(self, direction: np.ndarray) -> np.ndarray:
        """The size of the terms that were summed for it, as far as it is known."""

    def rows(self, values: np.ndarray, bound: bool = False) -> np.ndarray:
        """Each row's value from one per output entry. For a `bound`, nothing cancels."""

    def output(self, row: int) -> int | None:
        """The output entry that `row` stands for, unless it is a sum."""

    def moved_to(self, arrays: list[Array]) -> Self:
        """The same rows, at other arguments."""


def signed_noise(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Random numbers that are never small, so that every entry counts."""
    return rng.choice([-1.0, 1.0], shape) * rng.uniform(0.5, 1.0, shape)


def row_weights(pilot: Slopes, inputs: int, rng: np.random.Generator) -> np.ndarray:
    """Weights for reverse mode. In a sum, each output counts by how well it can be measured."""
    scales = np.abs(pilot.value) + 1e6 * pilot.error
    is_known = np.isfinite(scales) & (scales > 0)
    typical = np.median(scales[is_known]) if is_known.any() else 1.0
    # An output that is small through cancellation must not swamp the others with its rounding.
    scales = np.fmax(scales, np.fmin(1e12 * pilot.error, typical))
    shares = np.clip(np.where(is_known, typical / scales, 1.0), 1e-18, 1e18)
    count = len(scales)
    # Never 1, and of both signs: a rule may ignore its gradient, or lose the sign.
    sums = 2 * shares * signed_noise(rng, 2, count)
    sums[1] = -np.copysign(sums[1], sums[0]) if count == 1 else sums[1]
    if count == 1 or count > _MOST_ROWS or count * inputs > 1e6:
        return sums
    return np.concatenate([np.diag(2 * signed_noise(rng, count)), sums])


def weighted_gradients(
    run: TapedRun, outputs: Packing, weights: np.ndarray, free: bool = False
) -> list[Array]:
    """Entries of weight zero are discarded, so their infinities do not spoil the others."""
    seeds, masks = [], []
    for y, part in zip(run.outputs, outputs.arrays(weights, widened=True)):
        seed = namespace(y).asarray(part).astype(y.dtype) if is_inexact(y) else None
        seeds.append(seed)
        masks.append(None if seed is None or weights.all() else seed != 0)
    return run.pull_back(seeds, free, masks)


def recorded(
    problem: FlatFunction, arrays: Sequence[Array], registry: GradientRegistry | None
) -> TapedRun:
    return TapedRun(problem.function, Chosen(arrays, range(len(arrays))), {}, registry=registry)


def tangents(
    problem: FlatFunction,
    arrays: Sequence[Array],
    direction: np.ndarray,
    registry: GradientRegistry | None,
) -> list[Array]:
    directions = problem.inputs.arrays(direction, widened=True)
    return jvp(problem.function, tuple(arrays), tuple(directions), registry=registry)[1]


class Reverse:
    name = "reverse"

    def __init__(
        self,
        problem: FlatFunction,
        arrays: list[Array],
        registry: GradientRegistry | None,
        weights: np.ndarray,
    ) -> None:
        self.problem, self.registry, self.weights = problem, registry, weights
        run = recorded(problem, arrays, registry)
        found = [weighted_gradients(run, problem.outputs, row) for row in weights]
        self.gradients = np.array([problem.inputs.vector(g) for g in found])

    @functools.cached_property
    def _units(self) -> np.ndarray:
        """Dividing by these turns a row of one entry into that entry's plain derivative."""
        is_single = np.count_nonzero(self.weights, axis=1) == 1
        return np.where(is_single, self.weights.sum(axis=1), 1.0)

    def _products(self, direction: np.ndarray) -> np.ndarray:
        moves = direction != 0
        return self.gradients[:, moves] * direction[moves] / self._units[:, None]

    def along(self, direction: np.ndarray) -> np.ndarray:
        return self._products(direction).sum(axis=1)

    def terms(self, direction: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self._products(direction), axis=1)

    def rows(self, values: np.ndarray, bound: bool = False) -> np.ndarray:
        terms = np.where(self.weights != 0, self.weights * values, 0) / self._units[:, None]
        return (np.abs(terms) if bound else terms).sum(axis=1)

    def output(self, row: int) -> int | None:
        entries = np.flatnonzero(self.weights[row])
        return int(entries[0]) if len(entries) == 1 else None

    def moved_to(self, arrays: list[Array]) -> Self:
        return type(self)(self.problem, arrays, self.registry, self.weights)


class Forward:
    name = "forward"

    def __init__(
        self, problem: FlatFunction, arrays: list[Array], registry: GradientRegistry | None
    ) -> None:
        self.problem, self.arrays, self.registry = problem, arrays, registry

    def along(self, direction: np.ndarray) -> np.ndarray:
        return self.problem.outputs.vector(
            tangents(self.problem, self.arrays, direction, self.registry)
        )

    def terms(self, direction: np.ndarray) -> np.ndarray:
        return np.zeros(self.problem.outputs.size)

    def rows(self, values: np.ndarray, bound: bool = False) -> np.ndarray:
        return values

    def output(self, row: int) -> int | None:
        return row

    def moved_to(self, arrays: list[Array]) -> Self:
        return type(self)(self.problem, arrays, self.registry)
