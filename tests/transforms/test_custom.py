import pickle
import re
from ctypes import c_double

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import autodiff as ad

X = np.array([0.5, -1.5, 2.0])


def forward(f):
    return lambda x: ad.jvp(f, (x,), (1.0,))[1]


MODES = [ad.grad, forward]


@ad.custom_gradient
def clipped(x):
    return x, lambda g: np.clip(g, -1, 1)


@ad.custom_gradient
def wrong_on_purpose(x):
    """Its rule is that of x**4."""
    square = x * x
    return square, lambda g: 4 * g * x * square


def test_the_rule_replaces_the_derivative_under_vmap_and_jit():
    f = lambda x: np.sum(clipped(x) * X)
    want = np.clip(X, -1, 1)
    compiled = ad.jit(ad.grad(f))
    assert_array_equal([ad.grad(f)(X), compiled(X), compiled(X)], [want] * 3)
    assert_array_equal(ad.grad(lambda x: ad.vmap(clipped)(x) @ X)(X), want)
    assert_array_equal(clipped(X), X)


@pytest.mark.parametrize("first", MODES)
@pytest.mark.parametrize("second", MODES)
@pytest.mark.parametrize("third", MODES)
def test_higher_orders_differentiate_the_rule(first, second, third):
    assert second(first(wrong_on_purpose))(2.0) == 48
    assert third(second(first(wrong_on_purpose)))(2.0) == 48


def test_nested_arguments_and_several_outputs():
    @ad.custom_gradient
    def f(p, n):
        rule = lambda g: ({"a": n * g["sum"], "b": None}, None)
        return {"sum": p["a"] + p["b"], "count": n}, rule

    assert ad.grad(lambda p: f(p, 3)["sum"])({"a": 1.0, "b": 1.0}) == {"a": 3, "b": 0}


def test_the_body_gets_snapshots():
    def f(x):
        y = wrong_on_purpose(x)
        x[:] = 0
        return np.sum(y)

    assert_allclose(ad.grad(f)(X), 4 * X**3)


def test_as_a_method_and_through_pickle():
    class Layer:
        scale = 3.0

        @ad.custom_gradient
        def apply(self, x):
            return x, lambda g: self.scale * g

    assert ad.grad(Layer().apply)(1.0) == 3
    assert pickle.loads(pickle.dumps(ad.grad(wrong_on_purpose)))(1.0) == 4


@pytest.mark.parametrize("outer", MODES)
@pytest.mark.parametrize("inner", MODES)
def test_a_body_that_closes_over_a_traced_value_is_refused(outer, inner):
    def scaled(w):
        return ad.custom_gradient(lambda x: (w * x, lambda g: w * g))

    for f in (
        lambda w: scaled(w)(2.0),
        lambda w: scaled(w)(w),
        lambda w: inner(scaled(w))(2.0),
        lambda w: inner(scaled(w))(w),
    ):
        with pytest.raises(ad.AutodiffError, match="positional argument"):
            outer(f)(3.0)


@pytest.mark.parametrize("outer", MODES)
def test_an_opaque_rule_is_refused_at_second_order(outer):
    @ad.custom_gradient
    def erf(x):
        slope = 2 / np.sqrt(np.pi) * np.exp(-(c_double(x).value ** 2))
        return special.erf(c_double(x).value), lambda g: g * slope

    assert_allclose(outer(erf)(0.0), 2 / np.sqrt(np.pi))
    with pytest.raises(ad.AutodiffError):
        outer(ad.grad(erf))(0.5)


@pytest.mark.parametrize(
    "rule",
    [
        lambda g: 2 * c_double(g).value,
        lambda g: ad.stop_gradient(g),
        lambda g: np.sign(g),
        lambda g: g * np.abs(g),
        lambda g: g + 1,
        lambda g: np.where(g > 0, g, 0),
    ],
)
def test_forward_mode_refuses_a_rule_that_is_opaque_or_not_linear(rule):
    with pytest.raises(ad.AutodiffError, match="Forward mode cannot use"):
        forward(ad.custom_gradient(lambda x: (x, rule)))(1.0)


def test_a_tall_jacobian_calls_a_rule_that_is_not_linear_as_reverse_mode_does():
    f = lambda x: clipped(x) * X
    assert_array_equal(ad.jacobian(f)(1.0), np.clip(X, -1, 1))


def test_a_tall_jacobian_calls_a_rule_that_hides_its_gradient():
    hiding = ad.custom_gradient(lambda x: (x, lambda g: 2 * ad.stop_gradient(g)))
    assert_allclose(ad.jacobian(lambda x: (hiding(x) + x) * X)(1.0), 3 * X)


def test_forward_mode_accepts_a_rule_that_gives_zero():
    assert forward(ad.custom_gradient(lambda x: (x, lambda g: 0.0)))(1.0) == 0
    assert forward(ad.custom_gradient(lambda x: (x, lambda g: (None,))))(1.0) == 0


@pytest.mark.parametrize("rule", [lambda g: np.clip(g, -1, 1), np.sign], ids=["clip", "sign"])
@pytest.mark.parametrize("slopes", [[5] * 4, [500] * 4, [5, 5, -5, -5], [5, -5, -5, 5], [50] * 6])
def test_a_tall_jacobian_notices_clipped_gradients_that_cancel(rule, slopes):
    limited = ad.custom_gradient(lambda x: (x, rule))
    f = lambda s: np.array(slopes) * limited(s * np.ones(len(slopes)))
    assert_array_equal(ad.jacobian(f)(1.0), np.sign(slopes))


def test_a_tall_jacobian_goes_by_columns_through_a_linear_rule():
    t = np.linspace(0, 1, 200_000, dtype=np.float32)  # by rows, this would take minutes
    found = ad.jacobian(lambda s: wrong_on_purpose(s * t))(np.float32(1))
    assert_allclose(found, 4 * t**4, rtol=1e-5)


def test_keyword_arrays_are_snapshots_too():
    scaled = ad.custom_gradient(lambda x, *, by: (x * by["a"], lambda g: g * by["a"]))
    reused = np.zeros(3)

    def f(x):
        total = 0.0
        for i in range(3):
            reused[:] = i
            total += np.sum(scaled(x, by={"a": reused, "no array": re.compile("a")}))
        return total

    assert_array_equal(ad.grad(f)(X), [3, 3, 3])
