"""Looking for a derivative that differences contradict.

A quick comparison finds suspects. One becomes a mismatch only if it survives two more tests: how
much the engine's own answer moves under rounding, and a second, thorough set of differences.
"""

from collections.abc import Sequence

import numpy as np

from .claims import Claims, signed_noise
from .differences import Slopes
from .probing import Probe, with_progress
from .report import Mismatch
from .rounding import Leeway, hidden_jump
from .shortcuts import confirmed_up_close, missed_rows

SAFETY = 4  # times the estimated error
PROJECTION_LEVELS = 9
_SHOWN = 5


def _is_resolved(claims: Claims, slopes: Slopes) -> np.ndarray:
    return claims.rows(1.0 * ~slopes.resolved, bound=True) == 0


class Comparison:
    """Compares some modes' claims with differences, at one point.

    A claim that is NaN counts as wrong only if the function `is_smooth` there.
    """

    def __init__(
        self, probe: Probe, modes: Sequence[Claims], is_smooth: bool, rng: np.random.Generator
    ) -> None:
        self.probe, self.modes, self.is_smooth, self.rng = probe, modes, is_smooth, rng
        self.tolerance = max(1e-6, 3 * probe.given_eps**0.5)
        self.was_decisive = False  # whether any comparison could have seen an error of a tenth
        self.has_excused = False  # whether a suspect by some entry was let off
        dtypes = [x.dtype for x in probe.problem.inputs.templates]
        self._tiny = max(1e-300, *(float(np.finfo(dtype).tiny) for dtype in dtypes))
        self._leeways: dict[str, Leeway] = {}

    def by_entry(self) -> list[Mismatch]:
        """The worst mismatches among the derivatives by each input entry."""
        suspects = []
        for i in with_progress(np.flatnonzero(self.probe.scales).tolist()):
            slopes, direction = self.probe.by_entry(i), self.probe.unit(i)
            for number, claims in enumerate(self.modes):
                excess = self._excess(claims, direction, slopes, self.tolerance)
                if excess.max() > 1:
                    suspects.append((number, -excess.max(), i))
        found: list[Mismatch] = []
        for number, _, i in sorted(suspects):
            claims = self.modes[number]
            if found and (len(found) == _SHOWN or found[0].mode != claims.name):
                break
            found += self._confirmed(claims, self.probe.unit(i), self.probe.by_entry(i), i)
        self.has_excused = bool(suspects)
        return sorted(found, key=lambda one: -np.nan_to_num(abs(one.claimed - one.measured)))

    def by_projection(self, direction: np.ndarray, slopes: Slopes) -> list[Mismatch]:
        """A mismatch along `direction`, traced to one input entry if that can be done."""
        # Screened far below the tolerance, as one wrong entry is a small part of the sum.
        fine = 8 * self.probe.given_eps
        for claims in self.modes:
            if (unexcused := self._excess(claims, direction, slopes, fine)).max() <= 1:
                continue
            excess = self._excess(claims, direction, slopes, fine, self._slack(claims, direction))
            if is_excused := excess.max() <= 1:
                is_gross = self._excess(claims, direction, slopes, self.tolerance).max() > 1
                if not (self.is_smooth and is_gross):  # else a shortcut may hide behind the slack
                    continue
                excess = unexcused
            i = self._worst_entry(claims, direction, slopes, int(excess.argmax()))
            unit, alone = self.probe.unit(i), self.probe.by_entry(i)
            found = []
            if self._excess(claims, unit, alone, self.tolerance).max() > 1:
                found = self._confirmed(claims, unit, alone, i)
            elif not is_excused and np.all(np.abs(direction) <= self.probe.scales):
                # Noise may hide each entry's error but not their sum's. That sum counts only if
                # the steps were small for every entry.
                certain = slopes._replace(error=np.where(slopes.resolved, slopes.error, np.inf))
                found = self._confirmed(claims, direction, certain, None)
            if found:
                return found
        return []

    def stands_out(self, direction: np.ndarray) -> bool:
        """Whether the engine claims a slope along `direction` that is far from zero."""
        claims = self.modes[0]
        leeway = self._slack(claims, direction, may_jump=True)
        return bool(np.any(np.abs(claims.along(direction)) > 10 * leeway + 1e-6))

    def _excess(
        self,
        claims: Claims,
        direction: np.ndarray,
        slopes: Slopes,
        tolerance: float,
        slack: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """Per row, the disagreement as a multiple of what is allowed."""
        claimed, measured = claims.along(direction), claims.rows(slopes.value)
        error = claims.rows(SAFETY * slopes.error + tolerance * np.abs(slopes.value), bound=True)
        underflow = self._tiny * (1 + np.abs(direction).max())
        allowed = error + tolerance * claims.terms(direction) + slack + underflow
        self.was_decisive |= bool(np.any(error < 0.1 * np.abs(claimed)))
        excess = np.nan_to_num(np.abs(claimed - measured) / allowed, nan=0.0)
        is_lost = (
            self.is_smooth & _is_resolved(claims, slopes) & (np.abs(measured) < 1 / self._tiny)
        )
        return np.where(np.isfinite(claimed), excess, np.where(is_lost, np.inf, 0))

    def _slack(self, claims: Claims, direction: np.ndarray, may_jump: bool = False) -> np.ndarray:
        if claims.name not in self._leeways:
            self._leeways[claims.name] = Leeway(self.probe, claims, self.rng)
        return self._leeways[claims.name].along(direction, self.is_smooth and not may_jump)

    def _worst_entry(self, claims: Claims, direction: np.ndarray, slopes: Slopes, row: int) -> int:
        """Halve the entries that move, keeping the half with more of the disagreement."""
        probe, step = self.probe, np.nanmedian(slopes.step)

        def gap(entries: np.ndarray) -> float:
            part = np.zeros(direction.size)
            part[entries] = direction[entries]
            rise = probe.at(probe.point + step * part) - probe.at(probe.point - step * part)
            return (claims.along(part) - claims.rows(rise / (2 * step)))[row]

        entries = np.flatnonzero(direction)
        total = gap(entries)
        while len(entries) > 1:
            first, second = np.array_split(entries, 2)
            share = gap(first)
            is_first = not np.isfinite(share) or abs(share) >= abs(total - share)
            entries, total = (first, share) if is_first else (second, total - share)
        return int(entries[0])

    def _confirmed(
        self, claims: Claims, direction: np.ndarray, first: Slopes, i: int | None
    ) -> list[Mismatch]:
        excess = self._lasting_excess(claims, direction, first, i)
        if excess.max() > 1:
            excess[confirmed_up_close(self.probe, claims, direction, first)] = 0
        if excess.max() <= 1 and i is not None:
            excess = self._excess(claims, direction, first, self.tolerance)
            excess[~missed_rows(self.probe, claims, i, first)] = 0
        wrong = np.flatnonzero(excess > 1)
        if not len(wrong):
            return []
        named = [
            row for row in wrong[np.argsort(-excess[wrong])][:99] if claims.output(row) is not None
        ]
        row = int(named[0] if named else excess.argmax())
        numbers = claims.along(direction), claims.rows(first.value), claims.rows(first.error, True)
        claimed, measured, error = (float(x[row]) for x in numbers)
        moved = direction if i is None else self.probe.unit(i, self.probe.scales[i])
        return [Mismatch(claims.name, claims.output(row), i, claimed, measured, error, moved)]

    def _lasting_excess(
        self, claims: Claims, direction: np.ndarray, first: Slopes, i: int | None
    ) -> np.ndarray:
        """What neither rounding, nor a kink, nor a second set of differences explains."""
        # Along a line through ties, a median looks smooth though its derivative jumps.
        slack = self._slack(claims, direction, may_jump=i is None)
        if i is not None and np.any(first.step > self.probe.scales[i]):
            slack = slack + hidden_jump(self.probe, claims, i, np.nanmax(first.step))
        excess = self._excess(claims, direction, first, self.tolerance, slack)
        if excess.max() <= 1:
            return excess
        probe = self.probe
        second = probe.along(direction, 13, True) if i is None else probe.by_entry(i, True)
        excess = np.minimum(excess, self._excess(claims, direction, second, self.tolerance, slack))
        if i is not None and probe.is_small(i):  # its own steps may vanish, as in exp(x) - 1 + x
            wide = probe.on_unit_scale(i)
            fits = self._excess(claims, direction, wide, self.tolerance, slack) <= 1
            excess[fits & _is_resolved(claims, wide)] = 0
        return excess


def random_direction(scales: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return scales * signed_noise(rng, scales.size)
