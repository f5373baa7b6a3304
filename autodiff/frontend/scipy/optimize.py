"""`scipy.optimize`: its solvers run on constants. `ad.implicit_root` differentiates a solution."""

import scipy.optimize

from ..dispatch.functions import call_as_constant, constant
from ..standins import intercept, original
from .calls import refuses

OPTIMIZE = "scipy.optimize"
_REASON = "its search has no derivative"

refuses(
    OPTIMIZE,
    "brentq brenth bisect ridder toms748 root_scalar fsolve root",
    _REASON,
    "write ad.implicit_root(residual, solve)(parameters), where solve makes this call.",
    calls_back=True,
)
refuses(
    OPTIMIZE,
    "minimize minimize_scalar least_squares leastsq curve_fit nnls fmin fminbound golden brent",
    _REASON,
    "write ad.implicit_root(ad.grad(objective), solve)(parameters), where solve makes this call.",
    calls_back=True,
)
constant(original(scipy.optimize.linear_sum_assignment))
intercept(
    OPTIMIZE,
    "linear_sum_assignment",
    lambda assign, /, *args, **kwargs: call_as_constant(assign, args, kwargs),
)
