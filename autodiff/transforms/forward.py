"""Forward mode: each value carries its tangent, and nothing is stored."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Array, is_inexact, zeros_for

from ..core import trees
from ..core.entry import entry_point
from ..core.errors import ArgumentError
from ..core.fitting import fit_tangent
from ..core.ownership import Box
from ..core.registry import GradientRegistry, default_registry
from ..core.tape import DifferentiatingTrace
from ..core.tracer import Tracer, bind, detached, live
from ..core.values import as_array, direction, fresh
from .arguments import Chosen, split_aux, untraced
from .tangents import Tangent, builtin_tangent
from .transposing import tangent_from_rule


class ForwardTrace(DifferentiatingTrace):
    def __init__(self, registry: GradientRegistry | None) -> None:
        super().__init__()
        self.registry = default_registry if registry is None else registry

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        links = [x.link if isinstance(x, Tracer) and x.owner is self else None for x in args]
        values = [x if link is None else x.held for x, link in zip(args, links)]
        is_users = op.name in self.registry.user_rules or op.name in self.registry.forward_rules
        if is_users:  # the rule may read an array that a write would replace in place
            values = [detached(x) for x in values]
        y = op.impl(*values, **attrs) if op.transparent else bind(op, values, attrs)
        if op.kind == "constant" and not is_users:
            return y
        if type(y) is complex:  # as from 1j * np.float64(2)
            y = np.complex128(y)
        with np.errstate(all="ignore"):  # entries that are discarded later are computed too
            if is_users or op.kind == "opaque" or (op.kind == "general" and op.jvp is None):
                tangents = [None if x is None else x.held for x in links]
                link = Tangent(tangent_from_rule(self.registry, op, values, attrs, y, tangents))
            else:
                link = builtin_tangent(op, values, attrs, y, links)
        if type(y) is tuple:
            return tuple(
                self._paired(x, Tangent(t)) for x, t in zip(y, link.held or [None] * len(y))
            )
        return self._paired(y, link)

    def _paired(self, y: Array, link: Tangent) -> Array:
        if link.held is None or not is_inexact(y):
            return y
        link.held = fit_tangent(live(link.held), y)
        return Tracer(self, y, link)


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
    boxes = [Box(zeros_for(y) if t is None else t.held) for y, t in zip(outputs, links)]
    return outputs, [fresh(*pair) for pair in zip(boxes, outputs)], structure, untraced(aux)


@entry_point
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
