"""The normalised sinc function and its derivatives of every order, accurate through 0."""

import math

import numpy as np

from .arrays import Array
from .op import Op, elementwise

_TERMS = 16


def series(order: int) -> list[float]:
    """Of a derivative of `sin(t) / t`, in `t**2`, highest power first, without an odd `t`."""
    powers = reversed(range(order % 2, 2 * _TERMS, 2))
    return [(-1) ** ((k + order) // 2) / (math.factorial(k) * (k + order + 1)) for k in powers]


def _sinc(x: Array, order: int) -> Array:
    if order == 0:
        return np.sinc(x)
    t = np.pi * x
    is_near = np.abs(t) < 1 + order / 2  # the recurrence cancels here, and the series is short
    near, far = np.where(is_near, t, 0), np.where(is_near, 1, t)
    total = np.zeros_like(near)
    for coefficient in series(order):
        total = total * near * near + coefficient
    sin, cos = np.sin(far), np.cos(far)
    value = sin / far
    for k in range(1, order + 1):
        value = ((sin, cos, -sin, -cos)[k % 4] - k * value) / far
    return np.pi**order * np.where(is_near, total * near if order % 2 else total, value)


sinc: Op = elementwise("Sinc", _sinc, lambda x, order: sinc(x, order=order + 1))
