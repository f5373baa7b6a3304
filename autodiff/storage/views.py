"""A view is a base tracer plus the steps that lead to it. It reads the base anew after a write."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from gradients import Op
from gradients.arithmetic import imag, real
from gradients.arrays import Array, Shape, namespace
from gradients.indexing import ARRAY, Key, fill_key, index
from gradients.shapes import reshape

from ..core.record import Slot
from ..core.tracer import Tracer, bind, current, detached, is_batched, is_live, layers, live
from .twins import TWINS, make_unknown, twins_of

LARGE = 512  # below this many entries, working on the whole base costs no more than on a part


class ViewStep(NamedTuple):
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


class History:
    """Marks one state of a written base."""

    __slots__ = ("positions", "watched")

    def __init__(self, watched: tuple[Tracer, ...], positions: list[Array]) -> None:
        self.watched = watched  # what tapes watched before the first write
        self.positions = positions  # once needed: the flat number of each entry


class View:
    __slots__ = ("base", "base_shape", "seen", "steps", "writeable")

    def __init__(self, base: Tracer, steps: tuple[ViewStep, ...], writeable: bool) -> None:
        self.base, self.steps, self.writeable = base, steps, writeable
        self.base_shape = base.shape
        self.seen: object = base.history

    @property
    def has_one_value(self) -> bool:
        """Whether every use has read the same recorded value, whose gradient is then the view's."""
        return self.base.history is None

    def refresh(self, x: Tracer) -> None:
        if self.seen is not self.base.history:
            point(x, self.whole())
            # What is read while a tape is paused must be read again when it resumes.
            if all(layer.owner.active for layer in layers(self.base)):
                self.seen = self.base.history

    def whole(self) -> Array:
        return self.read(self.steps)

    def path(self, steps: Sequence[ViewStep]) -> Sequence[ViewStep]:
        """`steps` as they start from the base, whose shape may have been assigned since."""
        if self.base.shape == self.base_shape:
            return steps
        return (ViewStep(reshape, {"shape": self.base_shape}), *steps)

    def read(self, steps: Sequence[ViewStep]) -> Array:
        steps = self.path(steps)
        direct = direct_step(self.base, steps) if self.base.owner is not None else None
        x = self.base
        for step in (direct,) if direct else steps:
            x = cast(Tracer, take(step, x))
        return x


def route(
    x: Tracer, step: ViewStep, writeable: bool = True
) -> tuple[Tracer, tuple[ViewStep, ...], bool]:
    """The base, the steps and the writeability of a view of `x`."""
    if x.origin is None:
        return x, (step,), writeable
    return x.origin.base, (*x.origin.path(x.origin.steps), step), writeable and x.origin.writeable


def take(step: ViewStep, x: Array) -> Array:
    if is_live(x) or any(map(is_live, step.indices)):
        return step.traced(x)
    return step.plain(live(x))


def point(x: Tracer, value: Array) -> None:
    if isinstance(value, Tracer):
        x.owner, x.held, x.link = value.owner, value.held, value.link
    else:
        x.owner, x.held, x.link = None, value, None


def mark_written(base: Tracer) -> None:
    if TWINS:
        for twin in twins_of(base):
            invalidate(twin)
    renew_history(base)


def invalidate(base: Any) -> None:
    """For an array that a write may or may not have reached."""
    make_unknown(base)
    renew_history(base)


def renew_history(base: Tracer) -> None:
    if base.history is not None:
        base.history = History(base.history.watched, base.history.positions)
        return
    watched = [x for x in layers(current(base)) if type(x.link) is Slot]
    base.history = History(tuple(Tracer(x.owner, x.held, x.link) for x in watched), [])


def _example(x: Array) -> Array:
    """The plain array in `x`; under vmap, one that is laid out as an example is."""
    if not isinstance(x, Tracer):
        return x
    array = x.concrete()
    return array[(0,) * (array.ndim - len(x.shape))].copy("K") if is_batched(x) else array


