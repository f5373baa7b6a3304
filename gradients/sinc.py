"""The normalised sinc function and its derivatives of every order, accurate through 0."""

import math

import numpy as np

from .arrays import Array
from .op import Op, elementwise

_TERMS = 16


def _sinc(x: Array, order: int) -> Array:
    if order == 0:
        return np.sinc(x)
    t = np.pi * x
    is_near = np.abs(t) < 1 + order / 2  # the recurrence cancels here, and the series is short
    near, far = np.where(is_near, t, 0), np.where(is_near, 1, t)
    series = np.zeros_like(near)
    for k in reversed(range(order % 2, 2 * _TERMS, 2)):
        coefficient = (-1) ** ((k + order) // 2) / (math.factorial(k) * (k + order + 1))
        series = series * near * near + coefficient
    sin, cos = np.sin(far), np.cos(far)
    value = sin / far
    for k in range(1, order + 1):
        value = ((sin, cos, -sin, -cos)[k % 4] - k * value) / far
    return np.pi**order * np.where(is_near, series * near if order % 2 else series, value)


sinc: Op = elementwise("Sinc", _sinc, lambda x, order: sinc(x, order=order + 1))
