"""The elementwise rules in saturation, near underflow, at kinks and at ties."""

import mpmath
import numpy as np
import pytest
from derivatives import assert_right, assert_right_or_nan, gradients, hessians

import autodiff as ad
from autodiff import nn

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NEAR_ONE = 1 - 2.0**-40
UNARY = {
    np.exp: (mpmath.exp, [0, -700, 700]),
    np.exp2: (lambda x: 2**x, [0, -1000]),
    np.expm1: (mpmath.expm1, [0, 1e-20, -40, -700]),
    np.log: (mpmath.log, [1e-150, 1, 1e150]),
    np.log2: (lambda x: mpmath.log(x, 2), [1e-150, 1e150]),
    np.log10: (mpmath.log10, [1e-150, 1e150]),
    np.log1p: (mpmath.log1p, [0, 1e-20, -NEAR_ONE, 1e150]),
    np.sqrt: (mpmath.sqrt, [1e-200, 1e200]),
    np.cbrt: (mpmath.cbrt, [1e-150, 1e150]),
    np.reciprocal: (lambda x: 1 / x, [1e-100, -1e100]),
    np.sin: (mpmath.sin, [0, 1e-20, np.pi / 2, 1e22]),
    np.cos: (mpmath.cos, [0, 1e-20, np.pi]),
    np.tan: (mpmath.tan, [0, 1e-20, np.pi / 2]),
    np.arcsin: (mpmath.asin, [0, 1e-20, NEAR_ONE, -NEAR_ONE]),
    np.arccos: (mpmath.acos, [0, 1e-20, NEAR_ONE, -NEAR_ONE]),
    np.arctan: (mpmath.atan, [0, 1e-20, 1e50]),
    np.sinh: (mpmath.sinh, [0, 1e-20, 700]),
    np.cosh: (mpmath.cosh, [0, 1e-20, -700]),
    np.tanh: (mpmath.tanh, [0, 1e-20, 25, -300]),
    np.arcsinh: (mpmath.asinh, [0, 1e-20, -1e100]),
    np.arccosh: (mpmath.acosh, [1 + 2.0**-40, 1e100]),
    np.arctanh: (mpmath.atanh, [0, 1e-20, NEAR_ONE]),
    np.sinc: (mpmath.sincpi, [0, 1e-20, 1e-4, 0.47, 0.48, 0.63, 0.64, 1, 1e6 + 0.25]),
    nn.sigmoid: (lambda x: 1 / (1 + mpmath.exp(-x)), [0, 1e-20, 40, -40, 700, -700]),
    nn.softplus: (lambda x: mpmath.log1p(mpmath.exp(x)), [0, 40, -40, 700, -700]),
}
BINARY = {
    np.divide: (lambda a, b: a / b, [(0, 3), (3e-100, 2e-100), (3e100, -2e100)]),
    np.power: (lambda a, b: a**b, [(1, 0), (2, 0), (1e-50, 2.5), (1e50, -2)]),
    np.hypot: (mpmath.hypot, [(0, 1), (1, 1e-9), (3e-200, 4e-200), (3e200, -4e200)]),
    np.arctan2: (mpmath.atan2, [(0, 1), (1, 0), (1, -2), (3e-100, 4e-100), (3e100, 4e100)]),
    np.logaddexp: (lambda a, b: mpmath.log(mpmath.exp(a) + mpmath.exp(b)), [(3, 3), (800, 300)]),
    np.logaddexp2: (lambda a, b: mpmath.log(2**a + 2**b, 2), [(3, 3), (-1100, -1500)]),
}


def exact(f, point, orders):
    with mpmath.workdps(900):
        step = mpmath.mpf(10) ** -260
        return float(mpmath.diff(f, [mpmath.mpf(x) for x in point], orders, h=step))


@pytest.mark.parametrize("f", UNARY, ids=lambda f: f.__name__)
def test_unary_rules_against_mpmath(f):
    reference, points = UNARY[f]
    total, x = lambda x: np.sum(f(x)), np.array(points, float)
    first, second = ([exact(reference, [p], [order]) for p in points] for order in (1, 2))
    assert_right(gradients(total, x), first, 1e-8, 1e-305)
    assert_right(hessians(total, x), np.diag(second), 1e-8, 1e-305)


@pytest.mark.parametrize("f", BINARY, ids=lambda f: f.__name__)
def test_binary_rules_against_mpmath(f):
    reference, points = BINARY[f]
    of_pair = lambda x: f(x[0], x[1])
    for point in points:
        d = lambda *orders, point=point: exact(reference, point, orders)
        x = np.array(point, float)
        assert_right(gradients(of_pair, x), [d(1, 0), d(0, 1)], atol=1e-305)
        assert_right(hessians(of_pair, x), [[d(2, 0), d(1, 1)], [d(1, 1), d(0, 2)]], atol=1e-305)


def test_sinc_at_high_orders():
    f = np.sinc
    for order in range(1, 6):
        f = ad.grad(f)
        for x in (0.0, 0.01, 0.8, 1.1, 3.3):
            assert f(x) == pytest.approx(
                float(mpmath.diff(mpmath.sincpi, x, order)), rel=1e-10, abs=1e-13
            )


@pytest.mark.parametrize("f", [np.tanh, nn.sigmoid, nn.softplus, np.exp, np.expm1])
def test_limits_at_minus_infinity(f):
    x = np.array([-np.inf, -1e300, -800.0])
    assert_right(gradients(lambda x: np.sum(f(x)), x), 0)
    assert_right(hessians(lambda x: np.sum(f(x)), x), 0)


