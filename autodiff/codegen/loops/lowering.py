"""A graph with control flow as a routine, with its pure writes done in place.

Before a buffer is stored to, each value that reads it and is still needed is computed.
"""

import collections
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gradients.arrays import Shape
from gradients.indexing import index, scatter_add, update

from ...graph.control import BRANCH, CHECK, EMPTY, LOOP, arms
from ...graph.nodes import CONSTANT, INPUT, PICK, Graph, Node, subgraphs
from .arrays import SMALL, LazyArray, broadcast, held_as
from .operations import Operations, elementwise_op
from .steps import BOOL, Buffer, LoopRoutine, Turns, constant_of, prune

_MOST_SELECTED = 4  # entries, among which a chain of selections is faster than memory


def lower(graph: Graph, heeds_warnings: bool) -> LoopRoutine:
    w = Operations(heeds_warnings)
    w.in_memory = _indexed_shapes(graph)
    inputs = [Buffer(math.prod(x.shape), held_as(x.dtype), is_given=True) for x in graph.inputs]
    outputs = [Buffer(math.prod(x.shape), held_as(x.dtype)) for x in graph.outputs]
    routine = LoopRoutine(w.open[0], inputs, outputs, {})
    given = [w.stored(buffer, x.shape) for buffer, x in zip(inputs, graph.inputs)]
    for buffer, x in zip(outputs, _Lowering(w, routine, graph, given, frozenset(inputs)).run()):
        w.fill(buffer, x)
    prune(routine.body, outputs)
    return routine


def _indexed_shapes(graph: Graph) -> set[Shape]:
    """Those of the small arrays that are read or written at an index that changes."""
    found = set()
    for node in graph.nodes:
        is_moving = node.op in (index, update, scatter_add) and len(node.args) > (
            node.op.arity or 0
        )
        if is_moving and math.prod(node.args[0].shape) > _MOST_SELECTED:
            found.add(node.args[0].shape)
        found.update(*map(_indexed_shapes, subgraphs(node).values()))
    return found


def _origins(node: Node) -> Iterator[Node]:
    """The inputs of its graph from which `node` may come by writes alone."""
    while node.op is update or node.op is scatter_add:
        node = node.args[0]
    if node.op is INPUT:
        yield node
    elif node.op is PICK and node.args[0].op is LOOP:
        yield from _origins(node.args[0].args[1 + node.attrs["position"]])
    elif node.op is PICK and node.args[0].op is BRANCH:
        for source in _sources(node.args[0], node.attrs["position"]):
            yield from _origins(source)


def _sources(branch: Node, position: int) -> list[Node]:
    """The arguments of a branch from which this result may come by writes alone."""
    return [
        args[graph.inputs.index(origin)]
        for graph, args in arms(branch)
        for origin in _origins(graph.outputs[position])
    ]


