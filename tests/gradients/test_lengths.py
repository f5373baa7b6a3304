"""Absolute values and norms at their kink, and where their squares leave the range."""

import numpy as np
import pytest
from derivatives import (
    assert_right,
    assert_right_or_nan,
    gradients,
    hessians,
    second_differences,
)

import autodiff as ad

EUCLIDEAN = {
    "norm": lambda x: np.linalg.norm(x, axis=-1),
    "hypot": lambda x: np.hypot(x[..., 0], x[..., 1]),
    "complex abs": lambda x: np.abs(x[..., 0] + 1j * x[..., 1]),
}
SQUARES = {name: lambda x, f=f: f(x) ** 2 for name, f in EUCLIDEAN.items()} | {
    "abs": lambda x: np.sum(np.abs(x) ** 2),
    "nuclear": lambda x: np.linalg.norm(x[None], "nuc") ** 2,
    "spectral": lambda x: np.linalg.norm(x[:, None], 2) ** 2,
    "cubic": lambda x: sum(np.linalg.norm(x[i : i + 1], 3) ** 2 for i in range(2)),
}


@pytest.mark.parametrize("order", [None, 1, 1.5, 3, np.inf])
def test_vector_norms_are_flat_at_zero(order):
    assert_right(gradients(lambda x: np.linalg.norm(x, order), np.zeros(2)), 0)


@pytest.mark.parametrize("order", ["fro", "nuc", 1, 2, np.inf])
def test_matrix_norms_are_flat_at_zero(order):
    assert_right(gradients(lambda x: np.linalg.norm(x, order), np.zeros((2, 2))), 0)


@pytest.mark.parametrize("name", SQUARES)
def test_square_at_the_kink(name):
    assert_right(gradients(SQUARES[name], np.zeros(2)), 0)
    assert_right_or_nan(hessians(SQUARES[name], np.zeros(2)), 2 * np.eye(2))


def test_softplus_from_two_kinks():
    f = lambda x: np.sum(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))
    assert_right(gradients(f, np.zeros(1)), 0.5)
    assert_right_or_nan(hessians(f, np.zeros(1)), 0.25)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_cubic_norm_out_of_range(scale):
    assert_right(gradients(lambda x: np.linalg.norm(x, 3), np.array([-scale, 0])), [-1, 0])


def test_absolute_penalty_has_no_curvature():
    f, x, weight = lambda x, weight: np.sum(weight * np.abs(x) + x * x), np.zeros(2), np.ones(2)
    for hessian in (ad.hessian(f), ad.jit(ad.hessian(f)), ad.jacobian(ad.grad(f), mode="forward")):
        np.testing.assert_array_equal(hessian(x, weight), 2 * np.eye(2))


def test_weight_of_a_penalty_at_a_fixed_zero():
    slope = lambda weight, x: np.sum(ad.grad(lambda x: weight * np.sum(np.abs(x)))(x))
    for by_weight in (ad.grad(slope), ad.jit(ad.grad(slope))):
        assert [by_weight(2.0, np.array([0.0, 3.0])) for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("name", [*EUCLIDEAN, "abs"])
def test_distances_from_points_to_themselves(name):
    size = EUCLIDEAN.get(name, np.abs)

    def matern(x):
        r = size(x[:, None] - x)
        return np.sum((1 + r) * np.exp(-r) + np.exp(-r))

    x = np.array([[0.0, 1.0], [2.0, 0.5], [1.0, -1.0]])
    assert_right(hessians(matern, x), second_differences(matern, x), atol=1e-6)


def test_cubic_norm_is_smooth_through_a_zero_entry():
    f, x = lambda x: np.linalg.norm(x, 3), np.array([0.0, 1.0, -2.0])
    assert_right(hessians(f, x), second_differences(f, x), atol=1e-4)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", EUCLIDEAN)
@pytest.mark.parametrize("scale", [1e-300, 1e-161, 1e200, np.float32(1e-25), np.float32(1e25)])
def test_direction_survives_underflow_and_overflow(name, scale):
    x = np.array([3, -4], type(scale)) * scale
    assert_right(gradients(EUCLIDEAN[name], x), [0.6, -0.8], 1e-6)


@pytest.mark.parametrize(
    "spread",
    [
        lambda x: np.std(x[:1]),
        lambda x: np.sum(np.std(x[:, None], axis=1)),
        lambda x: np.std(x, where=[True, False]),
        lambda x: np.nanstd(np.stack([x[0], np.nan])),
        lambda x: np.std(x[0] * np.ones(4), ddof=1),
    ],
)
def test_a_spread_that_is_always_zero_is_constant(spread):
    assert_right(gradients(spread, np.array([1.0, 2.0])), 0)
    assert_right(hessians(spread, np.array([1.0, 2.0])), 0)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("scale", [1e-200, 1e-160, 1e200])
def test_std_keeps_its_gradient_where_squares_leave_the_range(scale):
    x = np.array([1.0, 2.0, 4.0])
    assert_right(gradients(np.std, scale * x), (x - x.mean()) / x.std() / 3)
