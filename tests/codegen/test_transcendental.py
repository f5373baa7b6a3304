"""Generated functions against the C library's extended precision, over their whole range."""

import numpy as np
import pytest

import autodiff as ad

pytestmark = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="needs long double")
both_precisions = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def arguments(dtype, count=100_000):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    any_bits = np.frombuffer(rng.bytes(count * info.bits // 8), dtype)
    ranges = [rng.uniform(-r, r, count) for r in (0.1, 1, 4, 20, 110, 760, 2**11, 2**20)]
    zeros_of_sines = np.pi / 2 * np.concatenate([np.arange(2000), rng.integers(2**20, size=count)])
    special = [0, 1, np.inf, np.nan, info.max, info.smallest_normal, info.smallest_subnormal]
    special += [np.log(info.max), np.log(info.smallest_subnormal)]
    x = np.concatenate([*ranges, zeros_of_sines, 1 + ranges[0], special]).astype(dtype)
    x = np.concatenate([x, np.nextafter(x[-9:], 0), any_bits[np.isfinite(any_bits)]])
    return np.concatenate([x, -x])


def assert_within_4_ulp(f, *args, reference=None):
    got = ad.jit(f, strict=True)(*args)
    true = (reference or f)(*(x.astype(np.longdouble) for x in args))
    want = true.astype(got.dtype)
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    ulp = np.spacing(np.minimum(np.abs(want), np.finfo(got.dtype).max / 2))
    assert np.max((np.abs(got - true) / ulp)[finite]) <= 4
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


@both_precisions
@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos"])
def test_functions_of_one_argument(name, dtype):
    f = getattr(np, name)
    assert_within_4_ulp(lambda x: f(x), arguments(dtype, 20_000))


@both_precisions
@pytest.mark.parametrize("exponent", [-3, -2, -1, -0.5, 0, 1.5, 3, 4, 7, 12, -31.25, 100])
def test_constant_powers(exponent, dtype):
    assert_within_4_ulp(lambda x: x**exponent, arguments(dtype, 4_000))


@both_precisions
def test_powers(dtype):
    x, rng = arguments(dtype, 5_000), np.random.default_rng(1)
    for y in (rng.uniform(-33, 33, x.size), rng.integers(-33, 33, x.size), rng.permutation(x)):
        assert_within_4_ulp(lambda x, y: x**y, x, y.astype(dtype))


@both_precisions
def test_sigmoid_and_the_slope_of_tanh(dtype):
    x = arguments(dtype, 10_000)
    x = x[np.abs(x) < 40]
    assert_within_4_ulp(ad.nn.sigmoid, x, reference=lambda x: 1 / (1 + np.exp(-x)))
    slope = ad.grad(lambda x: np.sum(np.tanh(x)))
    assert_within_4_ulp(slope, x, reference=lambda x: np.cosh(x) ** -2)
