"""`custom_gradient`: a function that returns its own backward rule with its value.

The body runs once, without the highest level of differentiation. Lower levels follow it, so the
intermediates that the rule closes over have derivatives at the next order.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any, ParamSpec

from gradients import Op
from gradients.arrays import Array, is_inexact

from ..core import trees
from ..core.blueprints import Blueprint
from ..core.entry import runs_users_rule
from ..core.errors import RuleError, TracingError
from ..core.sealed import call_sealed, can_seal, is_sealed, kept
from ..core.trace import Trace, state
from ..core.tracer import Tracer, bind, detached, differentiating, is_differentiated, live
from ..core.values import as_array
from .arguments import snapshot
from .wrapping import Transformed

P = ParamSpec("P")
FlatRule = Callable[[Sequence[Array]], Sequence[Array | None]]


def _without(x: Any, trace: Trace | None) -> Any:
    """`x` with the layer of `trace` taken out."""
    x = live(x)
    if not isinstance(x, Tracer) or trace is None or x.owner.level < trace.level:
        return x
    return x.held if x.owner is trace else Tracer(x.owner, _without(x.held, trace), x.link)


class _Provenance(Trace):
    """Marks the values whose derivatives come from the body's arguments and from nothing else."""

    def is_clean(self, x: Any) -> bool:
        x = live(x)
        return x.link if isinstance(x, Tracer) and x.owner is self else not is_differentiated(x)

    def mark(self, x: Any, is_clean: bool = True) -> Any:
        return Tracer(self, x, is_clean) if is_differentiated(x) else x

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        is_clean = all(map(self.is_clean, args))
        values = [_without(x, self) for x in args]
        y = op.impl(*values, **attrs) if op.transparent else bind(op, values, attrs)
        if type(y) is tuple:
            return tuple(self.mark(x, is_clean) for x in y)
        return self.mark(y, is_clean)


def _attach(name: str, outputs: list[Array], inputs: Sequence[Any], rule: FlatRule) -> list[Array]:
    """`outputs`, with `rule` as their derivative at every level, from the highest down."""
    if not differentiating(inputs):
        return outputs
    tracers = [x for x in (*inputs, *outputs) if isinstance(x, Tracer)]
    top = max((x.owner for x in tracers), key=lambda trace: trace.level)
    if top.batches:
        return _attach_batched(top, name, outputs, inputs, rule)

    below, holder = [_without(y, top) for y in outputs], weakref.ref(top)  # it will hold the rule

    def paused_rule(g: Sequence[Array]) -> Sequence[Array | None]:
        trace = holder()
        with trace.switched(False) if trace else nullcontext():
            return [detached(d) for d in rule(g)]

    def impl(*values: Any) -> Any:
        found = _attach(name, below, [live(x) for x in values], paused_rule)
        return found[0] if len(found) == 1 else tuple(found)

    def vjp(_: Any, g: Any) -> Any:
        return tuple(paused_rule(g if type(g) is tuple else [g]))

    y = top.process(Op(name, impl, "opaque", joint_vjp=vjp, transparent=True), inputs, {})
    return list(y) if type(y) is tuple else [y]


def _attach_batched(
    trace: Any, name: str, outputs: list[Array], inputs: Sequence[Any], rule: FlatRule
) -> list[Array]:
    def batched_rule(g: Sequence[Array]) -> Sequence[Array | None]:
        # The rule closes over this trace's values, but `g` may belong to a later trace.
        with trace.reopened():
            found = rule([None if x is None else Tracer(trace, live(x)) for x in g])
            return [None if d is None else trace.unwrap(d) for d in found]

    values = [trace.unwrap(x) if hasattr(x, "shape") else x for x in inputs]
    found = _attach(name, [trace.unwrap(y) for y in outputs], values, batched_rule)
    return [Tracer(trace, y) for y in found]


def _value_and_rule(body: Callable[..., Any], name: str, given: Any) -> tuple[Any, Any]:
    result = body(*given[0], **given[1])
    if not (isinstance(result, tuple) and len(result) == 2 and callable(result[1])):
        raise RuleError(f"{name} did not return its rule.", "return (value, rule).")
    return result


def _sealed(body: Callable[..., Any], name: str, given: Any) -> tuple[Any, Any]:
    """The body as one op and its rule as another, which finds what the first has closed over."""
    value, ticket = call_sealed(name, functools.partial(_value_and_rule, body, name), given)
    latest = kept(ticket)

    def rule(g: Any) -> Any:
        if state.intercept is None or not can_seal(g):
            return latest(g)
        return call_sealed(f"{name}Rule", _kept_rule, (ticket, g))[0]

    return value, rule


