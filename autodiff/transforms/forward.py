"""Forward mode: each value carries its tangent, and nothing is stored."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import float64, ndarray

from gradients import Op
from gradients.arrays import Array, is_inexact, namespace, zeros_for
from gradients.transfers import is_host_scalar, move, moved

from ..core import trees
from ..core.entry import QUIET, entry_point, float_settings
from ..core.errors import ArgumentError
from ..core.fitting import fit_tangent
from ..core.ownership import Box
from ..core.registry import GradientRegistry, default_registry
from ..core.ties import TESTS, DifferentiatingTrace, Tie, least_slope, noise_level, tie_error
from ..core.tracer import Tracer, bind, detached, for_any_example, live
from ..core.values import as_array, direction, fresh
from ..frontend.standins import confine
from .arguments import Chosen, split_aux, untraced
from .tangents import Tangent, builtin_tangent
from .transposing import tangent_from_rule

_PLAIN = (ndarray, float64)


class ForwardTrace(DifferentiatingTrace):
    def __init__(self, registry: GradientRegistry | None) -> None:
        super().__init__()
        self.registry = default_registry if registry is None else registry
        self._broken: str | None = None  # the line of a branch on a tie that the tangents break

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        values = list(args)
        links: list[Any] = [None] * len(args)
        is_nested = False
        for i, x in enumerate(args):
            if type(x) is not float and isinstance(x, Tracer):
                if x.owner is self:
                    links[i], values[i] = x.link, x.held
                is_nested = is_nested or type(values[i]) not in _PLAIN
        is_users = op.name in self.registry.user_rules or op.name in self.registry.forward_rules
        if is_users:  # the rule may read an array that a write would replace in place
            values = [detached(x) for x in values]
        elif op in TESTS:
            return self.tested(op, args, values, attrs)
        is_plain = not is_nested and all(links)
        y = op.impl(*values, **attrs) if is_plain or op.transparent else bind(op, values, attrs)
        if op.kind == "constant" and not is_users:
            return y
        if type(y) is complex:  # as from 1j * np.float64(2)
            y = np.complex128(y)
        if type(y) not in _PLAIN and (xp := namespace(y)) is not np and op is not move:
            links = [_on_side(link, xp.__name__) for link in links]
        settings = float_settings.get()
        try:
            float_settings.set(QUIET)  # entries that are discarded later are computed too
            if is_users or op.kind == "opaque" or (op.kind == "general" and op.jvp is None):
                tangents = [None if x is None else x.held for x in links]
                link = Tangent(tangent_from_rule(self.registry, op, values, attrs, y, tangents))
            else:
                link = builtin_tangent(op, values, attrs, y, links)
        finally:
            float_settings.set(settings)
        if type(y) is float64 is type(link.held):
            return Tracer(self, y, link)
        if type(y) is tuple:
            return tuple(
                self._paired(x, Tangent(t)) for x, t in zip(y, link.held or [None] * len(y))
            )
        return self._paired(y, link)

    def note_tie(self, tie: Tie, line: str) -> None:
        if self._broken is not None or not self._breaks(tie):
            return
        if tie.results is None or any(map(self._breaks, tie.results)):
            self._broken = line

    def _breaks(self, tie: Tie) -> bool:
        sides = [x for x in (tie.left, tie.right) if isinstance(x, Tracer) and x.owner is self]
        moves = [x.link.move(x.held) if tie.is_test else x.link.held for x in sides]
        gap, size = np.abs(moves[0] - sum(moves[1:])), np.abs(sides[0].held)
        floor = least_slope(sides[0].dtype) * np.where((size > 0) & (size < 1), size, 1)
        floor = floor + noise_level(sides[0].dtype) * np.abs(sum(moves[1:]))
        return for_any_example(np.any(tie.where & ~(gap <= floor)))

    def require_sound(self) -> None:
        super().require_sound()
        if self._broken is not None:
            raise tie_error(self._broken)

    def _paired(self, y: Array, link: Tangent) -> Array:
        if link.held is None or not is_inexact(y):
            return y
        link.held = fit_tangent(live(link.held), y)
        return Tracer(self, y, link)


def _on_side(link: Tangent | None, library: str) -> Tangent | None:
    """CuPy takes a host scalar beside a device array, and its tangent must follow."""
    if link is None or not is_host_scalar(link.held):
        return link
    mask = None if link.mask is None else moved(np.bool_(True) & link.mask.held, library)
    return Tangent(moved(link.held, library), mask)


def push_forward(
    f: Callable[..., Any],
    chosen: Chosen,
    tangents: Sequence[Array],
    kwargs: dict[str, Any],
    has_aux: bool,
    registry: GradientRegistry | None = None,
) -> tuple[list[Array], list[Array], trees.Structure, Any]:
    """The flat outputs of `f`, their tangents, their nesting and the aux."""
    confine(trace := ForwardTrace(registry), f, chosen.args, kwargs)
    with trace:
        inputs = [Tracer(trace, x, Tangent(t)) for x, t in zip(chosen.arrays, tangents)]
        result, aux = split_aux(chosen.call(f, inputs, kwargs), has_aux)
        leaves, structure = trees.opened(result)
        links = [
            y.link if isinstance(y, Tracer) and y.owner is trace else None
            for y in map(live, leaves)
        ]
    trace.require_sound()
    outputs = [detached(as_array(y)) for y in leaves]
    boxes = [Box(zeros_for(y) if t is None else t.held) for y, t in zip(outputs, links)]
    return outputs, [fresh(*pair) for pair in zip(boxes, outputs)], structure, untraced(aux)


def _tuple_of(primals: Sequence[Any]) -> trees.Structure:
    return trees.outline((0,) * len(primals))[1]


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
    pairs = zip(
        chosen.structures, trees.flatten_like(_tuple_of(primals), tuple(tangents), "the tangents")
    )
    given = [t for pair in pairs for t in trees.flatten_like(*pair, "a tangent")]
    directions = [direction(t, x, "A tangent") for t, x in zip(given, chosen.arrays)]
    outputs, pushed, structure, aux = push_forward(fun, chosen, directions, {}, has_aux, registry)
    pair = structure.unflatten(outputs), trees.derivative(structure, pushed)
    return (*pair, aux) if has_aux else pair
