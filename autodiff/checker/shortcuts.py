"""Telling a shortcut that is taken at one point from a kink.

At both, the engine's answer jumps when the point moves a little. But at a shortcut, as in
`10 if r == 0 else annuity(r)`, the function has a derivative, and the engine has missed it.
"""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import dtype_of

from ..core.tape import ReverseTrace
from .claims import Claims
from .differences import Slopes, slopes_along, steps
from .probing import Probe
from .rounding import Leeway
from .vectors import on_host

_MARGIN = 10  # by which the engine's miss must exceed every doubt
_TRIALS = 24  # a tie may show in only some directions


class _TestsTape(ReverseTrace):
    """Keeps the path that a run takes: its ops, and the outcome of each comparison."""

    def __init__(self) -> None:
        super().__init__()
        self.outcomes: list[str | bytes] = []

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        y = super().process(op, args, attrs)
        self.outcomes.append(op.name)
        if op.kind == "constant" and dtype_of(y) == np.bool_:
            self.outcomes.append(on_host(y).tobytes())
        return y


def _outcomes(probe: Probe, shift: np.ndarray | float) -> list[str | bytes]:
    with _TestsTape() as tape:
        probe.problem.function(*map(tape.follow, probe.problem.inputs.arrays(probe.point + shift)))
    return tape.outcomes


def _among_moving_others(probe: Probe, i: int, shares: np.ndarray) -> Slopes:
    """The slopes by entry `i` while the others move too. At a tie, as in a median, they change."""
    unit = probe.unit(i, probe.scales[i])
    others = probe.scales * shares * (unit == 0)

    def line(step: float) -> np.ndarray:
        middle = probe.point + abs(step) * others
        return (probe.at(middle + step * unit) - probe.at(middle - step * unit)) / 2

    base, size = np.zeros(probe.value.size), np.abs(probe.value)
    return slopes_along(line, base, probe.eps, steps(8), size=size).scaled(1 / probe.scales[i])


def missed_rows(probe: Probe, claims: Claims, i: int, slopes: Slopes) -> np.ndarray:
    """The rows in which both sides have one slope by entry `i`, and the engine has another."""
    unit, inputs, measured = probe.unit(i), probe.problem.inputs, claims.rows(slopes.value)
    miss, stride = np.abs(claims.along(unit) - measured), probe.scales[i] * unit
    rng = np.random.default_rng(0)

    def beside(step: float) -> list[Claims]:
        return [claims.moved_to(inputs.arrays(probe.point + h * stride)) for h in (step, -step)]

    def agree(slope: np.ndarray, doubt: np.ndarray | float = 0.0) -> np.ndarray:
        return _MARGIN * (np.abs(slope - measured) + doubt) < miss

    error = claims.rows(np.where(slopes.resolved, slopes.error, np.inf), bound=True)
    rows = agree(measured, error + 100 * probe.given_eps * np.fmax.reduce(np.abs(measured)))
    with contextlib.suppress(Exception):  # a side lies outside the domain
        if not rows.any():
            return rows
        if probe.widened:  # a miss that double precision does not repeat is rounding
            rows &= ~agree(claims.moved_to(inputs.arrays(probe.point, widened=True)).along(unit))
        # Next to a removable singularity the engine's answers are noise, so ask further away.
        far, near = probe.given_eps**0.25, max(1e-10, 8 * probe.given_eps)
        right, left = beside(far)
        noise = Leeway(Probe(probe.problem, probe.point + far * stride), right, rng).along(
            unit, True
        )
        rows &= agree((right.along(unit) + left.along(unit)) / 2, noise / _MARGIN)
        # Unless a test singles the point out, that noise may be all that is wrong with it.
        sides = (_outcomes(probe, step * stride) for step in (near, -near))
        if rows.any() and _outcomes(probe, 0) in sides:
            rows &= np.all([agree(side.along(unit)) for side in beside(near)], axis=0)
        shares = np.zeros(unit.size)
        for trial in range(_TRIALS):
            if rows.any():
                shares = -shares if trial % 2 else rng.uniform(-0.7, 0.7, unit.size)
                again = _among_moving_others(probe, i, shares)
                slope = claims.rows(again.value)
                doubt = claims.rows(again.error + slopes.error, bound=True)
                rows &= agree(slope, doubt) & (np.abs(slope - measured) <= _MARGIN * doubt)
        return rows
    return np.zeros_like(rows)


def confirmed_up_close(
    probe: Probe, claims: Claims, direction: np.ndarray, slopes: Slopes
) -> np.ndarray:
    """The rows in which a tiny step shows the engine's slope, and not that of the longer ones.

    Those have then crossed kinks that lie close together, as beside a median's ties.
    """
    moves = (direction != 0) & (probe.scales > 0)
    step = probe.eps**0.5 * np.min(probe.scales[moves] / np.abs(direction[moves]), initial=np.inf)
    up, down = (probe.at(probe.point + h * direction) for h in (step, -step))
    close, claimed = claims.rows((up - down) / (2 * step)), claims.along(direction)
    return 1000 * np.abs(claimed - close) < np.abs(claimed - claims.rows(slopes.value))
