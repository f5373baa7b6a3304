"""Norms that are written out, on the diagonal of a matrix of distances."""

import numpy as np
import pytest

import autodiff as ad

POINTS = np.random.default_rng(0).normal(size=(4, 2))
METRIC = np.array([[2.0, -1, 0], [-1, 2, -1], [0, -1, 2]])


def accumulated(d):
    total = np.zeros(d.shape[:2])
    for k in range(d.shape[2]):
        total += d[..., k] * d[..., k]
    return np.sqrt(total)


@pytest.mark.parametrize("transform", [lambda f: f, lambda f: ad.jit(f, strict=True)])
@pytest.mark.parametrize(
    "distances",
    [
        lambda d: np.sqrt(np.sum(d**2, axis=-1)),
        lambda d: np.square(d).sum(-1) ** 0.5,
        lambda d: np.power(np.einsum("ijk,ijk->ij", d, d), 0.5),
        lambda d: np.sqrt(np.maximum(d[..., 0] ** 2 + d[..., 1] ** 2, 0)),
        lambda d: np.sqrt(4 * d**2 @ np.ones(2) / 4),
        lambda d: np.array([[np.sqrt(v @ v) for v in row] for row in d]),
        accumulated,
    ],
)
def test_a_point_at_no_distance_from_itself(distances, transform):
    energy = lambda measure: lambda x: np.sum(np.exp(-measure(x[:, None] - x)))
    want = ad.grad(energy(lambda d: np.linalg.norm(d, axis=-1)))(POINTS)
    np.testing.assert_allclose(transform(ad.grad(energy(distances)))(POINTS), want)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x - 1,
        lambda x: x**2 - 1,
        lambda x: x**2 + -1.0,
        lambda x: (2 * x - 1) ** 2 + -1 * x**2,
        lambda x: (x - 1) * x**2,
        lambda x: (x - 1) * (x + 1),
    ],
)
def test_other_roots_of_zero_keep_their_infinite_slope(f):
    assert not np.isfinite(ad.grad(lambda x: np.sqrt(f(x)))(1.0))


NORMS = [
    lambda x: np.sqrt(np.sum(x**2)),
    lambda x: np.sqrt(sum(v * v for v in x)),
    lambda x: np.sqrt(x[0] * x[0] + x[1] * x[1]),
    lambda x: np.sqrt(np.mean(ad.checkpoint(np.square)(x))),
    lambda x: np.sum(np.abs(x) ** 3) ** (1 / 3),
    lambda x: np.sqrt(np.sum(np.exp(x) * x**2 / (1 + x))),
    lambda x: np.sqrt(((x @ METRIC) * x).sum(-1)),
    lambda x: (x @ np.linalg.solve(METRIC, x)) ** 0.5,
    lambda x: np.sqrt(ad.checkpoint(lambda x: x @ METRIC @ x)(x)),
    lambda x: np.sqrt(np.cumsum(x**2))[-1],
    lambda x: np.sqrt(((1 + 2j) * x * ((1 + 2j) * x).conj()).real.sum()),
    lambda x: np.sqrt(np.sin(x[0]) ** 2 + np.cos(x[0]) * np.sin(x[1]) ** 2),
]


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize(
    "transform",
    [
        ad.grad,
        lambda f: ad.grad(ad.checkpoint(f)),
        lambda f: ad.jacobian(f, mode="forward"),
        lambda f: ad.jit(ad.grad(f), strict=True),
        lambda f: lambda x: ad.vmap(ad.grad(f))(x[None])[0],
        lambda f: ad.grad(lambda x: ad.vmap(f)(x[None])[0]),
        lambda f: lambda x: ad.jvp(ad.grad(f), (x,), (x,))[0],
    ],
)
def test_one_slope_at_zero_under_every_transform(norm, transform):
    assert transform(norm)(np.zeros(3)).tolist() == [0, 0, 0]


def test_at_any_length():
    assert not ad.grad(NORMS[1])(np.zeros(2000)).any()


@pytest.mark.parametrize("norm", NORMS)
def test_the_hidden_curvature_is_nan(norm):
    assert np.isnan(ad.hessian(lambda x: norm(x) ** 2)(np.zeros(3))).any()


@pytest.mark.parametrize(
    "transform",
    [ad.grad, lambda f: ad.jacobian(f, mode="forward"), lambda f: ad.jit(ad.grad(f), strict=True)],
)
@pytest.mark.parametrize(
    "scaled",
    [
        lambda d, x: np.sqrt(d / x[0] ** 2),
        lambda d, x: np.sqrt(2 * x[0] * d),
        lambda d, x: np.sqrt(np.stack([d, d * d], -1) @ (1 / x)),
        lambda d, x: (d / x[0]) ** x[1],
    ],
)
def test_a_constant_zero_under_a_root_contributes_nothing(scaled, transform):
    f, x = lambda d: lambda x: np.sum(np.exp(-scaled(d, x))), np.array([1.5, 0.4])
    want = ad.grad(f(np.array([1.0, 3.0])))(x)
    np.testing.assert_allclose(transform(f(np.array([0.0, 1.0, 0.0, 3.0])))(x), want)


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_an_infinite_slope_reaches_only_its_own_input(mode):
    f = lambda x: -np.sqrt(x[0] * (x[1] + 1)) + np.sqrt(x[1] + 1)
    assert ad.jacobian(f, mode=mode)(np.zeros(2)).tolist() == [-np.inf, 0.5]


def test_an_override_of_the_root_decides_at_zero_too():
    registry = ad.default_registry.copy()
    registry.register("Sqrt", override=True)(lambda op, grad: (grad / (2 * op.outputs[0] + 0.5),))
    assert ad.grad(np.sqrt, registry=registry)(0.0) == 2
