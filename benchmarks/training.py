"""Training steps, optimiser included, beside PyTorch. Run: python -m benchmarks.training."""

import functools
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from .compare import print_head, print_row
from .measuring import median_time, reset_peak, resident, timed
from .workloads import normal

ROUNDS = 4
BLOCKS, WIDTH, HEADS, TOKENS = 2, 768, 12, (2, 256)
CHANNELS, IMAGES = (3, 32, 64, 128), 64
RATE, F32 = 1e-4, np.float32


def gpt2_arrays():
    shapes = [(WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    params = []
    for i in range(BLOCKS):
        params += [np.full(WIDTH, x, F32) for x in (1, 0, 1, 0)]
        for j, shape in enumerate(shapes):
            params += [normal(4 * i + j, *shape, scale=0.02, dtype=F32), np.zeros(shape[1], F32)]
    return params, [normal(seed, *TOKENS, WIDTH, dtype=F32) for seed in (98, 99)]


def gpt2(params, x, target):
    def norm(a, gain, bias):
        return (
            gain * (a - a.mean(-1, keepdims=True)) / np.sqrt(a.var(-1, keepdims=True) + 1e-5) + bias
        )

    is_seen = np.tri(x.shape[1], dtype=bool)
    for i in range(0, len(params), 12):
        g1, b1, g2, b2, wa, ba, wo, bo, wu, bu, wd, bd = params[i : i + 12]
        parts = np.split(norm(x, g1, b1) @ wa + ba, 3, axis=-1)
        q, k, v = (part.reshape(*TOKENS, HEADS, -1).swapaxes(1, 2) for part in parts)
        scores = np.where(is_seen, q @ k.mT / q.shape[-1] ** 0.5, -np.inf)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = weights / weights.sum(-1, keepdims=True) @ v
        x = x + mixed.swapaxes(1, 2).reshape(x.shape) @ wo + bo
        h = norm(x, g2, b2) @ wu + bu
        x = x + 0.5 * h * (1 + np.tanh((2 / np.pi) ** 0.5 * (h + 0.044715 * h**3))) @ wd + bd
    return np.mean((x - target) ** 2)


def gpt2_in_torch(params, x, target):
    from torch.nn import functional as f

    for i in range(0, len(params), 12):
        g1, b1, g2, b2, wa, ba, wo, bo, wu, bu, wd, bd = params[i : i + 12]
        parts = (f.layer_norm(x, (WIDTH,), g1, b1) @ wa + ba).chunk(3, -1)
        q, k, v = (part.view(*TOKENS, HEADS, -1).transpose(1, 2) for part in parts)
        mixed = f.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + mixed.transpose(1, 2).reshape(x.shape) @ wo + bo
        x = x + f.gelu(f.layer_norm(x, (WIDTH,), g2, b2) @ wu + bu, approximate="tanh") @ wd + bd
    return f.mse_loss(x, target)


def convnet_arrays():
    params = []
    for i, (m, n) in enumerate(zip(CHANNELS, CHANNELS[1:])):
        params += [normal(i, 3, 3, m, n, scale=0.05, dtype=F32), np.ones(n, F32), np.zeros(n, F32)]
    params.append(normal(9, 16 * CHANNELS[-1], 10, scale=0.02, dtype=F32))
    return params, [normal(8, IMAGES, 32, 32, 3, dtype=F32), np.arange(IMAGES) % 10]


def convnet(params, x, labels):
    for w, gain, bias in zip(params[:-1:3], params[1::3], params[2::3]):
        padded = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
        patches = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
        x = np.einsum("nhwcij,ijcd->nhwd", patches, w, optimize=True)
        x = np.maximum(gain * (x - x.mean((0, 1, 2))) / np.sqrt(x.var((0, 1, 2)) + 1e-5) + bias, 0)
        n, side, _, channels = x.shape
        x = x.reshape(n, side // 2, 2, side // 2, 2, channels).max((2, 4))
    logits = x.reshape(len(x), -1) @ params[-1]
    logits = logits - logits.max(1, keepdims=True)
    return np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(x)), labels])


def convnet_in_torch(params, x, labels):
    from torch.nn import functional as f

    x = x.permute(0, 3, 1, 2)
    for w, gain, bias in zip(params[:-1:3], params[1::3], params[2::3]):
        x = f.conv2d(x, w.permute(3, 2, 0, 1), padding=1)
        x = f.max_pool2d(f.relu(f.batch_norm(x, None, None, gain, bias, training=True)), 2)
    return f.cross_entropy(x.permute(0, 2, 3, 1).flatten(1) @ params[-1], labels)


MODELS = {
    "GPT-2": (gpt2_arrays, gpt2, gpt2_in_torch),
    "convnet": (convnet_arrays, convnet, convnet_in_torch),
}


def ours(model):
    import autodiff as ad

    (params, data), loss = MODELS[model][0](), MODELS[model][1]

    def step(params, means, squares, count, *data):
        value, gradients = ad.value_and_grad(loss)(params, *data)
        for p, m, v, g in zip(params, means, squares, gradients):
            m += 0.1 * (g - m)
            v += 0.001 * (g * g - v)
            p -= RATE * (m / (1 - 0.9**count)) / (np.sqrt(v / (1 - 0.999**count)) + 1e-8)
        return value

    state = params, *([np.zeros_like(p) for p in params] for _ in range(2))
    compiled, counts = ad.jit(step, strict=True), map(float, range(1, sys.maxsize))
    return lambda: float(compiled(*state, next(counts), *data))


def pytorch(model):
    import torch

    params, data = ([torch.from_numpy(x) for x in xs] for xs in MODELS[model][0]())
    optimiser = torch.optim.Adam([p.requires_grad_() for p in params], RATE)

    def step():
        optimiser.zero_grad()
        value = MODELS[model][2](params, *data)
        value.backward()
        optimiser.step()
        return value.item()

    return step


@functools.cache
def _step(engine, model):
    return engine(model)


def _start(engine, model):
    """The third loss, the first call's time, and the peak megabytes with it and after it.

    Loading the engine's own libraries is left out.
    """
    if engine is pytorch:
        import torch._dynamo  # noqa: F401  which its optimisers import
    else:
        import autodiff as ad

        ad.jit(np.exp)(np.ones(1))  # which loads LLVM

    before = reset_peak()
    first = timed(step := _step(engine, model))
    cold = resident("VmHWM") - before
    reset_peak()
    return [step(), step()][-1], first, cold / 1e6, (resident("VmHWM") - before) / 1e6


def _time(engine, model):
    return median_time(_step(engine, model))


def measure(model):
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as one, ProcessPoolExecutor(1, spawn) as other:
        engines = (one, ours), (other, pytorch)
        each = lambda job: [process.submit(job, e, model).result() for process, e in engines]
        starts, times = each(_start), np.min([each(_time) for _ in range(ROUNDS)], axis=0)
    np.testing.assert_allclose(starts[0][0], starts[1][0], rtol=1e-3)
    return starts, times


def main():
    print_head(
        "model", "engine", "step, ms", "first step, s", "its peak, MB", "later peak, MB", "speed-up"
    )
    for model in MODELS:
        starts, times = measure(model)
        for name, (_, first, cold, warm), seconds in zip(("jit", "PyTorch"), starts, times):
            figures = (
                f"{seconds * 1e3:.0f} {first:.1f} {cold:.0f} {warm:.0f} {times[1] / seconds:.2f}"
            )
            print_row(model, name, *figures.split())


if __name__ == "__main__":
    main()
