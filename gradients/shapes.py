"""Ops that rearrange, repeat or convert entries without changing them."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import generic, ndarray

from .arrays import Array, Shape, Spec, is_complex, namespace, shape_of
from .batching import along_axis, broadcasting, with_rank
from .op import Op, elementwise, linear
from .steps import cast_values


def _batch_reshape(op: Op, inputs: Sequence[Array], _: Any, shape: Shape) -> Array:
    return op(inputs[0], shape=(len(inputs[0]), *shape))


def _batch_transpose(op: Op, inputs: Sequence[Array], _: Any, axes: Shape) -> Array:
    return op(inputs[0], axes=(0, *(a + 1 for a in axes)))


def _batch_broadcast(op: Op, inputs: Sequence[Array], _: Any, shape: Shape) -> Array:
    return op(with_rank(inputs[0], len(shape)), shape=(len(inputs[0]), *shape))


def _split(g: Array, specs: Sequence[Spec], wanted: Sequence[bool], axis: int) -> list[Array]:
    edges = itertools.accumulate((shape_of(spec)[axis] for spec in specs), initial=0)
    before = (slice(None),) * axis
    pieces = zip(itertools.pairwise(edges), wanted)
    return [g[(*before, slice(*span))] if want else None for span, want in pieces]


def _broadcast_to(x: Array, shape: Shape) -> Array:
    if isinstance(x, generic) and shape:  # the gradient of every sum, and five times as fast
        return ndarray(shape, x.dtype, x, 0, (0,) * len(shape))
    return namespace(x).broadcast_to(x, shape)


def _roll(x: Array, shift: int, axis: int) -> Array:
    """By one concatenation, which has a fifth of `np.roll`'s overhead."""
    cut, before = -shift % (x.shape[axis] or 1), (slice(None),) * axis
    return np.concatenate((x[(*before, slice(cut, None))], x[(*before, slice(cut))]), axis)


def _cast(x: Array, dtype: np.dtype) -> Array:
    return cast_values(x.real if is_complex(x) and dtype.kind != "c" else x, dtype)


reshape: Op = linear(
    "Reshape",
    lambda x, shape: x.reshape(shape),
    lambda g, like: reshape(g, shape=like.shape),
    batch=_batch_reshape,
    moves=True,
)
transpose: Op = linear(
    "Transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, axes: transpose(g, axes=tuple(map(axes.index, range(len(axes))))),
    batch=_batch_transpose,
    moves=True,
)
broadcast_to = linear(
    "BroadcastTo",
    _broadcast_to,
    lambda g: g,
    batch=_batch_broadcast,
    moves=True,
)
concatenate = linear(
    "Concatenate",
    lambda *parts, axis: np.concatenate(parts, axis),
    joint=_split,
    batch=along_axis,
    moves=True,
)
roll: Op = linear(
    "Roll",
    _roll,
    lambda g, shift, axis: roll(g, shift=-shift, axis=axis),
    batch=along_axis,
    moves=True,
)
copy = linear("Copy", lambda x, order: x.copy(order), lambda g: g, batch=broadcasting(), moves=True)
cast = elementwise("Cast", _cast, 1)
