"""Checking a function of tables against pandas or xarray itself, and against differences."""

import numpy as np
import pandas as pd

import autodiff as ad

W = np.array([0.7, -1.3, 0.4])


def flat(result):
    """The numbers in a result, with 0 for what is missing."""
    if isinstance(result, tuple | list):
        return np.concatenate([flat(x) for x in result])
    if isinstance(result, pd.DataFrame):
        result = result.select_dtypes(["number", "bool"])
    if isinstance(result, pd.Series | pd.DataFrame):
        result = result.astype(float).to_numpy()
    x = np.ravel(result) * 1.0
    return np.where(np.isfinite(x), x, 0)


def assert_same(got, want):
    if isinstance(want, tuple | list):
        assert len(got) == len(want)
        for pair in zip(got, want):
            assert_same(*pair)
    elif isinstance(want, pd.Series | pd.DataFrame):
        assert type(got) is type(want)
        compare = (
            pd.testing.assert_series_equal if want.ndim == 1 else pd.testing.assert_frame_equal
        )
        compare(got, want, rtol=1e-6, atol=1e-7)
    elif getattr(want, "dims", ()):
        assert got.dims == want.dims and got.coords.equals(want.coords)
        assert type(got.data) is np.ndarray
        np.testing.assert_allclose(got.data, want.data, rtol=1e-9)
    else:
        assert not isinstance(got, pd.Series | pd.DataFrame) and np.shape(got) == np.shape(want)
        np.testing.assert_allclose(got, want, rtol=1e-6, atol=1e-7)


def check(f, w=W, compiles=False, tolerance=1e-6):
    """`f(w)` has the plain value, labels and dtypes, and the slopes of differences."""
    want = f(w.copy())
    weights = np.cos(np.arange(flat(want).size))
    loss = lambda w: np.sum(flat(f(w)) * weights)
    h = tolerance**0.5 / 100
    at = lambda w, e: (loss(w + h * e) - loss(w - h * e)) / (2 * h)
    close = lambda a, b: np.testing.assert_allclose(a, b, tolerance * 10, tolerance * 10)
    slopes = np.array([at(w, e) for e in np.eye(len(w))])
    gradient, got = ad.grad(lambda w: (np.sum(flat(y := f(w)) * weights), y), has_aux=True)(w)
    assert_same(got, want)
    close(gradient, slopes)
    close(ad.jvp(loss, (w,), (w,))[1], slopes @ w)
    if compiles:
        compiled = ad.jit(ad.value_and_grad(loss), strict=True)
        for point in (w, w * 1.01):
            value, gradient = compiled(point)
            close(value, loss(point))
            close(gradient, ad.grad(loss)(point))
