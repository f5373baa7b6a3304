"""Whether a small move of a tape's sources would break a tie. It takes two backward passes.

The second disturbs each gradient a little. If the two sides of a tie have the same derivative up to
rounding or convergence, what is left of their difference is small beside that disturbance.
"""

import functools
from collections.abc import Collection, Sequence

import numpy as np

from gradients.arrays import Array, Spec, namespace
from gradients.reductions import max_, min_, unreduce
from gradients.selection import keep
from gradients.transcendental import exp

from .backward import BackwardPass, Expansion, Parents
from .record import ForwardOperation, Slot
from .registry import GradientRegistry
from .steep import irregular
from .ties import Tie, least_slope, noise_level
from .trace import Trace
from .tracer import Tracer, for_any_example, numbers


class _TieProbe(BackwardPass):
    def __init__(self, registry: GradientRegistry, sources: Collection[Slot], noise: float) -> None:
        super().__init__(registry, sources)
        self.noise, self.random = noise, np.random.Generator(np.random.PCG64(0))
        # Squares and norms that are 0 have no slope, although any move of their inputs lifts them.
        self.at_zero: set[Slot | None] = set()

    def _walk(
        self, records: list[ForwardOperation], useful: set[Slot | None] | None, free: bool
    ) -> None:
        for record in reversed(records):
            if self.noise and record in self.gradients:
                factor = 1 + self.noise * self.random.uniform(1, 3) * self.random.choice([-1, 1])
                self.gradients[record] = self.gradients[record] * float(factor)
            values = record.saved, record.result
            try:
                if record in self.at_zero and record.zeros and record.op is not exp:
                    self.at_zero.update(record.parents)
                    _lift(record)
                if record.op in (max_, min_) and record in self.gradients:
                    _break_ties(record)
                super()._walk([record], useful, free)
            finally:
                record.saved, record.result = ((), None) if free else values

    def _expanded(self, record: ForwardOperation, parents: Parents) -> Expansion:
        records, slots = super()._expanded(record, parents)
        self.at_zero.update([x for x, port in zip(slots, record.slots) if port in self.at_zero])
        return records, slots


def _lift(record: ForwardOperation) -> None:
    """Give the rule a number for each 0 that it reads, unless it only selects entries."""
    if not record.op.selects:
        lifted = lambda x: x if isinstance(x, Spec) or x is None else x + (x == 0) * irregular(x, 0)
        pairs = zip(record.saved, record.parents)
        record.saved = [x if parent is None else lifted(x) for x, parent in pairs]
        record.result = lifted(record.result)


def _break_ties(record: ForwardOperation) -> None:
    """Let one of equal extremes win, and for a minimum another than for a maximum."""
    (x,), axis = record.saved, record.attrs["axis"]
    ranks = np.where(
        x == unreduce(record.result, x.shape, axis), irregular(x, 0), 0 if record.op is max_ else 4
    )
    record.saved, record.result = (ranks,), record.op(ranks, **record.attrs)


def _weights(tie: Tie, side: Tracer, number: int) -> Array:
    """Large for small values, which a move changes sooner."""
    size = np.abs(side.held)
    scale = np.where((size > least_slope(side.dtype)) & (size < 1), size, 1)
    return keep(tie.where & (size < np.inf), irregular(tie.where, number) / scale)


def would_break(
    tape: Trace,
    records: list[ForwardOperation],
    registry: GradientRegistry,
    sources: Collection[Slot],
    ties: Sequence[Tie],
) -> bool:
    moves = functools.partial(_moves_apart, tape, records, registry, sources)
    if not moves(ties):
        return False
    if all(tie.results is None for tie in ties):
        return True
    bare, results = [tie for tie in ties if not tie.results], (tie.results or () for tie in ties)
    return (bool(bare) and moves(bare)) or moves([x for some in results for x in some])


def _moves_apart(
    tape: Trace,
    records: list[ForwardOperation],
    registry: GradientRegistry,
    sources: Collection[Slot],
    ties: Sequence[Tie],
) -> bool:
    seeds = []
    for number, tie in enumerate(ties):
        weights = None
        for side, sign in ((tie.left, 1), (tie.right, -1)):
            if isinstance(side, Tracer) and side.owner is tape:
                weights = _weights(tie, side, number) if weights is None else weights
                is_zero = tie.is_test and np.any(numbers(tie.where) & (numbers(side.held) == 0))
                seeds.append((side, sign * weights, tie.where, bool(is_zero)))
    coarsest = max((side.dtype for side, *_ in seeds), key=noise_level)

    def gradients(noise: float) -> dict[Slot, Array]:
        probe = _TieProbe(registry, sources, noise)
        for side, g, mask, is_zero in seeds:
            probe.seed(side.link, side.held, g * (1 + 1j) if side.dtype.kind == "c" else g, mask)
            probe.at_zero.update([side.link] * is_zero)
        return probe.run(records, free=False, prune=False)

    clean, disturbed = gradients(0), gradients(noise_level(coarsest))
    largest = lambda x: np.max(np.abs(x), initial=0) if namespace(x) is np else np.max(np.abs(x))
    for source in clean.keys() & sources:
        floor = np.maximum(largest(disturbed[source] - clean[source]), least_slope(coarsest))
        if for_any_example(np.logical_not(largest(clean[source]) <= floor)):
            return True
    return False
