"""The tape: records operations on watched values, and answers with gradients."""

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from sys import _getframe
from typing import Any, Literal, Self

import numpy as np
from numpy import ndarray  # by name, since `np.ndarray` is a property while a trace is open

from gradients import Op
from gradients.arrays import Array, Spec, filled, is_complex, is_inexact
from gradients.indexing import donated
from gradients.op import EVERYTHING, OUTPUT

from ..cpython.callsite import is_internal, user_frame
from . import trees
from .backward import BackwardPass
from .entry import entry_point
from .errors import ArgumentError, TapeError, TracingError
from .ownership import Box
from .record import ForwardOperation, Slot
from .registry import GradientRegistry, default_registry
from .snapshots import Snapshots
from .trace import Trace, state
from .tracer import Tracer, bind, detached, layers
from .values import differentiable, direction, fresh

Unconnected = Literal["zero", "none", "raise"]


class DifferentiatingTrace(Trace):
    """Base of both modes: a value that carries a derivative hands out no numbers."""

    differentiates = True

    def release(self, tracer: Any, purpose: str) -> None:
        if purpose not in ("bool", "int", "text"):
            raise TracingError(
                f"A traced value was converted to a plain {purpose}, which would lose its "
                "derivative. The math module, compiled code, and writing into an array that "
                "was made before the call all do this.",
                "use np.exp for math.exp; make the buffer inside the function (np.zeros, or "
                "np.array(a) for a.copy()); use a @ x for a.dot(x); wrap compiled code in "
                "@ad.primitive; or pass ad.stop_gradient(x) if no derivative is wanted.",
            )


