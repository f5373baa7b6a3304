"""How far rounding, or a choice at a kink, can move the engine's own answer."""

import contextlib

import numpy as np

from .claims import Claims, signed_noise
from .probing import Probe


def _spread(answers: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.fmax.reduce(answers) - np.fmin.reduce(answers), nan=0.0)


def _largest(x: np.ndarray) -> float:
    return float(np.max(np.abs(x), initial=0, where=np.isfinite(x)))


class Leeway:
    """Asks the engine again: at the same point, a few roundings away, and in double precision."""

    def __init__(self, probe: Probe, claims: Claims, rng: np.random.Generator) -> None:
        self.probe, self.claims = probe, claims
        inputs, point = probe.problem.inputs, probe.point
        self.shaken: list[Claims] = []
        self.widened: Claims | None = None
        for _ in range(6 if inputs.size < 1000 else 2):
            shift = 8 * probe.given_eps * probe.scales * rng.uniform(-1, 1, inputs.size)
            with contextlib.suppress(Exception):  # outside the domain
                self.shaken.append(claims.moved_to(inputs.arrays(point + shift)))
        if probe.widened:
            with contextlib.suppress(Exception):  # a rule may take only its own dtype
                self.widened = claims.moved_to(inputs.arrays(point, widened=True))

        direction = probe.scales * signed_noise(rng, inputs.size)
        answers = self._answers(direction)
        again = claims.moved_to(inputs.arrays(point)).along(direction)
        self.is_random = _largest(again - answers[0]) > 1e3 * probe.given_eps * _largest(again)
        # At a kink the answers all around differ. If they agree, one that stands alone is wrong.
        around = answers[1:] if self.shaken else answers
        self.stands_alone = _largest(_spread(around)) < 1e-3 * _largest(answers - answers[0])

    def _answers(self, direction: np.ndarray) -> np.ndarray:
        return np.array([claims.along(direction) for claims in (self.claims, *self.shaken)])

    def along(self, direction: np.ndarray, is_smooth: bool) -> np.ndarray:
        """Per row, the part of a disagreement that is no rule's fault."""
        probe, answers = self.probe, self._answers(direction)
        claimed = answers[0]
        if self.is_random:
            return np.zeros(claimed.shape)
        leeway = 4 * _spread(answers[1:] if self.stands_alone and is_smooth else answers)
        if self.widened is None:
            return leeway
        # Double precision shows the rounding itself, up to what rounding could possibly do.
        moves = direction != 0
        length = np.linalg.norm(direction[moves] / np.minimum(probe.scales[moves], 1))
        terms = self.claims.rows(np.abs(probe.value), bound=True) * length + _largest(claimed)
        possible = leeway + 1e3 * probe.given_eps * terms
        rounding = np.fmin(1.5 * np.abs(claimed - self.widened.along(direction)), possible)
        if is_smooth and np.all(leeway < _largest(answers)):  # else there may be a hidden kink
            leeway = leeway * min(1, 100 * probe.eps / probe.given_eps)
        return np.nan_to_num(rounding + leeway, nan=0.0)


def hidden_jump(probe: Probe, claims: Claims, i: int, step: float) -> np.ndarray | float:
    """Steps much larger than the tiny entry `i` do not see a kink between it and themselves."""
    unit, inputs = probe.unit(i), probe.problem.inputs
    shift = np.copysign(step, probe.point[i]) * unit
    with contextlib.suppress(Exception):  # outside the domain
        near, far = (claims.moved_to(inputs.arrays(probe.point + n * shift)) for n in (1, 2))
        return 2 * np.nan_to_num(
            np.abs(claims.along(unit) - 2 * near.along(unit) + far.along(unit))
        )
    return 0.0
