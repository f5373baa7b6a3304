"""A solver's polynomials, one for each step, evaluated together where SciPy would loop."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import integrate

from gradients.arrays import Array

_SHARES = (1 - np.cos(np.pi * np.arange(8) / 7)) / 2
_FROM_VALUES = np.linalg.inv(np.vander(2 * _SHARES - 1, increasing=True))


@dataclass
class Polynomials:
    """Term `k` of a step is its coefficients times `k` factors `(t - shift) / scale`."""

    ends: Array
    coefficients: Array  # by step, term and state
    shifts: Array  # by step and factor, or one for all factors
    scales: Array

    def __call__(self, times: Array) -> Array:
        times, sign = np.asarray(times), np.sign(self.ends[-1] - self.ends[0])
        steps = np.searchsorted(sign * self.ends[1:-1], sign * times)
        factors = np.ones((*times.shape, 1, self.coefficients.shape[1]))
        factors[..., 0, 1:] = (times[..., None] - self.shifts[steps]) / self.scales[steps]
        return (np.cumprod(factors, axis=-1) @ self.coefficients[steps])[..., 0, :]


def through_samples(ends: Array, solution_at: Callable[[Array], Array]) -> Polynomials:
    """For a solver without dense output. It is asked once, for eight points of every interval."""
    lengths, sign = np.diff(ends)[:, None], np.sign(ends[-1] - ends[0])
    times = np.append(ends[:-1, None] + lengths * _SHARES[:-1], ends[-1])
    values = solution_at(sign * np.maximum.accumulate(sign * times))
    coefficients = _FROM_VALUES @ values[7 * np.arange(len(lengths))[:, None] + np.arange(8)]
    return Polynomials(ends, coefficients, ends[:-1, None] + lengths / 2, lengths / 2)


def _column(pieces: Sequence[Any], name: str) -> Array:
    return np.array([getattr(piece, name) for piece in pieces])[:, None]


def _padded(terms: Sequence[Array]) -> Array:
    found = np.zeros((len(terms), max(map(len, terms)), terms[0].shape[1]), terms[0].dtype)
    for row, own in zip(found, terms):
        row[: len(own)] = own
    return found


def _read(pieces: Sequence[Any]) -> tuple[Array, Array, Array]:
    kind = type(pieces[0]).__name__
    if kind == "BdfDenseOutput":
        coefficients = _padded([piece.D for piece in pieces])
        lengths = np.array([piece.denom[:1] for piece in pieces])
        counts = np.arange(coefficients.shape[1] - 1)
        return coefficients, _column(pieces, "t") - lengths * counts, lengths * (counts + 1)
    lengths = _column(pieces, "h")
    if kind == "LsodaDenseOutput":
        return _padded([piece.yh.T for piece in pieces]), _column(pieces, "t"), lengths
    starts, first = _column(pieces, "t_old"), _column(pieces, "y_old")
    if kind == "Dop853DenseOutput":
        terms, is_odd = _column(pieces, "F")[:, 0], np.arange(7) % 2
        starts, lengths = starts + lengths * is_odd, lengths * (1 - 2 * is_odd)
    else:
        terms = np.swapaxes(_column(pieces, "Q")[:, 0], 1, 2)
        terms = terms * lengths[:, None] if kind == "RkDenseOutput" else terms
    return np.concatenate([first, terms], axis=1), starts, lengths


def together(solution: integrate.OdeSolution) -> Callable[[Array], Array]:
    """One row for each time. It reads SciPy's private fields, so it checks what they give."""
    ends = solution.ts
    with contextlib.suppress(AttributeError, IndexError, ValueError):
        found = Polynomials(ends, *_read(solution.interpolants))
        t = np.average(ends[len(ends) // 2 - 1 :][:2], weights=[0.3, 0.7])
        want = solution(t)
        if np.max(np.abs(found(t) - want)) <= 1e-12 * np.max(np.abs(want)):
            return found
    return lambda times: solution(times).T
