"""The tape: records operations on watched values, and answers with gradients."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from sys import _getframe
from threading import RLock
from types import CodeType, FrameType
from typing import Any, Literal, Protocol, Self

import numpy as np
from numpy import float64, generic, ndarray  # `np.ndarray` is a property while a trace is open

from gradients import Op, donation, squares
from gradients.arithmetic import sqrt
from gradients.arrays import Array, Spec, filled, is_complex, is_inexact, namespace
from gradients.indexing import index
from gradients.op import EVERYTHING, OUTPUT
from gradients.squares import FLAT, PRODUCTS, SOURCES, UNKNOWN
from gradients.transfers import is_host_scalar, move

from ..cpython.callsite import is_internal, user_frame
from . import trees
from .backward import BackwardPass
from .entry import entry_point
from .errors import ArgumentError, TapeError
from .ownership import Box
from .probing import would_break
from .record import FlatOperation, ForwardOperation, Slot
from .registry import GradientRegistry, default_registry
from .snapshots import NoSnapshots, Snapshots
from .ties import TESTS, DifferentiatingTrace, Tie, tie_error
from .trace import state
from .tracer import Tracer, bind, detached, layers
from .values import differentiable, direction, fresh

Unconnected = Literal["zero", "none", "raise"]


class Diversion(Protocol):
    """What takes a tape's ops inside `checkpoint`."""

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any: ...

    def cut(self) -> None:
        """Leave the tape with records from which it can answer."""


