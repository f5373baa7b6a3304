"""`sparse_jacobian` and `sparse_hessian`.

Each call runs the function once, and reads both the pattern and the values from that tape. So the
pattern always fits the path that was taken.
"""

import contextlib
import importlib
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec

import numpy as np

from gradients import Op
from gradients.arrays import Array, is_complex, namespace

from ...core import trees
from ...core.errors import ArgumentError, NoGradientError, TracingError
from ...core.record import Slot
from ...core.tape import ReverseTrace
from ...core.trace import Trace
from ...core.tracer import Tracer, bind, detached, for_any_example, holds_numbers, live
from ...core.values import as_array
from ..arguments import (
    Argnums,
    Chosen,
    checked_argnums,
    snapshot,
    split_aux,
    untraced,
)
from ..batching import BatchTrace
from ..jacobians import Pullback
from ..reverse import grad
from ..wrapping import Transformed
from .colouring import Colouring, Sweep, plan
from .dependence import Dependence, Nodes
from .rules import nodes_of

P = ParamSpec("P")

_BATCH_ENTRIES = 1 << 21  # a batched pass takes as many colours as keep each gradient this small
_KEPT_PLANS = 4
_plans: dict[bytes, Colouring] = {}  # by the digest of their graphs, with the latest last


class _Varying(Trace):
    """Marks what comes from the arguments, whose zeros the pattern must not rely on."""

    def mark(self, x: Any) -> Any:
        return Tracer(self, x) if holds_numbers(x) else x

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        values = [x.held if isinstance(x, Tracer) and x.owner is self else x for x in args]
        y = op.impl(*values, **attrs) if op.transparent else bind(op, values, attrs)
        return tuple(map(self.mark, y)) if type(y) is tuple else self.mark(y)


class SparseOptions(NamedTuple):
    argnums: Argnums
    has_aux: bool


def _recorded(
    f: Callable[..., Any], options: SparseOptions, args: Any, kwargs: Any
) -> tuple[Pullback, Any]:
    chosen, tape = Chosen(args, options.argnums), ReverseTrace()
    tape.recomputes = False  # the pattern needs every record
    with _Varying() as varying, tape:
        mark = lambda x: (
            varying.mark(x.copy()) if type(x) is np.ndarray and x.dtype.kind == "f" else x
        )
        chosen.args = [x if i in chosen.places else snapshot(x, mark) for i, x in enumerate(args)]
        sources = [tape.follow(varying.mark(x)) for x in chosen.arrays]
        result = chosen.call(f, list(map(detached, sources)), snapshot(kwargs, mark))
        result, aux = split_aux(result, options.has_aux)
        outputs = [detached(as_array(y)) for y in trees.opened(result)[0]]
        targets = [y if (layer := tape.own_layer(y)) is None else layer for y in outputs]
    if any(is_complex(x) or namespace(x) is not np for x in (*sources, *targets)):
        raise ArgumentError(
            "A sparse derivative takes and returns real NumPy arrays.",
            "pass and return real and imaginary parts as arrays of their own, on the host.",
        )
    return Pullback(tape, targets, sources), untraced(aux)


def _dependence(pullback: Pullback) -> tuple[Dependence, Nodes]:
    """The graph, and the nodes of all the outputs."""
    tape, targets, sources = pullback
    graph, edges = Dependence(sum(x.size for x in sources)), _edges(sources)
    nodes: dict[Slot | None, Any] = {
        x.link: np.arange(start + 1, start + 1 + x.size).reshape(x.shape)
        for x, start in zip(sources, edges)
    }
    slots = [y.link if isinstance(y, Tracer) and y.owner is tape else None for y in targets]
    needed, schedule = set(slots), []
    for record in reversed(tape.operations):
        if not needed.isdisjoint(filter(None, record.slots)):
            schedule.append((record, set(record.parents) - needed))
            needed.update(record.parents)
    for record, last_read in reversed(schedule):
        given = [None if parent is None else nodes[parent] for parent in record.parents]
        nodes.update(zip(record.slots, nodes_of(graph, record, given, tape.registry.user_rules)))
        for slot in last_read:
            nodes.pop(slot, None)
    found = [
        np.zeros(y.size, np.intp) if x is None else np.ravel(nodes[x])
        for x, y in zip(slots, targets)
    ]
    return graph, np.concatenate([np.zeros(0, np.intp), *found])


def _plan_for(pullback: Pullback) -> Colouring:
    graph, outputs = _dependence(pullback)
    digest = graph.digest(outputs)
    known = _plans.pop(digest, None)
    found = _plans[digest] = known or plan(graph.pattern(outputs))
    for old in list(_plans)[:-_KEPT_PLANS]:
        _plans.pop(old, None)
    return found


