"""A loop, with all that it holds, as one op on the traced values that it can reach."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gradients import OPS, Op
from gradients.arithmetic import imag, real
from gradients.arrays import Spec
from gradients.scalars import complex_from
from gradients.shapes import reshape, transpose
from gradients.steps import stop_gradient

from ...codegen.loops.lowering import lower
from ...codegen.loops.steps import Unsupported
from ...core.ties import TieTrace
from ...core.trace import state
from ...core.tracer import Tracer, bind, detached, is_differentiated, is_live, layers, live
from ...graph.control import BRANCH, ENDLESS, LOOP, arms
from ...graph.nodes import CONSTANT, INPUT, PICK, Graph, Node, subgraphs
from ...storage import is_scalar, layout
from ...storage.loans import require_returned
from ...storage.twins import UNKNOWN
from ...storage.views import invalidate, point, renew_history
from ..recorder import NUMBERS, NumberTracer, Recorder
from .body import BodyTrace
from .complexes import COMPLEX, in_parts
from .operation import Nest
from .snapshots import Snapshot
from .tangents import varied
from .ties import with_flagged_ties
from .tightening import tightened

FEWEST_TURNS = 32  # a shorter loop is unrolled
MANY_TURNS = 256  # and so is one up to this long, if it works on large arrays
_FEW_OPERATIONS = 5_000  # which are quick to record one by one, and then run as vectors
_LARGE = 2**14  # entries or products, at which kernels on several threads are faster


class Constant(Unsupported):
    """A loop can reach no traced value, so running it once gives what every call needs."""


def capture(
    recorder: Recorder,
    run: Callable[[BodyTrace], None],
    before: Snapshot,
    rooms: dict[int, tuple[int, int]],
    is_long: bool,
) -> None:
    """Does what `run` does, or raises and leaves everything as it was `before`."""
    _require_built_in_rules()
    if not any(map(is_live, before.bases)):
        raise Constant
    lifted: dict[int, Node] = {}
    operands: dict[Node, Any] = {}
    try:
        trace = BodyTrace(any(trace.differentiates for trace in state.open), rooms)
        with trace, trace.under(before):
            for x in before.bases:
                if x.owner is not UNKNOWN:
                    value, inner = detached(x), _lifted(trace, x)
                    point(x, inner)
                    lifted[id(x)], operands[inner.link] = inner.link, value
            for x in before.views:
                x.origin.seen = False
            run(trace)
            after = before.later()
        results = [x for x in after.bases if x.owner is trace and x.link is not lifted.get(id(x))]
        graph = _closed(trace, results)
        _require_gain(graph, is_long)
        args, ends = [part for x in graph.inputs for part in _parts(operands[x])], graph.outputs
        if any(x.dtype == COMPLEX for x in _all_nodes(graph)):
            graph = in_parts(graph)
        differentiated = [is_differentiated(x) for x in args]
        routine, widths = tightened(lower(graph, recorder.heeds_warnings()))
        routine = with_flagged_ties(routine, differentiated)
        inputs = [
            Spec((n, math.prod(x.shape) // n), x.dtype) if n else x
            for x, n in zip(_specs(graph.inputs), widths)
        ]
        nest = Nest(lambda _: routine, inputs, _specs(graph.outputs))
        for x in results:
            require_returned(x)
    except BaseException:
        before.restore()
        raise
    unknown = [x for x in before.bases if x.owner is UNKNOWN]
    for x in before.bases:
        before.restore_tracer(x)
    args = [
        transpose(reshape(x, shape=spec.shape[::-1]), axes=(1, 0)) if n else x
        for x, spec, n in zip(args, inputs, widths)
    ]
    moving = varied(routine, differentiated)
    values = (
        y if buffer in moving or not is_differentiated(y) else bind(stop_gradient, (y,))
        for buffer, y in zip(routine.outputs, bind(nest.op, args))
    )
    for x, node in zip(results, ends):
        if id(x) in lifted:
            renew_history(x)
        y = complex_from(next(values), next(values)) if node.dtype == COMPLEX else next(values)
        if type(x) is NumberTracer:
            y = as_number(recorder, y, node.form)
            object.__dict__["__class__"].__set__(x, type(y))
        point(x, y)
    for x in unknown:
        invalidate(x)
    for x in after.views:
        x.origin.seen = False


def _parts(x: Tracer) -> list[Tracer]:
    return [real(x), imag(x)] if x.dtype == COMPLEX else [x]


def _require_built_in_rules() -> None:
    for registry in (trace.registry for trace in state.open if hasattr(trace, "registry")):
        if any(name in OPS for name in (*registry.user_rules, *registry.forward_rules)):
            raise Unsupported("a built-in gradient rule has been overridden")


def _lifted(trace: BodyTrace, x: Tracer) -> Tracer[Node]:
    if any(type(layer.owner) is TieTrace for layer in layers(x)):
        raise Unsupported("it can reach the result of a test for equality")
    if any(layer.owner.is_open and not layer.owner.active for layer in layers(x)):
        raise Unsupported("a tape is paused")
    if not is_live(x):
        return trace.constant(live(x))
    example = layout(x)
    return trace.input(example[()] if is_scalar(x) and type(example) is np.ndarray else example)


def _closed(trace: BodyTrace, results: list[Tracer]) -> Graph:
    """The graph, without the inputs and the constants that nothing reads."""
    graph = trace.root.graph
    graph.outputs = [trace.root.local(x.link) for x in results]
    used = {x for node in graph.nodes for x in node.args}.union(graph.outputs)
    graph.nodes = [x for x in graph.nodes if x in used or x.op not in (INPUT, CONSTANT)]
    graph.inputs = [x for x in graph.inputs if x in used]
    return graph


def _specs(nodes: list[Node]) -> list[Spec]:
    return [Spec(x.shape, x.dtype) for x in nodes]


def _require_gain(graph: Graph, is_long: bool) -> None:
    """An unrolled loop is recorded anew for other branches, so one with a branch always gains."""
    nodes = list(_all_nodes(graph))
    if not graph.inputs:
        raise Constant("it computes constants")
    if any(x.op is BRANCH for x in nodes):
        return
    if (turns := _turns(graph, {})) < FEWEST_TURNS and not is_long:
        raise Unsupported("it is short")
    work = [x for x in nodes if x.args and x.op not in (LOOP, PICK)]
    if turns * len(work) <= _FEW_OPERATIONS and all(x.shape and x.dtype.kind == "f" for x in work):
        raise Unsupported("it makes few operations on whole arrays")
    if not is_long and turns <= MANY_TURNS and any(_work(x) > _LARGE for x in nodes):
        raise Unsupported("it makes few turns on large arrays")


def _work(node: Node) -> int:
    if node.op.name == "MatMul":
        return math.prod(node.shape) * node.args[0].shape[-1]
    return math.prod(node.shape) if node.op.kind == "elementwise" else 0


def _all_nodes(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        yield node
        for inner in subgraphs(node).values():
            yield from _all_nodes(inner)


def _turns(graph: Graph, outer: dict[Node, Node]) -> float:
    """Of its innermost loops together. `outer` has the source of each input."""
    total: float = 0
    for node in graph.nodes:
        args = [outer.get(x, x) for x in node.args]
        if node.op is LOOP:
            body = node.attrs["body"]
            count = int(args[0].attrs["value"]) if args[0].op is CONSTANT else ENDLESS
            captured = dict(zip(body.inputs[len(body.outputs) :], args[len(body.outputs) :]))
            total += math.inf if count == ENDLESS else count * max(_turns(body, captured), 1)
        elif node.op is BRANCH:
            for arm, own in arms(node):
                total += _turns(arm, {a: outer.get(b, b) for a, b in zip(arm.inputs, own)})
    return total


def as_number(recorder: Recorder, y: Tracer, form: type) -> Tracer:
    """A Python number, where only the recorder follows it."""
    if y.owner is not recorder or form not in NUMBERS:
        return y
    node = recorder.graph.add(form(y.held), Op("PythonNumber", form, "constant"), (y.link,), {})
    return NumberTracer(recorder, form(y.held), node)
