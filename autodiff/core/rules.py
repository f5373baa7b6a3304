"""Running one record's gradient rule, built-in or a user's."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Array, Shape, Spec, filled, namespace, shape_of
from gradients.selection import keep

from .definitions import serves
from .entry import runs_users_rule
from .errors import RuleError, TracingError
from .fitting import fit_gradient
from .record import ForwardOperation
from .sealed import call_sealed, is_sealed
from .tracer import Tracer, detached, live
from .values import as_array


def builtin_gradients(
    op: Op, record: ForwardOperation, g: Array, parents: Sequence[Spec | None]
) -> Sequence[Array | None]:
    """One gradient per input, not yet fitted to it. Inputs without a parent get None."""
    saved, y, attrs = record.saved, record.result, record.attrs
    if op.joint_vjp is not None:
        return op.joint_vjp(saved, y, attrs, g, [parent is not None for parent in parents])
    found: list[Array | None] = [None] * len(parents)
    for i, (rule, parent) in enumerate(zip(op.vjps, parents)):
        if rule is not None and parent is not None:
            found[i] = rule(saved, y, attrs, g, parent)
            if op.kind == "elementwise" and (pick := op.reach[i]) is not None:
                found[i] = keep(pick(saved, y, attrs, g, parent), found[i])
    return found


def builtin_rule(op: Op, record: ForwardOperation, grad: Array) -> tuple[Array | None, ...]:
    """A built-in rule in the form that users write."""
    if record.ports is None and not hasattr(grad, "shape"):
        grad = np.asarray(grad)
    found = builtin_gradients(op, record, grad, record.parents)
    pairs = zip(found, record.parents)
    return tuple(None if g is None or p is None else fit_gradient(g, p) for g, p in pairs)


def private_record(record: ForwardOperation) -> ForwardOperation:
    """A record for a user's rule, which cannot harm the tape by writing to it."""
    other = ForwardOperation()
    for field in ("op", "parents", "ports", "code", "offset", "shape", "dtype", "hazard"):
        setattr(other, field, getattr(record, field))
    other.attrs = {"decimals": 0} if record.name == "Rint" else dict(record.attrs)  # as a Round
    other.saved = [detached(x) for x in record.saved]
    result = record.result
    other.result = tuple(map(detached, result)) if type(result) is tuple else detached(result)
    return other


def call_rule(rule: Callable[..., Any], record: ForwardOperation, g: Any) -> Any:
    """A backward or a forward rule."""
    if not is_sealed(rule, given := (g, record.saved, record.result)):
        return rule(private_record(record), g)
    blank = private_record(record)
    blank.parents = [x and Spec(x.shape, x.dtype) for x in record.parents]  # type: ignore[misc]
    blank.saved, blank.result = (), None

    def on_numbers(given: Any) -> tuple[Any, None]:
        other = private_record(blank)
        g, other.saved, other.result = given
        found = rule(other, g)
        if not isinstance(found, tuple | list):
            return found, None
        return tuple([x if x is None else as_array(x) for x in found]), None

    return call_sealed(f"{record.name}Rule", on_numbers, given)[0]


@runs_users_rule
def user_gradients(
    rule: Callable[..., Any], record: ForwardOperation, g: Array
) -> list[Array | None]:
    """Call a user's rule, and check what it returns."""
    if not serves(rule, record.name, is_built_in := record.op.kind != "opaque"):
        if is_built_in:  # the rule is that of a primitive with the same name
            return list(builtin_gradients(record.op, record, g, record.parents))
        raise RuleError(
            f"The rule for {record.name} was registered for another primitive of that name.",
            "give each primitive a name of its own, and register its rule after defining it.",
            record.line,
        )
    if record.ports is None:
        g = detached(g)
    else:
        beside = next(x for x in g if x is not None)
        g = tuple(
            detached(filled(0, port.shape, port.dtype, beside) if port and x is None else x)
            for x, port in zip(g, record.ports)
        )
    try:
        found = call_rule(rule, record, g)
    except TracingError as error:
        raise TracingError(
            f"The rule of {record.name} must take traced values here, for a higher derivative, "
            f"forward mode or vmap. {error.problem}",
            "write the rule, and what it closes over, in NumPy functions and primitives.",
            error.line,
        ) from error
    if found is None:
        raise RuleError(
            f"The rule for {record.name} returned nothing.",
            "return a tuple with one gradient per input, and None for an input that has none.",
            record.line,
        )
    if not isinstance(found, tuple | list):
        found = (found,)
    if len(found) != len(record.parents):
        raise RuleError(
            f"The rule for {record.name} returned {len(found)} gradient(s) for "
            f"{len(record.parents)} input(s).",
            "return a tuple with one gradient per input, and None for an input that has none.",
            record.line,
        )
    return [
        None if x is None or parent is None else _checked(record, i, x, parent, g)
        for i, (x, parent) in enumerate(zip(found, record.parents))
    ]


def _checked(record: ForwardOperation, i: int, x: Any, parent: Spec, g: Array) -> Array:
    x = live(x)
    if not isinstance(x, Tracer) and not hasattr(x, "flags"):
        x = namespace(g).asarray(x)
    if x.shape != parent.shape and not _is_broadcast(record, x.shape, parent.shape):
        raise RuleError(
            f"The rule for {record.name} returned shape {x.shape} for input {i}, "
            f"which has shape {parent.shape}.",
            "return each gradient in its input's shape.",
            record.line,
        )
    return detached(x)  # the rule may reuse its array


def _is_broadcast(record: ForwardOperation, wide: Shape, shape: Shape) -> bool:
    """Whether the op broadcast an input of `shape` to `wide` against its other inputs."""
    shapes = [shape_of(x) for x in record.saved]
    try:
        if record.name == "MatMul":
            return wide == np.broadcast_shapes(*(s[:-2] for s in shapes)) + shape[-2:]
        return wide == np.broadcast_shapes(*shapes) or (
            record.name == "BroadcastTo" and wide == record.shape
        )
    except ValueError:
        return False
