"""A graph made runnable: generated kernels, with library calls between them."""

import collections
import importlib
import itertools
from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from gradients.arrays import HOST_TYPES, Array

from ..cpython.forks import COMPILING
from ..graph.nodes import Graph
from .backend import Backend, Slots
from .calls import call_step, reader, result_reader
from .kernels import Launch, prepare, schedule
from .memory import ARENA, Memory
from .passes.checks import OffPath
from .passes.translation import translate
from .updates import in_place
from .values import Value

# A loop whose every turn has new shapes would take longer to compile than it could ever save.
_MOST_KERNELS = 400


def _backend_for(graph: Graph) -> Backend:
    on_device = any(form.__module__.startswith("cupy") for form in {x.form for x in graph.nodes})
    with COMPILING:
        return importlib.import_module(f"{__package__}.{'cuda' if on_device else 'cpu'}.backend")


class Program:
    """Calling it gives the graph's outputs, or None if this run differs from the recorded one.

    The outputs share no memory with the inputs, with each other or with later results. Only the
    first ones, the new values of the inputs at `updated`, may be those inputs themselves.
    """

    def __init__(
        self, graph: Graph, backend: Backend | None = None, updated: Sequence[int] = ()
    ) -> None:
        self._backend = backend = backend or _backend_for(graph)
        target = backend.TARGET
        values, outputs = translate(graph, target, bool(updated))
        steps = schedule(values, outputs)
        if len({step.kernel for step in steps if isinstance(step, Launch)}) > _MOST_KERNELS:
            values, outputs = translate(graph, target._replace(generates=False), bool(updated))
            steps = schedule(values, outputs)
        self._summary = collections.Counter(
            step.kernel if isinstance(step, Launch) else f"call {step.attr.name} -> {step!r}"
            for step in steps
        )
        self._has_calls = any(isinstance(step, Value) for step in steps)
        prepared: list[Launch | Value] = []
        for step in steps:
            prepared += prepare(step, backend.compiled) if isinstance(step, Launch) else [step]
        memory = Memory(prepared, outputs, len(graph.inputs), in_place(steps, outputs, updated))
        self._steps = self._runnable(prepared, memory)
        self._arenas = backend.Arenas(memory.arena_size)
        self._fresh = [(slot, x.shape, x.dtype) for slot, x in memory.fresh.items()]
        self._slots: Slots = [None] * memory.slots
        read = {x.base for step in prepared if isinstance(step, Launch) for x in step.operands}
        for slot, x in memory.constants.items():
            is_addressed = x.kind == "number" or x in read or isinstance(x.attr, target.resident)
            value = x.uniform() if x.kind == "number" else x.attr
            self._slots[slot] = backend.xp.asarray(value, order="C") if is_addressed else value
        addressed = target.resident if target.upload else HOST_TYPES
        forms = enumerate((node.form for node in graph.inputs), 1)
        self._addressed = [slot for slot, form in forms if issubclass(form, addressed)]
        taken: set[Value] = set()
        self._results = [
            result_reader(x, node.form, memory, backend, taken)
            for x, node in zip(outputs, graph.outputs)
        ]
        checked = outputs[len(graph.outputs) :]
        self._passed = reader(checked[0], None, memory, backend) if checked else None

    def _runnable(
        self, steps: Sequence[Launch | Value], memory: Memory
    ) -> list[tuple[Callable[[Slots], None], list[int]]]:
        """Each call, and each run of kernels, with the slots that are free after it."""
        found = []
        for call, run in itertools.groupby(
            range(len(steps)), lambda i: steps[i] if isinstance(steps[i], Value) else None
        ):
            places = list(run)
            if isinstance(call, Value):
                action = call_step(call, memory, self._backend)
            else:
                action = self._backend.KernelSequence(
                    cast(list[Launch], steps[places[0] : places[-1] + 1]), memory
                )
            found.append((action, [slot for i in places for slot in memory.released.get(i, ())]))
        return found

    def __call__(self, inputs: Sequence[Array]) -> list[Array] | None:
        xp, slots = self._backend.xp, self._slots.copy()
        slots[1 : 1 + len(inputs)] = inputs
        for slot in self._addressed:
            slots[slot] = xp.asarray(slots[slot], None, "C")
        for slot, shape, dtype in self._fresh:
            slots[slot] = xp.empty(shape, dtype)
        slots[ARENA] = self._arenas.take()
        try:
            if self._has_calls:
                with np.errstate(all="ignore"):  # discarded entries are computed too
                    self._run(slots)
            else:
                self._run(slots)
            if self._passed is not None and not self._passed(slots):
                return None
            return [result(slots) for result in self._results]
        except OffPath:
            return None
        finally:
            self._arenas.give_back(slots[ARENA])

    def _run(self, slots: Slots) -> None:
        for action, released in self._steps:
            action(slots)
            for slot in released:
                slots[slot] = None

    def describe(self) -> list[str]:
        """One line per distinct kernel or library call."""
        return [
            (step if isinstance(step, str) else step.describe()) + f" ({count} times)" * (count > 1)
            for step, count in self._summary.items()
        ]