@pytest.mark.parametrize(
    "invert", [lambda s: 1 / s, np.reciprocal, lambda s: s**-1, lambda s: s ** -np.ones(1, s.dtype)]
)
@pytest.mark.parametrize("x", [np.array([-400.0]), np.array([-60.0], np.float32)])
def test_log_of_a_tiny_quotient(invert, x):
    assert_right(gradients(lambda x: np.sum(np.log(invert(1 + np.exp(-x)))), x), 1, 1e-5)


def test_logistic_curvature_past_overflow():
    f = lambda x: np.sum(1 / (1 + np.exp(-x)))
    assert_right_or_nan(hessians(f, np.array([-800.0, -400.0, 0.0, 800.0])), 0)


def test_powers_of_zero():
    x = np.zeros(1)
    for exponent, first, second in [(0, 0, 0), (1, 1, 0), (2, 0, 2), (2.5, 0, 0), (3, 0, 0)]:
        for given in (exponent, np.array([exponent])):
            assert_right(gradients(lambda x, b=given: np.sum(x**b), x), first)
            assert_right(hessians(lambda x, b=given: np.sum(x**b), x), second)
    power = lambda p: p[0] ** p[1]
    assert_right(hessians(power, np.array([0.0, 2.0])), [[2, 0], [0, 0]])
    for got in hessians(power, np.array([0.0, 1.0])).values():  # 1 + log(0)
        assert not np.isfinite([got[0, 1], got[1, 0]]).any()


@pytest.mark.parametrize("f", [np.arcsin, np.arccos, np.arccosh, np.arctanh, np.log, np.sqrt])
@pytest.mark.parametrize("x", [1.5, -1.5])
def test_along_a_branch_cut(f, x):
    want = (f(x + 1e-6 + 0j) - f(x - 1e-6 + 0j)) / 2e-6
    assert ad.jvp(lambda x: f(x + 0j), (x,), (1.0,))[1] == pytest.approx(want)


def test_complex_tangent_saturates():
    assert ad.jvp(np.tan, (25j,), (1 + 0j,))[1] == pytest.approx(np.cosh(25) ** -2, abs=0)


@pytest.mark.parametrize(
    ("f", "want"),
    [
        (lambda x: np.maximum(x[0], x[1]), [0.5, 0.5]),
        (lambda x: np.fmin(x[0], x[1]), [0.5, 0.5]),
        (lambda x: np.fmax(x[0], x[1] * np.nan), [1, 0]),
        (lambda x: np.clip(x[0], x[1], 1), [1, 0]),
        (lambda x: np.clip(x[0], -1, x[1]), [1, 0]),
        (lambda x: np.sum(nn.relu(x)), [0, 0]),
        (lambda x: np.logaddexp(x[0] - np.inf, x[1] - np.inf), [0.5, 0.5]),
    ],
)
def test_ties(f, want):
    assert_right(gradients(f, np.zeros(2)), want)


DISCARDING = {
    "where": lambda x, y: np.where(x > 0, y, 0),
    "slice": lambda x, y: y[2:],
    "indices": lambda x, y: y[np.array([2])],
    "mask": lambda x, y: y[np.array([False, False, True])],
    "fmax": lambda x, y: np.fmax(y, 0),
    "max": lambda x, y: np.max(np.where(x < 0, -1, y)),
    "clip": lambda x, y: np.clip(np.where(x < 0, -1, y), 1, 9) - 2 / 3,
    "triu": lambda x, y: np.triu(y[None], 2),
    "nansum": lambda x, y: np.nansum(np.where(x == 0, np.nan, y)),
    "write": lambda x, y: _with_head_cleared(y),
}


def _with_head_cleared(y):
    y[:2] = 0
    return y


@pytest.mark.parametrize("how", DISCARDING)
def test_discarded_entries_contribute_zero(how):
    f = lambda x: np.sum(DISCARDING[how](x, np.log(x) + np.sqrt(x)))
    x = np.array([-1.0, 0.0, 4.0])
    assert_right(gradients(f, x), [0, 0, 0.5])
    assert_right(hessians(f, x), np.diag([0, 0, -1 / 16 - 1 / 32]))


def test_entries_discarded_after_a_product_are_right_or_nan():
    f = lambda x: (np.sqrt(x) @ np.ones(2))[1]
    x = np.array([[0.0, -1.0], [1.0, 4.0]])
    assert_right_or_nan(gradients(f, x), [[0, 0], [0.5, 0.25]])
    assert_right_or_nan(hessians(f, x), np.diag([0, 0, -1 / 4, -1 / 32]).reshape(2, 2, 2, 2))


@pytest.mark.filterwarnings("error")
def test_backward_pass_is_quiet_about_discarded_entries():
    assert ad.grad(lambda x: np.sqrt(x)[1])(np.array([0.0, 4.0])).tolist() == [0, 0.25]


@pytest.mark.parametrize("f", [np.log, np.log2, np.log10, np.log1p, np.arctanh])
def test_no_slope_outside_the_domain(f):
    x = np.array([-2.0, 0.5])
    for got in gradients(lambda x: np.sum(f(x)), x).values():
        assert np.isnan(got).tolist() == [True, False]
    assert np.isnan(ad.grad(f)(-2.0)) and np.isnan(ad.hessian(f)(-2.0))
    unused = lambda x: (f(x)[:, None] @ np.ones(1))[1]
    assert ad.grad(unused)(x)[0] == 0
