"""What `jit` may compile, what it must notice, and what it must leave to Python."""

import collections
import contextlib
import copy
import dataclasses
import enum
import functools
import importlib
import itertools
import logging
import math
import operator
import os
import random
import sys
import time
import types
import warnings
from fractions import Fraction

import numpy as np
import pytest
from numpy import array, zeros

import autodiff as ad
from autodiff import JitError, JitWarning

X = np.array([0.5, -1.0, 2.0])
SCALE = 2.0
TABLE = np.array([1.0, 2.0, 3.0])
PURE, CHANGING, STATEFUL, IMPURE = [], [], [], []
Pair = collections.namedtuple("Pair", "a b")


def listed_in(cases):
    return lambda case: cases.append(pytest.param(case, id=case.__name__)) or case


pure, changing, stateful, impure = map(listed_in, (PURE, CHANGING, STATEFUL, IMPURE))


class Kind(enum.Enum):
    SINE = 1
    COSINE = 2


@dataclasses.dataclass(frozen=True)
class Settings:
    gain: float = 2.0
    order: int = 3
    kind: Kind = Kind.SINE
    logger: logging.Logger = logging.getLogger("unused")


class Base:
    offset = 1.0

    def shifted(self, x):
        return x + self.offset


class Model(Base):
    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.w = self.rng.normal(size=3)
        self.history = []
        self._gain = 2.0

    @property
    def gain(self):
        return self._gain

    @staticmethod
    def square(x):
        return x * x

    @classmethod
    def bias(cls):
        return cls.offset

    def shifted(self, x):
        return super().shifted(x) * self.gain

    def __call__(self, x):
        return np.sum(self.square(self.shifted(x)) * self.w) + self.bias()

    def noisy(self, x):
        return np.sum(x * self.rng.normal(size=3))

    def logged(self, x):
        self.history.append(len(self.history))
        return np.sum(x) * len(self.history)


class Slotted:
    __slots__ = ("k", "unset")

    def __init__(self):
        self.k = 2.0


# Each case builds a scalar function of X.


@pure
def globals_and_names_imported_from_numpy():
    def f(x):
        out = zeros(3)
        out[1:] = x[:2] * SCALE
        return np.sum(out * TABLE * array([x[0], 1.0, math.pi]))

    return f


@pure
def type_aliases():
    vector, number = list[float], int | float
    return lambda x: np.sum(x * vector([1, 2, 3])) * isinstance(SCALE, number)


@pure
def methods_properties_and_inheritance():
    return Model()


@pure
def frozen_dataclass_with_an_enum():
    s = Settings()
    return lambda x: np.sum((np.sin if s.kind is Kind.SINE else np.cos)(x) ** s.order) * s.gain


@pure
def local_containers_and_buffers():
    def f(x):
        terms, seen, total = [], {}, np.zeros(3)
        for i, (a, b) in enumerate(itertools.pairwise(x)):
            terms.append(a * b)
            seen[i] = a
            np.add(total, x * a, out=total)
        return sum(terms) + functools.reduce(operator.mul, seen.values()) + total.sum()

    return f


@pure
def local_class_and_generator():
    def f(x):
        class Accumulator:
            total = 0.0

        def powers():
            yield from (x**k for k in range(1, 4))

        sums = Accumulator()
        for p in powers():
            sums.total = sums.total + p.sum()
        return sums.total

    return f


@pure
def nonlocal_within_the_call():
    def f(x):
        total = 0.0

        def add(term):
            nonlocal total
            total = total + term

        for item in x:
            add(item * item)
        return total

    return f


@pure
def local_imports():
    def f(x):
        import math as m

        import numpy.linalg
        from numpy import tanh

        return numpy.linalg.norm(tanh(x)) * m.e

    return f


@pure
def module_as_a_value():
    def helper(xp, x):
        return xp.sum(xp.exp(x)) + xp.linalg.norm(x)

    return functools.partial(helper, np)


@pure
def print_on_a_branch_not_taken():
    def f(x, verbose=False):
        if verbose:
            print(time.time(), x)
        if np.any(np.isnan(x)):
            warnings.warn("NaN", stacklevel=2)
            raise ValueError(f"bad {x}")
        return np.sum(x**2)

    return f


@pure
def generator_seeded_inside():
    def f(x, seed=3):
        noise = np.random.default_rng(seed).normal(size=3) + np.random.RandomState(1).rand(3)
        return np.sum(x * noise) * np.random.RandomState(seed=seed).rand()

    return f


