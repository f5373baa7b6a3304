"""A flat function as a `torch.autograd.Function`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from gradients.arrays import Array, namespace

from ..core.errors import ArgumentError
from ..core.values import as_array
from .flat import Derivative, Flat, FlatCall, Pullback, mapped, recorded

Tensor = Any


def call(fun: Callable[..., Any], _: None, args: Any, kwargs: Any) -> Any:
    if torch.compiler.is_compiling():  # it would trace the engine's own NumPy calls
        return torch.compiler.disable(_call)(fun, args, kwargs)
    return _call(fun, args, kwargs)


def _call(fun: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    is_recording = torch.is_grad_enabled()

    def in_callers_mode(*args: Any, **kwargs: Any) -> Any:
        # What `fun` makes of a parameter in its closure must be refused, not taken for a constant.
        with torch.set_grad_enabled(is_recording):
            return fun(*args, **kwargs)

    f = FlatCall(in_callers_mode, args, kwargs, torch.Tensor)
    ys = _apply(f, f.inputs(args, kwargs))
    return f.results.unflatten(ys)


class _Run:
    """One application of `f`. It keeps its recording, so a first gradient needs no second run."""

    def __init__(self, f: Flat, wanted: tuple[int, ...]) -> None:
        self.f, self.wanted = f, wanted
        self.pullback: Pullback | None = None

    def __call__(self, xs: Sequence[Array]) -> list[Array]:
        if not self.wanted:
            return self.f(xs)
        ys, self.pullback = recorded(self.f, xs, self.wanted)
        return ys


def _apply(f: Flat, xs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    wanted = tuple(i for i, x in enumerate(xs) if x.requires_grad and torch.is_grad_enabled())
    return _Bridge.apply(_Run(f, wanted), *xs)


def _is_inexact(x: Tensor) -> bool:
    return x.is_floating_point() or x.is_complex()


def _array(x: Tensor) -> Array:
    if x.dtype == torch.bfloat16:
        raise ArgumentError("NumPy has no bfloat16.", "pass x.float() to the bridged function.")
    return as_array(x.detach())


def _tensor(y: Array) -> Tensor:
    return torch.from_dlpack(namespace(y).asarray(y, order="C"))


def _derivative(
    ctx: Any, wanted: tuple[int, ...], directions: Sequence[Tensor], forward: bool
) -> tuple[Tensor, ...]:
    xs, ys = ctx.saved_tensors[: ctx.inputs], ctx.saved_tensors[ctx.inputs :]
    f = Derivative(ctx.run.f, wanted, len(xs), len(ys), forward)
    return _apply(f, [*xs, *(y.detach() for y in ys), *directions])


class _Bridge(torch.autograd.Function):
    @staticmethod
    def forward(run: _Run, *xs: Tensor) -> tuple[Tensor, ...]:
        return tuple(map(_tensor, run([_array(x) for x in xs])))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.run, *xs = inputs
        ctx.inputs = len(xs)
        # The caller may write to the outputs, as ReLU(inplace=True) does.
        kept = [*xs, *(y.detach().clone() for y in output)]
        ctx.save_for_backward(*kept)
        ctx.save_for_forward(*kept)
        ctx.set_materialize_grads(False)  # an input with no tangent stays a plain array
        ctx.mark_non_differentiable(*(y for y in output if not _is_inexact(y)))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        wanted = tuple(i for i, needed in enumerate(ctx.needs_input_grad[1:]) if needed)
        pairs = zip(gradients, ctx.saved_tensors[ctx.inputs :])
        given = [torch.zeros_like(y) if g is None else g for g, y in pairs if _is_inexact(y)]
        if ctx.run.pullback and wanted == ctx.run.wanted and not torch.is_grad_enabled():
            found = _apply(ctx.run.pullback, given)
        else:
            found = _derivative(ctx, wanted, given, forward=False)
        return None, *map(dict(zip(wanted, found)).get, range(ctx.inputs))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        wanted = tuple(i for i, t in enumerate(tangents) if t is not None and _is_inexact(t))
        found = iter(_derivative(ctx, wanted, [tangents[i] for i in wanted], forward=True))
        ys = ctx.saved_tensors[ctx.inputs :]
        return tuple(next(found) if _is_inexact(y) else None for y in ys)

    @staticmethod
    def vmap(info: Any, axes: Sequence[int | None], run: _Run, *xs: Tensor) -> tuple[Any, int]:
        batches = [
            x.expand(info.batch_size, *x.shape) if axis is None else x.movedim(axis, 0)
            for x, axis in zip(xs, axes[1:])
        ]
        return _apply(mapped(run.f), batches), 0
