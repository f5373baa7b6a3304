"""Entries that the program discards contribute exactly zero, in every mode."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

X = np.array([0.0, 4.0, -1.0])  # the root has a pole, a slope and no value


def overwritten(y):
    y[::2] = 0
    return y


def through_a_buffer(y):
    out = np.zeros((2, 3))
    out[1] = y
    return out.T.reshape(-1)[3]


DISCARDS = {
    "where": lambda y: np.where(X > 0, y, 0),
    "scalar condition": lambda y: np.where(True, y[1], y[0]),
    "slice": lambda y: y[1:2],
    "entry": lambda y: y[1],
    "indices": lambda y: y[[1]],
    "mask": lambda y: y[X > 0],
    "max": lambda y: np.max(y[:2]),
    "maximum": lambda y: np.maximum(y[:2], 1),
    "clip": lambda y: np.clip(y[:2], 1, 5),
    "triu": lambda y: np.triu(y[None, :2], 1),
    "nansum": lambda y: np.nansum(y[1:]),
    "write": overwritten,
    "buffer": through_a_buffer,
    "further ops": lambda y: np.log(np.exp(np.roll(y, 1) / 2) ** 2)[2],
    "broadcast": lambda y: (y[:, None] * np.array([0.25, 0.75])).sum(axis=1)[1],
    "two uses": lambda y: y[1] / 2 + np.concatenate([y, y])[4] / 2,
}


def forward(f):
    return ad.jacobian(f, mode="forward")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("discard", DISCARDS.values(), ids=DISCARDS)
def test_at_first_and_second_order(discard):
    f = lambda x: np.sum(discard(np.sqrt(x)))
    for first in (ad.grad, forward):
        assert_allclose(first(f)(X), [0, 1 / 4, 0])
        for second in (ad.jacobian, forward):
            assert_allclose(second(first(f))(X), np.diag([0, -1 / 32, 0]))
    assert_allclose(ad.vmap(ad.grad(f))(np.stack([X, X])), [[0, 1 / 4, 0]] * 2)
    assert_allclose(ad.grad(lambda b: np.sum(ad.vmap(f)(b)))(np.stack([X, X])), [[0, 1 / 4, 0]] * 2)
    compiled = ad.jit(ad.grad(f))
    assert_allclose([compiled(X), compiled(X)], [[0, 1 / 4, 0]] * 2)


def in_a_buffer(x):
    out = np.zeros(3)
    out[1] = x[1]
    return out


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "replace",
    [
        lambda x: np.where(x > 0, x, 0),
        lambda x: 2 * np.maximum(x - (x == 0), 0) / 2,
        lambda x: ad.nn.relu(x)[::-1],
        lambda x: np.concatenate([np.zeros(2), x[1:2]]),
        lambda x: np.max(np.stack([x - (x == 0), np.zeros(3)]), axis=0),
        lambda x: overwritten(x * 1),
        in_a_buffer,
    ],
)
def test_an_entry_replaced_by_a_constant_at_a_pole(replace):
    f = lambda x: np.sum(np.sqrt(replace(x)))
    for first in (ad.grad, forward):
        assert_allclose(first(f)(X), [0, 1 / 4, 0])
        assert_allclose(ad.jit(first(f))(X), [0, 1 / 4, 0])
        for second in (ad.jacobian, forward):
            assert_allclose(second(first(f))(X), np.diag([0, -1 / 32, 0]))


def test_the_backward_pass_is_silent():
    with np.errstate(all="ignore"):
        _, pullback = ad.vjp(lambda x: np.log(x)[1], X)
    with np.errstate(all="raise"), warnings.catch_warnings(action="error"):
        assert_allclose(pullback(1.0), [[0, 0.25, 0]])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("first", [ad.grad, forward])
def test_a_zero_from_arithmetic_gives_no_finite_wrong_answer(first):
    for f, x in [(lambda x: np.cbrt(x) ** 3, 0.0), (lambda x: np.log1p(np.exp(x)), 800.0)]:
        slope = first(f)(x)
        assert slope == 1 or np.isnan(slope)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("first", [ad.grad, forward])
def test_a_harmless_overflow(first):
    f, x = lambda x: np.sum(1 / (1 + np.exp(-x))), np.array([-800.0, 0.0])
    assert_allclose(first(f)(x), [0, 0.25])
    assert_allclose(ad.vmap(first(f))(x), [0, 0.25])
    for second in (ad.jacobian, forward):
        assert_allclose(second(first(f))(x), np.zeros((2, 2)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_harmless_overflow_in_a_tall_jacobian():
    t = np.array([-800.0, 0.0, 800.0])
    assert_allclose(ad.jacobian(lambda x: 1 / (1 + np.exp(t - x)))(0.0), [0, 0.25, 0])
