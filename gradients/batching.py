"""Batching rules that whole families of ops share.

A rule is called as `rule(op, inputs, batched, **attrs)`. Inputs flagged in `batched` carry the
batch on axis 0, and so does every output.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .arrays import Array, shape_of


def batch_size(inputs: Sequence[Array], batched: Sequence[bool]) -> int:
    return inputs[batched.index(True)].shape[0]


def with_batch(x: Array, is_batched: bool, size: int) -> Array:
    return x if is_batched else np.broadcast_to(x, (size, *shape_of(x)))


def with_rank(x: Array, rank: int) -> Array:
    """A batched `x` whose examples have `rank` axes, as broadcasting would give them."""
    missing = rank + 1 - x.ndim
    return x.reshape((x.shape[0], *(1,) * missing, *x.shape[1:])) if missing else x


def broadcasting(*core_ndims: int) -> Callable[..., Any]:
    """For ops that broadcast over all but the last `core_ndims` axes of each input."""

    def rule(op: Any, inputs: Sequence[Array], batched: Sequence[bool], **attrs: Any) -> Any:
        cores = core_ndims or (0,) * len(inputs)
        loops = max(len(shape_of(x)) - b - core for x, b, core in zip(inputs, batched, cores))
        aligned = [with_rank(x, loops + c) if b else x for x, b, c in zip(inputs, batched, cores)]
        return op(*aligned, **attrs)

    return rule


def along_axis(
    op: Any, inputs: Sequence[Array], batched: Sequence[bool], axis: Any, **attrs: Any
) -> Any:
    """For ops with an `axis` attr: a non-negative integer, or a tuple of them."""
    size = batch_size(inputs, batched)
    shifted = tuple(a + 1 for a in axis) if isinstance(axis, tuple) else axis + 1
    return op(*(with_batch(x, b, size) for x, b in zip(inputs, batched)), axis=shifted, **attrs)
