"""`Rotation` and `RigidTransform`. From SciPy 1.17 each compiled step has a twin in Python."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from gradients.arrays import Array

from ..numpy.building_blocks import reject
from ..standins import intercept
from .calls import double

_PACKAGE = "scipy.spatial.transform"
_SMALL = 1e-6  # a squared angle, below which three terms of a series are exact
_POLAR_STEPS = 9  # enough for a condition number of 1e16, and then for the derivatives


def _nearest_rotation(matrix: Array) -> Array:
    """By Newton's method. The SVD has no derivative at a rotation, where its values are equal."""
    for _ in range(_POLAR_STEPS):
        inverse = np.linalg.inv(matrix).mT
        sizes = [np.sum(x * x, axis=(-2, -1), keepdims=True) for x in (inverse, matrix)]
        scale = (sizes[0] / sizes[1]) ** 0.25
        matrix = (scale * matrix + inverse / scale) / 2
    return matrix


def _from_matrix(twin: Callable[..., Array], matrix: Any, assume_valid: bool = False) -> Array:
    matrix = double(matrix)
    if matrix.shape[-2:] != (3, 3):
        raise ValueError(f"Expected `matrix` to have shape (..., 3, 3), got {matrix.shape}")
    if not assume_valid:
        reject(np.linalg.det(matrix) <= 0, "Non-positive determinant in rotation matrix")
        matrix = _nearest_rotation(matrix)
    return twin(matrix, assume_valid=True)


def _from_rotvec(twin: Callable[..., Array], rotvec: Any, degrees: bool = False) -> Array:
    """Near 0 by series in the squared angle, since the angle itself has no derivatives there."""
    v = np.radians(rotvec) if degrees else double(rotvec)
    square = np.sum(v * v, axis=-1, keepdims=True)
    near = [v * (1 / 2 - square / 48 + square**2 / 3840), 1 - square / 8 + square**2 / 384]
    return np.where(
        square <= _SMALL, np.concatenate(near, axis=-1), twin(np.where(square <= _SMALL, 1, v))
    )


def _as_rotvec(twin: Callable[..., Array], quat: Array, degrees: bool = False) -> Array:
    v, w = quat[..., :3], quat[..., 3:]
    is_small = np.sum(v * v, axis=-1, keepdims=True) <= _SMALL
    tangent = v / np.where(is_small, w, 1)
    square = np.sum(tangent * tangent, axis=-1, keepdims=True)
    near = 2 * tangent * (1 - square / 3 + square**2 / 5)
    rotvec = np.where(is_small, near, twin(np.where(is_small, 0.5, quat)))
    return np.degrees(rotvec) if degrees else rotvec


_SMOOTHED: dict[str, Callable[..., Array]] = {
    "from_matrix": _from_matrix,
    "from_rotvec": _from_rotvec,
    "as_rotvec": _as_rotvec,
}


def _in_python(twin: Callable[..., Any], compiled: Any, /, *args: Any, **kwargs: Any) -> Any:
    return twin(*args, **kwargs)


for _kind in ("_rotation", "_rigid_transform"):
    if (_twins := sys.modules.get(f"{_PACKAGE}.{_kind}_xp")) is None:
        continue
    _compiled = importlib.import_module(f"{_PACKAGE}.{_kind}_cy")
    for _name, _twin in list(vars(_twins).items()):
        if getattr(_twin, "__module__", None) == _twins.__name__ and hasattr(_compiled, _name):
            if _kind == "_rotation" and _name in _SMOOTHED:
                _twin = functools.partial(_SMOOTHED[_name], _twin)
                intercept(_twins.__name__, _name, functools.partial(_in_python, _twin))
            intercept(_compiled.__name__, _name, functools.partial(_in_python, _twin))
