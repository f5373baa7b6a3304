"""Activations, losses, convolution and pooling, for traced and plain arrays alike.

Images are `(batch, channels, height, width)`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradients import Op, selection, transcendental
from gradients.arrays import Array, Traced, namespace
from gradients.batching import broadcasting
from gradients.gaussian import gaussian_cdf
from gradients.kinks import nan_where

from .core.errors import ArgumentError
from .frontend.dispatch.operands import array
from .frontend.numpy.exponentials import Axis, below_top

__all__ = [
    "avg_pool",
    "conv2d",
    "elu",
    "gelu",
    "leaky_relu",
    "log_softmax",
    "logsumexp",
    "max_pool",
    "relu",
    "sigmoid",
    "softmax",
    "softplus",
    "sparse_softmax_cross_entropy",
]

Pair = int | Sequence[int]

_GELU_FLAT = 39.0  # past this the gate is exactly 0 or 1, and the cube still fits float16


def _real(x: Any) -> Array:
    x = array(x)
    if x.dtype.kind == "c":
        raise ArgumentError("This function takes real numbers.", "pass np.real(x) or np.abs(x).")
    return x if x.dtype.kind == "f" else x.astype(float)


def relu(x: Any) -> Array:
    """`max(x, 0)`, with derivative 0 at 0."""
    return selection.relu(_real(x))


def sigmoid(x: Any) -> Array:
    """`1 / (1 + exp(-x))`."""
    return transcendental.sigmoid(_real(x))


def softplus(x: Any) -> Array:
    """`log(1 + exp(x))`."""
    return np.logaddexp(_real(x), 0.0)


def leaky_relu(x: Any, negative_slope: Any = 0.01) -> Array:
    """`x` from 0 upwards, and `negative_slope * x` below."""
    x = _real(x)
    return np.where(x >= 0, x, negative_slope * x)


def elu(x: Any, alpha: Any = 1.0) -> Array:
    """`x` above 0, and `alpha * (exp(x) - 1)` from 0 downwards."""
    x = _real(x)
    above = x > 0
    return np.where(above, x, alpha * np.expm1(np.where(above, 0, x)))


def gelu(x: Any, approximate: bool = True) -> Array:
    """`x` times the normal distribution function of `x`, or its usual tanh approximation."""
    x = _real(x)
    x = np.where(x < -_GELU_FLAT, -_GELU_FLAT, x)
    z = np.where(x > _GELU_FLAT, _GELU_FLAT, x)
    if not approximate:
        return x * gaussian_cdf(z)
    return x * transcendental.sigmoid(math.sqrt(8 / math.pi) * z * (1 + 0.044715 * z * z))


def softmax(x: Any, axis: Axis = -1) -> Array:
    """`exp(x)`, scaled to sum to 1 along `axis`."""
    _, _, weights, rest = below_top(_real(x), axis)
    return weights / (1 + rest)


def log_softmax(x: Any, axis: Axis = -1) -> Array:
    """The logarithm of `softmax(x, axis)`."""
    _, gaps, _, rest = below_top(_real(x), axis)
    return gaps - np.log1p(rest)


def logsumexp(x: Any, axis: Axis = None, keepdims: bool = False) -> Array:
    """`log(sum(exp(x), axis))`."""
    x = _real(x)
    if x.size == 0:
        return np.sum(x, axis, keepdims=keepdims) - np.inf
    top, _, _, rest = below_top(x, axis)
    total = top + np.log1p(rest)
    return total if keepdims else np.sum(total, axis)


def _check_labels(labels: Array, classes: int) -> Array:
    outside = (labels < 0) | (labels >= classes)
    if outside.any():
        raise ArgumentError(
            f"The label {labels[outside].ravel()[0]} is out of range for {classes} classes.",
            f"number the classes from 0 to {classes - 1}.",
        )
    return labels


# An op, so that the labels are checked under vmap and on every compiled call.
_CHECKED = Op("CheckedLabels", _check_labels, "constant", batch=broadcasting())


def sparse_softmax_cross_entropy(logits: Any, labels: Any) -> Array:
    """One loss per example, from `logits` of shape `(..., classes)` and integer `labels`.

    A label out of range raises. On a GPU, where that would mean waiting, its loss is NaN.
    """
    logits, labels = _real(logits), array(labels)
    if labels.dtype.kind not in "iu":
        raise ArgumentError(
            f"The labels hold {labels.dtype}, not integers.",
            "pass class numbers: labels.astype(int), or np.argmax(one_hot, axis=-1).",
        )
    if not logits.shape or labels.shape != logits.shape[:-1]:
        raise ArgumentError(
            f"Labels of shape {labels.shape} do not fit logits of shape {logits.shape}.",
            "give one label for each row of logits.",
        )
    xp, classes, on_host = namespace(logits), logits.shape[-1], namespace(labels) is np
    if on_host:
        labels = _CHECKED(labels, classes=classes)
    labels = labels[..., None]
    labels = labels if isinstance(labels, Traced) else xp.asarray(labels)
    chosen = labels == xp.arange(classes)
    if not on_host:
        outside = (labels < 0) | (labels >= classes)
        logits, chosen = nan_where(outside, logits), chosen | outside
    return np.sum(np.where(chosen, -log_softmax(logits), 0), axis=-1)


def _pair(value: Any, name: str, least: int = 1) -> tuple[int, int]:
    pair = tuple(value) if isinstance(value, tuple | list) else (value, value)
    if len(pair) != 2 or not all(isinstance(n, int | np.integer) and n >= least for n in pair):
        raise ArgumentError(f"{name}={value!r}", f"pass one or two integers of at least {least}.")
    return int(pair[0]), int(pair[1])


def _windows(
    x: Array, window: Pair, stride: Pair, padding: Pair | str, dilation: Pair = 1, fill: float = 0
) -> list[Array]:
    """For each place in the window: what it sees of the last two axes as the window slides."""
    if x.ndim < 2:
        raise ArgumentError(f"An image has shape {x.shape}.", "give it a height and a width.")
    window, stride = _pair(window, "window"), _pair(stride, "stride")
    dilation = _pair(dilation, "dilation")
    spans = [(k - 1) * d + 1 for k, d in zip(window, dilation)]
    mode = padding.lower() if isinstance(padding, str) else None
    if mode == "same":
        extra = [max(k - 1 - (n - 1) % s, 0) for n, k, s in zip(x.shape[-2:], spans, stride)]
        margins = [(n // 2, n - n // 2) for n in extra]
    elif mode in (None, "valid"):
        margins = [(n, n) for n in _pair(0 if mode else padding, "padding", 0)]
    else:
        raise ArgumentError(f"padding={padding!r}", 'pass "same", "valid", or a number of entries.')
    if any(map(any, margins)):
        x = np.pad(x, [(0, 0)] * (x.ndim - 2) + margins, constant_values=fill)
    if any(n < k for n, k in zip(x.shape[-2:], spans)):
        raise ArgumentError(
            f"A window that spans {tuple(spans)} does not fit an image of {x.shape[-2:]}.",
            "put height and width last, or add padding.",
        )
    rows, columns = (
        [slice(start, n - span + start + 1, s) for start in range(0, span, d)]
        for n, span, s, d in zip(x.shape[-2:], spans, stride, dilation)
    )
    return [x[..., i, j] for i in rows for j in columns]


def conv2d(
    x: Any,
    kernel: Any,
    bias: Any = None,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Array:
    """Cross-correlate images with a kernel of shape `(out, channels / groups, height, width)`.

    `padding` is a number of zeros for each side, "valid" or "same".
    """
    x, kernel = array(x), array(kernel)
    fits = x.ndim >= 3 and kernel.ndim == 4 and x.shape[-3] == kernel.shape[1] * groups
    if not fits or kernel.shape[0] % groups:
        raise ArgumentError(
            f"A kernel of shape {kernel.shape} does not fit images of shape {x.shape} "
            f"in {groups} group(s).",
            "pass images as (batch, channels, height, width) and the kernel as "
            "(out, channels / groups, height, width).",
        )
    parts = _windows(x, kernel.shape[2:], stride, padding, dilation)
    batch, grid, depth = x.shape[:-3], parts[0].shape[-2:], math.prod(kernel.shape[1:])
    patches = np.stack(parts, axis=-3).reshape(*batch, groups, depth, math.prod(grid))
    y = kernel.reshape(groups, len(kernel) // groups, depth) @ patches
    y = y.reshape(*batch, len(kernel), *grid)
    if bias is None:
        return y
    bias = array(bias).reshape(-1, 1, 1)
    if len(bias) not in (1, len(kernel)):
        raise ArgumentError(
            f"A bias of {len(bias)} entries does not fit {len(kernel)} output channel(s).",
            "give one entry per output channel.",
        )
    return y + bias


def max_pool(
    x: Any, window: Pair = 2, stride: Pair | None = None, padding: Pair | str = 0
) -> Array:
    """The maximum of each window over the last two axes. `stride` defaults to `window`."""
    parts = _windows(_real(x), window, window if stride is None else stride, padding, fill=-np.inf)
    return np.max(np.stack(parts), axis=0)


def avg_pool(
    x: Any, window: Pair = 2, stride: Pair | None = None, padding: Pair | str = 0
) -> Array:
    """The mean of each window over the last two axes, in which padding counts as zeros."""
    parts = _windows(array(x), window, window if stride is None else stride, padding)
    return np.mean(np.stack(parts), axis=0)