def layout(x: Tracer) -> Array:
    """A plain array with the strides that `x` would have in NumPy. Not for its numbers."""
    if x.origin is None:
        return _example(x)
    array = _example(x.origin.base)
    for step in x.origin.path(x.origin.steps):
        array = step.plain(array)
    return array


def is_scalar(x: Tracer) -> bool:
    """Whether `x` is immutable, as a NumPy scalar is and a 0-d array is not."""
    if x.shape or x.origin is not None or x.history is not None:
        return False
    return is_batched(x) or isinstance(x.concrete(), np.generic | float | int | complex)


def as_mutable(x: Tracer) -> Tracer:
    """`x`, or for a scalar a 0-d array with its value."""
    if not is_scalar(x):
        return x
    x = Tracer(x.owner, x.held, x.link)
    mark_written(x)
    return x


def view_of(x: Tracer, step: ViewStep, writeable: bool = True) -> Tracer:
    """The result of `step` on `x`, which goes on sharing its entries with `x`."""
    value = step.traced(x) if x.origin is None and x.owner is not None else read_part(x, step)
    result = value if isinstance(value, Tracer) else Tracer(None, value)
    result.origin = View(*route(x, step, writeable))
    return result


def read_part(x: Tracer, step: ViewStep) -> Array:
    view = x.origin
    if view is not None and view.base.history is not None and step.op is index:
        return view.read((*view.steps, step))  # `x` itself may be large and out of date
    return take(step, x)


def copy_of_part(x: Tracer, key: Key, indices: tuple[Array, ...]) -> Array:
    """`x[key]` where NumPy makes a copy: for index arrays, and for a single entry."""
    if x.origin is None:
        if x.owner is None and not indices:
            return x.held[key]
        return bind(index, (x, *indices), {"key": key})
    return read_part(x, ViewStep(index, {"key": key}, indices))


def reshaped(x: Tracer, shape: Shape) -> Array:
    """A view where NumPy would give one, and otherwise a copy."""
    step = ViewStep(reshape, {"shape": shape})
    if is_scalar(x):
        return step.traced(x)
    return view_of(x, step) if reshapes_in_place(x, shape) else step.traced(x)


def reshapes_in_place(x: Tracer, shape: Shape) -> bool:
    array = layout(x)
    return array.flags.c_contiguous or bool(np.may_share_memory(array.reshape(shape), array))


def assign_shape(x: Tracer, shape: Shape) -> None:
    if not reshapes_in_place(x, shape):
        raise AttributeError("Incompatible shape for in-place modification. Use `.reshape()`.")
    step = ViewStep(reshape, {"shape": shape})
    if x.origin is None:
        value = take(step, x)
        mark_written(x)
        point(x, value if x.owner is None else detached(value))  # a tape may hold its array
    else:
        other = view_of(x, step)
        point(x, other)
        x.origin = other.origin


def direct_step(base: Tracer, steps: Sequence[ViewStep]) -> ViewStep | None:
    """One index into the base for several steps, if they lead to a small part of a large base."""
    size = math.prod(base.shape)
    if len(steps) < 2 or size < LARGE or steps[-1].op is not index or base.history is None:
        return None
    if any(step.op in (real, imag) for step in steps):
        return None
    if not base.history.positions:
        base.history.positions.append(namespace(base).arange(size))
    flat = base.history.positions[0].reshape(base.shape)
    for step in steps:
        flat = take(step, flat)
    if flat.size * 8 > size:
        return None
    places, flat = [], int(flat) if isinstance(flat, np.integer) else flat
    for length in reversed(base.shape):
        flat, place = flat // length, flat % length
        places.append(place)
    if type(places[0]) is int:
        return ViewStep(index, {"key": tuple(reversed(places))})
    return ViewStep(index, {"key": (ARRAY,) * len(places)}, tuple(reversed(places)))
