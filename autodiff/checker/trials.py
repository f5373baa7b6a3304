"""One recorded operation, kept with its values so that its rule can be tested."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gradients.arrays import Array, is_inexact

from ..core.record import ForwardOperation, Slot
from ..core.tape import ReverseTrace
from ..core.tracer import Tracer, bind, detached
from .claims import signed_noise
from .vectors import Packing, plain, real_entries, roundoff


def joined(arrays: Iterable[Array]) -> np.ndarray:
    return np.concatenate([np.empty(0), *(real_entries(x) for x in arrays)])


def _weighted(weights: np.ndarray, values: np.ndarray) -> float:
    terms = weights * values
    return np.sum(terms, where=np.isfinite(terms))


def _sources(record: ForwardOperation, inputs: Sequence[Any]) -> dict[Slot, Array]:
    """The inputs that carry a derivative, each once."""
    return {parent: plain(x) for x, parent in zip(inputs, record.parents) if parent is not None}


class Trial:
    """One record's backward rule, applied to random weights."""

    def __init__(self, record: ForwardOperation, inputs: list[Any], outputs: list[Array]) -> None:
        self.record, self.inputs = record, [detached(x) for x in inputs]
        self.sources, self.outputs = _sources(record, self.inputs), Packing(outputs, ())
        self.x, self.y = joined(self.sources.values()), joined(outputs)
        self.eps = roundoff([*outputs, *self.sources.values()])

    def apply_rule(self, tape: ReverseTrace, rng: np.random.Generator) -> None:
        weights = self.outputs.arrays(2 * signed_noise(rng, self.y.size) * np.isfinite(self.y))
        self.weights = joined(weights)
        self.gradient = self.pulled_back(tape, self.weights)

    def pulled_back(self, tape: ReverseTrace, weights: np.ndarray) -> np.ndarray:
        slots = filter(None, self.record.slots)
        each = zip(self.outputs.templates, slots, self.outputs.arrays(weights))
        seeds = [(Tracer(tape, y, slot), g, None) for y, slot, g in each]
        tape.operations = [self.record]
        found = zip(tape.pull_back(seeds, list(self.sources), free=False), self.sources.values())
        return joined(np.zeros_like(x) if box.held is None else box.held for box, x in found)

    def run(self, *sources: Array) -> list[Array]:
        """The op by itself, with its other inputs as they were recorded."""
        given, record = dict(zip(self.sources, sources)), self.record
        inputs = [given[parent] if parent else x for x, parent in zip(self.inputs, record.parents)]
        y = bind(record.op, inputs, record.attrs)
        return [x for x, slot in zip(y if type(y) is tuple else (y,), record.slots) if slot]

    def changes(
        self, record: ForwardOperation, inputs: list[Any], outputs: list[Array]
    ) -> list[float]:
        """The weighted change of the outputs: as it is, by the rule, and with constants held."""
        sources = list(_sources(record, inputs).values())
        measured = held = _weighted(self.weights, joined(outputs) - self.y)
        claimed = _weighted(self.gradient, joined(sources) - self.x)
        pairs = zip(inputs, self.inputs, record.parents)
        constants = [(x, old) for x, old, parent in pairs if parent is None and is_inexact(x)]
        if not all(
            real_entries(x).tobytes() == real_entries(old).tobytes() for x, old in constants
        ):
            held = claimed
            if not record.op.transparent:  # a custom gradient's body cannot run again
                held = _weighted(self.weights, joined(self.run(*sources)) - self.y)
        return [measured, claimed, held]

    def sizes(self) -> list[float]:
        outputs = _weighted(np.abs(self.weights), np.abs(self.y))
        return [outputs, _weighted(np.abs(self.gradient), np.abs(self.x)), outputs]
