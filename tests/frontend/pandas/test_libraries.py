"""Tables where they meet SciPy, and as the results of compiled functions."""

import numpy as np
import pytest

import autodiff as ad

pd = pytest.importorskip("pandas")

from tables import W, assert_same, check  # noqa: E402

F = pd.DataFrame({"x": [1.0, 2, 4, 3], "y": [2, 1, 5, 7], "g": list("uvuv")}, list("dbca"))


def test_scipy_takes_a_table_as_it_takes_a_plain_one():
    special, stats = pytest.importorskip("scipy.special"), pytest.importorskip("scipy.stats")

    def f(w):
        r = F.y - w[0] * F.x[::-1]
        densities = stats.norm.logpdf(r, scale=w[2]), stats.norm.logpdf(F.y, w[1] * F.x[::-1])
        return special.expit(r), special.logsumexp(r), special.softmax(r), *densities

    check(f)


def test_methods_have_their_names_for_libraries_that_wrap_them():
    with ad.Tape() as tape:
        x = tape.watch(W)
        assert [x.max.__name__, x.reshape.__name__] == ["max", "reshape"]


def test_a_primitive_sees_a_traced_table_as_a_plain_one():
    registry = ad.default_registry.copy()
    spread = ad.primitive("Spread")(lambda s: s.var())
    registry.register("Spread")(lambda op, g: (g * (op.inputs[0] - op.inputs[0].mean()) * 2 / 3,))
    got = ad.value_and_grad(lambda w: spread(w * F.x), registry=registry)(2.0)
    assert_same(got, (4 * F.x.var(), 4 * F.x.var()))


def test_jit_returns_tables():
    def f(w):
        return F.assign(p=F.x * w[0]), ad.grad(lambda s: (s**2).mean() * w[1])(F.x)

    compiled = ad.jit(f, strict=True)
    for w in (W, 2 * W, 3 * W):
        frame, series = compiled(w)
        assert_same((frame, series), f(w))
        frame.iloc[0], frame.index.name = [0, 0, "w", np.nan], "changed"
