"""Minima and fits: the gradient vanishes there, except where a bound holds a variable."""

import functools
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature, signature
from typing import Any

import numpy as np
from scipy import optimize

from gradients.arrays import Array

from ..core.errors import NoGradientError
from ..core.values import as_array
from ..frontend.dispatch.operands import array
from ..transforms.callbacks.surroundings import differentiators, paused
from ..transforms.implicit import followed_root
from ..transforms.inverses import MOST_DENSE, Equations
from ..transforms.jacobians import hessian
from ..transforms.reverse import grad, stop_gradient
from .calls import Arguments, Bound, Routine, bind_callbacks, extra_arguments, solved, solves
from .constraints import Constraint, constrained_minimum, constraint_of, described, for_scipy
from .results import by_product, with_derivative_of
from .roots import CONVERGE, OPTIMIZE, failure_of

Objective = Callable[[Array], Any]
Box = tuple[Array, Array]

_UNBOUNDED = ("bfgs", "cg", "newton-cg", "dogleg", "trust-ncg", "trust-exact", "trust-krylov")
_CONSTRAINED = ("slsqp", "cobyla", "cobyqa", "trust-constr")
_ESTIMATES = {
    *("jac", "grad", "hess", "hess_inv", "direc", "final_simplex", "allvecs"),
    *("lagrangian_grad", "v", "constr", "multipliers"),
}
_LOSSES: dict[str, Callable[[Array], Array]] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * (np.sqrt(1 + z) - 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1)) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}


def _held_by(box: Box, cost: Objective, x: Array) -> Box:
    """Where each bound holds `x`: its own Newton step would cross it. Some solvers stay inside."""
    with paused(differentiators()):
        low, high = stop_gradient(box)
        slope = stop_gradient(grad(cost)(x))
        if x.size <= MOST_DENSE:
            curvature = np.maximum(np.diagonal(stop_gradient(hessian(cost)(x))), 0)
        else:
            curvature = 1e6 * np.max(np.abs(slope)) / (1 + np.abs(x))
        with np.errstate(invalid="ignore"):
            return (slope > curvature * (x - low)) | (low == high), -slope > curvature * (high - x)


def _minimum(
    routine: Routine,
    objective: Objective,
    found: Any,
    box: Box | None,
    failure: str | None,
    constraints: Sequence[Constraint] = (),
) -> Array:
    found = as_array(found)
    shaped = lambda x: x.reshape(found.shape) if found.shape else x[0]
    cost = lambda x: np.sum(array(objective(shaped(x))))
    x, error_at = np.reshape(found, -1).astype(float), grad(cost)
    if constraints:
        bounds = [] if box is None else [Constraint(lambda x: x, *box)]
        return shaped(constrained_minimum(cost, x, [*constraints, *bounds], failure))
    if box is not None:
        (low, high), (is_low, is_high) = box, _held_by(box, cost, x)
        bound, slope = np.where(is_low, low, np.where(is_high, high, 0)), error_at
        error_at = lambda x: np.where(is_low | is_high, x - bound, slope(x))
    solution = f"The result of {routine.__name__}"
    return shaped(
        followed_root(Equations(error_at, solution, "the cost's gradient", CONVERGE), x, failure)
    )


def _box(low: Any, high: Any) -> Box | None:
    low, high = array(low).astype(float), array(high).astype(float)
    is_free = all(type(x) is np.ndarray and np.isinf(x).all() for x in (low, high))
    return None if is_free else (low, high)


def _box_of_pairs(pairs: Any) -> Box | None:
    low = [-np.inf if x is None else array(x).reshape(()) for x, _ in pairs]
    return _box(low, [np.inf if x is None else array(x).reshape(()) for _, x in pairs])


def _with_plain_bounds(routine: Routine, given: Arguments) -> Any:
    """A `Bounds` object is taken apart, so that its arrays are inputs like any other."""
    bounds = given.get("bounds")
    if not isinstance(bounds, optimize.Bounds):
        return solved(routine, given)
    run = lambda bounds, **others: routine(bounds=optimize.Bounds(*bounds), **others)
    return solved(run, given | {"bounds": (bounds.lb, bounds.ub, bounds.keep_feasible)})


def _finish(
    routine: Routine,
    result: Any,
    objective: Objective,
    box: Box | None,
    constraints: Sequence[Constraint] = (),
) -> Any:
    if not differentiators():
        return result
    result.x = _minimum(routine, objective, result.x, box, failure_of(result), constraints)
    result.fun = with_derivative_of(array(objective(result.x)), result.fun)
    for name in result.keys() & _ESTIMATES:
        part = result[name]
        marked = functools.partial(
            by_product, solution=result.x, routine=routine.__name__, name=name
        )
        result[name] = (
            type(part)(map(marked, part)) if type(part) in (list, tuple) else marked(part)
        )
    return result


@solves(OPTIMIZE, "minimize")
def _minimize(routine: Routine, given: Arguments) -> Any:
    f = bind_callbacks(given, "fun", "jac hess hessp", extra_arguments(given))
    bounds, box = given.get("bounds"), None
    if isinstance(bounds, optimize.Bounds):
        box = _box(bounds.lb, bounds.ub)
    elif bounds is not None:
        given["bounds"] = list(bounds)
        box = _box_of_pairs(given["bounds"])
    objective = (lambda x: f(x)[0]) if given.get("jac") is True else f
    listed = given.pop("constraints", None) or []
    is_one = isinstance(listed, dict | optimize.LinearConstraint | optimize.NonlinearConstraint)
    fields = list(map(described, [listed] if is_one else listed))
    run = lambda fields, **others: routine(constraints=list(map(for_scipy, fields)), **others)
    result = _with_plain_bounds(run, given | {"fields": fields})
    method = given.get("method")
    is_heeded = not isinstance(method, str) or method.lower() in _CONSTRAINED
    constraints = list(map(constraint_of, fields)) if is_heeded else []
    box = None if str(method).lower() in _UNBOUNDED else box
    return _finish(routine, result, objective, box, constraints)


