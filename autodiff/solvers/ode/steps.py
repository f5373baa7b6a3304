"""Values at the solver's own steps under `jit`, where their number changes from call to call.

Code that reads only the first or the last, as `sol.y[:, -1]` does, must not depend on that number.
"""

import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from gradients.arrays import Array

from ...core.tracer import Tracer
from ...transforms.callbacks.surroundings import differentiators

_SLOTS = ("owner", "held", "link", "origin", "history")
_set_class = vars(object)["__class__"].__set__
_pending: dict[int, tuple[Array, Callable[[], Array], Tracer | None]] = {}  # by id


class _Steps(Tracer):
    """A tracer with empty slots. Reading one fills them, and makes it an ordinary tracer."""

    __slots__ = ()

    def __new__(cls, *args: Any) -> Any:
        return Tracer(*args)

    def __getattr__(self, name: str) -> Any:
        if name not in _SLOTS:
            raise AttributeError(name)
        whole = _pending[id(self)][1]()
        _set_class(self, Tracer)
        for slot in _SLOTS:
            setattr(self, slot, getattr(whole, slot))
        return getattr(self, name)

    def __getitem__(self, key: Any) -> Array:
        ends, _, parent = _pending[id(self)]
        parts = key if type(key) is tuple else (key,)
        if parent is None or type(parent) is _Steps:
            is_basic = all(type(x) in (int, slice) or x is ... for x in parts)
            has_time = len(parts) == ends.ndim or (len(parts) == 2 and parts[0] is ...)
            if is_basic and has_time and type(parts[-1]) is int and parts[-1] in (0, -1):
                return ends[key]
            if is_basic and ends.ndim == 2 and (len(parts) == 1 or parts[1:] == (slice(None),)):
                return _deferred(ends[key], lambda: Tracer.__getitem__(self, key), self)
        return Tracer.__getitem__(self, key)

    def __iter__(self) -> Any:
        ends = _pending[id(self)][0]
        return map(self.__getitem__, range(len(ends))) if ends.ndim == 2 else Tracer.__iter__(self)


def _deferred(ends: Array, whole: Callable[[], Array], parent: Tracer | None) -> Tracer:
    steps = object.__new__(_Steps)
    _pending[id(steps)] = ends, whole, parent
    weakref.finalize(steps, _pending.pop, id(steps))
    return steps


def at_steps(ends: Array, whole: Callable[[], Array]) -> Tracer:
    """The array `whole()`, with the steps on its last axis, of which `ends` holds the outer two."""
    traces = differentiators()

    def with_derivatives() -> Array:
        with ExitStack() as stack:  # its first reader may have paused them
            for trace in traces:
                stack.enter_context(trace.switched(trace.is_open))
            return whole()

    return _deferred(ends, with_derivatives, None)