@pure
def decorators_and_context_managers():
    def doubled(g):
        @functools.wraps(g)
        def wrapper(*args, **kwargs):
            return 2 * g(*args, **kwargs)

        return wrapper

    @contextlib.contextmanager
    def quiet():
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield

    @doubled
    def f(x):
        with quiet():
            return np.sum(np.sin(x))

    return f


@pure
def error_settings_that_are_restored():
    def f(x):
        old = np.seterr(all="ignore")
        y = np.sum(x * x)
        np.seterr(**old)
        return y

    return f


@pure
def cached_helper_beside_a_type_test():
    @functools.cache
    def weights(n):
        return np.hanning(n) + 1

    return lambda x: np.sum(weights(len(x)) * x) if isinstance(x, np.ndarray) else x


@pure
def cached_helper():
    @functools.lru_cache
    def nodes(n):
        return np.polynomial.legendre.leggauss(n)

    return lambda x: np.sum(nodes(3)[1] * np.exp(x * nodes(3)[0]))


@pure
def recursion_and_a_deep_chain_of_helpers():
    def power(x, n):
        return x if n == 1 else x * power(x, n - 1)

    f = lambda x: np.sum(power(x, 4))
    for _ in range(60):
        f = (lambda g: lambda x: g(x) + x[0])(f)
    return f


@pure
def assorted_captured_values():
    pair, names = Pair(2.0, TABLE), {"a", "b"}
    space, slotted = types.SimpleNamespace(k=Fraction(1, 2)), Slotted()
    table = collections.OrderedDict(rows=[[1.0, 2.0]] * 20, part=slice(1, None), kind=np.float64)
    poly, eps = np.poly1d([1.0, 2.0]), np.finfo(float)

    def f(x):
        k = pair.a * len(names) * float(space.k) * slotted.k * table["rows"][3][1] * poly(2.0)
        k += eps.eps + sys.float_info.epsilon + np.r_[1.0, 2.0][1] + table["kind"](1)
        return np.sum((x * pair.b)[table["part"]]) * k

    return f


@pure
def computed_attribute_names():
    space = types.SimpleNamespace(w0=1.0, w1=2.0, name="tanh")
    return lambda x: sum(getattr(space, f"w{i}") * getattr(np, space.name)(x[i]) for i in (0, 1))


@pure
def type_tests_and_copies():
    def f(x):
        if not isinstance(x, np.ndarray) or not hasattr(x, "shape"):
            raise TypeError
        try:
            y = copy.deepcopy(x)
        except TypeError:
            return 0.0
        return np.sum(y * y)

    return f


@pure
def transforms_inside():
    @ad.custom_gradient
    def halved(x):
        return x, lambda g: g / SCALE

    inner = ad.jit(ad.vmap(ad.grad(lambda t: np.sin(t) * t)))
    return lambda x: np.sum(inner(x) * halved(x)) + np.sum(ad.nn.relu(x))


@pure
def scipy_on_constants_and_traced_values():
    pytest.importorskip("scipy")
    from scipy import interpolate, sparse, special, stats

    matrix, frozen = sparse.eye(3, format="csr"), stats.norm(1.0, 2.0)
    factors = importlib.import_module("scipy.sparse.linalg").splu(matrix.tocsc())
    spline = interpolate.CubicSpline([0, 1, 2], [1, 3, 2])

    def f(x):
        weights = matrix @ TABLE + frozen.pdf(TABLE) + stats.gamma.cdf(TABLE, 2) + spline(0.5)
        return np.sum(special.expit(x) * factors.solve(weights))

    return f


@pure
def pandas_and_numba_on_constants():
    frame = pytest.importorskip("pandas").DataFrame({"a": TABLE, "b": ["x", "y", "z"]})
    twice = pytest.importorskip("numba").njit(lambda a: 2 * a)
    return lambda x: np.sum(x * twice(frame["a"].to_numpy()))


@pytest.mark.parametrize("case", PURE)
def test_pure_code_compiles(case):
    f = case()
    for plain in (f, ad.grad(f)):
        compiled = ad.jit(plain, strict=True)
        for x in (X, X * 1.1, X + 0.1):
            np.testing.assert_allclose(compiled(x), plain(x), rtol=1e-12)
        assert "3 call(s)" in compiled.explain()


# Each case builds a function and an edit that changes its result.


@changing
def a_global():
    space = {"k": 2.0}
    return eval("lambda x: x * k", space), lambda: space.update(k=3.0)