@solves(OPTIMIZE, "minimize_scalar")
def _minimize_scalar(routine: Routine, given: Arguments) -> Any:
    f = bind_callbacks(given, "fun", "", extra_arguments(given))
    box = None if given.get("bounds") is None else _box(*given["bounds"])
    return _finish(routine, solved(routine, given), f, box)


@solves(OPTIMIZE, "fmin fmin_powell fmin_bfgs fmin_cg brent golden fminbound")
def _older_minimiser(routine: Routine, given: Arguments) -> Any:
    name = "func" if "func" in given else "f"
    f = bind_callbacks(given, name, "fprime", extra_arguments(given))
    result = solved(routine, given)
    if not differentiators():
        return result
    box = _box(given["x1"], given["x2"]) if "x1" in given else None
    x, *rest = result if isinstance(result, tuple) else (result,)
    x = _minimum(routine, f, x, box, None)
    rest = [by_product(y, x, routine.__name__, "full output") for y in rest]
    if given.get("full_output"):
        rest[0] = with_derivative_of(array(f(x)), result[1])
    return (x, *rest) if rest else x


def _fit_cost(residuals: Objective, given: Arguments) -> Objective:
    loss, scale = given.get("loss", "linear"), given.get("f_scale", 1.0)
    rho = _LOSSES[loss] if isinstance(loss, str) else lambda z: loss(z)[0]
    return lambda x: scale**2 / 2 * np.sum(rho(np.reshape(array(residuals(x)) / scale, -1) ** 2))


def _fit_box(given: Arguments) -> Box | None:
    bounds = given.get("bounds", (-np.inf, np.inf))
    return _box(bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else _box(*bounds)


@solves(OPTIMIZE, "least_squares")
def _least_squares(routine: Routine, given: Arguments) -> Any:
    f = bind_callbacks(given, "fun", "jac", given.pop("args", ()), given.pop("kwargs", None))
    if callable(given.get("loss")):
        given["loss"] = Bound(given["loss"])
    result = _with_plain_bounds(routine, given)
    if not differentiators():
        return result
    cost = _fit_cost(f, given)
    result.x = _minimum(routine, cost, result.x, _fit_box(given), failure_of(result))
    result.fun = with_derivative_of(array(f(result.x)), result.fun)
    result.cost = with_derivative_of(_fit_cost(lambda r: r, given)(result.fun), result.cost)
    for name in ("jac", "grad"):
        result[name] = by_product(result[name], result.x, "least_squares", name)
    return result


def _fit_report(routine: Routine, report: dict[str, Any], residuals: Objective, x: Array) -> None:
    report["fvec"] = with_derivative_of(array(residuals(x)), report["fvec"])
    for name in report.keys() & {"fjac", "qtf"}:
        report[name] = by_product(report[name], x, routine.__name__, name)


@solves(OPTIMIZE, "leastsq")
def _leastsq(routine: Routine, given: Arguments) -> Any:
    f = bind_callbacks(given, "func", "Dfun", extra_arguments(given))
    x, *rest, status = solved(routine, given)
    if differentiators():
        failure = None if 1 <= status <= 4 else "SciPy says that it has found no solution."
        x = _minimum(routine, _fit_cost(f, {}), x, None, failure)
        if rest:
            rest[0] = by_product(rest[0], x, "leastsq", "cov_x")
            _fit_report(routine, rest[1], f, x)
    return x, *rest, int(status)


def _weighted_errors(model: Bound, given: Arguments) -> Objective:
    xdata, ydata, sigma = given["xdata"], array(given["ydata"]), given.get("sigma")
    if isinstance(xdata, list | tuple | np.ndarray):
        xdata = array(xdata).astype(float)
    errors = lambda p: array(model(xdata, *p)) - ydata
    if sigma is None:
        return errors
    sigma = array(sigma)
    if sigma.size == 1 or sigma.shape == (ydata.size,):
        return lambda p: errors(p) / sigma.reshape(-1)
    factor = np.linalg.cholesky(sigma)
    return lambda p: np.linalg.solve(factor, errors(p))


@solves(OPTIMIZE, "curve_fit")
def _curve_fit(routine: Routine, given: Arguments) -> Any:
    if given.get("nan_policy") == "omit" and differentiators():
        raise NoGradientError(
            'curve_fit is not differentiated with nan_policy="omit".',
            "leave the missing points out of the data first.",
        )
    kinds = [p.kind for p in signature(given["f"]).parameters.values()]
    count = sum(kind <= kind.POSITIONAL_OR_KEYWORD for kind in kinds) - 1
    model = bind_callbacks(given, "f", "jac", ())
    if callable(given.get("loss")):
        given["loss"] = Bound(given["loss"])

    def run(f: Routine, **others: Any) -> Any:
        """SciPy counts the parameters in the model's signature."""
        names = ["x", *(f"p{i}" for i in range(count))]
        counted: Any = lambda *args: f(*args)
        counted.__signature__ = Signature([Parameter(n, Parameter.POSITIONAL_ONLY) for n in names])
        return routine(counted, **others)

    x, covariance, *rest = _with_plain_bounds(run, given)
    if differentiators():
        errors = _weighted_errors(model, given)
        x = _minimum(routine, _fit_cost(errors, given), x, _fit_box(given), None)
        if rest:
            _fit_report(routine, rest[0], errors, x)
    return x, by_product(covariance, x, "curve_fit", "pcov"), *rest
