"""A flat function as a JAX primitive, which compiled code reaches through a host callback."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from gradients.arrays import Array

from ..core import trees
from ..core.errors import ArgumentError
from .flat import Derivative, Flat, FlatCall, mapped

# From the shapes and dtypes of a flat function's inputs to those of its outputs.
Shapes = Callable[[Sequence[Any]], Sequence[Any]]

_STATE_IT = "state the result: to_jax(f, returns=jax.ShapeDtypeStruct(shape, dtype))."

bridge = Primitive("numpy_function")
bridge.multiple_results = True


def call(fun: Callable[..., Any], returns: Any, args: Any, kwargs: Any) -> Any:
    f = FlatCall(fun, args, kwargs, jax.Array)
    declared, structure = trees.flatten(returns)
    if not all(hasattr(y, "shape") and hasattr(y, "dtype") for y in declared):
        raise ArgumentError(f"to_jax got returns={returns!r}.", _STATE_IT)
    shapes: Shapes = (lambda _: declared) if declared else (lambda xs: _trial(f, xs))
    ys = bridge.bind(*f.inputs(args, kwargs), f=f, shapes=shapes)
    return (structure if declared else f.results).unflatten(ys)


def _trial(f: Flat, specs: Sequence[Any]) -> list[Array]:
    random = np.random.default_rng(0)
    try:
        with np.errstate(all="ignore"):
            ys = f([np.asarray(random.uniform(0.25, 0.75, x.shape), x.dtype) for x in specs])
    except Exception as error:
        raise ArgumentError(
            f"JAX needs the result's shape, and a trial call on made-up numbers raised {error!r}.",
            _STATE_IT,
        ) from error
    # JAX never calls back for an empty result, so no later check would see the true one.
    if not all(y.size for y in ys) and all(0 not in x.shape for x in specs):
        raise ArgumentError(
            "JAX needs the result's shape, and a trial call on made-up numbers gave an empty one.",
            _STATE_IT,
        )
    return ys


def _as_promised(y: Array, promised: Any) -> Array:
    if y.shape != promised.shape or not np.can_cast(y.dtype, promised.dtype, "same_kind"):
        raise ArgumentError(
            f"A bridged function returned {y.dtype} of shape {y.shape}, where JAX compiled for "
            f"{promised.dtype} of shape {promised.shape}.",
            f"keep its shapes and dtypes the same for all numbers, or {_STATE_IT}",
        )
    return np.asarray(y, promised.dtype)


def _is_inexact(x: Any) -> bool:
    return jnp.issubdtype(x.dtype, jnp.inexact)


def _evaluate(*xs: Array, f: Flat, shapes: Shapes) -> list[Array]:
    return [jnp.asarray(y) for y in f([np.asarray(x) for x in xs])]


def _abstract(*xs: Any, f: Flat, shapes: Shapes) -> list[Any]:
    canonical = jax.dtypes.canonicalize_dtype
    return [jax.core.ShapedArray(y.shape, canonical(y.dtype)) for y in shapes(xs)]


def _lower(context: Any, *operands: Any, f: Flat, shapes: Shapes) -> Any:
    results = [jax.ShapeDtypeStruct(y.shape, y.dtype) for y in context.avals_out]

    def on_host(*xs: Array) -> list[Array]:
        ys = f([np.asarray(x) for x in xs])
        return [_as_promised(y, result) for y, result in zip(ys, results, strict=True)]

    callback = lambda *xs: jax.pure_callback(on_host, results, *xs)
    return mlir.lower_fun(callback, multiple_results=True)(context, *operands)


def _derivative(f: Derivative, arrays: Sequence[Array]) -> list[Array]:
    def shapes(specs: Sequence[Any]) -> list[Any]:
        xs, ys, _ = f.split(specs)
        return list(filter(_is_inexact, ys)) if f.forward else [xs[i] for i in f.wanted]

    return bridge.bind(*arrays, f=f, shapes=shapes)


def _jvp(xs: Sequence[Array], tangents: Sequence[Array], f: Flat, shapes: Shapes) -> Any:
    ys = bridge.bind(*xs, f=f, shapes=shapes)
    wanted = tuple(i for i, t in enumerate(tangents) if type(t) is not ad.Zero and _is_inexact(t))
    arrays = [*xs, *jax.lax.stop_gradient(ys), *(tangents[i] for i in wanted)]
    found = iter(_derivative(Derivative(f, wanted, len(xs), len(ys), forward=True), arrays))
    return ys, [
        next(found) if _is_inexact(y) else ad.Zero(jax.typeof(y).to_tangent_aval()) for y in ys
    ]


def _transpose(cotangents: Sequence[Array], *arrays: Any, f: Derivative, shapes: Shapes) -> Any:
    xs, ys, tangents = f.split(arrays)
    # JAX's cotangents are the complex conjugates of our gradients.
    given = [jnp.conj(ad.instantiate_zeros(g)) for g in cotangents]
    found = _derivative(replace(f, forward=False), [*xs, *ys, *given])
    return [None] * (len(xs) + len(ys)) + [
        jnp.conj(g) if ad.is_undefined_primal(t) else None for g, t in zip(found, tangents)
    ]


def _batch(xs: Sequence[Array], axes: Sequence[int | None], f: Flat, shapes: Shapes) -> Any:
    size = next(x.shape[axis] for x, axis in zip(xs, axes) if axis is not None)

    def batched_shapes(specs: Sequence[Any]) -> list[Any]:
        ys = shapes([jax.ShapeDtypeStruct(x.shape[1:], x.dtype) for x in specs])
        return [jax.ShapeDtypeStruct((size, *y.shape), y.dtype) for y in ys]

    batches = [
        jnp.broadcast_to(x, (size, *jnp.shape(x))) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in zip(xs, axes)
    ]
    ys = bridge.bind(*batches, f=mapped(f), shapes=batched_shapes)
    return ys, [0] * len(ys)


bridge.def_impl(_evaluate)
bridge.def_abstract_eval(_abstract)
mlir.register_lowering(bridge, _lower)
ad.primitive_jvps[bridge] = _jvp
ad.primitive_transposes[bridge] = _transpose
batching.primitive_batchers[bridge] = _batch
