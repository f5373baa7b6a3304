"""A look along a solution before its derivative is solved, for what that could get wrong.

The derivative's equation holds the rate's slopes along the solution. Where those change much faster
than the state does, the solution must be known better than the user has asked for.
"""

import numpy as np

from gradients.arrays import Array

from ...core.errors import NoGradientError
from ..ramps import apparent_jumps, closing_in
from ..switches import require_no_moving_jump
from .equation import Equation, Fixed
from .trajectories import Settings, Trajectory

_MOST_SHARPNESS = 20  # that of a power is about its exponent
_RAMP = 1e4  # what an unresolved ramp counts as
_TIGHTEST = 1e-12


class _SolutionScan:
    def __init__(self, equation: Equation, path: Trajectory, x: Array, fixed: Fixed) -> None:
        self.equation, self.path, self.x, self.fixed = equation, path, x, fixed
        self.times = np.unique(np.append(path.steps, (path.steps[1:] + path.steps[:-1]) / 2))
        self.states = path(self.times)
        self.rates, self.slopes, self.bends = equation.rates(self.times, self.states, x, fixed)

    def sharpness(self) -> float:
        """How much more a step's derivative than its result feels a change of the state."""
        lengths = 2 * np.diff(self.times)[:, None]
        slopes, bends, sizes = (
            np.maximum(v[1:], v[:-1]) for v in map(np.abs, (self.slopes, self.bends, self.states))
        )
        slopes[8:] = np.maximum(slopes[8:], slopes[:-8])  # it passes through 0 here and there
        slopes[:-8] = np.maximum(slopes[8:], slopes[:-8])
        found = lengths * bends / (sizes + lengths * slopes)
        return np.max(found, where=np.isfinite(found), initial=0)

    def moving_ramp(self) -> float | None:
        """A time at which the solver has leapt over a ramp whose place has a derivative."""
        jumps = dict(zip(*apparent_jumps(self.times, self.rates, 1e-3)))
        return next((self.times[i] for i, entry in jumps.items() if self._is_ramp(i, entry)), None)

    def _is_ramp(self, i: int, entry: int) -> bool:
        """It looks along a straight line, since a solver's own curve may jump between steps."""
        ends = [max(i - 1, 0), min(i + 2, len(self.times) - 1)]  # a sample may lie on the ramp
        equation, (a, b), (y, z) = self.equation, self.times[ends], self.states[ends]
        point = lambda share: (a + share * (b - a), y + share * (z - y))
        rate = equation.rate.given(equation.values(self.x, self.fixed))
        shares, is_jump = closing_in(lambda share: rate(*point(share))[entry], 0.0, 1.0)
        if is_jump or not shares:
            return False
        weights = np.eye(1, len(y), entry)[0]
        rates = equation.adjoint_rate, equation.gradient_rate
        pulls = [rate.given([self.x, *self.fixed]) for rate in rates]
        before, within, after = (
            np.abs(np.concatenate([pull(*point(share), weights) for pull in pulls]))
            for share in (0, shares[-1], 1)
        )
        return bool(np.any(within > 3 * np.maximum(before, after)))


def surveyed(
    equation: Equation, path: Trajectory, x: Array, fixed: Fixed, settings: Settings
) -> tuple[Trajectory, Settings]:
    """The solution to linearise about, and the settings for that. It raises at a moving jump."""
    survey = _SolutionScan(equation, path, x, fixed)
    if any(each.switches for each in equation.rate.paths):
        points, values = [survey.times, survey.states], equation.values(x, fixed)
        require_no_moving_jump(equation.rate, points, values, settings.routine, settings.line)
    sharpness = survey.sharpness()
    while (ramp := survey.moving_ramp()) is not None or sharpness > _MOST_SHARPNESS:
        gain = min(sharpness if ramp is None else _RAMP, _RAMP, np.min(settings.rtol) / _TIGHTEST)
        if gain < 2 and ramp is not None:
            raise NoGradientError(
                f"At {ramp:.6g} the function that {settings.routine} integrates is too steep for "
                "any tolerance, and the place of that ramp moves.",
                "make the ramp wider, or integrate up to it and on from it in separate calls.",
                settings.line,
            )
        if gain < 2:
            break
        settings = settings._replace(rtol=settings.rtol / gain, atol=settings.atol / gain)
        rate = equation.rate.given(equation.values(x, fixed))
        path = settings.solve(rate, path.steps[[0, -1]], equation.start(x, fixed))
        survey, sharpness = _SolutionScan(equation, path, x, fixed), 0
    return path, settings._replace(guide=path.steps)
