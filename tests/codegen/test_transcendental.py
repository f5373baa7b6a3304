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
@pytest.mark.parametrize(
    "name",
    [
        *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan"),
        *("arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arctanh"),
    ],
)
def test_functions_of_one_argument(name, dtype):
    f = getattr(np, name)
    assert_within_4_ulp(lambda x: f(x), arguments(dtype, 20_000))


@both_precisions
@pytest.mark.parametrize("f", [np.arctan2, np.hypot])
def test_functions_of_two_arguments(f, dtype):
    x, edges = arguments(dtype, 10_000), np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan], dtype)
    assert_within_4_ulp(lambda x, y: f(x, y), x, np.roll(x, 777))
    assert_within_4_ulp(lambda x, y: f(x, y), x, np.random.default_rng(1).permutation(x))
    assert_within_4_ulp(lambda x, y: f(x, y), edges[:, None], edges)


@both_precisions
def test_round_results_are_exact(dtype):
    powers = np.arange(11, dtype=dtype)
    compiled = ad.jit(lambda *x: (np.log10(x[0]), np.log2(x[1]), np.hypot(3 * x[2], 4 * x[2])))
    found = compiled(np.array([10**k for k in range(11)], dtype), 2**powers, powers)
    np.testing.assert_array_equal(found, [powers, powers, 5 * powers])
    assert_same_bits(np.exp2, np.concatenate([powers, -powers]))
    for f in (np.arcsin, np.arccos, np.arctan):
        found = ad.jit(lambda x, f=f: f(x))(x := np.array([-1, 0, 1], dtype))
        np.testing.assert_array_equal(found, f(x.astype(float)).astype(dtype))


@both_precisions
@pytest.mark.parametrize(
    "exponent", [-3, -2.5, -2, -1.5, -1, -0.5, 0, 1.5, 2.5, 3, 4, 7, 12, -31.25, 100]
)
def test_constant_powers(exponent, dtype):
    assert_within_4_ulp(lambda x: x**exponent, arguments(dtype, 4_000))


@both_precisions
@pytest.mark.parametrize("exponent", [-2.5, -1.5, -0.5, 1.5, 2.5])
def test_half_powers_at_the_ends(exponent, dtype):
    x = np.array([0, -0.0, 1, 4, 16, np.inf, -np.inf], dtype)
    assert_same_bits(lambda x: x**exponent, x)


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


def assert_same_bits(f, *args):
    got, want = ad.jit(lambda *args: f(*args), strict=True)(*args), f(*args)
    np.testing.assert_array_equal(got, want, strict=True)
    np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]))


@both_precisions
def test_sines_reach_their_peaks_and_stay_below_them(dtype):
    quarters = np.arange(-60, 60)
    assert_same_bits(np.sin, (np.pi * (quarters + 0.5)).astype(dtype))
    assert_same_bits(np.cos, (np.pi * quarters).astype(dtype))
    near = np.pi / 2 * quarters[:, None] + np.geomspace(1e-12, 0.1, 500)
    assert np.abs(ad.jit(lambda x: [np.sin(x), np.cos(x)])(near.astype(dtype))).max() == 1


@both_precisions
def test_bounded_functions_keep_their_range(dtype):
    slope = ad.grad(lambda x: np.sum(np.tanh(x)))
    f = lambda x: [np.tanh(x), ad.nn.sigmoid(x), slope(x), np.exp(-x), -np.expm1(-x)]
    x = np.concatenate([np.geomspace(1e-20, 1e3, 20_000), [0, np.inf]]).astype(dtype)
    values = np.array(ad.jit(f, strict=True)(x))
    assert (values.min(axis=1) >= 0).all() and (values.max(axis=1) == 1).all()


@both_precisions
@pytest.mark.parametrize("f", [np.sin, np.cos, np.tanh, np.exp, np.expm1, np.log1p, ad.nn.sigmoid])
def test_values_at_and_next_to_zero(f, dtype):
    x = np.append(np.geomspace(1e-37, np.finfo(dtype).eps / 8, 200), 0).astype(dtype)
    x = np.concatenate([x, -x])
    want = f(np.zeros_like(x)) if f(0.0) else x
    assert ad.jit(lambda x: f(x), strict=True)(x).tobytes() == want.tobytes()


def test_the_constants_of_exp_and_log():
    assert_same_bits(np.log, np.array([1, 2, 0.5, np.e]))
    assert_same_bits(np.exp, np.array([0, 1, np.log(2)]))
    assert_same_bits(ad.nn.softplus, np.array([0.0, 40, 800, -800]))


@both_precisions
def test_powers_that_a_float_holds_are_exact(dtype):
    largest = 2 ** (np.finfo(dtype).nmant + 1)
    roots = [*range(1, 400), *np.random.default_rng(0).integers(2**26, size=2000).tolist()]
    cases = [
        ((root / scale) ** q, p / q, root**p / scale**p)
        for root in roots
        for scale in (1, 8)
        for q in (1, 2, 4)
        for p in range(34)
        if root ** max(p, q) < largest
    ]
    cases += [(2.0**j, k, 2.0 ** (j * k)) for j in (-3, 1, 2) for k in range(-40, 41)]
    cases += [(10, k, float(f"1e{k}")) for k in range(-22, 23)]
    x, y, want = np.array(cases, dtype).T.copy()
    np.testing.assert_array_equal(ad.jit(lambda x, y: x**y, strict=True)(x, y), want)


@both_precisions
def test_powers_of_zero_and_one(dtype):
    x = arguments(dtype, 500)
    for exponent in (0, 1):
        assert_same_bits(np.power, x, np.full_like(x, exponent))
    assert_same_bits(np.power, np.ones_like(x), x)
    assert_same_bits(np.power, np.full_like(x, -0.0), x)


@both_precisions
def test_clipping_keeps_a_zero_as_it_is(dtype):
    x = np.array([-0.0, 0.0, np.nan, -1], dtype)
    got = ad.jit(lambda x: np.clip(x, 0, 1), strict=True)(x)
    assert got.tobytes() == np.array([-0.0, 0.0, np.nan, 0], dtype).tobytes()
