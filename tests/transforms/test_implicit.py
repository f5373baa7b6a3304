import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize

import autodiff as ad

cube_root = ad.implicit_root(
    lambda x, a: x**3 - a, lambda a: optimize.brentq(lambda x: x**3 - a, 0, 10, xtol=1e-14)
)


def forward(f):
    return lambda x: ad.jvp(f, (x,), (1.0,))[1]


@pytest.mark.parametrize("outer", [ad.grad, forward])
@pytest.mark.parametrize("inner", [ad.grad, forward])
def test_three_orders_in_both_modes(outer, inner):
    assert_allclose(cube_root(8.0), 2)
    assert_allclose(inner(cube_root)(8.0), 1 / 12)
    assert_allclose(outer(inner(cube_root))(8.0), -2 / 9 / 32)
    assert_allclose(ad.grad(outer(inner(cube_root)))(8.0), 10 / 27 / 256)


def test_under_vmap_and_jit():
    a = np.array([1.0, 8.0, 27.0])
    want = a ** (-2 / 3) / 3
    assert_allclose(ad.vmap(ad.grad(cube_root))(a), want)
    assert_allclose(ad.grad(lambda a: np.sum(ad.vmap(cube_root)(a)))(a), want)
    compiled = ad.jit(ad.grad(ad.implicit_root(lambda x, a: x**3 - a, np.cbrt)), strict=True)
    assert_allclose([compiled(x) for x in a], want)


def test_a_system_whose_functions_close_over_a_traced_value():
    a = np.array([[3.0, 1.0], [-1.0, 2.0]])

    def solution(b):
        residual = lambda x: a @ x + x**3 - b
        return ad.implicit_root(residual, lambda: optimize.fsolve(residual, np.zeros(2)))()

    b = np.array([1.0, 2.0])
    assert_allclose(ad.jacobian(solution)(b), np.linalg.inv(a + np.diag(3 * solution(b) ** 2)))


def test_nested_and_complex_solution():
    root = ad.implicit_root(
        lambda x, p, *, shift: (x["z"] ** 2 - p["a"] * 1j, x["r"] - np.abs(x["z"]) - shift),
        lambda p, *, shift: {"z": np.sqrt(p["a"] * 1j), "r": np.sqrt(p["a"]) + shift},
    )
    found = ad.jacobian(lambda a: root({"a": a}, shift=a))(4.0)
    assert_allclose([found["z"], found["r"]], [np.sqrt(1j) / 4, 1.25])


@pytest.mark.parametrize(
    "residual, message",
    [
        (lambda x, a: x - 2 * a, "not a root"),
        (lambda x, a: (x - a) ** 2, "singular"),
        (lambda x, a: (x - a, x - a), "one equation per unknown"),
    ],
)
def test_refusals(residual, message):
    with pytest.raises(ad.AutodiffError, match=message):
        ad.grad(ad.implicit_root(residual, lambda a: a))(1.0)


def test_a_minimum():
    cost = lambda x, rate: np.sum((x - 1) ** 2 + rate * x**2)
    solve = lambda rate: optimize.minimize(cost, np.zeros(2), (rate,), jac=ad.grad(cost))
    with pytest.raises(ad.AutodiffError, match="OptimizeResult"):
        ad.implicit_root(ad.grad(cost), solve)(1.0)
    best = ad.implicit_root(ad.grad(cost), lambda rate: solve(rate).x)
    assert_allclose(ad.jacobian(best)(1.0), [-0.25, -0.25], rtol=1e-5)


@pytest.mark.parametrize("coupling", [0.2, 1 - 1e-6], ids=["by GMRES", "by sparse factors"])
def test_many_unknowns(coupling):
    def residual(x, b):
        padded = np.pad(x, 1)
        return 2 * x - coupling * (padded[2:] + padded[:-2]) - b**2

    n = 20_000 if coupling < 0.5 else 2000
    bands = np.outer([-coupling, 2, -coupling], np.ones(n))
    inverse = lambda b: linalg.solve_banded((1, 1), bands, b)
    f = lambda b: ad.implicit_root(residual, lambda b: inverse(b**2))(b)[n // 2]
    b, row = np.linspace(1, 2, n), inverse(np.eye(1, n, n // 2)[0])
    compiled = ad.jit(ad.grad(f), strict=True)
    for got in (ad.grad(f)(b), compiled(b), compiled(2 * b) / 2, ad.hvp(f, b, b)):
        assert_allclose(got, 2 * b * row, 1e-7, 1e-10)
