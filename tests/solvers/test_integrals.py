"""Integrals against closed forms."""

import math

import numpy as np
import pytest
from solving import assert_first_order, assert_second_order, recordings

import autodiff as ad

integrate = pytest.importorskip("scipy.integrate")

CASES = {
    "limits": (
        lambda p: integrate.quad(lambda t, a: np.exp(a * t), p[1], p[2], args=p[0])[0],
        lambda p: (np.exp(p[0] * p[2]) - np.exp(p[0] * p[1])) / p[0],
    ),
    "infinite": (
        lambda p: integrate.quad(lambda t: np.exp(-p[0] * t), p[1], np.inf)[0],
        lambda p: np.exp(-p[0] * p[1]) / p[0],
    ),
    "singular": (lambda p: integrate.quad(lambda t: t ** -p[1], 0, 1)[0], lambda p: 1 / (1 - p[1])),
    "constant": (lambda p: integrate.quad(lambda t: p[0], 0, 3)[0], lambda p: 3 * p[0]),
    "narrow branch": (
        lambda p: integrate.quad(lambda t: p[0] ** 2 if t > 0.99 else 1.0, 0, 1, epsabs=1e-11)[0],
        lambda p: 0.99 + 0.01 * p[0] ** 2,
    ),
    "weight": (
        lambda p: integrate.quad(lambda t: np.exp(-p[0] * t), 0, np.inf, weight="cos", wvar=2)[0],
        lambda p: p[0] / (p[0] ** 2 + 4),
    ),
    "complex": (
        lambda p: (
            integrate.quad(lambda t: np.exp(1j * p[0] * t), 0, p[1], complex_func=True)[0].imag
        ),
        lambda p: (1 - np.cos(p[0] * p[1])) / p[0],
    ),
    "vector": (
        lambda p: np.prod(integrate.quad_vec(lambda t: t ** p[:2] * t, 0, p[2])[0]),
        lambda p: np.prod(p[2] ** (p[:2] + 2) / (p[:2] + 2)),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_first_order(name):
    assert recordings(assert_first_order(*CASES[name], [1.3, 0.4, 2])) == 1


@pytest.mark.parametrize("name", ["limits", "infinite", "complex"])
def test_second_order(name):
    assert_second_order(*CASES[name], [1.3, 0.4, 2])


def test_double_integral():
    f = lambda p: integrate.dblquad(
        lambda y, x, a: a * a * x * y, 0, p[0], 0, lambda x: p[1] * x, (p[2],)
    )[0]
    exact = lambda p: p[2] ** 2 * p[1] ** 2 * p[0] ** 4 / 8
    assert_first_order(f, exact, [1.3, 0.4, 2])
    p = np.array([1.3, 0.4, 2])
    np.testing.assert_allclose(ad.hvp(f, p, p), ad.hvp(exact, p, p))


def test_nquad():
    ranges = lambda a: [lambda y, a: (0, a * y), (0, a)]
    f = lambda a: integrate.nquad(lambda x, y, a: a * x, ranges(a), (a,))[0]
    assert ad.grad(f)(1.5) == pytest.approx(1.5**5)


def test_error_is_controlled_where_the_integrand_vanishes():
    f = lambda a: integrate.quad(lambda t: a * np.sin(40 * t), 0, 3)[0]
    assert ad.grad(f)(0.0) == pytest.approx((1 - np.cos(120)) / 40)


def test_many_parameters():
    f = lambda c: integrate.quad(lambda t: np.sum(c**2 * t ** np.arange(50)), 0, 1)[0]
    np.testing.assert_allclose(ad.grad(f)(np.ones(50)), 2 / np.arange(1, 51))


def test_plain_code_on_the_variable():
    f = lambda p: integrate.quad(lambda t: p[0] * math.cos(t), 0, p[1])[0]
    np.testing.assert_allclose(ad.grad(f)(np.array([2.0, 1])), [np.sin(1), 2 * np.cos(1)])


def test_a_kink_that_moves_has_a_first_derivative_only():
    f = lambda a: integrate.quad(lambda t: t - a if t > a else 0.0, 0, 1)[0]
    assert ad.grad(f)(0.3) == pytest.approx(-0.7)
    with pytest.raises(ad.AutodiffError, match="jumps"):
        ad.hessian(f)(0.3)


@pytest.mark.filterwarnings("ignore:The maximum number")
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: integrate.quad(lambda t: 1.0 if t < a else 0.0, 0, 3)[0], "jumps"),
        (lambda a: integrate.quad(lambda t: np.where(t < a, t, 0), 0, 3)[0], "jumps"),
        (lambda a: integrate.quad(lambda t: np.floor(a * t), 0, 1.2)[0], "jumps"),
        (lambda a: integrate.quad(lambda t: t % a, 0, 3)[0], "jumps"),
        (lambda a: integrate.quad(lambda t: math.sin(t) < a / 4, 0, 1)[0], "jumps"),
        (lambda a: integrate.quad(lambda t: np.sqrt(t + a - 2) / t, 0, 3)[0], "converge"),
        (lambda a: integrate.quad(lambda t: np.log(abs(t - a)), 0, 3, points=[a])[0], "converge"),
        (lambda a: integrate.quad(np.exp, 0, 3, weight="cos", wvar=a)[0], "wvar"),
        (
            lambda a: integrate.dblquad(lambda y, x: 1.0 * (x + y < a), 0, 3, 0, 3, epsabs=1)[0],
            "jumps",
        ),
    ],
)
def test_refusals(f, message):
    with pytest.raises(ad.AutodiffError, match=message) as refusal:
        ad.grad(f)(2.0)
    assert __file__ in refusal.value.line
