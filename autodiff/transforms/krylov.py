"""GMRES on plain arrays. `implicit_root` needs it where the user has no SciPy, and on a device."""

import math
from collections.abc import Callable

import numpy as np

from gradients.arrays import Array, namespace

_CYCLE = 100  # vectors that are kept
_PROGRESS = 0.5  # a cycle that leaves more of the residual than this has stalled


def gmres(times: Callable[[Array], Array], b: Array) -> Array | None:
    """The solution of `times(x) == b`, or None if the iteration stalls."""
    x, residual, size = np.zeros_like(b), b, float(np.linalg.norm(b))
    if not math.isfinite(size):
        return b * math.nan
    goal = size * float(np.finfo(b.dtype).eps) ** 0.75
    while size > goal:
        x = x + _cycle(times, residual / size, goal / size) * size
        residual = b - times(x)
        before, size = size, float(np.linalg.norm(residual))
        if not size < _PROGRESS * before:
            return x if size < 100 * goal else None  # rounding may keep it from the goal
    return x


def _cycle(times: Callable[[Array], Array], unit: Array, goal: float) -> Array:
    xp = namespace(unit)
    basis = xp.empty((_CYCLE + 1, unit.size), unit.dtype)
    hessenberg, target = xp.zeros((_CYCLE + 1, _CYCLE)), xp.eye(_CYCLE + 1)[0]
    basis[0] = unit
    for k in range(1, _CYCLE + 1):
        v = times(basis[k - 1])
        for _ in range(2):  # twice is enough to make it orthogonal
            overlaps = basis[:k] @ v
            v = v - overlaps @ basis[:k]
            hessenberg[:k, k - 1] += overlaps
        hessenberg[k, k - 1] = length = np.linalg.norm(v)
        is_complete = not length > goal * np.linalg.norm(hessenberg[:, k - 1])
        if not np.isfinite(length):
            return unit * math.nan
        if is_complete or k % 10 == 0:
            small, wanted = hessenberg[: k + 1, :k], target[: k + 1]
            weights = np.linalg.lstsq(small, wanted, rcond=None)[0]
            if is_complete or np.linalg.norm(small @ weights - wanted) < goal:
                break
        basis[k] = v / length
    return weights.astype(unit.dtype) @ basis[:k]
