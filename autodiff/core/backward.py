"""The backward pass: a reversed loop over records.

Gradients here are the complex conjugates of those that users see, so rules are plain transposes.
A gradient may have a mask of the entries that the target reached; elsewhere it is exactly zero.
"""

import cmath
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy import True_, count_nonzero, float64, ndarray, zeros

from gradients import OPS
from gradients.arrays import HOST_TYPES, Array, filled, namespace
from gradients.indexing import index, scatter_add, update
from gradients.op import unchanged
from gradients.selection import keep
from gradients.squares import STEEP_ROOTS

from ..cpython.references import holds_sole_array
from .entry import QUIET, float_settings
from .fitting import fit_gradient, fit_mask
from .ownership import Box, write_to
from .record import FLOAT64, FlatOperation, ForwardOperation, Slot, placeholder
from .registry import GradientRegistry, missing_rule
from .rules import builtin_gradients, user_gradients
from .steep import carried, may_end_in, steep_part
from .tracer import is_batched, peek

Parents = Sequence[Slot | None]
Expansion = tuple[
    list[ForwardOperation], list[Slot | None]
]  # records, and the slots of the outputs

# Its record stands for many, which its attr `expand` makes when the backward pass needs them.
CHECKPOINT = placeholder("Checkpoint")


class BackwardPass:
    """Carries the gradients of seeded slots back to `sources`."""

    def __init__(self, registry: GradientRegistry, sources: Collection[Slot]) -> None:
        self.registry, self.user_rules = registry, registry.user_rules
        self.sources = set(sources)
        self.gradients: dict[Slot, Array] = {}
        self.masks: dict[Slot, Array] = {}
        self.steep: dict[Slot, Array] = {}
        self.found: dict[Slot, Array] = {}
        self._targets: list[tuple[Array, Array | None]] = []
        self._finite: Array = None
        # Whether flat records may pull themselves back.
        self._pulls = OPS.keys().isdisjoint(self.user_rules) and FlatOperation not in map(
            type, sources
        )

    def seed(self, slot: Slot, value: Array, g: Array, mask: Array | None = None) -> None:
        self._targets.append((value, mask))
        self.add(slot, g, mask)

    def run(self, records: list[ForwardOperation], free: bool, prune: bool) -> dict[Slot, Array]:
        """The gradient of each source that is reached. `prune` skips what leads to no source."""
        settings = float_settings.get()
        try:
            float_settings.set(QUIET)  # discarded entries are computed too
            self._walk(records, _descendants(records, self.sources) if prune else None, free)
            while self.steep:
                self._join_steep(next(iter(self.steep)))
        finally:
            float_settings.set(settings)
        return self.found | self.gradients

    def _walk(
        self, records: list[ForwardOperation], useful: set[Slot | None] | None, free: bool
    ) -> None:
        gradients, masks, steep = self.gradients, self.masks, self.steep
        usual = FlatOperation if self._pulls and useful is None else None
        record: Any
        for record in reversed(records):
            if type(record) is not usual or (steep and record in steep):
                self._step_any(record, useful, free)
                continue
            if record in gradients:
                record.pull(record, gradients, masks, self)
            if free:
                record.first = record.second = record.a = record.b = record.result = None

    def _step_any(
        self, record: ForwardOperation, useful: set[Slot | None] | None, free: bool
    ) -> None:
        op, parents = record.op, record.parents
        if useful is not None:
            parents = [parent if parent in useful else None for parent in parents]
        if record in self.steep:
            self._step_steep(record, parents)
        if record in self.gradients:
            if record in self.sources:
                self.found[record] = self.gradients[record]
            if op.name in self.user_rules:
                self.step(record, parents)
            elif op is index and parents[0] is not None:
                self.step_index(record, parents[0])
            elif op.is_direct and (record not in self.masks or self.drops_full_mask(record)):
                self._step_direct(record, parents)
            else:
                self.step(record, parents)
        elif record.ports is not None:
            self._step_several(record, parents, free)
        if free:
            record.free()
            if op.transparent:  # its rule holds values
                record.op = placeholder(op.name)

    def _step_direct(self, record: ForwardOperation, parents: Parents) -> None:
        """The common case: no mask, and one call of a built-in rule per input."""
        gradients, op, i = self.gradients, record.op, 0
        g = gradients.pop(record)
        for rule in op.vjps:
            parent = parents[i]
            i += 1
            if parent is None or rule is None:
                continue
            if rule is unchanged:
                d = g
            else:
                d = rule(record.saved, record.result, record.attrs, g, parent)
                if d is None:
                    continue
                if op.overflows and (type(d) is not float64 or d != d):
                    d = self.without_harmless_overflow(d, g, rule, record)
            if type(d) is float64:
                if parent.dtype is not FLOAT64 or parent.shape:
                    d = fit_gradient(d, parent)
            elif d.shape != parent.shape or d.dtype is not parent.dtype:
                d = fit_gradient(d, parent)
            if parent in gradients:
                d = gradients.pop(parent) + d  # NumPy reuses a large, unshared total
                if self.masks:
                    self.masks.pop(parent, None)
            gradients[parent] = d

    def drops_full_mask(self, record: ForwardOperation) -> bool:
        """A scan costs less than the op's rule, except for a write to a few entries."""
        mask = self.masks[record]
        if type(mask) is not ndarray or record.op.arity or count_nonzero(mask) < mask.size:
            return False
        del self.masks[record]
        return True

    def add(self, slot: Slot, g: Array, mask: Array | None) -> None:
        if type(g) is not float64 or slot.dtype is not FLOAT64 or slot.shape:
            g = fit_gradient(g, slot)
        if mask is not None and mask is not True_ and self._wants_mask(slot):
            mask = fit_mask(mask, slot.shape)
            self.masks[slot] = self.masks[slot] | mask if slot in self.masks else mask
        else:
            self.masks.pop(slot, None)
        self.gradients[slot] = self.gradients.pop(slot) + g if slot in self.gradients else g

    def _add_steep(self, slot: Slot, part: Array) -> None:
        part = fit_gradient(part, slot)
        self.steep[slot] = self.steep[slot] + part if slot in self.steep else part

    def _join_steep(self, slot: Slot) -> None:
        part = self.steep.pop(slot)
        self.add(slot, part, part != 0)

    def _step_steep(self, record: ForwardOperation, parents: Parents) -> None:
        is_builtin = record not in self.sources and record.name not in self.user_rules
        is_last = record.op.kind == "linear" and parents[0] in self.sources and not any(parents[1:])
        if is_last or not (is_builtin and may_end_in(record, self.steep[record])):
            self._join_steep(record)
            return
        for parent, part in zip(parents, carried(record, self.steep.pop(record), parents)):
            if parent is not None and part is not None:
                self._add_steep(parent, part)

    def _wants_mask(self, slot: Slot) -> bool:
        """Not if no rule ahead can use one, nor if every entry has been reached already."""
        return slot.hazard and (slot in self.masks or slot not in self.gradients)

    def _user_rule(self, record: ForwardOperation) -> Callable[..., Any] | None:
        if record.op.kind != "opaque":
            return self.user_rules.get(record.op.name)
        rule = record.op.joint_vjp or self.user_rules.get(record.op.name)
        if rule is None:
            raise missing_rule(record.name, record.line)
        return rule

    def _step_several(self, record: ForwardOperation, parents: Parents, free: bool) -> None:
        steep = {i: port for i, port in enumerate(record.slots) if port in self.steep and port}
        for i, slot in list(steep.items()):
            if record.op is not CHECKPOINT or slot in self.sources:
                self._join_steep(steep.pop(i))
        g = tuple(self.gradients.pop(port, None) if port else None for port in record.slots)
        for port, x in zip(record.slots, g):
            if port in self.sources and x is not None:
                self.found[port] = x
        masks = [self.masks.pop(port, None) if port else None for port in record.slots]
        is_reached = any(x is not None for x in g) and any(parents)
        if record.op is not CHECKPOINT:
            if is_reached:
                self._step_unmasked(record, parents, g)
            return
        records, slots = self._expanded(record, parents) if is_reached else ([], [])
        if free:
            record.attrs = {}
        for output, x, mask, port in zip(slots, g, masks, record.slots):
            if output is not None and x is not None:
                self.add(output, x, mask)
                if port in steep.values() and port:
                    self._add_steep(output, self.steep.pop(port))
        g = x = ()  # so that each gradient is freed once it has been used
        self._walk(records, None, free=True)

    def _expanded(self, record: ForwardOperation, parents: Parents) -> Expansion:
        return record.attrs["expand"](parents, self.registry)

    def _step_unmasked(self, record: ForwardOperation, parents: Parents, g: Array) -> None:
        rule = self._user_rule(record)
        if rule is None:
            found = builtin_gradients(record.op, record, g, parents)
        else:
            found = user_gradients(rule, record, g)
        for parent, d in zip(parents, found):
            if parent is not None and d is not None:
                self.add(parent, d, None)

    def step(self, record: ForwardOperation, parents: Parents) -> None:
        op = record.op
        g, mask = Box(self.gradients.pop(record)), Box(self.masks.pop(record, None))
        if not any(parents):
            return
        if op in STEEP_ROOTS and parents[0] is not None and op.name not in self.user_rules:
            self._add_steep(parents[0], steep_part(record, g.held, mask.held))
        if not op.reach or op.name in self.user_rules:
            self._step_unmasked(record, parents, g.held)
        elif op.kind == "elementwise":
            self._step_elementwise(record, parents, g.held, mask.held)
        elif op is update:
            self._step_update(record, parents, g, mask)
        else:
            self._step_masked(record, parents, g.held, mask.held)

    def _step_elementwise(
        self, record: ForwardOperation, parents: Parents, g: Array, mask: Array | None
    ) -> None:
        op, arguments = record.op, (record.saved, record.result, record.attrs, g)
        for rule, pick, parent in zip(op.vjps, op.reach, parents):
            if parent is None or rule is None:
                continue
            d, reached = rule(*arguments, parent), mask
            if op.overflows:
                d = self.without_harmless_overflow(d, g, rule, record)
            if pick is not None:
                picked = pick(*arguments, parent)
                d = keep(picked, d)
                reached = picked if mask is None else mask & picked
            elif mask is not None and op.hazardous:
                d = keep(mask, d)
            self.add(parent, d, reached)

    def without_harmless_overflow(
        self, d: Array, g: Array, rule: Callable[..., Array], record: ForwardOperation
    ) -> Array:
        """Zero times an overflow is zero if the target is finite, as in 1 / (1 + exp(800))."""
        numbers = d if type(d) is ndarray else peek(d)
        if numbers is not None:
            flat = numbers.ravel("K")
            if not cmath.isnan(flat.dot(flat)):  # the fastest scan for a NaN
                return d
        if self._finite is None:
            self._finite = self._targets_are_finite()
        finite = self._finite
        if finite is False:
            return d
        overflowed = (g == 0) & np.isinf(rule(record.saved, record.result, record.attrs, 1, None))
        return np.where(overflowed if finite is True else overflowed & finite, 0, d)

    def _targets_are_finite(self) -> Array:
        finite: Array = True
        for value, mask in self._targets:
            fine = np.isfinite(value) if mask is None else np.isfinite(value) | ~mask
            finite = np.all(fine) & finite
        # Under jit a Python bool becomes a check, and the kernels need not wait for the target.
        return bool(finite) if namespace(finite) is np and not is_batched(finite) else finite

    def _step_masked(
        self, record: ForwardOperation, parents: Parents, g: Array, mask: Array | None
    ) -> None:
        op = record.op
        found = builtin_gradients(op, record, g, parents)
        reached: Sequence[Array | None] = [None] * len(parents)
        needy = [p if p and (op.hazardous or self._wants_mask(p)) else None for p in parents]
        if any(needy) and (mask is not None or op.selects):
            mask = filled(True, record.shape, bool, g) if mask is None else mask
            if op.kind == "linear":
                reached = builtin_gradients(op, record, mask, needy)
            elif op.reach[0] is not None and needy[0] is not None:
                first = op.reach[0](record.saved, record.result, record.attrs, mask, needy[0])
                reached = [first, *reached[1:]]
        for parent, d, d_mask in zip(parents, found, reached):
            if parent is not None and d is not None:
                self.add(
                    parent, d if d_mask is None or not op.hazardous else keep(d_mask, d), d_mask
                )

    def step_index(self, record: ForwardOperation, parent: Slot) -> None:
        """Add to the parent's gradient in place, so that reading n elements costs O(n)."""
        gradients, masks = self.gradients, self.masks
        g, mask = gradients.pop(record), masks.pop(record, True_) if masks else True_
        is_basic = len(record.saved) == 1 and isinstance(g, HOST_TYPES)
        if parent.hazard and (parent in masks or parent not in gradients):
            is_plain = mask is True_ or isinstance(mask, HOST_TYPES)
            _scatter(masks, parent, mask, record, g, is_basic and is_plain)
        _scatter(gradients, parent, g, record, g, is_basic)

    def _step_update(self, record: ForwardOperation, parents: Parents, g: Box, mask: Box) -> None:
        """Clear the written part of the gradient in place, so that n writes cost O(n)."""
        base, value, indices = parents[0], parents[1], record.saved[2:]
        is_host = type(g.held) is ndarray and (mask.held is None or type(mask.held) is ndarray)
        if is_host and not indices and value is not None:  # the part needs no mask of ones
            part = index(g.held, **record.attrs).copy()
            self.add(
                value, part, None if mask.held is None else index(mask.held, **record.attrs).copy()
            )
            value = None
        if mask.held is None and any(p is not None and self._wants_mask(p) for p in parents):
            mask.held = filled(True, record.shape, bool, g.held)
        if value is not None:
            self._step_masked(record, (None, *parents[1:]), g.held, mask.held)
        if base is not None:
            reached = None
            if self._wants_mask(base):
                reached = write_to(mask, update, (False, *indices), record.attrs)
            self.add(base, write_to(g, update, (0, *indices), record.attrs), reached)


def _scatter(
    table: dict[Slot, Array],
    slot: Slot,
    part: Array,
    record: ForwardOperation,
    beside: Array,
    is_basic: bool,
) -> None:
    """Add `part` to the entries of `table[slot]` that the Index operation `record` read.

    `is_basic` says that it is on the host, and that there are no index arrays.
    """
    if is_basic:
        if slot not in table:
            total = table[slot] = zeros(slot.shape, part.dtype)
            total[record.attrs["key"]] = part
            return
        if holds_sole_array(table, slot):
            table[slot][record.attrs["key"]] += part
            return
    box = Box(table.pop(slot) if slot in table else filled(0, slot.shape, part.dtype, beside))
    table[slot] = write_to(box, scatter_add, (part, *record.saved[1:]), record.attrs)


def _descendants(records: Sequence[ForwardOperation], sources: set[Slot]) -> set[Slot | None]:
    found: set[Slot | None] = set(sources)
    for record in records:
        if any(parent is not None and parent in found for parent in record.parents):
            found.update(slot for slot in record.slots if slot is not None)
    return found
