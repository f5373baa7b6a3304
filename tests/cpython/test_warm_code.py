"""The interpreter specialises code that has run a few times. The engine must still see it."""

import numpy as np
import pytest
import scipy.optimize
import scipy.special

import autodiff as ad

X, START = np.array([0.5, 1.5, 2.0]), np.array([1.0, 2.0, 3.0])


def constructors(x):
    out = np.zeros(2)
    out[0] = np.sum([x[0], x[1] ** 2])
    return np.array([out[0], np.float64(x[2])]) @ np.asarray(x[:2])


def written_in_a_helper(x):
    def step(a):
        a *= x
        a[1:] += x[:2]

    a = 2 * START
    step(a)
    return a @ a


def by_scipy(x):
    return scipy.special.logsumexp(x) * (2 if isinstance(x, np.ndarray) else 3)


@pytest.mark.parametrize("f", [constructors, written_in_a_helper, by_scipy])
def test_a_function_that_has_run_plainly(f):
    want = ad.numeric_gradient(f)(X)
    for _ in range(3):
        for _ in range(200):
            f(X)
        np.testing.assert_allclose(ad.grad(f)(X), want, rtol=1e-6)


def test_a_solver_that_has_run_plainly():
    f = lambda a: scipy.optimize.golden(lambda t: (t - a) ** 2)
    for _ in range(50):
        f(1.0)
    assert ad.grad(f)(1.0) == pytest.approx(1)


def test_an_argument_that_a_list_also_holds_is_refused():
    def scale(a, x):
        a *= x

    def f(x):
        a = 2 * START
        kept = [a]
        scale(a, x)
        return kept[0].sum()

    for _ in range(50):
        with pytest.raises(ad.AutodiffError, match="plain array"):
            ad.grad(f)(X)
