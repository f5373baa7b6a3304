"""Train a ReLU network on scikit-learn's handwritten digits, on the GPU if CuPy finds one."""

import argparse
import itertools
import time

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import autodiff as ad

WIDTHS = (64, 128, 64, 10)
BATCH, RATE, MOMENTUM = 64, 0.05, 0.9


def predict(layers, x):
    for w, b in layers[:-1]:
        x = ad.nn.relu(x @ w + b)
    w, b = layers[-1]
    return x @ w + b


def loss(layers, x, labels):
    return np.mean(ad.nn.sparse_softmax_cross_entropy(predict(layers, x), labels))


def step(layers, velocity, x, labels):
    """One step of gradient descent with momentum."""
    value, gradient = ad.value_and_grad(loss)(layers, x, labels)
    velocity = [
        (MOMENTUM * vw - RATE * gw, MOMENTUM * vb - RATE * gb)
        for (vw, vb), (gw, gb) in zip(velocity, gradient)
    ]
    layers = [(w + vw, b + vb) for (w, b), (vw, vb) in zip(layers, velocity)]
    return layers, velocity, value


def array_library():
    try:
        import cupy
    except ImportError:
        return np
    return cupy if cupy.cuda.is_available() else np


def initial_layers(xp, rng):
    return [
        (xp.asarray(rng.normal(0, (2 / m) ** 0.5, (m, n)), "float32"), xp.zeros(n, "float32"))
        for m, n in itertools.pairwise(WIDTHS)
    ]


def seconds_per_step(function, *args, steps=200):
    float(function(*args)[-1])  # reading the loss waits for a GPU
    start = time.perf_counter()
    for _ in range(steps):
        value = function(*args)[-1]
    float(value)
    return (time.perf_counter() - start) / steps


def main(epochs):
    xp, rng = array_library(), np.random.default_rng(0)
    pixels, digits = load_digits(return_X_y=True)
    split = train_test_split((pixels / 16).astype("float32"), digits, random_state=0)
    x, x_test, labels, labels_test = map(xp.asarray, split)
    print(f"{len(x)} images to train on and {len(x_test)} held out, as {xp.__name__} arrays")

    layers = initial_layers(xp, rng)
    velocity = [(xp.zeros_like(w), xp.zeros_like(b)) for w, b in layers]
    ad.check_gradients(lambda layers: loss(layers, x[:8], labels[:8]), layers)
    print("The gradient agrees with finite differences")

    compiled = ad.jit(step, strict=True)
    with trange(epochs, desc="Training", unit="epoch") as progress:
        for _ in progress:
            order = xp.asarray(rng.permutation(len(x)))
            for batch in order[: len(x) // BATCH * BATCH].reshape(-1, BATCH):
                layers, velocity, value = compiled(layers, velocity, x[batch], labels[batch])
            progress.set_postfix(loss=f"{float(value):.4f}")

    accuracy = float(np.mean(np.argmax(predict(layers, x_test), axis=1) == labels_test))
    print(f"Held-out accuracy: {accuracy:.1%}")
    args = (layers, velocity, x[:BATCH], labels[:BATCH])
    eager, fast = seconds_per_step(step, *args), seconds_per_step(compiled, *args)
    print(f"Time per step: {eager * 1e6:.0f} us eager, {fast * 1e6:.0f} us compiled")
    return accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=40)
    main(parser.parse_args().epochs)
