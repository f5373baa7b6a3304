"""Views and writes, expressed as pure ops.

A view is a base tracer plus the steps that lead to it. A write points the base at a new value,
and each view reads the base anew when it is next used.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gradients import Op
from gradients.arithmetic import imag, real
from gradients.arrays import Array, Shape, Spec, dtype_of, namespace, shape_of
from gradients.indexing import ARRAY, Key, fill_key, index, update
from gradients.shapes import broadcast_to, cast, reshape, transpose
from gradients.steps import cast_to_exact

from .core.errors import TracingError
from .core.ownership import write_to
from .core.record import Slot
from .core.tracer import Tracer, bind, current, detached, is_batched, is_live, layers, live

WHOLE: Key = (Ellipsis,)
_LARGE = 512  # below this many entries, working on the whole base costs no more than on a part


class Step(NamedTuple):
    op: Op
    attrs: dict[str, Any]
    indices: tuple[Array, ...] = ()

    def traced(self, x: Array) -> Array:
        return bind(self.op, (x, *self.indices), self.attrs)

    def plain(self, x: Array) -> Array:
        """The step as NumPy takes it, which shares memory whenever NumPy does."""
        if self.op is index:
            return x[fill_key(self.attrs["key"], [_example(i) for i in self.indices])]
        return self.op.impl(x, **self.attrs)


class History(NamedTuple):
    """Marks one state of a written base."""

    watched: tuple[Tracer, ...]  # what tapes watched before the first write
    positions: list[Array]  # once needed: the flat number of each entry


class View:
    __slots__ = ("base", "base_shape", "seen", "steps", "writeable")

    def __init__(self, base: Tracer, steps: tuple[Step, ...], writeable: bool) -> None:
        self.base, self.steps, self.writeable = base, steps, writeable
        self.base_shape = base.shape
        self.seen: object = base.history

    def refresh(self, x: Tracer) -> None:
        if self.seen is not self.base.history:
            _point(x, self.read(self.steps))
            # What is read while a tape is paused must be read again when it resumes.
            if all(layer.trace.active for layer in layers(self.base)):
                self.seen = self.base.history

    def path(self, steps: Sequence[Step]) -> Sequence[Step]:
        """`steps` as they start from the base, whose shape may have been assigned since."""
        if self.base.shape == self.base_shape:
            return steps
        return (Step(reshape, {"shape": self.base_shape}), *steps)

    def read(self, steps: Sequence[Step]) -> Array:
        steps = self.path(steps)
        direct = _direct_step(self.base, steps) if self.base.trace is not None else None
        x = self.base
        for step in (direct,) if direct else steps:
            x = _take(step, x)
        return x


def _take(step: Step, x: Array) -> Array:
    if is_live(x) or any(map(is_live, step.indices)):
        return step.traced(x)
    return step.plain(live(x))


def _point(x: Tracer, value: Array) -> None:
    if isinstance(value, Tracer):
        x.trace, x.value, x.link = value.trace, value.value, value.link
    else:
        x.trace, x.value, x.link = None, value, None


def _example(x: Array) -> Array:
    """The plain array in `x`; under vmap, one that is laid out as an example is."""
    if not isinstance(x, Tracer):
        return x
    array = x.concrete()
    return array[(0,) * (array.ndim - len(x.shape))].copy("K") if is_batched(x) else array


def layout(x: Tracer) -> Array:
    """A plain array with the strides that `x` would have in NumPy. Not for its numbers."""
    if x.view is None:
        return _example(x)
    array = _example(x.view.base)
    for step in x.view.path(x.view.steps):
        array = step.plain(array)
    return array


def is_scalar(x: Tracer) -> bool:
    """Whether `x` is immutable, as a NumPy scalar is and a 0-d array is not."""
    if x.shape or x.view is not None or x.history is not None:
        return False
    return is_batched(x) or isinstance(x.concrete(), np.generic | float | int | complex)


def as_mutable(x: Tracer) -> Tracer:
    """`x`, or for a scalar a 0-d array with its value."""
    if not is_scalar(x):
        return x
    x = Tracer(x.trace, x.value, x.link)
    _mark_written(x)
    return x


def view_of(x: Tracer, step: Step, writeable: bool = True) -> Tracer:
    """The result of `step` on `x`, which goes on sharing its entries with `x`."""
    value = step.traced(x) if x.view is None and x.trace is not None else _read_part(x, step)
    result = value if isinstance(value, Tracer) else Tracer(None, value)
    if x.view is None:
        result.view = View(x, (step,), writeable)
    else:
        steps = (*x.view.path(x.view.steps), step)
        result.view = View(x.view.base, steps, writeable and x.view.writeable)
    return result


def _read_part(x: Tracer, step: Step) -> Array:
    view = x.view
    if view is not None and view.base.history is not None and step.op is index:
        return view.read((*view.steps, step))  # `x` itself may be large and out of date
    return _take(step, x)


def copy_of_part(x: Tracer, key: Key, indices: tuple[Array, ...]) -> Array:
    """`x[key]` where NumPy makes a copy: for index arrays, and for a single entry."""
    step = Step(index, {"key": key}, indices)
    return step.traced(x) if x.view is None else _read_part(x, step)


def reshaped(x: Tracer, shape: Shape) -> Array:
    """A view where NumPy would give one, and otherwise a copy."""
    step = Step(reshape, {"shape": shape})
    if is_scalar(x):
        return step.traced(x)
    return view_of(x, step) if _reshapes_in_place(x, shape) else step.traced(x)


def _reshapes_in_place(x: Tracer, shape: Shape) -> bool:
    array = layout(x)
    return array.flags.c_contiguous or bool(np.may_share_memory(array.reshape(shape), array))


def assign_shape(x: Tracer, shape: Shape) -> None:
    if not _reshapes_in_place(x, shape):
        raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()`.")
    step = Step(reshape, {"shape": shape})
    if x.view is None:
        _replace(x, _take(step, x))
    else:
        other = view_of(x, step)
        _point(x, other)
        x.view = other.view


def _direct_step(base: Tracer, steps: Sequence[Step]) -> Step | None:
    """One index into the base for several steps, if they lead to a small part of a large base."""
    size = math.prod(base.shape)
    if len(steps) < 2 or size < _LARGE or steps[-1].op is not index or base.history is None:
        return None
    if any(step.op in (real, imag) for step in steps):
        return None
    if not base.history.positions:
        base.history.positions.append(namespace(base).arange(size))
    flat = base.history.positions[0].reshape(base.shape)
    for step in steps:
        flat = _take(step, flat)
    if flat.size * 8 > size:
        return None
    places = []
    for length in reversed(base.shape):
        flat, place = flat // length, flat % length
        places.append(place)
    if isinstance(places[0], np.integer):
        return Step(index, {"key": tuple(map(int, reversed(places)))})
    return Step(index, {"key": (ARRAY,) * len(places)}, tuple(reversed(places)))


def converted(value: Array, dtype: np.dtype) -> Array:
    if dtype_of(value) == dtype and hasattr(value, "dtype"):
        return value
    return (cast if dtype.kind in "fc" else cast_to_exact)(value, dtype=dtype)


def write(x: Tracer, key: Key, indices: tuple[Array, ...], value: Array) -> None:
    """`x[key] = value`, seen by the base of `x` and by all of its views."""
    base, steps = x, []
    if x.view is not None:
        if not x.view.writeable:
            raise ValueError("assignment destination is read-only")
        base, steps = x.view.base, list(x.view.path(x.view.steps))
    if key != WHOLE or indices:
        steps.append(Step(index, {"key": key}, indices))
    _require_recording(base)
    if base.trace is None and not any(map(is_live, (value, *_indices_of(steps)))):
        layout(x)[fill_key(key, [live(i) for i in indices])] = live(value)
        _mark_written(base)
        return
    value = detached(value) if isinstance(value, Tracer) else value
    if dtype_of(value) != x.dtype and hasattr(value, "dtype"):
        value = converted(value, x.dtype)
    if base.trace is None and namespace(value) is not namespace(base):
        base.value = namespace(value, base).asarray(base.value)  # a buffer follows its contents
    if x.view is not None:  # its value is about to be stale, and would pin the base's array
        x.trace, x.value, x.link, x.view.seen = None, Spec(x.shape, x.dtype), None, False
    _mark_written(base)
    direct = _direct_step(base, steps)
    _write_through(base, [direct] if direct else steps, value)


def _indices_of(steps: Sequence[Step]) -> list[Array]:
    return [i for step in steps for i in step.indices]


def _require_recording(base: Tracer) -> None:
    trace = base.trace
    if trace is not None and trace.is_open and not trace.active:
        raise TracingError(
            "A traced array was written while its tape was paused, which would cut it off.",
            "write outside stop_recording(), or write to ad.stop_gradient(x).",
        )


def _write_through(base: Tracer, steps: Sequence[Step], value: Array) -> None:
    if len(steps) == 1 and steps[0].op is index:
        _point(base, write_to(base, update, (value, *steps[0].indices), steps[0].attrs))
        return
    parents = [base]
    for step in steps[:-1]:
        parents.append(_take(step, parents[-1]))
    for step, parent in zip(reversed(steps), reversed(parents)):
        value = _undo(step, parent, value)
    if not (is_live(value) and value.shape == base.shape and _same_order(value, base)):
        value = bind(update, (base, value), {"key": WHOLE})
    _point(base, value)


def _same_order(a: Tracer, b: Tracer) -> bool:
    """Which later reshapes are views depends on the layout, so a write must keep it."""
    if not hasattr(a.concrete(), "strides"):
        return False
    return is_batched(a) or a.concrete().strides == b.concrete().strides


def _undo(step: Step, parent: Array, value: Array) -> Array:
    """The new value of `parent` after its view by `step` has become `value`."""
    if step.op is index:
        return bind(update, (parent, value, *step.indices), step.attrs)
    if step.op is real:
        return _with_parts(value, imag(parent), parent)
    if step.op is imag:
        return _with_parts(real(parent), value, parent)
    shape = _take(step, parent).shape
    value = value if shape_of(value) == shape and shape else broadcast_to(value, shape=shape)
    value = converted(value, parent.dtype)
    if step.op is transpose:
        return transpose(value, axes=tuple(np.argsort(step.attrs["axes"]).tolist()))
    return reshape(value, shape=parent.shape)


def _with_parts(real_part: Array, imag_part: Array, like: Array) -> Array:
    return converted(real_part + 1j * imag_part, like.dtype)


def _replace(base: Tracer, value: Array) -> None:
    _mark_written(base)
    _point(base, value)


def _mark_written(base: Tracer) -> None:
    if base.history is not None:
        base.history = History(*base.history)
        return
    watched = [x for x in layers(current(base)) if type(x.link) is Slot]
    base.history = History(tuple(Tracer(x.trace, x.value, x.link) for x in watched), [])