def _kept_rule(given: Any) -> tuple[Any, None]:
    return kept(given[0])(given[1]), None


@runs_users_rule
def call_with_rule(body: Callable[..., Any], name: str, args: Any, kwargs: Any) -> Any:
    """Run `body(*args, **kwargs)`, which returns `(output, rule)`, as one op called `name`."""
    is_method = _is_method(body)
    parts = [_parts(x, is_self=is_method and i == 0) for i, x in enumerate(args)]
    inputs = [detached(x) for leaves, _ in parts for x in leaves]
    highest = max(differentiating(inputs), key=lambda trace: trace.level, default=None)
    if highest is not None:
        kwargs = {key: snapshot(value, detached) for key, value in kwargs.items()}
    provenance = _Provenance()
    with provenance.reopened():
        snapshots = (provenance.mark(detached(_without(x, highest))) for x in inputs)
        built = [s.unflatten([next(snapshots) for _ in leaves]) for leaves, s in parts]
        call = _sealed if is_sealed(body, (built, kwargs)) else _value_and_rule
        result = call(body, name, (built, kwargs))
        given, output_structure = trees.opened(result[0])
        if not all(map(provenance.is_clean, given)):
            raise TracingError(
                f"{name} uses a traced value that is not among its positional arguments, so its "
                "rule cannot give that value a gradient.",
                "pass the value as a positional argument, or use ad.stop_gradient on it.",
            )
    if highest is None:
        return result[0]
    outputs = [detached(as_array(y)) for y in given]
    takes_gradient = [hasattr(x, "dtype") and is_inexact(x) for x in inputs]
    given_rule, structures = result[1], [structure for _, structure in parts]

    def rule(g: Sequence[Array]) -> list[Array | None]:
        found = given_rule(trees.derivative(output_structure, g))
        flat = _flat_gradients(name, found, structures, is_method)
        return [d if takes else None for d, takes in zip(flat, takes_gradient)]

    return output_structure.unflatten(_attach(name, outputs, inputs, rule))


def _parts(x: Any, is_self: bool) -> tuple[list[Any], trees.Structure]:
    """An object stays itself unless it has a derivative. A method's rule gives none for `self`."""
    if not is_self:
        leaves, structure = trees.opened(x)
        if not isinstance(structure, Blueprint) or any(map(is_differentiated, leaves)):
            return leaves, structure
    return trees.flatten(x)


def _is_method(body: Callable[..., Any]) -> bool:
    return hasattr(body, "__code__") and body.__code__.co_varnames[:1] in (("self",), ("cls",))


def _flat_gradients(
    name: str, found: Any, arguments: list[trees.Structure], is_method: bool
) -> list[Array | None]:
    flat: list[Any] = []
    if is_method and not (isinstance(found, tuple) and len(found) == len(arguments)):
        if not arguments[0].is_leaf():  # a dataclass, whose fields may be traced
            raise RuleError(f"The rule of {name} has no gradient for self.", "return one, or None.")
        flat, arguments = [None], arguments[1:]
    if len(arguments) == 1 and not _wraps_one(found, arguments[0]):
        found = (found,)
    if not isinstance(found, tuple | list) or len(found) != len(arguments):
        raise RuleError(
            f"The rule of {name} must return {len(arguments)} gradient(s).",
            "return a tuple with one gradient per positional argument, or None for one.",
        )
    for argument, d in zip(arguments, found):
        role = f"a gradient from {name}"
        flat += [None] * argument.num_leaves if d is None else trees.flatten_like(argument, d, role)
    return flat


def _wraps_one(found: Any, argument: trees.Structure) -> bool:
    """Whether `found` is `(gradient,)` and not the gradient of a sole argument itself."""
    if not isinstance(found, tuple):
        return False
    if isinstance(argument, Blueprint):
        return len(found) == 1 and type(found[0]) is type(argument.tree)
    return argument.is_leaf() or (len(found) == 1 and trees.flatten(found[0])[1] == argument)


def custom_gradient(fun: Callable[P, tuple[Any, Callable[..., Any]]]) -> Callable[P, Any]:
    """Decorator for a function that returns `(value, rule)`.

    `rule(grad)` returns one gradient per positional argument, nested as that argument is.
    """
    return Transformed(call_with_rule, fun, getattr(fun, "__name__", "Custom"))
