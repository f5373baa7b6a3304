"""Functions that draw, store, count and append compile, and leave what the Python leaves."""

import collections
import dataclasses
import functools
import math
import random
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy import integrate
from scipy.sparse import linalg

import autodiff as ad

X = np.array([1.0, -2.0, 3.0])
CASES = []
STEPS, TOTAL = 0, 0.0


def case(make, recordings=1):
    """`make(jit)` gives `step(i)`, and a function that shows the state."""
    CASES.append(pytest.param(make, recordings, id=make.__name__))


def with_recordings(count):
    return functools.partial(case, recordings=count)


def assert_alike(found, expected):
    assert type(found) is type(expected)
    if isinstance(found, dict):
        assert list(found) == list(expected)
        assert_alike(list(found.values()), list(expected.values()))
    elif isinstance(found, list | tuple | collections.deque):
        for pair in zip(found, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(found, np.ndarray | np.generic | float):
        assert np.asarray(found).dtype == np.asarray(expected).dtype
        assert_allclose(found, expected, 1e-5 if np.asarray(found).itemsize == 4 else 1e-9, 1e-12)
    else:
        assert found == expected


def history(make, jit, steps=6):
    step, show = make(jit)
    return [
        ad.tree.map(lambda x: x.copy() if type(x) is np.ndarray else x, [step(i), show()])
        for i in range(steps)
    ]


class Net:
    def __init__(self):
        self.rng, self.mean, self.w = np.random.default_rng(0), np.zeros(3), X.copy()
        self.calls, self.training = 0, True

    def loss(self, x):
        h = self.w * x
        if self.training:
            h = h * (self.rng.random((4, 3)) > 0.5) + self.rng.normal()
            self.mean = 0.9 * self.mean + 0.1 * h.mean(axis=0)
            self.calls += 1
        return np.sum((h - ad.stop_gradient(self.mean) * (not self.training)) ** 2)

    def shown(self):
        return self.mean, self.w, self.calls, self.rng.bit_generator.state


@case
def dropout_and_statistics(jit):
    net = Net()
    f = jit(ad.value_and_grad(net.loss))
    return lambda i: f(X + i), net.shown


@with_recordings(2)
def statistics_that_are_updated_in_place(jit):
    norm = types.SimpleNamespace(mean=np.zeros(3), peak=np.zeros(3), sums={"a": np.zeros(3)})

    def loss(w):
        norm.mean *= 0.9
        norm.mean += 0.1 * w
        norm.peak[:] = np.maximum(norm.peak, w)
        norm.sums["a"] += w
        return w @ w if w[0] > 2.5 else w.sum()

    f = jit(ad.grad(loss))
    return lambda i: f(X + i), lambda: ad.tree.map(np.copy, vars(norm))


@with_recordings(3)
def training_and_evaluating_in_turn(jit):
    net, f = Net(), jit(Net.loss)

    def step(i):
        net.training, net.w = i % 2 == 0, net.w * 0.9
        return f(net, X)

    return step, net.shown


@case
def the_model_as_the_differentiated_argument(jit):
    net, f = Net(), jit(ad.value_and_grad(Net.loss))

    def step(i):
        value, slopes = f(net, X)
        net.w -= 0.01 * slopes.w
        return value, vars(slopes)

    return step, net.shown


@case
def a_new_model_from_each_step(jit):
    box = [Net()]
    f = jit(lambda net: ad.tree.map(lambda p, g: p - 0.01 * g, net, ad.grad(Net.loss)(net, X)))
    return lambda i: box.append(f(box[-1])), lambda: [net.shown() for net in box]


@with_recordings(2)
def a_model_whose_caller_keeps_the_losses_on_it(jit):
    net = Net()
    net.losses = []

    @jit
    def step(x):
        value, slopes = ad.value_and_grad(Net.loss)(net, x)
        net.w -= 0.01 * slopes.w
        return value

    return lambda i: net.losses.append(step(X + i)), lambda: (net.shown(), net.losses)


@case
def a_schedule_from_math_for_single_precision(jit):
    state = types.SimpleNamespace(t=0, w=X.astype(np.float32), rate=0.0)

    @jit
    def step(x):
        state.t += 1
        state.rate = math.cos(state.t / 9) * math.sqrt(1 - 0.9**state.t) * float(np.exp(-state.t))
        state.w = state.w - state.rate * x

    return lambda i: step(X.astype(np.float32)), lambda: vars(state)


@case
def a_model_that_trains_itself_and_keeps_its_losses(jit):
    net = Net()
    net.losses = []

    @jit
    def step(self, x):
        value, slopes = ad.value_and_grad(Net.loss)(self, x)
        self.w -= 0.01 * slopes.w
        self.losses.append(value)

    return lambda i: step(net, X + i), lambda: (net.shown(), net.losses)


@case
def a_distribution_of_scipys_with_its_generator(jit):
    stats, rng = pytest.importorskip("scipy.stats"), np.random.default_rng(0)
    f = jit(lambda x: x * stats.norm.rvs(1, 2, size=3, random_state=rng))
    return lambda i: f(X), rng.random


@case
def generators_as_arguments(jit):
    rngs = [np.random.default_rng(seed) for seed in range(3)]

    @jit
    def f(x, a, *, pair):
        noise = (
            a.normal(x, np.abs(x)) + pair[0].integers(9, size=3) + a.standard_normal(3, np.float32)
        )
        return (
            noise,
            pair[0].permutation(x),
            np.random.default_rng(a).choice(x, 2, p=[0.5, 0.25, 0.25]),
        )

    return lambda i: f(X + i / 7, rngs[i % 2], pair=(rngs[2],)), lambda: [r.random() for r in rngs]


@case
def global_legacy_and_default_generators(jit):
    np.random.seed(0)
    random.seed(0)
    legacy = np.random.RandomState(1)
    uniform = legacy.uniform

    @jit
    def f(x, rng=np.random.default_rng(2)):  # noqa: B008
        y = x * np.random.randn(3) + uniform() * legacy.randint(5) + random.gauss(0, 1)
        return y + np.random.rand() + rng.normal() + random.random()

    return lambda i: f(X), lambda: (np.random.rand(), legacy.rand(), random.random())


@case
def minibatches_of_captured_data(jit):
    rng, data, labels = np.random.default_rng(0), np.arange(30.0).reshape(10, 3), np.arange(10)
    frozen = ad.constant(data)

    @jit
    def f(w):
        rows = rng.integers(10, size=6)
        rng.shuffle(y := data[rows] @ w)
        return y * labels[rows] + frozen[rng.permutation(10)[:6], 0]

    return lambda i: f(X), rng.random


@case
def shuffled_rows(jit):
    rng, data = np.random.default_rng(0), np.arange(30.0).reshape(10, 3)

    @jit
    def f(w):
        rows = np.arange(10)
        rng.shuffle(rows)
        return data[rows[:5]] @ w, data[rows[5:]] @ w

    return lambda i: f(X), rng.random


@case
def a_sum_that_starts_with_zeros(jit):
    total = np.zeros(3)
    f = jit(lambda x: np.add(total, x, out=total).sum())
    return lambda i: f(X * i), lambda: total


@with_recordings(2)
def a_counter_in_a_named_tuple_and_items_of_single_precision(jit):
    Moments = collections.namedtuple("Moments", "mean count")
    held = types.SimpleNamespace(state=Moments(np.zeros(3, "f"), 0), items=[])

    @jit
    def f(x):
        held.state = Moments(held.state.mean + x, held.state.count + 1)
        held.items.append(x[0].item())

    return lambda i: f(X.astype("f") + i), lambda: (tuple(held.state), held.items)


@case
def a_count_of_right_answers(jit):
    score = types.SimpleNamespace(right=0, counts=[])

    @jit
    def f(x):
        score.right += int(np.sum(x > 0))
        score.counts.append(np.argmax(x * np.sin(x)).item())

    return lambda i: f(X + 2 - i), lambda: vars(score)


@with_recordings(4)
def a_count_that_plain_code_needs(jit):
    state = types.SimpleNamespace(x=X)

    @jit
    def f(x):
        count = int(np.sum(x > 0))
        state.x = state.x + np.random.default_rng(count).random(count).sum()

    return lambda i: f(X + 2 - i), lambda: vars(state)


class Adam:
    def __init__(self, params):
        self.params, self.t, self.rate = params, 0, 0.1
        self.m = {name: np.zeros_like(p) for name, p in params.items()}
        self.v = [np.zeros_like(p) for p in params.values()]

    def step(self, slopes):
        self.t += 1
        for v, (name, g) in zip(self.v, slopes.items()):
            self.m[name] = 0.9 * self.m[name] + 0.1 * g
            v += 0.01 * (g * g - v)
            rate = self.rate * math.sqrt(1 - 0.99**self.t) / (1 - 0.9**self.t)
            self.params[name] -= rate * self.m[name] / (np.sqrt(v) + 1e-8)


@with_recordings(2)
def adam_in_place_with_a_schedule(jit):
    params = {"w": X.astype(np.float32), "unused": np.ones(2)}
    adam, losses = Adam(params), []

    @jit
    def f(params):
        value, slopes = ad.value_and_grad(lambda p: np.sum(p["w"] ** 4))(params)
        adam.step(slopes)
        losses.append(value)

    def step(i):
        adam.rate *= 0.9
        f(params)

    return step, lambda: (vars(adam), losses)


@with_recordings(2)
def variables_of_a_module_and_a_closure(jit):
    global STEPS, TOTAL
    STEPS, TOTAL, average = 0, 0.0, np.zeros(3)

    @jit
    def f(x):
        global STEPS, TOTAL
        nonlocal average
        STEPS, TOTAL = STEPS + 1, TOTAL + x.sum()
        average = average + (x - average) / STEPS
        return STEPS, (STEPS << 2) ^ 1

    return lambda i: f(X * i), lambda: (STEPS, TOTAL, average)


@with_recordings(2)
def logs_of_several_kinds(jit):
    log = {"loss": [np.float64(n) for n in range(3)], "recent": collections.deque(maxlen=2)}
    state = types.SimpleNamespace(t=0, snapshots=[])

    @jit
    def f(x, extra):
        state.t += 1
        log["loss"].extend([x @ x, x.sum()])
        log["recent"].append({"t": state.t, "x": 2 * x})
        extra += [x.max()]
        state.snapshots.append(x + 1 if state.t % 3 == 0 else None)

    return lambda i: (f(X + i, mine := [0.5] * i), mine), lambda: (log, vars(state))


@with_recordings(2)
def a_list_that_grows_beside_its_log(jit):
    history = {"train": [], "test": []}
    f = jit(lambda x: history["train"].append(x.sum()))
    return lambda i: (f(X + i), history["test"].append(X[0])), lambda: history


@with_recordings(6)
def a_growing_list_that_it_reads(jit):
    history = {"train": [], "test": []}
    f = jit(lambda x: history["train"].append(x * sum(history["test"])))
    return lambda i: (f(X + i), history["test"].append(X[0])), lambda: history


@dataclasses.dataclass(slots=True)
class Body:
    x: np.ndarray
    v: np.ndarray
    t: float = 0.0


@case
def stores_into_arguments(jit):
    bodies, table = [Body(X.copy(), X[::-1].copy()), Body(X + 1, X + 2)], {"a": X.copy(), "n": 0}

    @jit
    def f(body, table, dt):
        body.x, body.v = body.v, body.x + dt * body.v
        body.t += dt
        table["a"], table["n"] = table["a"] + body.x, table["n"] + 1

    return lambda i: f(bodies[i % 2], table, 0.1 * i), lambda: (
        [(b.x, b.v, b.t) for b in bodies],
        table,
    )


@with_recordings(3)
def attributes_that_come_and_go(jit):
    cache = types.SimpleNamespace(last=None, scratch=1)

    @jit
    def f(x):
        y = x if cache.last is None else x + cache.last[0]
        cache.last, cache.best = (y, {"norm": y @ y}), np.minimum(y.min(), 0)
        if hasattr(cache, "scratch"):
            del cache.scratch
        return y

    return lambda i: f(X * i), lambda: vars(cache)


@with_recordings(2)
def a_branch_between_draws_and_stores(jit):
    rng, state, seen = np.random.default_rng(0), types.SimpleNamespace(x=X.copy(), n=0), []

    @jit
    def f(x):
        state.x *= rng.uniform(0.9, 1.1, 3)
        state.n += 1
        seen.append(state.n)
        return x + rng.normal(size=5).sum() if x[0] > 0 else x * rng.random()

    return lambda i: f(X * (-1) ** i), lambda: (vars(state), seen, rng.random())


@case
def an_error_midway(jit):
    rng, state, seen = np.random.default_rng(0), types.SimpleNamespace(a=X.copy(), b=X.copy()), []

    @jit
    def f(x):
        state.a = state.a + rng.random()
        seen.append(x[0])
        root = np.linalg.cholesky(np.diag(x))
        state.b += root[0] * rng.random()

    def step(i):
        try:
            f(np.abs(X) * (-1) ** i)
        except np.linalg.LinAlgError:
            return "raised"

    return step, lambda: (vars(state), seen, rng.random())


@case
def a_tape_in_a_method(jit):
    class Fit:
        def __init__(self):
            self.w, self.losses = X.copy(), []

        @jit
        def step(self):
            with ad.Tape() as tape:
                w = tape.watch(self.w)
                loss = np.sum(w**2)
            self.w = self.w - 0.1 * tape.gradient(loss, w)
            self.losses.append(float(loss))

    fit = Fit()
    return lambda i: fit.step(), lambda: vars(fit)


@case
def a_primitive_beside_state(jit):
    net, calls = Net(), []
    counted = ad.primitive("Counted")(lambda x: (calls.append(0), np.sin(x))[1])
    f = jit(lambda x: net.loss(counted(x)))
    return lambda i: f(X + i), lambda: (net.shown(), len(calls))


@with_recordings(2)
def weights_that_change_between_calls(jit):
    net = types.SimpleNamespace(layers=[X.copy()], gain=1.0)
    f = jit(lambda x: net.gain * net.layers[0] @ x)

    def step(i):
        net.layers[0] += 1
        net.gain += 1
        return f(X)

    return step, tuple


@with_recordings(5)
def ties_and_unnamed_attributes_of_a_differentiated_object(jit):
    f = jit(ad.grad(lambda m: (np.sum(m.a * m.b**2), m), has_aux=True))
    make = lambda b, **more: types.SimpleNamespace(a=X, b=b, **{"c": X + 1, "d": "x", **more})
    models = [make(X + 1), make(X), make(X + 2, c=X * 7), make(X + 2, c=np.ones(2)), make(X, d="y")]
    models += [make(X + 1, d=types.SimpleNamespace(w=X * 2))]
    shown = lambda m: [m.a, m.b, m.c, m.a is m.b, getattr(m.d, "w", m.d)]
    return lambda i: list(map(shown, f(models[i]))), tuple


@pytest.mark.parametrize(("make", "recordings"), CASES)
def test_it_compiles_and_leaves_what_the_python_leaves(make, recordings):
    made = []
    jit = lambda f: made.append(ad.jit(f, strict=True)) or made[-1]
    assert_alike(history(make, jit), history(make, lambda f: f))
    assert 1 <= made[0].explain().count("recording ") <= recordings


class Spring:
    def __init__(self):
        self.rng, self.k, self.steps, self.losses = np.random.default_rng(0), 2.0, 0, []
        self.x, self.v, self.t = X.copy(), np.zeros(3), 0.0

    def misfit(self, k, noise):
        x, v = 1.0, 0.0
        for kick in noise:
            v += 0.01 * (kick - k * x)
            x += 0.01 * v
        return x * x

    def fit(self):
        loss, slope = ad.value_and_grad(self.misfit)(self.k, self.rng.normal(size=300))
        self.steps += 1
        self.k -= slope / self.steps
        self.losses.append(loss)

    def advance(self):
        for _ in range(300):
            self.v -= 0.01 * self.k * self.x
            self.x = self.x + 0.01 * self.v
            self.t += 0.01
            self.steps += 1

    def shake(self):
        for _ in range(40):
            self.x = 0.9 * self.x + self.rng.normal()
            self.losses.append(self.x[0])


@pytest.mark.parametrize(
    ("method", "is_kept"), [("fit", True), ("advance", True), ("shake", False)]
)
def test_long_loops_beside_state(method, is_kept):
    plain, compiled = Spring(), Spring()
    step = ad.jit(getattr(compiled, method), strict=True)
    for _ in range(4):
        getattr(plain, method)(), step()
        assert_alike(*({**vars(s), "rng": s.rng.bit_generator.state} for s in (compiled, plain)))
    assert (": compiled" in step.explain()) == is_kept and step.explain().count("recording ") <= 2


def reads_its_log(jit):
    losses = []
    f = jit(lambda x: (losses.append(x.sum()), x * len(losses))[1])
    return lambda i: f(X), lambda: losses


def maps_over_its_log(jit):
    model = types.SimpleNamespace(w=X, losses=[])
    f = jit(lambda x: model.losses.append(ad.tree.ravel(model)[0].sum() + x[0]))
    return lambda i: f(X), lambda: model.losses


def counts_a_shape(jit):
    state = types.SimpleNamespace(n=0)

    @jit
    def f(x):
        state.n += 1
        return x + np.ones(state.n).sum()

    return lambda i: f(X), lambda: state.n


def outgrows_64_bits(jit):
    state = types.SimpleNamespace(n=3)

    @jit
    def f(x):
        state.n = state.n * 2**20 + 1
        return x / state.n

    return lambda i: f(X), lambda: state.n


def spawns(jit):
    rng = np.random.default_rng(0)
    f = jit(lambda x: x * rng.spawn(1)[0].random())
    return lambda i: f(X), rng.random


def shares_a_generator_with_a_primitive(jit):
    rng = np.random.default_rng(0)
    noisy = ad.primitive("Noisy")(lambda x: x + rng.random())
    f = jit(lambda x: noisy(x * rng.random()) * rng.random())
    return lambda i: f(X), rng.random


def shares_the_global_generator_with_scipy(jit):
    stats = pytest.importorskip("scipy.stats")
    np.random.seed(0)
    f = jit(lambda x: x * np.random.rand() + stats.norm.rvs())
    return lambda i: f(X), np.random.rand


def stores_for_a_primitive(jit):
    state = types.SimpleNamespace(w=X.copy())
    scaled = ad.primitive("Scaled")(lambda x: x * state.w)

    @jit
    def f(x):
        state.w = state.w + x
        return scaled(x)

    return lambda i: f(X), lambda: state.w


def draws_in_numba(jit):
    numba = pytest.importorskip("numba")
    noise = numba.njit(lambda x: x[0] + np.random.random())
    numba.njit(lambda: np.random.seed(0))()
    f = jit(lambda x: 2 * noise(x))
    return lambda i: f(X), lambda: None


def counts_in_a_solver(solve, count):
    def make(jit):
        state = types.SimpleNamespace(calls=count * 1)

        def slope(y):
            state.calls += 1
            return X**2 * y

        f = jit(lambda x: solve(slope, x))
        return lambda i: f(X + i), lambda: state.calls

    return make


def counts_in_a_variable(jit):
    @jit
    def f(x):
        calls = 0

        def slope(y):
            nonlocal calls
            calls += 1
            return y

        return integrated(slope, x), calls

    return lambda i: f(X + i), lambda: None


def keeps_the_last_time(jit):
    times = collections.deque(maxlen=1)
    f = jit(lambda x: integrate.quad(lambda t: times.append(t) or x[0] * t, 0, 1)[0])
    return lambda i: f(X + i), lambda: list(times)


def integrated(slope, x):
    return integrate.solve_ivp(lambda t, y: -slope(y), (0, 1), x).y[:, -1]


def inverted(slope, x):
    return linalg.cg(linalg.LinearOperator((3, 3), slope, dtype=float), x)[0]


def changes_a_class(jit):
    class Layer:
        count, rng = 0, None

    rng = np.random.default_rng(0)

    @jit
    def f(x):
        Layer.count += 1
        return x * rng.random()

    return lambda i: f(X), lambda: (Layer.count, rng.random())


def writes_through_a_second_name(jit):
    state = types.SimpleNamespace(flat=np.ones(6))
    state.w = state.flat[:3]

    @jit
    def f(x):
        state.flat += 1
        return x * state.w

    return lambda i: f(X), lambda: state.flat


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (reads_its_log, "appends to `losses`, and also reads it"),
        (maps_over_its_log, "takes for parameters"),
        (counts_a_shape, r"changes `state\.n`"),
        (outgrows_64_bits, "64 bits"),
        (spawns, r"`\.spawn`"),
        (shares_a_generator_with_a_primitive, "draws from too"),
        (shares_the_global_generator_with_scipy, "draws from too"),
        (stores_for_a_primitive, "which a primitive reads"),
        (draws_in_numba, "Numba's own generator"),
        (counts_in_a_solver(integrated, 0), "keeps a count"),
        (counts_in_a_solver(integrated, np.zeros(2)), "keeps a count"),
        (counts_in_a_solver(inverted, 0), "keeps a count"),
        (counts_in_a_variable, "keeps a count"),
        (keeps_the_last_time, "other state"),
        (changes_a_class, "Layer.count"),
        (writes_through_a_second_name, "shares memory"),
    ],
)
def test_what_cannot_be_replayed_runs_as_python_once(make, reason):
    with pytest.warns(ad.JitWarning, match=reason):
        found = history(make, ad.jit)
    assert_alike(found, history(make, lambda f: f))


