"""Arrays that are one array on some paths through a compiled loop, and two on others.

After `x = a if test else b`, `x` is a handle of its own. A write to it or to one of them leaves the
other's entries unknown, so that one may not be used again.
"""

import functools
import math
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Spec

from ..codegen.loops.steps import Unsupported
from ..core.trace import Trace
from ..core.tracer import Tracer

# By the id of a base: a reference that removes the entry, and the twins, which may be plain.
TWINS: dict[int, tuple[weakref.ref[Tracer], list[weakref.ref[Any]]]] = {}
SHARED = "it writes to an array that only some of its paths share between two variables"


class _UnknownEntries(Trace):
    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        raise Unsupported(SHARED)

    def release(self, tracer: Any, purpose: str) -> None:
        raise Unsupported(SHARED)


_LOCK = np.empty(0)  # a twin that is plain, and so cannot become unknown
UNKNOWN = _UnknownEntries()
UNKNOWN.level, UNKNOWN.active = math.inf, True


def twins_of(x: Any) -> list[Any]:
    found = (twin() for twin in TWINS[id(x)][1]) if id(x) in TWINS else ()
    return [twin for twin in found if twin is not None]


def entangle(x: Tracer, others: Iterable[Any]) -> None:
    for other in others:
        for a, b in (x, other), (other, x):
            if a is not b and isinstance(a, Tracer):
                forget = functools.partial(TWINS.pop, id(a))
                TWINS.setdefault(id(a), (weakref.ref(a, forget), []))[1].append(weakref.ref(b))


def lock(x: Tracer) -> None:
    """For an array that stands in for a view of another, so that nothing may write to it."""
    entangle(x, [] if is_locked(x) else [_LOCK])


def is_locked(x: Tracer) -> bool:
    return any(twin is _LOCK for twin in twins_of(x if x.origin is None else x.origin.base))


def make_unknown(x: Any) -> None:
    """The caller must tell its views."""
    if not isinstance(x, Tracer):
        raise Unsupported(SHARED)
    x.owner, x.held, x.link = UNKNOWN, Spec(x.shape, x.dtype), None
