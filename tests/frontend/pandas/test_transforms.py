"""Tables as the arguments and results of transforms, and what is refused."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

pd = pytest.importorskip("pandas")

from tables import W, assert_same, check  # noqa: E402

S = pd.Series([1.0, np.nan, 4.0, 2.0], list("dbca"), name="s")
F = pd.DataFrame({"x": [1.0, 2, 4, 3], "y": np.float32([2, 1, 5, 7]), "g": list("uvuv")}, S.index)


def test_the_gradient_of_a_series_has_its_labels():
    value, gradient = ad.value_and_grad(lambda s: s.var() + s["c"])(S)
    assert_allclose(value, S.var() + 4)
    assert_same(gradient, (S - S.mean() + (S.index == "c")).fillna(0))


def test_the_gradient_of_a_frame_has_its_dtypes():
    gradient = ad.grad(lambda f: (f.x * f.y).groupby(f.g).sum()["u"])(F)
    assert_same(gradient, F.assign(x=[2.0, 0, 5, 0], y=np.float32([1, 0, 4, 0])))


def test_a_column_of_integers_is_not_differentiated():
    with pytest.raises(ad.AutodiffError, match=r"args\[0\]: it holds int64"):
        ad.grad(lambda f: f.x.sum())(F.assign(n=1))


def test_a_direction_is_a_table_or_an_array():
    x = F.x
    for direction in (x, x.to_numpy()):
        assert_same(ad.jvp(lambda s: s**2, (x,), (direction,)), (x**2, 2 * x**2))
        assert_same(ad.vjp(lambda s: s**2, x)[1](direction)[0], 2 * x**2)
    with pytest.raises(ad.AutodiffError, match="other labels"):
        ad.jvp(lambda s: s**2, (x,), (x[::-1],))


def test_jacobians_are_arrays():
    assert_same(ad.jacobian(lambda w: F.x * w[0] + w[1])(W[:2]), np.c_[F.x, np.ones(4)])
    assert_same(ad.hessian(lambda s: s.var())(F.x), (np.eye(4) - 1 / 4) * 2 / 3)


def test_other_transforms_pass_tables_on():
    f = lambda w: (w[0] * S - F.x.sort_values() * w[1]).std()
    points = np.outer([1, 2], W)
    assert_allclose(ad.vmap(ad.grad(f))(points), [ad.grad(f)(w) for w in points])
    assert_allclose(ad.vmap(np.sum)(F[["x"]]), F.x)
    check(lambda w: ad.checkpoint(lambda s, f: (s * f.x).cumsum())(S * w[0], F))
    ad.check_gradients(lambda s: (s * F.x).cumsum(), F.x[::-1])
    assert_same(ad.grad(lambda w: (ad.stop_gradient(w * S) * w).sum())(2.0), 2 * S.sum())


def test_a_tape_watches_a_table():
    with ad.Tape() as tape:
        f = tape.watch(F)
        y = f.x * f.y
    assert_same(tape.gradient(y, f), F.assign(x=F.y.astype(float), y=F.x.astype("float32")))


def test_a_table_that_is_kept_has_its_numbers_afterwards():
    frame, kept = F.copy(), []

    def f(w):
        frame["p"] = w * frame.x
        kept.append(w * S)
        assert isinstance(frame, pd.DataFrame) and repr(kept[0]) == repr(2 * S)
        return frame.p.sum()

    assert ad.grad(f)(2.0) == 10
    assert_same(frame, F.assign(p=2 * F.x))
    assert_same([pd.concat(kept), kept[0].interpolate()], [2 * S, 2 * S.interpolate()])


def test_single_precision_stays_single():
    _, y = ad.grad(lambda w: (w[0], F.y * w[0] + 1), has_aux=True)(W)
    assert_same(y, F.y * W[0] + 1)


def test_a_frame_as_an_argument_of_jit():
    f = ad.grad(lambda w, frame: (w[0] * frame.x - frame.y.sort_values()).std())
    compiled = ad.jit(f, strict=True)
    for frame in (F, F, F.assign(x=F.x[::-1].to_numpy())):
        assert_allclose(compiled(W, frame), f(W, frame))


@pytest.mark.parametrize(
    "f",
    [
        lambda s: s.interpolate("cubic"),
        lambda s: s.rolling(2).rank(),
        lambda s: s.groupby(F.g).quantile(),
        lambda s: s.value_counts(),
        lambda s: S.rolling(2).corr(s),
        lambda s: s.to_dict(into=dict),
        lambda s: s if (s == 2).any() else -s,
        lambda s: s if s.sum() == 14 else -s,
        lambda s: s.astype(str),
        lambda s: F.assign(k=s).groupby("k").x.sum(),
        lambda s: F.assign(k=s).set_index("k").x,
        lambda s: F.assign(k=s).merge(F.assign(k=S), on="k").x_x,
        lambda s: F.assign(k=s).iloc[0],
        lambda s: F.assign(k=s).query("k > 0").k,
        lambda s: F.x.replace(1.0, s.sum()),
        lambda s: F.x.groupby(s).sum(),
        lambda s: pd.cut(s, 2),
        lambda s: pd.to_timedelta(F.x, "D") * s,
        lambda s: type("Mine", (pd.Series,), {})([1.0]) * s.sum(),
    ],
)
def test_the_rest_is_refused_with_a_line_and_a_fix(f):
    with pytest.raises(ad.AutodiffError, match=r"(?s)test_transforms.py.*Fix"):
        ad.grad(lambda w: f(w * S).sum())(2.0)
