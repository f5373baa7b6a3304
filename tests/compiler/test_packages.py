"""Installed packages, of which `jit` guards what a call really reads."""

import functools
import sys
import textwrap
import threading
import types

import numpy as np
import pytest

import autodiff as ad
from autodiff import JitError, JitWarning

X = np.array([1.0, 2.0, 3.0])
PRELUDE = """
import contextvars, copy, dataclasses, functools, importlib, inspect, operator, os, re, sys
import threading, time, types, weakref
import numpy as np

class Unit:
    offset = 0
    def __init__(self, scale=2.0):
        self.scale = scale

unit = Unit()
units = {f"u{i}": Unit(float(i)) for i in range(3000)}
"""


@pytest.fixture
def install(monkeypatch):
    def made(source, name="parcel"):
        module = types.ModuleType(name)
        module.__file__ = f"/site-packages/{name}.py"
        monkeypatch.setitem(sys.modules, name, module)
        exec(compile(PRELUDE + textwrap.dedent(source), module.__file__, "exec"), vars(module))
        return module

    return made


# A package whose `read()` gives a number, and a statement that changes that number.
READS = {
    "global": ("rate = 2\ndef read(): return rate", "rate = 5"),
    "attribute": ("def read(): return unit.scale", "unit.scale = 5"),
    "class attribute": ("def read(): return unit.offset", "Unit.offset = 5"),
    "new attribute": ("def read(): return unit.offset", "unit.offset = 5"),
    "computed name": ("def read(): return getattr(unit, 'sca' + str('le'))", "unit.scale = 5"),
    "name in a loop": (
        "def read(): return sum(getattr(unit, n[::-1]) for n in ('tesffo', 'elacs'))",
        "unit.scale = 5",
    ),
    "starred getattr": (
        "def read(): return getattr(*[unit, 'ELACS'.lower()[::-1]])",
        "unit.scale = 5",
    ),
    "mapped getattr": (
        "def read(): return sum(map(getattr, [unit], ['elacs'[::-1]]))",
        "unit.scale = 5",
    ),
    "absent attribute": ("def read(): return getattr(read, 'ra' + str('te'), 1)", "read.rate = 5"),
    "vars": ("def read(): return sum(vars(unit).values())", "unit.scale = 5"),
    "dict": ("def read(): return sum(unit.__dict__.values())", "unit.scale = 5"),
    "copy": ("def read(): return sum(vars(copy.deepcopy([unit])[0]).values())", "unit.scale = 5"),
    "super": (
        "class Sub(Unit):\n def get(self): return super().offset\ndef read(): return Sub().get()",
        "Unit.offset = 5",
    ),
    "default": ("def read(rate=2): return rate", "read.__defaults__ = (5,)"),
    "signature": (
        "def g(a=2): pass\ndef read(): return inspect.signature(g).parameters['a'].default",
        "g.__defaults__ = (5,)",
    ),
    "closure": (
        "def made(rate):\n return lambda: [rate for _ in 'a'][0]\nread = made(2)",
        "read.__closure__[0].cell_contents = 5",
    ),
    "other branch": ("on = False\ndef read(): return unit.scale if on else 1", "on = True"),
    "module as a value": (
        "def home(): return sys.modules[__name__]\nrate = 2\ndef read(): return home().rate",
        "rate = 5",
    ),
    "imported by name": (
        "rate = 2\ndef read(): return importlib.import_module(__name__).rate",
        "rate = 5",
    ),
    "thread's setting": (
        "local = threading.local()\ndef read(): return getattr(local, 'rate', 2)",
        "local.rate = 5",
    ),
    "context": (
        "rate = contextvars.ContextVar('r', default=2)\ndef read(): return rate.get()",
        "rate.set(5)",
    ),
    "weak reference": (
        "held = weakref.ref(unit)\ndef read(): return held().scale",
        "unit.scale = 5",
    ),
    "under a lock": (
        "lock = threading.RLock()\ndef read():\n with lock: return unit.scale",
        "unit.scale = 5",
    ),
    "own descriptor": (
        """
        class shared(property):
            def __get__(self, x, cls): return self.fget(cls)
        Unit.twice = shared(lambda cls: 2 * cls.offset)
        def read(): return Unit.twice
        """,
        "Unit.offset = 5",
    ),
    "array with attributes": (
        """
        class Measured(np.ndarray): pass
        g = np.ones(1).view(Measured)
        g.unit = unit
        def read(): return float(g[0]) * g.unit.scale
        """,
        "g[0] = 5",
    ),
    "entry of a registry": ("def read(): return units['u7'].scale", "units['u7'].scale = 5"),
    "replaced entry": ("def read(): return units['u7'].scale", "units['u7'] = Unit(5.0)"),
    "new entry": ("def read(): return units.get('new', unit).scale", "units['new'] = Unit(5.0)"),
    "registry by a getter": (
        "def read(): return sum(map(operator.attrgetter('scale'), units.values()))\n"
        "units = dict(list(units.items())[:40])",
        "units['u7'].scale = 5",
    ),
    "registry with a class of its own": (
        "class Table(dict): pass\ntable = Table({u: 2 for u in list(units.values())[:40]})\n"
        "def read(): return table[units['u7']]",
        "table[units['u7']] = 5",
    ),
    "dataclass": (
        "@dataclasses.dataclass(frozen=True)\nclass Pair:\n a: int\n b: object = None\n"
        "pair = Pair(2)\ndef read(): return dataclasses.astuple(Pair(1, pair))[1][0]",
        "object.__setattr__(pair, 'a', 5)",
    ),
    "cache filled at first": (
        "known = {}\ndef read():\n if 1 not in known: known[1] = unit.scale\n return known[1]",
        "known[1] = 5",
    ),
    "cached object": (
        "made = functools.cache(Unit)\ndef read(): return made().scale",
        "made().scale = 5",
    ),
    "beside what is impure": (
        """
        unit.rng, ways = np.random.RandomState(), {"clock": time.time, "fixed": lambda: rate}
        rate = 2
        def read(): return ways["fixed"]() * len(vars(unit))
        """,
        "rate = 5",
    ),
}


