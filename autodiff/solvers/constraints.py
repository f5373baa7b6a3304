"""A minimum under constraints: a root of the conditions on it and on its multipliers."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize

from gradients import Op
from gradients.arrays import Array

from ..core.errors import ArgumentError, NoGradientError
from ..frontend.dispatch.operands import array
from ..transforms.callbacks.surroundings import differentiators, paused
from ..transforms.implicit import followed_root
from ..transforms.inverses import Equations
from ..transforms.jacobians import hessian, jacobian
from ..transforms.reverse import grad, stop_gradient
from .calls import Arguments, bind_callbacks
from .roots import CONVERGE

_NEAR = 1e-3  # beside the solution's size; some solvers stay that far inside
_ROUNDING = 1e-11
_MOST_ROWS = 2000  # of a dense system


class Constraint(NamedTuple):
    value_at: Callable[[Array], Any]
    low: Any
    high: Any


def described(constraint: Any) -> Arguments:
    """As a dictionary, so that its arrays and functions are inputs like any other."""
    if isinstance(constraint, dict):
        fields = dict(constraint)
        bind_callbacks(fields, "fun", "jac", fields.pop("args", ()))
        return fields
    fields = vars(constraint) | {"kind": type(constraint)}
    if isinstance(constraint, optimize.NonlinearConstraint):
        bind_callbacks(fields, "fun", "jac hess", ())
    return fields


def for_scipy(fields: Arguments) -> Any:
    if "kind" not in fields:
        return fields
    constraint = object.__new__(fields["kind"])
    vars(constraint).update({name: x for name, x in fields.items() if name != "kind"})
    return constraint


def constraint_of(fields: Arguments) -> Constraint:
    if "kind" not in fields:
        return Constraint(fields["fun"], 0.0, 0.0 if fields["type"].lower() == "eq" else np.inf)
    value_at = fields["fun"] if "fun" in fields else lambda x: fields["A"] @ x
    return Constraint(value_at, fields["lb"], fields["ub"])


def _local_minimum(
    slope: Array, curvature: Array, normals: Array, below: Array, above: Array
) -> tuple[Array, Array]:
    """Of the quadratic model, for a step with `below <= normals @ step <= above`.

    It gives each row's multiplier, and the side that holds it: -1, 1, or 0 for none.
    """
    is_free = below != above
    sides = np.where(np.minimum(-below, above) > _NEAR, 0, np.where(-below < above, -1, 1))
    sides = np.where(is_free, sides, 1)
    for _ in range(10 + 2 * len(sides)):
        rows, multipliers = normals[sides != 0], np.zeros(len(sides))
        system = np.block([[curvature, rows.T], [rows, np.zeros((len(rows), len(rows)))]])
        right = np.append(-slope, np.where(sides < 0, below, above)[sides != 0])
        if not (np.isfinite(system).all() and np.isfinite(right).all()):
            break
        step, multipliers[sides != 0] = np.split(np.linalg.lstsq(system, right)[0], [len(slope)])
        pulls, moved = is_free * sides * multipliers, normals @ step
        excess = np.where(sides == 0, np.maximum(below - moved, moved - above), 0)
        if pulls.min() < -_ROUNDING:
            sides[pulls.argmin()] = 0
        elif excess[i := excess.argmax()] > _ROUNDING:
            sides[i] = 1 if moved[i] > above[i] else -1
        else:
            return multipliers, sides
    raise ArgumentError(
        "It is not clear which constraints hold the result of minimize, so it has no derivative.",
        CONVERGE,
    )


_active_set = Op("ActiveSet", _local_minimum, "constant")


def constrained_minimum(
    cost: Callable[[Array], Array], x: Array, constraints: Sequence[Constraint], failure: str | None
) -> Array:
    """The real vector `x`, with its derivatives."""
    parts = lambda x: [array(each.value_at(x)).reshape(-1) for each in constraints]
    values = lambda x: np.concatenate(parts(x))
    with paused(differentiators()):
        found = stop_gradient(parts(x))
    low, high = (
        np.concatenate([array(each[i]) + np.zeros(y.shape) for each, y in zip(constraints, found)])
        for i in (1, 2)
    )
    if x.size + low.size > _MOST_ROWS:
        raise NoGradientError(
            f"minimize is not differentiated with over {_MOST_ROWS} variables and constraints.",
            "give ad.implicit_root the conditions on the solution and its multipliers.",
        )
    with paused(differentiators()):
        # In units in which the step, the multipliers and each row are all as large as `x`.
        size, slope = 1 + np.max(np.abs(x)), stop_gradient(grad(cost)(x))
        scale = np.max(np.abs(slope)) / size + np.max(np.abs(stop_gradient(hessian(cost)(x))))
        normals = stop_gradient(jacobian(values)(x))
        norms = np.max(np.abs(normals), axis=1)
        scale, norms = np.where(scale == 0, 1, scale), np.where(norms == 0, 1, norms)
        lagrangian = lambda x, weights: cost(x) / scale + weights @ (values(x) / norms)
        gaps = [(stop_gradient(end) - np.concatenate(found)) / norms / size for end in (low, high)]
        slope, normals = slope / scale / size, normals / norms[:, None]
        weights, _ = _active_set(slope, np.eye(x.size), normals, *gaps)
        curvature = stop_gradient(hessian(lagrangian)(x, size * weights))
        weights, sides = _active_set(slope, curvature, normals, *gaps)
    bound = np.where(sides < 0, low, np.where(sides > 0, high, 0))

    def error_at(both: Array) -> Array:
        point, weights = both[: x.size], both[x.size :]
        held = np.where(sides == 0, weights, (values(point) - bound) / norms)
        return np.concatenate([grad(lagrangian)(point, weights), held])

    equations = Equations(error_at, "The result of minimize", "the Lagrangian's gradient", CONVERGE)
    return followed_root(equations, np.concatenate([x, size * weights]), failure)[: x.size]
