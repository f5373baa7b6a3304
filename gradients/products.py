"""The matrix product, with NumPy's rules for vectors and stacks."""

import math
from collections.abc import Sequence

import numpy as np
from numpy import ndarray

from .arrays import Array, Spec
from .batching import broadcasting
from .op import UFUNC_OPS, Op, multilinear


def _rows(x: Array) -> Array:
    """A stack of matrices as one tall matrix."""
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _matmul(a: Array, b: Array) -> Array:
    if type(a) is ndarray is type(b) and 0 < a.ndim <= 2 >= b.ndim and a.shape[-1] != 1:
        return a @ b
    if getattr(a, "ndim", 0) > 2 and getattr(b, "ndim", 0) == 2 and a.flags.c_contiguous:
        return (_rows(a) @ b).reshape(*a.shape[:-1], b.shape[1])  # one BLAS call, not many
    if getattr(a, "ndim", 0) > 1 and getattr(b, "ndim", 0) > 1 and a.shape[-1] == b.shape[-2] == 1:
        return a * b  # outer products, for which NumPy does not use BLAS
    return np.matmul(a, b)


def _dense(g: Array) -> Array:
    """BLAS cannot read the broadcast gradient of a sum, and NumPy's own loop is slow."""
    return g.copy() if type(g) is ndarray and 0 in g.strides else g


def _by_left(g: Array, b: Array, like: Spec) -> Array:
    if b.ndim == 1:
        return g[..., None] * b
    if like.ndim == 1:
        return b @ _dense(g) if b.ndim == 2 else (b @ g[..., None])[..., 0]
    if like.ndim == 2 and b.ndim > 2 and b.shape[-1] < min(like.shape):
        return _rows(g.mT).mT @ _rows(b.mT)  # not one whole gradient per matrix of the stack
    return _dense(g) @ b.mT


def _by_right(g: Array, a: Array, like: Spec) -> Array:
    if a.ndim == 1:
        return g * a if like.ndim == 1 else a[:, None] * g[..., None, :]
    if like.ndim == 1:
        return _dense(g) @ a if a.ndim == 2 else g.reshape(-1) @ _rows(a)
    if like.ndim == 2 and a.ndim > 2:
        return _rows(a).mT @ _rows(_dense(g))
    return a.mT @ _dense(g)


def _batch(op: Op, inputs: Sequence[Array], batched: Sequence[bool]) -> Array:
    a, b = inputs
    a_is_vector, b_is_vector = a.ndim - batched[0] == 1, b.ndim - batched[1] == 1
    if a_is_vector and not batched[1] and b.ndim <= 2:
        return op(a, b)
    if b_is_vector and not batched[0] and a.ndim <= 2:
        return op(b, a.T)
    matrices = (a[..., None, :] if a_is_vector else a, b[..., None] if b_is_vector else b)
    product = broadcasting(2, 2)(op, matrices, batched)
    product = product[..., 0, :] if a_is_vector else product
    return product[..., 0] if b_is_vector else product


matmul = UFUNC_OPS[np.matmul] = multilinear("MatMul", _matmul, _by_left, _by_right, batch=_batch)
