"""What has no derivative raises with the user's line, and runs as ever on constants."""

import subprocess
import sys

import numpy as np
import pytest

import autodiff as ad

pytest.importorskip("scipy")

from scipy import differentiate, integrate, optimize, stats  # noqa: E402
from scipy.optimize import elementwise  # noqa: E402


class Bowl:
    def __init__(self, centre):
        self.centre = centre

    def __call__(self, x):
        return np.sum((x - self.centre) ** 2)


def stepped(name, a):
    solver = integrate.ode(lambda t, y: np.array([-a * y[0]])).set_integrator(name)
    return solver.set_initial_value([1.0]).integrate(1)[0]


def by_class(a):
    solver = integrate.RK45(lambda t, y: [-a if t > 1e-3 else 0.0], 0, [1.0], 1, first_step=1e-4)
    while solver.status == "running":
        solver.step()
    return solver.y[0]


CALLS = {
    "differential_evolution": lambda a: optimize.differential_evolution(
        Bowl(a), [(0, 3)], seed=0, maxiter=2
    ).x[0],
    "brute": lambda a: optimize.brute(Bowl(a).__call__, [(0, 3)], finish=None),
    "direct": lambda a: optimize.direct(lambda x: 1.0 * (x[0] < a), [(0, 3)], maxfun=20).x[0],
    "fmin_l_bfgs_b": lambda a: optimize.fmin_l_bfgs_b(Bowl(a), [0.0], approx_grad=True)[0][0],
    "nnls": lambda a: optimize.nnls(np.eye(2), a * np.ones(2))[0][0],
    "linprog": lambda a: optimize.linprog([1.0], bounds=[(a, 9)]).x[0],
    "find_root": lambda a: elementwise.find_root(lambda x, a: x - a, (0.0, 5.0), args=(a,)).x,
    "derivative": lambda a: differentiate.derivative(lambda x: a * np.sin(x), 1.0).df,
    "tanhsinh": lambda a: integrate.tanhsinh(lambda x: a * x, 0, 1).integral,
    "solve_bvp": lambda a: integrate.solve_bvp(
        lambda x, y: y, lambda left, right: left - a, [0, 1], np.ones((1, 2))
    ).y[0, -1],
    "fit": lambda a: stats.t.fit(a * np.arange(1.0, 6), fdf=3, floc=0)[2],
    "vode": lambda a: stepped("vode", a),
    "dopri5": lambda a: stepped("dopri5", a),
    "step": by_class,
}


@pytest.mark.parametrize("name", CALLS)
def test_refused_unless_constant(name):
    call = CALLS[name]
    with pytest.raises(ad.AutodiffError, match="cannot be differentiated") as refusal:
        ad.grad(call)(2.0)
    assert __file__ in refusal.value.line
    assert ad.grad(lambda a: a * call(ad.stop_gradient(a)))(2.0) == call(2.0)


def test_the_advice_for_a_search():
    def f(a):
        start = optimize.brute(lambda x: (x[0] - ad.stop_gradient(a)) ** 2, [(0, 3)])
        return optimize.minimize(Bowl(a), start).x[0]

    assert ad.grad(f)(2.0) == pytest.approx(1)


def test_compiled_steppers_survive():
    program = """
import gc, numpy as np, autodiff as ad
from scipy import integrate, odr
lsoda = lambda f: integrate.ode(f).set_integrator("lsoda")
for _ in range(20):
    solved = lambda a: integrate.solve_ivp(lambda t, y: -y, (0, 1), a, "LSODA").y[0, -1]
    assert abs(ad.grad(solved)(np.ones(1)) - np.exp(-1)) < 1e-2
    for f in (
        lambda a: odr.ODR(odr.Data([1, 2], [1, 2]), odr.Model(lambda b, x: a * b * x), [1]).run(),
        lambda a: integrate.LSODA(lambda t, y: -y, 0, a, 1).step(),
        lambda a: integrate.ode(lambda t, y: -y).set_initial_value(a).integrate(1),
        lambda a: lsoda(lambda t, y: a).set_initial_value(1).integrate(1),
    ):
        try:
            ad.grad(f)(np.ones(1))
        except ad.AutodiffError as error:
            assert "cannot be differentiated" in error.problem
        else:
            raise AssertionError
gc.collect()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
