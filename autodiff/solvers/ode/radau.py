"""The Radau IIA method of order 9, and its linear systems, for many intervals at once."""

import numpy as np
from numpy.polynomial import legendre

from gradients.arrays import Array

STAGES = 5
NODES = (1 + np.sort(legendre.legroots([0] * (STAGES - 1) + [-1, 1]).real)) / 2
NODES[-1] = 1
POWERS = np.arange(STAGES + 1)
# From the values at 0 and at the nodes, to a polynomial in `2 * share - 1`, and to its slopes.
TO_POLYNOMIAL = np.linalg.inv((2 * np.append(0, NODES)[:, None] - 1) ** POWERS)
SLOPES = (
    2 * POWERS * (2 * np.append(0, NODES)[:, None] - 1) ** np.maximum(POWERS - 1, 0)
) @ TO_POLYNOMIAL
WEIGHTS = np.linalg.inv(SLOPES[1:, 1:])  # the method's matrix


_BLOCK = 1 << 14  # entries that are worked on at once, so that they stay in the cache
_LEAST_ITERATED = 7  # states, below which factorising is faster
_LEAST_TURNS, _MOST_TURNS = 4, 16
_LONGEST = 6  # a length times the Jacobian's norm


def summed(weights: Array, lengths: Array, stages: Array) -> Array:
    flat = stages.reshape(len(stages), STAGES, -1)
    return (lengths[:, None, None] * (weights @ flat)).reshape(stages.shape)


def _by_factors(lengths: Array, jacobians: Array, right: Array, transposed: bool) -> Array:
    count, size = len(right), STAGES * right.shape[2]
    scaled = np.swapaxes(jacobians * -lengths[:, None, None, None], 1, 2)
    matrices = (WEIGHTS[:, None, :, None] * scaled[:, None]).reshape(count, size, size)
    matrices.reshape(count, -1)[:, :: size + 1] += 1
    matrices = np.swapaxes(matrices, 1, 2) if transposed else matrices
    return np.linalg.solve(matrices, right.reshape(count, size, -1)).reshape(right.shape)


def _by_iteration(
    lengths: Array, jacobians: Array, right: Array, transposed: bool, tolerance: float
) -> Array | None:
    """None where the system is stiff."""
    scaled = jacobians * lengths[:, None, None, None]
    if not np.abs(scaled[:, -1]).sum(axis=-1).max() < _LONGEST:
        return None
    found, term, other = right.copy(), right.copy(), np.empty(right.shape)
    flat_term, flat_other = (x.reshape(len(x), STAGES, -1) for x in (term, other))
    for turn in range(_MOST_TURNS):
        if transposed:
            np.matmul(WEIGHTS.T, flat_term, flat_other)
            np.matmul(scaled.mT, other, term)
        else:
            np.matmul(scaled, term, other)
            np.matmul(WEIGHTS, flat_other, flat_term)
        found += term
        if turn == _LEAST_TURNS:
            bound = tolerance * np.abs(found[:, -1]).max(axis=1, keepdims=True)
        if turn >= _LEAST_TURNS and (np.abs(term[:, -1]) <= bound).all():
            return found
    return None


def solved(
    lengths: Array, jacobians: Array, right: Array, tolerance: float, transposed: bool = False
) -> Array:
    """With `1 - length * weights * jacobians`. `right` is by interval, stage, state and column."""
    found, n = np.empty(right.shape), right.shape[2]
    count = max(_BLOCK // (STAGES * n * max(n, right.shape[3])), 1)
    for part in (slice(i, i + count) for i in range(0, len(right), count)):
        problem = lengths[part], jacobians[part], right[part], transposed
        quick = _by_iteration(*problem, tolerance) if n >= _LEAST_ITERATED else None
        found[part] = _by_factors(*problem) if quick is None else quick
    return found
