"""A routine as an op, with derivatives of every order.

Both derivatives of a gradient come from the gradient of the routine with tangents. Without masks
of discarded entries a derivative is right or NaN. So masks are compiled in only after a NaN, and
one that stays is left to the Python.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Array, Spec
from gradients.batching import batch_size, with_batch

from ...codegen.loops.native import LoopFailed, NativeRoutine
from ...codegen.loops.steps import LoopRoutine
from ...core.tracer import bind
from ...graph.nodes import Graph, Node
from .batches import for_each_example
from .passes import Backward, Passes
from .tangents import with_tangents

Flags = tuple[bool, ...]
Optional = Sequence[Array | None]
_LONGEST_DOT = 4096  # a dot product is the fastest scan for a NaN, until BLAS starts its threads


def _has_nan(arrays: Sequence[Array]) -> bool:
    is_short = lambda x: type(x) is np.ndarray and x.size < _LONGEST_DOT and x.dtype == float
    return any(math.isnan(np.vdot(x, x)) if is_short(x) else np.isnan(x).any() for x in arrays)


def require_numbers(*arrays: Array) -> np.bool_:
    if _has_nan(arrays):
        raise LoopFailed
    return np.True_


def _shaped(flat: Sequence[np.ndarray], specs: Sequence[Spec]) -> tuple[Array, ...]:
    return tuple(map(_with_shape, flat, specs))


def _with_shape(x: np.ndarray, spec: Spec) -> Array:
    x = x if x.dtype is spec.dtype else x.astype(spec.dtype)
    if not spec.shape:
        return x[0]
    if len(spec.shape) > 1:
        x.resize(spec.shape, refcheck=False)  # unlike a reshaped array, it still owns its memory
    return x


def _present(values: Optional) -> Flags:
    return tuple(x is not None for x in values)


def _chosen(values: Sequence[Any], flags: Sequence[Any]) -> list[Any]:
    return [x for x, flag in zip(values, flags) if flag]


def _spread(values: Sequence[Array | None], flags: Sequence[bool]) -> list[Array | None]:
    remaining = iter(values)
    return [next(remaining) if flag else None for flag in flags]


class Nest:
    """`op` gives a tuple. The outputs after the first `values` are derivatives."""

    def __init__(
        self,
        routines: Callable[[bool], LoopRoutine],
        inputs: list[Spec],
        outputs: list[Spec],
        values: int | None = None,
    ) -> None:
        """`routines` gives one with masks or without."""
        self.routines, self.inputs, self.outputs = functools.cache(routines), inputs, outputs
        self.values = len(outputs) if values is None else values
        self._native, self._is_careful = NativeRoutine(self.routines(False)), False
        self._tangents: dict[Flags, tuple[Nest, list[bool]]] = {}
        self._gradients: dict[tuple[Flags, Flags], Gradient] = {}
        self._batches: dict[tuple[Flags, int], Nest] = {}
        rules: dict[str, Any] = {"joint_vjp": self._vjp, "jvp": self._jvp, "batch": self._batch}
        self.op = Op("CompiledLoop", self._run, "general", **rules)

    def _run(self, *inputs: Array) -> tuple[Array, ...]:
        was_careful, flat = self._is_careful, self._native(inputs)
        if not was_careful and _has_nan(flat[self.values :]):
            self._native, self._is_careful = NativeRoutine(self.routines(True)), True
            flat = self._native(inputs)
        require_numbers(*flat[self.values :])
        return _shaped(flat, self.outputs)

    def with_tangents(self, wanted: Flags) -> tuple["Nest", list[bool]]:
        if wanted not in self._tangents:
            make = functools.cache(
                lambda careful: with_tangents(self.routines(careful), wanted, careful)
            )
            moving = make(False)[1]
            inputs = self.inputs + _chosen(self.inputs, wanted)
            outputs = self.outputs + _chosen(self.outputs, moving)
            nest = Nest(lambda careful: make(careful)[0], inputs, outputs, self.values)
            self._tangents[wanted] = nest, moving
        return self._tangents[wanted]

    def batched(self, flags: Flags, size: int) -> "Nest":
        if (flags, size) not in self._batches:
            longer = lambda x: Spec((size, *x.shape), x.dtype)
            inputs = [longer(x) if flag else x for x, flag in zip(self.inputs, flags)]
            make = lambda careful: for_each_example(self.routines(careful), flags, size)
            outputs = list(map(longer, self.outputs))
            self._batches[flags, size] = Nest(make, inputs, outputs, self.values)
        return self._batches[flags, size]

    def _batch(self, op: Op, inputs: Sequence[Array], batched: Sequence[bool]) -> Any:
        return bind(self.batched(tuple(batched), batch_size(inputs, batched)).op, inputs)

    def push(self, inputs: Sequence[Array], tangents: Optional) -> list[Array | None]:
        nest, moving = self.with_tangents(wanted := _present(tangents))
        found = bind(nest.op, (*inputs, *_chosen(tangents, wanted)))
        return _spread(found[len(self.outputs) :], moving)

    def pull(self, inputs: Sequence[Array], g: Optional, wanted: Flags) -> list[Array | None]:
        key = wanted, _present(g)
        if not any(wanted) or not any(key[1]):
            return [None] * len(inputs)
        if key not in self._gradients:
            self._gradients[key] = Gradient(self, *key)
        return _spread(bind(self._gradients[key].op, (*inputs, *_chosen(g, key[1]))), wanted)

    def _vjp(
        self, inputs: Any, y: Any, attrs: Any, g: Optional, wanted: Sequence[bool]
    ) -> Optional:
        return self.pull(inputs, g, tuple(wanted))

    def _jvp(self, inputs: Any, y: Any, attrs: Any, tangents: Optional, like: Any) -> Optional:
        return self.push(inputs, tangents)


class Gradient:
    """`op` takes the nest's inputs and the seeds of its `seeded` outputs."""

    def __init__(self, nest: Nest, wanted: Flags, seeded: Flags) -> None:
        self.nest, self._wanted, self._seeded = nest, wanted, seeded
        self._passes, self._is_careful = Passes(nest.routines(False), wanted, seeded), False
        self._count, self._outputs = len(nest.inputs), _chosen(nest.inputs, wanted)
        rules: dict[str, Any] = {"joint_vjp": self._vjp, "jvp": self._jvp, "batch": self._batch}
        self.op = Op("CompiledLoopGradient", self._run, "general", **rules)

    def _run(self, *inputs: Array) -> tuple[Array, ...]:
        return self.backward(self._passes.forward(inputs[: self._count])[1], *inputs)

    def forward(self, *inputs: Array) -> tuple[Any, ...]:
        """The nest's outputs, and then the way back."""
        flat, way_back = self._passes.forward(inputs)
        if _has_nan(flat[self.nest.values :]):
            return *self.nest.op.impl(*inputs), way_back
        return *_shaped(flat, self.nest.outputs), way_back

    def backward(self, way_back: Backward, *inputs: Array) -> tuple[Array, ...]:
        flat = way_back(inputs[: self._count], inputs[self._count :])
        if _has_nan(flat):
            if self._is_careful:
                raise LoopFailed
            passes = Passes(self.nest.routines(True), self._wanted, self._seeded, is_careful=True)
            self._passes, self._is_careful = passes, True
            return self._run(*inputs)
        return _shaped(flat, self._outputs)

    def _batch(self, op: Op, inputs: Sequence[Array], batched: Sequence[bool]) -> Any:
        """Each example needs a gradient of its own, so it gets its own copy of what is wanted."""
        size, count = batch_size(inputs, batched), self._count
        flags = tuple(a or b for a, b in zip(batched, self._wanted))
        longer = [with_batch(x, is_batched, size) for x, is_batched in zip(inputs, batched)]
        values = [a if flag else b for a, b, flag in zip(longer, inputs, flags)]
        seeds = _spread(longer[count:], self._seeded)
        found = self.nest.batched(flags, size).pull(values, seeds, self._wanted)
        return tuple(_chosen(found, self._wanted))

    def _second(
        self, inputs: Sequence[Array], along: Optional, g: Optional, wanted: Flags
    ) -> Optional:
        """The gradient of `g` times the outputs plus the seeds times their tangents `along`."""
        values, seeds = inputs[: self._count], _spread(inputs[self._count :], self._seeded)
        nest, moving = self.nest.with_tangents(present := _present(along))
        extended = (*values, *_chosen(along, present))
        flags = wanted + (False,) * sum(present)
        return nest.pull(extended, [*g, *_chosen(seeds, moving)], flags)[: self._count]

    def _vjp(
        self, inputs: Any, y: Any, attrs: Any, g: Optional, wanted: Sequence[bool]
    ) -> Optional:
        along, nothing = _spread(g, self._wanted), [None] * len(self._seeded)
        by_values = self._second(inputs, along, nothing, tuple(wanted[: self._count]))
        by_seeds = (
            self.nest.push(inputs[: self._count], along) if any(wanted[self._count :]) else nothing
        )
        return [*by_values, *_chosen(by_seeds, self._seeded)]

    def _jvp(self, inputs: Any, y: Any, attrs: Any, tangents: Optional, like: Any) -> Optional:
        g = _spread(tangents[self._count :], self._seeded)
        return _chosen(self._second(inputs, tangents[: self._count], g, self._wanted), self._wanted)