def test_a_growing_list_whose_gradient_is_returned():
    net, f = Net(), ad.jit(ad.grad(Net.loss), strict=True)
    net.losses = []
    for count in range(4):
        assert f(net, X).losses == [0.0] * count
        net.losses.append(1.0)


@pytest.mark.parametrize(
    "line",
    [
        "if state.verbose: print('seen')",
        "if x[0] > 5: print('seen')",
        "state.verbose and print('seen')",
        "x = x + 0 if x[0] < 5 else print('seen') or x",
        "for _ in range(state.verbose): print('seen')",
    ],
)
def test_a_print_in_the_part_of_a_line_that_does_not_run(line, capsys):
    space = {"state": (state := types.SimpleNamespace(verbose=False))}
    exec(f"def f(x):\n    {line}\n    return 2 * x", space)  # a formatter would split the line
    f = ad.jit(space["f"])
    for x in (X, X + 1):
        assert_allclose(f(x), 2 * x)
    assert "2 call(s)" in f.explain() and not capsys.readouterr().out
    state.verbose = True
    with pytest.warns(ad.JitWarning, match="print"):
        assert_allclose([f(X + 9), f(X + 9)], [2 * X + 18] * 2)
    assert capsys.readouterr().out == "seen\n" * 2


def test_a_solvers_function_may_fill_a_cache():
    cache = {}

    def slope(y):
        if not cache:
            cache["rate"] = 2.0
        return cache["rate"] * y

    f = ad.jit(lambda x: integrated(slope, x), strict=True)
    for i in range(3):
        assert_allclose(f(X + i), (X + i) * np.exp(-2), 1e-2)
    assert "2 call(s)" in f.explain()


