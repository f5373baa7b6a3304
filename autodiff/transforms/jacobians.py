"""`jacobian`, `hessian` and `hvp`: all rows or all columns in one batched pass."""

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, ParamSpec

import numpy as np

from gradients.arrays import HOST_TYPES, Array, is_complex, namespace, zeros_for

from ..core import trees
from ..core.errors import ArgumentError, NoGradientError, TracingError
from ..core.ownership import Box
from ..core.registry import default_registry
from ..core.tape import ReverseTrace
from ..core.tracer import Tracer, for_any_example, live
from ..core.values import fresh
from .arguments import Argnums, Chosen, checked_argnums
from .basis import blocks, images, real_size
from .forward import jvp, push_forward
from .reverse import TapedRun, grad
from .wrapping import Transformed

P = ParamSpec("P")
Mode = Literal["forward", "reverse"] | None
Blocks = list[list[Array]]  # [i][j] is the derivative of output i by input j

_BATCH_ENTRIES = 1 << 21  # a batched pass takes as many rows as keep each gradient this small


def _irregular(like: Array, rate: float) -> Array:
    entries = rate * np.cos(rate * namespace(like).arange(1, math.prod(like.shape) + 1))
    return entries.reshape(like.shape).astype(np.result_type(like.dtype, 1.0))


def _inner(first: Sequence[Array], second: Sequence[Array]) -> Array:
    return sum(np.sum(np.real(a * np.conj(b))) for a, b in zip(first, second))


