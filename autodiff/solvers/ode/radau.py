"""The Radau IIA method of order 9, and its linear systems, for many intervals at once."""

import numpy as np
from numpy.polynomial import legendre
from scipy.linalg import lapack

from gradients.arrays import Array

STAGES = 5
NODES = (1 + np.sort(legendre.legroots([0] * (STAGES - 1) + [-1, 1]))) / 2
NODES[-1] = 1
POWERS = np.arange(STAGES + 1)
# From the values at 0 and at the nodes, to a polynomial in `2 * share - 1`, and to its slopes.
TO_POLYNOMIAL = np.linalg.inv((2 * np.append(0, NODES)[:, None] - 1) ** POWERS)
SLOPES = (
    2 * POWERS * (2 * np.append(0, NODES)[:, None] - 1) ** np.maximum(POWERS - 1, 0)
) @ TO_POLYNOMIAL
WEIGHTS = np.linalg.inv(SLOPES[1:, 1:])  # the method's matrix

_MOST_UNFACTORED = 24  # up to this size, NumPy's batched solve beats keeping the factors


def factorised(lengths: Array, jacobians: Array) -> Array:
    """For each interval, `1 - length * weights * jacobians`, transposed.

    A large one is replaced by its LU factors, with the pivots in a further row.
    """
    count, _, n, _ = jacobians.shape
    size = STAGES * n
    found = np.empty((count, size + 1, size))
    scaled = np.swapaxes(jacobians, 2, 3).reshape(count, size, n) * -lengths[:, None, None]
    weights = np.repeat(WEIGHTS.T, n, axis=0)
    for i in range(STAGES):
        np.multiply(scaled, weights[:, i, None], out=found[:, :size, i * n : (i + 1) * n])
    found.reshape(count, -1)[:, : size * size : size + 1] += 1
    for each in found if size > _MOST_UNFACTORED else ():
        each[size] = lapack.dgetrf(each[:size].T, overwrite_a=True)[1]
    return found


def solved(factors: Array, right: Array, transposed: bool = False) -> Array:
    """`right` has the axes: interval, stage, state and column."""
    count, _, size = factors.shape
    columns = right.reshape(count, size, -1)
    if size <= _MOST_UNFACTORED:
        matrices = factors[:, :size] if transposed else np.swapaxes(factors[:, :size], 1, 2)
        return np.linalg.solve(matrices, columns).reshape(right.shape)
    found = np.empty(columns.shape)
    for out, each, pivots, b in zip(found, factors, factors[:, size].astype(np.intc), columns):
        out[...] = lapack.dgetrs(each[:size].T, pivots, b, transposed)[0]
    return found.reshape(right.shape)
