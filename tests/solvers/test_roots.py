"""Roots and fixed points against closed forms."""

import dataclasses
import functools

import numpy as np
import pytest
from solving import assert_first_order, assert_second_order, recordings

import autodiff as ad

optimize = pytest.importorskip("scipy.optimize")


def cubic(x, p):
    return p[0] * x**3 - p[1]


def cube_root(p):
    return np.cbrt(p[1] / p[0])


@dataclasses.dataclass
class Cubic:
    p: np.ndarray

    @functools.cached_property
    def ratio(self):
        return self.p[1] / self.p[0]

    def __call__(self, x):
        return x**3 - self.ratio


SOLVERS = {
    "brentq": lambda p: optimize.brentq(cubic, 0, 5, args=(p,)),
    "brenth": lambda p: optimize.brenth(Cubic(p), 0, p[1] + 5),
    "bisect": lambda p: optimize.bisect(Cubic(p).__call__, 0, 5, full_output=True)[1].root,
    "ridder": lambda p: optimize.ridder(functools.partial(cubic, p=p), 0, 5),
    "toms748": lambda p: optimize.toms748(lambda x: cubic(x, p), 0, 5),
    "secant": lambda p: optimize.newton(cubic, p[0], args=(p,)),
    "newton": lambda p: optimize.newton(cubic, 1, lambda x, p: 3 * p[0] * x * x, args=(p,)),
    "newton on arrays": lambda p: optimize.newton(cubic, np.ones(2), args=(p,), tol=1e-13)[1],
    "root_scalar": lambda p: optimize.root_scalar(cubic, (p,), bracket=[0, 5]).root,
    "with its slope": lambda p: (
        optimize.root_scalar(lambda x: (cubic(x, p), 3 * p[0] * x * x), fprime=True, x0=1.0).root
    ),
    "fsolve": lambda p: optimize.fsolve(cubic, 1, args=p)[0],
    "fsolve in full": lambda p: optimize.fsolve(cubic, [1, 1], p, full_output=True)[0][1],
    "root": lambda p: optimize.root(lambda x: [cubic(x[0], p), x[1] - x[0]], [1, 1]).x[1],
    "root by lm": lambda p: optimize.root(cubic, [1], (p,), "lm").x[0],
    "fixed_point": lambda p: optimize.fixed_point(lambda x: np.sqrt(p[1] / p[0] / x), 1.0)[()],
    "broyden1": lambda p: optimize.broyden1(lambda x: cubic(x, p), [1.0], f_tol=1e-12)[0],
}


@pytest.mark.parametrize("name", SOLVERS)
def test_first_order(name):
    assert recordings(assert_first_order(SOLVERS[name], cube_root, [2, 3])) == 1


@pytest.mark.parametrize("name", ["brentq", "newton", "newton on arrays", "root"])
def test_second_order(name):
    assert_second_order(SOLVERS[name], cube_root, [2, 3])


@pytest.mark.parametrize("name", ["newton", "fsolve", "root", "fixed_point", "with its slope"])
def test_started_on_the_root(name):
    assert_first_order(SOLVERS[name], cube_root, [2, 2])


def test_complex_root():
    f = lambda p: optimize.newton(lambda z: z * z + p[0], 1j, lambda z: 2 * z).imag
    assert_first_order(f, lambda p: np.sqrt(p[0]), [2])


def test_residual_with_branches():
    def f(p):
        return optimize.brentq(lambda x: (x if x < 1 else 2 * x - 1) - p[0], -5, 5)

    compiled = ad.jit(ad.grad(f), strict=True)
    assert [compiled(np.array([a]))[0] for a in (0.5, 3.0, 0.6, 4.0)] == [1, 0.5, 1, 0.5]


def test_a_root_within_a_root():
    inner = lambda a: optimize.brentq(lambda x: x * x - a, 0, 9, xtol=1e-14)
    f = lambda p: optimize.brentq(lambda a: inner(a) - p[0], 0.1, 20)
    assert_first_order(f, lambda p: p[0] ** 2, [2])
    assert_second_order(f, lambda p: p[0] ** 2, [2])


def test_many_unknowns():
    f = lambda a: np.sum(optimize.newton(lambda x: x * x - a, np.ones(a.size), lambda x: 2 * x))
    a = np.linspace(1, 50, 50_000)
    np.testing.assert_allclose(ad.grad(f)(a), 0.5 / np.sqrt(a))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: optimize.fsolve(lambda x: x * x + a, 1.0)[0], "not a root|singular"),
        (lambda a: optimize.newton(lambda x: x**3 - a, 1.5, maxiter=3, disp=False), "SciPy says"),
        (lambda a: optimize.brentq(lambda x: np.sign(x - a), 0.1, 5), "singular"),
        (
            lambda a: optimize.newton(lambda x: x * x - 2 * x + a / 2, 3, lambda x: 2 * x - 2),
            "singular",
        ),
        (
            lambda a: optimize.root(
                lambda x: [sum(x) - a, 2 * (sum(x) - a)], [0, 0], method="lm"
            ).x[0],
            "singular",
        ),
        (lambda a: np.sum(optimize.root(lambda x: x**3 - a, [1.0]).r), "estimate"),
    ],
)
def test_refusals(f, message):
    with pytest.raises(ad.AutodiffError, match=message) as refusal:
        ad.grad(f)(2.0)
    assert __file__ in refusal.value.line


def test_a_replay_that_does_not_converge_raises():
    compiled = ad.jit(ad.grad(lambda a: optimize.root(lambda x: x * x - a, [1.0]).x[0]))
    assert compiled(4.0) == compiled(4.0) == pytest.approx(0.25)
    with pytest.raises(ad.AutodiffError):
        compiled(-4.0)


def test_jit_alone_replays_the_solve():
    f = lambda a: optimize.brentq(lambda x: x * x - a, 0, 9)
    compiled = ad.jit(f, strict=True)
    assert [compiled(a) for a in (2.0, 3.0, 5.0)] == [f(a) for a in (2.0, 3.0, 5.0)]
    assert recordings(compiled) == 1
