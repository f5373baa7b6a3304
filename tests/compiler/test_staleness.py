"""Histories of calls and edits, in which `jit` must do all that the Python does."""

import abc
import collections
import dataclasses
import functools
import time
import types
import warnings

import numpy as np
import pytest

import autodiff as ad
from autodiff import JitError, JitWarning

X = np.array([1.0, 2.0, 3.0])
COMPILED, INTERPRETED = [], []


def listed_in(cases):
    return lambda case: cases.append(pytest.param(case, id=case.__name__)) or case


compiles, runs_as_python = listed_in(COMPILED), listed_in(INTERPRETED)


class Layer:
    def __call__(self, x):
        return 2 * x


@dataclasses.dataclass(eq=False)
class Weights:
    w: np.ndarray


def around(f, *edits):
    """The results of two calls at first, and after each edit."""
    found = [f(X), f(X)]
    for edit in edits:
        edit()
        found += [f(X), f(X)]
    return found


# Each case makes calls through `jit`, and returns what it has seen.


@compiles
def nested_cached_settings(jit):
    config = functools.cache(lambda: {"fit": types.SimpleNamespace(rates=[1.0])})
    f = jit(lambda x: x * config()["fit"].rates[0])
    return around(f, lambda: config()["fit"].rates.insert(0, 5.0), config.cache_clear)


@compiles
def bounded_cache(jit):
    table = functools.lru_cache(2)(lambda n: {n})
    f = jit(lambda x: x * len(table(1)))
    return around(f, lambda: table(1).add(7), lambda: [table(n) for n in (2, 3, 4)])


@compiles
def cache_cleared_after_its_source_changed(jit):
    source = [1.0]
    read = functools.cache(lambda: source[0])
    return around(jit(lambda x: x * read()), lambda: source.insert(0, 2.0), read.cache_clear)


@compiles
def cache_keyed_by_twins(jit):
    state, a, b = functools.cache(lambda layer: [1.0]), Layer(), Layer()
    state(a), state(b).append(2.0)
    f = jit(lambda x, layer: x * len(state(layer)))
    return [f(X, layer) for layer in (a, b, a, b)]


@compiles
def warm_cache_of_an_impure_function(jit):
    start = functools.cache(lambda: time.time() * 0 + 2)
    start()
    return around(jit(lambda x: x * start()))


@compiles
def decorator_shared_with_a_cached_function(jit):
    wrap, k = lambda g: lambda: g(), [1.0]
    one, scale = functools.cache(wrap(lambda: 1.0)), wrap(lambda: k[0])
    return around(jit(lambda x: x * one() * scale()), lambda: k.insert(0, 3.0))


@runs_as_python
def cached_list_that_the_call_appends_to(jit):
    log = functools.cache(lambda: [])
    return around(jit(lambda x: log().append(1) or x * len(log())))


@compiles
def cached_object_that_counts(jit):
    counter = functools.cache(lambda: types.SimpleNamespace(n=np.zeros(1)))
    return around(jit(lambda x: x * np.add(counter().n, 1, counter().n)))


@runs_as_python
def cached_generators(jit):
    parts = functools.cache(lambda: {"rng": np.random.default_rng(0)})
    return around(jit(lambda x: x * parts()["rng"].random()))


@compiles
def objects_in_containers(jit):
    a, b = Layer(), Layer()
    frozen, rates = [a], {a: 3.0}
    tests = [
        lambda layer: layer in frozen,
        lambda layer: layer != a,
        lambda layer: layer is a,
        lambda layer: frozen.count(layer),
        lambda layer: len({layer, a}),
        lambda layer: rates.get(layer, 0.0),
        lambda layer: layer.__call__ == a.__call__,
    ]
    functions = [jit(lambda x, layer, test=test: x * test(layer)) for test in tests]
    return [f(X, layer) for f in functions for layer in (b, a, b)]


@compiles
def nan_as_a_sentinel(jit):
    f = jit(lambda x, fill: x * (1.0 if fill is np.nan else np.nan_to_num(fill)))
    return [f(X, fill) for fill in (2.0, np.nan, float("nan"), 3.0, np.nan)]


