"""`vmap`: each value carries a whole batch of examples on a hidden first axis."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, ParamSpec

import numpy as np
import optree

from gradients import Op
from gradients.arrays import Array, has_memory, namespace, shape_of
from gradients.batching import with_batch
from gradients.shapes import concatenate
from gradients.transfers import is_host_scalar, moved

from ..core import trees
from ..core.blueprints import Blueprint, Selector, steps
from ..core.errors import ArgumentError, TracingError
from ..core.members import Key, is_object, layouts, members_of
from ..core.trace import Trace
from ..core.tracer import Tracer, bind, detached, layers, live, numbers
from ..core.values import as_array
from ..frontend.standins import stand_in_for
from .wrapping import Transformed

P = ParamSpec("P")
Outputs = tuple[list[Any], trees.Structure, list[Any]]  # with their nesting and their axes


class BatchTrace(Trace):
    batches = True

    def __init__(self, size: int, can_loop: bool = False) -> None:
        super().__init__()
        self.size, self.can_loop = size, can_loop

    def owns(self, x: Any) -> bool:
        return isinstance(x, Tracer) and x.owner is self

    def unwrap(self, x: Any) -> Array:
        """Every example of `x` along axis 0, repeated if `x` is the same for all."""
        x = as_array(x)
        return x.held if self.owns(x) else with_batch(x, False, self.size)

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        batched = [self.owns(x) for x in args]
        values = [x.held if b else x for x, b in zip(args, batched)]
        if len(args) > 1 and (xp := namespace(*values)) is not np:  # host scalars became an array
            pairs = zip(args, values, batched)
            values = [moved(v, xp.__name__) if b and is_host_scalar(x) else v for x, v, b in pairs]
        if op.batch is None:
            y = self._loop(op, values, batched, attrs)
        else:
            y = op.batch(op, values, batched, **attrs)
        if type(y) is tuple:
            return tuple(Tracer(self, live(x)) for x in y)
        return Tracer(self, live(y))

    def _loop(self, op: Op, values: list[Array], batched: list[bool], attrs: dict[str, Any]) -> Any:
        if self.size == 0:
            raise ArgumentError(f"vmap cannot run {op.name} on no examples.", "pass at least one.")
        results = [
            bind(op, [x[i] if b else x for x, b in zip(values, batched)], attrs)
            for i in range(self.size)
        ]
        if type(results[0]) is tuple:
            return tuple(_stack(op.name, column) for column in zip(*results))
        return _stack(op.name, results)

    def release(self, tracer: Any, purpose: str) -> None:
        raise TracingError(
            f"Under vmap this value differs between examples, so it is not one plain {purpose}.",
            "use np.where for `if`, np.take(a, i, axis=0) to index a plain array, and "
            "np.zeros(..., like=x) for a buffer; or loop over the examples.",
        )


def _stack(name: str, examples: Sequence[Array]) -> Array:
    if len(set(map(shape_of, examples))) > 1:
        raise TracingError(
            f"Under vmap the result of {name} has a different shape for each example.",
            "keep shapes fixed, with np.where(mask, x, 0) in place of x[mask].",
        )
    return concatenate(*(as_array(x)[None] for x in examples), axis=0)


class NeedsLoop(BaseException):
    """Makes a `vmap` start again, one example at a time. No callback takes it for its failure."""


def unbatched(x: Any) -> Any:
    """`x`, for code that takes its own steps for each example, as a solver does."""
    traces = [layer.owner for layer in layers(live(x)) if layer.owner.batches]
    if traces and traces[-1].can_loop:
        raise NeedsLoop(traces[-1])
    if traces:
        raise TracingError(
            "A gradient rule calls one of SciPy's solvers on many directions at once.",
            "wrap that call in @ad.primitive, or take one direction at a time.",
        )
    return x


class MapOptions(NamedTuple):
    in_axes: Any
    out_axes: Any


def _is_mapped(x: Any, owner: Any) -> bool:
    """An object's single numbers are shared by all examples."""
    return bool(getattr(x, "shape", ())) and hasattr(type(x), "__dlpack__")


def _is_stacked(x: Any, owner: Any) -> bool:
    is_number = isinstance(x, int) and dataclasses.is_dataclass(owner)
    return is_number or isinstance(x, float | complex | Tracer) or has_memory(x)


