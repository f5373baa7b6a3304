"""`check_gradients`: which points, directions, modes and orders are compared."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from gradients.arrays import Array, is_inexact

from ..core.errors import ArgumentError
from ..core.registry import GradientRegistry
from ..transforms.arguments import Argnums, places_of
from .blame import find_suspects
from .claims import (
    Claims,
    Forward,
    Reverse,
    recorded,
    row_weights,
    signed_noise,
    tangents,
    weighted_gradients,
)
from .comparing import PROJECTION_LEVELS, Comparison, random_direction
from .differences import Slopes
from .given import Derivative, Given, problem_with_derivative
from .probing import FlatFunction, Probe, problem_of, quietly
from .report import GradientCheckError, failure
from .vectors import Packing

_MODES = {"reverse": "reverse", "rev": "reverse", "forward": "forward", "fwd": "forward"}
_MOST_ENTRIES = 256  # up to this many inputs are checked one by one


@dataclass
class _CheckedPoint:
    """A point to check, with the slopes along one random direction, which tell if it is smooth."""

    probe: Probe
    rng: np.random.Generator
    is_nearby: bool = False

    def __post_init__(self) -> None:
        self.direction = random_direction(self.probe.scales, self.rng)
        self.pilot = self.probe.along(self.direction, PROJECTION_LEVELS)
        self.is_smooth = bool(np.all(self.pilot.resolved | ~self.probe.is_finite))

    def nearby(self) -> "_CheckedPoint | None":
        """A point off this one's kinks. Domains mostly end at 0 from above, and at 1 from below."""
        probe = self.probe
        shift = 1e-3 * self.rng.uniform(0.5, 1, probe.point.size) * probe.scales
        inputs = probe.problem.inputs
        for signs in (np.where(probe.point > 0, -1, 1), 1, -1):
            point = inputs.vector(inputs.arrays(probe.point + signs * shift))
            other = Probe(probe.problem, point)
            if np.all(other.is_finite >= probe.is_finite):
                return _CheckedPoint(other, self.rng, is_nearby=True)
        return None


@dataclass
class _Check:
    modes: Sequence[str]
    needs_forward: bool
    registry: GradientRegistry | None
    exhaustive: bool | None
    given: Derivative | None  # the user's own, which is then checked in place of the engine's
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    is_blind: bool = False  # whether noise hid a derivative altogether

    def run(self, problem: FlatFunction, order: int, highest: int) -> None:
        """Check the derivative of `problem`, which is itself one of order `order - 1`."""
        if problem.inputs.size == 0 or problem.outputs.size == 0:
            return
        probe = Probe(problem)
        is_small = problem.inputs.size <= _MOST_ENTRIES
        probe.require_repeatable(4 if is_small else 1)
        if not probe.is_finite.any():
            if order > 1:  # at a singular point, which the order below has excused
                return
            raise GradientCheckError(
                "The function's result is NaN or infinite at these arguments.",
                "check inside its domain. `with ad.debug_nans():` finds the operation.",
            )
        by_entry = is_small if self.exhaustive is None else self.exhaustive
        site = _CheckedPoint(probe, self.rng)
        if not site.is_smooth:
            probe.require_repeatable(30 if is_small else 1)
            site = site if by_entry else site.nearby() or site
        comparison = self._compare(site, by_entry, order)
        # A kink excuses a wrong rule too, so look again where there is none.
        if by_entry and (comparison.has_excused or not site.is_smooth):
            was_decisive, site = comparison.was_decisive, site.nearby() or site
            comparison = self._compare(site, by_entry, order)
            comparison.was_decisive |= was_decisive
        if order == 1:
            self.is_blind = not comparison.was_decisive and comparison.stands_out(site.direction)
        if order < highest:
            for claims in comparison.modes:
                self.run(self._derivative(probe, claims.name), order + 1, highest)

    def _compare(self, site: _CheckedPoint, by_entry: bool, order: int) -> Comparison:
        """Raises on a mismatch."""
        probe, claims = site.probe, self._claims(site)
        comparison = Comparison(probe, claims, site.is_smooth, self.rng)
        found = comparison.by_entry() if by_entry else []
        if not found:
            each = (comparison.by_projection(*pair) for pair in self._projections(site, claims[0]))
            found = next(filter(None, each), [])
        if found:
            probe.require_repeatable(30 if by_entry else 1)
            suspects = [] if self.given else find_suspects(probe, found[0], self.registry)
            inputs, outputs = probe.problem.inputs, probe.problem.outputs
            raise failure(found, suspects, inputs, outputs, order, site.is_nearby)
        return comparison

    def _claims(self, site: _CheckedPoint) -> list[Claims]:
        probe, problem = site.probe, site.probe.problem
        arrays = problem.inputs.arrays(probe.point)
        if self.given is not None:
            return [Given(problem, arrays, self.given)]
        claims: list[Claims] = []
        if "reverse" in self.modes:
            weights = row_weights(site.pilot, problem.inputs.size, self.rng) * probe.is_finite
            claims.append(Reverse(problem, arrays, self.registry, weights))
        if "forward" in self.modes:
            forward = Forward(problem, arrays, self.registry)
            # An opaque backward rule cannot serve forward mode, and need not unless asked to.
            with contextlib.suppress(*() if self.needs_forward else (Exception,)):
                forward.along(site.direction)
                claims.append(forward)
        return claims

    def _projections(
        self, site: _CheckedPoint, claims: Claims
    ) -> Iterator[tuple[np.ndarray, Slopes]]:
        probe, inputs = site.probe, site.probe.problem.inputs
        yield site.direction, site.pilot
        # Entries that are small by chance hardly move in proportion to themselves. A lone
        # number keeps its scale, since it may be a tolerance that must stay positive.
        least = np.repeat([float(x.ndim > 0) for x in inputs.templates], inputs.sizes)
        scales = np.where(probe.scales > 0, np.maximum(probe.scales, least), 0)
        directions = [random_direction(scales, self.rng)]
        if isinstance(claims, Reverse):  # the steepest direction stands out best from noise
            directions.append(np.copysign(site.direction, claims.gradients[-1]))
        for direction in directions:
            yield direction, probe.along(direction, PROJECTION_LEVELS)

    def _derivative(self, probe: Probe, mode: str) -> FlatFunction:
        """A random projection of the derivative, as a function to check in its turn."""
        problem, inputs, outputs = probe.problem, probe.problem.inputs, probe.problem.outputs
        weights = signed_noise(self.rng, outputs.size) * probe.is_finite
        direction = random_direction(probe.scales, self.rng)
        inexact = [i for i, y in enumerate(outputs.templates) if is_inexact(y)]

        def gradient(*arrays: Array) -> list[Array]:
            run = recorded(problem, arrays, self.registry)
            return weighted_gradients(run, outputs, weights, free=True)

        def tangent(*arrays: Array) -> list[Array]:
            found = tangents(problem, arrays, direction, self.registry)
            return [found[i] for i in inexact]

        if mode == "reverse":
            function, names = gradient, [f"the gradient of {name}" for name in inputs.names]
        else:
            function, names = tangent, [f"the tangent of {outputs.names[i]}" for i in inexact]
        return FlatFunction(function, inputs, Packing(function(*inputs.arrays(probe.point)), names))


