"""`ad.nn` against SciPy, direct loops and closed forms."""

import mpmath
import numpy as np
import pytest
import strictarray
from derivatives import assert_right, gradients, hessians
from scipy import signal, special

import autodiff as ad
from autodiff import nn

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
X = rng.normal(size=(2, 3, 4)) * 3
TANH_GATE = np.tanh(np.sqrt(2 / np.pi) * (X + 0.044715 * X**3))
ACTIVATIONS = {
    "relu": (nn.relu, np.maximum(X, 0), 0),
    "sigmoid": (nn.sigmoid, special.expit(X), None),
    "softplus": (nn.softplus, np.log1p(np.exp(X)), 0),
    "leaky_relu": (nn.leaky_relu, np.maximum(X, 0.01 * X), 0.01),
    "elu": (nn.elu, np.where(X > 0, X, np.exp(X) - 1), 0),
    "gelu": (nn.gelu, X * (1 + TANH_GATE) / 2, 0),
    "exact gelu": (lambda x: nn.gelu(x, approximate=False), X * special.ndtr(X), 0),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_values(name):
    f, want, _ = ACTIVATIONS[name]
    np.testing.assert_allclose(f(X), want, atol=1e-14)
    np.testing.assert_allclose(f(X[0, 0].tolist()), want[0, 0], atol=1e-14)
    assert f(X[0, 0, 0].item()) == pytest.approx(want[0, 0, 0])
    assert f(X.astype(np.float16)).dtype == np.float16


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_at_extremes(name):
    f, _, left_slope = ACTIVATIONS[name]
    x, total = np.array([-np.inf, -1e300, -800, 800, 1e300]), lambda x: np.sum(f(x))
    assert_right(gradients(total, x), 0 if left_slope is None else np.where(x < 0, left_slope, 1))
    assert_right(hessians(total, x), 0)


def test_elu_is_smooth_at_zero():
    assert ad.grad(nn.elu)(0.0) == 1


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 2)])
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "logsumexp"])
def test_softmax_family_values(name, axis):
    for x in (X, np.round(X), 300 * X):
        want = getattr(special, name)(x, axis)
        np.testing.assert_allclose(getattr(nn, name)(x, axis), want, atol=1e-12, strict=True)


def test_logsumexp_of_infinities_and_of_nothing():
    x = np.array([[-np.inf, -np.inf], [-np.inf, 2], [np.inf, 2], [np.inf, np.inf]])
    assert nn.logsumexp(x, 1).tolist() == [-np.inf, 2, np.inf, np.inf]
    assert nn.logsumexp(np.zeros((1, 0)), 1).tolist() == [-np.inf]
    nested = lambda x: nn.logsumexp(nn.logsumexp(x, 1))
    assert_right(gradients(nested, x[:2]), [[0, 0], [0, 1]])
    assert_right(hessians(nested, x[:2]), 0)


@pytest.mark.parametrize("x", [[60.0, 1, 0], [2.0, 2, 0], [1e4, 1e4 - 300, -np.inf], [0.0, 50, 1]])
def test_cross_entropy_keeps_its_relative_accuracy(x):
    with mpmath.workdps(200):
        p = np.array([mpmath.exp(entry) for entry in x])
        p = p / p.sum()
        first, second = (p - [1, 0, 0]).astype(float), (np.diag(p) - np.outer(p, p)).astype(float)
        value = float(-mpmath.log(p[0]))
    loss = lambda x: nn.sparse_softmax_cross_entropy(x, 0)
    assert loss(x) == pytest.approx(value, abs=0)
    assert_right(gradients(loss, np.array(x)), first)
    assert_right(hessians(loss, np.array(x)), second)
    assert_right(hessians(nn.logsumexp, np.array(x)), second)


def test_cross_entropy_per_example():
    labels = rng.integers(4, size=(2, 3))
    want = -np.take_along_axis(special.log_softmax(X, -1), labels[..., None], -1)[..., 0]
    np.testing.assert_allclose(nn.sparse_softmax_cross_entropy(X, labels), want)
    np.testing.assert_allclose(ad.vmap(nn.sparse_softmax_cross_entropy)(X, labels), want)


