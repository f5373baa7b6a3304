"""A convolutional network of plain classes trains under strict `jit` as it does eagerly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

DATA = np.random.default_rng(1)
IMAGES = DATA.normal(size=(64, 1, 8, 8))
LABELS = (IMAGES[:, 0, :4].sum(axis=(1, 2)) > 0).astype(int)


class Convolution:
    def __init__(self, inputs, outputs, rng):
        self.w = 0.3 * rng.normal(size=(outputs, inputs, 3, 3))

    def __call__(self, x, training):
        return ad.nn.conv2d(x, self.w, padding="same")


class BatchNorm:
    momentum, epsilon = 0.9, 1e-5

    def __init__(self, channels):
        self.w, self.b = np.ones((channels, 1, 1)), np.zeros((channels, 1, 1))
        self.mean, self.variance = np.zeros((channels, 1, 1)), np.ones((channels, 1, 1))

    def __call__(self, x, training):
        mean, variance = self.mean, self.variance
        if training:
            mean, variance = (f(x, axis=(0, 2, 3))[:, None, None] for f in (np.mean, np.var))
            self.mean = self.momentum * self.mean + (1 - self.momentum) * mean
            self.variance = self.momentum * self.variance + (1 - self.momentum) * variance
        y = self.w * (x - mean) / np.sqrt(variance + self.epsilon) + self.b
        return ad.nn.max_pool(np.maximum(y, 0))


class Dropout:
    def __init__(self, rate, rng):
        self.rate, self.rng = rate, rng

    def __call__(self, x, training):
        return x * (self.rng.random(x.shape) >= self.rate) / (1 - self.rate) if training else x


class Dense:
    def __init__(self, inputs, outputs, rng):
        self.w, self.b = 0.1 * rng.normal(size=(inputs, outputs)), np.zeros(outputs)

    def __call__(self, x, training):
        return x.reshape(len(x), -1) @ self.w + self.b


class Network:
    def __init__(self, rng):
        self.layers = [Convolution(1, 4, rng), BatchNorm(4), Dropout(0.2, rng), Dense(64, 2, rng)]

    def parameters(self):
        return [
            getattr(layer, name) for layer in self.layers for name in "wb" if name in vars(layer)
        ]

    def loss(self, x, labels, training=True):
        for layer in self.layers:
            x = layer(x, training)
        return np.mean(ad.nn.sparse_softmax_cross_entropy(x, labels))


class Adam:
    def __init__(self, parameters):
        self.parameters, self.t = parameters, 0
        self.m, self.v = ([np.zeros_like(p) for p in parameters] for _ in range(2))

    def step(self, gradients):
        self.t += 1
        for i, (p, g) in enumerate(zip(self.parameters, gradients)):
            self.m[i] = 0.9 * self.m[i] + 0.1 * g
            self.v[i] = 0.999 * self.v[i] + 0.001 * g * g
            m, v = self.m[i] / (1 - 0.9**self.t), self.v[i] / (1 - 0.999**self.t)
            p -= 0.02 * m / (np.sqrt(v) + 1e-8)


class Trainer:
    def __init__(self):
        self.rng, self.losses = np.random.default_rng(0), []
        self.network = Network(self.rng)
        self.adam = Adam(self.network.parameters())

    def step(self):
        rows = self.rng.choice(len(IMAGES), 16, replace=False)
        loss, gradient = ad.value_and_grad(Network.loss)(self.network, IMAGES[rows], LABELS[rows])
        self.adam.step(gradient.parameters())
        self.losses.append(float(loss))


@pytest.mark.filterwarnings("error")
def test_the_losses_are_those_of_eager_training():
    plain, compiled = Trainer(), Trainer()
    step = ad.jit(compiled.step, strict=True)
    for _ in range(40):
        plain.step(), step()
    assert "40 call(s)" in step.explain()
    assert_allclose(compiled.losses, plain.losses, rtol=1e-7)
    mean, expected = (trainer.network.layers[1].mean for trainer in (compiled, plain))
    assert type(mean) is np.ndarray and mean.any()
    assert_allclose(mean, expected, rtol=1e-6)
    before = Trainer().network.loss(IMAGES, LABELS, training=False)
    assert compiled.network.loss(IMAGES, LABELS, training=False) < before / 2