@compiles
def functions_with_one_code(jit):
    first, second = ((lambda x: x) for _ in "12")
    f = jit(lambda x, g: x * (g in [first]))
    return [f(X, g) for g in (second, first, second)]


@compiles
def tied_dataclasses(jit):
    a, b = Weights(X), Weights(X + 1)
    f = jit(lambda layers: layers[1].w * len(set(layers)))
    g = jit(lambda x, layer: x * layer.w * (layer in [a]))
    return [f([a, b]), f([a, a]), f([b, a]), g(X, b), g(X, a), g(X, b)]


@compiles
def differentiated_object_that_is_also_captured(jit):
    model = Weights(X)
    f = jit(ad.grad(lambda other: np.sum(other.w * model.w)))
    return [f(model).w, f(model).w, f(Weights(2 * X)).w]


@compiles
def namespaces_compared(jit):
    given, usual = types.SimpleNamespace(depth=1), types.SimpleNamespace(depth=1)
    return around(jit(lambda x: x * (given == usual)), lambda: setattr(given, "depth", 2))


@compiles
def order_of_attributes(jit):
    layer = Layer()
    layer.a, layer.b = 1.0, 2.0
    f = jit(lambda x: x * next(iter(vars(layer).values())))
    return around(f, lambda: (delattr(layer, "a"), setattr(layer, "a", 1.0)))


@compiles
def attributes_that_no_instruction_names(jit):
    class Model:
        __order__ = 1

    model, act = Model(), lambda: None
    model.rate = 1.0
    f = jit(lambda x: x * Model.__order__ * len(act.__name__) * float("{0.rate}".format(model)))  # noqa: UP030, UP032
    edits = [(Model, "__order__", 2), (act, "__name__", "relu"), (model, "rate", 3.0)]
    return around(f, *(functools.partial(setattr, *edit) for edit in edits))


@compiles
def lineage_of_a_class(jit):
    class Marker(abc.ABC):  # noqa: B024
        k = 1.0

    class Other(abc.ABC):  # noqa: B024
        k = 2.0

    class Child(Marker):
        pass

    f = jit(lambda x: x * Child.k + isinstance(Layer(), Marker))
    return around(f, lambda: Marker.register(Layer), lambda: setattr(Child, "__bases__", (Other,)))


@compiles
def method_that_numpy_calls(jit):
    class Total:
        def sum(self, **options):
            return self.k

    total, add_up = Total(), np.sum
    total.k = 1.0
    return around(jit(lambda x: x * add_up(total)), lambda: setattr(total, "k", 2.0))


@compiles
def records_ranges_and_deques(jit):
    table = np.ones(1, [("k", float)])
    box = {"row": table[0], "steps": range(0, 3, 2), "recent": collections.deque([], 2)}
    f = jit(lambda x: x * box["row"]["k"] * box["steps"].stop * box["recent"].maxlen)
    return around(
        f,
        lambda: table["k"].fill(2),
        lambda: box.update(steps=range(0, 4, 2)),
        lambda: box.update(recent=collections.deque([], 3)),
    )


@compiles
def print_options(jit):
    third = np.array([1 / 3])
    f = jit(lambda x: x * len(f"{third}"))
    before = f(X)
    with np.printoptions(precision=2):
        return before, f(X)


@compiles
def what_pandas_keeps_beside_the_values(jit):
    pd = pytest.importorskip("pandas")
    days = pd.date_range("2020-01-01", periods=3, tz="UTC")
    frame = pd.DataFrame({"n": np.arange(3) + 2**60, "v": X, "c": list("aba"), "t": days}, days)
    frame["c"], frame.attrs["unit"], frame.gain = frame["c"].astype("category"), 1.0, 1.0

    def f(x):
        labels = frame.c.cat.codes.iloc[0], frame.t.dt.hour.iloc[0], frame.index.freq is None
        others = frame.attrs["unit"], frame.gain, frame.flags.allows_duplicate_labels
        return x + [(frame.n - 2**60).sum(), sum(labels), sum(others)]

    return around(
        jit(f),
        lambda: frame.__setitem__("n", frame.n + 1),
        lambda: frame.__setitem__("c", frame.c.cat.reorder_categories(["b", "a"])),
        lambda: frame.__setitem__("t", frame.t.dt.tz_convert("Asia/Tokyo")),
        lambda: setattr(frame.index, "freq", None),
        lambda: frame.attrs.update(unit=2.0),
        lambda: setattr(frame, "gain", 5.0),
        lambda: setattr(frame.flags, "allows_duplicate_labels", False),
    )