@changing
def a_global_that_hides_a_builtin():
    space = {}
    return eval("lambda x: abs(x)", space), lambda: space.update(abs=np.sin)


@changing
def an_array_of_objects():
    last = np.array([None, 2.0])
    return lambda x: x * (last[0] or last[1]), lambda: last.fill(3.0)


@changing
def the_sign_of_a_zero():
    box = [0.0]
    return lambda x: x * math.copysign(1, box[0]), lambda: box.__setitem__(0, -0.0)


@changing
def the_type_of_a_number():
    box = {"k": 1}
    return lambda x: x * len(str(box["k"])), lambda: box.update(k=True)


@changing
def a_cell():
    k = 2.0

    def edit():
        nonlocal k
        k = 3.0

    return lambda x: (lambda: [x * k for _ in "a"][0])(), edit


@changing
def a_small_array_through_an_old_view():
    a = np.ones(3)
    view = a[:]
    a.flags.writeable = False
    return lambda x: x * (a * 2), lambda: view.fill(2)


@changing
def one_entry_of_a_large_array():
    a = np.ones((300, 300))
    return lambda x: x * a.sum(), lambda: a.__setitem__((170, 31), 5.0)


@changing
def a_long_list():
    rows = [[1.0, 2.0] for _ in range(20)]
    return lambda x: x * rows[7][1], lambda: rows[7].__setitem__(1, 9.0)


@changing
def the_order_of_a_dict():
    d = {"a": 1.0, "b": 2.0}
    return lambda x: x * next(iter(d.values())), lambda: d.update(a=d.pop("a"))


@changing
def a_set():
    s = {1, 2}
    return lambda x: x * (3 in s), lambda: s.add(3)


@changing
def a_default():
    def f(x, k=2.0, *, m=1.0):
        return x * k * m

    return f, lambda: f.__kwdefaults__.update(m=3.0)


@changing
def a_mutable_default():
    return (f := lambda x, k=[2.0]: x * k[0]), lambda: f.__defaults__[0].insert(0, 3.0)


@changing
def a_helpers_code():
    helper = lambda x: x * 2
    return lambda x: helper(x), lambda: setattr(helper, "__code__", (lambda x: x * 3).__code__)


@changing
def a_functions_attribute():
    helper = lambda x: x * helper.k
    helper.k = 2.0
    return helper, lambda: setattr(helper, "k", 3.0)


@changing
def an_attribute_behind_a_property():
    model = Model()
    return model, lambda: setattr(model, "_gain", 3.0)


@changing
def an_instance_attribute_that_hides_the_classs():
    model = Model()
    return model.shifted, lambda: setattr(model, "offset", 3.0)


@changing
def a_method_added_to_a_subclass():
    class Child(Base):
        pass

    child = Child()
    return lambda x: child.shifted(x), lambda: setattr(Child, "shifted", lambda self, x: -x)


@changing
def a_slot():
    s = Slotted()
    return lambda x: x * getattr(s, "unset", s.k), lambda: setattr(s, "unset", 7.0)


@changing
def an_attribute_behind_getattr():
    class Proxy:
        def __getattr__(self, name):
            return values[name]

    values, proxy = {"k": 2.0}, Proxy()
    return lambda x: x * proxy.k, lambda: values.update(k=3.0)


@changing
def a_computed_attribute():
    space = types.SimpleNamespace(w1=2.0)
    return lambda x: x * getattr(space, "w" + str(1)), lambda: setattr(space, "w1", 3.0)


@changing
def an_attribute_of_either_module():
    one, two = types.ModuleType("one"), types.ModuleType("two")
    one.k, two.k = 1.0, 2.0
    return lambda x, first=True: x * (one if first else two).k, lambda: setattr(one, "k", 5.0)


@changing
def a_partials_keyword():
    f = functools.partial(lambda x, k: x * k, k=2.0)
    return f, lambda: f.keywords.update(k=3.0)


@changing
def a_cached_array():
    table = functools.cache(lambda: np.ones(3))
    return lambda x: x * (table() + 1), lambda: table().fill(4)


@changing
def a_rule_registered_since():
    registry = ad.default_registry.copy()
    f = ad.grad(lambda x: np.sum(np.exp(x)), registry=registry)
    return f, lambda: registry.register("Exp", override=True)(lambda op, g: (g,))


@changing
def what_a_rule_captures():
    registry, k = ad.default_registry.copy(), [2.0]
    registry.register("Exp", override=True)(lambda op, g: (g * k[0],))
    return ad.grad(lambda x: np.sum(np.exp(x)), registry=registry), lambda: k.insert(0, 3.0)