class _Lowering:
    """Of one graph. It may not store to the `protected` buffers."""

    def __init__(
        self,
        w: Operations,
        routine: LoopRoutine,
        graph: Graph,
        inputs: Sequence[LazyArray],
        protected: frozenset[Buffer],
    ) -> None:
        self.w, self.routine, self.graph, self.protected = w, routine, graph, protected
        self.live: dict[Node, Any] = dict(zip(graph.inputs, inputs))
        self.users: dict[Node, list[Node | None]] = collections.defaultdict(list)
        for node in graph.nodes:
            for x in dict.fromkeys(node.args):
                self.users[x].append(node)
        for x in graph.outputs:
            self.users[x].append(None)

    def run(self) -> list[LazyArray]:
        for node in self.graph.nodes:
            if node.op is not INPUT:
                self.live[node] = self._value(node)
            for x in (*dict.fromkeys(node.args), node):
                if node in self.users[x]:
                    self.users[x].remove(node)
                if not self.users[x]:
                    del self.live[x]
        return [self.live[x] for x in self.graph.outputs]

    def _value(self, node: Node) -> Any:
        w, op = self.w, node.op
        if op is CONSTANT:
            return self._constant(np.asarray(node.attrs["value"], held_as(node.dtype)))
        if op is EMPTY:
            size, dtype = math.prod(node.shape), held_as(node.dtype)
            zeros = w.table([w.cast(0, dtype)] * min(size, SMALL), node.shape, dtype)
            return w.stored(Buffer(size, dtype), node.shape) if size > SMALL else zeros
        if op is PICK:
            results, position = self.live[node.args[0]], node.attrs["position"]
            # Each is picked once, and must not seem to be needed after that.
            self.live[node.args[0]] = (*results[:position], None, *results[position + 1 :])
            return results[position]
        if op is CHECK:
            w.check(w.apply("Equal", BOOL, self.live[node.args[0]].at(()), node.attrs["expected"]))
            return None
        if op is LOOP or op is BRANCH:
            return self._loop(node) if op is LOOP else self._branch(node)
        if op is update or op is scatter_add:
            return self._write(node)
        users = self.users[node]
        x = w.lower(node, [self.live[x] for x in node.args])
        if not isinstance(x, LazyArray) or (x.buffer and w.is_in_memory(x.shape)):
            return x
        if x.size <= SMALL and w.is_in_memory(x.shape):
            return w.copied(x)
        is_fused = len(users) == 1 and _reads_once(users[0], node)
        return x if x.size > SMALL and (x.is_cheap or is_fused) else w.settled(x)

    def _constant(self, array: np.ndarray) -> LazyArray:
        w = self.w
        if not w.is_in_memory(array.shape):
            return w.table([w.operand(x) for x in array.flat], array.shape, array.dtype)
        bits = array.view(f"u{array.itemsize}")
        if (bits == bits.flat[0]).all():
            return LazyArray(array.shape, array.dtype, lambda place: w.operand(array.flat[0]))
        buffer = Buffer(array.size, array.dtype, is_given=True)
        self.routine.constants[buffer] = np.ascontiguousarray(array)
        return w.stored(buffer, array.shape)

    def _claim(self, x: Node, user: Node) -> Buffer:
        """A buffer with the entries of `x`, for `user` to store to."""
        entries = self.live[x]
        buffer = entries.buffer
        is_last = self.users[x] == [user]
        if buffer is None or buffer.is_given or buffer in self.protected or not is_last:
            buffer = self.w.copied(entries).buffer
            assert buffer is not None
            return buffer
        for node, value in self.live.items():
            if node is not x:
                self.live[node] = self._clear_of(buffer, value)
        return buffer

    def _clear_of(self, buffer: Buffer, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(self._clear_of(buffer, x) for x in value)
        return self.w.settled(value) if value is not None and buffer in value.reads else value

    def _write(self, node: Node) -> LazyArray:
        w, (target, source, *indices) = self.w, node.args
        dtype = held_as(node.dtype)
        shape, locate = w.selection(node.shape, node.attrs["key"], [self.live[i] for i in indices])
        value = self.live[source]
        is_whole = node.op is update and node.attrs["key"] == (Ellipsis,)
        if is_whole and (source.shape, source.dtype) == (node.shape, node.dtype):
            return value if value.is_cheap else w.settled(value)
        buffer = self._claim(target, node)
        value = self._clear_of(buffer, self.live[source])
        for place in w.places(shape):
            position, x = w.position(locate(place), node.shape), broadcast(value, place)
            if node.op is scatter_add:
                x = w.arithmetic("Add", dtype, w.load(buffer, position), x)
            w.store(buffer, position, w.rounded(x, node.dtype))
        return self._read(buffer, node)

    def _read(self, buffer: Buffer, node: Node) -> LazyArray:
        return self.w.readable(buffer, node.shape)

    def _inner(
        self, graph: Graph, inputs: Sequence[LazyArray], own: Sequence[Buffer]
    ) -> list[LazyArray]:
        protected = frozenset[Buffer]().union(*(x.reads for x in inputs)).difference(own)
        return _Lowering(self.w, self.routine, graph, inputs, protected).run()

    def _hand_over(self, buffers: Sequence[Buffer], values: Sequence[LazyArray]) -> None:
        """Stores each value in its buffer, all as if at once."""
        pending = {buffer: x for buffer, x in zip(buffers, values) if x.buffer is not buffer}
        is_read = lambda b: any(b in x.reads for x in pending.values())
        while pending:
            buffer = next((b for b in pending if not is_read(b)), next(iter(pending)))
            pending = {b: self._clear_of(buffer, x) for b, x in pending.items()}
            self.w.fill(buffer, pending.pop(buffer))

    def _loop(self, node: Node) -> tuple[LazyArray, ...]:
        w, body = self.w, node.attrs["body"]
        results = body.outputs[1:]
        carried, captured = node.args[1 : 1 + len(results)], node.args[1 + len(results) :]
        buffers = []
        for x, result in zip(carried, results):
            if node.args.count(x) == 1 and held_as(x.dtype) == held_as(result.dtype):
                buffers.append(self._claim(x, node))
            else:
                buffers.append(Buffer(math.prod(x.shape), held_as(result.dtype)))
                w.fill(buffers[-1], self.live[x])
        count = self.live[node.args[0]].at(())
        with w.inside(w.loop(count, Turns(is_users=True)).blocks[0]) as block:
            assert block.index is not None
            inputs = [w.table([block.index], (), block.index.dtype)]
            inputs += [self._read(buffer, x) for buffer, x in zip(buffers, results)]
            going, *found = self._inner(body, [*inputs, *(self.live[x] for x in captured)], buffers)
            goes_on = going.at(())
            block.goes_on = None if constant_of(goes_on) is True else goes_on
            self._hand_over(buffers, found)
        return tuple(map(self._read, buffers, results))

    def _branch(self, node: Node) -> tuple[LazyArray, ...]:
        w, results = self.w, node.attrs["then"].outputs
        claimed: dict[Node, Buffer] = {}
        buffers = []
        for position, result in enumerate(results):
            sources = _sources(node, position) if w.is_in_memory(result.shape) else []
            source = next((x for x in sources if x not in claimed), None)
            if source is None or source.dtype != result.dtype:
                buffers.append(Buffer(math.prod(result.shape), held_as(result.dtype)))
            else:
                buffers.append(claimed.setdefault(source, self._claim(source, node)))
        test = self.live[node.args[0]].at(())
        given = lambda x: w.stored(claimed[x], x.shape) if x in claimed else self.live[x]
        for block, (graph, args) in zip(w.branch(test), arms(node)):
            with w.inside(block):
                self._hand_over(buffers, self._inner(graph, list(map(given, args)), buffers))
        return tuple(map(self._read, buffers, results))


def _reads_once(user: Node | None, x: Node) -> bool:
    """Whether `user` reads each entry of `x` exactly once."""
    if user is None or user.op is update and user.args[1] is x and x.shape:
        return True
    is_map = elementwise_op(user.op) is not None and user.shape == x.shape
    return is_map or user.op.name in ("Sum", "Mean", "Norm", "Any", "All")
