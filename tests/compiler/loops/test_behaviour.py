"""A compiled loop under other transforms, and where it must leave a call to the Python."""

import math
import signal
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
import strictarray

import autodiff as ad
from autodiff.codegen.loops import native
from autodiff.compiler.loops import passes

P, DATA = np.array([0.6, 0.3]), np.random.default_rng(0).normal(size=50)
SCALE = 1.0


def assert_compiled(f, fallbacks=False):
    report = f.explain()
    assert ": compiled" in report and "unrolled" not in report, report
    assert ("fallback" in report) == fallbacks and "recording 2" not in report, report


def path(p, data):
    out, x = np.zeros(len(data)), 0.5
    for t, y in enumerate(data):
        x = p[0] * math.sin(x) + p[1] * y
        if x > 0.2:
            x *= p[0]
        out[t] = x
    return out


def loss(p, data):
    return np.sum(path(p, data) ** 2)


TRANSFORMS = {
    "value": loss,
    "jvp": lambda p, data: ad.jvp(lambda q: path(q, data), (p,), (p * p,))[1],
    "forward_jacobian": ad.jacobian(path, mode="forward"),
    "reverse_jacobian": ad.jacobian(path, mode="reverse"),
    "hessian": ad.hessian(loss),
    "third": ad.grad(lambda p, data: ad.grad(lambda q: ad.grad(loss)(q, data)[0])(p)[1]),
    "checkpoint": ad.grad(ad.checkpoint(loss)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_work_through_a_loop(name):
    compiled = ad.jit(TRANSFORMS[name], strict=True)
    for data in DATA, -DATA:
        np.testing.assert_allclose(compiled(P, data), TRANSFORMS[name](P, data), 1e-9, 1e-12)
    assert_compiled(compiled)


def test_each_example_of_a_batch_takes_its_own_branches():
    batch = np.outer([1, -1, 0.5], DATA)
    expected = np.array([ad.grad(loss)(P, data) for data in batch])
    each = ad.jit(ad.vmap(ad.grad(loss), (None, 0)))
    total = ad.jit(ad.grad(lambda p, batch: ad.vmap(loss, (None, 0))(p, batch).sum()))
    np.testing.assert_allclose(each(P, batch), expected)
    np.testing.assert_allclose(total(P, batch), expected.sum(0))
    assert each.explain().count("call CompiledLoop ") <= 1
    assert_compiled(total)


def guarded_root(p, data):
    total = 0.0
    for y in data:
        total += np.where(y > 0, np.sqrt(y * p[0]), p[1])
    return total


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("transform", [ad.grad, ad.hessian])
def test_a_discarded_entry_gives_no_nan(transform):
    compiled = ad.jit(transform(guarded_root))
    np.testing.assert_allclose(compiled(P, DATA), transform(guarded_root)(P, DATA))
    assert_compiled(compiled)


def failing(p, data, places):
    total = 0.0
    for y, i in zip(data, places):
        if y > 100:
            raise KeyError(f"{y} is too large")
        total += math.log(p[0] + y * y - y**3 * (y > 10)) * data[i] + 1 / float(y)
    return total


@pytest.mark.parametrize("is_first", [False, True])
def test_errors_are_the_pythons_own(is_first):
    compiled, places = ad.jit(failing), np.arange(50)
    if not is_first:
        compiled(P, DATA, places)
    cases = {
        IndexError: (1, 50),
        KeyError: (101, 0),
        ValueError: (11, 0),
        ZeroDivisionError: (0, 0),
    }
    for error, (y, i) in cases.items():
        args = P, np.where(places == 40, y, DATA), np.where(places == 40, i, places)
        with pytest.raises(error) as plain:
            failing(*args)
        with pytest.raises(error) as found:
            compiled(*args)
        assert str(found.value) == str(plain.value) and found.value.__context__ is None
    np.testing.assert_allclose(compiled(P, DATA, places), failing(P, DATA, places))
    assert_compiled(compiled)


def test_a_failed_call_leaves_its_arguments_as_the_python_does():
    def step(w, data, places):
        w *= 0.5
        w -= ad.grad(failing)(w, data, places)

    compiled, w = ad.jit(step), P.copy()
    compiled(P.copy(), DATA, np.arange(50))
    with pytest.raises(IndexError):
        compiled(w, DATA, np.arange(50) + 1)
    np.testing.assert_array_equal(w, 0.5 * P)


def test_a_branch_on_a_tie_raises_as_in_eager_mode():
    def f(p, data):
        total = 0.0
        for y in data:
            rate = p[0] - y
            total += 1.0 if rate == 0 else math.expm1(rate) / rate
        return total

    compiled = ad.jit(ad.grad(f))
    np.testing.assert_allclose(compiled(P, DATA), ad.grad(f)(P, DATA))
    with pytest.raises(ad.AutodiffError, match="equals something exactly"):
        compiled(P, np.where(np.arange(50) == 30, P[0], DATA))


def test_a_test_on_a_clipped_value_is_no_tie():
    def f(p, data):
        level, total = 0.0, 0.0
        for y in data:
            level = max(level + y - p[0], 0.0)
            total += p[1] if level == 0 else level
        return total

    compiled = ad.jit(ad.grad(f))
    np.testing.assert_allclose(compiled(P, DATA), ad.grad(f)(P, DATA))
    assert_compiled(compiled)


class Reporter:
    def __init__(self, limit):
        if not isinstance(limit, int | float):
            raise TypeError(type(limit))
        self.limit = limit

    @property
    def factor(self):
        if self.limit < 0:
            print("negative")
        return 2.0


def reporting(p, data):
    total, reporter = 0.0, Reporter(5)
    for y in data:
        try:
            total += p[0] * math.exp(y) * reporter.factor
        except OverflowError:
            total = 0.0
        if y < -reporter.limit:
            print("low", y)
        elif y > reporter.limit:
            total *= SCALE
    return total


def test_a_branch_not_taken_is_guarded_and_has_no_side_effects(monkeypatch, capsys):
    compiled, spiked = ad.jit(reporting), lambda y: np.where(np.arange(50) == 9, y, DATA)
    compiled(P, DATA)
    assert_compiled(compiled)
    assert not capsys.readouterr().out
    compiled(P, spiked(-6))
    assert capsys.readouterr().out == "low -6.0\n"
    monkeypatch.setattr(sys.modules[__name__], "SCALE", 3.0)
    for data in spiked(6), spiked(1000):
        np.testing.assert_allclose(compiled(P, data), reporting(P, data))


def test_a_module_that_the_call_imports_is_guarded(tmp_path, monkeypatch):
    def f(p, data):
        import late_settings

        return loss(p, data) * late_settings.Settings(1.0).scale * late_settings.SCALE

    text = "import collections\nSCALE = 2\nSettings = collections.namedtuple('Settings', 'scale')"
    (tmp_path / "late_settings.py").write_text(text, "utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    compiled = ad.jit(f)
    try:
        np.testing.assert_allclose(compiled(P, DATA), 2 * loss(P, DATA))
        sys.modules["late_settings"].SCALE = 3
        np.testing.assert_allclose(compiled(P, DATA), 3 * loss(P, DATA))
    finally:
        del sys.modules["late_settings"]
    assert compiled.explain().endswith(": compiled")


def test_side_effects_happen_once_in_each_call():
    log, rng = [], np.random.default_rng(0)

    def f(p, data):
        for y in data:
            log.append(1)
            p = p * 0.9 + y * rng.random()
        return p

    with warnings.catch_warnings(action="ignore", category=ad.JitWarning):
        found = ad.jit(f)(P, DATA)
    assert len(log) == 50
    rng = np.random.default_rng(0)
    np.testing.assert_allclose(found, f(P, DATA))


def test_a_wrong_guess_is_mended():
    def f(p, data):
        kept, x = [], 1.0
        while x > 1e-3:
            x *= p[0]
            kept.append(x)
        return sum(kept) + sum(np.sum(data[i : i + 3]) for i in range(50))

    compiled = ad.jit(f)
    for p in P, np.array([0.99995, 0]):
        np.testing.assert_allclose(compiled(p, DATA), f(p, DATA))
    assert "fallback" not in compiled.explain() and "unrolled" not in compiled.explain()


def test_explain_says_why_a_loop_is_unrolled():
    def f(p, data):
        for y in data:
            p = np.fft.irfft(np.fft.rfft(p)) * y
        return p

    (compiled := ad.jit(f))(P, DATA)
    line = f.__code__.co_firstlineno + 1
    assert f"{__file__}:{line}: unrolled, because it uses Rfft on complex" in compiled.explain()


def test_explain_names_a_caller_without_source():
    (compiled := ad.jit(eval("lambda p, data: loss(p, data)")))(P, DATA)
    assert "unrolled, because `<lambda>` has no source" in compiled.explain()


def test_a_loop_on_device_arrays_is_right():
    def f(p, data):
        x = p
        for y in data:
            x = np.tanh(x * p + y)
        return x.sum()

    found = ad.jit(ad.grad(f))(strictarray.asarray(P), strictarray.asarray(DATA))
    np.testing.assert_allclose(found.get(), ad.grad(f)(P, DATA))


def waves(speed, steps):
    total = 0.0
    for shot in range(4):
        old, u = np.zeros(200), np.sin(np.arange(200.0) + shot)
        for _ in range(steps):
            new = 2 * u - old
            new[1:-1] += speed[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2])
            old, u = u, 0.999 * new
            if u[0] > 1e9:
                break
        total += u @ u
    return total


def peak_of(f, *args):
    f(*args)
    native.drop_spare_stack()
    tracemalloc.start()
    try:
        return f(*args), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_past_its_budget_a_gradient_recomputes(monkeypatch):
    speed = np.linspace(0.1, 0.2, 200)
    expected, stored = peak_of(ad.jit(ad.grad(waves)), speed, 3000)
    monkeypatch.setattr(passes, "BUDGET", 2**18)
    found, recomputed = peak_of(ad.jit(ad.grad(waves)), speed, 3000)
    np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert recomputed < 2**19 and stored > 2**24


def test_a_triangular_nest_stays_near_its_budget(monkeypatch):
    def f(x):
        total = 0.0
        for i in range(len(x)):
            for j in range(i):
                total += math.sin(x[i] * math.sin(x[j]))
        return total

    x = np.linspace(0, 1, 800)
    monkeypatch.setattr(passes, "BUDGET", 2**19)
    found, peak = peak_of(ad.jit(ad.grad(f)), x)
    whole = lambda x: np.sum(np.tril(np.sin(np.outer(x, np.sin(x))), -1))
    np.testing.assert_allclose(found, ad.grad(whole)(x), rtol=1e-10)
    assert peak < 2**20


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_a_signal_stops_an_endless_loop():
    def f(x):
        while x < 2:
            x = math.cos(x)
        return x + 1

    def interrupt(*_):
        raise KeyboardInterrupt

    compiled = ad.jit(lambda x: f(x[0]) if x[1] else 0)
    compiled(np.array([3.0, 1]))
    assert_compiled(compiled)
    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            compiled(np.array([0.0, 1]))
    finally:
        signal.signal(signal.SIGALRM, before)
    assert compiled(np.array([4.0, 1])) == 5
