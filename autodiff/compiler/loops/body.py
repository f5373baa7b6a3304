"""The trace of a loop's body. Its values stand for every turn, and hold mere examples."""

import contextlib
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gradients import Op, donation
from gradients.arrays import HOST_TYPES, Array, dtype_of, shape_of

from ...codegen.loops.arrays import held_as
from ...codegen.loops.steps import Unsupported
from ...core.trace import Trace, state
from ...core.tracer import NO_ATTRS, Tracer, live
from ...cpython.callsite import is_internal
from ...graph.control import CHECK, EMPTY
from ...graph.nodes import CONSTANT, INPUT, PICK, Graph, Node
from ..errors import raises_on_float_errors
from ..recorder import NUMBERS, NumberTracer
from .complexes import COMPLEX

_HAND_ON_TRUTH = ("release", "released", "<lambda>", "truth")  # the engine's frames under `bool`


class Shadow(Trace):
    """Lies beneath floats that a derivative may follow later, so that rules take care."""

    differentiates = True


SHADOW = Shadow()
SHADOW.active = True


class PathFork(BaseException):
    """Python has asked for a truth that differs from turn to turn."""

    def __init__(self, test: Node, example: bool) -> None:
        self.test, self.example = test, example


@dataclass(eq=False)
class Scope:
    """A graph that is being traced. What it reads of the scopes around it becomes an input."""

    parent: "Scope | None"
    graph: Graph = field(default_factory=Graph)
    captured: list[Node] = field(default_factory=list)  # the parent's nodes for those inputs
    own: dict[Node, Node] = field(default_factory=dict)  # its node for each that it can read
    known: dict[Any, Any] = field(default_factory=dict)  # results by op, and truths by node

    def local(self, node: Node) -> Node:
        if node not in self.own:
            if self.parent is None:
                raise Unsupported("it keeps a value where the compiler does not look")
            self.captured.append(self.parent.local(node))
            inner = Node(INPUT, (), NO_ATTRS, node.shape, node.dtype, node.form)
            self.own[node] = self.own[inner] = inner
            self.graph.nodes.append(inner)
            self.graph.inputs.append(inner)
        return self.own[node]

    def add(self, example: Any, op: Op, args: Sequence[Node], attrs: dict[str, Any]) -> Node:
        node = self.graph.add(example, op, tuple([self.local(x) for x in args]), attrs)
        self.own[node] = node
        return node

    def find(self, key: Any) -> Any:
        if key in self.known or self.parent is None:
            return self.known.get(key)
        return self.parent.find(key)


