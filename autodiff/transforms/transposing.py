"""Forward mode for an op that has only a backward rule: the rule is linear, so transpose it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gradients import Op
from gradients.arrays import Array, filled, is_complex, is_inexact, shape_of, zeros_for

from ..core.definitions import serves
from ..core.entry import runs_users_rule
from ..core.errors import NoGradientError, RuleError, TracingError
from ..core.fitting import fit_gradient
from ..core.record import ForwardOperation, Slot
from ..core.registry import GradientFunction, GradientRegistry, missing_rule
from ..core.rules import builtin_gradients, call_rule, user_gradients
from ..core.tape import ReverseTrace
from ..core.tracer import detached, for_any_example, live
from ..core.values import as_array
from ..cpython.callsite import user_frame

_SMALL = 2.0**-10  # a user's rule is transposed near zero, where one that clips is linear


def tangent_from_rule(
    registry: GradientRegistry,
    op: Op,
    values: list[Array],
    attrs: dict[str, Any],
    y: Any,
    tangents: Sequence[Array | None],
) -> Any:
    """The tangent of `y`, from a user's forward rule or else from a backward rule."""
    record = _record(op, values, attrs, y, tangents)
    forward = None if op.transparent else registry.forward_rules.get(op.name)
    if forward is not None and serves(forward, op.name, op.kind != "opaque"):
        return _from_forward_rule(forward, record, tangents)
    rule = op.joint_vjp if op.transparent else registry.user_rules.get(op.name)
    if rule is None and op.kind == "opaque":
        raise missing_rule(op.name)
    if rule is None:
        pull = lambda g: builtin_gradients(op, record, g, record.parents)
        return _transposed(record, tangents, pull, is_users=False)
    try:
        return _transposed(
            record, tangents, lambda g: user_gradients(rule, record, g), is_users=True
        )
    except (TracingError, NoGradientError) as error:
        raise _not_transposable(record) from error


def _record(
    op: Op, values: list[Array], attrs: dict[str, Any], y: Any, tangents: Sequence[Array | None]
) -> ForwardOperation:
    record, frame = ForwardOperation(), user_frame()
    record.op, record.attrs, record.saved, record.result = op, attrs, values, y
    record.code, record.offset, record.hazard = frame.f_code, frame.f_lasti, False
    record.parents = [None if t is None else Slot(x) for x, t in zip(values, tangents)]
    if type(y) is tuple:
        record.ports = tuple(Slot(x) if is_inexact(x) else None for x in y)
        record.shape, record.dtype = (), np.dtype(object)
    else:
        record.shape, record.dtype, record.ports = y.shape, y.dtype, None
    return record


def _not_transposable(record: ForwardOperation) -> NoGradientError:
    return NoGradientError(
        f"Forward mode cannot use the gradient rule of {record.name}, which is not traceable "
        "NumPy code, linear in its gradient.",
        f"add a forward rule with @ad.register_jvp({record.name!r}) on a primitive, or use "
        "reverse mode.",
        record.line,
    )


def _conjugate(x: Array) -> Array:
    return np.conj(x) if is_complex(x) else x


def _scales_linearly(pull: Callable[[float], Sequence[Array | None]], size: float) -> bool:
    """Whether `pull(-2 * size)` is -2 times `pull(size)`. Rounding does not disturb that."""
    for once, twice in zip(pull(size), pull(-2 * size)):
        if once is None or twice is None:
            if once is not twice:
                return False
        elif once.size:
            error, floor = np.abs(twice + 2 * once), np.finfo(np.result_type(once.dtype, 1.0)).tiny
            if for_any_example(np.any(error > 1e-2 * np.max(np.abs(once)) + floor)):
                return False
    return True


def _transposed(
    record: ForwardOperation,
    tangents: Sequence[Array | None],
    pull: Callable[[Any], Any],
    is_users: bool,
) -> Any:
    def gradients(size: float, make: Callable[[Array], Array] = live) -> tuple[list[Any], Any]:
        g = [
            make(filled(size, y.shape, y.dtype, y)) if is_inexact(y) else None
            for y in record.outputs
        ]
        return g, pull(g[0] if record.ports is None else tuple(g))

    if is_users and not _scales_linearly(lambda size: gradients(size)[1], _SMALL):
        raise _not_transposable(record)
    seeds = []
    with ReverseTrace() as tape:
        probes, found = gradients(_SMALL if is_users else 0, tape.follow)
        sources = [probe.link for probe in probes if probe is not None]
        for d, t, parent in zip(found, tangents, record.parents):
            if d is not None and parent is not None:
                layer = tape.own_layer(fit_gradient(d, parent))
                if layer is not None:
                    seeds.append((layer, _conjugate(t), None))
                elif for_any_example(np.any(d != 0)):  # it has hidden its gradient from the tape
                    raise _not_transposable(record)
    boxes = iter(tape.pull_back(seeds, sources, free=True))
    pushed = [None if probe is None else next(boxes).held for probe in probes]
    pushed = [None if t is None else _conjugate(t) for t in pushed]
    return pushed[0] if record.ports is None else tuple(pushed)


@runs_users_rule
def _from_forward_rule(
    rule: GradientFunction, record: ForwardOperation, tangents: Sequence[Array | None]
) -> Any:
    given = [detached(zeros_for(x) if t is None else t) for x, t in zip(record.saved, tangents)]
    found = call_rule(rule, record, tuple(given))
    pushed = found if isinstance(found, tuple) else (found,)
    shapes = [y.shape for y in record.outputs]
    if len(pushed) != len(shapes) or any(
        t is not None and shape_of(t) != shape for t, shape in zip(pushed, shapes)
    ):
        raise RuleError(
            f"The forward rule of {record.name} returned shapes {list(map(shape_of, pushed))} "
            f"for outputs of shapes {shapes}.",
            "return one tangent per output, in that output's shape.",
            record.line,
        )
    pushed = tuple(None if t is None else detached(as_array(t)) for t in pushed)
    return pushed[0] if record.ports is None else pushed
