"""`scipy.interpolate` on scattered points: radial basis functions, and triangles."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import spatial

from gradients.arrays import Array
from gradients.steps import stop_gradient

from ..dispatch.functions import call_as_constant
from ..dispatch.operands import array, exposed
from ..numpy.building_blocks import gather
from ..standins import intercept
from .calls import double, replaces, require_constant, unsupported
from .interpolate import INTERPOLATE


def _radial(name: str) -> Callable[..., Any]:
    """From SciPy 1.17 each compiled step has a twin in Python."""
    twin = getattr(sys.modules[f"{INTERPOLATE}._rbfinterp_xp"], name)

    def step(compiled: Any, /, *args: Any) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):  # it takes a logarithm of 0, unused
            return twin(*args[:-1], np)  # in place of SciPy's namespace

    return step


if f"{INTERPOLATE}._rbfinterp_xp" in sys.modules:
    for _name in ("_build_and_solve_system", "compute_interpolation"):
        intercept(f"{INTERPOLATE}._rbfinterp_np", _name, _radial(_name))


def _coordinates(points: Any, dimensions: int | None = None) -> Array:
    """From an array of points, or a tuple with an array for each coordinate."""
    if isinstance(points, tuple) and len(points) > 1:
        return np.stack(np.broadcast_arrays(*map(double, points)), axis=-1)
    points = double(points[0] if isinstance(points, tuple) else points)
    return points.reshape(-1, dimensions or 1) if points.ndim < 2 else points


def _in_triangles(mesh: Any, corners: Array, values: Array, xi: Array, fill_value: Any) -> Array:
    def find_simplex(xi: Array) -> Array:
        return mesh.find_simplex(xi)

    found = call_as_constant(find_simplex, (stop_gradient(xi),), {})
    vertices = gather(mesh.simplices, found)
    at = gather(corners, vertices)
    edges = (at[..., :-1, :] - at[..., -1:, :]).mT
    shares = np.linalg.solve(edges, (xi - at[..., -1, :])[..., None])[..., 0]
    shares = np.concatenate([shares, 1 - np.sum(shares, axis=-1, keepdims=True)], axis=-1)
    rest = (1,) * (values.ndim - 1)
    y = np.sum(gather(values, vertices) * shares.reshape(shares.shape + rest), axis=found.ndim)
    return np.where(found.reshape(found.shape + rest) < 0, fill_value, y)


@replaces(INTERPOLATE, "LinearNDInterpolator")
class Triangulated:
    """`LinearNDInterpolator` through traced values or points. The triangles are constants."""

    def __init__(self, points: Any, values: Any, fill_value: Any = np.nan) -> None:
        is_mesh = isinstance(points, spatial.Delaunay)
        self.points = points.points if is_mesh else _coordinates(points) + 0
        self.tri = points if is_mesh else spatial.Delaunay(exposed(stop_gradient(self.points)))
        self.values, self.fill_value = double(values) + 0, fill_value

    def __call__(self, *args: Any) -> Array:
        xi = _coordinates(args[0] if len(args) == 1 else args, self.tri.ndim)
        return _in_triangles(self.tri, self.points, self.values, xi, self.fill_value)


@replaces(INTERPOLATE, "LinearNDInterpolator.__call__")
def _read_triangles(self: Any, *args: Any) -> Array:
    if self.scale is not None:
        unsupported(f"{INTERPOLATE}.LinearNDInterpolator", "`rescale=`", "scale the points.")
    values = self.values.reshape(-1, *self.values_shape)
    return Triangulated(self.tri, values, self.fill_value)(*args)


def _griddata(
    griddata: Callable[..., Array],
    points: Any,
    values: Any,
    xi: Any,
    method: str = "linear",
    fill_value: Any = np.nan,
    rescale: bool = False,
) -> Array:
    name, points = f"{INTERPOLATE}.griddata", _coordinates(points)
    if points.shape[-1] == 1:  # SciPy passes these on to interp1d
        return griddata(points, values, xi, method, fill_value)
    if method == "nearest":
        require_constant(name, "the points, for the nearest value", points, _coordinates(xi))
        numbers, xi = np.arange(len(points)), exposed(_coordinates(xi, points.shape[-1]))
        return gather(
            array(values), griddata(exposed(points), numbers, xi, method, 0, rescale).astype(int)
        )
    if method != "linear" or rescale:
        what = "`rescale=`" if rescale else f"method={method!r}"
        unsupported(name, what, 'use "linear" on scaled points, or RBFInterpolator.')
    return Triangulated(points, values, fill_value)(xi)


intercept(INTERPOLATE, "griddata", _griddata)
