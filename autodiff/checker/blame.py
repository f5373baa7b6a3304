"""Finding the operation that makes a derivative wrong.

The function is recorded again a few steps along the direction that failed. A right backward rule
satisfies `w . d(output) = rule(w) . d(inputs)` there. No op has to run by itself for this, so it
serves custom gradients too.
"""

import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gradients import Op
from gradients.arrays import Array, is_inexact

from ..core.record import ForwardOperation
from ..core.registry import GradientRegistry
from ..core.tape import Tape
from ..core.tracer import Tracer, bind, detached
from ..transforms.forward import jvp
from .claims import signed_noise
from .comparing import SAFETY
from .differences import slopes_along, steps
from .probing import Probe
from .report import Mismatch, Suspect
from .vectors import Layout, plain, real_entries, roundoff

_MOST_ENTRIES = 30_000_000  # past this many kept, only users' rules are tested
_MOST_SUSPECTS = 3

Visit = Callable[[ForwardOperation, list[Any], list[Array]], None]


class _VisitingTape(Tape):
    """Shows `visit` each record, with its plain inputs and its floating-point outputs."""

    def __init__(self, registry: GradientRegistry | None, visit: Visit) -> None:
        super().__init__(persistent=True, registry=registry)
        self.visit = visit

    def process(self, op: Op, args: Sequence[Any], attrs: dict[str, Any]) -> Any:
        # Holding the inputs keeps a write from changing them in place.
        inputs = [x.concrete() if isinstance(x, Tracer) else x for x in args]
        count = len(self.operations)
        segments, self.segments = self.segments, None  # look inside `checkpoint` too
        try:
            y = super().process(op, args, attrs)
        finally:
            self.segments = segments
        if len(self.operations) > count and (record := self.operations[-1]).op is op:
            outputs = zip(y if type(y) is tuple else (y,), record.slots)
            self.visit(record, inputs, [plain(x) for x, slot in outputs if slot is not None])
        return y


def _record(
    probe: Probe, point: np.ndarray, registry: GradientRegistry | None, visit: Visit
) -> Tape:
    with _VisitingTape(registry, visit) as tape:
        probe.problem.function(*map(tape.follow, probe.problem.inputs.arrays(point, probe.widened)))
    return tape


def _joined(arrays: Sequence[Array]) -> np.ndarray:
    return np.concatenate([np.empty(0), *(real_entries(plain(x)) for x in arrays)])


def _is_float(x: Any) -> bool:
    return isinstance(x, float | complex) or (hasattr(x, "dtype") and is_inexact(x))


class _Values(NamedTuple):
    outputs: np.ndarray
    traced: np.ndarray  # the inputs that carry a derivative
    constants: np.ndarray  # the other floating-point inputs

    @classmethod
    def of(cls, record: ForwardOperation, inputs: list[Any], outputs: list[Array]) -> "_Values":
        pairs = list(zip(inputs, record.parents))
        traced = {parent: x for x, parent in pairs if parent is not None}
        constants = [x for x, parent in pairs if parent is None and _is_float(x)]
        return cls(_joined(outputs), _joined(list(traced.values())), _joined(constants))


class _Trial:
    """One record's backward rule, applied to random weights."""

    def __init__(self, record: ForwardOperation, inputs: list[Any], outputs: list[Array]) -> None:
        self.record, self.base = record, _Values.of(record, inputs, outputs)
        self.inputs = [detached(x) for x in inputs]
        self.outputs = Layout(outputs, ())
        self.eps = roundoff([*outputs, *(x for x in inputs if hasattr(x, "dtype"))])

    def apply_rule(self, tape: Tape, rng: np.random.Generator) -> None:
        record, is_finite = self.record, np.isfinite(self.base.outputs)
        weights = self.outputs.arrays(2 * signed_noise(rng, self.outputs.size) * is_finite)
        sources = {p: x for x, p in zip(self.inputs, record.parents) if p is not None}
        each = zip(self.outputs.templates, filter(None, record.slots), weights)
        tape.operations = [record]
        seeds = [(Tracer(tape, y, slot), g, None) for y, slot, g in each]
        found = zip(tape.pull_back(seeds, list(sources), free=False), sources.values())
        gradients = [np.zeros_like(x) if box.value is None else box.value for box, x in found]
        noise = signed_noise(rng, self.base.constants.size)
        self.weights = _Values(self.outputs.vector(weights), _joined(gradients), noise)

    def _sums(self, values: Sequence[np.ndarray]) -> list[float]:
        terms = (w * x for w, x in zip(self.weights, values))
        return [np.sum(t, where=np.isfinite(t)) for t in terms]

    def changes(self, now: _Values) -> list[float]:
        """The weighted changes of the outputs, of the traced inputs and of the constants."""
        return self._sums([x - base for x, base in zip(now, self.base)])

    def sizes(self) -> list[float]:
        return self._sums([np.sign(w) * np.abs(x) for w, x in zip(self.weights, self.base)])