def test_a_counter_that_outgrows_a_small_dtype_raises():
    state = types.SimpleNamespace(n=0)

    @ad.jit
    def f(x):
        state.n += 50
        return x + state.n

    assert [f(np.zeros(1, np.int8))[0] for _ in range(2)] == [50, 100]
    with pytest.raises(OverflowError):
        f(np.zeros(1, np.int8))


def test_one_list_in_two_roles():
    f = ad.jit(lambda x, log, read: (log.append(x.sum()), x * len(read))[1])
    f(X, [], [])
    with pytest.warns(ad.JitWarning):
        assert_allclose(f(X, both := [], both), X)


def test_a_long_log_does_not_hinder_a_new_recording():
    losses = []
    f = ad.jit(lambda x: losses.append(x.sum()), strict=True)
    f(X)
    losses += list(np.zeros(60_000))
    f(X[:2])
    assert (losses[0], losses[-1], len(losses)) == (2, -1, 60_002)


def test_threads_that_differentiate_one_model():
    net = Net()
    net.training = False
    f = ad.jit(ad.grad(Net.loss), strict=True)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda n: f(net, np.ones((n % 3 + 1, 3))).w, range(12)))
    assert type(net.w) is np.ndarray and {type(w) for w in found} == {np.ndarray}
    assert_allclose(found, [2 * X * (n % 3 + 1) for n in range(12)])


@pytest.mark.parametrize("place", ["variable", "list", "array"])
def test_what_a_solvers_function_adds_up_locally_is_the_pythons(place):
    def f(a):
        work, items = 0.0, np.zeros(1) if place == "array" else [0.0]

        def residual(x):
            nonlocal work
            if place == "variable":
                work += 0.5
            else:
                items[0] += x
            return x * x - a

        return scipy.optimize.brentq(residual, 0, 9) + work + items[0]

    compiled = ad.jit(f)
    with pytest.warns(ad.JitWarning, match="keeps a count"):
        assert [compiled(a) for a in (2.0, 3.0, 50.0)] == [f(a) for a in (2.0, 3.0, 50.0)]
