"""Several arrays, real or complex, as one real vector."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradients.arrays import Array, is_complex

from ..core.tracer import detached
from ..frontend.dispatch.operands import array


def packed(arrays: Sequence[Any]) -> Array:
    flat = [x if x.ndim == 1 else x.reshape(-1) for x in map(array, arrays)]
    parts = [p for x in flat for p in ((x.real, x.imag) if is_complex(x) else (x,))]
    return detached(parts[0]) if len(parts) == 1 else np.concatenate(parts)


def unpacked(vector: Array, likes: Sequence[Array]) -> list[Array]:
    """The arrays in `vector`, with the shapes and dtypes of `likes`."""
    found, start = [], 0
    for like in likes:
        size, parts = math.prod(like.shape), []
        for _ in range(1 + is_complex(like)):
            part = vector[start : start + size] if like.shape else vector[start]
            parts.append(part if part.shape == like.shape else part.reshape(like.shape))
            start += size
        x = parts[0] + 1j * parts[1] if is_complex(like) else parts[0]
        found.append(detached(x if x.dtype == like.dtype else x.astype(like.dtype)))
    return found