@changing
def what_a_primitive_captures():
    k = [2.0]
    scaled = ad.primitive("Scaled")(lambda a: a * k[0])
    return lambda x: scaled(x) + scaled(np.ones(3)), lambda: k.insert(0, 3.0)


@changing
def a_sparse_matrix():
    matrix = pytest.importorskip("scipy.sparse").eye(3, format="csr")
    return lambda x: x * matrix.sum(), lambda: matrix.data.fill(2)


@changing
def a_series():
    series = pytest.importorskip("pandas").Series([1.0, 2.0, 3.0])
    return lambda x: x * series.sum(), lambda: series.__setitem__(1, 9.0)


@pytest.mark.parametrize("case", CHANGING)
def test_a_change_is_noticed(case):
    f, edit = case()
    compiled = ad.jit(f, strict=True)
    before = [compiled(X), compiled(X)]
    np.testing.assert_allclose(before[1], f(X), rtol=1e-14)
    edit()
    assert not np.allclose(f(X), before[0])
    for _ in range(2):
        np.testing.assert_allclose(compiled(X), f(X), rtol=1e-14)


# Each case builds a function, and a way to see what it has done.


@stateful
def appends():
    log = []
    return lambda x: log.append(x.sum()) or x, lambda: log


@stateful
def counts_in_a_global():
    space = {"n": 0}
    exec("def f(x):\n global n\n n += 1\n return x * n", space)
    return space["f"], lambda: space["n"]


@stateful
def counts_in_a_cell():
    n = 0

    def f(x):
        nonlocal n
        n += 1
        return x * n

    return f, lambda: n


@stateful
def stores_the_value_that_is_there():
    last = {"sum": X.sum()}
    return lambda x: last.update(sum=x.sum()) or x, lambda: (type(last["sum"]), last["sum"])


@stateful
def sets_a_new_attribute():
    space = Slotted()

    def f(x):
        space.unset = x * 2
        return x

    return f, lambda: space.unset.tolist()


@impure
def sets_a_functions_attribute():
    def f(x):
        f.last = x * 2
        return x

    return f, lambda: (type(f.last), f.last.tolist())


@stateful
def accumulates_in_a_captured_array():
    total = np.zeros(3)
    return lambda x: np.add(total, 1, total) * x, lambda: total.tolist()


@stateful
def grows_a_defaultdict():
    d = collections.defaultdict(float)
    return lambda x: x + d[len(d)], lambda: dict(d)


@impure
def advances_an_iterator():
    counter = itertools.count()
    return lambda x: x * next(counter), lambda: repr(counter)


@impure
def appends_in_a_method():
    model = Model()
    return model.logged, lambda: model.history


@stateful
def draws_from_an_attribute():
    model = Model()
    return model.noisy, lambda: model.rng.random()


@stateful
def draws_from_a_bound_method():
    draw = np.random.RandomState(0).rand
    return lambda x: x * draw(), draw


@stateful
def draws_from_numpys_global_generator():
    np.random.seed(0)
    return lambda x, xp=np: x * xp.random.rand(), np.random.rand


@stateful
def draws_from_pythons_global_generator():
    random.seed(0)
    return lambda x: x * random.random(), random.random


@impure
def draws_through_scipy():
    stats = pytest.importorskip("scipy.stats")
    np.random.seed(0)
    return lambda x: x * stats.norm.rvs(), np.random.rand


@impure
def draws_through_a_ufunc():
    rng = np.random.default_rng(0)
    draw = np.frompyfunc(lambda _: rng.random(), 1, 1)
    return lambda x: x * draw(1), rng.random


@impure
def reads_the_environment():
    return lambda x: x * len(os.environ), lambda: None


@impure
def prints():
    return lambda x: print("once") or x, lambda: None


