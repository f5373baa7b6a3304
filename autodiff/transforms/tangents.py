"""The tangent of a built-in op, derived from its kind.

A tangent may have a mask of the entries that depend on the inputs. Elsewhere it is exactly zero,
and stays so at a pole, as in sqrt(where(x > 0, x, 0)).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Array, Spec, dtype_of, filled, shape_of
from gradients.indexing import scatter_add, update
from gradients.selection import keep

from ..core.ownership import Box
from ..core.tracer import peek


class Tangent(Box):
    """A tracer's link: its tangent, its mask, and where its value is infinite through overflow."""

    __slots__ = ("mask", "overflowed")

    def __init__(self, value: Array, mask: Array = None, overflowed: Array = None) -> None:
        self.held, self.overflowed = value, overflowed
        self.mask = None if mask is None else Box(mask)


Links = Sequence[Tangent | None]


def builtin_tangent(
    op: Op, values: list[Array], attrs: dict[str, Any], y: Array, links: Links
) -> Tangent:
    if op.kind == "elementwise":
        return _elementwise(op, values, attrs, y, links)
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
    mask = _union(masks)
    if op.jvp is not None:
        total = op.jvp(values, y, attrs, [link and link.held for link in links], None)
        total = total if mask is None else keep(mask, total)
    return Tangent(total, _unless_full(mask) if op.selects else mask, _overflows(op, y, overflowed))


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
