"""NumPy's functions at their special points, and where a write or a constant could go unseen."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad

X = np.array([[4.0, -1.0], [0.0, 1.0]])  # the square root is bad in two places
GOOD = X > 0


def in_every_mode(f, x):
    """The gradient of `f` by reverse mode, by forward mode and compiled."""
    compiled = ad.jit(ad.grad(f))
    return [ad.grad(f)(x), ad.jacobian(f, mode="forward")(x), compiled(x), compiled(x)]


def filled_in(y):
    np.putmask(y, ~GOOD, 0)
    return y


def copied_in(y):
    out = np.zeros_like(y)
    np.copyto(out, y, where=GOOD)
    return out


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "keep_diagonal",
    [
        lambda y: np.tril(np.triu(y)),
        np.trace,
        np.diag,
        lambda y: np.sum(y, where=GOOD),
        lambda y: 2 * np.mean(y, where=GOOD),
        lambda y: np.prod(y, 0, where=GOOD),
        lambda y: np.max(y, 1, where=GOOD, initial=0),
        lambda y: np.nansum(np.clip(y, 0.5, None)) - 0.5,
        lambda y: np.nanmax(y, 1),
        lambda y: np.nan_to_num(y)[GOOD],
        lambda y: np.nanmean(y, 1, where=GOOD),
        lambda y: np.nanquantile(y, 1, 0, method="higher"),
        lambda y: np.sort(y, None)[1:3],
        lambda y: np.cumsum(y.flat[[0, 3, 1, 2]])[1],
        lambda y: np.prod(y.reshape(4, 1), 1)[::3],
        lambda y: np.take(y, [0, 3]),
        lambda y: np.delete(y, [1, 2]),
        lambda y: np.select([GOOD], [y]),
        lambda y: np.choose(GOOD, [0.0, y]),
        lambda y: np.lib.stride_tricks.sliding_window_view(y.ravel(), 2)[[0, 2], [0, 1]],
        lambda y: np.bincount([0, 1, 1, 0], y.ravel())[0],
        filled_in,
        copied_in,
    ],
)
def test_discarded_entries_contribute_exactly_zero(keep_diagonal):
    f = lambda x: np.sum(keep_diagonal(np.sqrt(x)))
    for gradient in in_every_mode(f, X):
        assert_allclose(gradient, [[0.25, 0], [0, 0.5]])
    assert_allclose(ad.hessian(f)(X).reshape(4, 4), np.diag([-1 / 32, 0, 0, -1 / 4]))


@pytest.mark.parametrize("x", [[2, 3, 5], [0, 3, 5], [0, 3, 0], [0, 0, 0], [1e-200, 1e-200, 1e150]])
@pytest.mark.parametrize("product", [np.prod, lambda x: np.cumprod(x)[-1]])
def test_products_at_zeros(product, x):
    a, b, c = x = np.array(x, float)
    for gradient in in_every_mode(product, x):
        assert_allclose(gradient, [b * c, a * c, a * b])
    assert_allclose(ad.hessian(product)(x), [[0, c, b], [c, 0, a], [b, a, 0]])
    assert ad.jacobian(ad.hessian(product))(x)[0, 1, 2] == pytest.approx(1)


def test_a_long_running_product_may_underflow():
    gradient = ad.grad(lambda x: np.sum(np.cumprod(x)))(np.full(2000, 0.5))
    assert_allclose(gradient[:900], 2 * 0.5 ** np.arange(900))
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("std", [np.std, np.nanstd, lambda x: np.std(x, ddof=1, where=x > 0)])
@pytest.mark.parametrize("outer", [lambda s: s, np.square, lambda s: np.log(1 + s)])
@pytest.mark.parametrize("level", [2.0, 0.1])
def test_std_is_flat_at_its_kink(std, outer, level):
    for gradient in in_every_mode(lambda x: outer(std(x)), np.full(3, level)):
        assert_allclose(gradient, 0, atol=1e-15)


def test_a_bound_of_clip_leaves_the_gradient_with_x():
    for clip in (lambda x: x.clip(1), lambda x: x.clip(max=1), lambda x: x.clip(1, 2)):
        assert ad.grad(clip)(np.array(1.0)) == 1


def test_equal_entries_keep_their_order():
    weights = np.arange(40.0)
    assert_array_equal(ad.grad(lambda x: np.sort(x) @ weights)(np.ones(40)), weights)
    assert_array_equal(ad.grad(lambda x: np.sum(np.unique(x)))(np.ones(3)), [1, 0, 0])


def test_the_slope_of_interp_on_knots():
    f = lambda x: np.sum(np.interp(x, [0, 1, 2], [0, 3, 8]))
    assert_array_equal(ad.grad(f)(np.array([-np.inf, 0, 1, 2, 3])), [0, 3, 5, 5, 0])


def test_a_leading_coefficient_of_zero_keeps_its_derivative():
    f = lambda p: np.polyval(np.polymul(p, [1, 1]), 2.0)
    assert_array_equal(ad.grad(f)(np.array([0.0, 1.0])), [6, 3])
    assert_array_equal(ad.grad(lambda p: np.poly1d(p).deriv()(2.0))(np.zeros(3)), [4, 1, 0])
    series = np.polynomial.Polynomial
    assert_array_equal(ad.grad(lambda c: (series(c) + 1)(2.0))(np.zeros(3)), [1, 2, 4])


def test_the_characteristic_polynomial_at_equal_eigenvalues():
    assert_allclose(ad.grad(lambda a: np.poly(a)[-1])(2 * np.eye(2)), 2 * np.eye(2))


@pytest.mark.parametrize("x", [0.0, 1e-12, -3.0, 40.0, 700.0])
def test_i0_against_mpmath(x):
    first, zeroth, second = (float(mpmath.besseli(n, x)) for n in (1, 0, 2))
    assert ad.grad(np.i0)(x) == pytest.approx(first, rel=1e-12, abs=0)
    assert ad.grad(ad.grad(np.i0))(x) == pytest.approx((zeroth + second) / 2, rel=1e-12)


WRITES = [
    lambda a, v: np.copyto(a, v),
    lambda a, v: np.put(a, [0, 3], v),
    lambda a, v: np.putmask(a, GOOD, v),
    lambda a, v: np.place(a, GOOD, v),
    lambda a, v: np.put_along_axis(a, np.array([[0, 1]]), v, 0),
    lambda a, v: np.add.at(a, [0, 0], v),
    lambda a, v: np.maximum.at(a, [0, 0], v),
    lambda a, v: np.cumsum(v, 0, None, a[0]),
]


@pytest.mark.parametrize("write", WRITES)
def test_a_traced_value_cannot_be_written_into_a_plain_array(write):
    plain = np.zeros((2, 2))
    with pytest.raises(ad.AutodiffError):
        ad.grad(lambda v: (write(plain, v), np.sum(v))[1])(np.ones(2))


@pytest.mark.parametrize("write", WRITES)
def test_a_compiled_function_writes_on_every_call(write):
    compiled = ad.jit(write)
    for step in range(3):
        ours, its, v = np.zeros((2, 2)), np.zeros((2, 2)), np.arange(1.0, 3.0) + step
        compiled(ours, v)
        write(its, v)
        assert_array_equal(ours, its)


def test_strides_cannot_lead_outside_the_array():
    with pytest.raises(ad.AutodiffError, match="outside"):
        ad.grad(lambda x: np.lib.stride_tricks.as_strided(x[::2], (2,), (8,))[1])(np.ones(4))


def test_a_like_buffer_is_constant_until_it_is_written():
    def f(x):
        ones = np.ones_like(x)
        scale = float(ones.sum())
        ones[0] = x[1] ** 2
        return scale * np.sum(ones)

    assert_array_equal(ad.grad(f)(np.array([1.0, 3.0])), [0, 12])


def test_places_are_found_for_a_whole_batch_at_once():
    rows = np.random.default_rng(0).normal(size=(50, 4))
    f = lambda x: np.median(x) * np.take(x, x.argmax()) + np.interp(x[0], [-1, 0, 1], x[1:])
    counts = []
    for batch in (rows[:2], rows):
        with ad.Tape() as tape:
            found = ad.vmap(f)(tape.watch(batch))
        counts.append(len(tape.operations))
        assert_allclose(found, [f(x) for x in batch])
    assert counts[0] == counts[1]


@pytest.mark.parametrize("family", ["polynomial", "chebyshev", "legendre", "hermite"])
def test_polynomial_series_in_their_points_and_coefficients(family):
    module, prefix = getattr(np.polynomial, family), family[: 3 if family == "legendre" else 4]
    value, slope, basis = (getattr(module, prefix + end) for end in ("val", "der", "vander"))
    x, c = np.array([0.3, -0.6]), np.array([1.0, 2.0, -3.0, 0.5])
    by_x, by_c = ad.grad(lambda x, c: np.sum(value(x, c)), (0, 1))(x, c)
    assert_allclose(by_x, value(x, slope(c)))
    assert_allclose(by_c, basis(x, 3).sum(0))
