"""The norms and condition numbers of `numpy.linalg`. At 0 a norm has derivative 0."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gradients import lengths, linalg
from gradients.arrays import Array, Shape, is_complex
from gradients.kinks import fragile
from gradients.matrices import identity_where
from gradients.steps import stop_gradient

from ...core.errors import NoGradientError
from ...core.tracer import is_differentiated
from ..dispatch.functions import implements
from ..dispatch.operands import array
from .factorisations import matrices, svdvals


def _floats(x: Any) -> Array:
    x = array(x)
    return x if x.dtype.kind in "fc" else x.astype(float)


def _euclidean(x: Array, axes: Shape, keepdims: bool) -> Array:
    return lengths.norm(x, axis=tuple(sorted(axes)), keepdims=keepdims)


def _largest(x: Array, axes: Shape, keepdims: bool) -> Array:
    """The maximum of non-negative numbers, which is 0 if there are none."""
    return (np.max if x.size else np.sum)(x, axes, keepdims=keepdims)


def _flat_at_zero(x: Array) -> Array:
    """`x`, which has a kink where it is 0: there its derivative is 0 and its curvature NaN."""
    return fragile(x, x == 0, order=2) * (x != 0)


def _fixed_order(what: str) -> NoGradientError:
    fix = "pass a constant, or ad.stop_gradient(order)."
    return NoGradientError(f"{what} has no derivative in its order.", fix)


def _of_vectors(x: Array, order: Any, axes: Shape, keepdims: bool) -> Array:
    if is_differentiated(order):  # no shortcut at 1 or 2, which would drop its derivative
        if stop_gradient(order) == 0 or np.isinf(order):
            raise _fixed_order("A norm of order 0 or infinity")
        return _of_any_order(x, order, axes, keepdims)
    if order is None or order == 2:
        return _euclidean(x, axes, keepdims)
    if isinstance(order, str):
        raise ValueError(f"Vectors have no norm of order {order!r}")
    if order == np.inf:
        return _largest(np.abs(x), axes, keepdims)
    if order == -np.inf:
        return np.min(np.abs(x), axes, keepdims=keepdims)
    if order == 0:
        return np.sum(x != 0, axes, keepdims=keepdims).astype(np.finfo(x.dtype).dtype)
    if order == 1:
        return np.sum(np.abs(x), axes, keepdims=keepdims)
    return _of_any_order(
        x, order.item() if isinstance(order, np.generic) else order, axes, keepdims
    )


def _of_any_order(x: Array, order: Any, axes: Shape, keepdims: bool) -> Array:
    # From order 2 on the powers are smooth through 0, where abs would hide that.
    size = np.abs(x) if order < 2 or is_complex(x) else np.where(x < 0, -x, x)
    if order < 0:
        return np.sum(size**order, axes, keepdims=keepdims) ** (1 / order)
    scale = _largest(stop_gradient(size), axes, True)  # keeps the powers in range
    scale = np.where((scale == 0) | np.isinf(scale), 1, scale)
    total = np.sum((size / scale) ** order, axes, keepdims=True)
    result = scale * np.where(total == 0, _flat_at_zero(total), total ** (1 / order))
    return result if keepdims else np.sum(result, axes)


def _of_matrices(x: Array, order: Any, axes: Shape, keepdims: bool) -> Array:
    if is_differentiated(order):
        raise _fixed_order("A matrix's norm")
    if order in (None, "fro", "f"):
        return _euclidean(x, axes, keepdims)
    x = np.moveaxis(x, axes, (-2, -1))
    if order in (2, -2, "nuc"):
        sizes = _flat_at_zero(svdvals(x))
    elif order in (1, -1, np.inf, -np.inf):
        sizes = np.sum(np.abs(x), axis=-2 if abs(order) == 1 else -1)
    else:
        raise ValueError(f"Matrices have no norm of order {order!r}")
    if order == "nuc":
        result = np.sum(sizes, axis=-1)
    else:
        result = _largest(sizes, (-1,), False) if order > 0 else np.min(sizes, axis=-1)
    return np.expand_dims(result, axes) if keepdims else result


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Array:
    x = _floats(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if len(axes) == 1 or (axis is None and ord is None):
        return _of_vectors(x, ord, axes, bool(keepdims))
    if len(axes) != 2:
        raise ValueError(f"norm takes one axis or two, not {len(axes)}")
    return _of_matrices(x, ord, axes, bool(keepdims))


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Array:
    x = _floats(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    return _of_vectors(x, ord, axes, bool(keepdims))


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Array:
    x = matrices(x)
    if 0 in x.shape[-2:]:
        raise np.linalg.LinAlgError("an empty matrix has no condition number")
    if not is_differentiated(p) and p in (None, 2, -2):
        s = svdvals(x)
        first, last = s[..., 0], s[..., -1]
        with np.errstate(all="ignore"):
            ratio, is_infinite = last / first if p == -2 else first / last, first == 0
    else:
        is_infinite = linalg.slogdet(x)[0] == 0
        inverse = linalg.inv(identity_where(is_infinite[..., None, None], x))
        ratio = matrix_norm(x, ord=p) * matrix_norm(inverse, ord=p)
    return np.where(is_infinite, np.inf, ratio)[()]