def _edges(arrays: Sequence[Array]) -> list[int]:
    return list(itertools.accumulate((x.size for x in arrays), initial=0))


def _images(pullback: Pullback, seeds: np.ndarray, masked: bool) -> Array:
    """One flat row for each row of `seeds`."""
    targets, count = pullback.targets, len(seeds)
    parts = zip(targets, np.split(seeds, _edges(targets)[1:-1], axis=1))
    weights = [
        part.reshape(count, *y.shape).astype(np.result_type(y.dtype, 1.0)) for y, part in parts
    ]
    if count == 1:
        found = [as_array(x) for x in pullback.apply([weight[0] for weight in weights], masked)]
    else:
        with BatchTrace(count) as trace:
            found = list(
                map(trace.unwrap, pullback.apply([Tracer(trace, x) for x in weights], masked))
            )
    rows = [live(x).reshape(count, like.size) for x, like in zip(found, pullback.sources)]
    return rows[0] if len(rows) == 1 else np.concatenate(rows, axis=1)


def _swept(pullback: Pullback, sweep: Sweep, at_once: int) -> list[tuple[np.ndarray, Array]]:
    """The numbers and the values of the entries, for each batch of passes."""
    found = []
    for start in range(0, sweep.size, at_once):
        stop = min(start + at_once, sweep.size)
        seeds = sweep.colours == np.arange(start, stop)[:, None]
        own = (start <= sweep.passes) & (sweep.passes < stop)
        places = (sweep.passes[own] - start) * _edges(pullback.sources)[-1] + sweep.places[own]
        values = _images(pullback, seeds, masked=False).reshape(-1)[places]
        # A pass discards the other colours. Masks say so, and matter only beside a NaN.
        if for_any_example(np.isnan(values).any()):
            values = _images(pullback, seeds, masked=True).reshape(-1)[places]
        found.append((sweep.entries[own], values))
    return found


def _values(pullback: Pullback, chosen: Colouring) -> Array:
    records, transposed = pullback.tape.operations, None
    if chosen.forward.size:
        with contextlib.suppress(TracingError, NoGradientError):  # from a user's rule
            transposed = pullback.transposed()
        chosen = chosen if transposed else plan(chosen.pattern, has_forward=False)
    shapes = [slot.shape for record in records for slot in record.slots if slot]
    largest = max(map(math.prod, shapes + [x.shape for x in pullback.sources]), default=1)
    at_once = max(_BATCH_ENTRIES // max(largest, 1), 1)
    found = _swept(transposed, chosen.forward, at_once) if transposed else []
    try:
        found += _swept(pullback, chosen.backward, at_once)
    except TracingError:  # a user's rule needs plain numbers
        found += _swept(pullback, chosen.backward, 1)
    if len(found) < 2:
        return found[0][1] if found else np.zeros(0)
    entries, values = map(np.concatenate, zip(*found))
    return values[np.argsort(entries, kind="stable")]


def _sparse_jacobian(f: Callable[..., Any], options: SparseOptions, args: Any, kwargs: Any) -> Any:
    pullback, aux = _recorded(f, options, args, kwargs)
    chosen = _plan_for(pullback)
    values, (indices, indptr, shape) = _values(pullback, chosen), chosen.pattern
    pullback.tape.spend()
    dtype = np.result_type(np.float32, *(x.dtype for x in pullback.sources))
    kind = np.int32 if max(*shape, len(indices)) < 2**31 else np.int64
    parts = live(values).astype(dtype, copy=False), indices.astype(kind), indptr.astype(kind)
    matrix = _scipy_sparse().csr_array(parts, shape)
    return (matrix, aux) if options.has_aux else matrix


def _scipy_sparse() -> Any:
    return importlib.import_module("scipy.sparse")


def sparse_jacobian(
    fun: Callable[P, Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[P, Any]:
    """The Jacobian as a SciPy CSR array: a row per entry of the result, a column per input entry.

    Its pattern comes from the program, and holds for all arguments that take the same path.
    """
    _scipy_sparse()  # now, since jit cannot record a call that imports a module
    return Transformed(_sparse_jacobian, fun, SparseOptions(checked_argnums(argnums), has_aux))


def sparse_hessian(
    fun: Callable[P, Any], argnums: Argnums = 0, has_aux: bool = False
) -> Callable[P, Any]:
    """The sparse Jacobian of the gradient of a scalar function."""
    return sparse_jacobian(grad(fun, argnums, has_aux), argnums, has_aux)
