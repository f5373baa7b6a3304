"""NumPy functions as differentiable functions of PyTorch and JAX, which load on first use."""

from collections.abc import Callable
from typing import Any

from ..transforms.wrapping import Transformed

__all__ = ["to_jax", "to_torch"]


def to_torch(fun: Callable[..., Any]) -> Callable[..., Any]:
    """`fun` as a function of tensors that PyTorch can differentiate, in both modes, to any order.

    `fun` gets NumPy arrays for CPU tensors and CuPy arrays for CUDA tensors.
    """
    from . import in_torch

    return Transformed(in_torch.call, fun, None)


def to_jax(fun: Callable[..., Any], returns: Any = None) -> Callable[..., Any]:
    """`fun` as a function that JAX can differentiate, map and compile. It gets NumPy arrays.

    To compile, JAX needs the result's shapes and dtypes. They come from a trial call on made-up
    numbers, or from `returns`: a `jax.ShapeDtypeStruct` for each result, nested as they are.
    """
    from . import in_jax

    return Transformed(in_jax.call, fun, returns)