class Pullback(NamedTuple):
    """The linear map from the gradients of `targets` to those of `sources`."""

    tape: ReverseTrace
    targets: Sequence[Array]  # the tape's tracers, or constants
    sources: Sequence[Tracer]

    def apply(self, weights: Sequence[Array], masked: bool = False) -> list[Array]:
        seeds = [
            (y, g, g != 0 if masked else None)
            for y, g in zip(self.targets, weights)
            if isinstance(y, Tracer) and y.owner is self.tape
        ]
        boxes = self.tape.pull_back(seeds, [x.link for x in self.sources], free=False)
        return [zeros_for(x) if b.held is None else b.held for b, x in zip(boxes, self.sources)]

    def transposed(self) -> "Pullback | None":
        """Forward mode with no second run of the function: a record of this map, if linear."""
        with ReverseTrace() as tape:
            probes = [tape.follow(_irregular(y, 1.0)) for y in self.targets]
            found = self.apply(probes)
            targets = [d if (x := tape.own_layer(d)) is None else x for d in found]
        other, rules = Pullback(tape, targets, probes), self.tape.registry.user_rules
        is_users = any(r.op.kind == "opaque" or r.name in rules for r in self.tape.operations)
        return other if not is_users or self._has_transpose(other) else None

    def _has_transpose(self, other: "Pullback") -> bool:
        """A user's rule may clip its gradient, or hide it from the tape.

        Clipped gradients can cancel exactly, so one pattern at one size proves nothing.
        """
        v = [_irregular(x, 3.0) for x in self.sources]
        pushed = other.apply(v)
        for rate, size in ((3.0, 2.0**8), (2.0, 1.0), (0.3, 2.0**-8)):
            u = [size * _irregular(y, rate) for y in self.targets]
            back, forth = _inner(self.apply(u), v), _inner(u, pushed)
            typical = sum(np.max(np.abs(a * b), initial=0) for a, b in zip(u, pushed))
            if for_any_example(np.abs(back - forth) > 1e-4 * (np.abs(back) + typical)):
                return False
        return True

    def rows(self) -> list[Array]:
        """For each source, its gradient from every entry of the targets, stacked on axis 0."""
        shapes = [slot.shape for record in self.tape.operations for slot in record.slots if slot]
        largest = max(map(math.prod, shapes + [x.shape for x in self.sources]), default=1)
        try:
            return self._rows(max(_BATCH_ENTRIES // max(largest, 1), 1))
        except TracingError:  # a user's rule needs plain numbers
            return self._rows(1)

    def _rows(self, at_once: int) -> list[Array]:
        # A row discards the other entries. Masks say so, and matter only beside a NaN.
        if all(isinstance(live(x), HOST_TYPES) for x in (*self.targets, *self.sources)):
            found = images(self.apply, self.targets, at_once)
            if all(type(x) is np.ndarray and not np.isnan(x).any() for x in found):
                return found
        return images(lambda units: self.apply(units, masked=True), self.targets, at_once)


def _from_rows(rows: Sequence[Array], outputs: Sequence[Array]) -> Blocks:
    by_input = [blocks(stacked, outputs) for stacked in rows]
    return [
        [np.conj(b[i]) if is_complex(y) and is_complex(r) else b[i] for b, r in zip(by_input, rows)]
        for i, y in enumerate(outputs)
    ]


def _from_columns(columns: Sequence[Array], inputs: Sequence[Array]) -> Blocks:
    def flipped(block: Array, ndim: int) -> Array:
        return block.transpose((*range(ndim, block.ndim), *range(ndim)))

    return [
        [flipped(block, len(x.shape)) for block, x in zip(blocks(stacked, inputs), inputs)]
        for stacked in columns
    ]


def recorded_jacobian(pullback: Pullback, mode: Mode, holomorphic: bool) -> Blocks:
    """The Jacobian of what a tape holds, by columns if there are far fewer of them than rows."""
    tape, outputs, inputs = pullback
    _require_holomorphic(outputs, inputs, holomorphic)
    with tape.switched(False):
        if mode != "reverse" and real_size(outputs) > 2 * real_size(inputs):
            # A user's rule that cannot be traced can still be called.
            with contextlib.suppress(TracingError, NoGradientError):
                if (transposed := pullback.transposed()) is not None:
                    return _from_columns(transposed.rows(), inputs)
        return _from_rows(pullback.rows(), outputs)


def _require_holomorphic(outputs: Sequence[Array], inputs: Sequence[Array], promised: bool) -> None:
    if any(map(is_complex, outputs)) and any(map(is_complex, inputs)) and not promised:
        raise ArgumentError(
            "A function from complex to complex values has one Jacobian only if it is holomorphic.",
            "pass holomorphic=True if it is, or return its real and imaginary parts.",
        )


def finished(block: Array) -> Array:
    return fresh(Box(live(block)), block if block.shape else 0.0)


class JacobianOptions(NamedTuple):
    argnums: Argnums
    has_aux: bool
    holomorphic: bool
    mode: Mode


Found = tuple[Blocks, trees.Structure, Any]  # with the nesting of the outputs, and the aux


def _forward(f: Callable[..., Any], options: JacobianOptions, chosen: Chosen, kwargs: Any) -> Found:
    others: list[Any] = []

    def push(units: list[Array]) -> list[Array]:
        _, pushed, *others[:] = push_forward(f, chosen, units, kwargs, options.has_aux)
        return pushed

    columns = images(push, chosen.arrays, max(real_size(chosen.arrays), 1))
    _require_holomorphic(columns, chosen.arrays, options.holomorphic)
    return _from_columns(columns, chosen.arrays), others[0], others[1]


def _taped(f: Callable[..., Any], options: JacobianOptions, chosen: Chosen, kwargs: Any) -> Found:
    run = TapedRun(f, chosen, kwargs, options.has_aux)
    only_forward = default_registry.forward_rules.keys() - set(default_registry.user_rules)
    if options.mode != "reverse" and any(r.name in only_forward for r in run.tape.operations):
        return _forward(f, options, chosen, kwargs)
    targets = [y if layer is None else layer for y, layer in zip(run.outputs, run.targets)]
    sources = [Tracer(run.tape, x, slot) for x, slot in zip(chosen.arrays, run.sources)]
    pullback = Pullback(run.tape, targets, sources)
    found = recorded_jacobian(pullback, options.mode, options.holomorphic)
    run.tape.spend()
    return found, run.structure, run.aux


def _jacobian(f: Callable[..., Any], options: JacobianOptions, args: Any, kwargs: Any) -> Any:
    chosen = Chosen(args, options.argnums)
    find = _forward if options.mode == "forward" else _taped
    found, structure, aux = find(f, options, chosen, kwargs)
    result = trees.derivative(structure, [chosen.nested(list(map(finished, row))) for row in found])
    return (result, aux) if options.has_aux else result


def jacobian(
    fun: Callable[P, Any],
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    *,
    mode: Mode = None,
) -> Callable[P, Any]:
    """Every partial derivative: per output and input, an array of shape `y.shape + x.shape`.

    The result has the nesting of the output, and inside it that of the inputs. `mode` is
    "forward" (which stores nothing), "reverse", or None to choose by the shapes.
    """
    if mode not in (None, "forward", "reverse"):
        raise ArgumentError(f"jacobian got mode={mode!r}.", 'use "forward", "reverse" or None.')
    options = JacobianOptions(checked_argnums(argnums), has_aux, holomorphic, mode)
    return Transformed(_jacobian, fun, options)


def hessian(
    fun: Callable[P, Any], argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[P, Any]:
    """The Jacobian of the Jacobian."""
    return jacobian(jacobian(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)


def hvp(fun: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
    """The Hessian of a scalar `fun(*primals)` times `tangents`; a tuple for several primals."""
    if not isinstance(primals, tuple | list):
        primals, tangents = (primals,), (tangents,)
    argnums = 0 if len(primals) == 1 else range(len(primals))
    return jvp(grad(fun, argnums), primals, tangents)[1]
