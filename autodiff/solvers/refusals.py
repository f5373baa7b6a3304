"""SciPy's other routines that iterate to a tolerance, search or call back. They run on constants.

Tracing their Python would differentiate their steps and stopping tests, and not their answer.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..core.errors import AutodiffError, NoGradientError
from ..frontend.dispatch.functions import refuse
from ..frontend.standins import intercept, when_imported
from ..transforms.callbacks.surroundings import differentiators
from .calls import Routine
from .entrances import catch_everywhere
from .reaching import Lookout, Reached, signature_of

_SEARCHES, _ITERATES = "it searches", "it iterates to a tolerance"
_STEPS, _DIFFERENCES = "it takes adaptive steps", "it takes differences"
_CALLS_BACK = "it calls back from compiled code"

_POLISH = "search on constants, and start minimize from what that finds"
_MINIMIZE = "call minimize, which is differentiated with bounds and constraints"
_IMPLICIT = "give ad.implicit_root the equations that its result satisfies"
_IVP = "call solve_ivp or odeint"
_FIT = "call least_squares or curve_fit"
_GRAD = "use ad.grad, ad.jacobian or ad.hessian"

_REFUSED = [
    ("optimize", "basinhopping brute differential_evolution", _SEARCHES, _POLISH),
    ("optimize", "direct dual_annealing shgo", _SEARCHES, _POLISH),
    ("optimize", "fmin_cobyla fmin_l_bfgs_b fmin_ncg fmin_slsqp fmin_tnc", _ITERATES, _MINIMIZE),
    ("optimize", "bracket line_search", _SEARCHES, _MINIMIZE),
    ("optimize", "lsq_linear nnls", _ITERATES, "call least_squares with bounds"),
    ("optimize", "isotonic_regression linprog milp quadratic_assignment", _SEARCHES, _IMPLICIT),
    ("optimize", "approx_fprime check_grad", _DIFFERENCES, _GRAD),
    ("optimize.elementwise", "bracket_root find_root", _ITERATES, "call newton or brentq"),
    ("optimize.elementwise", "bracket_minimum find_minimum", _ITERATES, "call minimize_scalar"),
    ("differentiate", "derivative hessian jacobian", _DIFFERENCES, _GRAD),
    ("integrate", "cubature qmc_quad tanhsinh", _ITERATES, "call quad, quad_vec or nquad"),
    ("integrate", "nsum", _ITERATES, "add a fixed number of terms with np.sum"),
    ("integrate", "solve_bvp", _ITERATES, "shoot, with solve_ivp inside fsolve"),
    ("integrate", "RK23.__init__ RK45.__init__ DOP853.__init__ Radau.__init__", _STEPS, _IVP),
    ("integrate", "BDF.__init__ LSODA.__init__ OdeSolver.step", _STEPS, _IVP),
    ("integrate", "ode.set_initial_value ode.set_f_params ode.set_jac_params", _STEPS, _IVP),
    ("odr", "Data.__init__ RealData.__init__ ODR.__init__", _ITERATES, _FIT),
    ("cluster.vq", "kmeans kmeans2", _ITERATES, "average each cluster with NumPy afterwards"),
    ("stats", "boxcox_normmax fit ppcc_max yeojohnson_normmax", _SEARCHES, _MINIMIZE),
    ("stats", "rv_continuous.fit", _SEARCHES, "minimize the negative sum of logpdf"),
    ("interpolate", "AAA.__init__ make_smoothing_spline", _SEARCHES, _FIT),
    ("ndimage", "generic_filter generic_filter1d", _CALLS_BACK, "use sliding_window_view"),
    ("ndimage", "geometric_transform", _CALLS_BACK, "call map_coordinates"),
]


def _guarded(name: str, reason: str, fix: str, run: Callable[[Lookout], Any]) -> Any:
    lookout = Lookout(differentiators())
    try:
        return run(lookout)
    except Reached as stop:
        if stop.args[0] is not lookout:
            raise
    raise NoGradientError(
        f"{name} cannot be differentiated: {reason}.",
        f"{fix}. Pass ad.stop_gradient(x) where no derivative is wanted.",
    )


def refuses(module: str, names: str, reason: str, fix: str) -> None:
    """Refuse each call that reaches a differentiated value, in an argument or in a callback."""

    def replacement(name: str, routine: Routine, /, *args: Any, **kwargs: Any) -> Any:
        arguments = signature_of(routine).bind(*args, **kwargs)
        return _guarded(name, reason, fix, lambda lookout: lookout.call(routine, arguments))

    def register() -> None:
        members = vars(sys.modules[module])
        refuse(reason, *(members[name] for name in names.split() if name in members))

    when_imported(module, register)
    for name in names.split():
        shown = f"{module}.{name.removesuffix('.__init__')}"
        intercept(module, name, functools.partial(replacement, shown), when=lambda *_: True)
    catch_everywhere(module, names)


@contextmanager
def _replaced(holder: Any, **attributes: Any) -> Iterator[None]:
    before = {name: getattr(holder, name) for name in attributes}
    try:
        vars(holder).update(attributes)
        yield
    finally:
        vars(holder).update(before)


@contextmanager
def _past_errors(watched: Routine, harmless: Routine) -> Iterator[Routine]:
    """A callback for compiled code that may not survive a refusal in it.

    After one it gives `harmless` results, and the error is raised at the end of the block.
    """
    stops: list[BaseException] = []

    def callback(*args: Any) -> Any:
        try:
            return harmless(*args) if stops else watched(*args)
        except (Reached, AutodiffError) as stop:
            stops.append(stop)
            return harmless(*args)

    yield callback
    for stop in stops:
        raise stop


def _integrate(method: Routine, /, solver: Any, *args: Any, **kwargs: Any) -> Any:
    def run(lookout: Lookout) -> Any:
        with _past_errors(lookout.watched(solver.f), lambda t, y, *_: np.zeros_like(y)) as rate:
            more = solver.f_params  # f2py counts a callback's parameters
            with _replaced(solver, f=lambda t, y: rate(t, y, *more), f_params=()):
                return lookout.call(method, signature_of(method).bind(solver, *args, **kwargs))

    return _guarded("scipy.integrate.ode", _STEPS, _IVP, run)


def _regress(method: Routine, /, job: Any) -> Any:
    def run(lookout: Lookout) -> Any:
        model, watched = job.model, lookout.watched(job.model.fcn)
        with lookout.watching():
            first = watched(job.beta0, job.data.x, *(model.extra_args or ()))
            with _past_errors(watched, lambda *_: first) as fcn, _replaced(model, fcn=fcn):
                return method(job)

    return _guarded("scipy.odr.ODR", _ITERATES, _FIT, run)


def _refuse_iteration(helper: Routine, /, *args: Any, **kwargs: Any) -> Any:
    """Some of SciPy's functions go to this helper by a private way."""
    run = lambda lookout: lookout.call(helper, signature_of(helper).bind(*args, **kwargs))
    return _guarded("This call of SciPy's", _ITERATES, "call a listed solver, by its name", run)


intercept("scipy.integrate", "ode.integrate", _integrate, when=lambda *_: True)
intercept("scipy.odr", "ODR.run", _regress, when=lambda *_: True)
intercept("scipy.optimize._nonlin", "nonlin_solve", _refuse_iteration, when=lambda *_: True)
catch_everywhere("scipy.optimize._nonlin", "nonlin_solve")
intercept("scipy._lib._elementwise_iterative_method", "_initialize", _refuse_iteration)
for _module, *_rest in _REFUSED:
    refuses(f"scipy.{_module}", *_rest)
