"""Recording a `Chain`: what becomes of a tape's ops inside `checkpoint` and `while_loop`."""

import functools
import warnings
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradients import Op, donation
from gradients.arrays import Array

from ...core.backward import CHECKPOINT, Expansion
from ...core.record import ForwardOperation, Slot
from ...core.registry import GradientRegistry
from ...core.snapshots import NoSnapshots, is_frozen, same_bits
from ...core.tape import Diversion, ReverseTrace
from ...core.trace import Trace
from ...core.tracer import NO_ATTRS, Tracer, bind, detached, holds_numbers, layers
from ...cpython.callsite import user_frame
from ...graph.nodes import INPUT, PICK, Graph, Node
from .chains import Chain, GraphRun, checksum

_MANY_BYTES = 1 << 27


class Follower(Trace):
    """Follows a loop's values that have no derivative, so that they too need not be kept."""

    def __init__(self, recomputation: "Recomputation") -> None:
        super().__init__()
        self.recomputation, self.active = recomputation, True
        self.level = recomputation.tape.level - 0.5

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        return self.recomputation.process(op, args, attrs)

    def follow(self, x: Any) -> Any:
        if holds_numbers(x) and all(layer.owner.level < self.level for layer in layers(x)):
            return Tracer(self, detached(x), Slot(x))
        return x


class Recomputation(Diversion):
    """Lets the tape record each op, but moves the op to a graph and drops the record's values.

    At a cut, one record for the graph takes the place of all those since the last.
    """

    def __init__(self, tape: ReverseTrace) -> None:
        self.tape, self.chain = tape, Chain()
        self.follower: Follower | None = None
        self._snapshots = tape.snapshots
        self._distinct: deque[GraphRun] = deque(
            maxlen=8
        )  # the latest steps with a graph of their own
        self._new_bytes = 0
        self._begin()

    def _begin(self) -> None:
        self._graph, self._first_record = Graph(), len(self.tape.operations)
        self._nodes: dict[Slot, Node] = {}
        self._inputs: list[Any] = []
        self._parents: list[Slot | None] = []
        self._checksums: set[int] = set()

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        tape, follower = self.tape, self.follower
        owners = [x.owner if isinstance(x, Tracer) else None for x in args]
        given = [x.held if follower and owner is follower else x for x, owner in zip(args, owners)]
        is_traced = tape in owners
        if op.transparent:  # its rule holds its own values, so its record stays
            self.cut()
            y = tape.record(op, given, attrs) if is_traced else op.impl(*given, **attrs)
            self._first_record = len(tape.operations)
            return y
        if op.kind == "constant" and follower is None and op.name not in tape.registry.user_rules:
            return tape.record(op, given, attrs)
        operands = tuple([self._operand(x) for x in args])
        y = tape.record(op, given, attrs) if is_traced else bind(op, given, attrs)
        if len(tape.operations) > self._first_record:
            tape.operations[-1].saved, tape.operations[-1].result = (), None
        node, frame = self._graph.add(y, op, operands, attrs), user_frame()
        node.site = frame.f_code, frame.f_lasti
        if op.kind == "opaque":
            self._checksums.add(checksum(y))
        if type(y) is not tuple:
            return self._result(y, node)
        pick = lambda i: self._graph.add(y[i], PICK, (node,), {"position": i})
        return tuple([self._result(x, pick(i)) for i, x in enumerate(y)])

    def _result(self, y: Any, node: Node) -> Any:
        if isinstance(y, Tracer) and y.owner is not None and y.owner.level > self.tape.level:
            return Tracer(y.owner, self._result(y.held, node), y.link)
        if not (isinstance(y, Tracer) and y.owner is self.tape):
            if self.follower is None or not holds_numbers(y):
                return y
            y = Tracer(self.follower, y, Slot(y))
        self._nodes[y.link] = node
        return y

    def _operand(self, x: Any) -> Node:
        if not isinstance(x, Tracer) or x.owner not in (self.tape, self.follower or self.tape):
            return self._input(x, self._constant(x), None)
        slot, last_use = x.link, self.chain.last_use
        if slot not in self._nodes:
            if slot in last_use:
                last_use[slot] = len(self.chain.steps)
            else:
                donation.withdraw()  # this array is kept
            kept = slot if slot in last_use else x.held
            self._nodes[slot] = self._input(x, kept, slot if x.owner is self.tape else None)
        return self._nodes[slot]

    def _input(self, x: Any, kept: Any, parent: Slot | None) -> Node:
        self._inputs.append(kept)
        self._parents.append(parent)
        return self._graph.add(x, INPUT, (), NO_ATTRS)

    def _constant(self, x: Any) -> Any:
        """A snapshot of `x`: that of the step before, if it had the same numbers here."""
        if isinstance(x, Tracer) or not holds_numbers(x) or not x.shape or is_frozen(x):
            return self._snapshots.take(x)
        earlier = self.chain.steps[-1].inputs if self.chain.steps else ()
        before: Any = earlier[len(self._inputs)] if len(self._inputs) < len(earlier) else None
        if type(before) is type(x) and (before.shape, before.dtype) == (x.shape, x.dtype):
            if same_bits(before, x):
                return before
            self._count_new(x)
        return self._snapshots.take(x)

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
        graph, chain = self._graph, self.chain
        results = [
            (weakref.ref(x), node) for x, node in self._nodes.items() if node.op is not INPUT
        ]
        self._nodes.clear()
        while len(self.tape.operations) > self._first_record:
            self.tape.operations.pop().forget()
        outputs = {slot: node for ref, node in results if (slot := ref()) is not None}
        if outputs:
            graph.outputs = list(outputs.values())
            twin = next((step for step in self._distinct if step.graph.matches(graph)), None)
            graph, schedule = (twin.graph, twin.schedule) if twin else (graph, graph.schedule())
            checksums = frozenset(self._checksums) if self._checksums else None
            step = GraphRun(graph, schedule, self._inputs, tuple(outputs), checksums)
            if twin is None:
                self._distinct.appendleft(step)
            self.tape.operations.append(self._record(step))
            chain.last_use.update(dict.fromkeys(outputs, -1))
            chain.steps.append(step)
        self._begin()

    def _record(self, step: GraphRun) -> ForwardOperation:
        record, frame = ForwardOperation(), user_frame()
        record.op, record.code, record.offset = CHECKPOINT, frame.f_code, frame.f_lasti
        record.parents, record.saved, record.result = self._parents, step.inputs, None
        record.shape, record.dtype, record.hazard = (), np.dtype(object), False
        record.ports = tuple(step.outputs)
        number = len(self.chain.steps)
        record.attrs = {"expand": functools.partial(_expand, self.chain, number)}
        return record


def _expand(
    chain: Chain, number: int, parents: Sequence[Slot | None], registry: GradientRegistry
) -> Expansion:
    """The ordinary records of a step, which lead to `parents`, and the slots of its outputs."""
    tape, step, values = (
        ReverseTrace(registry=registry),
        chain.steps[number],
        chain.inputs_of(number),
    )
    tape.snapshots = NoSnapshots()
    for node, parent in zip(step.graph.inputs, parents):
        if parent is not None:
            values[node] = Tracer(tape, values[node], parent)
    with tape.reopened():
        done = 0
        for node in step.run(values):
            for record in tape.operations[done:]:
                record.code, record.offset = node.site or (record.code, record.offset)
                done += 1
    found = (tape.own_layer(values[node]) for node in step.graph.outputs)
    return tape.operations, [None if x is None else x.link for x in found]