def _with_axes(
    tree: Any, axes: Any, role: str, selects: Selector
) -> tuple[list[Any], trees.Structure, list[Any]]:
    """The leaves, their nesting and an axis for each. `axes` may stop short of the leaves."""
    given, outline = optree.tree_flatten(
        axes, is_object, none_is_leaf=True, namespace=trees.NAMESPACE
    )
    try:
        pairs = list(zip(given, outline.flatten_up_to(tree)))
    except ValueError:
        raise ArgumentError(
            f"{role}={axes!r} does not match the nesting {trees.sketch(trees.outline(tree)[1])}.",
            "give one axis for all, or one entry (an axis or None) for each.",
        ) from None
    found = [(axis is None, id(x)) for axis, part in pairs for x in trees.outline(part)[0]]
    closed = {n for is_shared, n in found if is_shared} - {
        n for is_shared, n in found if not is_shared
    }
    leaves, structure = trees.opened(tree, selects, closed=closed)
    if isinstance(structure, Blueprint):
        return leaves, structure, [_axis_at(axes, steps(trail)) for trail in structure.trails]
    return leaves, structure, [axis for axis, part in pairs for _ in trees.flatten(part)[0]]


def _axis_at(axes: Any, keys: Sequence[Key]) -> Any:
    for key in keys:
        if layouts[type(axes)] is not None:
            axes = members_of(axes).get(key)
    return axes


def _move(x: Array, source: Any, destination: Any, name: Callable[[], str]) -> Array:
    for axis in (source, destination):
        if not isinstance(axis, Integral) or not -x.ndim <= int(axis) < x.ndim:
            raise ArgumentError(
                f"vmap cannot use axis {axis!r} of {name()}, which has shape {x.shape}.",
                "give one of its axes, or None for an argument that all examples share.",
            )
    return x if source % x.ndim == destination % x.ndim else np.moveaxis(x, source, destination)


def _argument_name(structure: trees.Structure, i: int) -> str:
    place = trees.place(structure, i, "")  # within (args, kwargs)
    return ("args" if place.startswith("[0]") else "kwargs") + place[3:]


def _vmap(f: Callable[..., Any], options: MapOptions, args: Any, kwargs: Any) -> Any:
    in_axes = tuple(options.in_axes) if isinstance(options.in_axes, list) else options.in_axes
    leaves, structure, axes = _with_axes((args, kwargs), (in_axes, 0), "in_axes", _is_mapped)
    mapped = {i: as_array(x) for i, (x, axis) in enumerate(zip(leaves, axes)) if axis is not None}
    for i, x in mapped.items():
        mapped[i] = detached(_move(x, axes[i], 0, partial(_argument_name, structure, i)))
    sizes = sorted({len(x) for x in mapped.values()})
    if len(sizes) != 1:
        raise ArgumentError(
            f"vmap needs one batch size, but the mapped axes have sizes {sizes}.",
            "map at least one argument, and give None in in_axes for those that are shared.",
        )

    def run(part: Callable[[Array], Array]) -> Outputs:
        inputs = [part(mapped[i]) if i in mapped else x for i, x in enumerate(leaves)]
        args, kwargs = structure.unflatten(inputs)
        result = stand_in_for(f, args, kwargs)(*args, **kwargs)
        return _with_axes(result, options.out_axes, "out_axes", _is_stacked)

    with BatchTrace(sizes[0], can_loop=True) as trace:
        try:
            outputs, nesting, out_axes = run(partial(Tracer, trace))
        except NeedsLoop as stop:
            if stop.args[0] is not trace:
                raise
            outputs, nesting, out_axes = _looped(trace, run)
        trace.require_sound()
        return nesting.unflatten([_output(trace, *pair) for pair in zip(outputs, out_axes)])


def _looped(trace: BatchTrace, run: Callable[[Callable[[Array], Array]], Outputs]) -> Outputs:
    if not trace.size:
        raise ArgumentError("vmap cannot run a solver on no examples.", "pass at least one.")
    rows = []
    for i in range(trace.size):
        outputs, nesting, axes = run(lambda x: detached(x[i]))  # noqa: B023
        rows.append([detached(as_array(y)) for y in outputs])
    if len(set(map(len, rows))) > 1:
        raise TracingError("Under vmap the result is nested differently for each example.")
    is_shared = lambda column: all(np.array_equal(numbers(x), numbers(column[0])) for x in column)
    outputs = [
        column[0]
        if axis is None and is_shared(column)
        else Tracer(trace, _stack("the function", column))
        for column, axis in zip(zip(*rows), axes)
    ]
    return outputs, nesting, axes


def _output(trace: BatchTrace, y: Any, axis: int | None) -> Array:
    if axis is not None:
        moved = live(_move(trace.unwrap(y), 0, axis, lambda: "a result"))
        return detached(moved) if isinstance(moved, Tracer) else moved.copy()
    if trace.owns(live(y)):
        raise ArgumentError("An output with out_axes=None differs between examples.", "map it.")
    return detached(y)


def vmap(fun: Callable[P, Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[P, Any]:
    """`fun` applied to each example along `in_axes`, in one pass. None marks a shared argument."""
    return Transformed(_vmap, fun, MapOptions(in_axes, out_axes))