def _owner(node: Node) -> Any:
    return getattr(node.op.impl, "__self__", None)


def finish(graph: Graph) -> None:
    """Fits a recording to its loops."""
    _leave_nans_to_python(graph)
    nests: dict[tuple[Any, ...], Node] = {}
    for node in graph.nodes:
        if type(gradient := _owner(node)) is Nest:
            nests[gradient, *node.args] = node
        if type(gradient) is not Gradient:
            continue
        # The value's own run fills the stack, so that the gradient need not repeat it.
        if first := nests.pop((gradient.nest, *node.args[: len(gradient.nest.inputs)]), None):
            backward = lambda results, *inputs, run=gradient.backward: run(results[-1], *inputs)
            first.op = Op(first.op.name, gradient.forward, "general")
            node.op, node.args = Op(node.op.name, backward, "general"), (first, *node.args)


_REQUIRE_NUMBERS = Op("RequireNumbers", require_numbers, "constant")


def _leave_nans_to_python(graph: Graph) -> None:
    """The ops around a loop get no masks from it either, so theirs are checked before any use."""
    derived: set[Node] = set()
    suspects = list(graph.outputs)
    for node in graph.nodes:
        owner = _owner(node)
        is_source = (
            type(owner) is Gradient or type(owner) is Nest and owner.values < len(owner.outputs)
        )
        if is_source or derived.intersection(node.args):
            derived.add(node)
            if node.dtype.kind in "biu" or node.op.name in ("Fmax", "Fmin"):
                suspects += node.args
    if suspects := [x for x in dict.fromkeys(suspects) if x in derived and x.dtype.kind in "fc"]:
        graph.add(np.True_, _REQUIRE_NUMBERS, tuple(suspects), {})
