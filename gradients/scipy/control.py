"""The discrete Lyapunov equation and the algebraic Riccati equations."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from ..arrays import Array
from ..matrices import adjoint
from ..op import general
from .linalg import sylvester


def discrete_lyapunov(a: Array, q: Array) -> Array:
    """The `x` with `x == a @ x @ adjoint(a) + q`. Cayley's transform makes it continuous."""
    identity = np.eye(len(a), dtype=a.dtype)
    inverse = np.linalg.inv(a + identity)
    cayley = identity - 2 * inverse
    return sylvester(cayley, adjoint(cayley), -2 * inverse @ q @ adjoint(inverse))


def _riccati_vjp(g: Array, inputs: Sequence[Array], y: Array, discrete: bool) -> list[Array]:
    """The gain is optimal, so its own change drops out, which leaves a Lyapunov equation."""
    (a, b, _, r), g = inputs, (g + g.mT) / 2
    if discrete:
        gain = np.linalg.solve(r + b.mT @ y @ b, b.mT @ y @ a)
        closed = a - b @ gain
        by_q = discrete_lyapunov(closed, g)
        by_a = 2 * y @ closed @ by_q
    else:
        gain = np.linalg.solve(r, b.mT @ y)
        closed = a - b @ gain
        by_q = sylvester(closed, closed.mT, -g)
        by_a = 2 * y @ by_q
    return [by_a, -by_a @ gain.mT, by_q, gain @ by_q @ gain.mT]


def _riccati(*inputs: Array, discrete: bool) -> Array:
    solve = scipy.linalg.solve_discrete_are if discrete else scipy.linalg.solve_continuous_are
    return solve(*inputs)


# Of real matrices `a`, `b`, `q` and `r`, of which the last two are symmetric.
riccati = general("Riccati", _riccati, joint=_riccati_vjp)