@compiles
def options_of_pandas(jit):
    pd = pytest.importorskip("pandas")
    f = jit(lambda x: x * pd.get_option("display.precision"))
    before = f(X)
    with pd.option_context("display.precision", 2):
        return before, f(X)


@compiles
def everyday_pandas(jit):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"g": list("aba"), "v": X}, pd.period_range("2020", periods=3, freq="M"))

    def f(x):
        means = frame.groupby("g").v.transform("mean") + frame.v.rolling(2, 1).sum()
        joined = pd.concat([frame, frame]).merge(frame.query("v > 1"), on="g").describe()
        return x * means.to_numpy() + joined.iloc[1, 0] + frame.g.str.len().sum()

    return around(jit(f), lambda: frame.__setitem__("v", X + 1))


@compiles
def columns_that_fill_caches_when_read(jit):
    pd = pytest.importorskip("pandas")
    columns = {"i": pd.array([1, None, 2], "Int64"), "v": X, "band": pd.cut(X, 2)}
    frame = pd.DataFrame(columns, pd.bdate_range("2020-01-01", periods=3))
    f = jit(
        lambda x: x * frame.i.sum() * frame.v.resample("2D").mean().sum() + frame.eval("v").sum()
    )
    return around(f, lambda: frame.__setitem__("i", frame.i.fillna(5)))


@runs_as_python
def variable_in_a_query(jit):
    space = {"frame": pytest.importorskip("pandas").DataFrame({"v": X}), "low": 0}
    f = eval("lambda x: x * len(frame.query('v > @low'))", space)
    return around(jit(f), lambda: space.update(low=2))


@runs_as_python
def method_added_to_pandas(jit):
    pd, k = pytest.importorskip("pandas"), [1.0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pd.Series, "scale", lambda self: k[0], raising=False)
        return around(jit(lambda x: x * pd.Series(X).scale()), lambda: k.insert(0, 2.0))


@runs_as_python
def clock_through_pandas(jit):
    pd = pytest.importorskip("pandas")
    f = jit(lambda x: x * pd.DatetimeIndex(["now"])[0].microsecond)
    return len({f(1.0) for _ in range(5)}) > 1


@runs_as_python
def pandas_prints(jit):
    frame = pytest.importorskip("pandas").DataFrame({"v": X})
    return around(jit(lambda x: frame.info() or x))


@runs_as_python
def scipy_prints(jit):
    integrate = pytest.importorskip("scipy.integrate")
    return around(jit(lambda x: x * integrate.romb(X, show=True)))


@compiles
def scipy_searches_in_silence(jit):
    optimize = pytest.importorskip("scipy.optimize")
    cost, methods = lambda t: (t[0] - 1) ** 2, ("BFGS", "L-BFGS-B", "SLSQP", "Nelder-Mead")

    def f(x):
        least = sum(optimize.minimize(cost, [0.0], method=name).x for name in methods)
        return x * least * optimize.least_squares(lambda t: t - 2, [0.0]).x

    return around(jit(f))


@compiles
def attribute_that_scipy_reads(jit):
    integrate, half = pytest.importorskip("scipy.integrate"), lambda t, y: y[0] - 0.5
    f = jit(lambda x: x * integrate.solve_ivp(lambda t, y: -y, (0, 2), [1.0], events=half).t[-1])
    return around(f, lambda: setattr(half, "terminal", True))


