"""Each line of pandas gives pandas' own result and its derivative."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pd = pytest.importorskip("pandas")

from tables import check  # noqa: E402

import autodiff as ad  # noqa: E402

NAN = np.nan
S = pd.Series([1.5, NAN, 0.3, 2.2, 0.9, 1.1], list("fbcade"), name="s")
T = pd.Series([0.6, 1.7, 2.4, NAN, 0.8], list("abzcf"), name="t")
TWICE = pd.Series([0.4, 1.2, 1.9], list("aab"))
NULLABLE = pd.Series([1, None, 3, 2, 5, 4], S.index, "Int64")
F = pd.DataFrame(np.random.default_rng(0).uniform(0.2, 2, (6, 3)), S.index, list("xyz"))
F.iloc[2, 1] = NAN
G = F.iloc[::-2, [2, 0]].assign(k=1.5)
MIXED = F.assign(n=[3, 1, 2, 3, 1, 1], g=list("uvuwuv"), t=pd.date_range("2020", periods=6))
DAYS = pd.to_datetime("2020-01-01") + pd.to_timedelta([0, 1, 2, 5, 6, 20], "D")
KINDS = pd.Categorical([*"uvu", None, *"uv"], categories=list("wvu"))


def changed(table, change):
    table = table.copy()
    change(table)
    return table


def in_place(table, other):
    alias = table = table.copy()
    table += other
    return alias


def into_buffer(s):
    total = np.zeros(len(s))
    total += s
    return total


# `s`, `f` and `m` are S, F and MIXED with traced values, and `w` is an array of three.
ARITHMETIC = [
    lambda w, s, f, m: (w[0] * S, S / w[1], w[2] ** S, S % w[0], S // w[0], -s, abs(s), +s),
    lambda w, s, f, m: (s - T, T / s, s * TWICE, TWICE * w - TWICE[::-1]),
    lambda w, s, f, m: (abs(f.x) ** (T * 0), (T * 0 + 1) ** f.x, divmod(s, 0.3)),
    lambda w, s, f, m: (F * w, w - F, F + w[None], F * np.tile(w, 2)[:, None], F * list(w)),
    lambda w, s, f, m: (f + G, G / f, f * F.mean(), G.sum() - f, F - f.iloc[0, :2]),
    lambda w, s, f, m: (s.add(T, fill_value=1), T.rsub(s, fill_value=w[0]), S.mul(w[0]), S.div(s)),
    lambda w, s, f, m: (F.mul(s, axis=0), f.sub(T, axis="index"), f.rdiv(G, fill_value=2)),
    lambda w, s, f, m: (F.mul(np.tile(w, 2), axis=0), F.pow(w), f.gt(S, axis=0), S.le(s)),
    lambda w, s, f, m: f.mul(f.stack().groupby(level=0).sum(), axis=0).stack().div(s, level=0),
    lambda w, s, f, m: (s > 0, w[0] < S, w <= F, (s > 0) & (S > 1), ~(f < 0), (s > 0) * s),
    lambda w, s, f, m: ((s > 0) | (T > 1), (s > 0).shift(1, fill_value=False), (f > 0).sum()),
    lambda w, s, f, m: (F @ w, F.dot(w), w @ F.T, F.iloc[0] @ w, w @ F.iloc[0], f.T @ F),
    lambda w, s, f, m: (F @ f.iloc[0][::-1], f.iloc[0].dot(F.T[::-1]), F @ np.outer(w, w)),
    lambda w, s, f, m: (NULLABLE * w[0], (NULLABLE - s).mean(), NULLABLE * w[0] > 2),
    lambda w, s, f, m: (NULLABLE * w[0] + T).cumsum().fillna(w[1]),
    lambda w, s, f, m: (MIXED[["n", "x"]] * w[:2], m[["n", "y"]] ** 2, MIXED.n.gt(1) * w[0]),
    lambda w, s, f, m: (in_place(S, w[0]), in_place(s, T), in_place(F, w), into_buffer(s)),
    lambda w, s, f, m: (np.exp(s), np.maximum(s, T), np.hypot(w, F), np.arctan2(S, w[0])),
    lambda w, s, f, m: (np.add(T, s), np.modf(s), np.isnan(f), np.add.reduce(f), np.matmul(F, w)),
    lambda w, s, f, m: (np.maximum.accumulate(s.dropna()), np.ones(6) * s, np.float64(2) * f),
]
NUMPY = [
    lambda w, s, f, m: (np.sum(s), np.mean(s), np.std(s), np.var(s, ddof=1), np.prod(s), np.max(s)),
    lambda w, s, f, m: (np.sum(f), np.sum(f, axis=1), np.mean(f), np.std(f, axis=0), np.min(f)),
    lambda w, s, f, m: (np.cumsum(s), np.round(f, 1), np.argmax(s), np.transpose(f), np.flip(s)),
    lambda w, s, f, m: (np.clip(s, 0, 1), np.clip(S, w[2], w[0]), np.clip(w[0], 0, S)),
    lambda w, s, f, m: (np.where(s > 0, s, S[::-1]), np.dot(G.x, w), np.diff(s), np.nanmean(f)),
    lambda w, s, f, m: (np.concatenate([s, T]), np.asarray(f), np.array([s, S]), np.outer(s, w)),
    lambda w, s, f, m: (np.linalg.norm(f.x), np.median(f.x), np.average(F.x, weights=f.z**2)),
    lambda w, s, f, m: (np.polyval(w, S), np.interp(f.x, [-3, 3], w[:2]), w[MIXED.n - 1]),
]
REDUCTIONS = [
    lambda w, s, f, m: (s.sum(), s.mean(), s.std(), s.var(ddof=0), s.sem(), s.prod(), s.median()),
    lambda w, s, f, m: (f.sum(), f.mean(axis=1), f.std(axis="columns"), f.max(), f.min(axis=None)),
    lambda w, s, f, m: (f.sum(skipna=False), f.sum(axis=1, min_count=3), f.mean(axis=None)),
    lambda w, s, f, m: (m.mean(numeric_only=True), m.sum(axis=1, numeric_only=True), m.count()),
    lambda w, s, f, m: ((f + G).mean(), (f + G).std(), (f + G).max(axis=1), (f + G).median()),
    lambda w, s, f, m: (s.skew(), f.kurt(), s.quantile(0.3), f.quantile([0.2, 0.9]), s.count()),
    lambda w, s, f, m: (s.cumsum(), f.cumprod(axis=1), f.cummax(), s.cummin(skipna=False)),
    lambda w, s, f, m: (f.cov(), f.corr(), s.corr(T), T.cov(s), s.autocorr()),
    lambda w, s, f, m: (s.agg("std"), s.agg(["sum", "max"]), f.agg(["mean", "min"])),
    lambda w, s, f, m: ((s > 0).any(), (f > 0).all(), (s > 0).mean(), s[:0].sum(), s[:1].std()),
]
INDEXING = [
    lambda w, s, f, m: (s["c"], s.a, s.iloc[-1], s.loc["c":"d"], s[["e", "f"]], s.at["d"], s[1:4]),
    lambda w, s, f, m: (f["x"], f[["z", "x"]], f.loc["a"], f.loc["a", "y"], f.iloc[1:, ::2]),
    lambda w, s, f, m: (s[s > 0], S[s > 0], F[f.x > 1], F.loc[s > 0, "y"], f[f > 1], f.iat[0, 1]),
    lambda w, s, f, m: (m[m.g == "u"], m.loc[lambda d: d.n > 1, ["x", "g"]], m.get("x"), m.n),
    lambda w, s, f, m: (s.shift(2), f.shift(-1, axis=1), S.shift(1, fill_value=w[0]), s.diff()),
    lambda w, s, f, m: (f.pct_change(), f.diff(2), s.reindex(T.index), s.align(T), f.T),
    lambda w, s, f, m: (m.dropna(), f.ffill(), s.bfill(), s.fillna(0), f.fillna(f.mean())),
    lambda w, s, f, m: (S.fillna(w[0]), s.fillna(T), s.combine_first(T), pd.isna(s), m.isna()),
    lambda w, s, f, m: (m.sort_values("x"), s.sort_values(), m.sort_values(["n", "z"]), s.rank()),
    lambda w, s, f, m: (s.nlargest(2), s.sort_index(), s[s.idxmax()], m.sample(3, random_state=0)),
    lambda w, s, f, m: (m.set_index(["g", "n"]), m.reset_index(), f.stack().unstack(0), f.melt()),
    lambda w, s, f, m: m.pivot(index="t", columns="g", values="x"),
    lambda w, s, f, m: m.merge(pd.DataFrame({"g": list("uvw"), "effect": w})),
    lambda w, s, f, m: (MIXED.merge(m[["t", "x"]], on="t"), F.join(s), pd.merge(m, MIXED, on="g")),
    lambda w, s, f, m: (pd.concat([s, T]), pd.concat([F, s], axis=1), pd.concat(x for x in (m, m))),
    lambda w, s, f, m: (s.where(s > 0, 0), S.mask(s > 0, w[0]), f.where(f > 1, G), s.where(T > 1)),
    lambda w, s, f, m: (s.clip(0, 1), F.clip(lower=w), f.clip(upper=S, axis=0), s.between(0, 1)),
    lambda w, s, f, m: (s.clip(lower=T), f.clip(upper=G), f.clip(T, 2, axis=0)),
    lambda w, s, f, m: (s.values, f.to_numpy(), s.tolist(), s[:1].item(), [*s.to_dict().values()]),
    lambda w, s, f, m: (s.apply(np.sin), s.map(lambda v: v * v), f.apply(lambda c: c.std())),
    lambda w, s, f, m: (f.apply(lambda r: r / r.x, axis=1), [r.x * r.n for r in m.itertuples()]),
    lambda w, s, f, m: (S.apply(lambda v: v * w[0]), F.apply(lambda r: r @ w, axis=1)),
    lambda w, s, f, m: m.apply(lambda r: r.x * len(r["g"]) + r[["y", "z"]].sum(), axis=1),
    lambda w, s, f, m: MIXED.g.map(dict(zip("uvw", w))),
    lambda w, s, f, m: MIXED.g.map(pd.Series(w, list("wuv"))),
]
BUILDING = [
    lambda w, s, f, m: (pd.Series(w), pd.Series(list(w), list("abc"), name="w"), pd.Series(s)),
    lambda w, s, f, m: (pd.Series({"a": w[0], "b": 2}), pd.Series(w[0], S.index), pd.DataFrame(s)),
    lambda w, s, f, m: pd.DataFrame({"a": w, "b": list("xyz"), "c": [1, w[0], NAN], "d": w[1]}),
    lambda w, s, f, m: (pd.DataFrame(np.outer(w, w)), pd.DataFrame({"s": s, "t": T})),
    lambda w, s, f, m: pd.DataFrame([{"a": v, "b": i} for i, v in enumerate(w)]),
    lambda w, s, f, m: (pd.Series(v**2 for v in w), pd.DataFrame(zip(w, "abc"), columns=[0, 1])),
    lambda w, s, f, m: pd.DataFrame.from_records([(w[0], 1), (w[1], 2)], columns=["a", "b"]),
    lambda w, s, f, m: (MIXED.assign(p=w[0] * T, q=lambda d: d.p * d.n), m.assign(x=1)),
    lambda w, s, f, m: changed(MIXED, lambda d: d.__setitem__("p", np.tile(w, 2))),
    lambda w, s, f, m: changed(MIXED, lambda d: d.loc.__setitem__((d.n > 1, "x"), w[0])),
    lambda w, s, f, m: changed(S, lambda d: d.iloc.__setitem__(slice(3), w)),
    lambda w, s, f, m: changed(F, lambda d: d.at.__setitem__(("a", "x"), w[0])),
    lambda w, s, f, m: changed(s, lambda d: d.__setitem__(d > 0, 0.5)),
    lambda w, s, f, m: changed(F, lambda d: d.insert(0, "s", s)),
    lambda w, s, f, m: changed(m, lambda d: (d.pop("y"), d.drop(columns="g", inplace=True))),
    lambda w, s, f, m: changed(f, lambda d: (setattr(d, "x", s), setattr(d, "index", DAYS))),
]
WINDOWS = [
    lambda w, s, f, m: (f.rolling(3).sum(), s.rolling(3, min_periods=1).mean(), f.rolling(2).std()),
    lambda w, s, f, m: (f.rolling(4, 2, center=True).var(), f.rolling(2, closed="left").max()),
    lambda w, s, f, m: (f.set_axis(DAYS).rolling("3D").mean(), f.rolling(2, step=2).x.min()),
    lambda w, s, f, m: (f.expanding().mean(), s.expanding(2).std(), s.expanding().sum()),
    lambda w, s, f, m: (f.ewm(span=4).mean(), f.ewm(com=2, adjust=False).mean(), s.ewm(2).sum()),
    lambda w, s, f, m: (f.ewm(halflife=2, ignore_na=True, min_periods=2).std(), f.ewm(2).var()),
    lambda w, s, f, m: (F.ewm(alpha=w[0], adjust=False).mean(), S.ewm(span=4 + w[1]).var()),
    lambda w, s, f, m: (f.ewm(com=1, adjust=False).mean(), f.ewm(1, adjust=False).var(bias=True)),
]
DERIVED = [
    lambda w, s, f, m: (f.rolling(3, 2).median(), s.expanding().quantile(0.3), f.rolling(4).skew()),
    lambda w, s, f, m: (
        s.rolling(4, 3).corr(F.x),
        f.rolling(3, 2).cov(s),
        f.expanding().cov(f**2, ddof=0),
    ),
    lambda w, s, f, m: (
        f.ewm(2).cov(F.x),
        s.ewm(span=3, min_periods=3).corr(f.z),
        f.rolling(5, 4).kurt(),
    ),
    lambda w, s, f, m: (
        f.rolling(2).apply(np.prod, raw=True),
        s.rolling(3, 1).apply(lambda r: r.std()),
    ),
    lambda w, s, f, m: (s.interpolate(), f.shift(2).interpolate(limit=1, limit_direction="both")),
    lambda w, s, f, m: (
        s.set_axis(DAYS).interpolate("time"),
        s.shift(-2).interpolate(limit_area="inside"),
    ),
    lambda w, s, f, m: (
        m.groupby("g").x.rolling(2).mean(),
        f.groupby(MIXED.n).ewm(1)[["z"]].mean(),
    ),
    lambda w, s, f, m: (f.assign(n=MIXED.n).groupby("n").expanding().sum(), hasattr(f, "sparse")),
    lambda w, s, f, m: (s.autocorr(), f.corrwith(s), f.corrwith(F[["z", "x"]] ** 2)),
    lambda w, s, f, m: (s.describe(), m.drop(columns="t").describe([0.1, 0.5])),
    lambda w, s, f, m: (m.pivot_table("x", "g", "n"), m.pivot_table("y", "g", aggfunc="sum")),
    lambda w, s, f, m: m.pivot_table(values=["y", "x"], index="n", columns="g", fill_value=0),
]
GROUPS = [
    lambda w, s, f, m: (
        m.groupby("g").x.sum(),
        m.groupby(["g", "n"]).mean(),
        m.groupby("n").y.std(),
    ),
    lambda w, s, f, m: m.groupby("g", as_index=False, sort=False)[["y", "n"]].sum(),
    lambda w, s, f, m: (s.groupby(KINDS, observed=False).sum(), f.groupby(KINDS).max()),
    lambda w, s, f, m: (s.groupby(KINDS, dropna=False).mean(), s.groupby(s > 0).var()),
    lambda w, s, f, m: (m.groupby("g").y.transform("mean"), f.groupby(KINDS).transform("sum")),
    lambda w, s, f, m: (
        f.groupby(KINDS).cumsum(),
        m.groupby("g").x.diff(),
        s.groupby(KINDS).shift(),
    ),
    lambda w, s, f, m: (m.groupby("g").first(), m.groupby("g").count(), m.groupby("g").size()),
    lambda w, s, f, m: (m.groupby("g").x.median(), f.groupby(KINDS).median()),
    lambda w, s, f, m: MIXED.assign(p=s).groupby(MIXED.n).mean(numeric_only=True),
    lambda w, s, f, m: [group.x.mean() for _, group in m.groupby("g")],
    lambda w, s, f, m: m.groupby("g").apply(lambda d: (d.x * d.n).sum()),
    lambda w, s, f, m: MIXED.groupby("g").apply(lambda d: (d.x * w[0]).sum()),
    lambda w, s, f, m: MIXED.groupby("g").x.agg(lambda x: (x * w[0]).sum()),
    lambda w, s, f, m: (
        s.groupby(KINDS).transform(lambda x: x - x.mean()),
        s.groupby(KINDS).agg(sum),
    ),
    lambda w, s, f, m: (
        m.groupby("g").agg({"x": ["sum", "max"], "n": "mean"}),
        s.groupby(KINDS).prod(),
    ),
    lambda w, s, f, m: (m.groupby("g").agg(a=("y", "mean")), s.groupby(KINDS).agg(["sum", "min"])),
    lambda w, s, f, m: (f.set_axis(DAYS).resample("4D").sum(), m.resample("2D", on="t").x.mean()),
]
LINES = [*ARITHMETIC, *NUMPY, *REDUCTIONS, *INDEXING, *BUILDING, *WINDOWS, *GROUPS, *DERIVED]


def program(line):
    def run(w):
        f = np.sin(F * w) + F
        return line(w, S * w[0] + w[1] + S**2 * w[2], f, pd.concat([f, MIXED.iloc[:, 3:]], axis=1))

    return run


def place(line):
    return f"line{line.__code__.co_firstlineno}"


@pytest.mark.parametrize("line", LINES, ids=place)
def test_a_line_gives_what_pandas_does(line):
    check(program(line))


@pytest.mark.parametrize("line", LINES[1::12], ids=place)
def test_a_line_compiles(line):
    check(program(line), compiles=True)


STEPS = [
    lambda x, w: x * w[0] + w[1],
    lambda x, w: np.sin(x) - x.mean(),
    lambda x, w: x.sub(T, axis=0),
    lambda x, w: x.mul(NULLABLE, axis=0),
    lambda x, w: x + x.iloc[::-2].sort_index(),
    lambda x, w: x / (1 + (x**2).sum()),
    lambda x, w: x.shift(1).fillna(w[2]),
    lambda x, w: x.dropna(how="all"),
    lambda x, w: x.where(x > 0.123, w[1] * x),
    lambda x, w: x.cumsum(),
    lambda x, w: x.diff(),
    lambda x, w: x.ffill(),
    lambda x, w: x.rolling(2, min_periods=1).mean(),
    lambda x, w: x.ewm(span=3).mean(),
    lambda x, w: x.groupby(np.arange(len(x)) % 2).transform("sum"),
    lambda x, w: pd.concat([x, x.head(2) * w[2]]).groupby(level=0).mean(),
    lambda x, w: x.sum(axis=1) if x.ndim == 2 else pd.DataFrame({"x": x, "y": T, "z": x * x}),
]


@settings(max_examples=25)
@given(st.sampled_from([S, F]), st.lists(st.sampled_from(STEPS), min_size=2, max_size=6))
def test_a_random_chain_gives_what_pandas_does(start, steps):
    check(lambda w: functools.reduce(lambda x, step: step(x, w), steps, start * w[0]))


def test_tests_of_type_answer_as_for_plain_values():
    types = pd.api.types

    def answers(w):
        tests = (types.is_scalar, types.is_float, types.is_complex, types.is_hashable)
        found = [pd.api.types.is_scalar(w[0]), type(w * S) is pd.Series, type(w[0] * F)]
        return found + [test(x) for test in tests for x in (w, w[0], 1j * w[0], w * S)]

    _, found = ad.grad(lambda w: (w.sum(), answers(w)), has_aux=True)(np.ones(6))
    assert found == answers(np.ones(6))


def test_a_series_array_computes_as_its_numbers():
    numbers = pd.Series([1.0, 2.0]).array
    assert ad.grad(lambda w: (w * numbers + numbers * w).sum())(np.ones(2)).tolist() == [2, 4]
    with pytest.raises(ad.AutodiffError, match="ddof=1"):
        ad.grad(lambda w: (w * numbers).std())(np.ones(2))
    with pytest.raises(ad.AutodiffError, match="other rules"):
        ad.grad(lambda w: (w * S.array).sum())(np.ones(6))