def _modes(modes: Any) -> list[str]:
    given = list(modes) if isinstance(modes, tuple | list | set) else [modes]
    if not given or not all(mode in _MODES for mode in given):
        raise ArgumentError(f"modes={modes!r}", 'give "reverse", "forward", or both in a tuple.')
    return [_MODES[mode] for mode in given]


def check_gradients(
    fun: Callable[..., Any],
    /,
    *args: Any,
    order: int = 1,
    modes: str | Sequence[str] | None = None,
    argnums: Argnums | None = None,
    registry: GradientRegistry | None = None,
    exhaustive: bool | None = None,
    jac: Callable[..., Any] | Literal[True] | None = None,
) -> None:
    """Raise `GradientCheckError` if a derivative of `fun` at `args` is wrong, up to `order`.

    It checks every floating-point leaf of the arguments in `argnums`, by default all, and holds
    the rest fixed. `modes` names "reverse", "forward" or both; by default forward mode is checked
    where the rules allow it. Up to 256 inputs are checked one by one and more by random
    projections, unless `exhaustive` says which.

    With `jac`, it checks `jac(*args)` as the gradient or Jacobian by `argnums`, by default the
    first, and `fun` may be any code. `jac=True` says that `fun` returns `(value, derivative)`.
    """
    __tracebackhide__ = True
    if not isinstance(order, int | np.integer) or order < 1:
        raise ArgumentError(f"order={order!r}", "give a whole number from 1 up.")
    chosen = _modes(("reverse", "forward") if modes is None else modes)
    if jac is None:
        places = range(len(args)) if argnums is None else places_of(argnums, len(args))
        problem, given = problem_of(fun, args, places, {}), None
    elif (order, modes, registry) != (1, None, None):
        raise ArgumentError(
            "order, modes and registry concern the engine's derivatives, and not jac.",
            "leave them out. For a Hessian, write check_gradients(gradient, x, jac=hessian).",
        )
    else:
        problem, given = problem_with_derivative(fun, jac, args, 0 if argnums is None else argnums)
    check = _Check(chosen, modes is not None, registry, exhaustive, given)
    try:
        with quietly():
            check.run(problem, 1, order)
    except GradientCheckError as error:
        raise error.with_traceback(None) from None  # the checker's own frames explain nothing
    if check.is_blind:
        warnings.warn(
            "check_gradients found no error, but could not have seen one: the function's "
            "rounding noise or its kinks hide its slope here. Check a smaller part of it, or at "
            "other arguments.",
            RuntimeWarning,
            stacklevel=2,
        )
