"""Initial value problems against closed forms."""

import math

import numpy as np
import pytest
from solving import assert_first_order, assert_second_order, recordings

import autodiff as ad

integrate = pytest.importorskip("scipy.integrate")
interpolate = pytest.importorskip("scipy.interpolate")
linalg = pytest.importorskip("scipy.linalg")
sparse = pytest.importorskip("scipy.sparse")

TIGHT = {"rtol": 1e-8, "atol": 1e-10}
METHODS = ["RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"]
TIMES = np.array([0, 0.3, 0.7, 1])
P = [1.3, 0.4, 0.2, 1.5]  # rate, start, first time, last time


def logistic(t, y, rate):
    return rate * y * (1 - y)


def sigmoid(p, t):
    return 1 / (1 + (1 / p[1] - 1) * np.exp(-p[0] * t))


def solve(p, span, **options):
    return integrate.solve_ivp(logistic, span, [p[1]], args=(p[0],), **TIGHT | options)


@pytest.mark.parametrize("method", METHODS)
def test_every_method(method):
    f = lambda p: np.sum(solve(p, (0, 1), method=method, t_eval=TIMES, rtol=1e-6).y ** 2)
    compiled = assert_first_order(f, lambda p: np.sum(sigmoid(p, TIMES) ** 2), P[:2], 2e-5)
    assert recordings(compiled) == 1


def odeint(p, t, **options):
    return integrate.odeint(lambda y, t: logistic(t, y, p[0]), p[1], t, **options)