def assert_same_history(case, jit, capsys):
    expected, printed = case(lambda f: f), capsys.readouterr().out
    np.testing.assert_allclose(case(jit), expected, rtol=1e-12)
    assert capsys.readouterr().out == printed


@pytest.mark.filterwarnings("ignore:Pandas doesn't allow")
@pytest.mark.parametrize("case", COMPILED)
def test_it_compiles_and_follows_each_change(case, capsys):
    made = []

    def jit(f):
        made.append(ad.jit(f, strict=True))
        return made[-1]

    assert_same_history(case, jit, capsys)
    assert all(f.explain().startswith("recording") for f in made)


@pytest.mark.parametrize("case", INTERPRETED)
def test_it_runs_as_python(case, capsys):
    with pytest.warns(JitWarning):
        assert_same_history(case, ad.jit, capsys)
    with pytest.raises(JitError):
        case(functools.partial(ad.jit, strict=True))


def test_a_file_that_pandas_writes(tmp_path):
    frame, path = pytest.importorskip("pandas").DataFrame({"v": X}), tmp_path / "v.txt"
    name = str(path)
    f = ad.jit(lambda x: frame.to_string(name) or x)
    with pytest.warns(JitWarning, match="file"):
        for _ in range(3):
            f(X)
            path.unlink()


def outcome(f, *args, action):
    """What a call raises or returns, and the categories of its warnings."""
    with warnings.catch_warnings(record=True, action=action) as caught:
        warnings.simplefilter("ignore", JitWarning)
        try:
            result = np.round(f(*args), 9).tolist()
        except Exception as error:
            result = type(error)
    return repr(result), [warning.category for warning in caught]


@pytest.mark.parametrize("action", ["error", "always"])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(1 / np.exp(400 * (3 - x))),
        lambda x: np.where(x > 0, np.log(x), 0),
        lambda x: 7 // x.astype(int),
        lambda x: np.exp(np.where(x > 2, x, -np.inf) - np.max(np.where(x > 2, x, -np.inf))),
        ad.grad(lambda x: np.sum(np.sqrt(x - 1))),
        lambda x: ad.primitive("Root")(np.sqrt)(x - 1),
    ],
)
def test_the_callers_filters_get_numpys_warnings(f, action):
    compiled, good = ad.jit(f, strict=True), X + 1
    compiled(good)
    for x in (0 * X, good, 0 * X, good, good):
        assert outcome(compiled, x, action=action) == outcome(f, x, action=action)
    assert not compiled.explain().splitlines()[0].endswith(" 1 call(s)")


def test_warnings_that_the_function_counts():
    def f(x):
        with warnings.catch_warnings(record=True) as caught:
            y = np.log(x)
        return np.nan_to_num(y) + len(caught)

    compiled = ad.jit(f, strict=True)
    for x in (X, -X, X, -X):
        np.testing.assert_allclose(compiled(x), f(x))


def test_a_librarys_warning_is_given_once_per_call():
    stats, flat = pytest.importorskip("scipy.stats"), np.ones(3)
    f = lambda x: x * np.isnan(stats.pearsonr(flat, X)[0])
    compiled = ad.jit(f)
    for action in ("ignore", "ignore", "default", "always", "always", "error"):
        assert outcome(compiled, X, action=action) == outcome(f, X, action=action)
    assert "2 call(s)" in compiled.explain()


def test_the_filters_are_left_as_they_were():
    def f(x):
        raise KeyboardInterrupt

    before = list(warnings.filters)
    ad.jit(np.sin)(X)
    with pytest.raises(KeyboardInterrupt):
        ad.jit(f)(X)
    assert warnings.filters == before


@pytest.mark.parametrize("bad", [np.nan, np.inf, 300.0, -200.0, 300])
def test_a_number_that_an_integer_cannot_hold(bad):
    def f(x):
        out = np.array([x[0] * 0, 1], np.int8)
        out[1] = x[0]
        return out

    compiled = ad.jit(f, strict=True)
    for x in np.array([[1], [bad], [127]]):
        assert outcome(compiled, x, action="ignore") == outcome(f, x, action="ignore")
