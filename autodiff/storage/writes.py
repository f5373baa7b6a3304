"""A write points the base at a new value, made by pure ops."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gradients.arithmetic import imag, real
from gradients.arrays import Array, Spec, dtype_of, namespace, shape_of
from gradients.indexing import Key, fill_key, index, scatter_add, update
from gradients.shapes import broadcast_to, cast, reshape, transpose
from gradients.steps import cast_to_exact

from ..core.errors import TracingError
from ..core.ownership import write_to
from ..core.tracer import Tracer, bind, current, detached, is_batched, is_live, live
from .loans import require_returned
from .views import ViewStep, direct_step, layout, mark_written, point, take

WHOLE: Key = (Ellipsis,)


def converted(value: Array, dtype: np.dtype) -> Array:
    if dtype_of(value) == dtype and hasattr(value, "dtype"):
        return value
    return (cast if dtype.kind in "fc" else cast_to_exact)(value, dtype=dtype)


def write(x: Tracer, key: Key, indices: tuple[Array, ...], value: Array) -> None:
    """`x[key] = value`, seen by the base of `x` and by all of its views."""
    base, steps = x, []
    if x.origin is not None:
        if not x.origin.writeable:
            raise ValueError("assignment destination is read-only")
        base, steps = x.origin.base, list(x.origin.path(x.origin.steps))
    if key != WHOLE or indices:
        steps.append(ViewStep(index, {"key": key}, indices))
    _require_recording(base)
    is_in_memory = base.owner is None and (x.origin is None or not _indices_of(x.origin.steps))
    if is_in_memory and not any(map(is_live, (value, *indices))):
        layout(x)[fill_key(key, [live(i) for i in indices])] = live(value)
        mark_written(base)
        return
    if base.owner is None:
        require_returned(base)
    value = detached(value) if isinstance(value, Tracer) else value
    if dtype_of(value) != x.dtype and hasattr(value, "dtype"):
        value = converted(value, x.dtype)
    if base.owner is None and namespace(value) is not namespace(base):
        base.held = namespace(value, base).asarray(base.held)  # a buffer follows its contents
    if x.origin is not None:  # its value is about to be stale, and would pin the base's array
        x.owner, x.held, x.link, x.origin.seen = None, Spec(x.shape, x.dtype), None, False
    mark_written(base)
    direct = direct_step(base, steps)
    _write_through(base, [direct] if direct else steps, value)


def write_entry(x: Tracer, key: Key, value: Array) -> None:
    """`write` for one entry and a scalar, with a short way for the usual element loop."""
    is_traced = type(value) is Tracer
    if x.origin is None and x.owner is None and not is_traced:
        x.held[key] = value
        mark_written(x)
    elif (
        x.origin is None
        and x.owner is not None
        and x.owner.active
        and (not is_traced or value.dtype == x.dtype)
    ):
        value = current(value)
        mark_written(x)
        point(x, write_to(x, update, (value,), {"key": key}))
    else:
        write(x, key, (), value)


def add_at(x: Tracer, key: Key, indices: tuple[Array, ...], value: Array) -> None:
    """`np.add.at(x, key, value)`, in place where `x` is a traced base."""
    value = converted(detached(value) if isinstance(value, Tracer) else value, x.dtype)
    if x.origin is None and x.owner is not None and x.owner.active:
        mark_written(x)
        point(x, write_to(x, scatter_add, (value, *indices), {"key": key}))
    else:
        write(x, WHOLE, (), bind(scatter_add, (x, value, *indices), {"key": key}))


def _indices_of(steps: Sequence[ViewStep]) -> list[Array]:
    return [i for step in steps for i in step.indices]


def _require_recording(base: Tracer) -> None:
    trace = base.owner
    if trace is not None and trace.is_open and not trace.active:
        raise TracingError(
            "A traced array was written while its tape was paused, which would cut it off.",
            "write outside stop_recording(), or write to ad.stop_gradient(x).",
        )


def _write_through(base: Tracer, steps: Sequence[ViewStep], value: Any) -> None:
    if len(steps) == 1 and steps[0].op is index:
        point(base, write_to(base, update, (value, *steps[0].indices), steps[0].attrs))
        return
    parents: list[Any] = [base]
    for step in steps[:-1]:
        parents.append(take(step, parents[-1]))
    for step, parent in zip(reversed(steps), reversed(parents)):
        value = _undo(step, parent, value)
    if not (is_live(value) and value.shape == base.shape and _same_order(value, base)):
        value = bind(update, (base, value), {"key": WHOLE})
    point(base, value)


def _same_order(a: Tracer, b: Tracer) -> bool:
    """Which later reshapes are views depends on the layout, so a write must keep it."""
    if not hasattr(a.concrete(), "strides"):
        return False
    return is_batched(a) or a.concrete().strides == b.concrete().strides


def _undo(step: ViewStep, parent: Array, value: Array) -> Array:
    """The new value of `parent` after its view by `step` has become `value`."""
    if step.op is index:
        return bind(update, (parent, value, *step.indices), step.attrs)
    if step.op is real:
        return _with_parts(value, imag(parent), parent)
    if step.op is imag:
        return _with_parts(real(parent), value, parent)
    shape = take(step, parent).shape
    value = value if shape_of(value) == shape and shape else broadcast_to(value, shape=shape)
    value = converted(value, parent.dtype)
    if step.op is transpose:
        return transpose(value, axes=tuple(np.argsort(step.attrs["axes"]).tolist()))
    return reshape(value, shape=parent.shape)


def _with_parts(real_part: Array, imag_part: Array, like: Array) -> Array:
    return converted(real_part + 1j * imag_part, like.dtype)