CASES = {
    "span": (lambda p: solve(p, p[2:]).y[0, -1], lambda p: sigmoid(p, p[3] - p[2])),
    "backward": (lambda p: solve(p, (p[3], 0)).y[0, -1], lambda p: sigmoid(p, -p[3])),
    "t_eval": (
        lambda p: np.sum(solve(p, (0, 2), t_eval=p[3] * TIMES).y),
        lambda p: np.sum(sigmoid(p, p[3] * TIMES)),
    ),
    "dense": (
        lambda p: np.sum(solve(p, (p[2], 2), dense_output=True).sol([p[3], 1.0])),
        lambda p: sigmoid(p, p[3] - p[2]) + sigmoid(p, 1 - p[2]),
    ),
    "vectorized": (
        lambda p: solve(p, (0, 1), method="BDF", vectorized=True).y[0, -1],
        lambda p: sigmoid(p, 1),
    ),
    "odeint": (
        lambda p: np.sum(odeint(p, p[2] + p[3] * TIMES) ** 2),
        lambda p: np.sum(sigmoid(p, p[3] * TIMES) ** 2),
    ),
    "odeint backward": (
        lambda p: odeint(p, [0, 0, -1], full_output=True)[0][-1, 0],
        lambda p: sigmoid(p, -1),
    ),
    "complex": (
        lambda p: (
            integrate.solve_ivp(lambda t, y: 1j * p[0] * y, (0, p[3]), [p[1] + 0j], **TIGHT)
            .y[0, -1]
            .imag
        ),
        lambda p: p[1] * np.sin(p[0] * p[3]),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_first_order(name):
    assert_first_order(*CASES[name], P, 1e-5)


def test_second_order():
    f, exact = CASES["odeint"]
    by_two = lambda f: lambda q: f([q[0], P[1] * q[0], P[2] * q[1], q[1]])
    assert_second_order(by_two(f), by_two(exact), [1.3, 1.5], 1e-5)


def test_third_order():
    f, exact = lambda k: solve([k, 0.4], (0, k)).y[0, -1], lambda k: sigmoid([k, 0.4], k)
    third = lambda f: ad.grad(ad.grad(ad.grad(f)))(1.3)
    assert third(f) == pytest.approx(third(exact), 1e-5)


def fall(p):
    ground, halfway = lambda t, y: y[0] - p[2], lambda t, y: y[0] - 1
    ground.terminal, ground.direction = True, -1
    rate = lambda t, y: [y[1], -p[0]]
    sol = integrate.solve_ivp(rate, (0, 9), [p[1], 0], events=[halfway, ground], **TIGHT)
    return sol.t[-1] + sol.y[1, -1] ** 3 + sol.t_events[0][0] * sol.y_events[0][0, 1]


def test_events():
    def exact(p):
        t = np.sqrt(2 * (p[1] - p[2]) / p[0])
        return t - (p[0] * t) ** 3 - 2 * (p[1] - 1)

    assert_first_order(fall, exact, [4, 2, 0.5])
    p, v = np.array([4, 2, 0.5]), np.array([0.3, 1, -0.7])
    np.testing.assert_allclose(ad.hvp(fall, p, v), ad.hvp(exact, p, v), 1e-6)


@pytest.mark.parametrize("method", ["RK45", "Radau", "LSODA", "odeint"])
@pytest.mark.parametrize(
    ("rate", "want"),
    [
        (
            lambda t, y, a: a * np.sin(20 * t) - y,
            (np.sin(60) - 20 * np.cos(60) + 20 * np.exp(-3)) / 401,
        ),
        (lambda t, y, a: (a if 1 < t < 2 else 0) - y, np.exp(-1) - np.exp(-2)),
        (lambda t, y, a: np.where(t < 2, a, 0) - y, np.exp(-1) - np.exp(-3)),
    ],
)
def test_error_is_controlled_at_rest(method, rate, want):
    def f(a):
        if method == "odeint":
            return integrate.odeint(rate, 0.0, [0, 3], (a,), tfirst=True)[-1, 0]
        return integrate.solve_ivp(rate, (0, 3), [0], method, args=(a,), **TIGHT).y[0, -1]

    assert ad.grad(f)(0.0) == pytest.approx(want, 1e-7)


def test_second_order_is_controlled_at_rest():
    f = lambda a: integrate.solve_ivp(lambda t, y: [a * a * np.cos(9 * t)], (0, 3), [0], **TIGHT).y[
        0, -1
    ]
    assert ad.hessian(f)(0.0) == pytest.approx(2 * np.sin(27) / 9, 1e-7)


@pytest.mark.parametrize("amplitude", [0.0, 1.0])
def test_stiff_between_the_steps(amplitude):
    def f(a):
        rate = lambda t, y: -1e6 * (y - a * np.sin(t)) + a * np.cos(t)
        return integrate.solve_ivp(rate, (0, 10), [0], "Radau", 10 * TIMES, **TIGHT).y[0]

    np.testing.assert_allclose(ad.jacobian(f)(amplitude), np.sin(10 * TIMES), atol=1e-7)


@pytest.mark.parametrize(("n", "method"), [(5, "RK45"), (12, "RK45"), (50, "BDF")])
def test_many_states_and_parameters(n, method):
    rng = np.random.default_rng(0)
    a, v, start = *rng.normal(size=(2, n, n)) / n, rng.normal(size=n)

    def f(a, start):
        sol = integrate.solve_ivp(lambda t, y: a @ y, (0, 1), start, method, TIMES, **TIGHT)
        return np.sum(np.sin(sol.y))

    exact = lambda a, start: sum(np.sum(np.sin(linalg.expm(t * a) @ start)) for t in TIMES)
    for route in (
        lambda f: np.append(*ad.grad(f, (0, 1))(a, start)),
        lambda f: ad.jvp(f, (a, start), (1e-9 * v, 1e-9 * start))[1] * 1e9,
        lambda f: ad.hvp(lambda a: f(a, start), a, v),
    ):
        np.testing.assert_allclose(route(f), route(exact), 1e-5, 1e-5)


def test_a_large_banded_system():
    mode = np.sin(np.pi * np.arange(1, 201) / 201)
    rate = lambda u, t, k: k * np.diff(u, 2, prepend=0, append=0) * 201**2
    f = lambda k: integrate.odeint(rate, mode, [0, 1], (k,), ml=1, mu=1)[-1, 100]
    decay = 4 * 201**2 * np.sin(np.pi / 402) ** 2
    want = -decay * np.exp(-0.1 * decay) * mode[100]
    assert [ad.grad(f)(0.1), ad.jvp(f, (0.1,), (1.0,))[1]] == pytest.approx([want, want], 1e-5)


def test_second_order_with_a_traced_sparse_jacobian():
    def f(k):
        a = sparse.diags_array([-k * np.array([1.0, 2.0]), [k]], offsets=[0, -1], format="csc")
        return integrate.solve_ivp(lambda t, y: a @ y, (0, 1), [1, 0], "Radau", jac=a).y[1, -1]

    assert ad.hessian(f)(0.5) == pytest.approx(np.exp(-0.5) - 4 * np.exp(-1), 1e-3)


def test_second_order_where_the_steps_shrink_to_rounding():
    rate = lambda y, t, k: [1.0, 0.0, 2.0][round(t)] - k * y
    f = lambda k: integrate.odeint(rate, 0.0, [0, 2], (k,), rtol=1e-12, atol=1e-13)[-1, 0]
    exact = lambda k: (1 - np.exp(-k / 2)) / k * (np.exp(-1.5 * k) + 2)
    assert ad.hvp(f, 0.3, 1.0) == pytest.approx(ad.hessian(exact)(0.3), 1e-8)


def test_doses_in_a_loop_that_rebinds_the_closure():
    def f(k):
        y = [0.0]
        for dose in (1.0, 5.0):
            y = integrate.solve_ivp(lambda t, y: dose * k - y, (0, 1), y, **TIGHT).y[:, -1]  # noqa: B023
        return y[0] ** 2

    want = 2 * ((1 - np.exp(-1)) * (5 + np.exp(-1))) ** 2
    assert [ad.grad(f)(1.0), ad.hessian(f)(1.0)] == pytest.approx([want, want])


@pytest.mark.parametrize(
    ("forcing", "want"),
    [
        (math.cos, np.sin(2)),
        (interpolate.interp1d([0, 1, 2], [1, 3, 0], "previous"), 4),
        (lambda t: [1.0, 3.0, 0.0][int(t)], 4),
    ],
)
def test_plain_code_on_the_time(forcing, want):
    f = lambda a: integrate.solve_ivp(lambda t, y: [a * forcing(t)], (0, 2), [0], **TIGHT).y[0, -1]
    assert ad.grad(f)(1.5) == pytest.approx(want)


def test_second_order_with_a_table_that_starts_where_the_solve_does():
    rate = lambda t, y, k: [1.0, 3.0, 0.0][int(t)] - k * y
    f = lambda k: integrate.solve_ivp(rate, (0, 2), [0], args=(k,), **TIGHT).y[0, -1]
    exact = lambda k: (1 - np.exp(-k)) / k * (np.exp(-k) + 3)
    assert ad.hessian(f)(0.5) == pytest.approx(ad.hessian(exact)(0.5), 1e-5)


def test_a_continuous_switch_on_the_state():
    f = lambda a: integrate.solve_ivp(lambda t, y: [min(y[0], a)], (0, 2), [1], **TIGHT).y[0, -1]
    assert ad.grad(f)(2.0) == pytest.approx(2 - np.log(2))


def test_drag_that_takes_the_absolute_speed():
    f = lambda k: integrate.solve_ivp(lambda t, v: 1 - k * v * abs(v), (0, 2), [0], **TIGHT).y[
        0, -1
    ]
    exact = lambda k: np.tanh(2 * np.sqrt(k)) / np.sqrt(k)
    assert ad.grad(f)(0.7) == pytest.approx(ad.grad(exact)(0.7))


def test_a_failed_solve_may_be_discarded():
    def f(a, careful):
        sol = integrate.solve_ivp(lambda t, y: a * y * y, (0, 2), [1])
        return a if careful and not sol.success else sol.y[0, -1]

    assert ad.grad(f)(1.0, True) == 1
    with pytest.raises(ad.AutodiffError, match="did not reach"):
        ad.grad(f)(1.0, False)


class Latch:
    is_on = True

    def __call__(self, t, y, a):
        self.is_on &= bool(y[0] < 1)
        return [a if self.is_on else -a]


@pytest.mark.parametrize(
    ("rate", "message"),
    [
        (lambda t, y, a: [1.0 if t < a else 0.0], "jumps"),
        (lambda t, y, a: np.where(y < 1, a, 0.5), "jumps"),
        (lambda t, y, a: a + np.sign(1 - y), "jumps"),
        (lambda t, y, a: [0.0 if y[0] == 0 else a], "equals something exactly"),
        (lambda t, y, a: [a * np.random.default_rng(0).normal(y[0])], "shift and scale"),
        (lambda t, y, a: [1e9 * np.exp(-1e9 * t) + np.cos(200 * t) + (t < a)], "jumps"),
        (Latch(), "keeps state"),
    ],
)
def test_refusals(rate, message):
    with pytest.raises(ad.AutodiffError, match=message) as refusal:
        ad.grad(lambda a: integrate.solve_ivp(rate, (0, 3), [a - 2], args=(a,)).y[0, -1])(2.0)
    assert __file__ in refusal.value.line