@pytest.mark.parametrize("source, edit", READS.values(), ids=READS)
def test_what_a_package_reads_is_guarded(install, source, edit):
    package = install(source)
    f = lambda x: np.sum(x * x) * package.read()
    compiled = ad.jit(ad.grad(f), strict=True)
    before = [compiled(X) for _ in range(3)]
    assert np.allclose(before, 2 * X * package.read())
    assert not compiled.explain().splitlines()[0].endswith(" 1 call(s)")
    assert compiled.explain().startswith("recording")
    exec(edit, vars(package))
    assert np.allclose(compiled(X), 2 * X * package.read())
    assert not np.allclose(compiled(X), before[0])


def test_what_it_does_not_read_causes_no_recording(install):
    package = install("other = 1\ndef read(): return units['u7'].scale if other else time.time()")
    compiled = ad.jit(lambda x: x * package.read(), strict=True)
    for package.units["u8"].scale in range(3):
        assert np.allclose(compiled(X), 7 * X)
    assert compiled.explain().splitlines()[0].endswith(" 3 call(s)")


def test_an_entry_that_the_user_reads(install):
    package = install("def find(name): return units[name]")
    compiled = ad.jit(lambda x: x * package.find("u7").scale, strict=True)
    for package.units["u7"].scale in (1.0, 1.0, 4.0):
        assert np.allclose(compiled(X), package.units["u7"].scale * X)


def test_entries_that_only_a_transform_reads(install):
    package = install("def total(table): return sum(u.scale * u.n for u in table)")
    exec(
        "few = [Unit() for _ in range(40)]\nfor u in few: u.n = 1\ndef some(): return few",
        vars(package),
    )
    f = lambda x: package.total(ad.tree.map(lambda w: w * x, package.some()))
    compiled = ad.jit(f, strict=True)
    assert compiled(1.0) == compiled(1.0) == 80
    package.few[3].n = 5
    assert compiled(1.0) == 88
    package.few[3].scale = 4.0
    assert compiled(1.0) == 98


def test_a_function_that_its_package_compiles_on_first_use(install):
    package = install(
        "def late(): return 2\ndef read():\n read.__code__ = late.__code__\n return 2"
    )
    read = package.read
    compiled = ad.jit(lambda x: x * read(), strict=True)
    assert [compiled(1.0) for _ in range(3)] == [2, 2, 2]
    assert compiled.explain().startswith("recording")


def test_a_package_that_stores_what_it_had_beside_a_draw(install):
    package = install(
        "known = {}\ndef read():\n known[1] = (Unit(), int)\n return known[1][0].scale"
    )
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    compiled = ad.jit(lambda x: x * package.read() * rng.random(), strict=True)
    assert np.allclose([compiled(1.0) for _ in range(5)], 2 * twin.random(5))


def test_a_package_in_a_loop_beside_a_line_that_does_not_run(install):
    package = install("rate = 0.5\ndef step(y): return y + rate")
    step = package.step

    def f(y, is_loud=False):
        for _ in range(200):
            y = step(y)
        if is_loud:
            print(y)
        return y

    compiled = ad.jit(f, strict=True)
    assert compiled(0.0) == compiled(0.0) == 100
    package.rate = 1.0
    assert compiled(0.0) == 200


