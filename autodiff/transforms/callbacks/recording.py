"""Recording one call of a callback, and finding the traced values that it reaches."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradients import OPS, Op, donation
from gradients.arrays import Array, dtype_of
from gradients.indexing import index
from gradients.op import UFUNC_OPS
from gradients.steps import stop_gradient

from ...core import trees
from ...core.errors import TracingError
from ...core.snapshots import Snapshots
from ...core.ties import TESTS, DifferentiatingTrace, Tie
from ...core.trace import Trace, state
from ...core.tracer import NO_ATTRS, Tracer, detached, is_differentiated, live, numbers
from ...core.values import as_array
from ...graph.nodes import CONSTANT, INPUT, PICK, Node
from ..batching import unbatched
from .paths import SAME_FORM, SAME_VALUE, Path
from .surroundings import Process, differentiators, is_recorded, order_of, witnessed

# The ops with a derivative that jump, or make x / abs(x) jump, with the step that tells where.
_JUMPS = {
    UFUNC_OPS[np.absolute]: Op("Side", lambda a: np.real(a) < 0, "constant"),
    UFUNC_OPS[np.mod]: UFUNC_OPS[np.floor_divide],
    UFUNC_OPS[np.fmod]: Op("Quotient", lambda a, b: np.trunc(a / b), "constant"),
    UFUNC_OPS[np.copysign]: Op("Side", lambda a, b: np.signbit(b), "constant"),
    UFUNC_OPS[np.arctan2]: Op("Side", lambda a, b: np.signbit(a), "constant"),
}


def _identity(x: Tracer) -> tuple[int, ...]:
    return id(x.owner), id(x.link), id(x.held)


class Captures:
    """The traced values that the callbacks of one call have been seen to reach."""

    def __init__(self) -> None:
        self.values: list[Any] = []
        self.numbers: list[Array] = []
        self.is_open = True  # once the call has returned, its closures may have changed
        self.traces, self.is_recorded = differentiators(), is_recorded()
        self._positions: dict[tuple[int, ...], int] = {}

    def position(self, x: Tracer) -> int:
        if _identity(x) not in self._positions:
            self._positions[_identity(x)] = len(self.values)
            self.values.append(detached(unbatched(x)))
            self.numbers.append(as_array(x.concrete()))
        return self._positions[_identity(x)]

    def close(self) -> list[Any]:
        values, self.values, self.numbers = self.values, [], []
        self.is_open, self.traces = False, set()
        return [as_array(x) for x in values]

    def require_replayable(self, what: str) -> None:
        if self.is_recorded:
            raise TracingError(f"the function that the solver calls {what}")


class _Moving(DifferentiatingTrace):
    """Marks the recorded values that will be differentiated, so that they hand out no numbers."""

    def __init__(self, recorder: "_PathRecorder", orders: int) -> None:
        super().__init__()
        self.recorder, self.orders = recorder, orders

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        if op not in TESTS:
            return self.recorder.process(op, args, attrs)
        values = [x.held if isinstance(x, Tracer) and x.owner is self else x for x in args]
        return self.tested(op, args, values, attrs)

    def note_tie(self, tie: Tie, line: str) -> None:
        self.recorder.tie = line


class _PathRecorder(Trace):
    def __init__(self, captures: Captures | None, orders: int) -> None:
        super().__init__()
        self.captures, self.marker = captures, _Moving(self, orders)
        self.nodes: list[Node] = []
        self.moving: set[Node] = set()
        self.switches: list[Node] = []
        self.tie: str | None = None
        self._snapshots, self._checked = Snapshots(), set[Node]()
        self._outer: dict[tuple[int, ...], tuple[Node, Any]] = {}  # with what keeps its ids taken

    def input(self, value: Array, moves: bool, **attrs: int) -> Node:
        node = self._add(value, INPUT, (), attrs)
        if moves and self.marker.orders and node.dtype.kind in "fc":
            self.moving.add(node)
        return node

    def traced(self, value: Array, node: Node) -> Tracer:
        x = Tracer(self, value, node)
        return Tracer(self.marker, x) if node in self.moving else x

    def check(self, op: Op, node: Node, value: Any, **attrs: str) -> None:
        self._add(False, op, (node,), {"seen": op.impl(value), **attrs})

    def node_of(self, x: Any) -> Node:
        x = live(x)
        if isinstance(x, Tracer) and x.owner is self.marker:
            x = x.held
        if not isinstance(x, Tracer):
            value = self._snapshots.take(x)
            return self._add(value, CONSTANT, (), {"value": value})
        if x.owner is self:
            return x.link
        if _identity(x) not in self._outer:
            assert self.captures is not None
            position = self.captures.position(x)
            node = self.input(
                self.captures.numbers[position], is_differentiated(x), position=position
            )
            self._outer[_identity(x)] = node, None
        return self._outer[_identity(x)][0]

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        if op.transparent:
            raise TracingError(
                f"A solver's function cannot call {op.name}, whose rule holds for one point only.",
                "write it with @ad.primitive and ad.register_gradient, or in plain NumPy.",
            )
        donation.withdraw()  # an input may be the solver's own array
        nodes = tuple(map(self.node_of, args))
        y = op.impl(*map(numbers, args), **attrs)
        node = self._note(y, op, nodes, attrs, any(map(is_differentiated, args)))
        return self._follow(y, node, _may_change_shape(op, nodes))

    def witness(self, process: Process, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        """An op on captured values alone is part of the path too, so that paths share inputs."""
        if op.transparent:
            return process(op, args, attrs)
        donation.withdraw()
        nodes = tuple(map(self.node_of, args))
        y = process(op, args, attrs)
        node = self._note(numbers(y), op, nodes, attrs, True)
        for i, x in enumerate(y if type(y) is tuple else (y,)):
            if isinstance(x, Tracer) and op.kind != "constant":
                own = self._pick(numbers(x), node, i) if type(y) is tuple else node
                self._outer[_identity(x)] = own, detached(x)
        return y

    def release(self, tracer: Any, purpose: str) -> None:
        node = tracer.link
        if purpose == "text" or node in self._checked:
            return
        if self.captures is not None and purpose not in ("bool", "int"):
            self.captures.require_replayable(f"converts its argument to a plain {purpose}")
        self._checked.add(node)
        self.check(SAME_VALUE, node, tracer.held, purpose=purpose)

    def _note(
        self, y: Any, op: Op, args: tuple[Node, ...], attrs: dict[str, Any], moves: bool
    ) -> Node:
        if op.kind == "opaque" and self.captures is not None:
            self.captures.require_replayable(f"calls the primitive {op.name}")
        node = self._add(y, op, args, attrs)
        if op is stop_gradient or self.moving.isdisjoint(args):
            return node
        if op.kind == "constant" or node.dtype.kind not in "fcO":
            self.switches.append(node)
        elif moves:
            self.moving.add(node)
        if op in _JUMPS:
            self.switches.append(self._add(y, _JUMPS[op], args, NO_ATTRS))
        return node

    def _pick(self, y: Any, several: Node, position: int) -> Node:
        node = self._add(y, PICK, (several,), {"position": position})
        if several in self.moving and node.dtype.kind in "fc":
            self.moving.add(node)
        return node

    def _follow(self, y: Any, node: Node, checks_form: bool) -> Any:
        if isinstance(y, tuple):
            picked = ((x, self._pick(x, node, i)) for i, x in enumerate(y))
            return tuple(self._follow(x, own, checks_form) for x, own in picked)
        if not hasattr(y, "dtype") and type(y) not in (float, complex):
            self.check(SAME_VALUE, node, y, purpose="int")
            return y
        if checks_form:
            self.check(SAME_FORM, node, y)
        return self.traced(y if hasattr(y, "dtype") else dtype_of(y).type(y), node)

    def _add(self, value: Any, op: Op, args: tuple[Node, ...], attrs: dict[str, Any]) -> Node:
        self.nodes.append(Node.describing(value, op, args, attrs))
        return self.nodes[-1]


def _may_change_shape(op: Op, args: Sequence[Node]) -> bool:
    if op is index:
        return any(x.dtype == bool for x in args[1:])
    return OPS.get(op.name) is not op and op.kind in ("constant", "opaque")


def record(
    function: Callable[..., Any],
    args: Sequence[tuple[Array, bool]],
    source: Captures | Sequence[tuple[Array, bool]],
    orders: int,
    pins: bool,
) -> Path:
    """The path of `function(*args)`, where each argument has a flag for whether it has derivatives.

    Its other inputs are what it reaches, which `source` collects. Or `source` lists them, each
    with its flag, and the function gets them as a further argument. With `pins`, it gets the
    arguments without derivatives as they are.
    """
    captures = source if isinstance(source, Captures) else None
    traces = captures.traces if captures is not None else ()
    recorder = _PathRecorder(captures, orders and max(orders, order_of(traces)))
    with recorder, recorder.marker, witnessed(traces, recorder.witness), state.open[0].repeating():
        arguments, inputs = [recorder.input(*pair) for pair in args], list[Any]()
        for (x, moves), node in zip(args, arguments):
            recorder.check(SAME_FORM, node, x)
            if pins and not moves:
                recorder.check(SAME_VALUE, node, x, purpose="float")
            inputs.append(x if pins and not moves else recorder.traced(x, node))
        if not isinstance(source, Captures):
            given = enumerate(source)
            inputs.append(
                [recorder.traced(x, recorder.input(x, flag, position=i)) for i, (x, flag) in given]
            )
        leaves, structure = trees.flatten(function(*inputs))
        outputs = list(map(recorder.node_of, leaves))
    return Path(arguments, recorder.nodes, outputs, structure, recorder.switches, recorder.tie)
