"""A cache that a solver's function fills must not lose its derivative."""

import functools

import numpy as np
import pytest

import autodiff as ad

integrate = pytest.importorskip("scipy.integrate")
optimize = pytest.importorskip("scipy.optimize")


class Model:
    def __init__(self, a):
        self.a = a

    @functools.cached_property
    def late(self):
        return self.a**2

    def __call__(self, t):
        return self.late * t - 8 if t > 1 else -self.a


def test_a_property_that_a_later_branch_reads_first():
    root = lambda a: optimize.brentq(Model(a), 0, 9)
    assert ad.grad(root)(2.0) == pytest.approx(-2)
    assert ad.grad(lambda a: integrate.quad(Model(a), -1, 2, points=[1])[0])(2.0) == pytest.approx(
        4
    )


def test_a_cache_for_each_of_many_stretches():
    def f(p):
        dose = functools.cache(lambda day: p[day] ** 2)
        rate = lambda t, y: [dose(min(int(t), 11))]
        return integrate.solve_ivp(rate, (0, 12), [0], max_step=0.5, rtol=1e-6).y[0, -1]

    p = np.linspace(1, 1.1, 12)
    np.testing.assert_allclose(ad.grad(f)(p), 2 * p, 1e-4)


def latest_result(f):
    kept = [np.nan, None]

    def remembering(x):
        if not np.all(x == kept[0]):
            kept[:] = np.copy(x), f(x)
        return kept[1]

    return remembering


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: optimize.brentq(functools.cache(lambda x: x * x - a), 0, 9), "caches"),
        (lambda a: integrate.quad(functools.cache(lambda x: a * x), 0, 1)[0], "caches"),
        (lambda a: optimize.fsolve(latest_result(lambda x: x**3 - a), 1.0)[0], "exactly"),
    ],
)
def test_a_cache_by_the_argument_is_refused(f, message):
    with pytest.raises(ad.AutodiffError, match=message) as refusal:
        ad.grad(f)(2.0)
    assert __file__ in refusal.value.line


def by_property(a):
    model = Model(a)
    return lambda: model.late


def by_none(a):
    class Lazy:
        __slots__ = ("value",)

    def get(lazy=Lazy()):  # noqa: B008
        if getattr(lazy, "value", None) is None:
            lazy.value = a**2
        return lazy.value

    return get


def by_flag(a):
    value, is_stale = 0.0, True

    def get():
        nonlocal value, is_stale
        if is_stale:
            value, is_stale = a**2, False
        return value

    return get


def by_memo(a):
    memo = {}
    return lambda: memo["a"] if "a" in memo else memo.setdefault("a", a**2)


LAZY = [by_property, by_none, by_flag, by_memo]
LAZY += [lambda a: functools.cache(lambda: a**2), lambda a: functools.lru_cache(2)(lambda: a**2)]


def in_jac(square, a):
    return optimize.newton(lambda x: a**2 * x - 1, 1.0, lambda x: square()) * 0 + square()


def on_a_late_path(square, a):
    def rate(t, y):
        day = min(int(t), 11)
        return [square() if day == 11 else 0 * a]

    return integrate.solve_ivp(rate, (0, 12), [0], max_step=0.5, rtol=1e-7).y[0, -1]


def in_solve(square, a):
    return ad.implicit_root(lambda x: x - square(), lambda: float(square()))()


@pytest.mark.parametrize("lazy", LAZY)
@pytest.mark.filterwarnings("ignore:jit runs")
@pytest.mark.parametrize("use", [in_jac, on_a_late_path, in_solve])
def test_a_value_that_a_plain_run_asks_for_first(lazy, use):
    f = lambda a: use(lazy(a), a)
    compiled = ad.jit(ad.grad(f))
    found = [ad.grad(f)(3.0), ad.jvp(f, (3.0,), (1.0,))[1], compiled(3.0), 1.5 * compiled(2.0)]
    np.testing.assert_allclose(found, 6, 1e-3)


@pytest.mark.parametrize("lazy", LAZY)
def test_a_value_that_only_solve_has_asked_for_is_right_or_refused(lazy):
    def f(a):
        square = lazy(a)
        return ad.implicit_root(lambda x: x - a**2, lambda: float(square()))() + square()

    if lazy in (by_none, by_flag, by_memo):
        with pytest.raises(ad.AutodiffError, match="has stored"):
            ad.grad(f)(3.0)
    else:
        assert ad.grad(f)(3.0) == pytest.approx(12)


def test_logs_warm_starts_and_cached_constants_are_kept():
    class Plant:
        start, calls = None, 0

        @functools.cached_property
        def scale(self):
            return np.float64(2)

        def solve(self, a):
            self.calls += 1
            self.start = optimize.newton(lambda x: self.scale * x - a, self.start or 1.0)
            return self.start

    plant, history = Plant(), []

    def f(a):
        root = ad.implicit_root(lambda x, a: 2 * x - a, plant.solve)
        fit = optimize.minimize(lambda x: (x[0] - a) ** 4 + x[0] ** 2, [0], callback=history.append)
        return (root(a) + root(a)) * plant.scale + 0 * fit.fun

    assert ad.grad(f)(3.0) == pytest.approx(2)
    assert plant.calls == 2 and plant.start == pytest.approx(1.5)
    assert {type(x) for x in history} == {np.ndarray}


def test_a_matrix_that_solve_has_assembled():
    sparse = pytest.importorskip("scipy.sparse")

    def f(a):
        memo = {}
        matrix = lambda: memo.setdefault("K", sparse.diags_array(a * np.ones(2)).tocsc())
        u = ad.implicit_root(lambda u: a * u - 1, lambda: 1 / matrix().diagonal())()
        return np.sum(matrix() @ u) + u[0]

    assert ad.grad(f)(2.0) == pytest.approx(-0.25)


@pytest.mark.parametrize("name", ["best", "history"])
def test_a_point_that_the_solver_has_visited_is_refused(name):
    def f(a):
        seen = {"least": np.inf, "history": []}

        def cost(x):
            value = (x[0] - a) ** 2 + a
            if value < seen["least"]:
                seen["least"], seen["best"] = value, x.copy()
            return value

        optimize.minimize(cost, [0.0], callback=seen["history"].append)
        return np.sum(seen[name])

    with pytest.raises(ad.AutodiffError, match="has stored"):
        ad.grad(f)(2.0)