@pytest.mark.parametrize("transform", [lambda f: f, ad.vmap, ad.jit])
@pytest.mark.parametrize("label", [-1, 4])
def test_labels_out_of_range_are_refused(transform, label):
    loss = transform(nn.sparse_softmax_cross_entropy)
    loss(X[0], np.array([0, 1, 2]))
    with pytest.raises(ad.AutodiffError, match=f"label {label} is out of range"):
        loss(X[0], np.array([0, label, 2]))


def test_device_labels_out_of_range_give_nan():
    logits, labels = strictarray.asarray(X[0]), strictarray.asarray([0, 4, -1])
    losses, pullback = ad.vjp(lambda x: nn.sparse_softmax_cross_entropy(x, labels), logits)
    (gradient,) = pullback(np.ones(3))
    assert np.isnan(strictarray.asnumpy(losses)).tolist() == [False, True, True]
    assert np.isnan(strictarray.asnumpy(gradient)).all(axis=1).tolist() == [False, True, True]


@pytest.mark.parametrize("labels", [np.zeros(3), np.zeros((3, 1), int)])
def test_labels_of_the_wrong_kind_are_refused(labels):
    with pytest.raises(ad.AutodiffError, match="abels"):
        nn.sparse_softmax_cross_entropy(X[0], labels)


@pytest.mark.parametrize(
    ("options", "margins"),
    [
        ({}, [(0, 0), (0, 0)]),
        ({"padding": (2, 1), "stride": (2, 3)}, [(2, 2), (1, 1)]),
        ({"padding": "same"}, [(1, 1), (0, 1)]),
        ({"padding": "SAME", "stride": (2, 2)}, [(0, 1), (0, 1)]),
        ({"dilation": 2, "groups": 2}, [(0, 0), (0, 0)]),
    ],
)
def test_conv2d_against_scipy(options, margins):
    groups, gap = options.get("groups", 1), options.get("dilation", 1)
    x, kernel = rng.normal(size=(2, 4, 6, 7)), rng.normal(size=(6, 4 // groups, 3, 2))
    dilated = np.zeros((*kernel.shape[:2], 2 * gap + 1, gap + 1))
    dilated[..., ::gap, ::gap] = kernel
    parts = np.split(np.pad(x, [(0, 0), (0, 0), *margins]), groups, axis=1)
    maps = [signal.correlate(parts[i * groups // 6], dilated[[i]], "valid") + i for i in range(6)]
    down, across = options.get("stride", (1, 1))
    want = np.concatenate(maps, axis=1)[..., ::down, ::across]
    np.testing.assert_allclose(nn.conv2d(x, kernel, np.arange(6), **options), want)


def test_pooling():
    x = -np.arange(1.0, 16).reshape(3, 5)
    assert nn.max_pool(x).tolist() == [[-1, -3]]
    assert nn.max_pool(x, 2, padding="same").tolist() == [[-1, -3, -5], [-11, -13, -15]]
    assert nn.avg_pool(x, (3, 2), 3).tolist() == [[-6.5, -9.5]]
    assert_right(gradients(lambda x: np.sum(nn.max_pool(x)), np.ones((2, 2))), 0.25)


def test_windows_that_do_not_fit_are_refused():
    with pytest.raises(ad.AutodiffError, match="does not fit an image"):
        nn.max_pool(np.ones((2, 2)), 3)
    with pytest.raises(ad.AutodiffError, match="channels"):
        nn.conv2d(np.ones((1, 5, 5, 3)), np.ones((2, 3, 2, 2)))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: ad.nn.relu(np.array([1j])), "real numbers"),
        (lambda: ad.nn.conv2d(np.ones((1, 3, 3)), np.ones((1, 1, 2, 2)), np.ones(3)), "bias of 3"),
        (lambda: ad.nn.max_pool(np.ones((2, 2)), padding="full"), '"same"'),
    ],
)
def test_arguments_that_make_no_sense_are_refused(call, message):
    with pytest.raises(ad.AutodiffError, match=message):
        call()