def history(case, wrap):
    f, observe = case()
    f = wrap(f)
    return [np.round(f(X * (1 + i // 2)), 12).tolist() for i in range(12)], observe()


@pytest.mark.parametrize("case", STATEFUL)
def test_compiled_side_effects_happen_once_per_call(case):
    assert history(case, functools.partial(ad.jit, strict=True)) == history(case, lambda f: f)


@pytest.mark.parametrize("case", IMPURE)
def test_other_side_effects_happen_once_per_call(case, capsys):
    expected = history(case, lambda f: f), capsys.readouterr().out
    with pytest.warns(JitWarning) as caught:
        assert (history(case, ad.jit), capsys.readouterr().out) == expected
    assert len(caught) == 1
    with pytest.raises(JitError):
        ad.jit(case()[0], strict=True)(X)


def test_a_generator_without_a_seed_draws_anew():
    f = ad.jit(lambda x, seed: x * np.random.default_rng(seed).random())
    with pytest.warns(JitWarning, match="without a seed"):
        assert len({f(1.0, None) for _ in range(4)}) == 4


def test_the_reason_names_the_value_and_its_line():
    with pytest.raises(JitError, match=r"(?s)\.history`.*test_purity.py:\d+: self.history"):
        ad.jit(Model().logged, strict=True)(X)


def test_a_print_that_depends_on_the_data_is_not_lost(capsys):
    @ad.jit
    def f(x):
        if x.sum() < 0:
            print("negative")
        return x * 2

    with pytest.warns(JitWarning, match="print"):
        results = [f(sign * X) for sign in (1, 1, -1, 1, -1)]
    np.testing.assert_array_equal(results, np.outer([2, 2, -2, 2, -2], X))
    assert capsys.readouterr().out == "negative\n" * 2
    assert "3 call(s)" in f.explain()


def test_a_cache_that_fills_on_the_first_call_compiles_on_the_second():
    class Lazy:
        @functools.cached_property
        def table(self):
            return np.arange(3.0)

    lazy = Lazy()
    f = ad.jit(lambda x: x * lazy.table, strict=True)
    results = [f(X) for _ in range(3)]
    np.testing.assert_array_equal(results, [X * [0, 1, 2]] * 3)
    assert "2 call(s)" in f.explain()


def test_attributes_that_are_not_read_may_change():
    model = Model()
    f = ad.jit(lambda m, x: m(x), strict=True)
    for i in range(3):
        model.history.append(i)
        assert f(model, X) == pytest.approx(model(X))
    assert "3 call(s)" in f.explain()


def test_users_text_is_not_run():
    key = "'] or __import__('sys').exit() #\n{0}"
    space = types.SimpleNamespace(**{key: 2.0})
    f = ad.jit(lambda d: {key: d[key] * getattr(space, key)}, strict=True)
    assert [f({key: 1.0}), f({key: 2.0})] == [{key: 2.0}, {key: 4.0}]


def test_logging_compiles_while_it_is_off(caplog):
    logger = logging.getLogger("simulation")
    f = ad.jit(lambda x: logger.debug("step") or x * 2)
    with warnings.catch_warnings(action="error"):
        f(X), f(X)
    with caplog.at_level(logging.DEBUG), pytest.warns(JitWarning, match="log"):
        f(X), f(X)
    assert caplog.messages == ["step"] * 2


def test_a_users_module_named_like_a_standard_one():
    space = {"__name__": "statistics", "k": 2.0}
    f = ad.jit(eval("lambda x: x * k", space), strict=True)
    f(1.0)
    space["k"] = 3.0
    assert f(1.0) == 3


@pytest.mark.parametrize("counts", [False, True])
def test_a_module_that_the_first_call_imports(counts, tmp_path, monkeypatch):
    (tmp_path / "late.py").write_text(f"n = 0\ndef step():\n global n\n n += {counts}\n return n")
    monkeypatch.syspath_prepend(tmp_path)

    @ad.jit
    def f(x):
        import late

        return x + late.step()

    try:
        with warnings.catch_warnings(action="error"):
            assert [f(0.0) for _ in range(4)] == [counts * i for i in (1, 2, 3, 4)]
    finally:
        del sys.modules["late"]
    assert f.explain().startswith("recording")


def test_single_dispatch():
    helper = functools.singledispatch(lambda n: 2)
    f = ad.jit(lambda x: x * helper(1), strict=True)
    assert f(1.0) == 2
    helper.register(int, lambda n: 3)
    assert f(1.0) == 3


def test_a_large_package_matters_only_if_its_code_runs():
    space = {"__name__": "large", "tables": [[np.ones(1)] for _ in range(3000)]}
    text = "def report():\n tables[-1][0][0] += 1\n return tables[-1][0][0]"
    exec(compile(text, "site-packages/large.py", "exec"), space)
    report = space["report"]
    f = ad.jit(lambda x, reports: x * call(report, reports))

    def call(function, wanted):
        if wanted:
            return function()
        return 1

    with warnings.catch_warnings(action="error"):
        assert [f(1.0, False), f(2.0, False)] == [1, 2]
    with pytest.warns(JitWarning, match="changes `tables"):
        assert [f(1.0, True) for _ in range(4)] == [2, 3, 4, 5]
