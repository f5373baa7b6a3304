"""Derivatives go into SciPy's solvers as they are, compiled or not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

optimize = pytest.importorskip("scipy.optimize")
integrate = pytest.importorskip("scipy.integrate")

START = np.array([-1.2, 1.0, 0.5])


@pytest.fixture(params=["eager", "compiled"])
def prepare(request):
    return (lambda f: f) if request.param == "eager" else (lambda f: ad.jit(f, strict=True))


def rosenbrock(x, steepness):
    return np.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "SLSQP", "TNC"])
def test_minimize_with_a_gradient(prepare, method):
    f = prepare(ad.value_and_grad(rosenbrock))
    result = optimize.minimize(f, START, args=(10.0,), jac=True, method=method, tol=1e-10)
    assert_allclose(result.x, 1, atol=1e-4)


@pytest.mark.parametrize("method", ["trust-exact", "Newton-CG"])
def test_minimize_with_a_hessian(prepare, method):
    jac, hess = prepare(ad.grad(rosenbrock)), prepare(ad.hessian(rosenbrock))
    assert_allclose(hess(START, 100), optimize.rosen_hess(START))
    result = optimize.minimize(rosenbrock, START, (10,), method, jac, hess, tol=1e-8)
    assert_allclose(result.x, 1, atol=1e-5)


def test_minimize_with_hessian_products(prepare):
    f = lambda x: rosenbrock(x, 10.0)
    hessp = prepare(lambda x, v: ad.jvp(ad.grad(f), (x,), (v,))[1])
    result = optimize.minimize(f, START, jac=prepare(ad.grad(f)), hessp=hessp, method="trust-ncg")
    assert_allclose(result.x, 1, atol=1e-3)


def test_minimize_with_a_constraint(prepare):
    f, circle = lambda x: x[0] + x[1], lambda x: np.sum(x**2) - 2
    constraint = {"type": "eq", "fun": circle, "jac": prepare(ad.jacobian(circle))}
    result = optimize.minimize(f, [-1, 0], jac=prepare(ad.grad(f)), constraints=constraint)
    assert_allclose(result.x, -1, atol=1e-4)


@pytest.mark.parametrize("method", ["trf", "lm"])
def test_least_squares(prepare, method):
    def residuals(p, t, *, seen):
        return p[0] * np.exp(-p[1] * t) + p[2] - seen

    t = np.linspace(0, 4, 30)
    data = {"args": (t,), "kwargs": {"seen": 2 * np.exp(-1.5 * t) + 0.25}}
    jac = prepare(ad.jacobian(residuals))
    result = optimize.least_squares(residuals, [1, 1, 0], jac, method=method, **data)
    assert_allclose(result.x, [2, 1.5, 0.25], rtol=1e-7)


@pytest.mark.parametrize("method", ["hybr", "lm"])
def test_root(prepare, method):
    def f(x):
        return np.array([x[0] ** 2 + x[1] ** 2 - 25, x[0] * x[1] - 12])

    result = optimize.root(f, [5.0, 1.0], jac=prepare(ad.jacobian(f)), method=method)
    assert_allclose(result.x, [4, 3])


def test_root_scalar_with_two_derivatives(prepare):
    f = lambda x: x**3 - 2
    first, second = prepare(ad.grad(f)), prepare(ad.grad(ad.grad(f)))
    result = optimize.root_scalar(f, x0=1.0, fprime=first, fprime2=second, method="halley")
    assert_allclose(result.root, 2 ** (1 / 3))


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_solve_ivp_on_a_stiff_system(prepare, method):
    def kaps(t, y, stiffness):
        """Its solution is (exp(-2 t), exp(-t))."""
        return np.array([-(stiffness + 2) * y[0] + stiffness * y[1] ** 2, y[0] - y[1] - y[1] ** 2])

    jac = prepare(ad.jacobian(kaps, argnums=1))
    result = integrate.solve_ivp(
        kaps, (0, 1), [1, 1], method, jac=jac, args=(1e5,), rtol=1e-7, atol=1e-9
    )
    assert result.njev > 0
    assert_allclose(result.y[:, -1], np.exp([-2, -1]), rtol=1e-5)