def test_the_environment_and_the_imported_modules(install, monkeypatch):
    package = install("def read(): return int(os.environ.get('N', 1)) + ('rare' in sys.modules)")
    compiled = ad.jit(lambda x: x * package.read(), strict=True)
    assert compiled(1.0) == compiled(1.0) == 1
    monkeypatch.setenv("N", "5")
    assert compiled(1.0) == 5
    install("", "rare")
    assert compiled(1.0) == 6


def test_each_thread_has_its_own_settings(install):
    package = install("local = threading.local()\ndef read(): return getattr(local, 'rate', 2)")
    compiled, found = ad.jit(lambda x: x * package.read(), strict=True), []
    package.local.rate = 5
    thread = threading.Thread(target=lambda: found.append(compiled(1.0)))
    found.append(compiled(1.0))
    thread.start(), thread.join()
    assert found == [5, 2]


# Each call of `read()` gives another number.
CHANGES = {
    "counter": "def read():\n unit.scale += 1\n return unit.scale",
    "by name": "def read():\n setattr(unit, 'a', getattr(unit, 'a', 0) + 1)\n return unit.a",
    "counter in a registry": "def read():\n units['u7'].scale += 1\n return units['u7'].scale",
    "list": "log = []\ndef read():\n log.append(1)\n return len(log)",
    "clock in a table": "ways = [time.perf_counter_ns]\ndef read(): return ways[0]()",
    "clock called by a builtin": (
        "ways = [time.perf_counter_ns]\ndef read(): return next(iter(ways[0], None))"
    ),
    "generator": "unit.rng = np.random.default_rng()\ndef read(): return unit.rng.random()",
    "global generator": "def home(): return np\ndef read(): return home().random.rand()",
    "all modules": "def read():\n every = sys.modules\n return every['time'].perf_counter_ns()",
}


@pytest.mark.filterwarnings("ignore::autodiff.JitWarning")
@pytest.mark.parametrize("source", CHANGES.values(), ids=CHANGES)
def test_a_packages_effects_happen_on_each_call(install, source):
    package = install(source)
    compiled = ad.jit(lambda x: x * package.read())
    found = [compiled(1.0) for _ in range(6)]
    assert len(set(found)) == 6
    if "+" in source or "append" in source:
        assert np.array_equal(np.diff(found), np.ones(5))


def test_effects_that_do_not_settle_are_reported(install):
    package = install(CHANGES["list"])
    strict = ad.jit(lambda x: x * package.read(), strict=True)
    with pytest.raises(JitError, match="log"):
        for _ in range(3):
            strict(1.0)


def test_an_impure_function_that_a_package_hands_to_the_user(install):
    package = install("ways = [time.perf_counter_ns]\ndef every(): return ways")
    with pytest.raises(JitError, match="ways"):
        ad.jit(lambda x: x * package.every()[0](), strict=True)(1.0)


def test_a_test_of_the_type_within_a_line(install):
    package = install("def scaled(x): return 2 * x if type(x).__name__ == 'ndarray' else x")
    with pytest.warns(JitWarning, match="another path"):
        compiled = ad.jit(lambda x: package.scaled(x))
        assert np.allclose([compiled(X), compiled(X)], 2 * X)


def test_scikit_learn_compiles_and_follows_a_new_fit():
    linear = pytest.importorskip("sklearn.linear_model")
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    data = np.random.default_rng(0).normal(size=(8, 3))
    model = make_pipeline(StandardScaler(), linear.LinearRegression())
    compiled = ad.jit(ad.grad(lambda x: model.predict(x[None])[0]), strict=True)
    for slopes in (X, -X):
        model.fit(data, data @ slopes)
        assert np.allclose([compiled(X), compiled(2 * X)], slopes)
    assert compiled.explain().splitlines()[0].endswith(" 2 call(s)")


def test_xarray_compiles_and_follows_its_labels():
    xr = pytest.importorskip("xarray")
    a, b = (xr.DataArray(X.copy(), {"x": labels}) for labels in ([0, 1, 2], [2, 1, 0]))
    compiled = ad.jit(ad.grad(lambda w: (a * w * b).sum("x").item()), strict=True)
    calls = functools.partial(map, compiled, [X, X, X])
    assert np.allclose([*calls()], X * X[::-1])
    assert compiled.explain().startswith("recording")
    b["x"] = [0, 1, 2]
    assert np.allclose([*calls()], X * X)
    b[0] = 7
    assert np.allclose([*calls()], X * [7, 2, 3])


def test_explain_blames_no_loop_on_a_function_that_has_none():
    from sklearn.linear_model import LinearRegression

    model = LinearRegression().fit(np.eye(3), X)
    compiled = ad.jit(ad.grad(lambda x: model.predict(x).sum()), strict=True)
    np.testing.assert_allclose(compiled(np.ones((1, 3)))[0], model.coef_)
    assert "unrolled" not in compiled.explain()
