"""The tangent of a built-in op, derived from its kind.

A tangent may have a mask of the entries that depend on the inputs. Elsewhere it is exactly zero,
and stays so at a pole, as in sqrt(where(x > 0, x, 0)).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy import count_nonzero, ndarray

from gradients import Op
from gradients.arithmetic import subtract
from gradients.arrays import HOST_TYPES, Array, Spec, Traced, dtype_of, filled, is_complex, shape_of
from gradients.indexing import scatter_add, update
from gradients.kinks import is_never, with_derivative_of
from gradients.reductions import max_, min_, unreduce
from gradients.selection import keep
from gradients.squares import (
    FLAT,
    FOLLOWED,
    KINKED,
    PRODUCTS,
    SOURCES,
    UNKNOWN,
    flat_root,
    zeros_of,
)
from gradients.transcendental import exp

from ..core.ownership import Box
from ..core.tracer import peek


class Tangent(Box):
    """A tracer's link: its tangent, its mask, and where its value is infinite through overflow.

    A square or a norm has no slope where it is 0. There, `lift` is not 0 if its inputs move.
    Equal extremes share their slope, and `sided` is what a step forward would show instead.
    """

    __slots__ = ("lift", "mask", "overflowed", "sided", "zeros")

    def __init__(self, value: Array, mask: Array = None, overflowed: Array = None) -> None:
        self.held, self.overflowed = value, overflowed
        self.mask = None if mask is None else Box(mask)
        self.zeros = UNKNOWN
        self.lift: Array | None = None
        self.sided: Array = None

    def move(self, value: Array) -> Array:
        """The tangent, or in its place the lift."""
        slope = self.held if self.sided is None else self.sided
        return slope if self.lift is None else np.where(value == 0, self.lift, slope)


Links = Sequence[Tangent | None]

_NOTED = FOLLOWED | {subtract}  # of whose results more may be known than the tangent


def builtin_tangent(
    op: Op, values: list[Array], attrs: dict[str, Any], y: Array, links: Links
) -> Tangent:
    tangent = (_elementwise if op.kind == "elementwise" else _by_kind)(op, values, attrs, y, links)
    if op not in _NOTED:
        return tangent
    # Any product may be a square: a root looks at the tangent too, which is 0 only if it is.
    is_square = op in PRODUCTS and None not in links
    known = [None if link is None else link.zeros for link in links]
    if (is_square or op in SOURCES or any(known)) and dtype_of(y).kind == "f":
        tangent.zeros = FLAT if is_square else zeros_of(op, known, values)
        if tangent.zeros and op is not exp and _may_hold_zero(y):
            lifted = list(map(_lifted, values, links))
            tangent.lift = lifted[1] if op is with_derivative_of else op(*lifted, **attrs)
    if op is max_ or op is min_:
        tangent.sided = _sided(op, values[0], attrs, y, links[0])
    elif op is subtract and any(link and link.sided is not None for link in links):
        a, b = (0 if link is None else link.move(x) for link, x in zip(links, values))
        tangent.sided = a - b
    return tangent


def _sided(op: Op, x: Array, attrs: dict[str, Any], y: Array, link: Tangent | None) -> Array | None:
    winners = x == unreduce(y, x.shape, attrs["axis"])
    numbers = winners.concrete() if isinstance(winners, Traced) else winners
    is_untied = isinstance(numbers, HOST_TYPES) and count_nonzero(numbers) <= y.size  # no waiting
    if link is None or is_complex(x) or is_untied:
        return None
    return op(np.where(winners, link.held, -np.inf if op is max_ else np.inf), **attrs)


def _may_hold_zero(y: Array) -> bool:
    """Under jit, a branch that meets a 0 for the first time is recorded anew."""
    numbers = y.concrete() if isinstance(y, Traced) else y
    if type(numbers) is ndarray:
        return bool(count_nonzero(numbers) < numbers.size)
    return not isinstance(numbers, HOST_TYPES) or not numbers


def _lifted(x: Array, link: Tangent | None) -> Array:
    return x if link is None else np.where(x == 0, link.move(x), x)


def _by_kind(op: Op, values: list[Array], attrs: dict[str, Any], y: Array, links: Links) -> Tangent:
    tangents = [None if link is None else link.held for link in links]
    if op.jvp is not None:
        first, mask = links[0], None
        if op.selects and first is not None and first.mask is not None:
            ones = _whole_mask(first, values[0], y).astype(values[0].dtype)
            mask = op.jvp(values, y, attrs, [ones], None) != 0
        return Tangent(op.jvp(values, y, attrs, tangents, None), mask)
    if op.kind == "linear":
        arity = len(values) if op.arity is None else op.arity
        inputs = [_zeros(x, y) if t is None else t for x, t in zip(values[:arity], tangents)]
        mask = _moved_mask(op, values, attrs, y, links[:arity]) if op.reach else None
        return Tangent(op(*inputs, *values[arity:], **attrs), mask)
    terms = [
        op(*values[:i], t, *values[i + 1 :], **attrs)
        for i, t in enumerate(tangents)
        if t is not None
    ]
    return Tangent(sum(terms[1:], terms[0]))


def _zeros(x: Array, beside: Array) -> Array:
    return filled(0, shape_of(x), dtype_of(x), beside) if hasattr(x, "shape") else 0


def _whole_mask(link: Tangent | None, x: Array, beside: Array) -> Array:
    if link is None or link.mask is None:
        return filled(link is not None, shape_of(x), bool, beside)
    mask = link.mask.held
    if hasattr(mask, "shape") and mask.shape == x.shape and x.shape:
        return mask
    return filled(False, x.shape, bool, beside) | mask


def _moved_mask(
    op: Op, values: list[Array], attrs: dict[str, Any], y: Array, links: Links
) -> Array | None:
    if all(link is not None and link.mask is None for link in links):
        return None
    masks = [_whole_mask(link, x, y) for link, x in zip(links, values)]
    mask = op(*masks, *values[len(links) :], **attrs)
    if op is update or op is scatter_add:  # a scan for each write would be quadratic
        return mask
    return _unless_full(mask if mask.dtype == np.bool_ else mask != 0)


def _unless_full(mask: Array | None) -> Array | None:
    numbers = None if mask is None else peek(mask)
    return None if numbers is not None and np.all(numbers) else mask


def _elementwise(
    op: Op, values: list[Array], attrs: dict[str, Any], y: Array, links: Links
) -> Tangent:
    total = overflowed = None
    masks = []
    for x, link, rule, pick in zip(values, links, op.vjps, op.reach):
        if link is None or rule is None:
            continue
        mask = None if link.mask is None else link.mask.held
        if op.jvp is not None:
            masks.append(mask)
            continue
        like = Spec(x.shape, x.dtype)
        term = rule(values, y, attrs, link.held, like)
        if (
            op in FOLLOWED
            and link is links[0]
            and link.zeros is not KINKED
            and (root := flat_root(op, values)) is not op
        ):
            term = term if is_complex(y) else _through_root(root, term, values, y, link.held)
        if pick is not None:
            picked = pick(values, y, attrs, link.held, like)
            term, mask = keep(picked, term), picked if mask is None else mask & picked
        elif mask is not None and op.hazardous:
            term = keep(mask, term)
        if link.overflowed is not None:
            # Zero times an overflow is zero where the result is finite: 1 / (1 + exp(800)).
            is_flat = rule(values, y, attrs, filled(1, (), x.dtype, x), like) == 0
            term = np.where(link.overflowed & np.isfinite(y) & is_flat, 0, term)
            overflowed = link.overflowed if overflowed is None else overflowed | link.overflowed
        total = term if total is None else total + term
        masks.append(mask)
    if masks and masks[0] is overflowed is op.jvp is None and not op.overflows:
        return Tangent(total)
    mask = _union(masks)
    if op.jvp is not None:
        total = op.jvp(values, y, attrs, [link and link.held for link in links], None)
        total = total if mask is None else keep(mask, total)
    return Tangent(total, _unless_full(mask) if op.selects else mask, _overflows(op, y, overflowed))


def _through_root(root: Op, term: Array, values: list[Array], y: Array, tangent: Array) -> Array:
    is_flat = (values[0] == 0) & (tangent == 0)
    if is_never(is_flat):
        return term
    rule: Any = root.vjps[0]
    return np.where(is_flat, rule(values, y, {}, tangent, None), term)


def _union(masks: Sequence[Array | None]) -> Array | None:
    total = None
    for mask in masks:
        if mask is None:
            return None
        total = mask if total is None else total | mask
    return total


def _overflows(op: Op, y: Array, inherited: Array | None) -> Array | None:
    if not op.overflows and inherited is None:
        return None
    overflowed = np.isinf(y) if op.overflows else inherited & np.isinf(y)
    numbers = peek(overflowed)
    return None if numbers is not None and not numbers.any() else overflowed
