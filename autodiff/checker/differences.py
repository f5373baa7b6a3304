"""Slopes by finite differences, each with an estimate of its own error.

Three steps in a row give two extrapolated slopes. Their gap measures truncation and noise, and
the gap between the slopes on the two sides measures a kink. Steps shrink until nothing improves.
"""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

Line = Callable[[float], np.ndarray]  # a function's values by distance, NaN where it has none

_PRECISE = 1e-9  # a relative error that needs no further step
_RESOLVED = 1e-2  # one above which the steps have not reached the function's own scale
# Below this step, a part in single precision stands still and so seems free of noise.
_SINGLE_STEP = 1e-6


class Slopes(NamedTuple):
    """Per output entry. Where a slope is not `resolved`, as at a kink, `error` is pessimistic."""

    value: np.ndarray
    error: np.ndarray
    resolved: np.ndarray
    step: np.ndarray

    def scaled(self, factor: float) -> "Slopes":
        return Slopes(self.value * factor, self.error * factor, self.resolved, self.step / factor)

    def unless(self, condition: np.ndarray, other: "Slopes") -> "Slopes":
        return Slopes(*(np.where(condition, b, a) for a, b in zip(self, other)))


class _Level(NamedTuple):
    step: float
    slope: np.ndarray
    bend: np.ndarray  # half the gap between the two sides' slopes
    is_central: np.ndarray
    size: np.ndarray


def steps(count: int, first: float = 0.2) -> Iterator[float]:
    """Close together at first, for single precision. The ratios are odd, lest a period fit them."""
    ratios = itertools.chain((2.31, 3.13, 4.73, 7.37, 11.3), itertools.repeat(17.3))
    return itertools.islice(itertools.accumulate(ratios, lambda h, r: h / r, initial=first), count)


def _level(line: Line, base: np.ndarray, step: float) -> _Level:
    up, down = line(step), line(-step)
    right, left = (up - base) / step, (base - down) / step
    is_central = np.isfinite(right + left)
    slope = np.where(is_central, (right + left) / 2, np.where(np.isfinite(right), right, left))
    size = np.fmax(np.abs(base), np.fmin(np.abs(up), np.abs(down)))
    # A value that does not move may have lost its change to a cancelled 1, as in 1 - cos(1e-9).
    size = np.where((right == 0) | (left == 0), np.maximum(size, 1), size)
    return _Level(step, slope, np.where(is_central, (right - left) / 2, 0), is_central, size)


def _extrapolated(coarse: _Level, fine: _Level) -> np.ndarray:
    ratio = coarse.step / fine.step
    gain = np.where(coarse.is_central & fine.is_central, ratio**2, ratio)
    return fine.slope + (fine.slope - coarse.slope) / (gain - 1)


def _estimate(coarse: _Level, middle: _Level, fine: _Level) -> tuple[np.ndarray, np.ndarray]:
    value = _extrapolated(middle, fine)
    kink = fine.bend + (fine.bend - middle.bend) / (middle.step / fine.step - 1)
    return value, np.abs(value - _extrapolated(coarse, middle)) + np.abs(kink)


def _is_sharp(slopes: Slopes) -> np.ndarray:
    return slopes.error < _RESOLVED * np.abs(slopes.value)


def _improves(new: Slopes, best: Slopes) -> np.ndarray:
    # A step far above the function's scale gives a small slope with a small error, so a slope
    # that stands out from its error wins. If two such disagree, the finer step is right.
    contradicts = np.abs(new.value - best.value) > 4 * (new.error + best.error)
    is_closer = new.error < best.error
    return np.where(
        _is_sharp(new), is_closer | contradicts | ~_is_sharp(best), is_closer & ~_is_sharp(best)
    )


def slopes_along(
    line: Line,
    base: np.ndarray,
    eps: float,
    distances: Iterable[float],
    origin: float = 1.0,
    thorough: bool = False,
    size: np.ndarray | float = 0.0,
) -> Slopes:
    """The slopes of `line` at 0, where its values are `base`, with a precision of `eps`.

    `origin` is the argument's own size in units of distance, which limits how finely it moves.
    `size` is that of any terms that cancel in the values. `thorough` takes every step.
    """
    zeros, tiny = np.zeros(base.shape), float(np.finfo(np.float32 if eps > 1e-8 else float).tiny)
    best, worst = Slopes(zeros + np.nan, zeros + np.inf, zeros > 0, zeros + np.nan), zeros
    noise, last_gap = zeros, zeros + np.inf
    levels: deque[_Level] = deque(maxlen=3)
    for step in itertools.takewhile(lambda h: h > 4 * eps * origin, distances):
        levels.append(_level(line, base, step))
        if len(levels) < 3:
            continue
        value, gap = _estimate(*levels)
        floor = (eps * (levels[-1].size + size + origin * np.abs(value)) + tiny) / step
        if step < _SINGLE_STEP:
            floor = floor + noise / step
        else:
            is_noise = (gap > 2 * last_gap) & (gap * step < 1e-4 * levels[-1].size)
            noise, last_gap = np.where(is_noise, np.maximum(noise, gap * step), noise), gap
        error = np.where(np.isfinite(gap + floor), gap + floor, np.inf)
        new = Slopes(value, error, error <= 30 * floor, zeros + step)
        new = new._replace(resolved=(new.resolved & (error < np.inf)) | _is_sharp(new))
        seen = np.where(error < np.inf, gap, 0)
        worst = np.maximum(worst, seen)
        # Noise that shows at this step was there at the larger ones too.
        best = best._replace(error=np.fmax(best.error, seen * step / best.step))
        best = best.unless(_improves(new, best), new)
        is_final = best.error <= _PRECISE * np.abs(best.value) + 5 * floor
        if not thorough and np.all((is_final & best.resolved) | ~np.isfinite(base)):
            break
    return best._replace(error=np.where(best.resolved, best.error, np.maximum(best.error, worst)))


def refined(local: Slopes, wide: Slopes) -> Slopes:
    """`local`, except where steps on a wider scale agree with it and are more precise."""
    agrees = np.abs(wide.value - local.value) <= 4 * (wide.error + local.error)
    return local.unless(agrees & wide.resolved & (wide.error < local.error), wide)


def is_precise(slopes: Slopes) -> bool:
    return not np.any(slopes.error > 100 * _PRECISE * np.abs(slopes.value))