def _trials(probe: Probe, registry: GradientRegistry | None) -> tuple[dict[int, _Trial], Tape]:
    trials: dict[int, _Trial] = {}
    count = entries = 0

    def visit(record: ForwardOperation, inputs: list[Any], outputs: list[Array]) -> None:
        nonlocal count, entries
        entries += sum(getattr(x, "size", 1) for x in (*inputs, *outputs))
        if entries <= _MOST_ENTRIES or record.op.kind == "opaque" or record.name in users:
            trials[count] = _Trial(record, inputs, outputs)
        count += 1

    users = Tape(registry=registry).registry.user_rules
    tape = _record(probe, probe.point, registry, visit)
    rng = np.random.default_rng(0)
    for trial in trials.values():
        trial.apply_rule(tape, rng)
    return trials, tape


def _backward_suspects(
    probe: Probe, direction: np.ndarray, trials: dict[int, _Trial], tape: Tape
) -> list[Suspect]:
    rows = {number: row for row, number in enumerate(trials)}

    def line(step: float) -> np.ndarray:
        changes, numbers = np.full((len(trials), 3), np.nan), iter(range(2**62))

        def visit(record: ForwardOperation, inputs: list[Any], outputs: list[Array]) -> None:
            trial = trials.get(number := next(numbers))
            if trial is not None and trial.record.name == record.name:
                changes[rows[number]] = trial.changes(_Values.of(record, inputs, outputs))

        with contextlib.suppress(Exception):  # outside the domain, or down another branch
            _record(probe, probe.point + step * direction, tape.registry, visit)
        return changes.ravel()

    sizes = np.ravel([np.multiply(t.sizes(), t.eps / probe.eps) for t in trials.values()])
    slopes = slopes_along(line, np.zeros(sizes.size), probe.eps, steps(9), size=sizes)
    suspects = []
    for trial, value, error in zip(trials.values(), *(x.reshape(-1, 3) for x in slopes[:2])):
        (measured, claimed, leak), record = value, trial.record
        allowed = SAFETY * (error[0] + error[1]) + max(1e-6, trial.eps**0.5) * abs(measured)
        if abs(measured - claimed) > allowed:
            leaks = abs(leak) > SAFETY * error[2]
            suspects.append(
                _leak(record) if leaks else _wrong(record, "gradient", claimed, measured)
            )
    return suspects


def _forward_suspects(trials: dict[int, _Trial], registry: GradientRegistry) -> list[Suspect]:
    """The ops whose forward rule is not the transpose of their backward rule."""
    suspects, rng = [], np.random.default_rng(0)
    for trial in trials.values():
        record = trial.record
        if record.op.transparent:  # its forward rule is its backward rule
            continue
        sources = {p: plain(x) for x, p in zip(trial.inputs, record.parents) if p is not None}
        direction = signed_noise(rng, trial.base.traced.size)

        def run(*arrays: Array, trial: _Trial = trial, slots: Any = tuple(sources)) -> list[Array]:
            given, record = dict(zip(slots, arrays)), trial.record
            inputs = [given.get(p, x) for x, p in zip(trial.inputs, record.parents)]
            y = bind(record.op, inputs, record.attrs)
            return [x for x, slot in zip(y if type(y) is tuple else (y,), record.slots) if slot]

        primals = list(sources.values())
        pushed = jvp(run, primals, Layout(primals, ()).arrays(direction), registry=registry)[1]
        terms = trial.weights.outputs * _joined(pushed)
        claimed, measured = terms.sum(), trial.weights.traced @ direction
        if abs(claimed - measured) > max(1e-6, trial.eps**0.5) * np.linalg.norm(terms):
            suspects.append(_wrong(record, "forward", claimed, measured))
    return suspects


def _singular_suspects(trials: dict[int, _Trial]) -> list[Suspect]:
    return [
        Suspect(
            f"The gradient rule of {trial.record.name} gives NaN or infinity here.",
            "keep that op's input off its singular point, or give the formula a custom_gradient.",
            trial.record.line,
        )
        for trial in trials.values()
        if np.isfinite(trial.base.outputs).all() and not np.isfinite(trial.weights.traced).all()
    ]


def _wrong(record: ForwardOperation, kind: str, claimed: float, measured: float) -> Suspect:
    return Suspect(
        f"The {kind} rule of {record.name} is wrong: tested by itself, it gives "
        f"{claimed + 0:.6g} where {measured + 0:.6g} is right.",
        f"correct the {kind} rule of {record.name}.",
        record.line,
    )


def _leak(record: ForwardOperation) -> Suspect:
    return Suspect(
        f"An input of {record.name} changes with the arguments, but carries no derivative.",
        "it comes from stop_gradient or from untraced code. If that is meant, check the function "
        "without it.",
        record.line,
    )


def find_suspects(
    probe: Probe, found: Mismatch, registry: GradientRegistry | None
) -> list[Suspect]:
    """The operations that explain a mismatch, one for each line."""
    suspects: list[Suspect] = []
    with contextlib.suppress(Exception):  # a failed diagnosis must not hide the mismatch
        trials, tape = _trials(probe, registry)
        if not np.isfinite(found.claimed):
            suspects = _singular_suspects(trials)
        else:
            suspects = _backward_suspects(probe, found.direction, trials, tape)
        if found.mode == "forward" and not suspects:
            suspects = _forward_suspects(trials, tape.registry)
    return list({(s.fix, s.line): s for s in suspects}.values())[:_MOST_SUSPECTS]
