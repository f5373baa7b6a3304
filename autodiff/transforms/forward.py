"""Forward mode: each value carries its tangent, and nothing is stored."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Array, Spec, dtype_of, filled, is_inexact, shape_of, zeros_for
from gradients.selection import keep

from ..core import trees
from ..core.errors import ArgumentError
from ..core.fitting import fit_tangent
from ..core.ownership import Box
from ..core.registry import GradientRegistry, default_registry
from ..core.tape import DifferentiatingTrace
from ..core.trace import debuggable
from ..core.tracer import Tracer, bind, detached, live, peek
from ..core.values import as_array, direction, fresh
from .arguments import Chosen, split_aux, untraced
from .transposing import tangent_from_rule


class Tangent(Box):
    """A tracer's link: its tangent, and where its value is infinite through overflow."""

    __slots__ = ("overflowed",)

    def __init__(self, value: Array, overflowed: Array | None = None) -> None:
        self.value, self.overflowed = value, overflowed


class ForwardTrace(DifferentiatingTrace):
    def __init__(self, registry: GradientRegistry | None) -> None:
        super().__init__()
        self.registry = default_registry if registry is None else registry

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        links = [x.link if isinstance(x, Tracer) and x.owner is self else None for x in args]
        values = [x if link is None else x.value for x, link in zip(args, links)]
        tangents = [None if link is None else link.value for link in links]
        is_users = op.name in self.registry.user_rules or op.name in self.registry.forward_rules
        if is_users:  # the rule may read an array that a write would replace in place
            values = [detached(x) for x in values]
        y = op.impl(*values, **attrs) if op.transparent else bind(op, values, attrs)
        if op.kind == "constant" and not is_users:
            return y
        if type(y) is complex:  # as from 1j * np.float64(2)
            y = np.complex128(y)
        overflowed = None
        with np.errstate(all="ignore"):  # entries that are discarded later are computed too
            if is_users or op.kind == "opaque" or (op.kind == "general" and op.jvp is None):
                t = tangent_from_rule(self.registry, op, values, attrs, y, tangents)
            elif op.kind == "elementwise" and op.jvp is None:
                t, overflowed = _elementwise(op, values, attrs, y, links)
            else:
                t = _tangent(op, values, attrs, y, tangents)
        if type(y) is tuple:
            return tuple(self._paired(*pair) for pair in zip(y, t or [None] * len(y)))
        return self._paired(y, t, overflowed)

    def _paired(self, y: Array, t: Array | None, overflowed: Array | None = None) -> Array:
        if t is None or not is_inexact(y):
            return y
        return Tracer(self, y, Tangent(fit_tangent(live(t), y), overflowed))


def _tangent(
    op: Op, values: list[Array], attrs: dict[str, Any], y: Array, tangents: list[Array | None]
) -> Array:
    if op.jvp is not None:
        return op.jvp(values, y, attrs, tangents, None)
    if op.kind == "linear":
        arity = len(values) if op.arity is None else op.arity
        inputs = [_zeros(x, y) if t is None else t for x, t in zip(values[:arity], tangents)]
        return op(*inputs, *values[arity:], **attrs)
    terms = [
        op(*values[:i], t, *values[i + 1 :], **attrs)
        for i, t in enumerate(tangents)
        if t is not None
    ]
    return sum(terms[1:], terms[0])


def _zeros(x: Array, beside: Array) -> Array:
    return filled(0, shape_of(x), dtype_of(x), beside) if hasattr(x, "shape") else 0


def _elementwise(
    op: Op, values: list[Array], attrs: dict[str, Any], y: Array, links: list[Tangent | None]
) -> tuple[Array | None, Array | None]:
    total = overflowed = None
    for x, link, rule, pick in zip(values, links, op.vjps, op.reach):
        if link is None or rule is None:
            continue
        like = Spec(x.shape, x.dtype)
        term = rule(values, y, attrs, link.value, like)
        if pick is not None:
            term = keep(pick(values, y, attrs, link.value, like), term)
        if link.overflowed is not None:
            # Zero times an overflow is zero where the result is finite: 1 / (1 + exp(800)).
            is_flat = rule(values, y, attrs, filled(1, (), x.dtype, x), like) == 0
            term = np.where(link.overflowed & np.isfinite(y) & is_flat, 0, term)
            overflowed = link.overflowed if overflowed is None else overflowed | link.overflowed
        total = term if total is None else total + term
    if not op.overflows and overflowed is None:
        return total, None
    overflowed = np.isinf(y) if op.overflows else overflowed & np.isinf(y)
    numbers = peek(overflowed)
    return total, None if numbers is not None and not numbers.any() else overflowed


def push_forward(
    f: Callable[..., Any],
    chosen: Chosen,
    tangents: Sequence[Array],
    kwargs: dict[str, Any],
    has_aux: bool,
    registry: GradientRegistry | None = None,
) -> tuple[list[Array], list[Array], trees.Structure, Any]:
    """The flat outputs of `f`, their tangents, their nesting and the aux."""
    with ForwardTrace(registry) as trace:
        inputs = [Tracer(trace, x, Tangent(t)) for x, t in zip(chosen.arrays, tangents)]
        result, aux = split_aux(chosen.call(f, inputs, kwargs), has_aux)
        leaves, structure = trees.flatten(result)
        links = [
            y.link if isinstance(y, Tracer) and y.owner is trace else None
            for y in map(live, leaves)
        ]
    outputs = [detached(as_array(y)) for y in leaves]
    boxes = [Box(zeros_for(y) if t is None else t.value) for y, t in zip(outputs, links)]
    return outputs, [fresh(*pair) for pair in zip(boxes, outputs)], structure, untraced(aux)


@debuggable
def jvp(
    fun: Callable[..., Any],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    has_aux: bool = False,
    *,
    registry: GradientRegistry | None = None,
) -> tuple[Any, ...]:
    """`fun(*primals)`, and its derivative in the direction of `tangents`."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise ArgumentError(
            "jvp takes its primals and tangents as tuples.", "write ad.jvp(f, (x,), (v,))."
        )
    chosen = Chosen(primals, range(len(primals)))
    given = trees.flatten_like(trees.flatten(tuple(primals))[1], tuple(tangents), "the tangents")
    directions = [direction(t, x, "A tangent") for t, x in zip(given, chosen.arrays)]
    outputs, pushed, structure, aux = push_forward(fun, chosen, directions, {}, has_aux, registry)
    pair = structure.unflatten(outputs), structure.unflatten(pushed)
    return (*pair, aux) if has_aux else pair