class BodyTrace(Trace):
    def __init__(self, is_differentiated: bool, rooms: dict[int, tuple[int, int]]) -> None:
        super().__init__()
        self.root = self.scope = Scope(None)
        self.decisions: list[bool] = []  # how the tests of the innermost region come out
        self.asked = 0  # how many of them have been met
        self.turns: list[int | None] = []  # the counts of the user's loops around this point
        self.heads: set[Node] = set()  # what the innermost loop carries into its turn
        self.snapshots: list[Any] = []  # those of the regions and loops around this point
        self.rooms = rooms  # by a list's id: how many loops lie outside it, and what it may gain
        self.tables: dict[int, tuple[list[Any], Any]] = {}  # by a list's id: its items, and packed
        self.operands: dict[Node, Sequence[Node]] = {}  # as their own scopes know them
        self.copies: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # of large plain arrays
        self._is_differentiated = is_differentiated
        self._constants: dict[Any, tuple[Any, Node]] = {}

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        before, self.scope = self.scope, scope
        try:
            yield scope
        finally:
            self.scope = before

    @contextmanager
    def under(self, snapshot: Any) -> Iterator[None]:
        self.snapshots.append(snapshot)
        try:
            yield
        finally:
            self.snapshots.pop()

    def close(self) -> None:
        """It stays active, so that a value that has escaped cannot pass for its example."""
        super().close()
        self.active = True
        self.tables.clear()

    def _require_open(self) -> None:
        if not self.is_open:
            raise Unsupported("it uses a value of a loop's turn that cannot outlast the loop")

    def gain_in_this_turn(self, length: dict[Node | None, int]) -> int:
        """Of a list, whose `length` is given as a sum."""
        return max(length.get(None, 0), 0) if self.heads & length.keys() else 0

    def has_room(self, items: Any, each: int) -> bool:
        depth, room = self.rooms.get(id(items), (0, 0))
        return each * math.prod(n or 1 for n in self.turns[depth:]) <= room

    def empty(self, shape: Sequence[int], dtype: np.dtype) -> Tracer[Node]:
        example = np.zeros(shape, dtype)
        return self.tracer(example, self.scope.add(example, EMPTY, (), NO_ATTRS))

    def tracer(self, example: Array, node: Node, may_vary: bool = True) -> Tracer[Node]:
        if type(example) in NUMBERS:
            return NumberTracer(self, example, node)
        is_followed = self._is_differentiated and may_vary and example.dtype.kind in "fc"
        return Tracer(self, Tracer(SHADOW, example) if is_followed else example, node)

    def input(self, example: Array) -> Tracer[Node]:
        self._require_open()
        example = _finite(example)
        return self.tracer(example, self.scope.add(example, INPUT, (), NO_ATTRS))

    def constant(self, x: Array) -> Tracer[Node]:
        return self.tracer(x, self.node_of(x), may_vary=False)

    def node_of(self, x: Any) -> Node:
        self._require_open()
        if isinstance(x := live(x), Tracer):
            if x.owner is not self:
                x.owner.release(x, "int")
                raise Unsupported("it reads a traced value from where the compiler does not look")
            return x.link
        if type(x) not in (*NUMBERS, np.ndarray) and not isinstance(x, np.generic):
            raise Unsupported(f"it computes with a {type(x).__name__}")
        array = np.asarray(x)
        key = type(x), array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            value = np.frombuffer(key[-1], array.dtype).reshape(array.shape) if array.ndim else x
            self._constants[key] = value, self.root.add(x, CONSTANT, (), {"value": np.array(value)})
        return self._constants[key][1]

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        if op.kind == "opaque":
            raise Unsupported(f"it calls {op.name}, which has a rule of its own")
        if raises_on_float_errors():
            raise Unsupported("np.errstate asks for floating-point errors")
        donation.withdraw()
        nodes = [self.node_of(x) for x in args]
        key = op, repr(attrs), *nodes
        if (found := self.scope.find(key)) is None:
            examples = [x.concrete() if isinstance(x, Tracer) else x for x in args]
            found = self.scope.known[key] = self.results(
                _example(op, examples, attrs), op, nodes, attrs
            )
        if type(found) is list:
            return tuple(self.tracer(*pair) for pair in found)
        return self.tracer(*found)

    def results(self, y: Any, op: Op, args: Sequence[Node], attrs: dict[str, Any]) -> Any:
        """The example and the node of a new value, or a list of those for a tuple."""
        node = self.scope.add(y, op, args, attrs)
        self.operands[node] = args
        if isinstance(y, tuple):
            return [self.results(x, PICK, [node], {"position": i}) for i, x in enumerate(y)]
        if node.dtype != COMPLEX:
            held_as(node.dtype)
        return _finite(y), node

    def require(self, test: Node, outcome: bool) -> None:
        if self.scope.find(test) is not outcome:
            self.scope.add(None, CHECK, [test], {"expected": outcome})
            self.scope.known[test] = outcome

    def release(self, tracer: Tracer[Node], purpose: str) -> None:
        self._require_open()
        if purpose != "bool" or tracer.shape:
            raise Unsupported(f"it needs a plain {purpose} that may differ from turn to turn")
        frame = sys._getframe()
        while is_internal[frame.f_code.co_filename] and frame.f_code.co_name in _HAND_ON_TRUTH:
            assert frame.f_back is not None
            frame = frame.f_back
        if is_internal[frame.f_code.co_filename] and frame.f_globals["__package__"] != __package__:
            # A library's own test guards an error or a special case, which the Python must handle.
            self.require(tracer.link, bool(tracer.held))
            return
        if self.asked == len(self.decisions):
            if (outcome := self.scope.find(tracer.link)) is None:
                raise PathFork(tracer.link, bool(tracer.held))
            self.decisions.append(outcome)
        outcome, self.asked = self.decisions[self.asked], self.asked + 1
        tracer.held = (
            np.array(outcome) if type(tracer.held) is np.ndarray else type(tracer.held)(outcome)
        )


def open_body() -> BodyTrace | None:
    return next((trace for trace in state.open if type(trace) is BodyTrace), None)


def _finite(x: Array) -> Array:
    """An example on which the tests for errors pass."""
    if not isinstance(x, HOST_TYPES):
        raise Unsupported("its arrays are on a device")
    if dtype_of(x).kind not in "fc" or np.isfinite(x).all():
        return x
    return np.where(np.isfinite(x), x, 1) if type(x) is np.ndarray else type(x)(1)


def _example(op: Op, args: list[Array], attrs: dict[str, Any]) -> Any:
    """The examples are those of another path, so what fails on them may never fail in a run."""
    if op.ufunc is not None and all(type(x) in NUMBERS for x in args):
        args[0] = dtype_of(args[0]).type(args[0])  # a ufunc gives a NumPy scalar
    with np.errstate(all="ignore"):
        with contextlib.suppress(ArithmeticError, IndexError, ValueError):
            y = op.impl(*args, **attrs)
            if type(y) is not complex or any(type(x) is complex for x in args):
                return y
        arity = len(args) if op.arity is None else op.arity
        return op.impl(*map(_harmless, args[:arity]), *(i * 0 for i in args[arity:]), **attrs)


def _harmless(x: Array) -> Array:
    if len(shape_of(x)) < 2:
        return np.ones_like(x) if type(x) is np.ndarray else type(x)(1)
    return np.zeros_like(x) + np.eye(*x.shape[-2:], dtype=x.dtype)
