import cmath
import functools
import importlib
import math
import subprocess
import sys
import threading
from math import hypot, lgamma

import numpy as np
import pytest

import autodiff as ad

X = np.array([0.3, 0.8, 1.7])
UNARY = """exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan asin acos atan sinh cosh tanh
asinh atanh erf erfc gamma lgamma fabs degrees radians ulp""".split()  # noqa: SIM905
BINARY = ["atan2", "pow", "fmod", "remainder", "copysign", "hypot", "log", "nextafter"]
COMPLEX = """exp log log10 sqrt sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
phase""".split()  # noqa: SIM905
EDGES = [0.0, -1.0, 1.0, -2.5, 800.0, math.inf, -math.inf, math.nan]


def differences(f, x, step=1e-6):
    return np.array([(f(x + v) - f(x - v)) / (2 * step) for v in step * np.eye(len(x))])


def calling(name, arguments, module="math"):
    return eval(f"lambda x: {module}.{name}({arguments})")


def assert_follows(f):
    value, slopes = ad.value_and_grad(f)(X)
    np.testing.assert_allclose(value, f(X), rtol=1e-14)
    np.testing.assert_allclose(slopes, differences(f, X), rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(ad.vmap(f)(np.array([X, 0.9 * X])), [f(X), f(0.9 * X)], rtol=1e-14)


@pytest.mark.parametrize(
    "f",
    [
        *(calling(name, "x[0]") for name in UNARY),
        *(calling(name, "x[2], x[1]") for name in BINARY),
        lambda x: math.acosh(x[2]) + math.log(10**400, x[2]) + math.pow(2, x[0]),
        lambda x: hypot(*x) * lgamma(-x[2]) + hypot(-x[0]),
        lambda x: math.dist(x, (1, 2, 3)) + math.fsum(v * v for v in x) + math.prod(x),
        lambda x: math.fsum([1e100, 1.0, -1e100]) * math.fsum([x[0], 1e100, -1e100]),
        lambda x: math.ldexp(*math.frexp(9 * x[0])) * math.modf(x[2])[0],
        lambda x: sum(map(math.sin, x)) * math.isclose(x[0], x[0] + 1e-12) * math.isfinite(x[1]),
        lambda x: cmath.polar(cmath.rect(x[0], x[1]) + 1)[1] + cmath.log(x[0], 2j).imag,
    ],
)
def test_values_and_slopes(f):
    assert_follows(f)


@pytest.mark.parametrize("name", COMPLEX)
def test_cmath(name):
    f = calling(name, "x[0] - 1j * x[2]", "cmath")
    assert_follows(lambda x: f(x).real + 2 * f(x).imag)


def outcome(f, x):
    try:
        return pytest.approx(float(f(x)), nan_ok=True)
    except (ValueError, OverflowError, ZeroDivisionError) as error:
        return next(
            k for k in (ValueError, OverflowError, ZeroDivisionError) if isinstance(error, k)
        )


@pytest.mark.parametrize("name", UNARY + BINARY)
def test_errors_are_those_of_floats(name):
    f = calling(name, "x, -2.5" if name in BINARY else "x")
    value = lambda x: ad.jvp(f, (x,), (1.0,))[0]
    mapped = lambda x: ad.vmap(f)(np.array([x]))[0]
    for x in EDGES:
        want = outcome(f, x)
        for got in (outcome(value, x), outcome(mapped, x)):
            assert got is want if isinstance(want, type) else got.expected == want, x


def test_compiled_code_raises_and_catches_as_python_does():
    def f(x):
        try:
            return math.log(x[0]) + math.pow(x[1], -200) + math.erf(x[2])
        except OverflowError:
            return x[2] ** 2

    compiled = ad.jit(ad.grad(f), strict=True)
    for x in (X, 1.1 * X, X * [1, 1e-3, 1], X):
        np.testing.assert_allclose(compiled(x), ad.grad(f)(x))
    for x in (-X, X * [1, 0, 1]):
        with pytest.raises(ValueError, match="domain|positive"):
            compiled(x)


def test_an_error_of_one_example_cannot_be_caught_for_all():
    def f(x):
        try:
            return math.log(x)
        except ValueError:
            return 0 * x

    with pytest.raises(ad.AutodiffError, match="outside its domain"):
        ad.vmap(f)(np.array([2.0, -1.0]))


def test_derivatives_of_the_gamma_function():
    mpmath = pytest.importorskip("mpmath")
    f = math.lgamma
    for order in range(4):
        f = ad.grad(f)
        for x in (1e-3, 0.7, 30.0, 1e8, -0.3, -40.2):
            assert f(x) == pytest.approx(float(mpmath.polygamma(order, x)), rel=1e-12)


def test_a_first_use_by_name_needs_no_scipy():
    code = "import sys, autodiff as ad; from math import erf, gamma, pow; "
    code += "ad.grad(lambda x: gamma(erf(x)))(0.5); ad.grad(lambda x: pow(*[x, 2]))(0.5)"
    subprocess.run([sys.executable, "-c", code + "; assert 'scipy' not in sys.modules"], check=True)


LIBRARY = """
from math import atan2, cos, fsum, radians, sin

def bearing(*degrees):
    a, b = map(radians, degrees)
    return atan2(*[sin(a), float(b)]) + fsum(v * v for v in (a, b)) + cos(a)
"""


def test_an_installed_library_is_followed_and_left_as_it_was(tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "bearings.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(folder)
    library = importlib.import_module("bearings")
    before = dict(vars(library))
    f = lambda x: library.bearing(x[0], x[2])
    assert_follows(f)
    np.testing.assert_allclose(ad.jit(ad.grad(f), strict=True)(X), ad.grad(f)(X))
    assert vars(library).keys() == before.keys()
    assert all(vars(library)[name] is value for name, value in before.items())


def test_other_threads_get_the_real_functions():
    real, seen = [math.exp], []
    with ad.Tape() as tape:
        math.exp(tape.watch(1.0))
        thread = threading.Thread(target=lambda: seen.append(math.exp))
        thread.start()
        thread.join()
    assert seen[0] is real[0] and type(math) is type(sys)


def test_after_a_long_run_of_plain_calls():
    def f(x):
        total = sum(math.atan(i) + math.pow(i, 2) for i in range(300))
        return (
            functools.partial(math.pow, 2)(x[0])
            + math.atan(x[1])
            + math.pow(*x[1:]) / math.log(total)
        )

    assert_follows(f)


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: ad.jit(f, strict=True)])
def test_arithmetic_on_comparisons_of_python_floats(wrap):
    slope = wrap(ad.grad(lambda x, zero=0.0: ((x > zero) - (x < zero)) * math.exp(x)))
    assert [slope(-1.0), slope(1.0)] == pytest.approx([-math.exp(-1), math.e])
    steps = wrap(ad.grad(lambda x: ((x > 0) + (x > 5) + (x > 1)) * x))
    assert steps(0.5) == 1
    with pytest.raises(ad.AutodiffError, match="are added"):
        steps(2.0)
    assert ad.grad(lambda x: ((x[0] > 0) + (x[0] > 1)) * x[0])(np.array([2.0])) == 1
