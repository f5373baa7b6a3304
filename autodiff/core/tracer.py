"""The traced array, and the one function through which every op on it passes."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import generic

from gradients import Op
from gradients.arrays import HOST_TYPES, Array, Shape, Traced, dtype_of, namespace

from .errors import ArgumentError, TracingError
from .trace import Trace

NO_ATTRS: dict[str, Any] = {}


class Tracer(Traced):
    """A handle on a value of one trace. The front end gives it ndarray's operators and methods.

    `held` is a plain array or a tracer of a lower level, and nothing changes it while anything
    else holds it: a write points the handle at a new value. `link` is the trace's own note.
    With no `owner`, the tracer is a buffer of constants, and `held` is an ordinary mutable array.
    """

    __slots__ = ("__weakref__", "history", "link", "origin", "owner", "held")

    def __init__(self, owner: Any, value: Array, link: Any = None) -> None:
        self.owner = owner
        self.held = value
        self.link = link
        self.origin: Any = None  # these two belong to `storage`
        self.history: Any = None

    @property
    def shape(self) -> Shape:
        shape = getattr(self.held, "shape", ())
        return shape[1:] if self.owner is not None and self.owner.batches else shape

    @property
    def dtype(self) -> np.dtype:
        return dtype_of(self.held)

    def concrete(self) -> Array:
        x = current(self)
        while isinstance(x, Tracer):
            x = x.held
        return x

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def current(x: Any) -> Any:
    """`x`, brought up to date if it is a view of an array that has been written since."""
    if isinstance(x, Tracer) and x.origin is not None:
        x.origin.refresh(x)
    return x


def live(x: Any) -> Any:
    """`x` without the outer layers that no longer trace. The result may share its memory."""
    if isinstance(x, Tracer) and x.origin is not None:
        x.origin.refresh(x)
    while isinstance(x, Tracer) and (x.owner is None or not x.owner.active):
        if x.owner is not None and x.owner.batches:
            raise TracingError(
                "This value belongs to a vmap call that has ended.",
                "return it from the mapped function.",
            )
        x = x.held
    return x


def is_live(x: Any) -> bool:
    return isinstance(x, Tracer) and isinstance(live(x), Tracer)


def layers(x: Any) -> Iterator[Tracer]:
    """The tracers that make up `x`, from the highest level down."""
    x = current(x)
    while isinstance(x, Tracer):
        if x.owner is not None:
            yield x
        x = x.held


def is_differentiated(x: Any) -> bool:
    return any(layer.owner.active and layer.owner.differentiates for layer in layers(x))


def differentiating(values: Sequence[Any]) -> set[Trace]:
    traces = {layer.owner for x in values for layer in layers(x)}
    return {trace for trace in traces if trace.active and trace.differentiates}


def is_batched(x: Any) -> bool:
    return any(layer.owner.batches for layer in layers(x))


def holds_numbers(x: Any) -> bool:
    """Whether `x` is a tracer, an array, a NumPy scalar or a pandas table.

    It asks the type, since a lazy value may answer to any name. A regex has flags, but no copy.
    """
    return isinstance(x, Tracer) or (hasattr(type(x), "flags") and hasattr(type(x), "copy"))


def detached(x: Any) -> Any:
    """The present value of `x`, out of reach of later writes to `x`. Free for a live tracer."""
    if isinstance(x, Tracer):
        x = live(x)
        if isinstance(x, Tracer):
            return type(x)(x.owner, x.held, x.link)
    return x.copy("K") if not isinstance(x, generic) and holds_numbers(x) else x


def released(x: Any, purpose: str) -> Array:
    """The plain numbers in `x`, if every trace that follows it lets them go."""
    for layer in layers(live(x)):
        if layer.owner.active:
            layer.owner.release(layer, purpose)
    return x.concrete() if isinstance(x, Tracer) else x


def for_any_example(condition: Any) -> bool:
    """Whether a scalar condition holds; under vmap, for at least one example."""
    while is_batched(condition):
        condition = live(condition).held
    return bool(np.any(condition) if getattr(condition, "shape", ()) else condition)


def peek(x: Any) -> Array | None:
    """The host numbers in `x`, if a shortcut may depend on them: not under vmap or jit."""
    if isinstance(x, Tracer):
        if not all(layer.owner.differentiates for layer in layers(x)):
            return None
        x = x.concrete()
    return x if isinstance(x, HOST_TYPES) else None


def bind(op: Op, args: Sequence[Any], attrs: dict[str, Any] = NO_ATTRS) -> Any:
    """Apply `op` under the highest trace among its arguments."""
    top: Trace | None = None
    for x in args:
        if isinstance(x, Tracer):
            if x.origin is not None:
                x.origin.refresh(x)
            trace = x.owner
            if trace is None or not trace.active:
                return bind(op, [live(arg) for arg in args], attrs)
            if top is None or trace.level > top.level:
                top = trace
    try:
        return op.impl(*args, **attrs) if top is None else top.process(op, args, attrs)
    except (TypeError, ValueError):
        _refuse_mixed_devices(op, args)
        raise


def _refuse_mixed_devices(op: Op, args: Sequence[Any]) -> None:
    arrays = [x for x in args[: op.arity] if getattr(x, "shape", ())]
    if len({namespace(x) for x in arrays}) > 1:
        raise ArgumentError(
            f"{op.name} got both host (NumPy) and device (CuPy) arrays.",
            "move them to one side, with cupy.asarray(a) or cupy.asnumpy(a).",
        ) from None


Traced.bind = staticmethod(bind)
Traced.is_differentiated = staticmethod(is_differentiated)
