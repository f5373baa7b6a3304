"""`jit(f)` returns, raises and writes what `f` does."""

import collections
import dataclasses
import inspect
import math
import multiprocessing
import numbers
import pickle
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autodiff as ad
from autodiff import JitError, JitWarning
from autodiff.compiler.jit import FREE_ATTEMPTS, MAX_RECORDINGS
from autodiff.compiler.recorder import graph_of

X = np.array([0.5, -1.0, 2.0])
Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Layer:
    w: np.ndarray
    name: str = "layer"

    def __post_init__(self):
        self.width = len(self.w)

    @ad.jit
    def apply(self, x):
        """Scale."""
        return x * self.w / self.width


@ad.jit
def cube(x):
    return x**3


def strict(f):
    return ad.jit(f, strict=True)


def recordings(f):
    return sum(line.startswith("recording") for line in f.explain().splitlines())


def assert_same(got, want):
    assert type(got) is type(want)
    if isinstance(want, dict):
        assert list(got) == list(want)
        got, want = list(got.values()), list(want.values())
    if isinstance(want, list | tuple):
        assert len(got) == len(want)
        for pair in zip(got, want):
            assert_same(*pair)
    elif hasattr(want, "__dict__"):
        assert_same(vars(got), vars(want))
    elif isinstance(want, np.ndarray | np.generic | float | complex):
        np.testing.assert_allclose(got, want, rtol=1e-6, strict=True)
    else:
        assert got == want


def check(f, *calls, count=1):
    """Each call, made twice, gives the plain result, from `count` recordings."""
    compiled = strict(f)
    for args in calls * 2:
        assert_same(compiled(*args), f(*args))
    assert recordings(compiled) == count


def test_nested_arguments_and_results():
    def f(p, layer):
        total = p["z"][0] * p["a"].x + p["a"].y
        return {"z": [total, None, "text"], "a": Point(total.sum(), 3), "b": Layer(layer.w * 2)}

    make = lambda k: ({"z": [X * k], "a": Point(k, np.float32(k))}, Layer(X + k))
    check(f, make(1.0), make(2.0))


def test_keywords():
    f = strict(lambda x, *, k=1.0, flip=False: -x * k if flip else x * k)
    for kwargs, factor in [({}, 1), ({"k": 2.0}, 2), ({"k": 3.0}, 3), ({"flip": True}, -1)] * 2:
        assert_same(f(X, **kwargs), X * factor)
    assert recordings(f) == 3


def test_static_arguments_count_by_type_and_value():
    check(lambda x, k: x * k, *[(np.arange(3, dtype=np.int8), k) for k in (1, 2, True)], count=3)


def test_a_function_made_for_each_call_is_compared_by_code_and_closure():
    f = strict(lambda g, x: g(x))
    scaled = lambda k: lambda x: x * k
    assert_same([f(scaled(k), X) for k in (2, 2, 3, 2)], [X * k for k in (2, 2, 3, 2)])
    assert recordings(f) == 2


