"""Minima and fits against closed forms."""

import numpy as np
import pytest
from derivatives import differences
from solving import assert_first_order, assert_second_order

import autodiff as ad

optimize = pytest.importorskip("scipy.optimize")

T = np.linspace(0, 1, 6)
Y = np.array([0.1, 0.5, 0.4, 1.0, 1.1, 1.7])


def bowl(x, p):
    return (x[0] - p[0] ** 2) ** 2 + (x[1] - p[1] * x[0]) ** 2 + p[1] ** 2


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "Nelder-Mead", "Powell", "SLSQP"])
def test_place_and_value(method):
    def f(p):
        result = optimize.minimize(bowl, [0, 0], (p,), method, tol=1e-9)
        return result.x[1] + result.fun

    assert_first_order(f, lambda p: p[1] * p[0] ** 2 + p[1] ** 2, [1.2, 0.7], 1e-4)


def test_second_order_from_a_warm_start():
    f = lambda p: optimize.minimize(ad.value_and_grad(bowl), [1, 2], (p,), jac=True, tol=1e-10).x[1]
    assert_second_order(f, lambda p: p[1] * p[0] ** 2, [1, 2])


@pytest.mark.parametrize("method", ["L-BFGS-B", "TNC", "trust-constr"])
@pytest.mark.filterwarnings("ignore:delta_grad")
def test_a_bound_that_holds_and_moves(method):
    def f(p):
        bounds = [(None, p[2]), (-9, 9)]
        return optimize.minimize(bowl, [0, 0], (p,), method, bounds=bounds, tol=1e-10).x[1]

    np.testing.assert_allclose(ad.grad(f)(np.array([1.2, 0.7, 1])), [0, 1, 0.7], atol=1e-3)


def test_bounds_object():
    f = lambda p: optimize.minimize(bowl, [0, 0], (p,), bounds=optimize.Bounds(-9, p[2])).x[1]
    assert_first_order(f, lambda p: p[1] * p[2], [1.2, 0.7, 1], 1e-4)
    assert_second_order(f, lambda p: p[1] * p[2], [1.2, 0.7, 1], 1e-4)


@pytest.mark.parametrize(
    ("f", "exact"),
    [
        (
            lambda p: optimize.minimize_scalar(lambda x: np.exp(x) - p[0] * x).x,
            lambda p: np.log(p[0]),
        ),
        (
            lambda p: optimize.minimize_scalar(lambda x: (x - 9) ** 2, bounds=(0, p[0])).x,
            lambda p: p[0],
        ),
        (lambda p: optimize.fminbound(lambda x: x + p[0] / x, 0.1, 9), lambda p: np.sqrt(p[0])),
        (lambda p: optimize.fmin(lambda x: (x[0] - p[0]) ** 2, 1, disp=False)[0], lambda p: p[0]),
        (
            lambda p: optimize.brent(lambda x: x * x - p[0] * x, full_output=True)[1],
            lambda p: -(p[0] ** 2) / 4,
        ),
    ],
)
def test_one_variable(f, exact):
    assert_first_order(f, exact, [2], 1e-4)


def line(t, a, b):
    return a + b * t


def regression(y, sigma=1.0):
    design = np.stack([np.ones(6), T], axis=1) / np.reshape(sigma, (-1, 1))
    return np.linalg.solve(design.T @ design, design.T @ (y / sigma))[1]


@pytest.mark.parametrize(
    "f",
    [
        lambda y: optimize.least_squares(lambda c: line(T, *c) - y, [0, 0]).x[1],
        lambda y: optimize.least_squares(
            lambda c, y: line(T, *c) - y, [0, 0], kwargs={"y": y}, bounds=(-9, 9)
        ).x[1],
        lambda y: optimize.leastsq(lambda c: line(T, *c) - y, [0, 0])[0][1],
        lambda y: optimize.curve_fit(line, T, y)[0][1],
    ],
)
def test_a_fit_by_its_data(f):
    assert_first_order(f, regression, Y)


def test_a_fit_to_columns_of_a_table():
    series = pytest.importorskip("pandas").Series
    f = lambda y, c: optimize.curve_fit(
        lambda t, a, b: line(t * c, a, b), series(T), series(Y) * y
    )[0][1]
    assert ad.grad(f, (0, 1))(1.0, 1.0) == pytest.approx([regression(Y), -regression(Y)])


def test_a_fit_by_its_weights_to_second_order():
    f = lambda s: optimize.curve_fit(line, T, Y, sigma=s[0] + s[1] * T)[0][1]
    assert_second_order(f, lambda s: regression(Y, s[0] + s[1] * T), [1, 2], 1e-5)
    whole = lambda s: optimize.curve_fit(line, T, Y, sigma=np.diag(s[0] + s[1] * T) ** 2)[0][1]
    assert_first_order(whole, lambda s: regression(Y, s[0] + s[1] * T), [1, 2], 1e-5)


@pytest.mark.parametrize("loss", ["linear", "soft_l1", "huber", "cauchy", "arctan"])
def test_robust_losses(loss):
    def f(p):
        errors, tight = (
            lambda c: c[0] * np.exp(c[1] * T) - Y ** p[0],
            dict.fromkeys(["xtol", "ftol", "gtol"], 1e-15),
        )
        result = optimize.least_squares(errors, [0.3, 2], "cs", loss=loss, f_scale=p[1], **tight)
        return result.x[1] + result.cost + result.fun[2]

    p = np.array([1.1, 0.13])
    np.testing.assert_allclose(ad.grad(f)(p), differences(f, p, 1e-4), 1e-4, 1e-5)


@pytest.mark.filterwarnings("ignore:Covariance")
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (
            lambda a: optimize.minimize(
                lambda x: optimize.rosen(x / a), [0, 0], options={"maxiter": 3}
            ).x[0],
            "not a root",
        ),
        (lambda a: optimize.minimize(lambda x: (x[0] * x[1] - a) ** 2, [1, 3]).x[0], "singular"),
        (lambda a: optimize.curve_fit(lambda t, b, c: (b + 3 * c) * t, T, a * Y)[0][0], "singular"),
        (
            lambda a: optimize.minimize_scalar(lambda x: abs(x) + 500 * (x - a / 4000) ** 2).x,
            "kink",
        ),
        (lambda a: optimize.curve_fit(line, T, a * Y)[1][0, 0], "pcov"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(ad.AutodiffError, match=message) as refusal:
        ad.grad(f)(2.0)
    assert __file__ in refusal.value.line