class ReverseTrace(DifferentiatingTrace):
    """Reverse mode. Transforms use it as it is, and `ad.Tape` adds what needs their layer."""

    recomputes = True  # whether it heeds `checkpoint`
    diversion: Diversion | None = None

    def __init__(self, persistent: bool = False, registry: GradientRegistry | None = None) -> None:
        super().__init__()
        self.is_direct = type(self).process is ReverseTrace.process
        self.persistent = persistent
        self.registry = default_registry if registry is None else registry
        self.operations: list[ForwardOperation] = []
        self.watched: list[Slot] = []
        self.snapshots = Snapshots()
        self._ties: list[tuple[Tie, str]] = []  # on which branches have hung, with their lines
        self._unbroken: set[Slot] = set()  # the sources that are known to break none of them
        self._answering = RLock()
        self._spent = False
        self.caller: CodeType | None = None  # the latest code that is known not to be the engine's

    def __enter__(self) -> Self:
        if self.is_open:
            raise TapeError("This tape is already recording.", "nest a new ad.Tape() instead.")
        self._require_unspent()
        return super().__enter__()

    def close(self) -> None:
        self.snapshots.clear()
        super().close()

    def watch(self, value: Any) -> Any:
        """A traced copy of an array, a float or a nesting of them. Compute with the copy."""
        if not self.is_open:
            raise TapeError("This tape is not recording.", "call watch inside `with tape:`.")
        leaves, structure = trees.opened(value, copies_all=True)
        arrays = differentiable(leaves, structure, "value")
        self.follows_python_floats |= float in map(type, leaves)
        return structure.unflatten([self.follow(x) for x in arrays])

    def follow(self, x: Array) -> Tracer[Slot]:
        """Watch one private array."""
        if type(x) is not ndarray and isinstance(x, Tracer):
            if x.owner is self:
                return x
            if x.owner.level > self.level:
                return Tracer(x.owner, self.follow(x.held), x.link)
        self.watched.append(slot := Slot(x))
        return Tracer(self, x, slot)

    def stop_recording(self) -> AbstractContextManager[None]:
        """Inside this block, watched values act as constants."""
        return self.switched(False)

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        """`direct` makes the same records sooner, for the simplest cases."""
        is_square = False
        if op.name in self.registry.user_rules or op.transparent:
            donation.withdraw()  # the rule may read an array that a write replaces
            y, parents, saved, needed, hazard = self._apply(op, args, attrs, EVERYTHING)
            zeros = UNKNOWN
        elif op.kind == "constant":
            values = [x.held if isinstance(x, Tracer) and x.owner is self else x for x in args]
            return self.tested(op, args, values, attrs) if op in TESTS else bind(op, values, attrs)
        elif len(args) == 2:
            a, b = args
            first = second = None
            needed, hazard, zeros = 0, False, UNKNOWN
            if type(a) is Tracer and a.owner is self:
                first, a = a.link, a.held
                needed, hazard, zeros = op.reads[0], first.hazard, first.zeros
            if type(b) is Tracer and b.owner is self:
                second, b = b.link, b.held
                needed |= op.second_reads
                hazard |= second.hazard
                zeros = zeros or second.zeros
                is_square = first is not None and op in PRODUCTS and are_twins(first, second)
            if attrs or isinstance(a, Tracer) or isinstance(b, Tracer):
                y = bind(op, (a, b), attrs)
            else:
                y = op.impl(a, b)
            if first is None:
                a = a if type(a) is float else self.kept(a, needed & 2)
            elif not needed & 2:
                a = first
            if second is None:
                b = b if type(b) is float else self.kept(b, needed & 4)
            elif not needed & 4:
                b = second
            parents, saved = (first, second), (a, b)
        elif len(args) == 1:
            (x,) = args
            a, needed = x.held, op.reads[0]
            y = bind(op, (a,), attrs) if isinstance(a, Tracer) else op.impl(a, **attrs)
            parents, hazard, zeros = (x.link,), x.link.hazard, x.link.zeros
            saved = (a,) if needed & 2 else parents
        else:
            y, parents, saved, needed, hazard = self._apply(op, args, attrs, 0)
            zeros = FLAT  # so that it is looked into

        frame = _getframe(3)
        while is_internal[frame.f_code.co_filename] and frame.f_back is not None:
            frame = frame.f_back
        record = ForwardOperation()
        record.code, record.offset = frame.f_code, frame.f_lasti
        record.op, record.attrs = op, attrs
        record.parents, record.saved = parents, saved
        record.result = y if needed & OUTPUT else None
        record.hazard = op.hazardous or (hazard and op.reach != ())
        record.zeros = UNKNOWN
        if type(y) is not ndarray:
            if type(y) is tuple:
                return self._record_several(record, y)
            if type(y) is complex:  # as from 1j * float64(2)
                y = np.complex128(y)
            elif not isinstance(y, generic) and namespace(y) is not np:
                self._send_gradients_home(record, args, namespace(y).__name__)
        record.shape, record.ports = y.shape, None
        record.dtype = dtype = y.dtype
        if dtype.kind not in "fc":
            return y
        if zeros or is_square or op in SOURCES:
            note_zeros(record, args, is_square)
        elif op is sqrt and (type(y) is not float64 or not y):
            note_zeros(record, args, False)
        self.operations.append(record)
        return Tracer(self, y, record)

    record = process  # which stays the tape's own during a diversion

    def calling_frame(self, depth: int) -> FrameType:
        """The user's frame, at least `depth` calls above the function that asks."""
        frame = user_frame(depth + 2)
        self.caller = frame.f_code
        return frame

    @contextmanager
    def diverted(self, diversion: Diversion) -> Iterator[None]:
        snapshots, is_direct = self.snapshots, self.is_direct
        try:
            self.snapshots, self.diversion, self.is_direct = NoSnapshots(), diversion, False
            self.process = diversion.process  # type: ignore[method-assign]
            yield
        finally:
            self.snapshots, self.diversion, self.is_direct = snapshots, None, is_direct
            vars(self).pop("process", None)

    def note_tie(self, tie: Tie, line: str) -> None:
        self._ties.append((tie, line))
        self._unbroken.clear()

    def _refuse_broken_ties(self, sources: Sequence[Slot]) -> None:
        ties = self._ties
        breaks = lambda some: would_break(
            self, self.operations, self.registry, sources, [tie for tie, _ in some]
        )
        if not self._unbroken.issuperset(sources) and breaks(ties):
            while half := len(ties) // 2:
                ties = ties[:half] if breaks(ties[:half]) else ties[half:]
            raise tie_error(ties[0][1])
        self._unbroken.update(sources)

    def _apply(
        self, op: Op, args: Sequence[Any], attrs: dict[str, Any], needed: int
    ) -> tuple[Any, tuple[Any, ...], tuple[Any, ...], int, bool]:
        """The result, the parents, what to save, the bits that say so, and the parents' hazard."""
        values, parents, hazard = list(args), [None] * len(args), False
        for i, x in enumerate(args):
            if isinstance(x, Tracer) and x.owner is self:
                values[i], parents[i], hazard = x.held, x.link, hazard or x.link.hazard
                needed |= op.reads[min(i, len(op.reads) - 1)]
        y = op.impl(*values, **attrs) if op.transparent else bind(op, values, attrs)
        for i, parent in enumerate(parents):
            is_read = needed >> (i + 1) & 1
            if parent is None:
                values[i] = self.kept(values[i], is_read)
            elif not is_read:
                values[i] = parent
        return y, tuple(parents), tuple(values), needed, hazard

    def _send_gradients_home(
        self, record: ForwardOperation, args: Sequence[Any], library: str
    ) -> None:
        """Put a Move between a device op and each host scalar that it has read."""
        for i, parent in enumerate(record.parents):
            if parent is not None and is_host_scalar(args[i]) and record.op is not move:
                bridge = copy.copy(record)
                bridge.op, bridge.attrs = move, {"source": "numpy", "target": library}
                bridge.parents = bridge.saved = (parent,)
                bridge.result = bridge.ports = None
                bridge.shape, bridge.dtype, bridge.hazard = (), parent.dtype, parent.hazard
                self.operations.append(bridge)
                record.parents = (*record.parents[:i], bridge, *record.parents[i + 1 :])

    def kept(self, x: Any, is_read: int) -> Any:
        """What a record holds of a constant."""
        if type(x) is not ndarray and not hasattr(x, "shape"):
            return x
        return self.snapshots.take(x) if is_read else Spec(x.shape, x.dtype)

    def _record_several(self, record: ForwardOperation, ys: tuple[Array, ...]) -> tuple[Array, ...]:
        record.shape, record.dtype = (), np.dtype(object)
        record.ports = tuple(Slot(y) if is_inexact(y) else None for y in ys)
        self.operations.append(record)
        return tuple(Tracer(self, y, p) if p else detached(y) for y, p in zip(ys, record.ports))

    @entry_point
    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected: Unconnected = "zero",
    ) -> Any:
        """The gradient of the sum of `target` with respect to `sources`, nested as they are.

        `output_gradients`, nested as `target` is, weights that sum. A source that the target
        does not depend on gets zeros, None or an error, as `unconnected` says.
        """
        if unconnected not in ("zero", "none", "raise"):
            raise ArgumentError(f"unconnected={unconnected!r}", 'use "zero", "none" or "raise".')
        self._require_unspent()
        leaves, structure = self.opened(sources)
        watched = [self.source(x, structure, i) for i, x in enumerate(leaves)]
        outputs, output_structure = self.opened(target)
        weights = [None] * len(outputs)
        if output_gradients is not None:
            weights = trees.flatten_like(output_structure, output_gradients, "output_gradients")
        seeds = []
        for i, (y, weight) in enumerate(zip(outputs, weights)):
            layer = self.target(y, output_structure, i)
            if layer is not None and weight is None:
                seeds.append((layer, filled(1, layer.shape, layer.dtype, layer), None))
            elif layer is not None:
                seeds.append((layer, direction(weight, layer, "An output gradient"), None))
        found = self.pull_back(seeds, [x.link for x in watched], free=not self.persistent)
        results = []
        for i, (box, x) in enumerate(zip(found, watched)):
            if box.held is None and unconnected == "raise":
                raise TapeError(
                    f"The target does not depend on {trees.place(structure, i, 'sources')}.",
                    'compute with the value that watch returned, or pass unconnected="zero".',
                )
            if box.held is None and unconnected == "zero":
                box.held = filled(0, x.shape, x.dtype, x)
            results.append(None if box.held is None else fresh(box, x))
        return trees.derivative(structure, results)

    def opened(self, tree: Any) -> tuple[list[Any], trees.Structure]:
        """Of an object's attributes, those count that this tape has followed."""
        leaves, structure = trees.opened(tree, lambda x, _: self.own_layer(x) is not None, True)
        return (leaves, structure) if leaves else trees.outline(tree)

    def pull_back(
        self,
        seeds: Sequence[tuple[Tracer[Slot], Array, Array | None]],
        sources: Sequence[Slot],
        free: bool,
    ) -> list[Box]:
        """Each source's gradient or None, from `(target, its gradient, its mask or None)`."""
        if state.debugger is not None:
            seeds = state.debugger.follow_seeds(self, seeds)
        with self._answering, self.switched(False):
            self._require_unspent()
            if self.diversion is not None:
                self.diversion.cut()
            if sources:
                self.require_sound()
            if self._ties:
                self._refuse_broken_ties(sources)
            self._spent = free
            backward = BackwardPass(self.registry, sources)
            for y, g, mask in seeds:
                is_real = type(g) is float64 or not is_complex(g)
                backward.seed(y.link, y.held, g if is_real else np.conj(g), mask)
            prune = not backward.sources.issuperset(self.watched)
            found = backward.run(self.operations, free, prune)
            if free:
                self._ties.clear()
        return [
            Box(np.conj(found[x]) if x.dtype.kind == "c" and x in found else found.get(x))
            for x in sources
        ]

    def spend(self) -> None:
        """Free every value, as an answer does."""
        self.pull_back([], [], free=True)

    def own_layer(self, x: Any) -> Tracer[Slot] | None:
        """The part of `x` that this tape follows."""
        if isinstance(x, Tracer) and x.owner is self and x.origin is None:
            return x
        with self.switched(True):  # a view may have to read its base anew
            return next((layer for layer in layers(x) if layer.owner is self), None)

    def source(self, x: Any, structure: trees.Structure, i: int) -> Tracer[Slot]:
        """The recorded value that a gradient with respect to `x` refers to."""
        if isinstance(x, Tracer) and x.history is not None:
            for layer in x.history.watched:
                if layer.owner is self:
                    return layer
        layer = self.own_layer(x)
        if layer is not None and (x.origin is None or x.origin.has_one_value):
            return layer
        name = trees.place(structure, i, "sources")
        if layer is None:
            raise TapeError(
                f"This tape never watched {name}.",
                "write `x = tape.watch(x)`, and use that result both to compute and as the source.",
            )
        raise TapeError(
            f"{name} is a view of an array that has been written.",
            "compute with a .copy() of the view, and use the copy as the source.",
        )

    def target(self, y: Any, structure: trees.Structure, i: int) -> Tracer[Slot] | None:
        """The recorded value behind `y`, or None if it is a constant made while recording."""
        layer = self.own_layer(y)
        is_buffer = isinstance(y, Tracer) and y.owner is None
        if layer is None and not is_buffer and not any(y is x() for x in self.leftovers):
            raise TapeError(
                f"This tape never recorded {trees.place(structure, i, 'target')}.",
                "compute it inside `with tape:`, from the value that tape.watch returned.",
            )
        return layer

    def _require_unspent(self) -> None:
        if self._spent:
            raise TapeError(
                "This tape has already answered, and freed its values.",
                "use ad.Tape(persistent=True) to ask more than once.",
            )


def note_zeros(record: ForwardOperation, args: Sequence[Any], is_square: bool) -> None:
    if record.dtype.kind == "f":
        known = [None if parent is None else parent.zeros for parent in record.parents]
        record.zeros = FLAT if is_square else squares.zeros_of(record.op, known, args)
        if known[0] is FLAT:
            record.op = squares.flat_root(record.op, args)
        elif known[0] is UNKNOWN:
            record.op = squares.root_of_unknown(record.op, args)


def are_twins(a: Slot | None, b: Slot | None, depth: int = 3) -> bool:
    """Whether both are one value, or one short expression written twice, as in `x[0] * x[0]`."""
    if a is b:
        return a is not None
    if isinstance(a, FlatOperation) and isinstance(b, FlatOperation) and a.op is index is b.op:
        return a.key == b.key and bool(depth) and are_twins(a.first, b.first, depth - 1)
    if not (depth and isinstance(a, ForwardOperation) and isinstance(b, ForwardOperation)):
        return False
    return (
        a.op is b.op
        and a.op.kind != "opaque"
        and len(a.parents) == len(b.parents) > 0
        and all(are_twins(x, y, depth - 1) for x, y in zip(a.parents, b.parents))
        and a.attrs == b.attrs
    )