class ReverseTrace(DifferentiatingTrace):
    """Reverse mode. Transforms use it as it is, and `ad.Tape` adds what needs their layer."""

    def __init__(self, persistent: bool = False, registry: GradientRegistry | None = None) -> None:
        super().__init__()
        self.persistent = persistent
        self.registry = default_registry if registry is None else registry
        self.operations: list[ForwardOperation] = []
        self.watched: list[Slot] = []
        self.snapshots = Snapshots()
        self.segments: Any = None  # inside `checkpoint`, what takes the ops in the tape's place
        self._answering = threading.RLock()
        self._spent = False

    def __enter__(self) -> Self:
        if self.is_open:
            raise TapeError("This tape is already recording.", "nest a new ad.Tape() instead.")
        self._require_unspent()
        return super().__enter__()

    def __exit__(self, *exception: Any) -> None:
        self.snapshots.clear()
        super().__exit__(*exception)

    def watch(self, value: Any) -> Any:
        """A traced copy of an array, a float or a nesting of them. Compute with the copy."""
        if not self.is_open:
            raise TapeError("This tape is not recording.", "call watch inside `with tape:`.")
        leaves, structure = trees.flatten(value)
        arrays = differentiable(leaves, structure, "value")
        return structure.unflatten([self.follow(x) for x in arrays])

    def follow(self, x: Array) -> Tracer:
        """Watch one private array."""
        if isinstance(x, Tracer) and x.owner is self:
            return x
        if isinstance(x, Tracer) and x.owner.level > self.level:
            return Tracer(x.owner, self.follow(x.held), x.link)
        self.watched.append(slot := Slot(x))
        return Tracer(self, x, slot)

    def stop_recording(self) -> AbstractContextManager[None]:
        """Inside this block, watched values act as constants."""
        return self.switched(False)

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        """This is the cost of every eager op, so the cases of one and two inputs are unrolled."""
        if self.segments is not None:
            return self.segments.process(op, args, attrs)
        if op.name in self.registry.user_rules or op.transparent:
            donated.clear()  # the rule may read an array that a write replaces
            y, parents, saved, needed, hazard = self._apply(op, args, attrs, EVERYTHING)
        elif op.kind == "constant":
            values = [x.held if isinstance(x, Tracer) and x.owner is self else x for x in args]
            return bind(op, values, attrs)
        elif len(args) == 2:
            a, b = args
            first = second = None
            needed, hazard = 0, False
            if type(a) is Tracer and a.owner is self:
                first, a = a.link, a.held
                needed, hazard = op.reads[0], first.hazard
            if type(b) is Tracer and b.owner is self:
                second, b = b.link, b.held
                needed |= op.second_reads
                hazard |= second.hazard
            if attrs or isinstance(a, Tracer) or isinstance(b, Tracer):
                y = bind(op, (a, b), attrs)
            else:
                y = op.impl(a, b)
            if first is None:
                a = a if type(a) is float else self._constant(a, needed & 2)
            elif not needed & 2:
                a = first
            if second is None:
                b = b if type(b) is float else self._constant(b, needed & 4)
            elif not needed & 4:
                b = second
            parents, saved = (first, second), (a, b)
        elif len(args) == 1:
            (x,) = args
            a, needed = x.held, op.reads[0]
            y = bind(op, (a,), attrs) if isinstance(a, Tracer) else op.impl(a, **attrs)
            parents, hazard = (x.link,), x.link.hazard
            saved = (a,) if needed & 2 else parents
        else:
            y, parents, saved, needed, hazard = self._apply(op, args, attrs, 0)

        frame = _getframe(3)
        if is_internal[frame.f_code.co_filename]:
            frame = user_frame(5)
        record = ForwardOperation()
        record.code, record.offset = frame.f_code, frame.f_lasti
        record.op, record.attrs = op, attrs
        record.parents, record.saved = parents, saved
        record.result = y if needed & OUTPUT else None
        record.hazard = op.hazardous or (hazard and op.reach != ())
        if type(y) is not ndarray:
            if type(y) is tuple:
                return self._record_several(record, y)
            if type(y) is complex:  # as from 1j * np.float64(2)
                y = np.complex128(y)
        record.shape, record.ports = y.shape, None
        record.dtype = dtype = y.dtype
        if dtype.kind not in "fc":
            return y
        self.operations.append(record)
        return Tracer(self, y, record)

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
                values[i] = self._constant(values[i], is_read)
            elif not is_read:
                values[i] = parent
        return y, tuple(parents), tuple(values), needed, hazard

    def _constant(self, x: Any, is_read: int) -> Any:
        if not hasattr(x, "shape"):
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
        leaves, structure = trees.flatten(sources)
        watched = [self.source(x, structure, i) for i, x in enumerate(leaves)]
        outputs, output_structure = trees.flatten(target)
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
        return structure.unflatten(results)

    def pull_back(
        self,
        seeds: Sequence[tuple[Tracer, Array, Array | None]],
        sources: Sequence[Slot],
        free: bool,
    ) -> list[Box]:
        """Each source's gradient or None, from `(target, its gradient, its mask or None)`."""
        if state.debugger is not None:
            seeds = state.debugger.follow_seeds(self, seeds)
        with self._answering, self.switched(False):
            self._require_unspent()
            self._spent = free
            if self.segments is not None:
                self.segments.cut()
            backward = BackwardPass(self.registry, sources)
            for y, g, mask in seeds:
                backward.seed(y.link, y.held, np.conj(g) if is_complex(g) else g, mask)
            prune = not backward.sources.issuperset(self.watched)
            found = backward.run(self.operations, free, prune)
        return [
            Box(np.conj(found[x]) if x.dtype.kind == "c" and x in found else found.get(x))
            for x in sources
        ]

    def spend(self) -> None:
        """Free every value, as an answer does."""
        self.pull_back([], [], free=True)

    def own_layer(self, x: Any) -> Tracer | None:
        """The part of `x` that this tape follows."""
        if isinstance(x, Tracer) and x.owner is self and x.origin is None:
            return x
        with self.switched(True):  # a view may have to read its base anew
            return next((layer for layer in layers(x) if layer.owner is self), None)

    def source(self, x: Any, structure: trees.Structure, i: int) -> Tracer:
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

    def target(self, y: Any, structure: trees.Structure, i: int) -> Tracer | None:
        """The recorded value behind `y`, or None if it is a constant made while recording."""
        layer = self.own_layer(y)
        if layer is None and not (isinstance(y, Tracer) and y.owner is None):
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
