import numpy as np
import pytest

import autodiff as ad

xr = pytest.importorskip("xarray")

from tables import W, assert_same, check  # noqa: E402

A = xr.DataArray([[1.0, np.nan, 3], [2, 5, 4]], {"t": [0, 1], "x": [10, 20, 30]})
B = xr.DataArray([0.5, 1.5, 2.5], {"x": [30, 10, 40]})


@pytest.mark.parametrize(
    "f",
    [
        lambda w: (w[0] * A, A * w, w - A, (w[0] * A).T - B, w[0] * B > 1, w[0] < B),
        lambda w: ((A * w).mean("x"), (A * w).std("x", ddof=1), (A * w).sum(), (A * w).max("t")),
        lambda w: (np.exp(w * A), np.hypot(w, A), np.mean(w * A), np.sum(w * A, axis=0)),
        lambda w: ((w * A).sel(x=30), (w * A).isel(t=0), (w * A).shift(x=1), (w * A).fillna(w[0])),
        lambda w: ((w * B).values, np.where(B > 1, w * B, 0), np.dot(w, B), np.asarray(w * B)),
        lambda w: (xr.DataArray(w, {"x": A.x}) * A, xr.dot(w * B, B), (w * A).where(A > 2)),
        lambda w: ((w * A).interp(t=[0.2, 0.5]), (w * A).rolling(x=2).mean(), (w * A).pad(t=1)),
        lambda w: ((w * A).cumsum("x"), (w * A).diff("x"), (w * A).weighted(B).mean("x")),
    ],
)
def test_xarray_computes_by_dimension_name(f):
    check(f)


def test_a_data_array_as_the_argument():
    assert_same(ad.grad(lambda a: (a * B).sum())(A), (0 * A + B.reindex_like(A)).fillna(0))


def test_what_would_lose_the_labels_is_refused():
    with pytest.raises(ad.AutodiffError, match="reshape"):
        ad.grad(lambda w: np.reshape(w * B, 3).sum())(W)


def test_a_dataset_as_an_operand_and_as_the_argument():
    both = xr.Dataset({"a": A.fillna(1), "b": ("t", [2.0, 3.0])})
    check(lambda w: tuple(np.hypot(w[0] - w[1] * both, w[2]).data_vars.values()))
    named = both.assign(name=("t", ["u", "v"]))
    gradient = ad.grad(lambda d: (d.a * d.b).sum())(named)
    assert_same((gradient.a, gradient.b), (0 * both.a + both.b, both.a.sum("x")))
    assert gradient.name.equals(named.name)


def test_a_function_vectorised_over_core_dimensions():
    spread = lambda row, scale: (np.cumsum(row * scale), np.max(row))
    cores = {"input_core_dims": [["x"], []], "output_core_dims": [["x"], []], "vectorize": True}
    check(lambda w: xr.apply_ufunc(spread, A.fillna(1) * w, w[0], **cores))
