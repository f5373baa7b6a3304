"""Recording a `Chain`: what a tape does with its ops inside `checkpoint` and `while_loop`."""

import functools
import warnings
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Array, is_inexact
from gradients.indexing import donated

from ...core.backward import CHECKPOINT
from ...core.record import ForwardOperation, Slot
from ...core.registry import GradientRegistry
from ...core.snapshots import Snapshots, is_frozen, same_bits
from ...core.tape import ReverseTrace
from ...core.trace import Trace
from ...core.tracer import Tracer, bind, detached, holds_numbers, layers
from ...cpython.callsite import user_frame
from .chains import Chain, Instruction, Link, Program, Step, checksum

_MANY_BYTES = 1 << 27


class Follower(Trace):
    """Follows a loop's values that have no derivative, so that they too need not be kept."""

    def __init__(self, segments: "Segments") -> None:
        super().__init__()
        self.segments, self.active = segments, True
        self.level = segments.tape.level - 0.5

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        return self.segments.process(op, args, attrs)

    def follow(self, x: Any) -> Any:
        if holds_numbers(x) and all(layer.owner.level < self.level for layer in layers(x)):
            return Tracer(self, detached(x), Slot(x))
        return x


class Segments:
    """Takes a tape's ops, and gives the tape one record for all those between two cuts."""

    def __init__(self, tape: ReverseTrace) -> None:
        self.tape, self.chain = tape, Chain()
        self.follower: Follower | None = None
        self._programs: deque[Program] = deque(maxlen=8)
        self._links: set[Link] = set()  # the outputs of finished steps
        self._new_bytes = 0
        self._begin()

    def _begin(self) -> None:
        self._instructions: list[Instruction] = []
        self._inputs: list[Any] = []
        self._parents: list[Slot | None] = []
        self._operands: dict[Slot, int] = {}
        self._results: list[weakref.ref[Link]] = []
        self._checksums: dict[range, int] = {}

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        tape, owners = self.tape, (self.tape, self.follower)
        mine = [x if isinstance(x, Tracer) and x.owner in owners else None for x in args]
        values = [x if own is None else own.held for x, own in zip(args, mine)]
        traced = [x.link for x in mine if x is not None and x.owner is tape]
        if op.transparent:  # its rule holds its own values
            kept = [v if x is None or x.owner is not tape else x for x, v in zip(mine, values)]
            return self._record_whole(op, kept, attrs) if traced else op.impl(*values, **attrs)
        if op.kind == "constant" and op.name not in tape.registry.user_rules:
            traced = []
        if not traced and self.follower is None:
            return bind(op, values, attrs)
        operands = tuple([self._operand(x, own) for x, own in zip(values, mine)])
        y = bind(op, values, attrs)
        ys = y if type(y) is tuple else (np.complex128(y) if type(y) is complex else y,)
        results = range(len(self._results), len(self._results) + len(ys))
        frame = user_frame()
        self._instructions.append(
            Instruction(op, operands, results, frame.f_code, frame.f_lasti, attrs)
        )
        if op.kind == "opaque":
            self._checksums[results] = checksum(y)
        hazard = op.hazardous or (len(op.reach) > 0 and any(link.hazard for link in traced))
        found = tuple([self._result(x, bool(traced), hazard) for x in ys])
        return found if type(y) is tuple else found[0]

    def _record_whole(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        self.cut()
        self.tape.segments = None
        try:
            return self.tape.process(op, args, attrs)
        finally:
            self.tape.segments = self

    def _result(self, y: Any, is_traced: bool, hazard: bool) -> Any:
        link = Link(y if holds_numbers(y) else np.False_, hazard, len(self._results))
        self._results.append(weakref.ref(link))
        trace = self.tape if is_traced and is_inexact(y) else self.follower
        return Tracer(trace, y, link) if trace and holds_numbers(y) else y

    def _operand(self, value: Any, tracer: Tracer | None) -> int:
        if tracer is None:
            return self._input(self._constant(value), None)
        link = tracer.link
        if type(link) is Link:
            if link.position < len(self._results) and self._results[link.position]() is link:
                return link.position
            if link in self._links:
                link.last_step, value = len(self.chain.steps), link
        if link not in self._operands:
            if value is not link:
                donated.clear()  # this array is kept, so no write may take it
            self._operands[link] = self._input(value, link if tracer.owner is self.tape else None)
        return self._operands[link]

    def _input(self, value: Any, parent: Slot | None) -> int:
        self._inputs.append(value)
        self._parents.append(parent)
        return -len(self._inputs)

    def _constant(self, x: Any) -> Any:
        """A snapshot of `x`: that of the step before, if it had the same numbers here."""
        if isinstance(x, Tracer) or not holds_numbers(x) or not x.shape or is_frozen(x):
            return self.tape.snapshots.take(x)
        earlier = self.chain.steps[-1].inputs if self.chain.steps else ()
        before: Any = earlier[len(self._inputs)] if len(self._inputs) < len(earlier) else None
        if type(before) is type(x) and (before.shape, before.dtype) == (x.shape, x.dtype):
            if same_bits(before, x):
                return before
            self._count_new(x)
        return self.tape.snapshots.take(x)

    def _count_new(self, x: Array) -> None:
        before, self._new_bytes = self._new_bytes, self._new_bytes + x.nbytes
        if self.chain.limit and before <= _MANY_BYTES < self._new_bytes:
            frame = user_frame()
            warnings.warn_explicit(
                "while_loop must keep this plain array, which is new at every step, so its memory "
                "grows. Unless it is random, compute it from the arrays and NumPy scalars of the "
                "state: carry np.float64(0) for a time, not 0.0.",
                RuntimeWarning,
                frame.f_code.co_filename,
                frame.f_lineno,
            )

    def cut(self) -> None:
        """End a step. Its outputs are the results that something still refers to."""
        outputs = tuple([link for ref in self._results if (link := ref()) is not None])
        if outputs:
            program = self._program([link.position for link in outputs])
            step = Step(program, self._inputs, outputs, self._checksums or None)
            self._links.update(outputs)
            self.tape.operations.append(self._record(step))
            self.chain.steps.append(step)
        self._begin()

    def _program(self, outputs: list[int]) -> Program:
        for program in self._programs:
            if program.outputs == outputs and program.instructions == self._instructions:
                return program
        self._programs.appendleft(Program(self._instructions, outputs))
        return self._programs[0]

    def _record(self, step: Step) -> ForwardOperation:
        record, frame = ForwardOperation(), user_frame()
        record.op, record.code, record.offset = CHECKPOINT, frame.f_code, frame.f_lasti
        record.parents, record.saved, record.result = self._parents, step.inputs, None
        record.shape, record.dtype, record.hazard = (), np.dtype(object), False
        record.ports = tuple(step.outputs)
        number = len(self.chain.steps)
        record.attrs = {"expand": functools.partial(_expand, self.chain, number)}
        return record


class _Held(Snapshots):
    """For values that a chain holds or has just computed, which nobody can change."""

    def take(self, x: Any) -> Array:
        return detached(x) if isinstance(x, Tracer) else x


def _expand(
    chain: Chain, number: int, parents: Sequence[Slot | None], registry: GradientRegistry
) -> tuple[list[ForwardOperation], list[Slot | None]]:
    """The ordinary records of a step, which lead to `parents`, and the slots of its outputs."""
    tape, step, values = (
        ReverseTrace(registry=registry),
        chain.steps[number],
        chain.inputs_of(number),
    )
    tape.snapshots = _Held()
    values.update({~i: Tracer(tape, values[~i], p) for i, p in enumerate(parents) if p})
    with tape.reopened():
        done = 0
        for instruction in step.run(values):
            for record in tape.operations[done:]:
                record.code, record.offset = instruction.code, instruction.offset
                done += 1
    found = (tape.own_layer(values[link.position]) for link in step.outputs)
    return tape.operations, [None if x is None else x.link for x in found]
