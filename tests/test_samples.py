"""One harness for every sample: value, dtype and first derivative."""

import numpy as np
import optree
import pytest
import samples

import autodiff as ad

CASES = [
    pytest.param(s, id=f"{k}-{i}") for k, v in samples.table().items() for i, s in enumerate(v)
]


@pytest.mark.parametrize("sample", CASES)
def test_against_numpy_and_differences(sample):
    rng = np.random.default_rng(0)

    def noise(x):
        x = np.asarray(x)
        return rng.normal(size=x.shape) + (
            1j * rng.normal(size=x.shape) if x.dtype.kind == "c" else 0
        )

    def f(*args):
        return [np.copy(y) for y in optree.tree_leaves(sample.function(*map(np.copy, args)))]

    want = f(*sample.args)
    got, pullback = ad.vjp(f, *sample.args)
    for a, b in zip(got, want, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=1e-9, atol=1e-11)
    v, weights, h = [noise(x) for x in sample.args], [noise(y) for y in want], 1e-6
    up, down = (f(*(x + s * d for x, d in zip(sample.args, v))) for s in (h, -h))
    slopes = [(a * 1.0 - b) / (2 * h) for a, b in zip(up, down)]
    dot = lambda xs, ys: sum(np.vdot(x, y).real for x, y in zip(xs, ys))
    expected = pytest.approx(dot(weights, slopes), rel=1e-5, abs=1e-6)
    assert dot(pullback(weights), v) == expected
    assert dot(weights, ad.jvp(f, sample.args, v)[1]) == expected
