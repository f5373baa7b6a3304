"""`scipy.optimize`: an assignment is constant. The solvers are in `autodiff.solvers`."""

import scipy.optimize

from ..dispatch.functions import call_as_constant, constant
from ..standins import intercept, original

OPTIMIZE = "scipy.optimize"

constant(original(scipy.optimize.linear_sum_assignment))
intercept(
    OPTIMIZE,
    "linear_sum_assignment",
    lambda assign, /, *args, **kwargs: call_as_constant(assign, args, kwargs),
)