def test_a_float_is_dynamic_and_stays_a_python_number():
    f = lambda x, rate: (x - rate * x, 1 - rate**2, abs(-rate) // 0.1, np.multiply(rate, 2), rate)
    check(f, *[(X.astype(np.float32), rate) for rate in (0.15, 0.25, 0.35)])


def test_python_arithmetic_keeps_its_errors_and_types():
    check(lambda a: a**0.5, (4.0,), (-4.0,), (9.0,), count=2)
    f = strict(lambda x, a: x * (1 / a))
    f(X, 2.0)
    with pytest.raises(ZeroDivisionError):
        f(X, 0.0)


@pytest.mark.parametrize(
    "read",
    [
        lambda a: float(str(a)),
        lambda a: len(f"{a}"),
        lambda a: a.as_integer_ratio()[1],
        lambda a: 2 if type(a) is float else 3,
    ],
)
def test_a_float_that_plain_code_reads_is_specialised(read):
    check(lambda x, a: x * read(a), (X, 1.0), (X + 1, 1.0), (X, 2.25), count=2)


@pytest.mark.parametrize("kind", [float, numbers.Real, np.generic, np.ndarray])
def test_a_float_has_its_own_type(kind):
    f = lambda x, a: x * a if isinstance(a, kind) else x
    assert_same([strict(f)(X, a) for a in (2.0, np.float32(2))], [f(X, 2.0), f(X, np.float32(2))])


def test_data_that_plain_code_reads_is_guarded_by_content():
    f = ad.grad(lambda w, data: np.sum(w * w) * float(str(data.max())))
    data, compiled = np.array([2.0, 3.0]), strict(f)
    for k in range(4):
        data[0] = 2.0 if k < 3 else 7.0
        assert_same(compiled(X + k, data), f(X + k, data))
    assert recordings(compiled) == 2


def test_a_function_that_reads_all_its_inputs_runs_as_python():
    f = ad.jit(lambda x: float(str(x.sum())))
    with pytest.warns(JitWarning, match="plain text"):
        assert [f(X), f(2 * X)] == [1.5, 3]


def test_branches_loops_and_shapes_that_depend_on_the_data():
    def f(x):
        while x.max() < 3:
            x = x * 2
        return x[x > 0], int(x[0])

    check(f, (X,), (X * 1.1,), (-X,), (np.abs(X),), count=3)


def test_integer_and_boolean_arrays_are_dynamic():
    f = ad.grad(lambda x, i, mask: np.sum(np.where(mask, x[i], 0) ** 2))
    check(f, (X, np.array([0, 0]), X[:2] > 0), (X, np.array([2, 1]), X[1:] > 0))


def test_a_traced_index_into_a_plain_array_is_checked():
    table = np.arange(3.0)
    check(lambda x: x * table[x.argmax()] + table[x > 0].sum(), (X,), (2 * X,), (-X,), count=2)


def test_an_error_is_the_functions_own():
    f = strict(lambda x, i: x[i])
    assert_same(f(X, np.array([1])), X[[1]])
    with pytest.raises(IndexError, match="out of bounds"):
        f(X, np.array([3]))
    assert_same(f(X, np.array([2])), X[[2]])


def test_an_error_that_the_function_catches():
    def f(a):
        try:
            return np.linalg.inv(a)
        except np.linalg.LinAlgError:
            return -a

    compiled = ad.jit(f)
    with pytest.warns(JitWarning, match="raised"):
        for a in [np.zeros((2, 2)), 2 * np.eye(2)] * 2:
            assert_same(compiled(a), f(a))


def test_errstate_is_honoured_outside_and_inside():
    def guarded(x):
        with np.errstate(divide="raise"):
            return 1 / x

    outer, inner = ad.jit(lambda x: 1 / x), ad.jit(guarded)
    outer(X)
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        outer(0 * X)
    with pytest.warns(JitWarning, match="errstate"):
        inner(X)
    with pytest.raises(FloatingPointError):
        inner(0 * X)


def step(x, y):
    x[1:] += y[:-1]
    y *= 2
    return x.sum()


def test_writes_reach_the_arguments():
    compiled, got, want = strict(step), (X.copy(), X + 1), (X.copy(), X + 1)
    for _ in range(3):
        assert_same((compiled(*got), got), (step(*want), want))


def test_updates_of_a_list_of_parameters():
    def descend(params, rate):
        for i, g in enumerate(ad.grad(lambda p: np.sum(p[0] * p[1]))(params)):
            params[i] -= rate * g
        return params

    compiled, got, want = strict(descend), [X.copy(), X + 1], [X.copy(), X + 1]
    for rate in (0.1, 0.2, 0.3):
        assert compiled(got, rate) is got
        assert_same(got, descend(want, rate))
    assert recordings(compiled) == 1


def test_a_write_waits_for_the_checks():
    def f(x):
        x += 1
        return 1 if x[0] > 2 else 0

    compiled, x = strict(f), X.copy()
    assert [compiled(x) for _ in range(3)] == [0, 1, 1]
    assert_same(x, X + 3)


@pytest.mark.parametrize("share", [lambda a: (a[:3], a[:3]), lambda a: (a[:3], a[1:])])
def test_arguments_that_share_memory(share):
    compiled, got, want = ad.jit(step), np.arange(4.0), np.arange(4.0)
    compiled(X.copy(), X.copy())
    with pytest.warns(JitWarning, match="memory"):
        for _ in range(2):
            assert_same((compiled(*share(got)), got), (step(*share(want)), want))


def test_an_argument_that_is_also_captured():
    captured = np.ones(3)

    @ad.jit
    def f(x):
        x += 1
        return x * captured.sum()

    assert_same(f(np.ones(3)), np.full(3, 6.0))
    assert_same(f(captured), np.full(3, 12.0))
    assert_same(f(np.ones(3)), np.full(3, 12.0))


def test_a_read_only_argument_raises():
    compiled, x = strict(step), X.copy()
    compiled(x, X.copy())
    x.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        compiled(x, X.copy())


def test_identity_of_arguments():
    f = ad.jit(lambda a, b: a * 2 if a is b else a * 3)
    with pytest.warns(JitWarning):
        assert_same([f(X, X.copy()), f(X, X), f(X, X.copy())], [X * 3, X * 2, X * 3])


def test_a_changed_container():
    @strict
    def f(state):
        state["x"] = state["x"] * 2

    state = {"x": X}
    f(state), f(state)
    assert_same(state, {"x": X * 4})


def test_results_alias_as_in_python():
    captured = np.ones(3)

    @strict
    def f(x):
        y = x * 2
        return x, x[1:], y, y, y[::-1], captured, np.ones(3)

    for _ in range(3):
        x = X.copy()
        same, tail, y, again, flipped, kept, ones = f(x)
        assert same is x and again is y and kept is captured
        tail[0], y[0] = 7, 8
        assert (x[1], flipped[-1], ones[0]) == (7, 8, 1)
        ones[0] = 0


def test_layout_decides_which_reshapes_are_views():
    def f(a):
        a.reshape(-1)[0] = 9
        return a.sum()

    compiled = strict(f)
    assert [compiled(np.zeros((2, 2), order=order)) for order in "CFCF"] == [9, 0, 9, 0]


@pytest.mark.parametrize(
    "x",
    [X[::-1], X.astype(">f8"), X.astype("f2"), X[:0], np.array(2.0), np.float32(2), 2.0, X + 1j],
)
def test_inputs_as_users_bring_them(x):
    check(ad.value_and_grad(lambda x: np.sum(np.abs(x) ** 2)), (x,))


def test_every_call_gives_the_same_bits():
    x = np.random.default_rng(0).normal(size=5000)
    f = strict(ad.value_and_grad(lambda x: np.sum(np.exp(np.sin(x)))))
    assert len({(y.tobytes(), g.tobytes()) for y, g in (f(x) for _ in range(3))}) == 1


@pytest.mark.filterwarnings("ignore::autodiff.JitWarning")
@pytest.mark.parametrize("strict", [False, True])
def test_a_primitive_draws_once_whatever_follows_it(strict):
    def outcomes(transform):
        rng, found = np.random.default_rng(0), []

        @ad.primitive("Draw")
        def draw(x):
            if (number := rng.random()) < 0.1:
                raise ValueError(number)
            return x + number

        def walk(x):
            while np.sum(x) < 1.5:
                x = draw(x)
            return x

        f = transform(walk)
        for start in np.linspace(-1, 1.4, 60):
            try:
                found.append(f(np.array([start]))[0])
            except ValueError as error:
                found.append(error.args)
        return found

    assert outcomes(lambda f: ad.jit(f, strict=strict)) == outcomes(lambda f: f)


def test_a_replay_that_rounds_into_another_branch_leaves_no_result_behind():
    double = ad.primitive("Double")(lambda x: 2 * x)

    def f(x, total, flag):
        y = double(x if np.sum(x) == total else -x)
        return y if flag > 0 else y + 1

    summed = strict(np.sum)
    samples = np.random.default_rng(0).normal(size=(50, 1000))
    x = next(x for x in samples if summed(x) != np.sum(x))
    compiled = strict(f)
    compiled(np.ones(1000), 1000.0, 1.0)
    total = float(summed(x))
    assert_same(compiled(x, total, -1.0), f(x, total, -1.0))


def test_a_primitives_body_runs_once_per_call():
    rng, registry = np.random.default_rng(0), ad.default_registry.copy()
    noisy = ad.primitive("Noisy")(lambda x: x + rng.random())
    registry.register("Noisy")(lambda op, g: (g,))
    f = strict(ad.grad(lambda x: noisy(x) ** 2 / 2, registry=registry))
    np.testing.assert_allclose([f(0.0) for _ in range(4)], np.random.default_rng(0).random(4))


def test_under_other_transforms():
    assert_same(ad.grad(lambda x: cube(x).sum())(X), 3 * X**2)
    assert_same(ad.vmap(cube)(X), X**3)
    assert_same(strict(lambda x: cube(x) + 1)(X), X**3 + 1)


def test_ever_changing_shapes_stop_being_recorded():
    f = ad.jit(lambda x: x.sum())
    with pytest.warns(JitWarning, match=r"args\[0\]` changes too often") as caught:
        assert [f(np.ones(n)) for n in range(60)] == list(range(60))
    assert len(caught) == 1
    assert FREE_ATTEMPTS <= recordings(f) < 2 * FREE_ATTEMPTS


def test_the_cache_is_bounded():
    f = strict(lambda x, n: n)
    assert [f(X, n) for n in range(50)] == list(range(50))
    assert recordings(f) == MAX_RECORDINGS


def test_a_frozen_constant_is_not_compared():
    frozen = ad.constant(np.ones(10_000))
    f = strict(lambda x: x * frozen[:3])
    assert_same([f(X), f(X)], [X, X])
    assert not any(c is not frozen and hasattr(c, "shape") and c.shape == frozen.shape
                   for c in f._recordings[0].guard.__globals__.values())  # fmt: skip


def test_name_docstring_signature_methods_and_pickle():
    assert (Layer.apply.__name__, Layer.apply.__doc__) == ("apply", "Scale.")
    assert list(inspect.signature(Layer(X).apply).parameters) == ["x"]
    with warnings.catch_warnings(action="error"):
        assert_same([Layer(X + k).apply(X) for k in (0, 1)], [X * X / 3, X * (X + 1) / 3])
    assert recordings(Layer.apply) == 1
    used = strict(np.sin)
    used(X)
    assert_same(pickle.loads(pickle.dumps(used))(X), np.sin(X))


def test_threads_share_one_function():
    f = strict(ad.grad(lambda x: np.sum(np.sin(x) * np.array([x[0], 1, 1]) if x[0] > 0 else x)))
    start = threading.Barrier(4)

    def work(k):
        start.wait()
        for i in range(20):
            x = X * (k + 1) * (-1) ** i
            assert_same(f(x), f.function(x))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_a_fork():
    def child():
        assert_same([cube(X), cube(X[:2])], [X**3, X[:2] ** 3])

    cube(X)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    assert process.exitcode == 0


@pytest.mark.parametrize("install", [sys.settrace, sys.setprofile])
def test_a_debugger_or_profiler_sees_the_python_that_runs(install):
    def f(x):
        print(end="")
        return x * 2

    seen, before = [], (sys.gettrace(), sys.getprofile())
    hook = lambda frame, event, _: seen.append((frame.f_code, event)) and None
    install(hook)
    try:
        with pytest.warns(JitWarning):
            results = ad.jit(f)(X), strict(lambda x: x * 2 if isinstance(x, object) else x)(X)
        assert hook in (sys.gettrace(), sys.getprofile())
    finally:
        sys.settrace(before[0])
        sys.setprofile(before[1])
    assert_same(results, (X * 2, X * 2))
    assert seen.count((f.__code__, "call")) == 1


def test_misuse():
    with pytest.raises(TypeError, match="takes a function"):
        ad.jit(3)
    with pytest.raises(JitError, match="returns a function"):
        strict(lambda x: lambda: x)(X)


def test_the_graph_of_a_run():
    c = np.ones(100)
    graph = graph_of(lambda x, n: (x * c + c) * n if x[0] > 0 else x, np.ones(100), 2)
    names = [node.op.name for node in graph.nodes if node.args]
    assert names == ["Index", "Greater", "Mul", "Add", "Mul"]
    assert sum(node.op.name == "Constant" and node.shape == (100,) for node in graph.nodes) == 1
    assert [bool(value) for _, value in graph.checks] == [True]


def test_a_shape_that_only_python_reads_is_checked():
    check(lambda x: x * len(x[x > 0]) + len(np.unique(x)), (X,), (-X,), (0 * X + 1,), count=3)


def test_rounding_and_truth_of_a_float():
    check(
        lambda x, a: (x * round(a, 2), round(a) if a else 0),
        (X, 2.675),
        (X, 3.1),
        (X, 0.0),
        count=2,
    )


def test_a_primitive_that_closes_over_the_functions_variables():
    def over_an_input(x, a):
        return ad.primitive("Scaled")(lambda z: z * a)(x)

    def over_a_loop_variable(x):
        for k in range(1, 4):
            x = ad.primitive("Scaled")(lambda z: z * k)(x)  # noqa: B023
        return x

    check(over_an_input, (X, 2.0), (X + 1, 2.0), (X, 3.0), count=2)
    compiled = ad.jit(over_a_loop_variable)
    with pytest.warns(JitWarning, match="primitive Scaled"):
        assert_same([compiled(X), compiled(X)], [6 * X, 6 * X])


def test_a_solver_passed_as_an_argument():
    def f(solve, a):
        return ad.grad(lambda a: ad.implicit_root(lambda x, a: x * x - a, solve)(a))(a)

    positive, negative = map(lambda s: lambda a: s * math.sqrt(a), (1, -1))  # noqa: C417
    check(f, (positive, 4.0), (positive, 9.0), (negative, 4.0), count=2)


def test_a_buffer_kept_from_an_earlier_tape():
    kept = []
    ad.grad(lambda x: kept.append(np.ones(3)) or x)(1.0)
    f = strict(lambda x: x * kept[0].sum())
    assert_same(np.asarray(f(X)), 3 * X)
    kept[0][0] = 2
    assert_same(np.asarray(f(X)), 4 * X)


def test_arguments_with_cycles_and_long_lists():
    loop = [X]
    loop += [loop, loop]
    check(lambda items: items[1][2][0] * 2, (loop,))
    check(lambda x, data: x * sum(data), (X, [0.5] * 5000), (X, [1.5] * 5000), count=2)


def test_a_float_stays_dynamic_when_all_the_data_is_pinned():
    check(ad.grad(lambda a, data: a * a * float(data.sum())), (1.0, X), (2.0, X))


def test_scipys_functions_directly_and_in_a_closure():
    logsumexp = pytest.importorskip("scipy.special").logsumexp
    check(logsumexp, (X,), (2 * X,))
    check(lambda x: logsumexp(x) * 2, (X,), (2 * X,))
